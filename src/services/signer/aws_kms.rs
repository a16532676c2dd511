//! A key in AWS KMS, which never hands a private key out. Such a key has only one version.

use std::{fmt, sync::Arc};

use async_trait::async_trait;
use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use super::{BadUri, KeyInfo, Signer, is_host, is_plain};
use crate::{
    documents::{DocumentError, PublicKey, Sha256, Signature},
    error::{Code, Context, Error, Mismatch, Result},
    services::{
        Http, ServiceError,
        aws::{Endpoint, Login},
        http,
    },
};

const HINT: &str = "check the key's ARN and region, and that the identity may call kms:DescribeKey, \
                    kms:GetPublicKey and kms:Sign on it";

#[derive(Clone)]
pub(crate) struct KmsKey {
    /// An endpoint other than the region's own, with no scheme.
    pub(crate) host: Option<String>,
    /// An ARN, an id, or `alias/NAME`.
    id: String,
}

impl KmsKey {
    pub(crate) const SCHEME: &str = "awskms://";

    /// Reads what follows the scheme.
    pub(crate) fn parse(rest: &str) -> Result<Self, BadUri> {
        match rest.split_once('/') {
            Some((host, id))
                if (host.is_empty() || is_host(host)) && id.split([':', '/']).all(is_plain) =>
            {
                Ok(Self { host: (!host.is_empty()).then(|| host.to_owned()), id: id.to_owned() })
            }
            _ => Err(BadUri(
                "expected awskms:///ARN, with three slashes; a key's id or alias/NAME will do for the ARN",
            )),
        }
    }

    /// Only an ARN says.
    pub(crate) fn region(&self) -> Option<&str> {
        self.id.strip_prefix("arn:")?.split(':').nth(2)
    }
}

impl fmt::Display for KmsKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}/{}", Self::SCHEME, self.host.as_deref().unwrap_or_default(), self.id)
    }
}

pub(crate) struct KmsSigner {
    pub(crate) key: KmsKey,
    pub(crate) endpoint: Endpoint,
    pub(crate) login: Arc<Login>,
    pub(crate) http: Arc<Http>,
}

impl KmsSigner {
    async fn call(&self, operation: &str, input: Value) -> Result<Value> {
        let (action, target) =
            (format!("{operation} of {}", self.key), format!("TrentService.{operation}"));
        let headers = [("content-type", "application/x-amz-json-1.1"), ("x-amz-target", &target)];
        let (credentials, body) = (self.login.credentials().await?, input.to_string().into_bytes());
        let request = self.endpoint.signed_post(&self.http, &credentials, &headers, body)?;
        let response = self.http.send(&action, request).await?;
        let status = response.status();
        let reply: Value =
            serde_json::from_slice(&self.http.body(&action, response, 1 << 20).await?)
                .unwrap_or_default();
        if status.is_success() {
            return Ok(reply);
        }
        let text = |member| reply[member].as_str().unwrap_or_default();
        let said = format!("{} {}{}", text("__type"), text("message"), text("Message"));
        let error = Error::from(http::failure(&action, status.as_u16(), &said, HINT));
        // KMS throttles with the status 400.
        Err(if text("__type").ends_with("ThrottlingException") {
            ServiceError::may_pass(error)
        } else {
            error
        })
    }
}

#[async_trait]
impl Signer for KmsSigner {
    async fn describe(&self) -> Result<KeyInfo> {
        let described = self.call("DescribeKey", json!({ "KeyId": self.key.id })).await?;
        let fact = |name| described["KeyMetadata"][name].as_str().unwrap_or("nothing");
        // KMS does not show even the public half of a key that is disabled.
        for (name, wanted) in
            [("KeyState", "Enabled"), ("KeySpec", "ECC_NIST_P256"), ("KeyUsage", "SIGN_VERIFY")]
        {
            if fact(name) != wanted {
                let differs = Mismatch::new(
                    format!("the {name} of {}", self.key),
                    wanted,
                    format!("{:.80}", fact(name)),
                );
                return Err(Error::from(differs).recast(Code::KEY_UNFIT));
            }
        }
        let public = self.call("GetPublicKey", json!({ "KeyId": self.key.id })).await?;
        let key = decoded(&public["PublicKey"]).and_then(|der| PublicKey::from_der(&der));
        let key = key.ok_or(DocumentError::NotKeyMaterial("a P-256 key")).about(&self.key)?;
        // An alias can be moved to another key, and an id has no region.
        let exact = KmsKey { id: fact("Arn").to_owned(), ..self.key.clone() };
        Ok(KeyInfo { exact_uri: Some(exact.to_string()), ..KeyInfo::fit(key) })
    }

    async fn sign(&self, digest: &Sha256) -> Result<Signature> {
        let input = json!({
            "KeyId": self.key.id,
            "Message": STANDARD.encode(digest.as_bytes()),
            "MessageType": "DIGEST",
            "SigningAlgorithm": "ECDSA_SHA_256",
        });
        let signature = decoded(&self.call("Sign", input).await?["Signature"]);
        let signature = signature.and_then(|der| Signature::from_der(&der));
        signature
            .ok_or(DocumentError::NotKeyMaterial("a signature in DER"))
            .about("the answer of KMS")
    }
}

fn decoded(member: &Value) -> Option<Vec<u8>> {
    STANDARD.decode(member.as_str()?).ok()
}

#[cfg(test)]
mod tests {
    use lexops_peers::Kms;

    use super::*;
    use crate::services::{
        Secret,
        aws::{Credentials, LoginMethod},
        signer::conformance,
    };

    #[tokio::test]
    async fn conforms_on_ministack() {
        let Some(kms) = Kms::start() else { return };
        let keys = Credentials {
            id: Kms::KEY_ID.to_owned(),
            secret: Secret::new(Kms::SECRET),
            session: None,
        };
        let signer = KmsSigner {
            key: KmsKey::parse(&format!("/{}", kms.create_key("ECC_NIST_P256"))).unwrap(),
            endpoint: Endpoint {
                service: "kms",
                region: Kms::REGION.to_owned(),
                url: kms.url.parse().unwrap(),
            },
            login: Login::new(LoginMethod::Keys(keys)),
            http: Http::for_peers(),
        };
        conformance::run(&signer).await;
        conformance::awkward_signatures(&signer).await;
    }
}
