//! What only a fleet on GitHub has: the issue of a failed night, and tokens.

use expect_test::expect;
use lexops_peers::{Fault, GitHub, github::Issue};

use super::{Hosted, RUN};

const TITLE: &str = "fleet-status: nightly failed";

impl Hosted {
    fn issues(&self) -> Vec<Issue> {
        self.github.state().repository("example/ops").issues.clone()
    }

    fn posts(&self) -> Vec<usize> {
        self.issues().iter().map(|issue| issue.posts.len()).collect()
    }
}

#[test]
fn a_failed_night_opens_one_issue_and_later_ones_comment_on_it() {
    let fleet = Hosted::new();
    fleet.first_night();
    assert_eq!(fleet.posts(), [0; 0]);
    let issue = Issue::new("writer", TITLE, "");
    fleet.github.state().repository("example/ops").issues.extend([
        Issue { pull: Some(Default::default()), ..issue.clone() },
        Issue::new("stranger", TITLE, ""),
        issue.closed(),
    ]);
    fleet.wrap_hook(
        "ingest",
        "[ $publisher = beta ] || { echo '```'; echo '@all ![](x)'; exit 1; }",
    );
    fleet.github.api.fail("POST issues$", 1, Fault::LoseReply);
    fleet.github.api.fail("POST comments$", 1, Fault::LoseReply);

    fleet.run("fleet run --run 2099-02-01T02:17:00Z").exits(1).says("/example/ops/issues/4");
    fleet.run("fleet run --run 2099-02-02T02:17:00Z").exits(1).says("/example/ops/issues/4");

    assert_eq!(fleet.posts(), [1, 1, 1, 2]);
    let issue = &fleet.issues()[3];
    assert_eq!(issue.title, format!("{TITLE} 2099-02-01"));
    expect![[r#"
        The run of 2099-02-01T02:17:00Z failed. `lexops status` shows where each publisher stands.

        ``````text
        alpha: failed_ingest: the ingest hook failed
          the ingest hook of alpha ended with exit status: 1
          | ```
          | @all ![](x)
        ``````

    "#]]
    .assert_eq(issue.posts[0].body.split("<!--").next().unwrap());

    fleet.github.state().repository("example/ops").issues[3].close();
    fleet.run("fleet run --run 2099-02-03T02:17:00Z").exits(1);
    assert_eq!(fleet.posts(), [1, 1, 1, 2, 1]);
}

#[test]
fn an_issue_that_cannot_be_opened_changes_nothing_else() {
    let fleet = Hosted::new();
    fleet.wrap_hook("ingest", "exit 1");
    fleet.github.api.fail("* issues", 99, Fault::status(403));
    let night = fleet.night(RUN, "failed_ingest failed_ingest blocked blocked blocked");
    assert!(night["issue_url"].is_null());
}

#[test]
fn a_killed_night_is_reported_by_the_next() {
    let fleet = Hosted::new();
    fleet.wrap_hook("catalog", "kill -9 $PPID");
    assert_eq!(fleet.run(RUN).exit, None);
    fleet.wrap_hook("catalog", r#""$@""#);

    fleet.ok(RUN);

    assert_eq!(fleet.posts(), [1]);
    assert!(fleet.issues()[0].posts[0].body.contains("lex-articles: incomplete"));
}

#[test]
fn l18_no_token_reaches_a_hook_or_a_clone_and_the_jobs_own_serves_its_repository() {
    let mut fleet = Hosted::new();
    fleet.set("LEXOPS_JOB_TOKEN", GitHub::ACTIONS_TOKEN);
    fleet.set("GITHUB_REPOSITORY", "example/ops");
    for hook in ["verify", "ingest", "derive", "catalog"] {
        fleet.wrap_hook(
            hook,
            r#"{ env; echo "$@"; cat $corpus$articles/.git/* || true; } >>seen 2>&1; "$@""#,
        );
    }

    let ran = fleet.run("fleet run --verbose").exits(0);

    let seen = String::from_utf8_lossy(&fleet.read("seen")).into_owned();
    assert!(seen.contains("repositoryformatversion") && seen.contains("PATH="));
    for said in [seen, ran.stdout, ran.stderr, fleet.git("ops", "log -p fleet-status")] {
        assert!(!said.contains(GitHub::OWNER_TOKEN) && !said.contains(GitHub::ACTIONS_TOKEN));
    }
    let logins = |pattern| {
        let pushes = fleet.github.api.requests(pattern);
        std::collections::BTreeSet::from_iter(
            pushes.iter().filter_map(|it| Some(it.bearer()?.to_owned())),
        )
    };
    let (own, others) = (logins("* ops.git"), logins("* corpus-"));
    assert!(own.len() == 1 && !others.is_empty() && own.is_disjoint(&others));
}
