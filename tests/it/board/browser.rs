//! The page in real Chromium. Its screenshots are left under `target/tmp/board`.

use lexops_peers::github::{Issue, Run};
use serde_json::{Value, json};

use super::{Served, assert_no_fleet_words, files::busy_project};
use crate::{
    fleet::status::with_lexs_records,
    support::{Example, OPS, PUBLISH, ROOT, Sandbox, Team, shared, text},
};

const MARKUP: &str = "<img/src=x/onerror=alert(1)><script>alert(2)</script><marquee>";

/// Runs one `task` of `browser.cjs`, and gives what that prints.
fn browse(sandbox: &Sandbox, task: &str, url: &str, name: &str) -> Option<Value> {
    let modules = shared::installed("playwright/node_modules")?;
    let chromium = sandbox.sh(
        "command -v chromium || command -v chromium-browser || command -v google-chrome || true",
    );
    let chromium = Some(chromium)
        .filter(|it| !it.is_empty())
        .or_else(|| shared::skip(shared::Need::Peer, "Chromium is not on the path"))?;
    let folder = format!("{}/board/{name}", env!("CARGO_TARGET_TMPDIR"));
    let printed = sandbox.sh(&format!(
        "node {ROOT}/tests/peers/browser.cjs {} {chromium} {task} {url} {folder}",
        modules.display()
    ));
    Some(serde_json::from_str(&printed).unwrap())
}

/// What the light view showed. Every view must load nothing, fit its window, and have the other
/// theme too, which it remembers.
fn look(sandbox: &Sandbox, url: &str, name: &str) -> Option<Value> {
    let mut views = browse(sandbox, "look", url, name)?;
    for (view, width) in [("light", 1160), ("dark", 1160), ("phone", 390)] {
        let seen = &views[view];
        assert_eq!(
            json!([seen["faults"], seen["planted"], seen["width"], seen["showsLastNight"]]),
            json!([[], 0, width, true]),
            "{view}"
        );
        assert_eq!(seen["reloaded"], seen["toggled"], "{view}");
    }
    let [light, dark] = ["light", "dark"].map(|view| &views[view]);
    assert!(
        light["background"] != dark["background"]
            && light["toggled"] == dark["background"]
            && dark["toggled"] == light["background"]
    );
    Some(views["light"].take())
}

fn exported(sandbox: &Sandbox, name: &str) -> Option<Value> {
    sandbox.ok("board export");
    look(sandbox, &format!("file://{}", sandbox.path("board.html").display()), name)
}

#[track_caller]
fn assert_shows(seen: &Value, all: &[&str]) {
    for words in all {
        assert!(text(&seen["text"]).contains(words), "{words:?} is not in {}", seen["text"]);
    }
}

/// `docs/board.png` is of this fleet.
#[test]
fn the_example_fleet_after_two_weeks() {
    let example = Example::new();
    let down = "[ $publisher = alpha ] || [ ! -e down ] || { echo 'GET /api/v2/acts?page=3: 503 Service Unavailable'; exit 1; }";
    example.wrap_hook("ingest", &format!("{down}; \"$@\""));
    let publish = |publisher: &str| {
        example.build(publisher);
        example.stage(publisher);
        example.ok(&format!("publish index --publisher {publisher}"));
        example.ok(&format!("cleanup --publisher {publisher}"));
    };
    let cases = example.text("benchmark-cases.json");
    for (night, plan) in (0..).zip("ABp a - Bp - Aq - - Ap - B - x x".split(' ')) {
        for (letter, publisher) in [('a', "alpha"), ('b', "beta")] {
            (0..=night % 3)
                .filter(|_| plan.to_lowercase().contains(letter))
                .for_each(|act| example.add_act(publisher, night * 10 + act));
        }
        plan.contains('x').then(|| example.write("down", ""));
        let day =
            jiff::Timestamp::now() - jiff::SignedDuration::from_hours(24 * i64::from(14 - night));
        example
            .run(&format!("fleet run --run {}T02:17:00Z", day.strftime("%F")))
            .exits(plan.contains('x').into());
        example.write(
            "benchmark-cases.json",
            if plan.contains('q') {
                cases.replace("swarm", "dragon licence")
            } else {
                cases.clone()
            },
        );
        [('A', "alpha"), ('B', "beta")]
            .iter()
            .filter(|it| plan.contains(it.0) && plan.len() > 1)
            .for_each(|it| publish(it.1));
    }
    example.build("beta");
    example.stage("beta");
    example.stop_before("patch", &PUBLISH.replace("alpha", "beta"));

    let served = Served::start(&example, "");
    let Some(seen) = look(&example, &format!("http://{}/", served.address), "example") else {
        return;
    };
    assert_eq!(
        (text(&seen["headline"]), &seen["charts"], &seen["isLive"]),
        ("beta has failed 2 nights running", &json!(4), &json!(true))
    );
    assert_eq!(
        seen["grid"][1],
        "beta new same same new same same same same same same new same failed failed"
    );
    assert_shows(
        &seen,
        &[
            "503 Service Unavailable",
            "2 nights",
            "quarantined",
            "staged",
            "publishing",
            "lexops publish index --publisher beta",
        ],
    );

    let seen = browse(&example, "wait", &format!("http://{}/", served.address), "example").unwrap();
    assert_eq!(seen["before"]["grid"], 40);
    assert_eq!(seen["after"], seen["before"]);
}

/// `docs/board-files.png` is of this project.
#[test]
fn a_project_of_files() {
    let project = busy_project();
    let Some(seen) = exported(&project, "files") else { return };
    assert_eq!(seen["headline"], "Staged files are waiting to be published");
    assert_shows(
        &seen,
        &[
            "v2.0.0-rc.1published",
            "v1.0.0published",
            "stable Signed by release-1, approved by reviewer",
            "It loses the settings of 1.0",
            "3 files, 2.35 MiB",
            "docs/manual.html",
            "v2.0.0 to publish",
        ],
    );
    assert_no_fleet_words(text(&seen["text"]));

    project.ok(&format!("channel withdraw v1.0.0 --reason {MARKUP}"));
    assert_shows(&exported(&project, "reason").unwrap(), &[MARKUP]);
}

#[test]
fn a_refresh_leaves_the_reader_where_they_were_and_a_server_that_hangs_or_fails_is_noticed() {
    let project = busy_project();
    let served = Served::start(&project, "");
    let Some(seen) = browse(&project, "wait", &format!("http://{}/", served.address), "files")
    else {
        return;
    };
    assert_eq!(json!([seen["before"]["focus"], seen["before"]["open"]]), json!(["SUMMARY", 1]));
    assert!(seen["before"]["isScrolled"] == true && seen["before"]["selected"] != "");
    assert_eq!(seen["after"], seen["before"]);
    assert_eq!(
        seen["warnings"],
        json!([
            "Not updating: the server does not answer.",
            "",
            "Not updating: it is <b>broken</b>",
            ""
        ])
    );
}

#[test]
fn lexs_real_records() {
    let Some(example) = with_lexs_records() else { return };
    let Some(seen) = exported(&example, "lex") else { return };
    assert_eq!(
        (text(&seen["headline"]), &seen["isLive"]),
        ("lu-legilux failed in the last night", &json!(false))
    );
    assert_eq!(seen["grid"][0], format!("lu-legilux {}failed", "· ".repeat(13)));
    assert_shows(
        &seen,
        &["failed_ingest", "The record holds no reason.", "119,652", "+30,671", "held back"],
    );
}

#[test]
fn lanes_and_their_lease_and_markup_in_a_title_a_label_or_a_branch() {
    let mut team = Team::new();
    team.add(Issue::new("Example", MARKUP, MARKUP), "tier:R builder:a");
    team.add(Issue::new("Example", "", ""), "tier:R builder:b needs-owner");
    team.audit(team.pull("a/faster-ingest", "", ""), "writer", "b", "pass");
    team.check(3, Some("success"));
    team.audit(team.pull(&format!("b/{MARKUP}"), "", MARKUP), "writer", "a", "blocked");
    team.cycle();
    team.ready("");
    team.github
        .state()
        .repository(OPS)
        .runs
        .push(Run { file: "lane-runner.yml".to_owned(), ..Run::default() });
    let lease = json!({ "repo": OPS, "provider": "b", "holder_id": "x", "acquired_at": "2099-01-01T00:00:00Z", "expires_at": "2099-01-01T20:30:00Z" });
    team.write(".lexops/state/lease.json", lease.to_string());
    team.set("DISPATCH_TOKEN", "");
    let writes = team.writes();

    let Some(seen) = exported(&team, "lanes") else { return };
    assert_eq!(seen["headline"], "A lane needs a person");
    assert_eq!(
        seen["lease"],
        json!({ "text": "held b, until 2 Jan 2099, 05:30", "hover": "2099-01-01T20:30:00Z" })
    );
    assert_eq!((text(&seen["text"]).matches(MARKUP).count(), team.writes()), (2, writes));
    assert_shows(
        &seen,
        &[
            "blocked audit #4",
            "2 of 5 in hand",
            "merge status failure",
            "merge status success",
            "in progress lane-runner.yml",
        ],
    );
}

#[test]
fn markup_in_a_hooks_output_stays_text() {
    let example = Example::new();
    example.wrap_hook("ingest", &format!("echo '</pre>{MARKUP}{}'; exit 1", "x".repeat(400)));
    example.run("fleet run").exits(1);
    let Some(seen) = exported(&example, "markup") else { return };
    assert_shows(&seen, &[MARKUP, "2 publishers failed"]);
}

#[test]
fn one_night_draws_no_trend() {
    let example = Example::new();
    example.ok("fleet run");
    let Some(seen) = exported(&example, "first") else { return };
    assert_eq!(seen["charts"], 0);
    assert_shows(&seen, &["trends need a second night", "Works4"]);
}
