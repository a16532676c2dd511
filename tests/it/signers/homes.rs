//! Whole publications with keys in Vault, SoftHSM, ministack's KMS and the fake Key Vault.

use std::collections::BTreeSet;

use lexops_peers::{Entra, Fault, Kms, Server, SoftHsm, Transit, Vault};
use serde_json::{Value, json};

use crate::{
    channels::Followed,
    support::{ROOT, read_json, wait_until},
};

/// Moves a project that has a release to the key at `uri`, and publishes. Gives the configured URI.
///
/// The `secrets` may be in no output and no file, and git and a check may not inherit them.
fn move_to(project: &mut Followed, uri: &str, secrets: &[&str]) -> String {
    let git = project.sh("command -v git");
    project
        .write("../bin/git", format!("#!/bin/sh\nenv >>\"$HOME/inherited\"\nexec {git} \"$@\"\n"));
    project.sh("chmod +x ../bin/git; git init -q");
    project.configure(
        "files.checks.env",
        r#"{ command = ["sh", "-c", "env >>$HOME/inherited", "{dir}"] }"#,
    );
    let path = format!("{}:{}", project.path("../bin").display(), std::env::var("PATH").unwrap());
    project.set("PATH", path);

    let mut said = String::new();
    for line in [
        &format!("key rotate --key {uri}"),
        "doctor",
        &project.build("v2"),
        "status",
        "effects list",
    ] {
        let ran = project.run(&format!("{line} --verbose")).exits(0);
        said += &(ran.stdout + &ran.stderr);
    }
    assert!(said.contains("`release-2` made a trial signature"));
    project.write("../said", said);
    assert!(project.text("../inherited").contains("GIT_"));
    for secret in secrets {
        assert_eq!(project.sh(&format!("grep -rlF '{secret}' .. --exclude-dir=.aws || true")), "");
    }

    project.mirror();
    assert_eq!(project.update(), "v2");
    project.write("../key.pub", project.run("key show --pem").stdout);
    let envelope = read_json(project.path("../reader/app/release.intoto.jsonl"));
    project.sh(&format!(
        r#"echo {} | base64 -d >../signature; echo {} | base64 -d >../payload
           printf 'DSSEv1 28 application/vnd.in-toto+json %s ' $(wc -c <../payload) | cat - ../payload |
               openssl dgst -sha256 -verify ../key.pub -signature ../signature"#,
        envelope["signatures"][0]["sig"], envelope["payload"]
    ));
    let config: toml::Table = project.text("lexops.toml").parse().unwrap();
    assert!(config["signing"].get("key_file").is_none());
    config["signing"]["key"].as_str().unwrap().to_owned()
}

fn generated_workflow(project: &Followed) -> String {
    project.configure("workflows.staged", "{}");
    project.ok("workflows write");
    project.text(".github/workflows/publish-staged.yml")
}

#[test]
fn vault_signs_with_the_version_that_was_pinned_and_never_with_a_key_that_can_be_exported() {
    let (Some(vault), mut project) = (Transit::start(), Followed::new(&["v1"])) else { return };
    vault.create_key("release");
    project.fails("key rotate --key hashivault://release", 2, "LOGIN_MISSING");
    project.set("VAULT_ADDR", &vault.url);
    project.set("VAULT_TOKEN", Transit::TOKEN);
    assert_eq!(
        move_to(&mut project, "hashivault://release", &[Transit::TOKEN]),
        "hashivault://release?version=1"
    );
    assert!(generated_workflow(&project).contains("secrets.VAULT_TOKEN"));

    vault.post("transit/keys/release/rotate", json!({}));
    project.publish("v3");
    project.fails("key rotate", 2, "USAGE");
    assert_eq!(
        project.ok("key rotate --key hashivault://release")["key_uri"],
        "hashivault://release?version=2"
    );
    vault.post("transit/keys/release/config", json!({ "exportable": true }));
    project.fails(&project.build("v4"), 1, "KEY_UNFIT");

    vault.post("sys/mounts/team/keys", json!({ "type": "transit" }));
    vault.post("team/keys/keys/other", json!({ "type": "ed25519" }));
    project.fails("key public hashivault://other?mount=team/keys", 1, "KEY_UNFIT").says("ed25519");
    project.fails("key public hashivault://absent", 5, "SERVICE_DENIED");
    project.configure("files.checks.env.env", r#"["VAULT_TOKEN"]"#);
    project.fails("status", 2, "CONFIG_INVALID").says("could use the signing key");
}

#[test]
fn kms_signs_with_each_kind_of_login_and_an_alias_is_pinned_to_its_key() {
    let (Some(kms), mut project) = (Kms::start(), Followed::new(&["v1"])) else { return };
    let arn = kms.create_key("ECC_NIST_P256");
    kms.call("CreateAlias", json!({ "AliasName": "alias/release", "TargetKeyId": arn }));
    project.set("AWS_ENDPOINT_URL", &kms.url);
    project.set("AWS_REGION", Kms::REGION);
    project.fails("key rotate --key awskms:///alias/release", 2, "LOGIN_MISSING");
    let session = "the-session-token-of-aws";
    project.set("AWS_ACCESS_KEY_ID", Kms::KEY_ID);
    project.set("AWS_SECRET_ACCESS_KEY", Kms::SECRET);
    project.set("AWS_SESSION_TOKEN", session);
    assert_eq!(
        move_to(&mut project, "awskms:///alias/release", &[Kms::SECRET, session]),
        format!("awskms:///{arn}")
    );
    assert!(generated_workflow(&project).contains("id-token: write # to log in to AWS"));

    ["AWS_ACCESS_KEY_ID", "AWS_REGION"].iter().for_each(|name| project.set(name, ""));
    project.set("AWS_PROFILE", "team");
    project.write("../.aws/config", "[profile team]\nsso_session = work\n");
    project.fails(&project.build("v3"), 2, "LOGIN_MISSING").says("export-credentials");
    let keys =
        format!("aws_access_key_id={}\r\naws_secret_access_key = {}\r\n", Kms::KEY_ID, Kms::SECRET);
    project.write("../.aws/credentials", format!("\u{FEFF}# mine\r\n[team]\r\n{keys}"));
    project.publish("v3");

    let runner = Entra::start();
    project.configure("network.ca_file", &json!(lexops_peers::ca_file()).to_string());
    project.set("AWS_PROFILE", "");
    project.set("AWS_ROLE_ARN", "arn:aws:iam::000000000000:role/release");
    project.set("ACTIONS_ID_TOKEN_REQUEST_URL", runner.oidc_url());
    project.set("ACTIONS_ID_TOKEN_REQUEST_TOKEN", Entra::RUNNER_TOKEN);
    project.publish("v4");
    assert_eq!(runner.server.requests("GET audience=sts.amazonaws.com").len(), 1);

    project.fails(&format!("key public awskms:///{}", kms.create_key("RSA_2048")), 1, "KEY_UNFIT");
    kms.call("DisableKey", json!({ "KeyId": arn }));
    project.fails(&project.build("v5"), 1, "KEY_UNFIT").says("Disabled");
}

/// ministack checks no signature, so botocore, which comes with it, signs the same request.
#[test]
fn a_request_to_kms_is_signed_as_botocore_signs_it_and_an_error_repeats_no_secret() {
    let Some(python) = crate::support::shared::installed("ministack") else { return };
    let mut project = Followed::new(&[]);
    let (server, session) = (Server::of_folder(project.path("")), "the-session-token-of-aws");
    let refuse =
        |body: Value| Fault::Refuse { status: 400, headers: Vec::new(), body: body.to_string() };
    server.fail("POST", 1, refuse(json!({ "__type": "ThrottlingException" })));
    server.fail("POST", 9, refuse(json!({ "__type": "InvalidSignatureException", "message": session, "errors": [Transit::TOKEN] })));
    project.configure("network.first_pause_ms", "1");
    for (name, value) in [
        ("AWS_ENDPOINT_URL_KMS", server.url()),
        ("AWS_REGION", "eu-west-1"),
        ("AWS_ACCESS_KEY_ID", Kms::KEY_ID),
        ("AWS_SECRET_ACCESS_KEY", Kms::SECRET),
        ("AWS_SESSION_TOKEN", session),
        ("AWS_EC2_METADATA_DISABLED", "true"),
        ("VAULT_ADDR", server.url()),
        ("VAULT_TOKEN", Transit::TOKEN),
    ] {
        project.set(name, value);
    }
    project
        .fails("key public awskms:///alias/a", 5, "SERVICE_DENIED")
        .says("InvalidSignatureException [secret]");
    let [_, request] = &server.log()[..] else { panic!("throttling was not retried once") };
    let script = format!(
        r#"
from botocore import auth, awsrequest, credentials
headers = {{"content-type": "application/x-amz-json-1.1", "x-amz-target": "TrentService.DescribeKey"}}
request = awsrequest.AWSRequest("POST", "{}/", headers, b'{{"KeyId":"alias/a"}}')
request.context["timestamp"] = "{}"
signer = auth.SigV4Auth(credentials.Credentials("{}", "{}", "{session}"), "kms", "eu-west-1")
signer._modify_request_before_signing(request)
print(signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request))
"#,
        server.url(),
        request.header("x-amz-date").unwrap(),
        Kms::KEY_ID,
        Kms::SECRET
    );
    let theirs = project
        .output(project.program(python.join("bin/python")).args(["-c", &script]))
        .exits(0)
        .stdout;
    assert!(
        request.header("authorization").unwrap().ends_with(&format!("Signature={}", theirs.trim()))
    );

    server.fail(
        "GET",
        1,
        refuse(json!({ "errors": [format!("no such token: {}", Transit::TOKEN)] })),
    );
    project.fails("key public hashivault://a", 5, "SERVICE_DENIED").says("no such token: [secret]");
}

fn with_token(hsm: &SoftHsm, tags: &[&str]) -> Followed {
    let mut project = Followed::new(tags);
    project.set("SOFTHSM2_CONF", hsm.configuration().display());
    project.set("LEXOPS_PKCS11_PIN", SoftHsm::PIN);
    project
}

#[test]
fn a_token_signs_and_approves_and_never_with_a_key_that_can_be_extracted() {
    let Some(hsm) = SoftHsm::new() else { return };
    let (mut project, uri) = (with_token(&hsm, &["v1"]), hsm.create_key("release", &[]));
    assert_eq!(move_to(&mut project, &uri, &[SoftHsm::PIN]), uri);

    let second = hsm.create_key("second", &[]);
    project.write("../second.pub", project.run(&format!("key public {second}")).exits(0).stdout);
    project.ok("key add second --public-key ../second.pub");
    project.ok(&format!("key threshold 2 --key {second}"));
    let publish = project.build("v3");
    project.ok(&format!("approve dist/v3 --tag v3 --key {second} --out ../approval"));
    project.ok(&format!("{publish} --approval ../approval"));

    project.fails(
        &format!("key public {}", hsm.create_key("loose", &["--extractable"])),
        1,
        "KEY_UNFIT",
    );
    project.fails(
        &format!("key public {}", hsm.create_key("large", &["--key-type", "EC:secp384r1"])),
        1,
        "KEY_UNFIT",
    );
    project
        .fails(&format!("key public {}", uri.replace("my%20", "")), 2, "KEY_UNUSABLE")
        .says("`my token`");
    project.fails(&format!("key public {uri}.absent"), 2, "KEY_UNUSABLE").says("module-path");
    let ran =
        project.fails(&format!("key public {uri}&pin-value={}", SoftHsm::PIN), 2, "CONFIG_INVALID");
    assert!(!(ran.stdout + &ran.stderr).contains(SoftHsm::PIN));
    project.set("LEXOPS_PKCS11_PIN", "0000");
    project.fails(&format!("key public {uri}"), 2, "KEY_UNUSABLE").says("check the PIN");
}

#[test]
fn the_claim_is_renewed_while_a_token_waits_to_be_touched() {
    let Some(hsm) = SoftHsm::new() else { return };
    let mut project = with_token(&hsm, &[]);
    hsm.create_key("release", &[]);
    let real = hsm.module();
    project.sh(&format!(
        r#"cc -shared -fPIC -w -DREAL='"{}"' {ROOT}/tests/peers/slow_token.c -o ../slow.so -ldl"#,
        real.display()
    ));
    project
        .ok(&format!("key rotate --key {}", SoftHsm::uri("release", &project.path("../slow.so"))));
    project.set("LEXOPS_CLAIM_SECONDS", 2);

    let child = project.spawn(&project.build("v1"));
    wait_until("the token is asked", || project.path("asked").exists());
    let mut expiries = BTreeSet::new();
    wait_until("the claim has outlasted its first lease", || {
        let claim = project.blob_file("publication-runs/_files/local/project/v1.json");
        let claim = claim.and_then(|file| {
            serde_json::from_slice::<Value>(&std::fs::read(project.path(&file)).ok()?).ok()
        });
        expiries.extend(claim.map(|it| it["holder"]["expires_at"].to_string()));
        expiries.len() > 4
    });
    project.write("touched", "");
    project.finish(child).exits(0);
}

#[test]
fn key_vault_is_named_by_its_uri_too() {
    let (entra, mut project) = (Entra::start(), Followed::new(&["v1"]));
    let vault = Vault::start(&entra);
    project.configure("network.ca_file", &json!(lexops_peers::ca_file()).to_string());
    project.configure(
        "azure",
        &format!(r#"{{ login = "oidc", authority = "{}" }}"#, entra.server.url()),
    );
    project.set("AZURE_CLIENT_ID", Entra::CLIENT);
    project.set("AZURE_TENANT_ID", Entra::TENANT);
    project.set("ACTIONS_ID_TOKEN_REQUEST_URL", entra.oidc_url());
    project.set("ACTIONS_ID_TOKEN_REQUEST_TOKEN", Entra::RUNNER_TOKEN);
    let uri = format!(
        "{}/{}/{}",
        vault.server.url().replace("https", "azurekms"),
        Vault::KEY,
        Vault::VERSION
    );
    assert_eq!(move_to(&mut project, &uri, &[Entra::RUNNER_TOKEN]), uri);
}

#[test]
fn a_uri_that_is_mistyped_is_explained() {
    let project = Followed::new(&[]);
    for (uri, says) in [
        ("gcpkms://projects/a", "starts with awskms:///"),
        ("arn:aws:kms:us-east-1:1:key/a", "starts with awskms:///"),
        ("awskms://arn:aws:kms:us-east-1:1:key/a", "three slashes"),
        ("azurekms://a.vault.azure.net/name", "NAME/VERSION"),
        ("hashivault://../sys", "hashivault://NAME"),
        ("pkcs11:token=a", "in quotes"),
        ("PKCS11:token=a?pin-value=1234", "or pkcs11:"),
    ] {
        project.fails(&format!("key rotate --key {uri}"), 2, "CONFIG_INVALID").says(says);
    }
    project.configure("signing.key_file", "");
    project.configure("signing.key", r#""hashivault://release""#);
    project.fails("doctor", 2, "CONFIG_INVALID").says("must pin a version");
}
