//! A server that keeps running while the project changes.

use super::{Page, Served, fleet::disable_alpha};
use crate::{
    channels::Followed,
    support::{Example, Tool, wait_until},
};

impl Served {
    /// A page that was read after this call began. The one in hand is served for a few seconds.
    fn fresh(&self) -> Page {
        let (start, mut page) = (jiff::Timestamp::now().as_second(), None);
        // The page is dated to the second, so a look that began in this one could not be told apart.
        wait_until("a second has begun", || jiff::Timestamp::now().as_second() > start);
        wait_until("the board has looked again", || {
            std::thread::sleep(std::time::Duration::from_millis(200));
            page.insert(Page::parse(self.page())).as_of().is_some_and(|at| at > start)
        });
        page.unwrap()
    }
}

#[test]
fn a_rotation_raises_no_alarm_and_a_revocation_does() {
    let project = Followed::new(&["v1"]);
    let served = Served::start(&project, "");
    assert_eq!(Page::parse(served.page()).tone(), "good");

    project.ok("key rotate");
    project.publish("v2");
    assert_eq!(
        served.fresh().shows(&["Signed by release-2", "Signed by release-1"]).tone(),
        "good"
    );

    project.ok("key revoke release-1");
    let page = served.fresh();
    assert_eq!(page.shows(&["revoked"]).lacks(&["Signed by release-1"]).tone(), "warn");
}

#[test]
fn the_publishers_are_read_again_and_a_broken_configuration_is_reported_until_it_is_mended() {
    let example = Example::published();
    let served = Served::start(&example, "");
    Page::parse(served.page()).lacks(&["disabled"]);

    let settings = example.text("lexops.toml");
    example.write("lexops.toml", "version = ");
    wait_until("the fault shows", || served.page().starts_with("HTTP/1.1 503"));
    assert!(served.page().contains("{root}/lexops.toml"));

    disable_alpha(&example);
    example.write("lexops.toml", settings);
    served.fresh().shows(&["alpha disabled"]);
}

#[test]
fn a_verdict_is_kept_until_the_settings_the_release_or_the_keys_change() {
    let tool = Tool::with(lexops_peers::github::Quirks { lag: 0, ..Default::default() });
    tool.configure("blobs.kind", r#""embedded""#);
    for tag in ["v1", "v2", "v3"] {
        tool.ok(&format!("publish files dist --tag {tag} --allow-dirty"));
    }
    let served = Served::start(&tool, "");
    let look = || {
        tool.github.downloads.clear_log();
        let page = served.fresh();
        (
            page,
            tool.github.downloads.log().len()
                - tool.github.downloads.requests("GET /attestations/").len(),
        )
    };
    tool.github.downloads.clear_log();
    assert_eq!(Page::parse(served.page()).tone(), "good");
    // The current release is verified at every look. After a change, the three that are listed are too.
    let (_, one_release) = look();
    tool.configure("network.attempts", "7");
    assert!(one_release > 0);
    assert_eq!(look().1, 4 * one_release);

    // This is the first asset of v1.
    tool.github.state().assets.remove(0);
    assert_eq!(look().0.tone(), "warn");

    tool.ok("key rotate");
    tool.ok("key revoke release-1");
    look().0.lacks(&["Signed by"]);
}
