//! A Key Vault with one key in two versions. It demands its challenge, and signs at random.

use std::sync::{Arc, Mutex, MutexGuard};

use aws_lc_rs::{
    digest::{Digest, SHA256},
    signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair},
};
use axum_core::body::Body;
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use rcgen::PublicKeyData;
use serde_json::{Value, json};
use sha2::Digest as _;

use crate::{
    Entra, entra,
    server::{self, Logged, Port, Response, Server},
};

const RESOURCE: &str = "https://vault.azure.net";
const NEWEST: &str = Vault::NEWEST;

pub struct Vault {
    pub server: Server,
    state: Arc<Mutex<VaultState>>,
}

pub struct VaultState {
    /// Of the pinned version.
    pub attributes: Value,
    /// Answers every request with the newest version.
    pub ignores_version: bool,
    pub signatures: Vec<Vec<u8>>,
    pinned: rcgen::KeyPair,
    newest: rcgen::KeyPair,
    url: String,
    entra: entra::Shared,
}

impl Vault {
    pub const KEY: &str = "release";
    pub const VERSION: &str = "29f1df16fbc34bc7af12f47430cc5acc";
    /// What a request that names no version gets.
    pub const NEWEST: &str = "ffffffffffffffffffffffffffffffff";

    pub fn start(entra: &Entra) -> Self {
        let port = Port::open("https");
        let state = Arc::new(Mutex::new(VaultState {
            attributes: json!({ "enabled": true, "created": 1, "updated": 1, "recoveryLevel": "Recoverable" }),
            ignores_version: false,
            signatures: Vec::new(),
            pinned: crate::pki::p256(),
            newest: crate::pki::p256(),
            url: port.url.clone(),
            entra: entra.shared(),
        }));
        Self { server: port.serve(&state, handle), state }
    }

    pub fn state(&self) -> MutexGuard<'_, VaultState> {
        self.state.lock().unwrap()
    }

    /// The pinned version's entry in a trust-roots file.
    pub fn trust_root(&self, key_id: &str) -> Value {
        let key = &self.state().pinned;
        json!({
            "key_id": key_id,
            "fingerprint_sha256": hex::encode(sha2::Sha256::digest(key.subject_public_key_info())),
            "public_key_pem": key.public_key_pem().trim_end(),
        })
    }
}

fn error(status: u16, code: &str, inner: Option<&str>, message: &str) -> Response {
    let inner = inner.map(|code| json!({ "code": code }));
    server::json(
        status,
        json!({ "error": { "code": code, "message": message, "innererror": inner } }),
    )
}

async fn handle(state: Arc<Mutex<VaultState>>, request: Logged, body: Body) -> Response {
    let body: Value = serde_json::from_slice(&server::read(body).await).unwrap_or_default();
    let state = &mut *state.lock().unwrap();
    if !state.entra.admits(&request, RESOURCE) {
        let challenge = format!(
            r#"Bearer authorization="https://login.windows.net/{}", resource="{RESOURCE}""#,
            Entra::TENANT
        );
        let refusal = error(401, "Unauthorized", None, "Request is missing a Bearer or PoP token.");
        return server::with(refusal, "www-authenticate", challenge);
    }
    if !request.query().contains_key("api-version") {
        return error(400, "BadParameter", None, "api-version must be specified");
    }
    let segments = request.segments();
    let segment = |at: usize| segments.get(at).map_or("", String::as_str);
    let (version, key) = match (segment(0), segment(1), segment(2)) {
        ("keys", Vault::KEY, Vault::VERSION) if !state.ignores_version => {
            (Vault::VERSION, &state.pinned)
        }
        ("keys", Vault::KEY, "" | NEWEST | Vault::VERSION) => (NEWEST, &state.newest),
        _ => {
            return error(
                404,
                "KeyNotFound",
                None,
                "A key with this name and version was not found",
            );
        }
    };
    let kid = format!("{}/keys/{}/{version}", state.url, Vault::KEY);
    if segment(3) != "sign" {
        let [x, y] = [1, 33].map(|at| URL_SAFE_NO_PAD.encode(&key.public_key_raw()[at..at + 32]));
        let key = json!({ "kid": kid, "kty": "EC-HSM", "crv": "P-256", "key_ops": ["sign", "verify"], "x": x, "y": y });
        return server::json(200, json!({ "key": key, "attributes": state.attributes }));
    }

    if state.attributes["enabled"] != true {
        return error(403, "Forbidden", Some("KeyDisabled"), "Operation sign is not allowed.");
    }
    let digest = URL_SAFE_NO_PAD.decode(body["value"].as_str().unwrap_or_default());
    let digest = digest.ok().and_then(|digest| Digest::import_less_safe(&digest, &SHA256).ok());
    let Some(digest) = digest.filter(|_| body["alg"] == "ES256") else {
        return error(400, "BadParameter", None, "Key and signing algorithm are incompatible.");
    };
    // A release takes three signatures, so each gets a high s, a leading zero and a low s.
    let key =
        EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, &key.serialize_der()).unwrap();
    let is_due =
        |raw: &Vec<u8>| [raw[32] >= 0x80, raw[0] == 0, raw[32] < 0x7f][state.signatures.len() % 3];
    let mut draws = std::iter::repeat_with(|| key.sign_digest(&digest).unwrap().as_ref().to_vec());
    let signature = draws.find(is_due).unwrap();
    state.signatures.push(signature.clone());
    server::json(200, json!({ "kid": kid, "value": URL_SAFE_NO_PAD.encode(signature) }))
}
