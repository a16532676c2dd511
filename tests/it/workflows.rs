//! `workflows write` and `workflows check`. `pages` runs what they generate.

use expect_test::expect;
use serde_json::json;

use crate::support::{Example, ROOT, Sandbox, shared, text, utf16, yaml};

const RELEASE: &str = ".github/workflows/release.yml";
const INDEX: &str = ".github/workflows/publish-prebuilt-index.yml";
const NIGHTLY: &str = ".github/workflows/nightly-fleet.yml";

/// GitHub has had this key since May 2026, and actionlint 1.7.12 is older.
const NEWER_KEY: &str = r#"unexpected key "queue" for "concurrency""#;

fn tool() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.ok("init --github me/tool");
    sandbox
}

#[test]
fn the_committed_workflows_and_reference_are_current() {
    let sandbox = Sandbox::new();
    for project in ["lex", "self"] {
        let stale = sandbox.run(&format!("-C {ROOT}/manifests/{project} workflows check"));
        assert_eq!(stale.exit, Some(0), "run scripts/generate: {}", stale.stderr);
    }
    let is_current = sandbox.run("reference").stdout == include_str!("../../docs/reference.md");
    assert!(is_current, "docs/reference.md is stale; run scripts/generate");
    let is_current = sandbox.run("errors").stdout == include_str!("../../docs/errors.md");
    assert!(is_current, "docs/errors.md is stale; run scripts/generate");
}

#[test]
fn every_workflow_passes_actionlint_and_zizmor() {
    let Some(checkers) = shared::installed("checkers/bin") else { return };
    let (sandbox, example, tool) = (Sandbox::new(), Example::new(), tool());
    let keep = |from: &Sandbox, file: &str, name: &str| {
        from.ok("workflows write");
        sandbox.write(&format!(".github/workflows/{name}.yml"), from.read(file));
    };
    keep(&example, INDEX, "embedded");
    keep(&tool, RELEASE, "plain");
    example.configure("nightly.fan_out", "true");
    example.configure("workflows.nightly.secrets", r#"["PUBLISHER_KEY"]"#);
    keep(&example, NIGHTLY, "fan-out");
    keep(&example, ".github/corpus/fleet-ingest.yml", "ingest");
    let lex: toml::Table = include_str!("../../manifests/lex/lexops.toml").parse().unwrap();
    ["signing", "blobs"].iter().for_each(|key| tool.configure(key, &lex[*key].to_string()));
    tool.configure("workflows.token_secret", r#""RELEASE_TOKEN""#);
    tool.configure(
        "workflows.install.run",
        r#"["sudo", "install", "vendor/lexops", "/usr/local/bin"]"#,
    );
    keep(&tool, RELEASE, "azure");
    tool.configure("channels.expiry_days", "30");
    keep(&tool, ".github/workflows/renew-channels.yml", "renewal");
    tool.configure(
        "workflows.staged.setup",
        r#"[{ run = ["pip", "install", "-r", "checks.txt"] }]"#,
    );
    keep(&tool, ".github/workflows/publish-staged.yml", "staged");
    tool.configure("signing.key_vault", "");
    tool.configure("signing.key", r#""awskms:///alias/release""#);
    for section in ["releases", "blobs"] {
        for project in [&tool, &*example] {
            project.configure(section, r#"{ kind = "s3", url = "s3://acme/tool" }"#);
        }
    }
    keep(&tool, RELEASE, "s3");
    keep(&tool, ".github/workflows/renew-channels.yml", "s3-renewal");
    keep(&tool, ".github/workflows/publish-staged.yml", "s3-staged");
    keep(&example, INDEX, "s3-index");
    keep(&example, NIGHTLY, "s3-night");

    sandbox.sh(&format!(
        "cp {ROOT}/.github/workflows/* {ROOT}/manifests/lex/.github/workflows/* .github/workflows; cp {ROOT}/action.yml .
         git init -q; PATH=$PATH:{}; actionlint -ignore '{NEWER_KEY}'; zizmor --offline --persona=auditor --strict-collection .",
        checkers.display()
    ));
    assert_eq!(sandbox.sh("ls .github/workflows | wc -l"), "18");
}

#[test]
fn lexs_workflow_keeps_its_inputs_environment_and_turns() {
    let workflow = yaml(&fs_err::read_to_string(format!("{ROOT}/manifests/lex/{INDEX}")).unwrap());
    let inputs = workflow["on"]["workflow_dispatch"]["inputs"].as_object().unwrap();
    let mut names = Vec::from_iter(inputs.keys().map(String::as_str));
    names.sort();
    assert_eq!(
        names.join(" "),
        "index_etag index_sha256 index_size publisher queue_commit staging_prefix vectors_etag vectors_sha256 vectors_size workflow_commit"
    );
    assert_eq!(
        workflow["concurrency"],
        json!({ "group": "publish-prebuilt-${{ inputs.publisher }}", "cancel-in-progress": false, "queue": "max" })
    );
    assert_eq!(workflow["permissions"], json!({}));
    for job in ["publish", "cleanup"].map(|name| &workflow["jobs"][name]) {
        assert_eq!(job["environment"], "production");
        assert_eq!(job["permissions"], json!({ "contents": "read", "id-token": "write" }));
        assert!(job.to_string().contains("secrets.LEX_OPS_TOKEN"));
    }
    let cleanup = &workflow["jobs"]["cleanup"];
    assert!(cleanup["needs"] == "publish" && !cleanup.to_string().contains("AZURE_KEY"));
}

#[test]
fn lexs_night_starts_at_02_17_is_never_cancelled_and_cannot_sign() {
    let read = |file: &str| fs_err::read_to_string(format!("{ROOT}/manifests/lex/{file}")).unwrap();
    assert_eq!(yaml(&read(NIGHTLY))["on"]["schedule"], json!([{ "cron": "17 2 * * *" }]));
    for file in [NIGHTLY, ".github/workflows/migrate-fleet.yml"] {
        let workflow = yaml(&read(file));
        let turns =
            json!({ "group": "nightly-fleet", "cancel-in-progress": false, "queue": "max" });
        assert_eq!(workflow["concurrency"], turns);
        for credential in ["id-token", "AZURE_CLIENT", "AZURE_KEY", "SIGNING_KEY"] {
            assert!(!workflow.to_string().contains(credential), "{file} has {credential}");
        }
    }
}

#[test]
fn drift_in_the_file_or_the_configuration_is_shown_and_mended() {
    let tool = tool();
    let genuine = tool.text(RELEASE);
    for saved in [genuine.replace('\n', "\r\n").into_bytes(), utf16(&genuine)] {
        tool.write(RELEASE, saved);
        tool.ok("workflows check");
    }
    tool.write(RELEASE, genuine.replace("permissions: {}", "permissions: write-all"));
    tool.fails("workflows check", 1, "WORKFLOW_STALE").complains(expect![[r#"
        error: .github/workflows/release.yml differs from line 8:
          expected  permissions: {}
          found     permissions: write-all
        changed: nothing
        hint: lexops workflows write
    "#]]);
    tool.ok("workflows write");
    assert_eq!(tool.text(RELEASE), genuine);
    tool.write(RELEASE, genuine + "  more: {}\n");
    tool.fails("workflows check", 1, "WORKFLOW_STALE").says("the end of the file");
    tool.sh(&format!("rm {RELEASE}"));
    tool.fails("workflows check", 1, "WORKFLOW_STALE").says("is missing");
    assert_eq!(tool.ok("init --github me/tool")["created"], json!([RELEASE]));

    tool.configure("workflows.release", "");
    tool.fails("workflows check", 1, "WORKFLOW_STALE").says("no longer asked for");
    assert_eq!(tool.ok("workflows write")["workflows"][0]["state"], "removed");
    tool.fails("workflows write", 2, "CONFIG_INVALID").says("[workflows.release]");

    let example = Example::new();
    example.ok("workflows write");
    example.write("publishers.json", example.text("publishers.json").replacen("true", "false", 1));
    example.fails("workflows check", 1, "WORKFLOW_STALE").says(r#"options: ["beta"]"#);
}

#[test]
fn somebody_elses_workflow_is_replaced_only_by_force() {
    let sandbox = Sandbox::new();
    sandbox.write(RELEASE, "name: mine\n");
    sandbox.run("init --github me/tool").exits(0).says("Kept your");
    sandbox.fails("workflows write", 2, "WORKFLOW_FOREIGN");
    assert_eq!(sandbox.text(RELEASE), "name: mine\n");
    sandbox.ok("workflows write --force");
    sandbox.ok("workflows check");
}

#[test]
fn a_workflow_can_have_another_file_and_one_that_it_replaces_is_noticed() {
    let example = Example::new();
    example.ok("workflows write");
    example.write(".github/workflows/nightly.yml", "name: 'Nightly-Fleet' # the scripts\r\n");
    example.write(
        ".github/workflows/tests.yml",
        "name: tests\njobs:\n  a:\n    name: nightly-fleet\n",
    );
    example.run("workflows write").exits(0).says("nightly.yml is named Nightly-Fleet");
    example.fails("workflows check", 1, "WORKFLOW_DUPLICATE").complains(expect![[r#"
        error: .github/workflows/nightly.yml is named Nightly-Fleet, as .github/workflows/nightly-fleet.yml is
        changed: nothing
        hint: delete it if the generated workflow replaces it, and otherwise give it another name
    "#]]);

    example.configure("workflows.files.nightly", r#""nightly.yml""#);
    example.fails("workflows write", 2, "WORKFLOW_FOREIGN");
    example.ok("workflows write --force");
    example.ok("workflows check");
    assert!(!example.path(NIGHTLY).exists());
    assert_eq!(yaml(&example.text(".github/workflows/nightly.yml"))["name"], "nightly");

    for file in ["../night.yml", "night", "Release.yaml"] {
        example.configure("workflows.files.nightly", &json!(file).to_string());
        example.fails("workflows write", 2, "CONFIG_INVALID").says("`workflows.files`");
    }
}

#[test]
fn lexs_evaluation_keeps_its_file_and_logs_in_to_the_configured_cloud() {
    let lex = Sandbox::new();
    lex.sh(&format!("cp {ROOT}/manifests/lex/*.* ."));
    lex.configure("azure.authority", r#""https://login.microsoftonline.us""#);
    lex.configure("deploy.management_url", r#""https://management.usgovcloudapi.net/""#);
    lex.ok("workflows write");
    let workflow = yaml(&lex.text(".github/workflows/publish-assistant-evaluation.yml"));
    assert_eq!(workflow["concurrency"]["queue"], "max");
    let steps = workflow["jobs"]["prepare"]["steps"].as_array().unwrap();
    let at = steps.iter().position(|step| step["with"]["audience"].is_string()).unwrap();
    assert_eq!(steps[at]["with"]["audience"], "api://AzureADTokenExchangeUSGov");
    assert_eq!(steps[at]["with"]["environment"], "AzureUSGovernment");
    assert_eq!(steps[at + 1]["env"]["SCOPE"], "https://management.usgovcloudapi.net/.default");
}

#[test]
fn a_windows_checkout_gives_no_template_and_no_script_crlf() {
    let sandbox = Sandbox::new();
    sandbox.write("lexops.toml", "version = 1\n[lanes.lane.a]\ncommand = ['build']\n");
    sandbox.ok("workflows write");
    sandbox
        .sh(&format!("mkdir own; cd {ROOT}; cp -R .gitattributes manifests scripts $OLDPWD/own"));
    sandbox.sh("git init -q; git add .; git commit -qm all; git -c core.autocrlf=true clone -q . ../windows");
    let has_crlf = |path: &str| {
        sandbox.sh(&format!(
            "cd ../windows; ls {path} >/dev/null; grep -rl \"$(printf '\\r')\" {path} || true"
        ))
    };
    assert_eq!(has_crlf("lexops.toml"), "lexops.toml");
    assert_eq!(has_crlf("own tools/lanes/run-lane.sh"), "");
}

#[test]
fn text_from_the_configuration_stays_text() {
    let tool = tool();
    let words = ["a b", "$(touch ran)", "it's", "\"#: {x}\\", "<<key>>", "", "*", "é"];
    let run = [&["printf", "[%s]"][..], &words].concat();
    tool.configure("workflows.release.build", &format!("[{{ run = {} }}]", json!(run)));
    tool.configure("workflows.release.environment", &json!(words[3]).to_string());
    tool.ok("workflows write");
    let jobs = &yaml(&tool.text(RELEASE))["jobs"];
    assert_eq!(jobs["publish"]["environment"], words[3]);
    assert_eq!(
        tool.sh(text(&jobs["build"]["steps"][1]["run"])),
        words.map(|it| format!("[{it}]")).concat()
    );

    let (config, written) = (tool.read("lexops.toml"), tool.read(RELEASE));
    for (key, value, words) in [
        ("runner", r#""${{ secrets.X }}""#, "GitHub would evaluate"),
        ("release.tags", r#"["v*\n  evil: 1"]"#, "control character"),
        ("token_secret", r#""A }} x""#, "not the name of a secret"),
        ("install", r#"{ uses = "me/lexops@main" }"#, "all 40 digits"),
        ("install", r#"{ uses = "./", run = ["x"] }"#, "either `run`"),
        ("release.build", "[]", "at least one step"),
        ("subfolder", r#""elsewhere""#, "but lexops.toml is in"),
    ] {
        tool.write("lexops.toml", &config);
        tool.configure(&format!("workflows.{key}"), value);
        tool.fails("workflows write", 2, "CONFIG_INVALID").says(words);
    }
    assert_eq!(tool.read(RELEASE), written);
    Sandbox::new().fails("init --github me/tool --action me/lexops@v1", 2, "USAGE");
}

#[test]
fn a_project_in_a_subfolder_writes_at_the_root_and_leaves_anothers_workflow() {
    let example = Example::new();
    example.ok("workflows write");
    example.sh("git init -q; mkdir tool");
    example
        .run("-C tool init --github me/tool")
        .exits(0)
        .says(r#"`workflows.subfolder` to "tool""#);
    example.replace("tool/lexops.toml", "[workflows]", "[workflows]\nsubfolder = 'tool'");
    example.ok("-C tool workflows write");
    assert!(example.text(RELEASE).contains(r#"working-directory: "tool""#));
    for line in ["workflows write", "workflows check", "-C tool workflows check"] {
        example.ok(line);
    }
}
