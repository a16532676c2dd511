//! Whole releases, as their users run them.

use lexops_peers::{GitHub, github::Quirks};
use serde_json::json;

use crate::support::{
    Cloud, Tool,
    lex::{PUBLISHERS, TinyLex},
    sha256, text,
};

#[test]
fn lexs_indexes_publish_from_the_existing_workflows_variables_alone() {
    let Some(mut lex) = TinyLex::new() else { return };
    let Some(cloud) = Cloud::start(Quirks::default()) else { return };
    cloud.attach(&mut lex.sandbox);
    lex.sandbox.configure("git", "");
    lex.sandbox.write("trust-roots.json", cloud.trust_roots("test-key"));
    let subject = "repo:SFHAJJI/lex-ops:environment:production";
    cloud.entra.state().federated_subject = subject.to_owned();
    cloud.entra.state().claims = json!({
        "sub": subject, "repository": "SFHAJJI/lex-ops", "ref": "refs/heads/main", "environment": "production",
    });
    let (head, services) = (lex.sandbox.sh("git rev-parse HEAD"), lex.sandbox.env.clone());

    for publisher in PUBLISHERS {
        lex.sandbox.env = services.clone();
        let staged = lex.sandbox.ok(&lex.stage_line(publisher));
        lex.sandbox.sh("rm -rf .lexops/state .lexops/store .lexops/keys");
        for (name, value) in [
            ("GITHUB_ACTIONS", "true"),
            ("GITHUB_REPOSITORY", "SFHAJJI/lex-ops"),
            ("GITHUB_SHA", &head),
            ("GITHUB_RUN_ID", "8100"),
            ("WORKFLOW_COMMIT", &head),
            ("PUBLISHER", publisher),
            ("QUEUE_COMMIT", &lex.queue_commit),
            ("STAGING_PREFIX", text(&staged["staging_prefix"])),
        ] {
            lex.sandbox.set(name, value);
        }
        for (blob, pin) in
            ["index", "vectors"].map(|it| ["sha256", "etag", "size"].map(|pin| (it, pin))).concat()
        {
            let name = format!("EXPECTED_{blob}_{pin}").to_uppercase();
            lex.sandbox.set(&name, staged[blob][pin].to_string().trim_matches('"'));
        }

        let sandbox = &lex.sandbox;
        let manifest = lex.stored(publisher, &format!("index-{publisher}.manifest.json"));
        let id = sha256(fs_err::read(manifest).unwrap());
        let published = sandbox.run("publish index").exits(0).stdout;
        assert!(published.ends_with(&format!("\npublished_manifest={id}\n")), "{published}");
        let pointer = cloud.storage.json(&format!("current/{publisher}.json"));
        assert_eq!(pointer["release_tag"], lex.tag(publisher));

        sandbox.forget_local_state();
        let cleaned = sandbox.run("cleanup").exits(0).stdout;
        assert!(cleaned.ends_with(&format!("\npostflight_cleanup_manifest={id}\n")), "{cleaned}");
        assert_eq!(cloud.storage.names("staging/"), [""; 0]);

        sandbox.ok(&format!("fetch {} --out {publisher}", lex.tag(publisher)));
        sandbox
            .run(&format!("verify {publisher} --trust-roots trust-roots.json"))
            .exits(0)
            .says("GitHub attested at");
        let receipt = sandbox.text(&format!("{publisher}/staging-cleanup-{publisher}.json"));
        assert!(receipt.contains(r#""run_id":"8100""#) && receipt.contains(&head), "{receipt}");
    }
    assert_eq!(cloud.github.public_tags(), PUBLISHERS.map(|publisher| lex.tag(publisher)));
    assert!(cloud.github.state().repositories.values().all(|it| it.latest.is_none()));

    // The same variables from a branch, or outside the environment, sign nothing.
    lex.sandbox.set("PUBLISHER", "eu-eurlex");
    lex.sandbox.set("STAGING_PREFIX", "");
    cloud.github.state().releases.clear();
    for (claim, value) in [("environment", "staging"), ("ref", "refs/heads/topic")] {
        cloud.entra.state().claims[claim] = value.into();
        lex.sandbox.fails("publish index --dry-run", 1, "MISMATCH").says("G2").says(value);
    }
}

#[test]
fn the_gates_read_a_corpus_without_downloading_it() {
    let Some(mut fleet) = crate::support::CloudFleet::new() else { return };
    fleet.configure("git", "");
    fleet.commit("corpus-alpha", "main", "head -c 3000000 /dev/urandom > annex.bin");
    fleet.stage("alpha");
    fleet.set("GH_TOKEN", GitHub::OWNER_TOKEN);
    fleet.ok(crate::support::PUBLISH);
    fleet.assert_finished();
    let fetches = fleet.cloud.github.api.requests("POST corpus-alpha.git");
    assert!(!fetches.is_empty());
    assert!(fetches.iter().map(|fetch| fetch.sent).sum::<u64>() < 100_000);
}

#[test]
fn files_publish_with_github_and_a_key_whichever_answers_github_gives() {
    for quirks in [Quirks::default(), Quirks::other_answers()] {
        let mut tool = Tool::with(quirks);
        let key = tool.text(".lexops/keys/release.pem");
        tool.set("LEXOPS_SIGNING_KEY", key);
        tool.sh("rm -r .lexops/keys; for n in 1 2 3 4 5 6 7; do echo $n > dist/part-$n; done");
        let published = tool.ok(Tool::PUBLISH);
        assert!(text(&published["url"]).ends_with("/me/tool/releases/tag/v1.0.0"));
        tool.assert_finished();
        let release = tool.github.direct("GET", "/repos/me/tool/releases/latest", json!(null)).1;
        assert_eq!(
            [&release["tag_name"], &release["target_commitish"], &release["body"]],
            [&json!("v1.0.0"), &json!("main"), &json!(null)]
        );

        tool.forget_local_state();
        assert_eq!(tool.ok(Tool::PUBLISH)["changed"], json!([]));

        tool.set("GH_TOKEN", "");
        tool.ok("fetch v1.0.0 --out fetched");
        tool.github.api.clear_log();
        let report = tool.ok("verify fetched --trust-roots trust-roots.json");
        let checks = report["checks"].as_array().unwrap();
        assert!(checks.iter().any(|it| it["name"] == "attestation" && it["proved"] == true));
        assert!(tool.github.api.log().is_empty());
    }
}
