//! `docs/verifier.md`, as `tests/peers/verifier.py` follows it. It and lexops must agree.

use crate::support::{Example, ROOT, Sandbox, shared};

/// Runs the other verifier, and gives its exit code. Nothing, and a skip, if Python is not installed.
fn verifier() -> Option<impl Fn(&Sandbox, &str) -> Option<i32>> {
    let python = shared::installed("python")?.join("bin/python");
    Some(move |sandbox: &Sandbox, line: &str| {
        let mut command = sandbox.program(&python);
        let ran = sandbox
            .output(command.arg(format!("{ROOT}/tests/peers/verifier.py")).args(line.split(' ')));
        assert!(!ran.stderr.contains("Traceback"), "{}", ran.stderr);
        ran.exit
    })
}

/// Requires one verdict of both on the fetched folder `out`, once `change` has been made to a copy.
#[track_caller]
fn both_give(exit: i32, sandbox: &Sandbox, (repository, tag): (&str, &str), change: &str) {
    let Some(verifier) = verifier() else { return };
    sandbox.sh(&format!("rm -rf copy; cp -a out copy; cd copy; rm -r .evidence; {change}"));
    sandbox
        .run(&format!("verify copy --trust-roots trust-roots.json --repo {repository} --tag {tag}"))
        .exits(exit);
    let line = format!("release copy trust-roots.json {repository} {tag}");
    assert_eq!(verifier(sandbox, &line), Some(exit), "after `{change}`");
}

#[test]
fn both_accept_a_release_of_files_and_refuse_each_change_to_it() {
    let (project, v1) = (Sandbox::new(), ("local/project", "v1"));
    project.ok("init");
    project.configure("files.max_asset_bytes", "5000");
    project.sh("mkdir -p dist/bin dist/logs; cd dist; echo tool >bin/tool; chmod +x bin/tool
                echo é >été.txt; : >empty; head -c 12000 /dev/zero >split.bin");
    project.ok("publish files dist --tag v1 --model");
    project.ok("fetch v1 --out out");

    both_give(0, &project, v1, "true");
    both_give(1, &project, ("local/project", "v2"), "true");
    both_give(1, &project, ("local/other", "v1"), "true");
    for change in ["rmdir logs", "mkdir more", "touch more", "rm empty"] {
        both_give(1, &project, v1, change);
    }
    for file in
        ["split.bin", "SHA256SUMS", "model.sig", "release.tree.json", "release.manifest.json"]
    {
        both_give(1, &project, v1, &format!("echo >>{file}"));
    }
}

#[test]
fn both_count_the_signers_and_know_which_releases_are_kept() {
    let (project, [v1, v2]) = (Sandbox::new(), ["v1", "v2"].map(|tag| ("local/project", tag)));
    project.ok("init");
    project.sh("mkdir dist; cd dist; echo tool >tool; sha256sum tool >SHA256SUMS");
    project.ok("publish files dist --tag v1");
    project.ok("-C .. key generate --key-id second");
    project.write("second.pub", project.run("key public ../second.pem").exits(0).stdout);
    project.ok("key add second --public-key second.pub");
    project.ok("key threshold 2 --key ../second.pem");
    project.ok("approve dist --tag v2 --key ../second.pem --out approval");
    project.ok("publish files dist --tag v2 --approval approval");

    let roots = crate::support::read_json(project.path("trust-roots.json"));
    for (release, member, value) in [
        (v1, "/keys/0", serde_json::json!({ "kept": [] })),
        (v1, "/keys/0", serde_json::json!({ "revoked_at": "2026-01-01T00:00:00Z" })),
        (v2, "/keys/1", serde_json::json!({ "retired": true })),
    ] {
        project.write("trust-roots.json", roots.to_string());
        project.ok(&format!("fetch {} --out out", release.1));
        both_give(0, &project, release, "true");
        let mut changed = roots.clone();
        let key = changed.pointer_mut(member).unwrap().as_object_mut().unwrap();
        key.extend(value.as_object().unwrap().clone());
        project.write("trust-roots.json", changed.to_string());
        both_give(1, &project, release, "true");
    }
}

#[test]
fn both_accept_an_index_and_refuse_each_change_to_it() {
    let example = Example::published();
    let tag = example.tag();
    example.ok(&format!("fetch {tag} --out out"));
    let release = ("example/corpus-alpha", tag.as_str());
    both_give(0, &example, release, "true");
    for file in ["index-alpha.vectors", "staging-cleanup-alpha.json", "index-alpha.manifest.sig"] {
        both_give(1, &example, release, &format!("echo >>{file}"));
    }
}

#[test]
fn both_accept_the_stamp_of_a_real_index_and_refuse_a_changed_row() {
    let (Some(data), Some(verifier)) = (shared::data("lex/tiny-index"), verifier()) else { return };
    for (change, exit) in [
        ("", 0),
        ("UPDATE stamp SET v = 'other' WHERE k = 'collection'", 1),
        ("UPDATE docs SET valid_from = '1999-01-01' WHERE rowid = 1", 1),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write(
            "index.db",
            fs_err::read(data.join("eu-eurlex/release/index-eu-eurlex.db")).unwrap(),
        );
        rusqlite::Connection::open(sandbox.path("index.db"))
            .unwrap()
            .execute_batch(change)
            .unwrap();
        sandbox.run("stamp verify --db index.db").exits(exit);
        assert_eq!(verifier(&sandbox, "stamp index.db"), Some(exit), "{change}");
    }
}
