//! Credentials for AWS. Where they come from is configured; nothing is ever probed.

use std::{path::PathBuf, sync::Arc, time::Duration};

use configparser::ini::Ini;
use serde::Deserialize;
use tokio::{sync::Mutex, time::Instant};
use url::{Url, form_urlencoded};

use crate::{
    documents::text,
    error::{Code, Context, Diagnosis, Diagnostic, Result},
    services::{Secret, ServiceError, actions::Oidc, http},
    system::disk,
};

const ACTION: &str = "logging in to AWS";
const HINT: &str = "check AWS_ROLE_ARN, and that the role trusts GitHub's OIDC provider for this \
                    repository and environment";
/// A role's credentials last an hour. They are renewed well before that, whatever this machine's clock says.
const LIFE: Duration = Duration::from_mins(45);

#[derive(Clone)]
pub(crate) struct Credentials {
    pub(crate) id: String,
    pub(crate) secret: Secret,
    pub(crate) session: Option<Secret>,
}

pub(crate) enum LoginMethod {
    Keys(Credentials),
    /// The access keys of a profile, in AWS's `credentials` file or else its `config` file.
    Profile {
        name: String,
        files: [PathBuf; 2],
    },
    /// Exchanges the OIDC token of a GitHub Actions job for a role.
    Oidc {
        oidc: Oidc,
        role: String,
        sts: Url,
    },
}

#[derive(Debug, thiserror::Error)]
enum ProfileError {
    #[error("the AWS profile `{0}` is in neither {1} nor {2}, or has no access keys there")]
    NoKeys(String, String, String),
    #[error("it is not in the format of AWS's files")]
    Syntax,
}

impl Diagnostic for ProfileError {
    fn diagnose(&self) -> Diagnosis {
        Code::LOGIN_MISSING.hint(
            "for a profile with single sign-on or a role, set the variables that \
             `aws configure export-credentials --format env` prints",
        )
    }
}

pub(crate) struct Login {
    method: LoginMethod,
    /// With the time at which they were got.
    known: Mutex<Option<(Credentials, Instant)>>,
}

impl Login {
    pub(crate) fn new(method: LoginMethod) -> Arc<Self> {
        Arc::new(Self { method, known: Mutex::default() })
    }

    pub(crate) async fn credentials(&self) -> Result<Credentials> {
        let mut known = self.known.lock().await;
        if let Some((credentials, _)) = known.as_ref().filter(|it| it.1.elapsed() < LIFE) {
            return Ok(credentials.clone());
        }
        let credentials = match &self.method {
            LoginMethod::Keys(keys) => keys.clone(),
            LoginMethod::Profile { name, files } => profile(name, files)?,
            LoginMethod::Oidc { oidc, role, sts } => assume_role(oidc, role, sts).await?,
        };
        Ok(known.insert((credentials, Instant::now())).0.clone())
    }
}

fn profile(name: &str, files: &[PathBuf; 2]) -> Result<Credentials> {
    let in_config = if name == "default" { name.to_owned() } else { format!("profile {name}") };
    for (path, section) in files.iter().zip([name, &in_config]).filter(|it| it.0.exists()) {
        let (bytes, mut ini) = (disk::read(path, 1 << 20)?, Ini::new_cs());
        // The parser's own message could quote a secret.
        ini.read(text::decode(&bytes).about(path.display())?.into_owned())
            .map_err(|_| ProfileError::Syntax)
            .about(path.display())?;
        let value = |key| ini.get(section, key).filter(|it| !it.is_empty());
        if let Some((id, secret)) = value("aws_access_key_id").zip(value("aws_secret_access_key")) {
            let session = value("aws_session_token").map(Secret::new);
            return Ok(Credentials { id, secret: Secret::new(secret), session });
        }
    }
    let [credentials, config] = files.each_ref().map(|path| path.display().to_string());
    Err(ProfileError::NoKeys(name.to_owned(), credentials, config).into())
}

async fn assume_role(oidc: &Oidc, role: &str, sts: &Url) -> Result<Credentials> {
    #[derive(Default, Deserialize)]
    #[serde(rename_all = "PascalCase", default)]
    struct Reply {
        assume_role_with_web_identity_result: Option<Assumed>,
        error: Fault,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Assumed {
        credentials: Issued,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Issued {
        access_key_id: String,
        secret_access_key: String,
        session_token: String,
    }
    #[derive(Default, Deserialize)]
    #[serde(rename_all = "PascalCase", default)]
    struct Fault {
        code: String,
        message: String,
    }

    let (http, token) = (&oidc.http, oidc.token("sts.amazonaws.com").await?);
    let form = form_urlencoded::Serializer::new(String::new())
        .extend_pairs([
            ("Action", "AssumeRoleWithWebIdentity"),
            ("Version", "2011-06-15"),
            ("RoleArn", role),
            ("RoleSessionName", "lexops"),
            ("WebIdentityToken", token.expose()),
        ])
        .finish();
    let request = http.client()?.post(sts.clone()).body(form);
    let request = request.header("content-type", "application/x-www-form-urlencoded");
    let response = http.send(ACTION, request).await?;
    let status = response.status().as_u16();
    let body = http.body(ACTION, response, 1 << 20).await?;
    let reply: Reply = quick_xml::de::from_reader(&body[..]).unwrap_or_default();
    let said = format!("{} {}", reply.error.code, reply.error.message);
    match reply.assume_role_with_web_identity_result.map(|it| it.credentials) {
        Some(issued) => Ok(Credentials {
            id: issued.access_key_id,
            secret: Secret::new(issued.secret_access_key),
            session: Some(Secret::new(issued.session_token)),
        }),
        // These come with the status 400, and another attempt can get around them.
        None if ["IDPCommunicationError", "ExpiredTokenException", "Throttling"]
            .contains(&&*reply.error.code) =>
        {
            Err(ServiceError::transient(ACTION, said).into())
        }
        None => Err(http::failure(ACTION, status, &said, HINT).into()),
    }
}
