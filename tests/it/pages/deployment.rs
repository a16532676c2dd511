//! `docs/guides/deployment.md`, and the workflow that publishes an evaluation.

use std::path::Path;

use serde_json::json;

use super::{blocks, fleet_runner, follow, hosted_fleet};
use crate::support::{
    CloudFleet,
    deployed::{AT_REST, Deployed, NEW, OLD},
    sha256, yaml,
};

#[test]
fn the_page_leads_from_two_indexes_to_a_promotion_and_back() {
    let Some(mut fleet) = CloudFleet::new() else { return };
    let [candidate, stage, publish, status, promote, rollback, deactivate] =
        blocks("docs/guides/deployment.md", "sh");
    let folder = Path::new(env!("CARGO_BIN_EXE_lexops")).parent().unwrap().display();
    fleet.set("PATH", format!("{folder}:{}", std::env::var("PATH").unwrap()));
    for (publisher, variable) in [("alpha", "ALPHA_TAG"), ("beta", "BETA_TAG")] {
        fleet.stage(publisher);
        fleet.ok(&format!("publish index --publisher {publisher}"));
        let tag = format!("index-{publisher}-{}", fleet.ticket);
        fleet.set(variable, tag);
    }
    let app = Deployed::on(&fleet);
    let printed = follow(&app, &candidate).stdout;
    let revision = printed.split(' ').next().unwrap();

    app.evaluation(revision).write(&app);
    let report = sha256(app.read("run/assistant-eval-report.json"));
    let tag = format!("assistant-eval-{:.12}-{report:.12}", app.commit);
    let names = format!("TAG={tag} CANDIDATE={revision} CURRENT={OLD}");
    follow(&app, &stage).says(&tag);
    follow(&app, &format!("{names}\n{publish}{status}")).says(OLD);
    follow(&app, &format!("{names}\n{promote}"));
    assert!(app.picture().contains(&format!("{revision} 100*")), "{}", app.picture());

    let (publish_earlier, earlier) = app.staged(OLD);
    app.ok(&publish_earlier);
    follow(&app, &format!("{names} EARLIER_TAG={earlier}\n{rollback}"));
    let rolled_back = app.picture();
    assert!(rolled_back.contains(&format!("{OLD} 100*")), "{rolled_back}");

    app.cloud.arm.state().revision(revision).is_wanted = true;
    follow(&app, &format!("{names}\n{deactivate}"));
    assert_eq!(app.picture(), rolled_back);
}

#[test]
fn the_workflow_publishes_and_its_fallback_stops_what_a_killed_job_left() {
    let Some(fleet) = hosted_fleet() else { return };
    let app = Deployed::on(&fleet);
    app.configure("deploy.subscription", "");
    app.ok("workflows write");
    let commit = |more: &str| {
        app.commit(
            "ops",
            "main",
            &format!("(cd $OLDPWD; tar c lexops.toml hook.sh .github) | tar x; {more}"),
        )
    };
    let publish = app.staged_by_hand(&app.evaluation(NEW), |_| ());
    let inputs =
        json!({ "evaluation_release": publish.split(' ').nth(3), "candidate_revision": NEW });
    let run = || fleet_runner(&fleet).run("publish-evaluation.yml", "refs/heads/main", &inputs);

    commit("true");
    app.cloud.arm.state().revision(NEW).is_wanted = true;
    let absent = format!("assistant-eval-{0}-{0}", "f".repeat(12));
    for (tag, words) in [(&absent[..], "stage evaluation"), ("assistant-eval-1", "not of the form")]
    {
        let mistyped = json!({ "evaluation_release": tag, "candidate_revision": NEW });
        let log = fleet_runner(&fleet).run("publish-evaluation.yml", "refs/heads/main", &mistyped);
        assert!(log.unwrap_err().contains(words));
        assert_eq!(app.picture(), format!("{AT_REST}*"));
    }

    commit("echo 'kill -KILL $PPID' >browser.sh");
    assert!(run().unwrap_err().contains("Deactivated web--new"));
    assert_eq!(app.picture(), AT_REST);

    commit("rm browser.sh");
    app.expire_claims();
    app.cloud.github.state().repository("example/ops").mutable = true;
    assert!(run().unwrap_err().contains("Immutable releases are off"));
    assert_eq!(app.cloud.github.public_tags().len(), 0);

    app.cloud.github.state().repository("example/ops").mutable = false;
    app.cloud.clear_logs();
    assert!(run().unwrap().contains("Verified assistant-eval-"));
    assert_eq!((app.cloud.github.public_tags().len(), app.picture()), (1, AT_REST.to_owned()));
    let mut administered = app.cloud.github.api.log();
    administered.retain(|request| request.bearer() == Some(lexops_peers::GitHub::OWNER_TOKEN));
    assert_eq!(
        Vec::from_iter(administered.iter().map(|it| it.path())),
        ["/repos/example/ops/immutable-releases"]
    );

    let workflow = yaml(&app.text(".github/workflows/publish-evaluation.yml"));
    for (name, job) in workflow["jobs"].as_object().unwrap() {
        let has = |words: &str| job.to_string().contains(words);
        assert_eq!(
            (has("secrets.LEXOPS_TOKEN"), has("checkout@")),
            (name == "immutability", name != "immutability")
        );
        assert_eq!(has("AZURE_KEY_NAME"), name == "prepare");
    }
}
