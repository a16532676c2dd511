//! `fetch`, `verify` and `history`, and the library that stands behind them.

use expect_test::expect;
use lexops::{
    documents::{Document, TrustRoots},
    verify::{self, Keys},
};
use serde_json::Value;

use crate::support::{Example, Sandbox, read_json, sha256};

const VERIFY: &str = "verify fetched --trust-roots trust-roots.json";

fn fetched() -> Example {
    let example = Example::published();
    example.ok(&format!("fetch {} --out fetched", example.tag()));
    example
}

#[test]
fn verify_needs_no_configuration_and_says_what_it_could_not_check() {
    let example = fetched();
    example.sh("rm -r lexops.toml .lexops repos; touch fetched/.DS_Store");
    example.run(VERIFY).exits(0).prints(expect![[r#"
        Verified index-alpha-<1> of example/corpus-alpha
          keys from   <root>/trust-roots.json
          proved      signed by the trusted key `release-1` (<2>)
          proved      all 12 files are the signed ones, and none is missing
          proved      the manifests, report and receipt agree on ticket <1>
          not checked the embedded host's statement matches, but nothing here vouches for its key (<3>)
          not checked whether it agrees with its ticket and sources; `lexops reproduce` tells
          not checked whether a later release exists; `lexops history` tells
          not checked .DS_Store is hidden, so it is no asset and was not read
    "#]]);
    example.sh("rm -r fetched/.evidence");
    example.run(VERIFY).exits(0).says("not checked whether its host has locked it");

    let keys = Keys::new(TrustRoots::parse(&example.read("trust-roots.json")).unwrap());
    assert_eq!(
        verify::release(&example.path("fetched"), &keys).unwrap().tag.as_str(),
        example.tag()
    );
    let [manifest, signature] = ["json", "sig"]
        .map(|ending| example.read(&format!("fetched/index-alpha.manifest.{ending}")));
    assert_eq!(
        verify::manifest(&example.path("fetched"), &manifest, &signature, &keys)
            .unwrap()
            .files
            .len(),
        4
    );
    assert_eq!(
        verify::release(&example.path("fetched"), &keys.only([])).unwrap_err().code(),
        "KEY_UNTRUSTED"
    );
}

#[test]
fn a_flipped_bit_in_any_file_or_its_absence_is_refused_by_name() {
    let example = fetched();
    for has_evidence in [true, false] {
        let names = example.sh("cd fetched; find . -type f | cut -c3-");
        assert_eq!(names.lines().count(), 12 + 2 * usize::from(has_evidence));
        for name in names.lines() {
            let path = format!("fetched/{name}");
            let genuine = example.read(&path);
            let mut flipped = genuine.clone();
            flipped[genuine.len() / 2] ^= 1;
            example.write(&path, flipped);
            example.run(VERIFY).exits(1).says(name);
            fs_err::remove_file(example.path(&path)).unwrap();
            example.run(VERIFY).exits(1).says(name);
            example.write(&path, genuine);
        }
        example.write("fetched/extra.txt", "x");
        example.run(VERIFY).exits(1).says("extra.txt");
        example.sh("rm -rf fetched/extra.txt fetched/.evidence");
    }
}

#[test]
fn another_key_of_the_same_name_is_refused() {
    let (example, other) = (fetched(), Sandbox::new());
    other.ok("init");
    example.write("trust-roots.json", other.read("trust-roots.json"));
    example.fails(VERIFY, 1, "SIGNATURE_INVALID");
    example.fails(&format!("fetch {} --out second", example.tag()), 1, "SIGNATURE_INVALID");
    let history = example.run("history --publisher alpha --json").exits(1).json();
    assert_eq!(
        (history["releases"].as_array().unwrap().len(), &history["unverified"][0]["code"]),
        (0, &"SIGNATURE_INVALID".into())
    );
}

/// Changes the receipt and signs it again, as a faulty tool that holds the real key might.
fn resign_receipt(example: &Example, edit: impl FnOnce(&mut Value)) {
    const STEM: &str = "fetched/staging-cleanup-alpha";
    let mut receipt = read_json(example.path(&format!("{STEM}.json")));
    edit(&mut receipt);
    let bytes = format!("{receipt}\n");
    let mut manifest = read_json(example.path(&format!("{STEM}.manifest.json")));
    (manifest["files"][0]["size"], manifest["files"][0]["sha256"]) =
        (bytes.len().into(), sha256(&bytes).into());
    example.write(&format!("{STEM}.json"), bytes);
    example.write(&format!("{STEM}.manifest.json"), manifest.to_string());
    example.ok(&format!("artifact sign --manifest {STEM}.manifest.json"));
}

#[test]
fn signed_documents_must_also_agree_with_each_other() {
    let example = fetched();
    example.sh("rm -r fetched/.evidence");
    let genuine = read_json(example.path("fetched/staging-cleanup-alpha.json"));
    type Edit = fn(&mut Value);
    let edits: [(Edit, &str); 9] = [
        (
            |receipt| receipt["semantic_activation"] = false.into(),
            "sources.semantic_activation differs",
        ),
        (
            |receipt| receipt["corpus_commit"] = "f".repeat(40).into(),
            "sources.corpus_commit differs",
        ),
        (|receipt| receipt["generated_at"] = "2030-01-01T00:00:00Z".into(), "created_at differs"),
        (|receipt| receipt["release_tag"] = "v1".into(), "release_tag differs"),
        (
            |receipt| receipt["staging"]["index"]["name"] = "current/beta.json".into(),
            "a staged blob's name differs",
        ),
        (|receipt| receipt["staging"]["vectors"]["size"] = 1.into(), "size differs"),
        (
            |receipt| drop(receipt["public_assets"].as_array_mut().unwrap().remove(2)),
            "public_assets differs",
        ),
        (|receipt| receipt["previous_pointer"]["exists"] = true.into(), "previous_pointer must"),
        (|receipt| receipt["note"] = "x".into(), "unknown field `note`"),
    ];
    for (edit, words) in edits {
        resign_receipt(&example, |receipt| {
            *receipt = genuine.clone();
            edit(receipt);
        });
        example.run(&format!("{VERIFY} --json")).exits(1).at_gate("G9").says(words);
    }
}

#[test]
fn a_version_2_receipt_is_still_read() {
    let example = fetched();
    example.sh("rm -r fetched/.evidence");
    for stem in ["retrieval-benchmark", "staging-cleanup"] {
        let path = format!("fetched/{stem}-alpha.manifest.json");
        let mut manifest = read_json(example.path(&path));
        manifest["sources"].as_object_mut().unwrap().remove("runtime_guard_commit");
        example.write(&path, manifest.to_string());
        example.ok(&format!("artifact sign --manifest {path}"));
    }
    resign_receipt(&example, |receipt| {
        receipt["schema"] = "lex-staging-cleanup-receipt/2".into();
        receipt.as_object_mut().unwrap().remove("runtime_guard_commit");
        receipt["benchmark_manifest_sha256"] =
            sha256(example.read("fetched/retrieval-benchmark-alpha.manifest.json")).into();
        for asset in receipt["public_assets"].as_array_mut().unwrap() {
            let bytes = example.read(&format!("fetched/{}", asset["name"].as_str().unwrap()));
            (asset["size"], asset["sha256"]) = (bytes.len().into(), sha256(bytes).into());
        }
    });
    example.ok(VERIFY);
}

#[test]
fn fetch_names_no_file_until_all_are_verified_and_mends_its_own_folder() {
    let example = fetched();
    let fetch = |folder: &str| format!("fetch {} --out {folder}", example.tag());
    example.write("fetched/index-alpha.db", "cut");
    example.ok(&fetch("fetched --force"));
    example.ok(VERIFY);
    example.fails(&fetch("build"), 2, "FOLDER_IN_USE");
    example.write("mine/index-alpha.db", "my own build");
    example.fails(&fetch("mine"), 2, "FOLDER_IN_USE");
    assert_eq!(example.text("mine/index-alpha.db"), "my own build");
    let reproduce =
        format!("reproduce {} --out fetched --index fetched/index-alpha.db", example.tag());
    example.fails(&reproduce, 2, "USAGE").says("would replace it");
    example.fails("fetch v9 --out other", 1, "RELEASE_MISSING");

    example.write(".lexops/store/releases/example/corpus-alpha/1/index-alpha.vectors", [0; 1760]);
    example.fails(&fetch("second"), 1, "MISMATCH").says("index-alpha.vectors");
    assert_eq!(example.sh("ls -A second"), "");
}
