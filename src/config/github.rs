//! Where GitHub is, and which credential of the environment to use there.

use std::{path::Path, sync::Arc};

use super::{ConfigError, Runtime, endpoint, file::GitHubSection, variable};
use crate::{
    documents::files_layout::Builder,
    error::Result,
    services::{
        GitHub, Http, Secret,
        github::{Credential, Credentials},
    },
    verify::RootSource,
};

pub(super) fn client(
    section: &GitHubSection,
    http: &Arc<Http>,
    runtime: &Runtime,
) -> Result<GitHub> {
    let api =
        section.api_url.as_ref().map_or_else(ambient_api, |url| endpoint("github.api_url", url))?;
    let secret = |name| variable(name).map(Secret::new).filter(|_| !section.is_anonymous);
    let token = secret("GH_TOKEN").or_else(|| secret("GITHUB_TOKEN"));
    let main = match secret("LEXOPS_APP_KEY") {
        Some(key) => {
            let id = variable("LEXOPS_APP_ID").and_then(|id| id.parse().ok());
            let problem = "LEXOPS_APP_KEY is set, so LEXOPS_APP_ID must be the App's numeric id";
            Credential::App { id: id.ok_or(ConfigError::Invalid(problem.to_owned()))?, key }
        }
        None => token.map_or(Credential::Anonymous, Credential::Token),
    };
    let mut credentials = Credentials::new(main, secret("LEXOPS_ADMIN_TOKEN"));
    let own = variable("GITHUB_REPOSITORY").and_then(|name| name.parse().ok());
    credentials.job = own.zip(secret("LEXOPS_JOB_TOKEN"));
    Ok(GitHub::new(api, credentials, http.clone(), runtime.reporter.clone()))
}

/// The GitHub that the environment's credentials are meant for.
fn ambient_api() -> Result<url::Url, ConfigError> {
    endpoint(
        "GITHUB_API_URL",
        variable("GITHUB_API_URL").as_deref().unwrap_or("https://api.github.com"),
    )
}

pub(super) fn names_other_server(section: &GitHubSection) -> bool {
    let origin = |url: url::Url| url.origin();
    section
        .api_url
        .as_ref()
        .is_some_and(|url| url.parse().ok().map(origin) != ambient_api().ok().map(origin))
}

/// What the command line says goes before what is configured.
pub(super) fn attestation_root(
    root: &Path,
    section: &GitHubSection,
    given: &RootSource,
) -> RootSource {
    RootSource {
        file: given.file.clone().or_else(|| Some(root.join(section.attestation_root.as_ref()?))),
        trust_domain: given.trust_domain.clone().or_else(|| section.trust_domain.clone()),
        tuf_root: given.tuf_root.clone(),
    }
}

/// Where the attestation root is refreshed from. GitHub's repository serves only its own cloud.
pub(super) fn tuf_repository(github: &GitHub) -> Result<Option<url::Url>, ConfigError> {
    let origin = github.web_origin();
    let is_cloud = origin == "https://github.com" || origin.ends_with(".ghe.com");
    let own = is_cloud.then(|| RootSource::github_repository().to_owned());
    variable("LEXOPS_TUF_URL").or(own).map(|url| endpoint("LEXOPS_TUF_URL", &url)).transpose()
}

/// The workflow and the run that this process belongs to, as the runner names them.
pub(super) fn builder(is_on_github: bool) -> Builder {
    let url = |path: String| Some(format!("{}/{path}", variable("GITHUB_SERVER_URL")?));
    let run = variable("GITHUB_REPOSITORY").zip(variable("GITHUB_RUN_ID"));
    Builder {
        workflow: variable("GITHUB_WORKFLOW_REF").and_then(url),
        run: run.and_then(|(repository, id)| url(format!("{repository}/actions/runs/{id}"))),
        is_on_github,
    }
}
