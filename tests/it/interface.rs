//! What every command has in common: JSON, exit codes, progress, and errors for bad files.

use std::path::Path;

use expect_test::expect;
use serde_json::{Value, json};

use crate::support::{Example, PUBLISH, Sandbox, read_json, shared, text, utf16};

/// Every leaf command, as `--help` lists them.
fn commands(sandbox: &Sandbox, parent: &str) -> Vec<String> {
    let help = sandbox.run(&format!("{parent} --help")).exits(0).stdout;
    let first_group = if parent.is_empty() { "Publish releases:\n" } else { "Commands:\n" };
    let Some((_, listed)) = help.split_once(first_group) else {
        return vec![parent.trim().to_owned()];
    };
    let names = listed.lines().take_while(|line| !line.to_lowercase().ends_with("options:"));
    let names = names.filter(|line| line.starts_with("  ") && !line.starts_with("   "));
    let names =
        names.filter_map(|line| line.split_whitespace().next()).filter(|&name| name != "help");
    names.flat_map(|name| commands(sandbox, &format!("{parent} {name}"))).collect()
}

#[test]
fn every_command_answers_with_one_json_object_when_misused_too() {
    let sandbox = Sandbox::new();
    let all = commands(&sandbox, "");
    assert!(all.len() >= 28, "{all:?}");
    for command in all {
        let error =
            sandbox.fails(&format!("{command} --no-such-flag"), 2, "USAGE").json()["error"].clone();
        assert!(error["message"].is_string() && error.get("hint").is_some(), "{error}");
        if !matches!(
            command.as_str(),
            "init" | "rehearse" | "dataset schema" | "key generate" | "lanes status"
        ) {
            let ran = sandbox.run(&format!("{command} --json"));
            assert!(
                matches!(ran.exit, Some(1 | 2)) && ran.json()["error"]["code"].is_string(),
                "{command}"
            );
        }
    }
}

#[test]
fn dataset_schema_with_no_file_answers_with_the_default_columns() {
    let default = Path::new(env!("CARGO_MANIFEST_DIR")).join("manifests/provisions.columns.json");
    assert_eq!(Sandbox::new().ok("dataset schema"), read_json(&default));
}

#[test]
fn rehearse_runs_the_main_job_whatever_the_environment_holds() {
    let mut sandbox = Sandbox::new();
    sandbox.env.extend(
        [("QUEUE_COMMIT", "nonsense"), ("LEXOPS_SIGNING_KEY", "nonsense")]
            .map(|(name, value)| (name.into(), value.into())),
    );
    sandbox
        .run("rehearse --quarantine")
        .exits(0)
        .says("$ lexops cleanup --publisher beta")
        .says("(quarantined)");
    assert_eq!(sandbox.sh("ls -A . ..").replace('\n', " "), ".:  ..: project");
    let rehearsed = sandbox.ok("rehearse fleet");
    let history = sandbox.ok("-C fleet/build history --publisher beta");
    assert_eq!(
        history["releases"][0]["manifest_sha256"],
        rehearsed["releases"][1]["manifest_sha256"]
    );
}

#[test]
fn status_leads_from_a_ticket_to_a_clean_release() {
    let example = Example::new();
    example.run("status").exits(0).prints(expect![[r#"
        alpha
          current   nothing yet
          waiting   ticket <1>
          next      lexops ticket checkout --publisher alpha
        beta
          current   nothing yet
          waiting   ticket <1>
          next      lexops ticket checkout --publisher beta
    "#]]);
    example.stage("alpha");
    let next = || example.ok("status")["publishers"][0]["next"].clone();
    for expected in ["lexops publish index", "lexops cleanup"] {
        let command = text(&next()).to_owned();
        assert!(command.starts_with(expected), "{command}");
        example.ok(command.trim_start_matches("lexops "));
    }
    assert_eq!(next(), Value::Null);
}

#[test]
fn a_truncated_oversized_deep_or_foreign_file_gets_a_clear_error() {
    let example = Example::new();
    example.ok("ticket build --out ticket.json");
    let readers = [
        "ticket verify odd",
        "ticket seal odd",
        "verify build --trust-roots odd",
        "artifact sign --manifest odd",
        "stamp verify --db build/index-alpha.db --corpus-manifest odd",
    ];
    for (bytes, words) in [
        (example.read("ticket.json")[..200].to_vec(), "truncated"),
        (Vec::new(), "it is empty"),
        ("[".repeat(100_000).into(), "nested more than 64 levels"),
        (br#"{"a":1,"a":2}"#.to_vec(), "the key `a` is repeated"),
        (example.read("publishers.json"), "it is not a"),
        (example.read("build/index-alpha.db"), "it is not"),
    ] {
        example.write("odd", bytes);
        readers.iter().for_each(|line| drop(example.run(line).exits(1).says("odd: ").says(words)));
    }
    fs_err::File::create(example.path("odd")).unwrap().set_len(1 << 40).unwrap();
    readers.iter().for_each(|line| drop(example.run(line).exits(1).says("larger than the limit")));
    example.fails("verify build", 1, "NOT_A_RELEASE");
    example.fails("ticket verify build", 2, "FILE_UNUSABLE");
}

#[test]
fn configuration_is_read_as_people_save_it_and_its_faults_are_named() {
    let example = Example::new();
    let (config, status) = (example.text("lexops.toml"), example.ok("status"));
    for name in ["lexops.toml", "publishers.json"] {
        example.write(name, utf16(&example.text(name)));
    }
    assert_eq!(example.ok("status"), status);

    for (from, to, words) in [
        ("[signing]", "[singing]", "unknown field `singing`"),
        ("version = 1", "version = 2", "reads version 1"),
        ("[publishers.beta]", "[publishers.betta]", "[publishers.betta]"),
        ("\"example/ops\"", "\"ops\"", "OWNER/REPO"),
        ("repos/{name}.git", "https://me:token@127.0.0.1/{name}", "may not hold a credential"),
    ] {
        assert!(config.contains(from));
        example.write("lexops.toml", config.replace(from, to));
        example.fails("status", 2, "CONFIG_INVALID").says(words);
    }
    example.sh("rm lexops.toml");
    example.fails("status", 2, "CONFIG_MISSING");
}

#[test]
fn a_terminal_gets_bars_and_colour_and_a_pipe_gets_neither() {
    if !cfg!(target_os = "linux") {
        return shared::skip(shared::Need::Peer, "this needs util-linux's `script`").unwrap_or(());
    }
    let example = Example::with("--index-mib 4");
    let on_terminal = |variables: &str, line: &str| {
        example.sh(&format!("TERM=xterm {variables} script -qec 'stty cols 120 rows 24; {} {line}' /dev/null || true", env!("CARGO_BIN_EXE_lexops")))
    };
    let drawn = on_terminal("", &Example::stage_line("alpha"));
    assert!(drawn.contains("MiB") && drawn.contains('━'), "{drawn}");
    assert!(on_terminal("", "fetch v9 --out x").contains("\x1b[31m"));
    assert!(!on_terminal("NO_COLOR=1", "fetch v9 --out x").contains("\x1b[31m"));
    let piped = example.run(PUBLISH).exits(0);
    assert!(
        !piped.stderr.contains(['\x1b', '\r']) && piped.stderr.contains("uploaded index-alpha.db")
    );
}

#[test]
fn github_actions_gets_outputs_and_a_summary_in_which_text_stays_text() {
    let mut example = Example::staged();
    example.env.extend(
        [
            ("GITHUB_ACTIONS", "true"),
            ("GITHUB_OUTPUT", "outputs"),
            ("GITHUB_STEP_SUMMARY", "summary"),
        ]
        .map(|(name, value)| (name.into(), value.into())),
    );
    example.wrap_benchmark(r"printf '```\n::add-mask::x\n\033[2J##[error]x\n'; exit 1");
    example.run(PUBLISH).exits(1);
    let summary = example.text("summary");
    assert!(summary.starts_with("``````text\n") && summary.ends_with("\n``````\n"), "{summary}");
    assert!(
        !summary.contains("\n::") && !summary.contains(['\x1b']) && !summary.contains("##["),
        "{summary}"
    );

    example.wrap_benchmark("benchmark");
    let published = example.ok(PUBLISH);
    let outputs = example.text("outputs");
    for line in [
        "error_code=HOOK_FAILED".to_owned(),
        format!("tag={}", example.tag()),
        format!("manifest_sha256={}", text(&published["manifest_sha256"])),
    ] {
        assert!(outputs.lines().any(|found| found == line), "{outputs}");
    }
}

fn schemas() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/schemas"))
}

#[test]
fn the_committed_schemas_are_current() {
    let sandbox = Sandbox::new();
    sandbox.ok("schemas --out fresh");
    let stale = sandbox.sh(&format!("diff -rq fresh {} || true", schemas().display()));
    assert_eq!(stale, "", "run scripts/generate");
}

#[track_caller]
fn assert_fits(schema: &str, document: &Value) {
    let validator =
        jsonschema::validator_for(&read_json(schemas().join(format!("{schema}.schema.json"))))
            .unwrap();
    assert_eq!(validator.validate(document).map_err(|error| error.to_string()), Ok(()), "{schema}");
    assert!(!validator.is_valid(&json!({ "schema": "other/1" })), "{schema} accepts anything");
}

#[test]
fn what_lexops_writes_fits_its_schemas() {
    let example = Example::staged();
    example.stop_before("patch", PUBLISH);
    assert_fits("claim", &example.claim());
    let release = text(&example.ok(PUBLISH)["url"]).to_owned();
    for (schema, name) in [
        ("manifest", "index-alpha.manifest"),
        ("receipt", "staging-cleanup-alpha"),
        ("benchmark-report", "retrieval-benchmark-alpha"),
    ] {
        assert_fits(schema, &read_json(format!("{release}/{name}.json")));
    }
    assert_fits("pointer", &example.ok("pointer show --publisher alpha")["pointer"]);
    assert_fits("publishers", &read_json(example.path("publishers.json")));
    for config in
        [example.text("lexops.toml").as_str(), include_str!("../../manifests/lex/lexops.toml")]
    {
        assert_fits("lexops-toml", &toml::from_str(config).unwrap());
    }
}

#[test]
fn lexs_real_documents_fit_the_schemas() {
    let Some(data) = shared::data("lex") else { return };
    for (schema, path) in [
        ("ticket", "tickets/queue2-21aed8e69c7b.json"),
        ("corpus-manifest", "eu/manifest.committed.json"),
        ("generation", "eu/generation.json"),
        ("trust-roots", "trust/trusted-artifact-roots.json"),
        ("model-manifest", "model/model-manifest.json"),
        ("manifest", "tiny-index/eu-eurlex/release/index-eu-eurlex.manifest.json"),
        ("benchmark-report", "tiny-index/eu-eurlex/release/retrieval-benchmark-eu-eurlex.json"),
    ] {
        assert_fits(schema, &read_json(data.join(path)));
    }
}
