//! Input that means harm: paths that escape, documents that are huge or deep, and crafted SQLite.

use rusqlite::Connection;
use serde_json::json;

use crate::support::{Example, Sandbox, Tool, read_json, sha256};

const ESCAPES: [&str; 7] = [
    "../secret",
    "a/../../secret",
    "..\\secret",
    "/etc/hostname",
    "C:/secret",
    "C:secret",
    "\\\\host\\secret",
];
const VERIFY: &str = "verify fetched --trust-roots trust-roots.json";
/// 256 MiB of memory. The seconds are of processor time, and are only there to end a runaway.
const CAP: &str = "-d 262144 -t 20";

/// Lists `path` in a manifest, with the digest that the file outside has, and signs that.
fn list_and_sign(sandbox: &Sandbox, manifest: &str, path: &str) {
    let mut listed = read_json(sandbox.path(manifest));
    listed["files"] = json!([{ "path": path, "size": 6, "sha256": sha256("secret") }]);
    sandbox.write(manifest, listed.to_string());
    // `artifact sign` would refuse it, so this is a signer that does not look.
    let key = p256::SecretKey::from_pem(&sandbox.text(".lexops/keys/release.pem")).unwrap();
    let signature: p256::ecdsa::Signature = p256::ecdsa::signature::Signer::sign(
        &p256::ecdsa::SigningKey::from(key),
        &sandbox.read(manifest),
    );
    let text =
        base64::Engine::encode(&base64::engine::general_purpose::STANDARD, signature.to_bytes());
    sandbox.write(&manifest.replace(".json", ".sig"), text);
}

#[test]
fn a_path_that_escapes_is_refused_on_create_and_verify_even_under_a_good_signature() {
    let tool = Tool::new();
    tool.ok(Tool::PUBLISH);
    tool.ok("fetch v1.0.0 --out fetched");
    tool.sh("rm -r fetched/.evidence fetched/tool.tar.gz; printf secret > secret");
    let create =
        "artifact manifest --root fetched --manifest m.json --key-id k --code-commit c --file";
    let check = "artifact verify --root fetched --manifest fetched/release.manifest.json \
                 --signature fetched/release.manifest.sig --trust-roots trust-roots.json";
    let refused = |path: &str, words: &str| {
        list_and_sign(&tool, "fetched/release.manifest.json", path);
        for line in [&format!("{create} {path}"), check, VERIFY] {
            tool.run(line).exits(1).says(words);
        }
    };
    for path in ESCAPES {
        refused(path, "is not a safe relative path");
    }
    tool.sh("ln -s ../secret fetched/link; ln -s ../secret dist/link");
    refused("link", "link");
    tool.fails(VERIFY, 1, "PATH_UNSAFE");
    tool.fails("publish files dist --tag v2", 1, "PATH_UNSAFE");

    tool.sh("rm fetched/link; cp secret fetched/link");
    tool.ok(check);
    tool.sh("ln -s .. fetched/folder");
    list_and_sign(&tool, "fetched/release.manifest.json", "folder/secret");
    tool.fails(check, 1, "PATH_UNSAFE");
    tool.fails(&format!("{create} folder/secret"), 1, "PATH_UNSAFE");
}

#[test]
fn fetch_refuses_a_manifest_or_an_asset_whose_name_escapes() {
    let tool = Tool::new();
    tool.ok(Tool::PUBLISH);
    tool.ok("fetch v1.0.0 --out crafted");
    let github = &tool.github;
    for (number, path) in ESCAPES.into_iter().enumerate() {
        list_and_sign(&tool, "crafted/release.manifest.json", path);
        for (tag, name) in
            [(format!("manifest-{number}"), "secret"), (format!("asset-{number}"), path)]
        {
            let id = github
                .direct(
                    "POST",
                    "/repos/me/tool/releases",
                    json!({ "tag_name": tag, "draft": true }),
                )
                .1["id"]
                .as_u64()
                .unwrap();
            github.state().add_asset(id, name, b"secret");
            for name in ["release.manifest.json", "release.manifest.sig"] {
                github.state().add_asset(id, name, &tool.read(&format!("crafted/{name}")));
            }
            let public = json!({ "tag_name": tag, "target_commitish": tool.head, "draft": false });
            assert_eq!(
                github.direct("PATCH", &format!("/repos/me/tool/releases/{id}"), public).0,
                200
            );

            let words = if name == path {
                "is not a name that GitHub keeps"
            } else {
                "is not a safe relative path"
            };
            tool.run(&format!("fetch {tag} --out out/fetched")).exits(1).says(words);
        }
    }
    assert!(!tool.path("out").exists());
}

#[test]
fn fetch_writes_through_no_link_that_it_finds_in_its_folder() {
    let tool = Tool::new();
    tool.ok(Tool::PUBLISH);
    tool.sh("mkdir outside fetched; printf secret > outside/file; ln -s ../outside/file fetched/tool.tar.gz");
    tool.ok("fetch v1.0.0 --out fetched --force");
    tool.ok(VERIFY);
    for name in [".evidence", ".lexops-fetch"] {
        tool.sh(&format!("rm -rf fetched/.evidence; ln -s ../outside fetched/{name}"));
        tool.fails("fetch v1.0.0 --out fetched", 1, "PATH_UNSAFE");
    }
    assert_eq!(
        (tool.sh("ls -A outside"), tool.text("outside/file")),
        ("file".into(), "secret".into())
    );
}

#[test]
fn a_gigabyte_or_a_million_levels_is_refused_wherever_a_document_is_read() {
    let example = Example::published();
    example.ok(&format!("fetch {} --out fetched", example.tag()));
    example.write("rows.jsonl", "{}");
    let pointer = example.blob_file("current/alpha.json").unwrap();
    let advance = format!("pointer advance {}", example.tag());
    for (file, line) in [
        ("lexops.toml", "status"),
        ("publishers.json", "status"),
        ("trust-roots.json", VERIFY),
        ("fetched/index-alpha.manifest.json", VERIFY),
        ("fetched/staging-cleanup-alpha.manifest.sig", VERIFY),
        ("fetched/.evidence/attestation.json", VERIFY),
        (".lexops/store/handoffs/alpha.json", "publish index --publisher alpha"),
        (&pointer, &advance),
        ("odd", "ticket verify odd"),
        ("odd", "artifact sign --manifest odd"),
        ("odd", "attestation verify odd --repo a/b --tag v1"),
        ("odd", "verify fetched --attestation-root odd"),
        ("odd", "stamp verify --db build/index-alpha.db --articles-generation odd"),
        ("odd", "dataset convert rows.jsonl --schema odd"),
        ("odd.jsonl", "dataset convert odd.jsonl"),
        ("odd.jsonl", "dataset convert odd.jsonl --infer"),
    ] {
        let genuine = fs_err::read(example.path(file)).unwrap_or_default();
        let refused = |what: &str| {
            let ran = example.run_within(CAP, &format!("{line} --json"));
            assert!(
                matches!(ran.exit, Some(1 | 2)),
                "{what} in {file}: {:?} {:.500}",
                ran.exit,
                ran.stderr
            );
            assert!(
                ran.json()["error"]["code"] != "USAGE" && ran.stderr.len() < 4096,
                "{what} in {file}: {:.500}",
                ran.stderr
            );
        };
        let start = if file.ends_with(".toml") { "a = " } else { "{\"a\":" };
        for (what, text) in [
            ("a million arrays", start.to_owned() + &"[".repeat(1_000_000)),
            ("a million objects", start.to_owned() + &"{\"\":".repeat(1_000_000)),
            ("many small objects", start.to_owned() + "[" + &"{\"\":0},".repeat(590_000) + "0]}"),
        ] {
            example.write(file, text);
            match line.ends_with("--infer") && what == "many small objects" {
                true => _ = example.run_within(CAP, line).exits(0),
                false => refused(what),
            }
        }
        example.write(file, start);
        fs_err::OpenOptions::new()
            .write(true)
            .open(example.path(file))
            .unwrap()
            .set_len(1 << 30)
            .unwrap();
        refused("a gigabyte");
        example.write(file, genuine);
    }
}

/// Makes the b-tree of `table` a tower of pages, all of whose children are the page below. It then
/// holds the rows of its one leaf 400⁸ times.
fn repeat_for_ever(sandbox: &Sandbox, table: &str) {
    const PAGE: usize = 4096;
    let db = Connection::open(sandbox.path("odd.db")).unwrap();
    let root = |table: &str| -> usize {
        db.query_row("SELECT rootpage FROM sqlite_schema WHERE name = ?", [table], |row| row.get(0))
            .unwrap()
    };
    let mut tower = vec![root(table)];
    for level in 0..8 {
        db.execute(&format!("CREATE TABLE level_{level}(x)"), []).unwrap();
        tower.push(root(&format!("level_{level}")));
    }
    let mut file = sandbox.read("odd.db");
    let start = |page: usize| (page - 1) * PAGE;
    file.copy_within(start(tower[0])..start(tower[0]) + PAGE, start(tower[8]));
    for pair in tower.windows(2) {
        let (child, cell) = ((pair[1] as u32).to_be_bytes(), 4000u16.to_be_bytes());
        let mut page =
            [&[5, 0, 0][..], &400u16.to_be_bytes(), &cell, &[0], &child, &cell.repeat(400)]
                .concat();
        page.resize(4000, 0);
        page.extend(child.into_iter().chain([1]));
        file[start(pair[0])..][..page.len()].copy_from_slice(&page);
    }
    sandbox.write("odd.db", file);
}

#[test]
fn a_sqlite_file_whose_pages_repeat_cannot_hang_stamp_verify() {
    let example = Example::new();
    let catalog = "CREATE TABLE work_records(work_id, language, group_key, group_identifier, title, title_short);
        CREATE TABLE work_names(value, normalized); CREATE TABLE work_fts(x); CREATE TABLE work_vectors(x);
        CREATE TABLE work_discovery(work_id, kind, value, normalized, model_deployment, prompt_sha256,
            schema_sha256, generated_at, confidence, repeat_runs, agreement_ratio, evidence_json);
        INSERT INTO work_records(work_id) VALUES (1)";
    let long_value = "CREATE TABLE citations(cited_slug, href, label);
        INSERT INTO citations VALUES ('a' || CAST(zeroblob(3000000) AS TEXT), '', '')";
    for (sql, table) in [
        (catalog, "work_records"),
        ("DELETE FROM docs WHERE _rowid_ > 1", "docs"),
        (long_value, "citations"),
    ] {
        example.write("odd.db", example.read("build/index-alpha.db"));
        Connection::open(example.path("odd.db")).unwrap().execute_batch(sql).unwrap();
        repeat_for_ever(&example, table);
        example
            .run_within("-d 262144 -t 60", "stamp verify --db odd.db --json")
            .fails(1, "STAMP_MALFORMED")
            .says("far longer");
    }
}

#[test]
fn sql_that_a_sqlite_file_carries_is_never_run() {
    let example = Example::new();
    example.write("odd.db", example.read("build/index-alpha.db"));
    let endless =
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT max(i) FROM n";
    let edit = |sql: &str| {
        let db = Connection::open(example.path("odd.db")).unwrap();
        db.execute_batch(&format!("PRAGMA writable_schema = ON; {sql}")).unwrap();
    };
    edit(&format!(
        "CREATE VIEW unused AS {endless}; CREATE TRIGGER trap AFTER UPDATE ON stamp BEGIN {endless}; END"
    ));
    example.run_within(CAP, "stamp verify --db odd.db").exits(0);

    // SQLite reads its schema by compiling the text in it.
    for sql in [
        "CREATE TABLE planted(x); ATTACH 'planted' AS other",
        "VACUUM INTO 'planted'",
        "CREATE TABLE planted AS SELECT load_extension('planted')",
    ] {
        example.write("odd.db", example.read("build/index-alpha.db"));
        let sql = sql.replace('\'', "''");
        edit(&format!(
            "CREATE TABLE planted(x); UPDATE sqlite_schema SET sql = '{sql}' WHERE name = 'planted'"
        ));
        let ran = example.run_within(CAP, "stamp verify --db odd.db");
        assert!(matches!(ran.exit, Some(0 | 1)) && !example.path("planted").exists(), "{sql}");
    }
}
