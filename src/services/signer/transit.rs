//! One version of a key in the transit engine of HashiCorp Vault.

use std::{
    fmt,
    sync::{Arc, OnceLock},
};

use async_trait::async_trait;
use base64::{Engine, engine::general_purpose::STANDARD};
use reqwest::Method;
use serde_json::{Value, json};
use url::{Url, form_urlencoded};

use super::{BadUri, KeyInfo, Signer, is_plain};
use crate::{
    documents::{DocumentError, PublicKey, Sha256, Signature},
    error::{Code, Context, Error, Mismatch, Result},
    services::{Http, Secret, ServiceError, http},
};

const HINT: &str = "check VAULT_ADDR, the key's name and mount, and that VAULT_TOKEN may read \
                    MOUNT/keys/NAME and update MOUNT/sign/NAME/sha2-256";
const DEFAULT_MOUNT: &str = "transit";

#[derive(Clone)]
pub(crate) struct TransitKey {
    mount: String,
    name: String,
    /// Nothing stands for whichever is the newest.
    pub(crate) version: Option<u64>,
}

impl TransitKey {
    pub(crate) const SCHEME: &str = "hashivault://";

    /// Reads what follows the scheme.
    pub(crate) fn parse(rest: &str) -> Result<Self, BadUri> {
        let expected = || BadUri("expected hashivault://NAME, perhaps with ?version=N&mount=PATH");
        let (name, query) = rest.split_once('?').unwrap_or((rest, ""));
        let mut key =
            Self { mount: DEFAULT_MOUNT.to_owned(), name: name.to_owned(), version: None };
        for (option, value) in form_urlencoded::parse(query.as_bytes()) {
            match &*option {
                "mount" => key.mount = value.trim_matches('/').to_owned(),
                "version" => {
                    key.version =
                        Some(value.parse().ok().filter(|it| *it > 0).ok_or_else(expected)?)
                }
                _ => return Err(expected()),
            }
        }
        (is_plain(name) && key.mount.split('/').all(is_plain)).then_some(key).ok_or_else(expected)
    }
}

impl fmt::Display for TransitKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let version = self.version.map(|it| format!("version={it}"));
        let mount = (self.mount != DEFAULT_MOUNT).then(|| format!("mount={}", self.mount));
        let query = Vec::from_iter(version.into_iter().chain(mount)).join("&");
        write!(f, "{}{}{}{query}", Self::SCHEME, self.name, if query.is_empty() { "" } else { "?" })
    }
}

pub(crate) struct VaultServer {
    pub(crate) address: Url,
    pub(crate) token: Secret,
    pub(crate) namespace: Option<String>,
}

pub(crate) struct TransitSigner {
    key: TransitKey,
    server: VaultServer,
    http: Arc<Http>,
    /// The one that was described first. Vault would otherwise sign with the newest.
    version: OnceLock<u64>,
}

impl TransitSigner {
    pub(crate) fn new(key: TransitKey, server: VaultServer, http: Arc<Http>) -> Self {
        Self { version: key.version.map(OnceLock::from).unwrap_or_default(), key, server, http }
    }

    /// Gives the `data` of the reply.
    async fn call(&self, action: &str, path: &str, input: Option<Value>) -> Result<Value> {
        let VaultServer { address, token, namespace } = &self.server;
        let url =
            format!("{}/v1/{}/{path}", address.as_str().trim_end_matches('/'), self.key.mount);
        let method = if input.is_some() { Method::POST } else { Method::GET };
        let mut request =
            self.http.client()?.request(method, url).header("x-vault-token", token.expose());
        request = namespace.iter().fold(request, |it, name| it.header("x-vault-namespace", name));
        request = input.iter().fold(request, |it, input| it.json(input));
        let response = self.http.send(action, request).await?;
        let status = response.status().as_u16();
        let mut reply: Value =
            serde_json::from_slice(&self.http.body(action, response, 4 << 20).await?)
                .unwrap_or_default();
        if status == 200 && reply["data"].is_object() {
            return Ok(reply["data"].take());
        }
        let said = reply["errors"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let said = Vec::from_iter(said.flat_map(str::split_whitespace)).join(" ");
        let error = Error::from(http::failure(action, status, &said, HINT));
        // A standby node that has not caught up answers 412.
        Err(if status == 412 { ServiceError::may_pass(error) } else { error })
    }
}

#[async_trait]
impl Signer for TransitSigner {
    async fn describe(&self) -> Result<KeyInfo> {
        let key = &self.key;
        let found =
            self.call(&format!("reading {key}"), &format!("keys/{}", key.name), None).await?;
        let unfit = |field, wanted: &dyn fmt::Display, found: &Value| {
            let differs = Mismatch::new(
                format!("the {field} of {key}"),
                wanted,
                format!("{:.80}", found.to_string()),
            );
            Error::from(differs).recast(Code::KEY_UNFIT)
        };
        if found["type"] != "ecdsa-p256" {
            return Err(unfit("type", &"ecdsa-p256", &found["type"]));
        }
        let number = |member| found[member].as_u64().unwrap_or(0);
        let version = *self.version.get_or_init(|| number("latest_version"));
        let pem = found["keys"][version.to_string()]["public_key"].as_str();
        let pem = pem.ok_or_else(|| unfit("version", &version, &found["latest_version"]))?;
        Ok(KeyInfo {
            public_key: PublicKey::from_pem(pem).about(key)?,
            enabled: version >= number("min_encryption_version"),
            // Either can be turned on at any time, so each run looks.
            exportable: found["exportable"] != false || found["allow_plaintext_backup"] == true,
            exact_uri: Some(TransitKey { version: Some(version), ..key.clone() }.to_string()),
        })
    }

    async fn sign(&self, digest: &Sha256) -> Result<Signature> {
        if self.version.get().is_none() {
            self.describe().await?;
        }
        let input = json!({
            "input": STANDARD.encode(digest.as_bytes()),
            "prehashed": true,
            "key_version": self.version.get(),
        });
        let (action, path) =
            (format!("signing with {}", self.key), format!("sign/{}/sha2-256", self.key.name));
        let signed = self.call(&action, &path, Some(input)).await?;
        // It is `vault:vN:` and DER in base64.
        let digits = signed["signature"].as_str().and_then(|it| it.rsplit(':').next());
        let signature = digits.and_then(|it| Signature::from_der(&STANDARD.decode(it).ok()?));
        signature
            .ok_or(DocumentError::NotKeyMaterial("a signature in DER"))
            .about("the answer of Vault")
    }
}

#[cfg(test)]
mod tests {
    use lexops_peers::Transit;

    use super::*;
    use crate::services::signer::conformance;

    #[tokio::test]
    async fn conforms_on_real_vault_and_keeps_its_version() {
        let Some(vault) = Transit::start() else { return };
        vault.create_key("release");
        let server = VaultServer {
            address: vault.url.parse().unwrap(),
            token: Secret::new(Transit::TOKEN),
            namespace: None,
        };
        let signer =
            TransitSigner::new(TransitKey::parse("release").unwrap(), server, Http::for_peers());
        assert_eq!(
            signer.describe().await.unwrap().exact_uri.unwrap(),
            "hashivault://release?version=1"
        );
        vault.post("transit/keys/release/rotate", json!({}));
        conformance::run(&signer).await;
        conformance::awkward_signatures(&signer).await;
    }
}
