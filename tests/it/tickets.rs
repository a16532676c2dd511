//! `ticket`.

use expect_test::expect;
use serde_json::Value;

use crate::support::{Example, PUBLISH, Sandbox, read_json, sha256, shared, text};

#[test]
fn real_tickets_verify_and_seal_back_to_the_same_bytes() {
    let Some(folder) = shared::data("lex/tickets") else { return };
    let sandbox = Sandbox::new();
    for id in ["cc6890caa445", "6ac8a7ebec53", "fd387b12033e", "792bb730ea38", "21aed8e69c7b"] {
        let path = folder.join(format!("queue2-{id}.json"));
        assert!(
            text(&sandbox.ok(&format!("ticket verify {}", path.display()))["ticket_id"])
                .starts_with(id)
        );
        let mut draft = read_json(&path);
        draft.as_object_mut().unwrap().remove("ticket_id");
        sandbox.write("draft.json", draft.to_string());
        assert_eq!(
            sandbox.run("ticket seal draft.json").exits(0).stdout,
            fs_err::read_to_string(path).unwrap()
        );
    }
    sandbox
        .fails(
            &format!("ticket verify {}/queue1-legacy.json", folder.display()),
            1,
            "DOCUMENT_FOREIGN",
        )
        .says("queue/1");
}

#[test]
fn the_real_ticket_with_the_line_ending_defect_is_refused() {
    let Some(data) = shared::data("lex") else { return };
    let sandbox = Sandbox::new();
    let verify = |ticket: &str, manifest: &str| {
        format!(
            "-C {} ticket verify tickets/queue2-{ticket}.json --scope eu/eu-scope.json --corpus-manifest eu/manifest.{manifest}.json",
            data.display()
        )
    };
    sandbox
        .fails(&verify("21aed8e69c7b", "committed"), 1, "SOURCE_LINE_ENDINGS")
        .complains(expect![[r#"
            error: G4 sources: eu/manifest.committed.json has LF line endings and the digest <1>, but the digest <2> was taken from a copy with CRLF line endings
            hint: no fresh clone can reproduce this ticket; `lexops fleet run` derives the articles again from the committed bytes, and queues a new one
        "#]]);
    sandbox.ok(&format!(
        "{} --articles-generation eu/generation.json",
        verify("21aed8e69c7b", "as-ticketed")
    ));
    sandbox.ok(&verify("cc6890caa445", "cc6890caa445"));
    sandbox.fails(&verify("cc6890caa445", "committed"), 1, "MISMATCH");
}

#[test]
fn the_same_commits_give_the_same_ticket_and_queue_it_once() {
    let example = Example::new();
    let queued =
        example.sh("git -C repos/ops.git show fleet-status:status/index-queue.json") + "\n";
    let mut registry = read_json(example.path("publishers.json"));
    registry["publishers"].as_array_mut().unwrap().reverse();
    example.write("publishers.json", registry.to_string());
    assert_eq!(example.run("ticket build").exits(0).stdout, queued);

    example.forget_local_state();
    let again = example.ok("ticket build --queue --now 2030-01-01T00:00:00Z");
    assert_eq!(
        (text(&again["queue_commit"]), again["changed"].to_string().as_str()),
        (example.queue_commit.as_str(), "[]")
    );

    let first: Value = serde_json::from_str(&queued).unwrap();
    example.ok("example amend --publisher alpha");
    assert_ne!(example.ok("ticket build")["ticket_id"], example.ticket);
    let pinned = format!(
        "--articles-commit {} --corpus-commit alpha={}",
        text(&first["articles_commit"]),
        text(&first["entries"][0]["corpus_commit"])
    );
    assert_eq!(example.ok(&format!("ticket build {pinned}"))["ticket"], first);
}

#[test]
fn a_changed_ticket_is_refused_until_it_is_sealed_again() {
    let example = Example::new();
    let good = example.ok("ticket build")["ticket"].clone();
    type Edit = fn(&mut Value);
    let edits: [(Edit, &str); 6] = [
        (|ticket| ticket["articles_commit"] = "f".repeat(40).into(), "ticket_id differs"),
        (|ticket| ticket["entries"].as_array_mut().unwrap().reverse(), "sorted by collection"),
        (
            |ticket| ticket["entries"][0]["corpus_commit"] = "main".into(),
            "entries[0].corpus_commit",
        ),
        (|ticket| ticket["extra"] = 1.into(), "unknown field `extra`"),
        (|ticket| ticket["generated_at"] = "2026-01-01 00:00".into(), "YYYY-MM-DDTHH:MM:SSZ"),
        (
            |ticket| {
                drop(
                    ticket["entries"][0]
                        .as_object_mut()
                        .unwrap()
                        .remove("source_configuration_sha256"),
                )
            },
            "missing field",
        ),
    ];
    for (number, (edit, words)) in edits.into_iter().enumerate() {
        let mut ticket = good.clone();
        edit(&mut ticket);
        example.write("ticket.json", ticket.to_string());
        example.run("ticket verify ticket.json").exits(1).says(words);
        if number < 2 {
            example.ok("ticket seal ticket.json --out ticket.json");
            assert_eq!(
                example.ok("ticket verify ticket.json")["ticket_id"] == example.ticket,
                number == 1
            );
        }
    }
}

#[test]
fn stale_articles_and_a_digest_of_crlf_bytes_give_no_ticket() {
    let example = Example::new();
    let manifest = example.sh("git -C repos/corpus-alpha.git show main:manifest.json");
    let [committed, crlf] =
        [manifest.clone(), manifest.replace('\n', "\r\n")].map(|body| sha256(body + "\n"));
    example.commit(
        "articles",
        "main",
        &format!("sed s/{committed}/{crlf}/ generation.json > new; mv new generation.json"),
    );
    example.fails("ticket build --queue", 1, "SOURCE_LINE_ENDINGS");

    example.commit("corpus-beta", "main", "echo more > works/act-2.txt");
    example
        .fails("ticket build --publisher beta --queue", 1, "MISMATCH")
        .says("the articles are stale");
    example.commit("app", "main", "echo changed >> deriver/README.md");
    example.fails("ticket build --publisher alpha --queue", 1, "MISMATCH").says("deriver_tree_id");
    example.fails("ticket build --publisher gamma", 2, "PUBLISHER_UNKNOWN");
    assert_eq!(example.sh("git -C repos/ops.git rev-parse fleet-status"), example.queue_commit);
}

#[test]
fn the_list_covers_the_whole_history_and_says_why_a_ticket_is_blocked() {
    let example = Example::new();
    let mut broken = example.ok("ticket build --publisher beta")["ticket"].clone();
    let manifest = example.sh("git -C repos/corpus-beta.git show main:manifest.json");
    broken["entries"][0]["corpus_manifest_sha256"] =
        sha256(manifest.replace('\n', "\r\n") + "\n").into();
    example.write("broken.json", broken.to_string());
    example.ok("ticket seal broken.json --out broken.json");
    for content in [
        r#"echo '{"schema":"lex-index-build-queue/1"}'"#.to_owned(),
        "echo '{'".to_owned(),
        format!("cat {}", example.path("broken.json").display()),
    ] {
        example.commit("ops", "fleet-status", &format!("{content} > status/index-queue.json"));
    }
    example.stage_next("alpha");

    let listed = example.run("ticket list").exits(0);
    listed.prints(expect![[r#"
        alpha  <1>  2026-01-03T00:00:00Z  waiting     queue commit <2>
        alpha  <3>  2026-01-02T00:00:00Z  waiting     queue commit <4>
        beta   <5>  2026-01-02T00:00:00Z  blocked     queue commit <6>
          problem   G4 sources: manifest.json in example/corpus-beta at <7> has LF line endings and the digest <8>, but the digest <9> was taken from a copy with CRLF line endings
          remedy    no fresh clone can reproduce this ticket; `lexops fleet run` derives the articles again from the committed bytes, and queues a new one
        beta   <3>  2026-01-02T00:00:00Z  waiting     queue commit <4>
    "#]]);
    listed.complains(expect![[r#"
        warning: skipped status/index-queue.json in example/ops at <1>: it ends in the middle of its JSON, at line 2; the file is truncated
    "#]]);

    example.ok(PUBLISH);
    let standings = |flags: &str| {
        let listed = example.ok(&format!("ticket list --publisher alpha {flags}"));
        listed["tickets"]
            .as_array()
            .unwrap()
            .iter()
            .map(|ticket| text(&ticket["standing"]).to_owned())
            .collect::<Vec<_>>()
    };
    assert_eq!(standings("--all"), ["published", "superseded"]);
    assert_eq!(standings(""), [""; 0]);
}

#[test]
fn the_status_branch_is_created_only_on_request_and_kept_within_its_limits() {
    let example = Example::new();
    example.ok("example amend --publisher alpha");
    for (script, words) in [
        ("echo x > notes.txt", "\"notes.txt\" is not a regular"),
        (
            "git rm -q notes.txt; ln -s index-queue.json status/link.json",
            "\"status/link.json\" is not a regular",
        ),
        ("git rm -q status/link.json; head -c 4194305 /dev/zero > status/big.json", "over 4194304"),
        ("git rm -q status/big.json; echo '{}' > status/index-queue.json", "not a ticket"),
    ] {
        let tip = example.commit("ops", "fleet-status", script);
        example.run("ticket build --queue").exits(1).says(words);
        assert_eq!(example.sh("git -C repos/ops.git rev-parse fleet-status"), tip);
    }
    example.sh("git -C repos/ops.git branch -D fleet-status");
    example.fails("ticket build --queue", 1, "STATUS_BRANCH_MISSING");
    example.ok("ticket build --queue --create-branch");
    assert_eq!(
        example.sh("git -C repos/ops.git ls-tree -r --name-only fleet-status"),
        "status/index-queue.json"
    );
}

#[test]
fn a_rival_status_writer_is_never_overwritten_and_a_lost_reply_is_a_success() {
    let example = Example::new();
    example.ok("example amend --publisher alpha");
    let rival = example.commit("ops", "fleet-status", "echo {} > status/rival.json");
    let hook = |name: &str, script: &str| {
        example.sh(&format!("cd repos/ops.git; rm -rf hooks; mkdir hooks; printf '#!/bin/sh\\n%s\\n' '{script}' > hooks/{name}; chmod +x hooks/*"));
    };
    example.sh(&format!(
        "git -C repos/ops.git update-ref refs/heads/fleet-status {}",
        example.queue_commit
    ));
    hook("pre-receive", &format!("echo {rival} > refs/heads/fleet-status"));
    example.fails("ticket build --queue", 4, "BRANCH_DIVERGED");
    assert_eq!(example.sh("git -C repos/ops.git rev-parse fleet-status"), rival);

    hook("reference-transaction", "[ $1 != committed ] || kill -9 $PPID");
    let queued = example.ok("ticket build --queue");
    assert_eq!(
        example.sh("git -C repos/ops.git rev-list fleet-status -2"),
        format!("{}\n{rival}", text(&queued["queue_commit"]))
    );
}

#[test]
fn a_remote_repository_is_read_by_partial_fetch_and_checked_out_exactly() {
    let example = Example::new();
    example.sh(
        "for repository in repos/*; do git -C $repository config uploadpack.allowFilter true; done
         git config --global core.autocrlf true",
    );
    example.configure(
        "git.url",
        &format!("\"file://{}/{{name}}.git\"", example.path("repos").display()),
    );
    let checkout = example.ok("ticket checkout --publisher beta --out sources");
    let ticket = read_json(example.path("sources/ticket.json"));
    assert_eq!(checkout["ticket_id"], example.ticket);
    assert_eq!(
        ticket["entries"][1]["corpus_manifest_sha256"],
        sha256(example.read("sources/corpus/manifest.json"))
    );
    assert_eq!(ticket["articles_commit"], example.sh("git -C sources/articles rev-parse HEAD"));
    assert!(example.path("sources/model/stop-words.txt").is_file());
    example.ok("ticket checkout --publisher beta --out sources");
    example.write("sources/code/deriver/README.md", "my work");
    example.fails("ticket checkout --publisher beta --out sources", 2, "CHECKOUT_DIRTY");
    assert_eq!(example.text("sources/code/deriver/README.md"), "my work");

    example.stage("beta");
    example.ok("publish index --publisher beta");
    example.sh("mv repos/corpus-alpha.git gone.git");
    example.fails("ticket list", 5, "SERVICE_UNAVAILABLE").says("G4 sources could not be checked");
}

#[test]
fn no_attribute_changes_the_line_endings_of_a_checkout() {
    let example = Example::new();
    example.commit(
        "app",
        "main",
        r"printf '$Id$\n' >notes.txt; echo '*.txt eol=crlf ident' >.gitattributes",
    );
    example.ok("ticket build --queue");
    example.sh("echo '* text eol=crlf' >../attributes; git config --global core.attributesFile ~/attributes");
    for _ in 0..2 {
        example.ok("ticket checkout --publisher alpha --out work");
    }
    assert_eq!(example.text("work/code/notes.txt"), "$Id$\n");
    assert!(!example.text("work/corpus/manifest.json").contains('\r'));
    assert_eq!(example.sh("git -C work/corpus config core.longpaths"), "true");
}

#[test]
fn a_short_ticket_id_works_wherever_a_ticket_or_its_release_is_named() {
    let example = Example::new();
    let (short, tag) = (&example.ticket[..12], example.tag());
    example.run("ticket list").exits(0).says(short);
    example.fails("lanes build-index --ticket nonsense", 2, "USAGE");
    example.fails(&format!("lanes build-index --ticket {}", "0".repeat(12)), 2, "TICKET_UNKNOWN");
    example.ok(&format!("lanes build-index --ticket {}", short.to_uppercase()));
    assert_eq!(example.ok(&format!("abandon --tag index-alpha-{short}"))["tag"], tag);
    assert_eq!(
        example.ok(&format!("publish index --publisher alpha --ticket {short}"))["tag"],
        tag
    );
    for command in ["fetch --out copy", "reproduce", "pointer advance", "repair", "cleanup --tag"] {
        assert_eq!(example.ok(&format!("{command} index-alpha-{short}"))["tag"], tag, "{command}");
    }
    example.ok(&format!("history --publisher alpha --since index-alpha-{short}"));
    example.fails(&format!("fetch index-alpha-{} --out other", &short[..4]), 1, "RELEASE_MISSING");
}
