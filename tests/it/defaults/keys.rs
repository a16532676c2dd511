//! No private key is published, printed or committed, and no change to the trust roots is lost.

use serde_json::json;

use super::{KEY, project, publish, published};
use crate::support::{Example, Ran, Sandbox, read_json, utf16};

#[test]
fn the_projects_own_key_is_published_in_no_form() {
    let sandbox = project();
    sandbox.ok("key rotate");
    sandbox.ok("key generate");
    sandbox.sh("git commit -qam rotated");
    sandbox.write("../wide.pem", utf16(&sandbox.text(KEY)));
    let zip = "python3 -m zipfile -c dist/leak";
    for script in [
        format!("cp {KEY} dist/leak"),
        "cp .lexops/keys/release-2.pem dist/leak".to_owned(),
        "cp .lexops/keys/release-3.pem dist/leak".to_owned(),
        "cp ../wide.pem dist/leak".to_owned(),
        format!("openssl ec -in {KEY} -out dist/leak"),
        format!("openssl pkey -in {KEY} -outform DER -out dist/leak"),
        format!(r#"printf 'KEY="%s"' "$(sed 's/$/\\n/' {KEY} | tr -d '\n')" > dist/leak"#),
        format!("(seq 300000; cat {KEY}; seq 300000) > dist/leak"),
        format!("sed 's/^/# /' {KEY} > dist/leak"),
        format!("diff -u /dev/null {KEY} > dist/leak || true"),
        format!("grep -v -- ----- {KEY} > dist/leak"),
        format!("(printf 'KEY='; base64 < {KEY}; echo NEXT=1) > dist/leak"),
        format!("gzip < {KEY} > dist/leak"),
        "seq 400000 > ../large; tar czf dist/leak -C .. large project/.lexops/keys".to_owned(),
        format!("{zip} .lexops/keys"),
    ] {
        sandbox.sh(&format!("rm -f dist/leak; {script}"));
        sandbox.fails(&publish("v1"), 1, "KEY_IN_RELEASE").says("dist/leak");
    }
    sandbox.sh("tar cf ../all.tar .lexops/keys");
    sandbox.write("dist/leak", zstd::encode_all(&sandbox.read("../all.tar")[..], 1).unwrap());
    sandbox.fails(&publish("v1"), 1, "KEY_IN_RELEASE");

    sandbox.sh("rm dist/leak");
    sandbox.fails(&publish(&format!("v1 --notes-file {KEY}")), 1, "KEY_IN_RELEASE").says("notes");
    sandbox.fails("publish files .lexops/keys --tag v1", 1, "PATH_UNSAFE");
    assert_eq!(sandbox.remote_state(), [""; 0]);

    sandbox.ok("key generate --out dist/a-test-fixture.pem");
    sandbox.ok(&publish("v1"));
}

#[test]
fn key_text_given_for_a_path_is_never_printed() {
    let sandbox = project();
    let pem = sandbox.text(KEY);
    let body = Vec::from_iter(pem.lines().filter(|line| !line.starts_with('-')));
    let is_silent = |ran: Ran| {
        let ran = ran.exits(2).says("private key");
        assert!(!body.iter().any(|line| (ran.stdout.clone() + &ran.stderr).contains(line)));
    };
    for given in [
        vec![pem.clone()],
        vec![body.concat()],
        Vec::from_iter(pem.split_whitespace().map(str::to_owned)),
    ] {
        for line in
            ["key rotate --json --keyfile", "verify dist --trust-roots", "publish files dist --tag"]
        {
            is_silent(sandbox.output(sandbox.command(line).args(&given)));
        }
    }
    let config = sandbox.text("lexops.toml");
    for value in [format!("'''{pem}'''"), format!("\"{pem}\""), format!("{:?}", body.concat())] {
        sandbox.write(
            "lexops.toml",
            config.replace("[signing]", &format!("[signing]\nkey_file = {value}")),
        );
        is_silent(sandbox.run(&publish("v1")));
    }
}

#[test]
fn a_key_with_damaged_line_breaks_still_signs_and_any_other_fault_is_named() {
    let mut sandbox = project();
    let pem = sandbox.text(KEY);
    for (at, line_break) in ["\\n", " ", "", "\r\n", "\\r\\n", "\n    "].into_iter().enumerate() {
        sandbox.set("LEXOPS_SIGNING_KEY", format!("\"{}\"", pem.replace('\n', line_break)));
        sandbox.ok(&publish(&format!("v{at}")));
    }
    for (script, cause) in [
        (format!("openssl pkey -in {KEY} -aes256 -passout pass:secret"), "is encrypted"),
        (format!("openssl ec -in {KEY} -aes256 -passout pass:secret"), "is encrypted"),
        ("openssl ecparam -name secp384r1 -genkey".to_owned(), "the curve P-384"),
        ("openssl ecparam -name secp256k1 -genkey | openssl pkey".to_owned(), "secp256k1"),
        ("openssl genpkey -algorithm ed25519".to_owned(), "an Ed25519 key"),
        ("openssl genrsa 1024".to_owned(), "an RSA key"),
        (format!("openssl pkey -in {KEY} -pubout"), "a public key"),
        (format!("head -n 3 {KEY}"), "cut short"),
        (format!("echo {KEY}"), "not a private key in PEM"),
    ] {
        sandbox.set("LEXOPS_SIGNING_KEY", sandbox.sh(&script));
        sandbox.fails(&publish("v9 --dry-run"), 2, "KEY_UNUSABLE").says(cause);
    }
}

#[test]
fn rotations_and_revocations_side_by_side_lose_nothing() {
    for _ in 0..8 {
        let sandbox = Sandbox::new();
        sandbox.ok("init");
        let runs = ["key rotate", "key revoke release-1", "key rotate"].map(|it| sandbox.spawn(it));
        runs.into_iter().for_each(|run| drop(sandbox.finish(run).exits(0)));
        let keys = sandbox.ok("key show");
        let states = Vec::from_iter(keys["keys"].as_array().unwrap().iter().map(|it| &it["state"]));
        assert_eq!(json!(states), json!(["revoked", "trusted", "signing"]));
        assert_eq!(sandbox.sh("ls -A | xargs"), ".lexops lexops.toml trust-roots.json");
    }
}

#[test]
fn a_revocation_lists_what_stops_verifying() {
    let sandbox = published(&["v1", "v2"]);
    sandbox.ok("key rotate");
    sandbox.sh("git commit -qam rotated");
    sandbox.ok(&publish("v3-rc1"));
    sandbox
        .run("key revoke release-1")
        .exits(0)
        .says("v2 in local/project, the current release of stable");
    assert_eq!(
        sandbox.ok("key revoke release-1")["releases"],
        json!([
            { "repository": "local/project", "tag": "v1", "current_of": [] },
            { "repository": "local/project", "tag": "v2", "current_of": ["stable"] },
        ])
    );
    // With its releases out of reach, a key is revoked all the same.
    sandbox.sh("mv .lexops/store ../store");
    sandbox.run("key revoke release-2").exits(0).says("could not be listed");
    assert!(read_json(sandbox.path("trust-roots.json"))[1]["revoked_at"].is_string());
}

#[test]
fn only_a_fleet_is_told_that_lex_ignores_a_revocation() {
    Example::new().run("key revoke release-1").exits(0).says("Lex ignores a revocation");
    assert!(!project().run("key revoke release-1").exits(0).stdout.contains("Lex"));
}

#[test]
fn init_makes_git_ignore_the_key_whatever_the_ignore_file_held() {
    for rules in [
        b"/flows/*.tmp".to_vec(),
        b"/keys/\n/state/\n/store/\n!keys\n".to_vec(),
        utf16("/keys/\n/state/\n/store/\n"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write(".lexops/.gitignore", &rules);
        sandbox.sh("git init -q");
        sandbox.run("init").exits(0).says("Git ignores the signing key");
        assert_eq!(
            sandbox.sh("git add -A; git ls-files | xargs"),
            ".lexops/.gitignore lexops.toml trust-roots.json"
        );
        assert!(sandbox.text(".lexops/.gitignore").starts_with(if rules[1] == b'f' {
            "/flows/*.tmp\n"
        } else {
            "/keys/"
        }));
        sandbox.ok("doctor");
    }
}

#[test]
fn doctor_fails_on_a_key_or_a_store_that_git_would_commit() {
    let fails = |sandbox: &Sandbox, file: &str| {
        sandbox.run("doctor --offline").exits(1).says("FAIL  private_files").says(file);
    };
    let sandbox = project();
    sandbox.sh("rm .lexops/.gitignore");
    fails(&sandbox, ".lexops/keys");
    sandbox.ok("init");
    sandbox.ok("doctor");

    sandbox.sh(&format!("rm -r .lexops/keys/.git; git add -f {KEY}"));
    fails(&sandbox, KEY);
    sandbox.run("init").exits(0).says("Git would commit .lexops/keys/release.pem");

    let sandbox = project();
    sandbox.sh(&format!("cp {KEY} mine.pem"));
    sandbox.configure("signing.key_file", r#""mine.pem""#);
    fails(&sandbox, "mine.pem");
    sandbox.configure("signing.key_file", "");
    sandbox.configure("blobs.path", r#""shelf""#);
    sandbox.ok(&publish("v1 --allow-dirty"));
    fails(&sandbox, "shelf/catalog.sqlite");
}

#[test]
fn a_key_that_is_made_elsewhere_in_a_checkout_is_ignored_too() {
    let sandbox = Sandbox::new();
    sandbox.sh("git init -q; mkdir 'my [keys]'; touch notes.txt");
    sandbox.ok("key generate");
    sandbox.output(sandbox.command("key generate --out").arg("my [keys]/é*.pem")).exits(0);
    assert_eq!(sandbox.sh("git add -A; git ls-files"), "notes.txt");
}
