//! What the board says of a fleet's nights and indexes.

use super::Page;
use crate::support::{Example, PUBLISH, read_json};

pub(super) fn disable_alpha(example: &Example) {
    let mut registry = read_json(example.path("publishers.json"));
    registry["publishers"][0]["enabled"] = false.into();
    example.write("publishers.json", registry.to_string());
}

#[test]
fn a_current_index_that_is_revoked_or_missing_is_the_headline_even_during_a_publication() {
    let harms: [fn(&Example); 2] = [
        |it| drop(it.ok("key revoke release-1")),
        |it| it.host_sql("DELETE FROM releases WHERE NOT draft"),
    ];
    for harm in harms {
        let example = Example::published();
        example.stage_next("alpha");
        example.stop_before("draft", PUBLISH);
        harm(&example);
        let page = Page::of(&example);
        assert_eq!(
            [page.tone(), page.headline()],
            ["bad", "The current alpha release does not verify"]
        );
    }
}

#[test]
fn a_quarantined_index_is_the_headline_with_its_meaning_and_its_cause() {
    let example = Example::with("--quarantine");
    example.stage("alpha");
    let said = example.run(PUBLISH).exits(0).stdout;
    let cause = said.lines().find_map(|line| line.strip_prefix("    - ")).unwrap();
    let page = Page::of(&example);
    assert_eq!(
        [page.tone(), page.headline()],
        ["warn", "The current alpha release is quarantined"]
    );
    page.shows(&["keeps semantic search off", &cause.replace('`', "")]);
    example.run("status --strict").exits(0).says("semantic search is off");
}

#[test]
fn an_old_revocation_does_not_hide_a_failed_night() {
    let example = Example::published();
    example.ok("key rotate");
    example.stage_next("alpha");
    example.ok(PUBLISH);
    example.ok("key revoke release-1");
    let old = "An earlier release of alpha is gone or does not verify";
    assert_eq!(Page::of(&example).headline(), old);

    example.wrap_hook("ingest", "[ $publisher = alpha ]; \"$@\"");
    example.run("fleet run").exits(1);
    assert_eq!(Page::of(&example).shows(&[old]).headline(), "beta failed in the last night");
}

#[test]
fn a_forced_night_does_not_pass_for_a_recovery() {
    let example = Example::new();
    example.wrap_hook("ingest", "[ $publisher = alpha ] || [ -e mended ]; \"$@\"");
    example.run("fleet run").exits(1);
    example.ok("fleet run --force-index-publisher alpha");
    let page = Page::of(&example);
    assert_eq!(page.headline(), "beta failed when last polled");
    let recovered = regex::Regex::new(r"beta failed_ingest \d+ \w+, since recovered").unwrap();
    assert!(!recovered.is_match(&page.shows(&["beta failed skipped"]).text));

    example.write("mended", "");
    example.ok("fleet run");
    assert!(recovered.is_match(&Page::of(&example).text));
}

#[test]
fn an_index_has_the_date_of_its_publication_beside_that_of_its_ticket() {
    let example = Example::published();
    example.host_sql("UPDATE releases SET published_at = 4102444800");
    Page::of(&example).shows(&["published 1 Jan 2100, 00:00 UTC ticket of "]);
    assert_eq!(
        example.ok("history --publisher alpha")["releases"][0]["released_at"],
        "2100-01-01T00:00:00Z"
    );
}

#[test]
fn older_staged_copies_and_a_disabled_publishers_releases_stay_in_view() {
    let example = Example::published();
    example.stage("beta");
    example.ok("example amend --publisher beta");
    example.ok("ticket build --publisher beta --queue");
    disable_alpha(&example);
    let ticket = &example.ticket[..12];
    Page::of(&example).shows(&[
        &format!("alpha disabled {ticket} current"),
        &format!("alpha {ticket} left over"),
        &format!("beta {ticket} to publish"),
    ]);
}

#[test]
fn a_hooks_output_keeps_its_requests_and_loses_its_paths_and_colours() {
    let example = Example::new();
    example.wrap_hook(
        "ingest",
        r"printf '\033[31mGET /api/v2/acts?page=3\033[0m path:/home/x\n'; exit 1",
    );
    example.run("fleet run").exits(1).says("| GET /api/v2/acts?page=3 path:");
    let check = || {
        Page::of(&example)
            .shows(&["GET /api/v2/acts?page=3 path:[path]"])
            .lacks(&["/home/x", "\x1b", "[31m"]);
        example.run("status").says("| GET /api/v2/acts?page=3 path:/home/x");
    };
    check();
    // Earlier versions recorded the codes.
    example.commit(
        "ops",
        "fleet-status",
        r"sed -i 's/GET /\\u001b[31mGET /' status/alpha.json status/beta.json",
    );
    check();
}
