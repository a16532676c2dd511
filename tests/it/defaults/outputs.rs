//! No command destroys a file of the user's.

use super::{KEY, project, published};
use crate::support::{Example, Sandbox};

#[test]
fn fetch_leaves_a_users_own_folders_and_files_alone() {
    let sandbox = published(&["v1"]);
    for own in [".partial", ".evidence", ".lexops-fetch"] {
        sandbox.sh(&format!("rm -rf got; mkdir -p got/{own}; echo mine > got/tool.txt"));
        sandbox.fails("fetch v1 --out got", 2, "FOLDER_IN_USE").says("tool.txt");
        assert_eq!(sandbox.text("got/tool.txt"), "mine\n");
    }
    sandbox.sh("rm -r got; mkdir -p got/.partial; echo mine > got/.partial/lock; ln -s ../source.txt got/tool.txt");
    sandbox.fails("fetch v1 --out got", 2, "FOLDER_IN_USE");
    sandbox.ok("fetch v1 --out got --force");
    assert_eq!(
        [sandbox.text("got/.partial/lock"), sandbox.text("source.txt")],
        ["mine\n", "one\n"]
    );
}

#[test]
fn fetch_updates_what_it_wrote_and_keeps_what_was_edited() {
    let sandbox = published(&["v1", "v2", "v10"]);
    sandbox.ok("fetch v1 --out got");
    sandbox.ok("fetch v10 --out got");
    sandbox.ok("verify got --tag v10");

    sandbox.write("got/tool.txt", "own");
    for tag in ["v10", "v2"] {
        sandbox
            .fails(&format!("fetch {tag} --out got"), 2, "FOLDER_IN_USE")
            .says("tool.txt")
            .says("--force");
    }
    assert_eq!(sandbox.text("got/tool.txt"), "own");
    sandbox.ok("fetch v2 --out got --force");
    sandbox.sh("rm got/tool.txt");
    sandbox.ok("fetch v2 --out got");
    sandbox.ok("verify got --tag v2");
}

#[test]
fn reproduce_reports_a_tampered_folder_and_does_not_mend_it() {
    let sandbox = published(&["v1"]);
    let listing = || sandbox.sh("find got -type f | sort | xargs sha256sum");
    for tampering in [
        "echo x > got/tool.txt",
        "rm got/tool.txt",
        "echo >> got/.evidence/attestation.json",
        "rm -r got/.evidence; echo x > got/SHA256SUMS",
    ] {
        sandbox.sh("rm -rf got");
        sandbox.ok("reproduce v1 --out got");
        sandbox.ok("reproduce v1 --out got");
        sandbox.sh(tampering);
        let before = listing();
        assert!(!sandbox.run("reproduce v1 --out got").exits(1).stdout.contains("Reproduced"));
        assert_eq!(listing(), before, "{tampering}");
    }
}

#[test]
fn convert_replaces_only_parquet() {
    let sandbox = Sandbox::new();
    sandbox.write("a.jsonl", "{\"n\":1}\n");
    sandbox.write("schema.json", sandbox.run("dataset schema a.jsonl").stdout);
    sandbox.sh("cp a.jsonl b.jsonl; cp a.jsonl misnamed.parquet; ln a.jsonl linked.jsonl");
    let listing = || sandbox.sh("sha256sum *");
    let before = listing();
    for out in ["b.jsonl", "schema.json", "linked.jsonl"] {
        sandbox.fails(
            &format!("dataset convert a.jsonl --schema schema.json -o {out}"),
            2,
            "OUTPUT_OCCUPIED",
        );
    }
    for file in ["a.jsonl", "misnamed.parquet"] {
        sandbox
            .run_within("-c 0", &format!("dataset convert - --infer -o {file} < {file}"))
            .exits(2);
    }
    assert_eq!(listing(), before);

    for _ in 0..2 {
        sandbox.ok("dataset convert a.jsonl --infer -o any.name");
        sandbox.ok("dataset convert a.jsonl --infer");
    }
    // Another program's file is replaced only for whoever names it.
    sandbox.sh("sed -i 's/lexops version/others version/' a.parquet");
    sandbox.fails("dataset convert a.jsonl --infer", 2, "OUTPUT_OCCUPIED");
    sandbox.ok("dataset convert a.jsonl --infer -o a.parquet");
}

#[test]
fn each_output_flag_replaces_only_a_file_of_its_own_kind() {
    let example = Example::new();
    let manifest =
        "artifact manifest --root build --file index-alpha.db --key-id release-1 --code-commit 0";
    example.ok(&format!("{manifest} --manifest manifest.json"));
    example.sh("git -C repos/ops.git show fleet-status:status/index-queue.json > ticket.json");
    let lines = [
        "board export --out",
        "ticket build --out",
        "ticket seal ticket.json --out",
        "stage describe --db build/index-alpha.db --vectors build/index-alpha.vectors --out",
        &format!("{manifest} --manifest"),
        "artifact sign --manifest manifest.json --signature",
    ];
    for (at, line) in lines.into_iter().enumerate() {
        for precious in [KEY, "lexops.toml", "trust-roots.json"] {
            let before = example.read(precious);
            example.fails(&format!("{line} {precious}"), 2, "OUTPUT_OCCUPIED");
            assert_eq!(example.read(precious), before);
        }
        (0..2).for_each(|_| drop(example.ok(&format!("{line} output-{at}"))));
    }

    let sandbox = project();
    sandbox.write("board.html", "<!DOCTYPE html><title>Mine</title>");
    sandbox.fails("board export", 2, "OUTPUT_OCCUPIED");
}
