//! `history` finds each way in which a chain of releases can be broken.

use expect_test::expect;

use crate::support::{Example, PUBLISH, Sandbox, sha256, text, utf16};

const POINTER: &str = "current/stable.json";

fn publish(sandbox: &Sandbox, tag: &str) -> Vec<u8> {
    sandbox.write("dist/tool", tag);
    sandbox.ok(&format!("publish files dist --tag {tag}"));
    sandbox.blob(POINTER).unwrap_or_default()
}

/// With the pointer of each release.
fn three() -> (Sandbox, [Vec<u8>; 3]) {
    let sandbox = Sandbox::new();
    sandbox.ok("init");
    let pointers = ["v1", "v2", "v3"].map(|tag| publish(&sandbox, tag));
    (sandbox, pointers)
}

#[track_caller]
fn problems(sandbox: &Sandbox, line: &str) -> String {
    let history = sandbox.run(&format!("{line} --json")).exits(1).json();
    let problems = history["problems"].as_array().unwrap().iter();
    Vec::from_iter(problems.map(|it| format!("{} {}", text(&it["kind"]), it["tags"])))
        .join(", ")
        .replace('"', "")
}

fn delete(sandbox: &Sandbox, tag: &str) {
    sandbox.host_sql(&format!("DELETE FROM releases WHERE tag = '{tag}'"));
}

#[test]
fn each_pointer_is_rebuilt_and_a_deleted_release_is_a_gap() {
    let (sandbox, pointers) = three();
    let history = sandbox.ok("history");
    for (release, pointer) in
        history["releases"].as_array().unwrap().iter().zip(pointers.iter().rev())
    {
        assert_eq!(release["pointer_sha256"], sha256(pointer));
    }
    delete(&sandbox, "v2");
    assert_eq!(problems(&sandbox, "history"), "gap [v3]");
    sandbox.run("history --since v3").exits(0).says("not checked all that precedes v3");
    sandbox.fails("history --since v2", 2, "TAG_UNKNOWN");
    delete(&sandbox, "v3");
    assert_eq!(problems(&sandbox, "history"), "gap []");
}

#[test]
fn a_pointer_that_was_put_back_is_a_rollback_and_publishing_over_it_makes_a_fork() {
    let (sandbox, [first, ..]) = three();
    sandbox.write("copy.json", utf16(str::from_utf8(&first).unwrap()));
    assert_eq!(problems(&sandbox, "history --pointer copy.json"), "rollback [v2,v1]");
    sandbox.put_blob(POINTER, first);
    assert_eq!(problems(&sandbox, "history"), "rollback [v2,v1]");
    publish(&sandbox, "v4");
    assert_eq!(problems(&sandbox, "history"), "fork [v4,v2]");

    sandbox.blobs_sql("DELETE FROM blobs WHERE name LIKE 'current/%'");
    publish(&sandbox, "v5");
    assert_eq!(problems(&sandbox, "history"), "fork [v5,v1], fork [v4,v2]");
}

#[test]
fn releases_with_no_blob_store_are_no_fork() {
    let sandbox = Sandbox::new();
    sandbox.ok("init");
    sandbox.configure("blobs.kind", r#""none""#);
    publish(&sandbox, "v1");
    publish(&sandbox, "v2");
    sandbox.run("history").exits(0).says("not checked gaps around 2 published with no blob store");
}

#[test]
fn an_index_of_older_sources_than_its_predecessor_is_a_rollback() {
    let example = Example::staged();
    example.stage_next("alpha");
    example.ok(PUBLISH);
    // Under another guard the pointer is not believed, and a person can overrule G5.
    let guard = example.commit("app", "main", "true");
    example.configure("index.runtime_guard", &format!("{guard:?}"));
    let pointer = sha256(example.blob("current/alpha.json").unwrap());
    example.ok(&format!("{PUBLISH} --ticket {} --replace-pointer {pointer}", example.ticket));
    example.run("history --publisher alpha").exits(1).prints(expect![[r#"
        2026-01-02T00:00:00Z  index-alpha-<1>  current
        2026-01-03T00:00:00Z  index-alpha-<2>
        The history is not intact.
          ROLLBACK    index-alpha-<1> follows index-alpha-<2>, but on the branch main of example/corpus-alpha its corpus commit <3> does not come after <4>
          ROLLBACK    index-alpha-<1> follows index-alpha-<2>, but on the branch fleet-status of example/ops its queue commit <5> does not come after <6>
    "#]]);
}
