//! Programs that keep keys: real Vault, real SoftHSM, and ministack, which imitates AWS.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::{Value, json};

use crate::{block_on, daemon::Daemon, server::Port, shared};

/// Sends JSON to a server on loopback, which must accept it.
fn post(url: String, headers: &[(&str, &str)], body: Value) -> Value {
    let request =
        reqwest::Client::builder().no_proxy().build().unwrap().post(url).body(body.to_string());
    let request = headers.iter().fold(request, |it, (name, value)| it.header(*name, *value));
    let (status, text) = block_on(async {
        let response = request.send().await.unwrap();
        (response.status(), response.text().await.unwrap())
    });
    assert!(status.is_success(), "{status} {text}");
    serde_json::from_str(&text).unwrap_or_default()
}

/// HashiCorp Vault in its development mode, with the transit engine at its usual mount.
pub struct Transit {
    pub url: String,
    _daemon: Daemon,
}

impl Transit {
    pub const TOKEN: &str = "the-root-token-of-vault";

    pub fn start() -> Option<Self> {
        let program = shared::installed("vault/bin/vault")?;
        // It cannot choose a port itself, and takes the next one too. Either may be in use by then.
        let attempt = |_| {
            let url = Port::open("http").url;
            let address = format!("-dev-listen-address={}", url.trim_start_matches("http://"));
            let (_daemon, _) = Daemon::start(&program, "Development mode should NOT", |vault| {
                vault
                    .args(["server", "-dev", "-dev-no-store-token", "-log-level=error", &address])
                    .arg(format!("-dev-root-token-id={}", Self::TOKEN))
                    .env("CHECKPOINT_DISABLE", "1")
            })?;
            Some(Self { url, _daemon })
        };
        let vault = (0..10).find_map(attempt).expect("Vault did not start");
        vault.post("sys/mounts/transit", json!({ "type": "transit" }));
        Some(vault)
    }

    pub fn post(&self, path: &str, body: Value) -> Value {
        post(format!("{}/v1/{path}", self.url), &[("x-vault-token", Self::TOKEN)], body)
    }

    pub fn create_key(&self, name: &str) {
        self.post(&format!("transit/keys/{name}"), json!({ "type": "ecdsa-p256" }));
    }
}

/// ministack's KMS and STS. It checks no request's signature.
pub struct Kms {
    pub url: String,
    _daemon: Daemon,
}

impl Kms {
    pub const REGION: &str = "us-east-1";
    pub const KEY_ID: &str = "AKIDEXAMPLE";
    pub const SECRET: &str = "the/secret+access/key/of/aws";

    pub fn start() -> Option<Self> {
        let program = shared::installed("ministack/bin/hypercorn")?;
        let started = Daemon::start(&program, "Running on ", |server| {
            server
                .args(["ministack.app:app", "--bind", "127.0.0.1:0", "--workers", "0"])
                // It would otherwise look for containers to remove, and listen on more ports.
                .env("DOCKER_HOST", "unix:///nonexistent")
                .envs([("IOT_MTLS_ENABLED", "0"), ("SFTP_ENABLED", "0")])
                .env("AWS_EC2_METADATA_DISABLED", "true")
        });
        let (_daemon, rest) = started.expect("ministack did not start");
        Some(Self { url: rest.split(' ').next().unwrap().to_owned(), _daemon })
    }

    pub fn call(&self, operation: &str, input: Value) -> Value {
        let scope = format!(
            "AWS4-HMAC-SHA256 Credential={}/20260101/{}/kms/aws4_request",
            Self::KEY_ID,
            Self::REGION
        );
        let target = format!("TrentService.{operation}");
        let headers = [
            ("x-amz-target", &*target),
            ("authorization", &scope),
            ("content-type", "application/x-amz-json-1.1"),
        ];
        post(self.url.clone(), &headers, input)
    }

    /// Gives its ARN.
    pub fn create_key(&self, kind: &str) -> String {
        let made = self.call("CreateKey", json!({ "KeySpec": kind, "KeyUsage": "SIGN_VERIFY" }));
        made["KeyMetadata"]["Arn"].as_str().unwrap().to_owned()
    }
}

/// One token of SoftHSM, in a folder of its own. OpenSC's tool makes its keys.
pub struct SoftHsm {
    installed: PathBuf,
    folder: tempfile::TempDir,
}

impl SoftHsm {
    pub const PIN: &str = "the-pin-of-the-token";

    pub fn new() -> Option<Self> {
        let hsm = Self {
            installed: shared::installed("softhsm/usr")?,
            folder: tempfile::tempdir().unwrap(),
        };
        let tokens = hsm.folder.path().join("tokens");
        std::fs::create_dir(&tokens).unwrap();
        std::fs::write(
            hsm.configuration(),
            format!("directories.tokendir = {}\n", tokens.display()),
        )
        .unwrap();
        hsm.run(
            "softhsm2-util",
            &["--init-token", "--free", "--label", "my token", "--so-pin", "5678"],
        );
        Some(hsm)
    }

    /// What `SOFTHSM2_CONF` must name.
    pub fn configuration(&self) -> PathBuf {
        self.folder.path().join("softhsm.conf")
    }

    pub fn module(&self) -> PathBuf {
        self.installed.join("lib/softhsm/libsofthsm2.so")
    }

    /// Gives its URI. The `flags` are those of `pkcs11-tool`.
    pub fn create_key(&self, label: &str, flags: &[&str]) -> String {
        let (id, curve) = (hex::encode(label), ["--key-type", "EC:prime256v1"]);
        let making =
            ["--token-label", "my token", "--login", "--keypairgen", "--label", label, "--id", &id];
        self.run("pkcs11-tool", &[&making[..], &curve, flags].concat());
        Self::uri(label, &self.module())
    }

    pub fn uri(label: &str, module: &Path) -> String {
        format!("pkcs11:token=my%20token;object={label}?module-path={}", module.display())
    }

    fn run(&self, program: &str, arguments: &[&str]) {
        let libraries = self.installed.join(format!("lib/{}-linux-gnu", std::env::consts::ARCH));
        let mut command = Command::new(self.installed.join("bin").join(program));
        command.args(arguments).args(["--pin", Self::PIN, "--module"]).arg(self.module());
        let output = command
            .env("SOFTHSM2_CONF", self.configuration())
            .env("LD_LIBRARY_PATH", libraries)
            .output();
        let output = output.unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
}
