//! What a hurried maintainer, and those who follow them, are told.

use super::Followed;

#[test]
fn a_follower_is_told_once_why_its_release_was_taken_back() {
    let project = Followed::new(&["v1.0.0", "v1.1.0"]);
    project.update();
    project.sh("cp -R ../reader/app ../reader/before");
    project.run("channel withdraw v1.1.0 --reason crashes").exits(0).says("lexops mirror DIR");
    project.mirror();
    let update = project.reading("../mirror", "");
    project.run(&update).exits(0).says("v1.1.0 was withdrawn at").says(": crashes");
    assert_eq!(project.ok(&update)["taken_back"], serde_json::Value::Null);
    // A fetch that fails in between does not use the news up.
    let other = update.replace("--out app", "--out before");
    project.write("../reader/before/tool", "edited");
    project.fails(&other, 2, "FOLDER_IN_USE");
    let news = &project.ok(&format!("{other} --force"))["taken_back"];
    assert_eq!([&news["tag"], &news["reason"]], ["v1.1.0", "crashes"]);

    project.run("channel withdraw v1.0.0 --reason too").exits(0).says("has no release left");
    project.mirror();
    project.fails(&update, 1, "CHANNEL_EMPTY");
    let verify = "-C ../reader verify app --trust-roots pinned.json";
    project.fails(verify, 1, "RELEASE_WITHDRAWN").says("v1.0.0 was withdrawn at");
    project
        .run(&format!("{verify} --allow-withdrawn"))
        .exits(0)
        .says("Verified v1.0.0 of local/project, which is WITHDRAWN");
}

#[test]
fn a_mistyped_channel_is_pointed_out_and_the_hint_mends_it() {
    let project = Followed::new(&["v1.0.0"]);
    project
        .run(&project.build("v1.1.0 --channel stabel"))
        .exits(0)
        .says("`stabel` is a NEW channel");
    let again = project.build("v1.1.0");
    let error = project.fails(&again, 4, "RELEASE_DIFFERS").json();
    project.ok(error["error"]["hint"].as_str().unwrap().split_once("lexops ").unwrap().1);
    project.mirror();
    assert_eq!(project.update(), "v1.1.0");

    project.write("dist/v1.1.0/tool", "other bytes");
    project.fails(&again, 4, "RELEASE_DIFFERS").says("under a new tag");
    for line in ["v1.2.0 --channel stabel", "v2.0.0-rc.1"] {
        assert!(!project.run(&project.build(line)).exits(0).stdout.contains("NEW"), "{line}");
    }
}

#[test]
fn a_suggested_promotion_moves_the_channel_of_the_repository_that_was_named() {
    let project = Followed::new(&["v1", "v2"]);
    let publish = |tag| project.run(&project.build(&format!("{tag} --repo me/other"))).exits(0);
    publish("v2");
    let said = publish("v1").says("stays at v2, a higher version").stdout;
    project.ok(said.split_once("To move it: lexops ").unwrap().1.lines().next().unwrap());
    publish("v2").says("stays at v1, which was published or promoted later");
    assert_eq!(project.ok("channel show")["channels"][0]["tag"], "v2");
}

#[test]
fn a_command_with_a_word_left_out_gets_a_tip() {
    let project = Followed::new(&[]);
    for (line, tip) in [
        ("publish dist --tag v1", "lexops publish files DIR --tag TAG"),
        ("publish --tag v1", "lexops publish files DIR --tag TAG"),
        ("stage dist", "lexops stage files DIR --tag TAG"),
        ("withdraw v1", "lexops channel withdraw"),
        ("rollback", "lexops channel withdraw"),
        ("upload dist", "lexops publish files DIR --tag TAG"),
        ("-C . rotate", "lexops key rotate"),
    ] {
        project.fails(line, 2, "USAGE").says(tip);
    }
    assert_eq!(project.run("yank v1").exits(2).stderr.matches("tip:").count(), 1);
    assert!(!project.run("build").exits(2).stderr.contains("ticket"));
    project.fails("fetch --out app", 1, "CHANNELS_MISSING").says("lexops publish files");
}
