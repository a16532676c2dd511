//! `docs/guides/consumer.md` on a machine with no token, and the commands of `docs/recovery.md`.

use super::{blocks, follow, machine};
use crate::support::Tool;

#[test]
fn a_consumer_follows_a_channel_back_from_a_bad_release() {
    let mut tool = Tool::new();
    for tag in ["v1.1.0", "v1.2.0"] {
        tool.write("dist/tool.tar.gz", tag);
        tool.write("dist/notes.txt", tag);
        tool.ok(&format!("publish files dist --tag {tag}"));
    }
    let mut consumer = machine(&tool.github);
    consumer.set("REPO", Tool::REPOSITORY);
    consumer.write("trust-roots.json", tool.read("trust-roots.json"));
    let [from_github, from_mirror] = blocks("docs/guides/consumer.md", "sh");
    follow(&consumer, &from_github).says("Verified v1.2.0");

    let [withdraw, _] = blocks("docs/recovery.md", "sh");
    tool.env.extend(consumer.env.clone());
    follow(&tool, &withdraw).says("stable  v1.1.0");
    follow(&consumer, &from_mirror).says("left out  v1.2.0").says("removed   notes.txt");
    assert_eq!(consumer.text("app/tool.tar.gz"), "v1.1.0");
    follow(&consumer, &from_github).says("Verified v1.1.0");
}

#[test]
fn a_stuck_publication_looks_as_the_recovery_page_shows_and_is_abandoned() {
    let ([_, abandon], [shown]) =
        (blocks("docs/recovery.md", "sh"), blocks("docs/recovery.md", "text"));
    let mut tool = Tool::new();
    let shell = machine(&tool.github);
    tool.env.extend(shell.env.clone());
    let publish = "publish files dist --tag v1.3.0";
    tool.github.uploads.fail("POST name=tool", 1, lexops_peers::Fault::status(403));
    tool.fails(publish, 5, "SERVICE_DENIED");
    tool.write("dist/tool.tar.gz", "built again");
    tool.fails(publish, 4, "SEALED_DIFFERENTLY");

    // The page cuts the error's message short.
    let status = tool.run("status").exits(0).stdout;
    for line in shown.lines() {
        assert!(status.contains(line.trim_end_matches('…')), "{status}");
    }
    follow(&tool, &abandon);
    tool.ok(publish);
}
