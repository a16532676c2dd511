//! The bytes that move, counted at the servers, and what a bad line does to them.

use lexops_peers::{Fault, Logged, Server, github::Quirks};

use crate::support::{CloudFleet, Example, PUBLISH, Tool};

const INDEX: &str = "index-alpha.db";

fn total(server: &Server, pattern: &str, bytes: fn(&Logged) -> u64) -> u64 {
    server.requests(pattern).iter().filter(|it| it.status < 300).map(bytes).sum()
}

/// How many times the index has gone down from staging, up to the release, and back.
fn journeys(fleet: &CloudFleet) -> [f64; 3] {
    let (github, storage) = (&fleet.cloud.github, &fleet.cloud.storage.server);
    let asset = github.state().assets.iter().find(|it| it.name == INDEX).map(|it| it.id);
    let moved = [
        total(storage, &format!("GET {INDEX}$"), |it| it.sent),
        total(&github.uploads, &format!("POST name={INDEX}"), |it| it.received),
        total(&github.downloads, &format!("GET /assets/{}$", asset.unwrap_or(0)), |it| it.sent),
    ];
    fleet.cloud.clear_logs();
    moved.map(|bytes| bytes as f64 / fleet.read(&format!("build/{INDEX}")).len() as f64)
}

fn large() -> Option<CloudFleet> {
    CloudFleet::with("--index-mib 17")
}

#[test]
fn a_publication_moves_the_index_three_times() {
    let Some(fleet) = large() else { return };
    fleet.stage("alpha");
    fleet.ok(PUBLISH);
    let ranges = fleet.cloud.storage.server.requests(&format!("GET {INDEX}$"));
    let ranges: Vec<_> = ranges.iter().filter(|it| it.status == 206).collect();
    assert!(ranges.len() > 4 && ranges.iter().all(|it| it.header("if-match").is_some()));
    assert_eq!(journeys(&fleet), [1.0, 1.0, 1.0]);
}

#[test]
fn a_resume_on_another_machine_repeats_no_finished_transfer() {
    let Some(fleet) = CloudFleet::staged() else { return };
    let github = &fleet.cloud.github;
    github.uploads.fail(&format!("POST name={INDEX}"), u32::MAX, Fault::status(503));
    fleet.run(PUBLISH).exits(5);
    assert_eq!(journeys(&fleet), [1.0, 0.0, 0.0]);

    fleet.cloud.heal();
    fleet.forget_local_state();
    github.api.fail("PATCH releases", u32::MAX, Fault::status(503));
    fleet.run(PUBLISH).exits(5);
    assert_eq!(
        journeys(&fleet),
        [1.0, 1.0, 0.0],
        "only what the new machine lacks comes down again"
    );

    fleet.cloud.heal();
    fleet.forget_local_state();
    fleet.ok(PUBLISH);
    assert!(github.uploads.log().is_empty() && fleet.cloud.vault.server.log().is_empty());
    assert_eq!(journeys(&fleet), [0.0, 0.0, 1.0]);
    fleet.assert_finished();
}

#[test]
fn a_cut_staging_upload_resumes_with_the_blocks_that_are_missing() {
    let Some(fleet) = large() else { return };
    let (storage, mut allowed) = (&fleet.cloud.storage.server, 2);
    storage.intercept(move |request| {
        allowed -= i32::from(request.matches("PUT blockid="));
        (request.matches("PUT blockid=") && allowed < 0).then(|| Fault::status(503))
    });
    fleet.run(&Example::stage_line("alpha")).exits(5);
    crate::support::wait_until("the blocks have landed", || {
        storage.log().iter().all(|it| it.status != 0)
    });
    let sent = || total(storage, &format!("PUT {INDEX}?blockid="), |it| it.received);
    assert!(sent() > 0);

    storage.heal();
    fleet.forget_local_state();
    fleet.stage("alpha");
    assert_eq!(sent(), fleet.read(&format!("build/{INDEX}")).len() as u64);
    fleet.ok("stage verify --publisher alpha");
}

#[test]
fn a_cut_or_stalled_range_of_staging_is_fetched_again() {
    let Some(fleet) = large() else { return };
    fleet.stage("alpha");
    fleet.configure("network.stall_seconds", "2");
    let (mut seen, mut faults) = (0, vec![Fault::StallAfter(1000), Fault::CutAfter(100_000)]);
    fleet.cloud.storage.server.intercept(move |request| {
        seen += u32::from(request.matches(&format!("GET {INDEX}$")));
        (request.matches(&format!("GET {INDEX}$")) && seen % 5 == 3).then(|| faults.pop())?
    });
    fleet.run("stage verify --publisher alpha").exits(0).says("trying again");
}

#[test]
fn a_cut_download_goes_on_where_it_stopped_and_the_token_stays_behind() {
    let tool = Tool::new();
    tool.ok(Tool::PUBLISH);
    let asset = tool.github.state().assets.iter().find(|it| it.name == "tool.tar.gz").unwrap().id;
    let (downloads, pattern) = (&tool.github.downloads, format!("GET /assets/{asset}$"));
    downloads.clear_log();
    // More cuts than there are attempts, but each brings something.
    downloads.fail(&pattern, 5, Fault::CutAfter(50_000));
    tool.github.state().expired_links = 1;
    tool.ok("fetch v1.0.0 --out fetched");
    assert_eq!(total(downloads, &pattern, |it| it.sent), 300_000);
    assert_eq!(downloads.requests(&pattern).last().unwrap().header("range"), Some("bytes=250000-"));
    assert!(downloads.log().iter().any(|it| it.status == 618));
    assert!(downloads.log().iter().all(|it| it.header("authorization").is_none()));
}

#[test]
fn a_server_that_ignores_the_range_still_gives_the_right_bytes() {
    let tool = Tool::with(Quirks::other_answers());
    tool.ok(Tool::PUBLISH);
    let asset = tool.github.state().assets.iter().find(|it| it.name == "tool.tar.gz").unwrap().id;
    tool.github.api.fail(&format!("GET /assets/{asset}$"), 1, Fault::CutAfter(50_000));
    tool.ok("fetch v1.0.0 --out fetched");
    assert_eq!(tool.read("fetched/tool.tar.gz"), tool.read("dist/tool.tar.gz"));
}

#[test]
fn a_silent_connection_is_dropped_and_tried_again() {
    let tool = Tool::new();
    tool.configure("network.stall_seconds", "1");
    tool.sh("git commit -qam impatient");
    tool.github.api.fail("GET immutable-releases", 1, Fault::Hang);
    tool.github.uploads.fail("POST name=release.manifest.sig", 1, Fault::Hang);
    tool.github.downloads.fail("GET /assets/", 1, Fault::StallAfter(10));
    let said = tool.run(Tool::PUBLISH).exits(0).stderr;
    assert!(said.matches("nothing moved for 1s").count() >= 3, "{said}");
    tool.assert_finished();
}
