//! Every command under Next runs as it is shown, and takes its matter further.

use serde_json::json;

use super::{Page, follow};
use crate::{
    channels::Followed,
    support::{Example, PUBLISH, Sandbox, sha256, text},
};

/// Runs all that the board shows under Next, which `status` must give too. Gives those commands.
#[track_caller]
fn follow_all(project: &Sandbox) -> Vec<String> {
    let (commands, status) = (Page::of(project).next(), project.run("status").exits(0).stdout);
    let given = Vec::from_iter(status.lines().filter_map(|line| line.strip_prefix("  next      ")));
    assert!(
        !commands.is_empty() && given.iter().all(|it| commands.iter().any(|shown| shown == it)),
        "{commands:?}\n{status}"
    );
    commands.iter().for_each(|command| follow(project, command));
    commands
}

#[test]
fn a_publication_that_was_given_absolute_paths_in_another_folder() {
    let project = Followed::new(&[]);
    project.write("dist/my tool/tool", "tool");
    project.write("deep/notes.md", "notes");
    std::os::unix::fs::symlink("dist/my tool", project.path("out")).unwrap();
    let out = project.path("out").display().to_string();
    project.stop_before(
        "signature",
        &format!("-C deep publish files {out} --tag v1 --notes-file notes.md"),
    );
    assert_eq!(
        follow_all(&project),
        ["lexops -C deep publish files ../out --tag v1 --notes-file notes.md"]
    );
    assert_eq!(project.pointed("stable").unwrap(), "v1");
}

#[test]
fn a_publication_of_a_folder_whose_path_is_hidden() {
    let project = Followed::new(&[]);
    let outside = Sandbox::new();
    outside.write("tool", "tool");
    project.stop_before(
        "signature",
        &format!("publish files {} --tag v1", outside.path("").display()),
    );
    assert_eq!(Page::of(&project).shows(&["is hidden here"]).next(), ["lexops status"]);
    follow(&project, text(&project.ok("status")["publications"][0]["next"]));
}

#[test]
fn a_publication_that_another_machine_began() {
    let project = Followed::new(&[]);
    project.stop_before("pointer", &project.build("v1"));
    project.forget_local_state();
    assert_eq!(follow_all(&project), ["lexops pointer advance v1"]);

    // Its files are needed, and nothing here says where they are.
    project.stop_before("signature", &project.build("v2"));
    project.forget_local_state();
    let page = Page::of(&project);
    page.shows(&["lexops publish files DIR --tag v2", "For DIR, put the folder"]);
    assert_eq!(page.next(), [""; 0]);
    let status = project.run("status").says("fill in   lexops publish files DIR --tag v2");
    assert!(!status.says("DIR is the folder").stdout.contains("next"));
    follow(&project, "lexops publish files dist/v2 --tag v2");
}

#[test]
fn staged_trees_that_are_left_over_and_channels_that_expire() {
    let mut project = Followed::new(&[]);
    let stage = |content: &str| {
        project.write("dist/tool", content);
        text(&project.ok("stage files dist --tag v1")["pin"]).to_owned()
    };
    let (other, pin) = (stage("other"), stage("tool"));
    let page = Page::of(&project);
    page.shows(&["--staged PIN --tag v1", "For PIN, put the pin"]).lacks(&[&pin, &other]);
    assert_eq!(page.next(), [""; 0]);

    project.ok(&format!("publish files --staged {pin} --tag v1"));
    assert_eq!(follow_all(&project), ["lexops cleanup --tag v1"]);
    // The other tree was never published, so nothing deletes it unasked.
    let page = Page::of(&project);
    page.shows(&["--staged UNWANTED_PIN", "no release that verifies has them"]).lacks(&[&other]);
    assert_eq!(page.next(), [""; 0]);
    project.ok(&format!("cleanup --tag v1 --staged {other}"));
    assert_eq!(project.ok("status")["staged"], json!([]));

    project.publish("v1 --repo me/other --channel lts");
    let Some(()) = project.shift_clock("+366d") else { return };
    assert_eq!(Page::of(&project).tone(), "bad");
    assert_eq!(
        follow_all(&project),
        ["lexops channel renew", "lexops channel renew --repo me/other"]
    );
    assert_eq!(Page::of(&project).tone(), "good");
}

#[test]
fn a_fleet_from_its_tickets_to_a_clean_release() {
    let example = Example::staged();
    for expected in ["lexops publish index", "lexops cleanup"] {
        assert!(follow_all(&example)[0].starts_with(expected));
    }
    assert_eq!(follow_all(&example), ["lexops ticket checkout --publisher beta"]);
    Page::of(&example).lacks(&["lanes init"]);
}

#[test]
fn a_pointer_that_does_not_verify_is_replaced_only_after_a_run_has_said_so() {
    let example = Example::staged();
    example.put_blob("current/alpha.json", "junk");
    assert!(!Page::of(&example).next().concat().contains("--replace-pointer"));
    example.run("status").says("--replace-pointer POINTER_SHA256");

    example.fails(PUBLISH, 1, "POINTER_UNAUTHENTIC");
    example.put_blob("current/alpha.json", "other junk");
    example.run("status").says("--replace-pointer POINTER_SHA256");
    example.put_blob("current/alpha.json", "junk");
    assert!(follow_all(&example)[0].ends_with(&format!("--replace-pointer {}", sha256("junk"))));
    example.assert_finished();
}

#[test]
fn the_staged_copy_of_a_revoked_index_does_not_stand_in_the_way() {
    let example = Example::published();
    example.ok("key rotate");
    example.ok("key revoke release-1");
    let tag = example.stage_next("alpha");
    example.fails(PUBLISH, 1, "POINTER_UNAUTHENTIC");
    assert!(follow_all(&example)[0].contains("--replace-pointer"));
    assert_eq!(follow_all(&example)[0], format!("lexops cleanup --tag {tag}"));
    assert_eq!(follow_all(&example), ["lexops ticket checkout --publisher beta"]);
}

#[test]
fn an_index_that_another_machine_staged_asks_for_its_digests() {
    let example = Example::staged();
    example.sh("rm -r .lexops/store/handoffs");
    let page = Page::of(&example);
    assert_eq!(
        page.shows(&["For INDEX_SHA256, put"]).next(),
        ["lexops ticket checkout --publisher beta"]
    );
    let next = text(&example.ok("status")["publishers"][0]["next"])
        .replace("INDEX_SHA256", &sha256(example.read("build/index-alpha.db")))
        .replace("VECTORS_SHA256", &sha256(example.read("build/index-alpha.vectors")));
    follow(&example, &next);
    example.assert_finished();
}
