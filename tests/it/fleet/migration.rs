//! `fleet migrate`.

use expect_test::expect;
use lexops_peers::GitHub;
use serde_json::json;

use super::{Hosted, RUN, example};
use crate::support::Example;

const BRANCHES: [&str; 5] = ["app", "corpus-alpha", "corpus-beta", "articles", "ops"];

impl Example {
    /// Takes every repository back to the formats from before the migration.
    pub fn make_legacy(&self) {
        for corpus in ["corpus-alpha", "corpus-beta"] {
            self.commit(corpus, "main", "sed -i s,lex-corpus/4,lex-corpus/3, manifest.json");
        }
        self.commit("articles", "main", "sed -i s,generation/3,generation/2, generation.json");
        self.commit("ops", "fleet-status", "sed -i s,queue/2,queue/1, status/index-queue.json");
    }

    fn migrate(&self) -> String {
        let code = self.head("app", "main");
        format!("fleet migrate --confirmation REBUILD_EVERY_CORPUS --code-commit {code}")
    }

    /// The publishers that have been asked since the last call.
    fn asked(&self) -> String {
        self.sh("touch asked; sort asked | xargs; rm asked")
    }
}

const ASK: &str = r#"echo $publisher >>asked; "$@""#;

fn legacy() -> Example {
    let example = example();
    example.make_legacy();
    example.wrap_hook("migration.ingest", ASK);
    example
}

pub fn protect_branches(github: &GitHub) {
    for name in BRANCHES {
        let mut protection = GitHub::protection(false, false);
        protection["required_pull_request_reviews"] = (name == "app").then(|| json!({})).into();
        github.state().repository(&format!("example/{name}")).protection = Some(protection);
    }
}

#[test]
fn it_rebuilds_everything_once_and_its_ticket_publishes() {
    let example = legacy();
    example.configure("publishers.beta.spot_check_work", r#""act-2.txt""#);
    let check = r#"["sh", "-c", "ls $0/$1/works/${2%.txt} >checked", "{articles}", "{publisher}", "{work}"]"#;
    example.configure("migration.hooks.spot_check.command", check);
    // The 95 % gate is not for the migration.
    example.sh("rm publishers/alpha/*");

    example.run(&example.migrate()).exits(0).prints(expect![[r#"
        The commit is as it must be. An embedded fleet has no branch protection to check.
        alpha is rebuilt: 0 works at <1>
        beta is rebuilt: 2 works at <2>
        The articles are at <3>.
        The ticket <4> is queued.
        published_status_commit=<5>
    "#]]);

    assert_eq!(
        (example.asked(), example.text("checked")),
        ("alpha beta".into(), "versions\n".into())
    );
    let (record, heads) = (example.record("beta"), example.heads());
    assert_eq!(record["outcome"], "fresh_v4_committed");
    assert_eq!(record["corpus_commit"], heads[1]);
    assert_eq!(example.record("lex-articles")["articles_commit"], heads[2]);
    assert!(!example.git("ops", "ls-tree -r fleet-status").contains("kpi"));
    assert_eq!(
        (example.public_tags().len(), &example.ok("status")["night"]["state"]),
        (0, &json!("succeeded"))
    );

    let status = example.head("ops", "fleet-status");
    assert_eq!(example.ok(&example.migrate())["published_status_commit"], status);
    assert_eq!((example.asked(), example.heads()), (String::new(), heads));
    example.publish_index("beta");

    example.add_act("alpha", 3);
    example.ok(RUN);
    example.fails(&example.migrate(), 4, "MIGRATION_SUPERSEDED");
    example.commit("app", "main", "echo >>scopes/beta-scope.json");
    example.fails(&example.migrate(), 4, "MIGRATION_SUPERSEDED");
    assert_eq!(example.asked(), "");
}

#[test]
fn it_needs_its_confirmation_the_newest_code_and_the_main_branch() {
    let mut example = legacy();
    let (line, heads) = (example.migrate(), example.heads());
    example.fails(&line.replace("EVERY", "every"), 2, "NOT_CONFIRMED");
    example.fails(&format!("{line} --publisher alpha"), 2, "USAGE");
    example.fails(&format!("{line} --phase derive"), 1, "MIGRATION_UNFINISHED");
    example.commit("app", "main", "");
    example.run(&line).exits(1).says("only from the newest code");
    example.set("GITHUB_ACTIONS", "true");
    example.set("GITHUB_REF", "refs/heads/topic");
    example.run(&example.migrate()).exits(1).says("refs/heads/topic");
    assert_eq!((example.asked(), example.heads()), (String::new(), heads));
}

#[test]
fn every_branch_must_be_protected_as_its_writers_need() {
    let fleet = Hosted::new();
    fleet.make_legacy();
    let (line, heads) = (fleet.migrate(), fleet.heads());
    let (on, off) = (json!({ "enabled": true }), json!({ "enabled": false }));
    for (name, setting, value, words) in [
        ("app", "required_pull_request_reviews", json!(null), "must be on"),
        ("app", "enforce_admins", off.clone(), "must be on"),
        ("corpus-alpha", "required_pull_request_reviews", json!({}), "must be off"),
        ("corpus-beta", "required_linear_history", off, "must be on"),
        ("articles", "allow_force_pushes", on.clone(), "must be off"),
        ("ops", "allow_deletions", on, "must be off"),
    ] {
        protect_branches(&fleet.github);
        let name = format!("example/{name}");
        fleet.github.state().repository(&name).protection.as_mut().unwrap()[setting] = value;
        fleet.fails(&line, 1, "BRANCH_UNPROTECTED").says(&name).says(&format!("{setting} {words}"));
    }
    fleet.github.state().repository("example/ops").protection = None;
    fleet.fails(&line, 1, "BRANCH_UNPROTECTED").says("fleet-status");
    assert_eq!(fleet.heads(), heads);

    protect_branches(&fleet.github);
    assert_eq!(fleet.ok(&line)["protection_checked"], true);
}

#[test]
fn incident_12_it_resumes_from_an_ancestors_work_unless_the_scope_has_changed() {
    for (fix, asked_again) in
        [("touch fix", "alpha"), ("echo >>scopes/beta-scope.json", "alpha beta")]
    {
        let example = legacy();
        example.wrap_hook("migration.ingest", r#""$@"; [ $publisher = beta ]"#);
        example.fails(&example.migrate(), 1, "HOOK_FAILED").says("alpha");
        let subject = example.git("corpus-beta", "log -1 --format=%s main");
        assert_eq!(
            subject,
            format!("fresh lex-corpus/4 beta from app {:.12}", example.head("app", "main"))
        );

        example.commit("app", "main", fix);
        example.wrap_hook("migration.ingest", ASK);
        example.ok(&example.migrate());

        assert_eq!(example.asked(), asked_again);
        example.publish_index("beta");
    }
}

#[test]
fn incident_12_a_corpus_from_other_code_or_with_a_false_scope_is_refused() {
    let example = legacy();
    example.commit("app", "main", "touch withdrawn");
    example.ok(&format!("{} --phase corpus --publisher beta", example.migrate()));
    assert_eq!(example.asked(), "beta");

    example.commit(
        "corpus-beta",
        "main",
        r#"sed -i -E "s/[0-9a-f]{64}/$(printf %064d 1)/" manifest.json"#,
    );
    example.run(&example.migrate()).exits(1).says("source_configuration_sha256");

    example.git("app", "branch -f main main~");
    example.fails(&example.migrate(), 1, "MIGRATION_OTHER_CODE");
}

#[test]
fn it_resumes_after_a_cancellation_at_each_push() {
    let example = legacy();
    example.configure("nightly.parallel", "1");
    example.wrap_hook("verify", r#"echo $PPID >pid; "$@""#);
    let line = example.migrate();
    let pid = example.path("pid");
    for name in ["corpus-alpha", "corpus-beta", "articles", "ops"] {
        let script = format!("! grep -q refs/heads/ || kill -9 $(cat {})", pid.display());
        example.git_hook(name, "post-receive", &script);
    }

    let kills = (0..9).take_while(|_| example.run(&line).exit.is_none()).count();

    assert_eq!((kills, example.asked()), (4, "alpha beta".to_owned()));
    assert_eq!(example.ok(&line)["ticket_id"], example.record("index-queue")["ticket_id"]);
    assert_eq!(
        example.git("articles", "log --format=%s main").matches("derive lex-corpus/4").count(),
        1
    );
}

#[test]
fn a_rebuild_that_lacks_room_or_strays_commits_nothing() {
    let example = legacy();
    let (line, heads) = (example.migrate(), example.heads());
    example.configure("migration.spare_bytes", &i64::MAX.to_string());
    example.fails(&line, 5, "DISK_FULL");
    assert_eq!(example.asked(), "");

    example.configure("migration.spare_bytes", "0");
    for (script, words) in [
        ("true", "changed nothing"),
        (r#""$@"; touch $corpus/README.md"#, "does not commit: README.md"),
        (r#""$@"; rm $corpus/works/act-2.txt"#, "the verify hook"),
        (r#""$@"; sed -i s,corpus/4,corpus/3, $corpus/manifest.json"#, "lex-corpus/3"),
        (r#""$@"; sed -i 's/"id": "/&x/' $corpus/manifest.json"#, "publisher.id"),
    ] {
        example.wrap_hook("migration.ingest", script);
        example.run(&line).exits(1).says(words);
    }
    assert_eq!(example.heads(), heads);
}

#[test]
fn articles_that_fail_a_check_are_not_committed() {
    let example = legacy();
    let line = example.migrate();
    let refused = |words: &str| {
        let head = example.head("articles", "main");
        example.run(&line).exits(1).says(words);
        assert_eq!(example.head("articles", "main"), head);
    };
    example.wrap_hook("catalog", r#""$@"; touch $articles/stray"#);
    refused("does not commit: stray");
    example.configure("migration.hooks.spot_check.command", r#"["false"]"#);
    for (work, words) in [("act-9", "no works/act-9"), ("act-1.txt", "the spot_check hook")] {
        example.configure("publishers.alpha.spot_check_work", &json!(work).to_string());
        refused(words);
    }
    example.commit("articles", "main", "sed -i s,generation/2,generation/9, generation.json");
    refused("generation/9");
    example.commit("articles", "main", "rm generation.json");
    refused("not a committed file");
}
