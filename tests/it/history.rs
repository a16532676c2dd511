//! `history` finds each way in which a chain of releases can be broken.

use expect_test::expect;

use crate::support::{Example, PUBLISH, Sandbox, sha256, text, utf16};

const TIMESTAMP: &str = "tuf/local/project/metadata/timestamp.json";

fn publish(sandbox: &Sandbox, tag: &str) -> Vec<u8> {
    sandbox.write("dist/tool", tag);
    sandbox.ok(&format!("publish files dist --tag {tag}"));
    format!("{}\n", sandbox.ok("pointer show --channel stable")["pointer"]).into()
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
    assert_eq!(problems(&sandbox, "history"), "gap [v2]");
    sandbox.run("history --since v3").exits(0).says("not checked all that precedes v3");
    sandbox.fails("history --since v2", 2, "TAG_UNKNOWN");
    delete(&sandbox, "v3");
    assert_eq!(problems(&sandbox, "history"), "gap [v2], gap [v3]");
}

#[test]
fn a_pointer_or_channels_that_were_put_back_are_a_rollback() {
    let (sandbox, [first, _, third]) = three();
    sandbox.write("copy.json", utf16(str::from_utf8(&first).unwrap()));
    assert_eq!(problems(&sandbox, "history --pointer copy.json"), "rollback [v3,v1]");
    sandbox.write("copy.json", str::from_utf8(&third).unwrap().replace(r#"at":"2"#, r#"at":"1"#));
    assert_eq!(problems(&sandbox, "history --pointer copy.json"), "gap []");

    let earlier = sandbox.blob(TIMESTAMP).unwrap();
    publish(&sandbox, "v4");
    sandbox.put_blob(TIMESTAMP, earlier);
    assert_eq!(problems(&sandbox, "history"), "rollback [v4,v3]");
}

#[test]
fn a_reader_with_no_way_to_the_channels_is_told_so_and_can_bring_a_pointer_or_a_mirror() {
    let (sandbox, [_, second, third]) = three();
    sandbox.ok("mirror mirror");
    sandbox.configure("blobs.kind", r#""none""#);
    sandbox.run("history").exits(0).says("not checked the pointer itself");
    assert_eq!(sandbox.ok("history --from mirror")["releases"][0]["current"], true);
    sandbox.write("copy.json", third);
    assert_eq!(sandbox.ok("history --pointer copy.json")["releases"][0]["current"], true);
    sandbox.write("copy.json", second);
    assert_eq!(problems(&sandbox, "history --pointer copy.json"), "rollback [v3,v2]");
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
        ticket of 2026-01-02T00:00:00Z  index-alpha-<1>  current
        ticket of 2026-01-03T00:00:00Z  index-alpha-<2>
        The history is not intact.
          ROLLBACK    index-alpha-<1> follows index-alpha-<2>, but on the branch main of example/corpus-alpha its corpus commit <3> does not come after <4>
          ROLLBACK    index-alpha-<1> follows index-alpha-<2>, but on the branch fleet-status of example/ops its queue commit <5> does not come after <6>
    "#]]);
}
