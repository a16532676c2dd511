//! Whom the board answers, and what it records.

use std::net::TcpStream;

use serde_json::{Value, json};

use super::Served;
use crate::support::{Example, Team};

const EVENTS: &str = ".lexops/state/board/events.jsonl";

#[test]
fn it_is_on_loopback_answers_only_get_under_its_own_name_and_writes_nothing() {
    let example = Example::published();
    let files =
        || example.sh("find . -type f ! -name '*-shm' ! -name '*-wal' | sort | xargs cksum");
    let (before, mut served) = (files(), Served::start(&example, ""));
    let port = served.address.strip_prefix("127.0.0.1:").unwrap().to_owned();
    let _idle = TcpStream::connect(&served.address).unwrap();
    for (request, host, status) in [
        ("GET /", format!("host: localhost:{port}\r\n"), 200),
        ("GET /", format!("host: rebound.invalid:{port}\r\n"), 403),
        ("GET /", "host: 127.0.0.1\r\n".to_owned(), 403),
        ("GET /", String::new(), 403),
        ("GET /../lexops.toml", format!("host: 127.0.0.1:{port}\r\n"), 404),
        ("POST /", format!("host: 127.0.0.1:{port}\r\n"), 405),
        ("HEAD /", format!("host: 127.0.0.1:{port}\r\n"), 405),
    ] {
        assert!(
            served.ask(request, &host).starts_with(&format!("HTTP/1.1 {status} ")),
            "{request} {host}"
        );
    }
    assert!(served.page().contains(&example.tag()));
    example.fails(&format!("board serve --port {port}"), 2, "ADDRESS_UNUSABLE");
    assert_eq!(files(), before);

    example.sh(&format!("kill -INT {}", served.child.id()));
    assert_eq!(served.child.wait().unwrap().code(), Some(0));
}

#[test]
fn polling_records_once_a_minute_and_only_when_asked() {
    let mut team = Team::new();
    Served::start(&team, "").page();
    assert!(!team.path(".lexops/state").exists());

    let Some(()) = team.quicken_clock(10) else { return };
    team.configure("network.stall_seconds", "3600");
    let (served, start, mut polls) =
        (Served::start(&team, "--record-events"), std::time::Instant::now(), 0);
    crate::support::wait_until("a second is recorded", || {
        polls += 1;
        served.page().contains("Controller") && team.text(EVENTS).lines().count() == 2
    });
    assert!(polls > 2 && start.elapsed().as_secs() >= 6);
    assert_eq!(team.writes(), 0);
}

#[test]
fn events_are_redacted_and_kept_within_500_and_14_days() {
    let example = Example::new();
    example.wrap_hook("ingest", "echo HOOK OUTPUT; exit 1");
    example.run("fleet run").exits(1);
    let aged = |hours: i64| {
        format!(
            "{}\n",
            json!({ "at": (jiff::Timestamp::now() - jiff::SignedDuration::from_hours(hours)).strftime("%FT%TZ").to_string() })
        )
    };
    example.write(EVENTS, format!("{}{}{{\"cut", aged(14 * 24 + 1), aged(14 * 24 - 1)));
    assert_eq!(example.ok("board record")["events"], 2);
    example.write(EVENTS, aged(1).repeat(500));
    assert_eq!(example.ok("board record")["events"], 500);

    let events = example.text(EVENTS);
    let last: Value = serde_json::from_str(events.lines().last().unwrap()).unwrap();
    assert_eq!(last["night"]["outcomes"]["alpha"], "failed_ingest");
    assert!(!events.contains("HOOK OUTPUT") && !events.contains("/project"));
}

#[test]
fn one_source_that_is_down_leaves_the_others_in_view_and_shows_no_path() {
    let example = Example::published();
    example.ok("fleet run");
    example.sh("rm -r repos/articles.git");
    let root = example.path("").display().to_string();
    example.ok("board export");
    let page = example.text("board.html");
    assert!(
        page.contains("Some of this could not be read")
            && page.contains("{root}/repos/articles.git")
            && !page.contains(&root)
    );
    assert!(page.contains("class=\"grid\"") && page.contains(&example.tag()));
    example.ok("board export --show-local-paths");
    assert!(example.text("board.html").contains(&root));
}
