//! Folders that could not come back on every system, or that would publish more than was meant.

use super::*;

#[test]
fn a_folder_that_no_release_can_hold_is_refused_before_anything_is_signed() {
    let sandbox = project();
    let key = ".lexops/keys/release.pem";
    for (script, code, words) in [
        ("touch dist/CON", "PATH_UNSAFE", "for a device"),
        ("mkdir dist/aux.d; touch dist/aux.d/a", "PATH_UNSAFE", "aux.d"),
        ("touch dist/a:b", "PATH_UNSAFE", "Windows allows none"),
        ("touch 'dist/a.'", "PATH_UNSAFE", "at the end of a name"),
        (r#"touch "$(printf 'dist/a\nb')""#, "PATH_UNSAFE", "control character"),
        (r#"touch "$(printf 'dist/\377')""#, "PATH_UNSAFE", "not Unicode"),
        ("mkdir -p dist/$(seq -s/ 70)", "PATH_UNSAFE", "64 levels"),
        ("touch dist/Read dist/read", "NAME_TAKEN", "would have one name"),
        ("mkdir dist/A dist/a; touch dist/A/1 dist/a/2", "NAME_TAKEN", "would have one name"),
        ("touch dist/\u{e9} dist/e\u{301}", "NAME_TAKEN", "would have one name"),
        ("touch dist/Release.Manifest.json", "NAME_TAKEN", "that lexops adds"),
        ("mkdir dist/release.tree.json", "NAME_TAKEN", "that lexops adds"),
        ("mkfifo dist/pipe", "PATH_UNSAFE", "not a regular file"),
        ("ln -s gone dist/link", "FILE_MISSING", "a link to nothing"),
        ("mkdir dist/a; ln -s .. dist/a/up", "PATH_UNSAFE", "holds the link itself"),
        (
            "mkdir dist/a dist/b; ln -s ../b dist/a/b; ln -s ../a dist/b/a",
            "PATH_UNSAFE",
            "holds the link itself",
        ),
        (&format!("ln -s ../{key} dist/key"), "PATH_UNSAFE", "never published"),
        (
            "mkdir dist/.git; touch dist/.git/config; ln -s .git/config dist/c",
            "PATH_UNSAFE",
            "never published",
        ),
        (&format!("mkdir dist/d; cp {key} dist/d/k"), "KEY_IN_RELEASE", "dist/d/k"),
        ("head -c 1000000 /dev/zero >dist/zeros", "TREE_TOO_LARGE", "994 assets of 1000 bytes"),
        ("rm dist/fine; touch dist/SHA256SUMS", "CHECKSUMS_WRONG", "no other file"),
        ("rm dist/fine; mkdir dist/empty", "FOLDER_EMPTY", "no file"),
    ] {
        sandbox.sh(&format!("rm -rf dist; mkdir dist; echo >dist/fine; {script}"));
        sandbox.fails(&format!("{PUBLISH} --follow-links"), 1, code).says(words);
        sandbox.fails("stage files dist --tag v1 --follow-links", 1, code);
    }
    sandbox.fails("publish files absent --tag v1", 2, "FILE_UNUSABLE");
    sandbox.fails("publish files dist --tag ../v1", 2, "USAGE");
    assert_eq!(sandbox.sh("ls .lexops/store"), "store.json");
}

#[test]
fn a_key_is_found_in_a_pack_and_across_the_parts_of_a_split_file() {
    let sandbox = project();
    write_many(&sandbox);
    sandbox.sh("cp .lexops/keys/release.pem dist/data/7.txt; { head -c 700 /dev/zero; cat dist/data/7.txt; head -c 700 /dev/zero; } >dist/split");
    sandbox.fails(PUBLISH, 1, "KEY_IN_RELEASE").says("dist/data/7.txt").says("dist/split");
}

#[test]
fn a_models_own_signature_is_an_ordinary_file_unless_lexops_is_to_make_one() {
    let sandbox = project();
    sandbox.write("dist/model.sig", "by someone else");
    sandbox.fails(&format!("{PUBLISH} --model"), 1, "NAME_TAKEN");
    sandbox.ok(PUBLISH);
    sandbox.ok("fetch v1 --out out");
    sandbox.ok("verify out");
    assert_eq!(sandbox.text("out/model.sig"), "by someone else");
}

#[test]
fn several_folders_merge_by_path() {
    let sandbox = project();
    sandbox.sh("mkdir -p one/lib two/lib; echo a >one/lib/a; echo b >two/lib/b; echo run | tee one/run >two/run; chmod +x two/run");
    sandbox.ok("publish files one two --tag v1");
    sandbox.sh("cp -R one both; cp -R two/lib both; chmod +x both/run");
    assert_comes_back(&sandbox, "v1", "both");
    sandbox.write("two/lib/a", "other");
    sandbox
        .fails("publish files one two --tag v2", 1, "NAME_TAKEN")
        .says("one/lib/a and two/lib/a");
}
