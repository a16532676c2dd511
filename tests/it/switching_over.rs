//! What Lex's former scripts leave behind, and what its operator and builders need.

use serde_json::{Value, json};

use crate::support::{Example, PUBLISH, ROOT, sha256, text, utf16};

fn leave_claim(example: &Example) {
    let claim = json!({ "schema": "lex-prebuilt-publication-run/1", "run_id": "4242" });
    example.put_blob(&example.claim_blob(), claim.to_string());
}

fn alpha(example: &Example) -> Value {
    example.ok("status")["publishers"][0].clone()
}

fn follow_next(example: &Example) -> String {
    let next = text(&alpha(example)["next"]).to_owned();
    example.ok(next.strip_prefix("lexops ").unwrap());
    next
}

#[test]
fn the_claim_of_a_publication_that_the_scripts_finished_hides_nothing() {
    let example = Example::published();
    leave_claim(&example);
    assert_eq!(alpha(&example)["publications"], json!([]));
    assert_eq!(follow_next(&example), format!("lexops cleanup --tag {}", example.tag()));
    example.ok("status --strict");
    example.fails(
        &format!("abandon --tag {} --take-over 4242", example.tag()),
        4,
        "TOO_LATE_TO_ABANDON",
    );
}

#[test]
fn a_release_that_the_scripts_left_without_its_pointer_is_an_alarm_until_it_is_finished() {
    let example = Example::staged();
    example.stop_before("pointer", PUBLISH);
    leave_claim(&example);
    example.run("status --strict").exits(1).says("ALARM  the publication of index-alpha-");
    assert!(follow_next(&example).starts_with("lexops publish index"));
    assert_eq!(example.ok("status --strict")["publishers"][0]["pointer"]["tag"], example.tag());
}

#[test]
fn the_claim_of_a_ticket_that_will_never_be_published_can_be_given_up() {
    let example = Example::staged();
    leave_claim(&example);
    assert!(text(&alpha(&example)["next"]).starts_with("lexops publish index"));
    let later = example.stage_next("alpha");
    example.ok(&format!("{PUBLISH} --ticket {}", later.rsplit('-').next().unwrap()));
    example.run("status --strict").exits(1).says("ALARM  the publication of index-alpha-");

    let abandon = format!("abandon --tag {} --take-over", example.tag());
    example.fails(&format!("{abandon} 4243"), 4, "LEGACY_CLAIM");
    assert_eq!(alpha(&example)["next"], format!("lexops {abandon} 4242"));
    example.host_sql(&format!(
        "INSERT INTO releases(repository, tag, target, title, notes, prerelease, draft)
         SELECT repository, '{}', target, title, '', 0, 1 FROM releases",
        example.tag()
    ));
    example
        .run(&format!("{abandon} 4242"))
        .exits(0)
        .says("the draft 2 has this tag and is not ours");
    assert_eq!(example.ok("status --strict")["alarms"], json!([]));
}

#[test]
fn a_ticket_that_is_blocked_by_line_endings_is_mended_by_the_command_that_status_gives() {
    let example = Example::published();
    example.ok("cleanup --publisher alpha");
    let manifest = example.sh("git -C repos/corpus-alpha.git show main:manifest.json");
    let [committed, crlf] =
        [manifest.clone(), manifest.replace('\n', "\r\n")].map(|it| sha256(it + "\n"));
    let mut ticket = example.ok("ticket build --publisher alpha")["ticket"].clone();
    example.commit("articles", "main", &format!("sed -i s/{committed}/{crlf}/ generation.json"));
    ticket["entries"][0]["corpus_manifest_sha256"] = crlf.into();
    example.write("ticket.json", ticket.to_string());
    example.ok("ticket seal ticket.json --out ticket.json");
    example.commit("ops", "fleet-status", "cp $OLDPWD/ticket.json status/index-queue.json");

    let alarms = example.run("status --strict --json").exits(1).json()["alarms"].clone();
    assert_eq!(alarms, json!(["the ticket of alpha cannot be published"]));
    assert_eq!(follow_next(&example), "lexops fleet run");
    assert_eq!(alpha(&example)["next"], "lexops ticket checkout --publisher alpha");
}

#[test]
fn a_builder_chooses_its_own_build_with_a_file() {
    let mut example = Example::new();
    let own = fs_err::read_to_string(format!("{ROOT}/manifests/lex/build-directml.toml")).unwrap();
    example.write("../own.toml", utf16(&own));
    let path = example.path("../own.toml");
    example.set("LEXOPS_BUILD_HOOK", path.display());
    let checkout = example.ok("ticket checkout --publisher alpha");
    let words =
        Vec::from_iter(checkout["build_command"].as_array().unwrap().iter().map(text)).join(" ");
    for part in [
        "-p:UseDirectML=true -- index",
        "C:/lex-builder/alpha-embeddings.db",
        text(&checkout["index"]),
    ] {
        assert!(words.contains(part), "{words}");
    }

    example.write("../own.toml", "command = ['no-such-builder']");
    example.run("doctor").exits(0).says("no-such-builder: no such program");

    example.write("../own.toml", "command = ['build']\nenv = ['GH_TOKEN']");
    example.run("doctor").exits(1).says("own.toml: `env` grants GH_TOKEN").says("hooks.smoke runs");
    example
        .fails("ticket checkout --publisher alpha", 2, "CONFIG_INVALID")
        .says("own.toml: `env` grants GH_TOKEN");
}
