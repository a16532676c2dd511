//! A folder that has its own `SHA256SUMS`.

use super::*;

#[test]
fn it_stands_in_for_ours_as_any_tool_writes_it() {
    let sandbox = project();
    write_awkward(&sandbox);
    write_many(&sandbox);
    let all = "find . -type f ! -name SHA256SUMS -print0 | xargs -0 sha256sum";
    for (tag, script) in [
        ("v1", all.to_owned()),
        ("v2", format!("{all} --binary | sort -r")),
        ("v3", format!("{all} --tag")),
        ("v4", format!(r"echo '# mine'; {all} | sed 's/^[^ ]*/\U&/; s/$/\r/'")),
    ] {
        sandbox.sh(&format!("cd dist; {{ {script}; }} >SHA256SUMS"));
        sandbox.ok(&format!("publish files dist --tag {tag}"));
        sandbox.ok(&format!("fetch {tag} --out {tag} --only README.md"));
        sandbox.ok(&format!("verify {tag} --only README.md"));
        assert_eq!(sandbox.read(&format!("{tag}/SHA256SUMS")), sandbox.read("dist/SHA256SUMS"));
    }
    assert_eq!(sandbox.ok("reproduce v4")["reproduced"], true);
}

#[test]
fn one_that_is_wrong_or_incomplete_is_refused_with_its_cause() {
    let sandbox = project();
    sandbox.sh("mkdir dist; echo a >dist/a; echo b >dist/b; echo c >dist/.c");
    for (script, words) in [
        ("sha256sum a", "does not list b"),
        ("sha256sum a b | sed 's/ a$/ x/; s/ b$/ a/'", r#"line 1 names "x""#),
        ("sha256sum a; sha256sum a | sed 's/a$/b/'", "line 2 gives b the digest"),
        ("sha256sum a b .c", r#"line 3 names ".c""#),
        ("md5sum a b", "line 1 is not a SHA-256 digest"),
        ("sha256sum a b | iconv -t UTF-16", "not in UTF-8"),
        (r"printf '\357\273\277'; sha256sum a b", "byte-order mark"),
        ("true", "does not list a"),
    ] {
        sandbox.sh(&format!("cd dist; {{ {script}; }} >SHA256SUMS"));
        sandbox
            .run(PUBLISH)
            .exits(1)
            .says("dist/SHA256SUMS")
            .says(words)
            .says("--exclude SHA256SUMS");
    }
    sandbox.fails(PUBLISH, 1, "CHECKSUMS_WRONG");
    assert_nothing_signed(&sandbox);
    sandbox.ok(&format!("{PUBLISH} --exclude SHA256SUMS"));
}
