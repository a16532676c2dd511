//! `docs/guides/consumer.md` on a machine with no token, and the recovery page's bad release.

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

    let [withdraw] = blocks("docs/recovery.md", "sh");
    tool.env.extend(consumer.env.clone());
    follow(&tool, &withdraw).says("stable  v1.1.0");
    follow(&consumer, &from_mirror).says("left out  v1.2.0").says("removed   notes.txt");
    assert_eq!(consumer.text("app/tool.tar.gz"), "v1.1.0");
    follow(&consumer, &from_github).says("Verified v1.1.0");
}
