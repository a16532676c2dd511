//! What a folder becomes at a host, and that it comes back as it was.

use std::{sync::mpsc, time::Duration};

use lexops_peers::Fault;
use serde_json::json;

use super::*;
use crate::support::{Tool, read_json, wait_until};

#[test]
fn any_folder_comes_back_as_it_was_from_the_host_and_from_a_mirror() {
    let sandbox = project();
    write_awkward(&sandbox);
    let published = sandbox.ok(PUBLISH);
    assert_eq!(
        payload(&published),
        [
            "README.md",
            "bin--run",
            "docs--my_notes__.md",
            "weights.bin.part-001",
            "weights.bin.part-002",
            "weights.bin.part-003"
        ]
    );
    assert_comes_back(&sandbox, "v1", "dist");
    assert_eq!(sandbox.sh("../back-v1/bin/run"), "ran");
    sandbox.sh("cd ../back-v1; sha256sum --check --strict SHA256SUMS");
    assert_eq!(sandbox.ok("reproduce v1")["reproduced"], true);
    assert_eq!(sandbox.ok(PUBLISH)["changed"], json!([]));
    sandbox.run(&format!("{PUBLISH} --dry-run")).exits(0).says("file      bin/run, ");

    sandbox.ok("mirror ../site");
    sandbox.ok("fetch --from ../site --trust-roots trust-roots.json --out ../mirrored");
    assert_same(&sandbox, "dist", "../mirrored");
    assert_eq!(sandbox.ok("mirror ../site")["copied"], json!([]));
    sandbox.fails("verify ../site/releases/v1", 1, "FILE_UNLISTED").says("as the host keeps it");
}

#[test]
fn a_flat_folder_keeps_one_asset_for_each_file_and_needs_no_tree() {
    let sandbox = project();
    (0..150).for_each(|number| sandbox.write(&format!("dist/{number:03}.bin"), "bytes"));
    let published = sandbox.ok(PUBLISH);
    assert_eq!(
        payload(&published),
        Vec::from_iter((0..150).map(|number| format!("{number:03}.bin")))
    );
    assert!(!strings(&published["assets"]).contains(&"release.tree.json"));
}

#[test]
fn many_small_files_go_in_packs_and_an_installer_keeps_its_name() {
    let sandbox = project();
    write_many(&sandbox);
    sandbox.write("dist/tool.tar.gz", "tool");
    assert_eq!(payload(&sandbox.ok(PUBLISH)), ["release.pack-001", "tool.tar.gz"]);
    assert_comes_back(&sandbox, "v1", "dist");
}

#[test]
fn names_that_would_flatten_to_one_stay_apart() {
    let sandbox = project();
    for (number, name) in
        ["a--b", "a/b", "一", "二", "release.pack-001", "x.part-001"].iter().enumerate()
    {
        sandbox.write(&format!("dist/{name}"), number.to_string());
    }
    sandbox.write("dist/x", noise(2, 1001));
    for (name, text) in
        [("my notes", "notes"), ("my_notes", ""), (&format!("a{}b c", ".".repeat(150)), "dots")]
    {
        sandbox.write(&format!("dist/{name}"), text);
    }
    sandbox.write(&format!("dist/{0}/{0}/{0}.txt", "n".repeat(250)), "long");
    let published = sandbox.ok(PUBLISH);
    assert!(
        ["a--b", "2-a--b", "_", "2-_", "2-x.part-001"]
            .iter()
            .all(|it| payload(&published).contains(it))
    );
    assert_comes_back(&sandbox, "v1", "dist");
}

#[test]
fn a_file_of_two_gibibytes_is_split_for_github_by_default() {
    let tool = Tool::new();
    fs_err::File::create(tool.path("dist/huge.bin")).unwrap().set_len(2 << 30).unwrap();
    tool.github.uploads.fail("POST name=", u32::MAX, Fault::status(403));
    tool.fails(Tool::PUBLISH, 5, "SERVICE_DENIED");
    let claim = tool.sh(&format!(
        "cd {}; git show $(git for-each-ref --format='%(refname)' refs/lexops/records):value.json",
        tool.git_dir().display()
    ));
    let claim: Value = serde_json::from_str(&claim).unwrap();
    for part in ["huge.bin.part-001", "huge.bin.part-002"] {
        assert_eq!(claim["sealed"]["contents"]["assets"][part]["size"], 1 << 30);
    }
}

#[test]
fn a_kill_in_the_middle_of_a_split_file_sends_no_finished_part_again() {
    let mut tool = Tool::new();
    tool.set("LEXOPS_CLAIM_SECONDS", 1);
    tool.configure("files.max_asset_bytes", "1000");
    tool.sh("git commit -qam parts; rm dist/tool.tar.gz");
    tool.write("dist/weights.bin", noise(3, 8000));
    let (uploads, (done, carried_out)) = (&tool.github.uploads, mpsc::channel());
    uploads.fail("POST part-005", 1, Fault::Withhold(done));
    uploads.fail("POST part-008", u32::MAX, Fault::Hang);
    let mut first = tool.spawn(Tool::PUBLISH);
    carried_out.recv_timeout(Duration::from_secs(60)).unwrap();
    let finished = || {
        let assets = tool.github.state().assets.clone();
        assets.iter().filter(|it| it.name.contains("part") && it.sha256.is_some()).count()
    };
    wait_until("every other part has arrived", || finished() == 7);
    first.kill().unwrap();
    first.wait().unwrap();

    uploads.heal();
    uploads.clear_log();
    tool.forget_local_state();
    tool.ok(Tool::PUBLISH);
    let sent = uploads.requests("POST part-");
    assert!(
        matches!(&sent[..], [only] if only.matches("POST part-008")),
        "{} were sent",
        sent.len()
    );
    assert_comes_back(&tool, "v1.0.0", "dist");
}

#[test]
fn a_cut_fetch_goes_on_in_the_middle_of_a_split_file_and_unpacks_no_pack_twice() {
    let tool = Tool::new();
    tool.configure("files.max_asset_bytes", "1000");
    tool.sh("git commit -qam parts; rm dist/tool.tar.gz");
    tool.write("dist/weights.bin", noise(4, 3000));
    write_many(&tool);
    tool.ok(Tool::PUBLISH);
    let download = |name: &str| {
        let id = tool.github.state().assets.iter().find(|it| it.name == name).unwrap().id;
        format!("GET /assets/{id}$")
    };
    let [first, last, pack] =
        ["weights.bin.part-001", "weights.bin.part-003", "release.pack-001"].map(download);
    let (downloads, waiting) = (&tool.github.downloads, tool.path("out/.lexops-fetch"));
    downloads.fail(&last, u32::MAX, Fault::Hang);
    downloads.clear_log();
    let mut cut = tool.spawn("fetch v1.0.0 --out out");
    // The lock, the packed files, the split one, and six documents.
    wait_until("all else has arrived", || {
        let names = Vec::from_iter(
            std::fs::read_dir(&waiting).into_iter().flatten().flatten().map(|it| it.path()),
        );
        names.len() == 128
            && names.iter().all(|it| it.extension().is_none())
            && !downloads.requests(&last).is_empty()
    });
    cut.kill().unwrap();
    cut.wait().unwrap();

    downloads.heal();
    downloads.clear_log();
    tool.ok("fetch v1.0.0 --out out");
    assert_eq!([first, last, pack].map(|it| downloads.requests(&it).len()), [0, 1, 0]);
    assert_same(&tool, "dist", "out");
}

#[test]
fn hidden_files_go_in_only_when_asked_for_and_git_and_lexops_never() {
    let sandbox = project();
    sandbox.sh("mkdir -p sub/.git sub/.cache; echo a >sub/a; echo b >sub/.env; echo c >sub/.git/config; echo d >sub/.cache/d");
    let left_out = |line| {
        Vec::from_iter(
            sandbox.ok(line)["left_out"]
                .as_array()
                .unwrap()
                .iter()
                .map(|it| format!("{} {}", text(&it["name"]), text(&it["reason"]))),
        )
    };
    assert_eq!(
        left_out("publish files sub --tag v1"),
        [".cache hidden", ".env hidden", ".git hidden"]
    );
    assert_eq!(
        left_out("publish files . --tag v2 --hidden --exclude .cache"),
        [".lexops private", "sub/.cache excluded", "sub/.git private"]
    );
    sandbox.ok("fetch v2 --out ../out");
    let fetched = Vec::from_iter(picture(&sandbox.path("../out")).into_keys());
    assert_eq!(fetched, ["lexops.toml", "sub", "sub/.env", "sub/a", "trust-roots.json"]);
    sandbox.write("../out/sub/.env", "x\n");
    sandbox.fails("verify ../out", 1, "MISMATCH").says("sub/.env");
    sandbox.sh("ln -s sub/.git innocent");
    sandbox.fails("publish files innocent --tag v3", 1, "PATH_UNSAFE");
}

#[test]
fn links_inside_the_folder_are_followed_and_others_only_when_asked_for() {
    let sandbox = project();
    sandbox.write("dist/v2/tool", "tool");
    sandbox.write("blobs/0a1b", "weights");
    sandbox.sh("ln -s v2/tool dist/tool; ln -s v2 dist/latest");
    sandbox.ok(PUBLISH);
    assert_comes_back(&sandbox, "v1", "dist");
    assert!(!sandbox.path("../back-v1/latest").is_symlink());

    sandbox.sh("ln -s ../blobs/0a1b dist/weights");
    sandbox.fails("publish files dist --tag v2", 1, "PATH_UNSAFE").says("--follow-links");
    sandbox.ok("publish files dist --tag v2 --follow-links");
    assert_comes_back(&sandbox, "v2", "dist");
}

#[test]
fn no_link_brings_back_what_is_left_out() {
    let sandbox = project();
    sandbox.sh(
        "mkdir -p dist/v1; cd dist; echo a >v1/a; echo s | tee v1/secret >.env; ln -s v1 latest",
    );
    let line = format!("{PUBLISH} --exclude v1/secret --dry-run");
    assert_eq!(sandbox.ok(&line)["files"].as_array().unwrap().len(), 2);
    for target in [".env", "v1/secret"] {
        sandbox.sh(&format!("ln -sf {target} dist/link"));
        sandbox
            .fails(&line, 1, "PATH_UNSAFE")
            .says(&format!("a link to {target}, which is left out"));
        sandbox.ok(&format!("{line} --follow-links"));
    }
}

#[test]
fn a_pattern_takes_a_name_at_any_depth_a_path_or_a_whole_folder() {
    let sandbox = project();
    for path in ["config.json", "a/config.json", "a/b/c.pdb", "a/b/d", "e/f"] {
        sandbox.write(&format!("dist/{path}"), path);
    }
    for (pattern, left) in [
        ("*.pdb", "a/b/d a/config.json config.json e/f"),
        ("config.json", "a/b/c.pdb a/b/d e/f"),
        ("/config.json", "a/b/c.pdb a/b/d a/config.json e/f"),
        ("./config.json", "a/b/c.pdb a/b/d a/config.json e/f"),
        ("a/*.*", "a/b/c.pdb a/b/d config.json e/f"),
        ("a/**/*.*", "a/b/d config.json e/f"),
        ("a/b", "a/config.json config.json e/f"),
        ("dist/a/", "config.json e/f"),
    ] {
        let files =
            sandbox.ok(&format!("{PUBLISH} --dry-run --exclude {pattern}"))["files"].clone();
        let files = Vec::from_iter(files.as_array().unwrap().iter().map(|it| text(&it["name"])));
        assert_eq!(files.join(" "), left, "{pattern}");
    }
}

#[test]
fn the_pin_covers_paths_bytes_and_executable_bits_and_not_the_assets() {
    let sandbox = project();
    write_awkward(&sandbox);
    let pin = sandbox.ok(PUBLISH)["pin"].clone();
    // As `docs/formats.md` defines it.
    let listing = sandbox.sh(
        r#"cd dist; { echo lexops-listing/1; find * -type f | LC_ALL=C sort | while read -r path; do
            [ -x "$path" ] && kind=program || kind=file
            echo "$kind $(sha256sum <"$path" | cut -c1-64) $(wc -c <"$path") $path"
        done; echo folder logs; } | sha256sum | cut -c1-64"#,
    );
    assert_eq!(pin, listing);

    sandbox.configure("files", "");
    assert_eq!(sandbox.ok(PUBLISH)["pin"], pin);
    sandbox.fails(&format!("{PUBLISH} --model"), 4, "RELEASE_DIFFERS").says("--model");
    sandbox.sh("chmod -x dist/bin/run");
    sandbox.fails(PUBLISH, 4, "RELEASE_DIFFERS").says("executable bit");
}

#[test]
fn a_sealed_tree_is_finished_only_with_the_same_assets() {
    let sandbox = project();
    write_awkward(&sandbox);
    let line = format!("{PUBLISH} --model");
    sandbox.stop_before("draft", &line);
    sandbox.forget_local_state();
    sandbox.run("status").says("--model");
    sandbox.configure("files.max_asset_bytes", "700");
    sandbox.fails(&line, 4, "SEALED_DIFFERENTLY").says("max_asset_bytes");
    sandbox.configure("files.max_asset_bytes", "1000");
    sandbox.ok(&line);
    assert_comes_back(&sandbox, "v1", "dist");
}

#[test]
fn a_strangers_release_says_nothing_of_lex_and_names_github_only_when_it_is_there() {
    let (embedded, hosted) = (project(), Tool::new());
    embedded.sh("git init -q; git commit -q --allow-empty -m start");
    for (sandbox, is_on_github) in [(&embedded, false), (&*hosted, true)] {
        for name in ["firmware.bin", "data.db", "net.onnx"] {
            sandbox.write(&format!("dist/{name}"), name);
        }
        sandbox.ok(PUBLISH);
        sandbox.ok("fetch v1 --out out");
        let manifest = read_json(sandbox.path("out/release.manifest.json"));
        assert!(manifest["files"].as_array().unwrap().iter().all(|file| file["kind"] == "file"));
        let payloads = r#"grep -oh '"payload": *"[^"]*' out/release.intoto.jsonl out/.evidence/attestation.json | cut -d'"' -f4"#;
        let said = sandbox
            .sh(&format!("for payload in $({payloads}); do echo $payload | base64 -d; done"));
        assert_eq!(said.matches("gitCommit").count(), 1);
        assert_eq!(said.contains("pkg:github"), is_on_github, "{said}");
    }
}
