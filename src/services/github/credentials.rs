//! Who lexops is to GitHub: nobody, the holder of a token, or an installation of an App.

use std::{collections::BTreeMap, sync::OnceLock};

use jiff::SignedDuration;
use octocrab::{EncodingKey, Octocrab, secrecy::ExposeSecret};
use tokio::sync::Mutex;

use crate::{
    documents::Repository,
    error::{Code, Error, Result},
    services::{Http, Secret, ServiceError, http},
};

/// An installation's token lasts an hour. One that a request starts with has at least this left.
const MARGIN: SignedDuration = SignedDuration::from_mins(10);
const APP_HINT: &str = "check LEXOPS_APP_ID and LEXOPS_APP_KEY, that the App is installed on the \
    repository, and that this machine's clock is right";

#[derive(Default)]
pub(crate) enum Credential {
    #[default]
    Anonymous,
    Token(Secret),
    App {
        id: u64,
        key: Secret,
    },
}

#[derive(Default)]
pub(crate) struct Credentials {
    pub(crate) main: Credential,
    /// For the settings that `GITHUB_TOKEN` can never read. It is used for nothing else.
    pub(crate) administration: Option<Secret>,
    /// A workflow job's own token, which is used for the job's repository and for no other.
    pub(crate) job: Option<(Repository, Secret)>,
    /// Stands in for a `main` that is anonymous.
    adopted: OnceLock<Secret>,
    installations: Mutex<BTreeMap<Repository, Octocrab>>,
}

impl Credentials {
    pub(crate) fn new(main: Credential, administration: Option<Secret>) -> Self {
        Self { main, administration, ..Self::default() }
    }

    pub(crate) fn is_anonymous(&self) -> bool {
        matches!(self.main, Credential::Anonymous) && self.adopted.get().is_none()
    }

    pub(crate) fn adopt(&self, token: Secret) {
        self.adopted.get_or_init(|| token);
    }

    /// Whether the token belongs to a person, and so outlives the run and leaves with its owner.
    pub(crate) fn is_personal(&self) -> bool {
        matches!(&self.main, Credential::Token(token) if !token.expose().starts_with("ghs_"))
    }

    pub(super) async fn token(
        &self,
        api: &str,
        http: &Http,
        repository: &Repository,
    ) -> Result<Option<Secret>> {
        if let Some((own, token)) = &self.job
            && own == repository
        {
            return Ok(Some(token.clone()));
        }
        let (id, key) = match &self.main {
            Credential::Anonymous => return Ok(self.adopted.get().cloned()),
            Credential::Token(token) => return Ok(Some(token.clone())),
            Credential::App { id, key } => (*id, key),
        };
        let action = format!("getting the App's token for {repository}");
        let key = EncodingKey::from_rsa_pem(key.expose().as_bytes()).map_err(|_| {
            let problem = "LEXOPS_APP_KEY is not an RSA private key in PEM";
            Error::from(ServiceError::denied(&action, problem, "")).recast(Code::KEY_UNUSABLE)
        })?;
        let client = http.client()?.clone();
        let mut installations = self.installations.lock().await;
        let token = async {
            if !installations.contains_key(repository) {
                let app = Octocrab::builder().base_uri(api)?.app(id.into(), key);
                let installation = install(app.build_with_reqwest(client)?, repository).await?;
                installations.insert(repository.clone(), installation);
            }
            installations[repository].installation_token_with_buffer(MARGIN).await
        };
        let token = http.in_time(&action, token).await?.map_err(|error| failure(&action, error))?;
        Ok(Some(Secret::new(token.expose_secret())))
    }
}

/// Its tokens are narrowed to the one repository.
async fn install(app: Octocrab, repository: &Repository) -> octocrab::Result<Octocrab> {
    let found =
        app.apps().get_repository_installation(repository.owner(), repository.name()).await?;
    app.installation_builder(found.id).repositories(vec![repository.name().to_owned()]).build()
}

fn failure(action: &str, error: octocrab::Error) -> ServiceError {
    match error {
        octocrab::Error::GitHub { source, .. } if !source.message.contains("rate limit") => {
            http::failure(action, source.status_code.as_u16(), &source.message, APP_HINT)
        }
        // The error's own text ends in a backtrace.
        error => {
            let cause = std::error::Error::source(&error).map(ToString::to_string);
            ServiceError::transient(action, cause.unwrap_or_default().lines().next().unwrap_or(""))
        }
    }
}
