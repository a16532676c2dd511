//! One version of a key in Azure Key Vault. The private half never leaves the vault.

use std::{fmt, sync::Arc};

use async_trait::async_trait;
use azure_core::time::OffsetDateTime;
use azure_security_keyvault_keys::{
    KeyClient, KeyClientOptions,
    models::{
        CurveName, KeyClientGetKeyOptions, KeyClientSignOptions, SignParameters, SignatureAlgorithm,
    },
};
use url::Url;

use super::{BadUri, KeyInfo, Signer, is_host, is_plain};
use crate::{
    documents::{DocumentError, PublicKey, Sha256, Signature},
    error::{Context, Mismatch, Result},
    services::{
        Http,
        azure::{self, Login},
        http,
    },
};

const HINT: &str = "check the vault, name and version of the key, that it is enabled, and that \
                    the identity has the role Key Vault Crypto User on it";

#[derive(Clone)]
pub(crate) struct KeyAddress {
    pub(crate) vault: Url,
    pub(crate) name: String,
    /// Never empty: to the vault that would mean whichever version is the newest.
    pub(crate) version: String,
}

impl KeyAddress {
    pub(crate) const SCHEME: &str = "azurekms://";

    /// Reads what follows the scheme.
    pub(crate) fn parse(rest: &str) -> Result<Self, BadUri> {
        let expected = BadUri("expected azurekms://VAULT.vault.azure.net/NAME/VERSION");
        let [host, name, version] = Vec::from_iter(rest.split('/'))[..] else {
            return Err(expected);
        };
        let is_named = is_host(host) && is_plain(name) && Self::is_version(version);
        let vault = format!("https://{host}").parse().ok().filter(|_| is_named).ok_or(expected)?;
        Ok(Self { vault, name: name.to_owned(), version: version.to_ascii_lowercase() })
    }

    pub(crate) fn is_version(text: &str) -> bool {
        text.len() == 32 && text.bytes().all(|it| it.is_ascii_hexdigit())
    }
}

impl fmt::Display for KeyAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}/{}/{}", Self::SCHEME, self.vault.authority(), self.name, self.version)
    }
}

pub(crate) struct KeyVaultSigner {
    client: KeyClient,
    key: KeyAddress,
}

impl KeyVaultSigner {
    pub(crate) fn new(key: KeyAddress, login: Arc<Login>, http: &Arc<Http>) -> Result<Self> {
        let options = KeyClientOptions {
            client_options: azure::client_options(http),
            // A challenge must name a parent domain of the vault, which an address cannot have.
            verify_challenge_resource: Some(!http::is_loopback(&key.vault)),
            ..Default::default()
        };
        let client = KeyClient::new(key.vault.as_str(), login, Some(options))
            .map_err(|error| azure::failure("opening the vault", &error, HINT))?;
        Ok(Self { client, key })
    }

    /// The vault ignores case in names.
    fn require_pinned(&self, kid: Option<String>) -> Result<(), Mismatch> {
        let KeyAddress { vault, name, version } = &self.key;
        let (pinned, kid) =
            (format!("{}/keys/{name}/{version}", http::origin(vault)), kid.unwrap_or_default());
        match kid.eq_ignore_ascii_case(&pinned) {
            true => Ok(()),
            false => Err(Mismatch::new("the key that answered", pinned, format!("{kid:.200}"))),
        }
    }
}

#[async_trait]
impl Signer for KeyVaultSigner {
    async fn describe(&self) -> Result<KeyInfo> {
        let KeyAddress { name, version, .. } = &self.key;
        let options =
            KeyClientGetKeyOptions { key_version: Some(version.clone()), ..Default::default() };
        let found = async { self.client.get_key(name, Some(options)).await?.into_model() }.await;
        let found = found
            .map_err(|error| azure::failure(&format!("reading the key {name}"), &error, HINT))?;
        let (key, attributes) =
            (found.key.unwrap_or_default(), found.attributes.unwrap_or_default());
        self.require_pinned(key.kid)?;
        let public_key = match (key.crv, key.x, key.y) {
            (Some(CurveName::P256), Some(x), Some(y)) => PublicKey::from_coordinates(&x, &y),
            _ => None,
        };
        // The vault shows a key that is disabled or expired, and refuses only to sign with it.
        let now = OffsetDateTime::now_utc();
        Ok(KeyInfo {
            public_key: public_key
                .ok_or(DocumentError::NotKeyMaterial("a P-256 key"))
                .about(format_args!("the key {name}"))?,
            enabled: attributes.enabled == Some(true)
                && attributes.not_before.is_none_or(|start| start <= now)
                && attributes.expires.is_none_or(|end| now < end),
            exportable: attributes.exportable == Some(true) || found.release_policy.is_some(),
            exact_uri: None,
        })
    }

    async fn sign(&self, digest: &Sha256) -> Result<Signature> {
        let KeyAddress { name, version, .. } = &self.key;
        let options =
            KeyClientSignOptions { key_version: Some(version.clone()), ..Default::default() };
        let parameters = SignParameters {
            algorithm: Some(SignatureAlgorithm::Es256),
            value: Some(digest.as_bytes().to_vec()),
        };
        let sign = async {
            self.client.sign(name, parameters.try_into()?, Some(options)).await?.into_model()
        };
        let signed = sign
            .await
            .map_err(|error| azure::failure(&format!("signing with {name}"), &error, HINT))?;
        self.require_pinned(signed.kid)?;
        Signature::from_raw(&signed.result.unwrap_or_default()).about("the vault's signature")
    }
}

#[cfg(test)]
mod tests {
    use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
    use lexops_peers::{Entra, Vault, shared};

    use super::*;

    #[tokio::test]
    async fn conforms_with_high_and_zero_led_signatures() {
        let entra = Entra::start();
        let vault = Vault::start(&entra);
        let key = KeyAddress {
            vault: vault.server.url().parse().unwrap(),
            name: Vault::KEY.to_owned(),
            version: Vault::VERSION.to_owned(),
        };
        let signer = KeyVaultSigner::new(key, Login::for_peers(&entra), &Http::for_peers());
        super::super::conformance::run(&signer.unwrap()).await;

        let signatures = vault.state().signatures.clone();
        assert!(signatures.iter().any(|raw| raw[32] >= 0x80), "none has a high s");
        assert!(signatures.iter().any(|raw| raw[0] == 0), "none starts with a zero");
        let log = vault.server.log();
        assert_eq!((log[0].status, log[0].header("authorization")), (401, None));
    }

    fn verifies([x, y, digest, signature]: [&str; 4]) -> bool {
        let [x, y, digest, signature] =
            [x, y, digest, signature].map(|text| URL_SAFE_NO_PAD.decode(text).unwrap());
        let key = PublicKey::from_coordinates(&x, &y).unwrap();
        assert_eq!(PublicKey::from_coordinates(&[&[0], &x[..]].concat(), &y).as_ref(), Some(&key));
        key.verifies(
            &hex::encode(digest).parse().unwrap(),
            &Signature::from_raw(&signature).unwrap(),
        )
    }

    #[test]
    fn a_real_vaults_signature_verifies() {
        let Some(path) = shared::data("services/key-vault/es256-recorded.json") else { return };
        let recorded: serde_json::Value =
            serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
        let parts = [
            "/key_response/key/x",
            "/key_response/key/y",
            "/sign_request/value",
            "/sign_response/value",
        ];
        assert!(verifies(parts.map(|part| recorded.pointer(part).unwrap().as_str().unwrap())));
    }
}
