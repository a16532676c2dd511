//! `artifact`, against the results of Lex's own program.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::Value;

use crate::support::{Sandbox, read_json, shared, text, utf16};

const VERIFY: &str = "artifact verify --root root --manifest m.json --signature m.sig --trust-roots trust-roots.json";
const CREATE: &str =
    "artifact manifest --root root --manifest m.json --key-id release-1 --code-commit c";
const SIGNED: &str = "--signature m.sig --keyfile .lexops/keys/release.pem";

fn items(array: &Value) -> &[Value] {
    array.as_array().unwrap()
}

#[test]
fn every_manifest_vector_gives_lexs_bytes_or_is_refused() {
    let Some(folder) = shared::data("lex/manifest-vectors") else { return };
    let mut paths: Vec<_> =
        fs_err::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().unwrap() == "json" && !path.ends_with("trust-roots.json"));
    assert_eq!(paths.len(), 19);
    for path in paths {
        let (vector, sandbox) = (read_json(&path), Sandbox::new());
        for file in items(&vector["files"]) {
            let bytes = file["text"]
                .as_str()
                .map_or_else(|| STANDARD.decode(text(&file["base64"])).unwrap(), Vec::from);
            sandbox.write(&format!("root/{}", text(&file["path"])), bytes);
        }
        let mut command = sandbox.command("artifact manifest --root root --manifest m.json");
        command.args([
            "--key-id",
            text(&vector["key_id"]),
            "--code-commit",
            text(&vector["code_commit"]),
            "--now",
            text(&vector["now"]),
        ]);
        command.args(items(&vector["file_args"]).iter().flat_map(|file| ["--file", text(file)]));
        command.args(
            items(&vector["source_args"]).iter().flat_map(|source| ["--source", text(source)]),
        );
        let ran = sandbox.output(&mut command);

        // Lex also writes a manifest that lists a file twice, and so can never verify. lexops does not.
        if vector["expect"]["verifies"] != true {
            assert!(
                matches!(ran.exit, Some(1 | 2)) && !sandbox.path("m.json").exists(),
                "{}",
                path.display()
            );
            continue;
        }
        let files = items(&vector["file_args"]).len();
        assert_eq!(
            ran.exits(0).stdout,
            format!("manifest=m.json signature=external files={files} key_id=test-key\n")
        );
        assert_eq!(
            sandbox.text("m.json"),
            fs_err::read_to_string(path.with_extension("expected")).unwrap()
        );
        fs_err::copy(path.with_extension("sig"), sandbox.path("m.sig")).unwrap();
        fs_err::copy(folder.join("trust-roots.json"), sandbox.path("trust-roots.json")).unwrap();
        assert_eq!(
            sandbox.run(VERIFY).exits(0).stdout,
            format!("artifact manifest valid: {files} file(s)\n")
        );
    }
}

#[test]
fn every_verify_case_gets_lexs_verdict_but_for_a_repeated_member() {
    let Some(path) = shared::data("lex/manifest-verify-cases.json") else { return };
    let cases = read_json(path);
    assert_eq!(items(&cases).len(), 31);
    for case in items(&cases) {
        let sandbox = Sandbox::new();
        fs_err::create_dir(sandbox.path("root")).unwrap();
        for (name, content) in case["files"].as_object().unwrap() {
            sandbox.write(&format!("root/{name}"), text(content));
        }
        sandbox.write("m.json", text(&case["manifest"]));
        sandbox.write("m.sig", text(&case["signature"]));
        sandbox.write("trust-roots.json", case["trust_roots"].to_string());
        let accepted = case["accepted"] == true && case["name"] != "duplicate-member-last-wins";
        let ran = sandbox.run(VERIFY);
        assert_eq!(
            ran.exit,
            Some(if accepted { 0 } else { 1 }),
            "{}: {}",
            case["name"],
            ran.stderr
        );
    }
}

fn with_key() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.ok("init");
    sandbox.write("root/a.txt", "a\n");
    sandbox
}

#[test]
fn signing_with_the_manifest_or_afterwards_gives_the_same_signature() {
    let sandbox = with_key();
    sandbox.ok(&format!("{CREATE} --file a.txt {SIGNED}"));
    sandbox.ok("artifact sign --manifest m.json --signature by-file.sig --keyfile .lexops/keys/release.pem");
    sandbox.ok("artifact sign --manifest m.json --signature by-configuration.sig");
    assert_eq!(sandbox.read("m.sig").len(), 89);
    assert_eq!(
        [sandbox.read("by-file.sig"), sandbox.read("by-configuration.sig")],
        [sandbox.read("m.sig"), sandbox.read("m.sig")]
    );

    let roots = sandbox
        .run("artifact trust-root --keyfile .lexops/keys/release.pem --key-id release-1")
        .exits(0)
        .stdout;
    assert_eq!(roots.lines().count(), 1);
    assert_eq!(
        serde_json::from_str::<Value>(&roots).unwrap(),
        read_json(sandbox.path("trust-roots.json"))
    );
    sandbox.ok(VERIFY);
}

#[test]
fn files_that_people_edit_may_come_from_powershell_but_a_manifest_may_not() {
    let sandbox = with_key();
    let resave = |path: &str| sandbox.write(path, utf16(&sandbox.text(path)));
    resave(".lexops/keys/release.pem");
    resave("lexops.toml");
    resave("trust-roots.json");
    sandbox.ok(&format!("{CREATE} --file a.txt"));
    sandbox.ok("artifact sign --manifest m.json");
    resave("m.sig");
    sandbox.ok(VERIFY);
    resave("m.json");
    sandbox.fails(VERIFY, 1, "DOCUMENT_INVALID").says("byte-order mark");
}

#[test]
fn a_path_that_leaves_the_root_is_refused_when_listing_and_when_verifying() {
    let sandbox = with_key();
    sandbox
        .sh("echo a > outside; ln -s ../outside root/out; ln -s a.txt root/in; mkfifo root/pipe");
    for (file, code) in [
        ("out", "PATH_UNSAFE"),
        ("pipe", "PATH_UNSAFE"),
        ("C:/x", "VALUE_MALFORMED"),
        ("..\\outside", "VALUE_MALFORMED"),
    ] {
        sandbox.fails(&format!("{CREATE} --file {file}"), 1, code);
    }
    sandbox.ok(&format!("{CREATE} --file in {SIGNED}"));
    sandbox.sh("ln -sf ../outside root/in");
    sandbox.fails(VERIFY, 1, "PATH_UNSAFE");
}

#[test]
fn an_output_never_overwrites_a_key_or_a_listed_file() {
    let sandbox = with_key();
    let key = sandbox.read(".lexops/keys/release.pem");
    sandbox.fails(&format!("{CREATE} --file a.txt --keyfile .lexops/keys/release.pem --signature ./.lexops/keys/release.pem"), 2, "USAGE");
    sandbox.fails("artifact manifest --root root --file a.txt --manifest root/a.txt --key-id k --code-commit c", 2, "USAGE");
    assert_eq!(
        (sandbox.read(".lexops/keys/release.pem"), sandbox.text("root/a.txt")),
        (key, "a\n".to_owned())
    );
}
