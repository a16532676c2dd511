//! `docs/guides/board.md`, followed word for word.

use super::{Page, Served, on_path};
use crate::{pages::blocks, support::Sandbox};

#[test]
fn every_block_of_the_guide_runs() {
    let [files, serve, fleet, record] = blocks("docs/guides/board.md", "sh");
    let machine = Sandbox::new();
    let follow = |script: &str| machine.sh(&on_path(script));

    follow(&files);
    let page = Page::parse(machine.text("tool/board.html"));
    assert_eq!(page.headline(), "Every channel's release verifies");
    page.shows(&["v1.0.0 published", "withdrawn", "It loses settings"]);

    // Another program may have the usual port.
    let script = on_path(&format!("cd tool; exec {} --port 0", serve.trim()));
    let served = Served::of(machine.program("sh").args(["-ec", &script]).spawn().unwrap());
    assert_eq!(Page::parse(served.page()).headline(), page.headline());

    follow(&fleet);
    assert_eq!(
        Page::parse(machine.text("fleet/board.html")).headline(),
        "A ticket waits for 2 publishers"
    );
    follow(
        "lexops init --example old; cd old; lexops fleet run --run 2001-01-01T00:00:00Z; lexops board export",
    );
    assert!(
        Page::parse(machine.text("old/board.html")).headline().starts_with("No night has run for ")
    );

    follow(&format!("cd tool\n{record}"));
    let event: serde_json::Value =
        serde_json::from_str(&machine.text("tool/.lexops/state/board/events.jsonl")).unwrap();
    assert_eq!(
        event["channels"],
        serde_json::json!([{ "name": "stable", "current": "v1.0.0", "verified": true }])
    );
}
