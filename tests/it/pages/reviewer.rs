//! `docs/guides/reviewer.md`, on a machine with no token and no configuration.

use lexops_peers::GitHub;

use super::{blocks, checker, follow, hosted_fleet, machine};
use crate::support::{PUBLISH, Sandbox, Tool};

const PAGE: &str = "docs/guides/reviewer.md";

fn reviewer(github: &GitHub, variables: [(&str, &str); 4]) -> Sandbox {
    let mut reviewer = machine(github);
    variables.into_iter().for_each(|(name, value)| reviewer.set(name, value));
    github.api.clear_log();
    reviewer
}

#[test]
fn of_an_index() {
    let Some(fleet) = hosted_fleet() else { return };
    fleet.stage("alpha");
    fleet.ok(PUBLISH);
    fleet.configure("git.url", r#""repos/{name}.git""#);
    let second = fleet.stage_next("alpha");
    fleet.ok(PUBLISH);
    let github = &fleet.cloud.github;
    github.state().quirks.page_size = 100;
    let roots =
        format!("example/ops@{}:trust-roots.json", fleet.sh("git -C repos/ops.git rev-parse main"));
    let reviewer = reviewer(
        github,
        [
            ("REPO", "example/corpus-alpha"),
            ("TAG", &second),
            ("ROOTS", &roots),
            ("PUBLISHER", "alpha"),
        ],
    );

    let [keys, verify, _, _, index] = blocks(PAGE, "sh");
    let ran = follow(&reviewer, &format!("{keys}{verify}"))
        .says("GitHub attested at")
        .says("same        index-alpha.manifest.json");
    assert!(!ran.stdout.contains("DIFFERS"));
    let before = github.api.requests("GET /repos/").len();
    follow(&reviewer, &index)
        .says(&fleet.tag())
        .says("No gap, fork or rollback")
        .says("add --pointer");

    assert_eq!(
        github.api.requests("GET /repos/").len() - before,
        2 + 3 * 2,
        "the page says three a release"
    );
    assert!(github.api.log().iter().all(|request| request.header("authorization").is_none()));
    assert_eq!(reviewer.sh("ls -A").replace('\n', " "), "release trust-roots.json");
}

#[test]
fn of_files_with_tools_that_were_written_elsewhere() {
    let (Some(cosign), tool) = (checker("cosign"), Tool::new()) else { return };
    tool.write("dist/notes.txt", "notes");
    tool.ok(Tool::PUBLISH);
    tool.ok("key rotate");
    let head = tool.sh(&format!(
        "git commit -qam rotate; git push -q {} HEAD; git rev-parse HEAD",
        tool.git_dir().display()
    ));
    tool.github.state().anyone_may_clone = true;
    let roots = format!("me/tool@{head}:trust-roots.json");
    let mut reviewer = reviewer(
        &tool.github,
        [("REPO", "me/tool"), ("TAG", "v1.0.0"), ("ROOTS", &roots), ("FILE", "tool.tar.gz")],
    );

    let [keys, verify, history, others, _] = blocks(PAGE, "sh");
    follow(&reviewer, &format!("{keys}{verify}{history}"))
        .says("Reproduced v1.0.0")
        .says("published v1.0.0");

    // Whatever cosign might ask of the internet would come to the fake instead.
    tool.github.api.clear_log();
    reviewer.set("HTTPS_PROXY", tool.github.api.url());
    let others = format!("PATH=$PATH:{}\n{others}", cosign.parent().unwrap().display());
    let agreed = follow(&reviewer, &others).says("notes.txt: OK\ntool.tar.gz: OK");
    assert!(agreed.stdout.starts_with("Verified OK") && agreed.stderr.ends_with("Verified OK\n"));
    assert_eq!(tool.github.api.log().len(), 0);

    // Each of the three would have noticed.
    for (file, complaint) in [
        ("notes.txt", "notes.txt: FAILED"),
        ("tool.tar.gz", "digests do not match"),
        ("release.manifest.json", "Verification failure"),
    ] {
        reviewer.sh(&format!("echo >>release/{file}"));
        reviewer.output(reviewer.program("bash").args(["-ec", &others])).exits(1).says(complaint);
    }
}
