//! How many requests GitHub gets. A job's token has a thousand an hour.

use lexops_peers::{GitHub, github::Quirks};

use crate::support::{Tool, shared};

fn as_github_pages() -> Tool {
    Tool::with(Quirks { page_size: 100, ..Quirks::default() })
}

#[test]
fn a_release_takes_two_requests_for_each_asset_and_a_hundred_more() {
    const DOCUMENTS: usize = 5;
    let (tool, assets) = (as_github_pages(), if shared::is_thorough() { 1000 } else { 250 });
    (1..assets - DOCUMENTS).for_each(|n| tool.write(&format!("dist/{n}.txt"), n.to_string()));
    tool.ok(Tool::PUBLISH);
    let GitHub { api, uploads, .. } = &tool.github;
    assert_eq!(uploads.log().len(), assets);
    // Git's requests count toward no limit, and are the same for any number of assets.
    let by_git = api.requests("* .git/").len();
    let requests = api.log().len() - by_git + uploads.log().len();
    assert!(by_git <= 75, "{by_git} requests by git");
    assert!(requests <= 2 * assets + 100, "{requests} requests for {assets} assets");
}

#[test]
fn history_reads_each_attestation_once_although_releases_share_a_commit() {
    const RELEASES: usize = 8;
    let tool = as_github_pages();
    for n in 0..RELEASES {
        tool.ok(&format!("publish files dist --tag v1.{n}.0"));
    }
    let GitHub { api, downloads, .. } = &tool.github;
    api.clear_log();
    downloads.clear_log();
    assert_eq!(tool.ok("history")["releases"].as_array().unwrap().len(), RELEASES);
    assert_eq!(api.requests("GET /attestations/").len(), 2);
    assert_eq!(downloads.requests("GET /attestations/").len(), RELEASES);
}

#[test]
fn the_newest_release_of_a_commit_is_read_without_the_attestations_of_the_others() {
    let tool = Tool::with(Quirks { lag: 0, ..Quirks::default() });
    let downloaded_by = |line: &str| {
        tool.github.downloads.clear_log();
        tool.ok(line);
        tool.github.downloads.requests("GET /attestations/").len()
    };
    for n in 1..=5 {
        assert_eq!(downloaded_by(&format!("publish files dist --tag v{n}")), 1);
    }
    tool.github.state().repository("me/tool").attestations.reverse();
    assert_eq!(downloaded_by("fetch v5 --out newest"), 2);
    assert_eq!(downloaded_by("fetch v3 --out middle"), 5);
}
