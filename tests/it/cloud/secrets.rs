//! No credential may reach any output, file or hook, however a service fails.

use std::sync::{Arc, Mutex};

use lexops_peers::{Entra, Fault, GitHub, Logged, github::LINK_SIGNATURE};
use serde_json::json;

use crate::support::{CloudFleet, Example, PUBLISH};

/// As a proxy does that quotes the request in its error page.
fn echo(request: &Logged, status: u16) -> Fault {
    let quoted = format!("{} {:?}", request.target, request.header("authorization"));
    let body = json!({ "message": quoted, "error": { "code": "Echo", "message": quoted } });
    Fault::Refuse { status, headers: Vec::new(), body: body.to_string() }
}

fn holds_nothing_secret(uses_sas: bool) {
    let Some(mut fleet) = CloudFleet::new() else { return };
    let sas = fleet.cloud.storage.sas("racwdl");
    if uses_sas {
        let url = format!("{}?{sas}", fleet.cloud.storage.url());
        fleet.set("LEXOPS_SAS_URL", url);
        fleet.set("LEXOPS_APP_ID", GitHub::APP_ID);
        fleet.set("LEXOPS_APP_KEY", GitHub::app_key());
    }
    fleet.set("GH_TOKEN", GitHub::ACTIONS_TOKEN);
    fleet.set("LEXOPS_ADMIN_TOKEN", GitHub::OWNER_TOKEN);
    for (name, value) in [("RUST_LOG", "trace"), ("RUST_BACKTRACE", "full"), ("GIT_TRACE", "1")] {
        fleet.set(name, value);
    }
    for name in ["GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY"] {
        let path = fleet.path(name);
        fleet.set(name, path.display());
    }
    fleet.configure("git", "");
    fleet.configure("network.attempts", "6");
    fleet.wrap_benchmark("env >> hook-environment; ps -eo args= | grep -E '^[^ ]*(git|lexops) ' >> hook-environment; benchmark");

    let mut shown = String::new();
    let mut run = |line: &str| {
        let ran = fleet.run(&format!("{line} --verbose --json"));
        shown += &(ran.stdout + &ran.stderr);
        ran.exit
    };
    // Each server refuses for good, then each kind of request fails once in each other way.
    for server in fleet.cloud.servers() {
        server.intercept(|request| Some(echo(request, 403)));
        run("doctor");
        server.heal();
    }
    for server in fleet.cloud.servers() {
        let tried = Arc::new(Mutex::new(Vec::new()));
        server.intercept(move |request| {
            let mut tried = tried.lock().unwrap();
            tried.push(request.method.clone());
            match tried.iter().filter(|method| **method == request.method).count() {
                1 => Some(echo(request, 500)),
                3 => Some(Fault::LoseReply),
                _ => None,
            }
        });
    }
    let fetch = format!("fetch {} --out fetched", fleet.tag());
    for line in [
        &Example::stage_line("alpha"),
        PUBLISH,
        &fetch,
        "cleanup --publisher alpha",
        "status",
        "effects list",
    ] {
        assert_eq!(run(line), Some(0), "{line}: {shown}");
    }
    assert!(shown.contains("[secret]") && shown.contains("/idtoken: 200"), "{shown}");
    assert!(shown.contains("DEBUG hyper_util::"), "the libraries' events are not shown: {shown}");
    fleet.write("shown", shown);

    let signature = sas.rsplit_once("sig=").unwrap().1;
    let mut secrets = fleet.cloud.entra.state().issued.clone();
    secrets.extend(fleet.cloud.github.state().installation_tokens.keys().cloned());
    secrets.extend(
        url::form_urlencoded::parse(signature.as_bytes()).map(|(decoded, _)| decoded.into()),
    );
    secrets.extend(GitHub::app_key().lines().nth(3).map(str::to_owned));
    let fixed = [
        signature,
        GitHub::ACTIONS_TOKEN,
        GitHub::OWNER_TOKEN,
        Entra::RUNNER_TOKEN,
        LINK_SIGNATURE,
    ];
    let mut grep = fleet.program("grep");
    grep.args(["-rFl", ".."]);
    for secret in secrets.iter().map(String::as_str).chain(fixed) {
        grep.args(["-e", secret]);
    }
    assert!(fleet.text("hook-environment").contains("PATH="));
    assert!(fleet.path(".lexops/state/effects.sqlite").exists());
    fleet.output(&mut grep).exits(1);
}

#[test]
fn tokens_reach_no_output_ledger_or_hook() {
    holds_nothing_secret(false);
}

#[test]
fn a_sas_signature_and_an_apps_key_do_not_either() {
    holds_nothing_secret(true);
}
