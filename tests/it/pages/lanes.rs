//! `docs/guides/lanes.md`, the rehearsal of the page that it generates, and the whole loop through
//! the workflows with the settings in `docs/lanes.md`.

use lexops_peers::{
    GitHub,
    github::{Issue, Quirks},
};
use serde_json::json;

use super::{ACTION, blocks, fleet_runner, follow, hosted_fleet, machine};
use crate::support::{OPS, Runner, Sandbox, text, yaml};

const MAIN: &str = "refs/heads/main";
const DISPATCH: &str = "dispatch-lanes.yml";

#[test]
fn the_rehearsal_passes_with_the_usual_labels_and_with_others() {
    let renamed =
        r#"{ ready = "go ahead", builder = "team/<lane>", dispatched = "<lane> has it" }"#;
    for (labels, [ready, builder, dispatched]) in [
        ("", ["tier:R", "builder:codex", "dispatched:codex"]),
        (renamed, ["go ahead", "team/codex", "codex has it"]),
    ] {
        let github = GitHub::start(Quirks::default());
        let mut owner = machine(&github);
        owner.set("GH_TOKEN", GitHub::OWNER_TOKEN);
        let [init, write, doctor, dispatch, status] = blocks("docs/guides/lanes.md", "sh");
        follow(
            &owner,
            &format!("git init -q; git remote add origin {}/{OPS}.git\n{init}", github.api.url()),
        );
        owner.configure("lanes.labels", labels);
        owner.configure("workflows.install.uses", &json!(ACTION).to_string());
        follow(&owner, &format!("{write}{init}git add -A; git commit -qm lanes"));
        let secrets = vec![json!({ "name": "DISPATCH_TOKEN" })];
        github.state().repository(OPS).settings.insert("secrets", secrets);
        follow(&owner, &doctor);
        assert!(owner.text("docs/build-loop.md").contains(&format!("`{ready}`")));
        assert!(github.state().repository(OPS).labels.contains(&dispatched.to_owned()));

        let issue = Issue {
            labels: vec![ready.to_owned(), builder.to_owned()],
            ..Issue::new("Example", "A task", "Do it.")
        };
        github.state().repository(OPS).issues.push(issue);
        let issue = || github.state().repository(OPS).issues[0].clone();
        follow(&owner, &dispatch).says("commented on #1");
        let mut runner = Runner {
            github: &github,
            entra: None,
            repository: OPS,
            origin: owner.path(".git"),
            environment: "",
            secrets: json!({}),
            vars: json!({}),
            own: Vec::new(),
        };
        assert!(
            runner.run(DISPATCH, MAIN, &json!({})).unwrap_err().contains("needs DISPATCH_TOKEN")
        );
        runner.secrets["DISPATCH_TOKEN"] = GitHub::OWNER_TOKEN.into();
        assert!(
            runner
                .run(DISPATCH, MAIN, &json!({ "max_wip": "$(exit)" }))
                .unwrap_err()
                .contains("\"$(exit)\"")
        );
        assert!(
            runner
                .run(DISPATCH, MAIN, &json!({ "dry_run": "true" }))
                .unwrap()
                .contains("commented on #1")
        );
        assert_eq!(issue().posts.len(), 1);
        for _ in 0..2 {
            runner.run(DISPATCH, MAIN, &json!({})).unwrap();
            assert_eq!(
                (issue().posts.len(), &issue().labels[2..]),
                (2, &[dispatched.to_owned()][..])
            );
        }
        follow(&owner, &status).says("codex");
    }
}

#[test]
fn a_night_queues_a_ticket_that_the_lane_builds_and_the_workflow_publishes() {
    const PUBLISH: &str = "publish-prebuilt-index.yml";
    let Some(fleet) = hosted_fleet() else { return };
    let (github, storage, lexops) =
        (&fleet.cloud.github, &fleet.cloud.storage, env!("CARGO_BIN_EXE_lexops"));
    let [settings] = blocks("docs/lanes.md", "toml");
    fleet.write(
        "lanes.toml",
        settings.replace("trusted_authors = [", r#"trusted_authors = ["dispatcher", "writer", "#),
    );
    let generate = format!(
        "{lexops} lanes init --apply --skip-github-labels >&2; {lexops} workflows write >&2"
    );
    fleet.commit("ops", "main", &format!("cat $OLDPWD/lanes.toml >>lexops.toml; {generate}"));
    let workflow =
        yaml(&fleet.sh(&format!("git -C repos/ops.git show main:.github/workflows/{PUBLISH}")));
    let declared = workflow["on"]["workflow_dispatch"]["inputs"]
        .as_object()
        .unwrap()
        .keys()
        .cloned()
        .collect();
    github.state().repository(OPS).workflows.insert(PUBLISH.into(), declared);

    let night = Runner { environment: "nightly", ..fleet_runner(&fleet) };
    assert!(
        night.run("nightly-fleet.yml", MAIN, &json!({})).unwrap().contains("a ticket was queued")
    );

    let mut builder = Sandbox::new();
    builder.join_team(github);
    let path = format!(
        "{}:{}",
        std::path::Path::new(lexops).parent().unwrap().display(),
        builder.env[0].1
    );
    let secrets = json!({ "DISPATCH_TOKEN": GitHub::DISPATCH_TOKEN });
    let mut lanes = Runner {
        environment: "",
        secrets,
        own: vec![
            ("PATH".to_owned(), path),
            ("LEXOPS_SAS_URL".to_owned(), format!("{}?{}", storage.url(), storage.sas("rwl"))),
        ],
        ..fleet_runner(&fleet)
    };
    let issues = || github.state().repository(OPS).issues.clone();
    lanes.run(DISPATCH, MAIN, &json!({})).unwrap();
    assert_eq!(
        (issues().len(), issues()[0].labels.join(" ")),
        (1, "tier:R builder:index dispatched:index".to_owned())
    );

    assert_eq!(lanes.run("lane-runner.yml", MAIN, &json!({})).unwrap(), "");
    lanes.vars["LANE_RUNNER_ENABLED"] = "true".into();
    let log = lanes
        .run("lane-runner.yml", MAIN, &json!({}))
        .map_err(|log| log + &issues()[0].posts.last().unwrap().body)
        .unwrap();
    assert!(log.contains("The build of #1: done") && issues()[0].closed_at.is_some(), "{log}");
    lanes.run(DISPATCH, MAIN, &json!({})).unwrap();

    let runs = github.state().repository(OPS).runs.clone();
    for run in &runs {
        fleet_runner(&fleet).run(PUBLISH, MAIN, &run.inputs).unwrap();
        let pointer = storage.json(&format!("current/{}.json", text(&run.inputs["publisher"])));
        assert!(issues()[0].posts[2].body.contains(text(&pointer["release_tag"])));
    }
    assert_eq!(
        (
            runs.len(),
            github.state().releases.iter().filter(|it| it.tag.starts_with("index-")).count()
        ),
        (2, 2)
    );
    assert!(lanes.run(DISPATCH, MAIN, &json!({})).unwrap().contains("Nothing has to change."));
    assert_eq!((issues().len(), storage.names("staging/").len()), (1, 0));
}
