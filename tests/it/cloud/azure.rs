//! The traps of Blob Storage, Key Vault and Entra.

use lexops_peers::{Entra, Fault, Vault};
use serde_json::json;

use crate::support::{CloudFleet, Example, PUBLISH, deployed::Deployed};

#[test]
fn a_conditional_write_whose_reply_is_lost_is_not_taken_for_a_conflict() {
    let Some(fleet) = CloudFleet::new() else { return };
    let storage = &fleet.cloud.storage.server;
    storage.fail("PUT comp=blocklist", 1, Fault::LoseReply);
    storage.fail("PUT publication-runs", 2, Fault::LoseReply);
    storage.fail("PUT current", 1, Fault::LoseReply);
    storage.fail("DELETE staging", 1, Fault::LoseReply);
    fleet.stage("alpha");
    fleet.ok(PUBLISH);
    fleet.ok("cleanup --publisher alpha");
    fleet.assert_finished();
    let sent = ["PUT comp=blocklist", "PUT current", "DELETE staging"];
    assert_eq!(sent.map(|pattern| storage.requests(pattern).len()), [2, 1, 2]);
    let log = storage.log();
    let mut writes = log
        .iter()
        .filter(|it| !["GET", "HEAD"].contains(&&*it.method) && !it.matches("PUT blockid="));
    assert!(writes.all(|it| it.header("if-match").or(it.header("if-none-match")).is_some()));
}

#[test]
fn the_sdk_repeats_nothing_by_itself() {
    let Some(fleet) = CloudFleet::staged() else { return };
    let storage = &fleet.cloud.storage.server;
    storage.fail("PUT publication-runs", u32::MAX, Fault::status(502));
    fleet.fails(PUBLISH, 5, "SERVICE_UNAVAILABLE");
    let methods: Vec<_> =
        storage.requests("* publication-runs%2Falpha%2F").into_iter().map(|it| it.method).collect();
    assert_eq!(methods.join(" ").matches("GET PUT").count(), 3);
    assert_eq!(storage.requests("PUT publication-runs").len(), 3);
}

#[test]
fn a_lease_is_not_a_lost_swap() {
    let Some(fleet) = CloudFleet::staged() else { return };
    fleet.ok(PUBLISH);
    let lease = [("x-ms-lease-action", "acquire"), ("x-ms-lease-duration", "-1")];
    let blob = format!("/{}?comp=lease", fleet.staged_blob("index-alpha.db"));
    assert_eq!(fleet.cloud.storage.direct("PUT", &blob, &lease, "").0, 201);
    fleet.fails("cleanup --publisher alpha", 5, "SERVICE_DENIED").says("break that lease");
}

#[test]
fn a_missing_container_is_not_a_missing_pointer() {
    let Some(fleet) = CloudFleet::new() else { return };
    fleet.configure("blobs.container", r#""other""#);
    fleet.fails("pointer show", 5, "SERVICE_DENIED").says("ContainerNotFound");
}

#[test]
fn blocks_that_another_tool_left_behind_do_not_stop_an_upload() {
    let Some(fleet) = CloudFleet::new() else { return };
    for (name, id) in [("index-alpha.db", "MDAwMDAx"), ("index-alpha.vectors", &"QUFB".repeat(16))]
    {
        let block = format!("/{}?comp=block&blockid={id}", fleet.staged_blob(name));
        assert_eq!(fleet.cloud.storage.direct("PUT", &block, &[], "left behind").0, 201);
    }
    fleet.stage("alpha");
    fleet.ok("stage verify --publisher alpha");
}

#[test]
fn metadata_is_mended_with_no_new_upload() {
    let Some(fleet) = CloudFleet::staged() else { return };
    let blob = format!("/{}?comp=metadata", fleet.staged_blob("index-alpha.db"));
    assert_eq!(
        fleet.cloud.storage.direct("PUT", &blob, &[("x-ms-meta-Owner", "someone")], "").0,
        200
    );
    fleet.run("stage verify --publisher alpha").exits(1);
    fleet.ok("stage repair --publisher alpha");
    assert!(fleet.cloud.storage.server.requests("PUT blockid=").is_empty());
    fleet.ok(PUBLISH);
}

#[test]
fn a_key_that_is_unfit_or_not_the_pinned_one_signs_nothing() {
    let Some(fleet) = CloudFleet::staged() else { return };
    let vault = &fleet.cloud.vault;
    for (attributes, words) in [
        (json!({ "enabled": true, "exportable": true }), "exportable"),
        (json!({ "enabled": false }), "disabled"),
        (json!({ "enabled": true, "exp": 1_700_000_000 }), "validity"),
    ] {
        vault.state().attributes = attributes;
        fleet.fails(PUBLISH, 1, "KEY_UNFIT").says("G2").says(words);
    }
    vault.state().attributes = json!({ "enabled": true, "exportable": false });
    vault.state().ignores_version = true;
    fleet.fails(PUBLISH, 1, "MISMATCH").says("the key that answered");
    vault.state().ignores_version = false;
    fleet.configure("signing.key_vault.version", &json!("f".repeat(32)).to_string());
    fleet.fails(PUBLISH, 1, "MISMATCH").says("fingerprint");
    fleet.configure("signing.key_vault.version", &json!("0".repeat(32)).to_string());
    fleet.fails(PUBLISH, 5, "SERVICE_DENIED").says("KeyNotFound");
    fleet.configure("signing.key_vault.version", r#""""#);
    fleet.fails(PUBLISH, 2, "CONFIG_INVALID").says("32 hexadecimal digits");
    assert!(vault.state().signatures.is_empty());

    fleet.configure("signing.key_vault.version", &json!(Vault::VERSION).to_string());
    vault.server.fail("POST /sign", 2, Fault::status(429));
    fleet.ok(PUBLISH);
    assert_eq!(vault.state().signatures.len(), 3);
}

#[test]
fn a_login_that_cannot_work_says_why() {
    let Some(mut fleet) = CloudFleet::new() else { return };
    fleet.cloud.entra.state().federated_subject = "repo:Example/ops:environment:production".into();
    fleet
        .fails("pointer show", 5, "SERVICE_DENIED")
        .says("AADSTS700213")
        .says("federated credential");
    fleet.set("AZURE_CLIENT_ID", "");
    fleet.fails("pointer show", 2, "CONFIG_INVALID").says("AZURE_CLIENT_ID");

    fleet.cloud.clear_logs();
    fleet.set("ACTIONS_ID_TOKEN_REQUEST_URL", "");
    fleet.fails("pointer show", 2, "LOGIN_MISSING").says("id-token: write");
    fleet.configure("azure.login", "");
    fleet.fails("pointer show", 2, "LOGIN_MISSING").says("az login");
    fleet.set("AZURE_INDEX_STORAGE_ACCOUNT", "elsewhere.invalid/x");
    fleet.fails("pointer show", 2, "CONFIG_INVALID").says("bare name");
    assert!(
        fleet.cloud.servers().iter().all(|server| server.log().is_empty()),
        "something was probed"
    );
}

#[test]
fn a_builder_stages_with_az_login() {
    let Some(mut fleet) = CloudFleet::new() else { return };
    let token = json!({
        "accessToken": fleet.cloud.entra.token("https://storage.azure.com"),
        "expires_on": jiff::Timestamp::now().as_second() + 3600,
        "tokenType": "Bearer",
    });
    let az = |script: &str| {
        fleet.write("../bin/az", format!("#!/bin/sh\n{script}\n"));
        fleet.sh("chmod +x ../bin/az");
    };
    az(&format!(
        "[ -e $HOME/logged-in ] || {{ echo 'Please run az login.' >&2; exit 1; }}
         echo \"$* $GH_TOKEN\" > $HOME/asked; echo '{token}'"
    ));
    let path = format!("{}:{}", fleet.path("../bin").display(), std::env::var("PATH").unwrap());
    fleet.set("PATH", path);
    fleet.set("LEXOPS_AZURE_LOGIN", "cli");
    fleet.fails(&Example::stage_line("alpha"), 5, "SERVICE_DENIED").says("run `az login`");
    fleet.write("../logged-in", "");
    fleet.stage("alpha");
    let asked = fleet.text("../asked");
    assert!(asked.contains(Entra::TENANT) && !asked.contains("ghp_"), "{asked}");
    assert!(fleet.cloud.entra.server.log().is_empty());
}

#[test]
fn a_builder_stages_with_a_sas_url() {
    let Some(mut fleet) = CloudFleet::new() else { return };
    let (url, line) = (fleet.cloud.storage.url(), Example::stage_line("alpha"));
    let [reading, writing] =
        ["rl", "racwl"].map(|permissions| fleet.cloud.storage.sas(permissions));
    for (given, exit, words) in [
        (format!("{url}?sv=2020-08-04"), 2, "quote it"),
        (format!("{url}-other?{writing}"), 2, "the configured container is"),
        (format!("{url}?{reading}"), 5, "allow read, list and write"),
        (format!("\"{url}?{writing}\"\r\n"), 0, "Staged ticket"),
    ] {
        fleet.set("LEXOPS_SAS_URL", given);
        fleet.run(&line).exits(exit).says(words);
    }
    assert!(fleet.cloud.entra.server.log().is_empty());
}

#[test]
fn az_is_asked_once_for_all_of_a_runs_requests() {
    let Some(mut fleet) = CloudFleet::new() else { return };
    Deployed::on(&fleet);
    let token = json!({
        "accessToken": fleet.cloud.entra.token(fleet.cloud.arm.server.url()),
        "expires_on": jiff::Timestamp::now().as_second() + 3600,
        "tokenType": "Bearer",
    });
    fleet.write("../bin/az", format!("#!/bin/sh\necho asked >>$HOME/asked; echo '{token}'\n"));
    fleet.sh("chmod +x ../bin/az");
    let path = format!("{}:{}", fleet.path("../bin").display(), std::env::var("PATH").unwrap());
    fleet.set("PATH", path);
    fleet.set("LEXOPS_AZURE_LOGIN", "cli");
    fleet.ok("deploy status");
    assert!(fleet.cloud.arm.server.log().len() > 1);
    assert_eq!(fleet.text("../asked"), "asked\n");
}

#[test]
fn the_audience_of_the_jobs_token_can_be_another_clouds() {
    let Some(fleet) = CloudFleet::new() else { return };
    fleet.cloud.entra.state().audience = "api://AzureADTokenExchangeUSGov".to_owned();
    fleet.fails(&Example::stage_line("alpha"), 5, "SERVICE_DENIED").says("AADSTS700212");
    fleet.configure("azure.audience", r#""api://AzureADTokenExchangeUSGov""#);
    fleet.stage("alpha");
}
