//! The board of a project of files.

use super::{Page, assert_no_fleet_words};
use crate::{
    channels::Followed,
    support::{BucketProject, Sandbox},
};

#[test]
fn only_the_newest_are_listed_and_whatever_a_channel_names() {
    let project = Followed::new(&["v1"]);
    (1..=11).for_each(|n| drop(project.publish(&format!("v2-rc.{n}"))));
    let page = Page::of(&project);
    assert_eq!(page.headline(), "Every channel's release verifies");
    page.shows(&["v2-rc.2 published", "v1 published", "And 1 earlier release."]);
    page.lacks(&["v2-rc.1 published"]);
}

#[test]
fn a_project_with_no_release_says_so_and_offers_no_lanes() {
    let page = Page::of(&Followed::new(&[]));
    assert_eq!(page.headline(), "No channel names a release yet");
    page.shows(&["Nothing is published yet."]).lacks(&["lanes", "Lanes"]);
}

#[test]
fn the_headline_is_not_green_while_a_follower_can_fetch_nothing() {
    for harm in ["rm", "echo longer >"] {
        let project = Followed::new(&["v1"]);
        project.configure("network.patience_seconds", "0");
        project.sh(&format!(
            "cd .lexops/store/releases/local/project/1; chmod u+w . tool; {harm} tool"
        ));
        project.run("history").exits(1);
        assert_eq!(Page::of(&project).tone(), "bad", "{harm}");
    }
    let project = Followed::new(&["v1"]);
    project.ok("channel withdraw v1 --reason broken");
    assert_eq!(Page::of(&project).tone(), "warn");
}

#[test]
fn the_headline_is_red_for_a_current_release_and_amber_for_an_earlier_one() {
    let (current, earlier) = (
        ("bad", "The current stable release does not verify"),
        ("warn", "An earlier release of local/project is gone or does not verify"),
    );
    for (harm, expected, shown) in [
        ("DELETE FROM releases WHERE tag = 'v2'", current, "gone"),
        ("DELETE FROM releases WHERE tag = 'v1'", earlier, "gone"),
        ("DELETE FROM assets WHERE name = 'only-v2'", current, "only-v2"),
        ("DELETE FROM assets WHERE name = 'only-v1'", earlier, "only-v1"),
    ] {
        let project = Followed::new(&["v1", "v2"]);
        project.configure("network.patience_seconds", "0");
        project.host_sql(harm);
        project.run("history").exits(1);
        let page = Page::of(&project);
        assert_eq!((&*page.tone(), &*page.headline()), expected, "{harm}");
        page.shows(&[shown]);
        assert_no_fleet_words(&page.text);
        assert_no_fleet_words(&project.run("status").exits(0).stdout);

        let tag = if expected == current { "v2" } else { "v1" };
        project.ok(&format!("channel withdraw {tag} --reason damaged"));
        assert_eq!(Page::of(&project).tone(), "good", "{harm}");
    }
}

#[test]
fn a_refused_publication_is_explained_with_no_gate_number() {
    let project = Followed::new(&[]);
    project.stop_before("tag", &project.build("v1"));
    project.host_sql("UPDATE releases SET title = 'Another'");
    project.run(&project.build("v1")).exits(1);

    let page = Page::of(&project);
    assert_no_fleet_words(&page.shows(&["A publication has stopped", "title differs"]).text);
    assert_no_fleet_words(&project.run("status").says("title differs").stdout);
}

#[test]
fn a_damaged_store_is_never_shown_as_empty() {
    for part in ["blobs", "releases"] {
        for damage in ["", "this is no database, although it is long enough to be taken for one"] {
            let (project, file) =
                (Followed::new(&["v1"]), format!(".lexops/store/{part}/catalog.sqlite"));
            project.write(&file, damage);
            let page = Page::of(&project);
            assert_eq!(page.tone(), "warn", "{part} {damage}");
            page.shows(&["catalog.sqlite", "unavailable"])
                .lacks(&["Nothing is published", "names a release"]);
            assert_eq!(project.text(&file), damage);
        }
    }
}

#[test]
fn channels_that_are_lost_are_never_shown_as_a_new_project() {
    let project = Followed::new(&["v1", "v2"]);
    project.ok("channel withdraw v2 --reason broken");
    project.blobs_sql("DELETE FROM blobs");
    project.run("status --strict").exits(1).says("channel renew --rebuild");
    project.run("doctor").exits(1).says("channel renew --rebuild");
    let page = Page::of(&project);
    assert_eq!(page.tone(), "bad");
    page.lacks(&["v2 published", "No channel names"]);
}

#[test]
fn a_lost_release_is_reported_although_another_repositorys_current_one_has_its_tag() {
    let project = Followed::new(&["v1"]);
    project.configure("network.patience_seconds", "1");
    for tag in ["v1", "v2"] {
        project.publish(&format!("{tag} --repo me/other"));
    }
    project.host_sql("DELETE FROM releases WHERE tag = 'v1' AND repository = 'me/other'");
    assert_eq!(
        Page::of(&project).headline(),
        "An earlier release of me/other is gone or does not verify"
    );
}

#[test]
fn the_repair_that_history_gives_for_another_repository_mends_that_one() {
    let Some(project) = BucketProject::new() else { return };
    project.ok(&project.small("v1"));
    project.ok(&format!("{} --repo me/other", project.small("v1")));
    let keys = project.s3.keys("");
    let key = keys.iter().find(|key| key.contains("me/other") && key.ends_with("/tool.txt"));
    project.s3.direct("DELETE", &format!("/{}", key.unwrap()), &[], "");

    let said = project.run("history --repo me/other").exits(1).stdout;
    let hint = said.split('`').find(|it| it.starts_with("lexops repair")).unwrap();
    assert_eq!(Page::of(&project).next(), [hint]);
    super::follow(&project, hint);
    project.ok("history --repo me/other");
}

/// Has a withdrawal, an approval, a prerelease and a staged tree.
pub(super) fn busy_project() -> Sandbox {
    let mut project = Sandbox::new();
    project.ok("init");
    project.configure("repository", r#""acme/tool""#);
    let build = |project: &Sandbox, tag: &str| {
        for (name, size) in [
            ("tool-linux-x64.tar.gz", 412),
            ("tool-macos-arm64.tar.gz", 388),
            ("docs/manual.html", 21),
        ] {
            project.write(&format!("dist/{name}"), tag.repeat(size * 500));
        }
        format!("publish files dist --tag {tag}")
    };
    for (tag, days) in [("v1.0.0", 40), ("v1.1.0", 12), ("v1.1.1", 11), ("v2.0.0-rc.1", 2)] {
        project.shift_clock(&format!("-{days}d"));
        if tag == "v1.1.1" {
            project
                .output(
                    project
                        .command("channel withdraw v1.1.0 --reason")
                        .arg("It loses the settings of 1.0"),
                )
                .exits(0);
            project.ok("-C .. key generate --key-id reviewer");
            project.write(
                "../reviewer.pub",
                project.run("key public ../reviewer.pem").exits(0).stdout,
            );
            project.ok("key add reviewer --public-key ../reviewer.pub");
            let publish = build(&project, tag);
            project.ok("approve dist --tag v1.1.1 --key ../reviewer.pem --out ../approval");
            project.ok(&format!("{publish} --approval ../approval"));
        } else {
            project.ok(&build(&project, tag));
        }
    }
    // Chromium does not start under a shifted clock.
    project.env.clear();
    build(&project, "v2.0.0");
    project.ok("stage files dist --tag v2.0.0");
    project
}
