//! What a reader refuses, with exit 1 and its folder as it was.

use lexops_peers::Server;

use super::{Followed, TIMESTAMP};

/// The reader has v2. `../old` is the mirror as it was at v1, and the mirror itself has gone on to v3.
fn behind() -> Followed {
    let project = Followed::new(&["v1"]);
    project.sh("cp -R ../mirror ../old");
    project.publish("v2");
    project.mirror();
    project.update();
    project.publish("v3");
    project.mirror();
    project
}

/// Has the reader try a copy of the mirror that `script` has changed.
#[track_caller]
fn refuses_changed(project: &Followed, script: &str, code: &str) {
    project.sh(&format!("rm -rf ../changed; cp -R ../mirror ../changed; cd ../changed; {script}"));
    project.refuses("../changed", code);
}

#[test]
fn older_metadata_or_none() {
    let project = behind();
    project.refuses("../old", "CHANNELS_ROLLBACK").says("version 2 has been seen");
    refuses_changed(&project, "rm -r tuf", "CHANNELS_MISSING");
    project.fails(&project.reading("../old", "v1"), 1, "CHANNELS_ROLLBACK");
    assert_eq!(project.update(), "v3");
}

#[test]
fn expired_metadata_until_it_is_renewed() {
    let mut project = behind();
    let Some(()) = project.shift_clock("+364d") else { return };
    project.run("status --strict").exits(1).says("lexops channel renew").says("expire at");
    project.run("doctor").exits(0).says("WARN");
    assert_eq!(project.update(), "v3");

    project.shift_clock("+366d");
    project.refuses("../mirror", "CHANNELS_EXPIRED");
    project.run("doctor").exits(1).says("expired at");
    for line in ["status", "mirror ../mirror"] {
        project.run(line).exits(0).says("EXPIRED");
    }
    assert_eq!(project.ok("channel show")["expired"], true);
    // Nothing else depends on a clock.
    project.ok("-C ../reader verify app --trust-roots pinned.json");
    project.ok("fetch v2 --out ../by-tag");
    project.ok("history");

    project.ok("channel renew");
    project.mirror();
    assert_eq!(project.update(), "v3");
    project.ok("status --strict");
}

#[test]
fn a_mirror_that_respaces_a_genuine_timestamp_does_not_shut_the_others_out() {
    let project = behind();
    project.sh("cp -R ../mirror ../spaced; sed -i 's/^{/{ /' ../spaced/tuf/timestamp.json");
    assert_eq!(project.ok(&project.reading("../spaced", ""))["tag"], "v3");
    assert_eq!(project.update(), "v3");
}

#[test]
fn a_slip_of_the_keyboard_gets_the_right_hint() {
    let project = Followed::new(&["v1.0"]);
    project
        .fails(&project.reading("../mirror/tuf", ""), 1, "CHANNELS_MISSING")
        .says("the folder that holds tuf/");
    for from in ["--from ../mirror", ""] {
        project
            .fails(&format!("fetch stable {from} --out ../app"), 1, "RELEASE_MISSING")
            .says("--channel stable");
        project
            .fails(&format!("fetch 1.0 {from} --out ../app"), 1, "RELEASE_MISSING")
            .says("a release v1.0");
    }
}

#[test]
fn files_that_are_mixed_from_two_versions() {
    let project = behind();
    for (script, code) in [
        ("cp tuf/2.snapshot.json tuf/3.snapshot.json", "CHANNELS_INVALID"),
        ("cp tuf/1.targets.json tuf/3.targets.json", "CHANNELS_INVALID"),
        ("printf ' ' >> tuf/3.snapshot.json", "CHANNELS_INVALID"),
        ("rm tuf/3.targets.json", "CHANNELS_INVALID"),
        ("sed -i 's/\"version\":3/\"version\":4/' tuf/timestamp.json", "CHANNELS_INVALID"),
        ("cp releases/v2/tool releases/v3", "MISMATCH"),
        ("cp releases/v2/SHA256SUMS releases/v3", "MISMATCH"),
        ("rm -r releases/v3; cp -R releases/v1 releases/v3", "MISMATCH"),
    ] {
        refuses_changed(&project, script, code);
    }
}

#[test]
fn another_projects_repository() {
    let project = behind();
    let (stranger, sister) =
        (Followed::new(&["v1", "v2", "v3", "v9"]), project.with_same_key("local/sister"));
    project.refuses(&stranger.mirror_path(), "CHANNELS_INVALID");
    // Under the same key its version may be lower than ours, the same, or higher.
    for code in ["CHANNELS_ROLLBACK", "CHANNELS_ROLLBACK", "MISMATCH"] {
        sister.publish(&format!("v{}", sister.public_tags().len() + 10));
        sister.mirror();
        project.refuses(&sister.mirror_path(), code);
    }

    project.sh("rm -r ../reader/app");
    project.refuses(&stranger.mirror_path(), "KEY_UNTRUSTED");
    project.fails(&project.reading(&sister.mirror_path(), "--repo local/project"), 1, "MISMATCH");
    project.fails(&format!("fetch --from {} --out ../out", sister.mirror_path()), 1, "MISMATCH");
    sister.fails(&format!("mirror {}", project.mirror_path()), 2, "FOLDER_IN_USE");
}

#[test]
fn an_asset_that_is_changed_missing_or_endless() {
    let project = behind();
    for (script, code) in [
        ("printf v9 > releases/v3/tool", "MISMATCH"),
        (": > releases/v3/tool", "MISMATCH"),
        ("rm releases/v3/tool", "FILE_MISSING"),
        ("truncate -s 1T releases/v3/tool", "DOCUMENT_TOO_LARGE"),
        ("truncate -s 1T tuf/timestamp.json", "DOCUMENT_TOO_LARGE"),
        ("truncate -s 1T tuf/3.targets.json", "CHANNELS_INVALID"),
        ("ln -sf /dev/zero releases/v3/tool", "PATH_UNSAFE"),
        ("rm releases/v3/tool; mkfifo releases/v3/tool", "PATH_UNSAFE"),
    ] {
        refuses_changed(&project, script, code);
    }
    let server = Server::of_folder(project.path("../mirror"));
    project.sh("truncate -s 64M ../mirror/releases/v3/tool");
    project.refuses(server.url(), "DOCUMENT_TOO_LARGE");
}

#[test]
fn channels_that_were_put_back_and_then_written_to() {
    let project = Followed::new(&["v1"]);
    let first = project.blob(TIMESTAMP).unwrap();
    project.publish("v2");
    project.mirror();
    project.update();
    project.put_blob(TIMESTAMP, first);
    project.run("history").exits(1).says("knows nothing of v2");
    project.publish("v1.1");
    project.fails("mirror ../mirror", 1, "CHANNELS_ROLLBACK");
    project.ok("mirror ../new");
    project.refuses("../new", "CHANNELS_ROLLBACK").says("lack the release v2");

    project.ok("pointer advance v2");
    project.mirror();
    assert_eq!(project.update(), "v2");
}

#[test]
fn a_floor_that_is_damaged_or_cannot_be_saved() {
    let project = behind();
    let floor = "../reader/app/.evidence/channels.json";
    let genuine = project.text(floor);
    project.write(floor, &genuine[..100]);
    project.refuses("../mirror", "DOCUMENT_INVALID").says("delete .evidence/channels.json");

    // No file of more than 1 KiB can be written, and the floor is the only one that is as large.
    project.write(floor, &genuine);
    project.ok("channel withdraw v3 --reason broken");
    project.mirror();
    let script = format!(
        "trap '' XFSZ; ulimit -f 1; exec {} {}",
        crate::support::lexops(),
        project.reading("../mirror", "")
    );
    let ran = project.output(project.program("bash").args(["-c", &script]));
    assert!(ran.exit.is_some_and(|exit| exit != 0), "{}", ran.stdout);
    assert_eq!(project.text(floor), genuine);
}
