//! Where AWS is and how to log in. AWS's own variables override `lexops.toml`.

use std::{path::PathBuf, sync::Arc};

use schemars::JsonSchema;
use serde::Deserialize;

use super::{ConfigError, azure, endpoint, variable};
use crate::{
    error::Result,
    services::{
        Http, Secret,
        aws::{Credentials, Endpoint, Login, LoginMethod},
        s3::Server,
    },
};

/// How to log in to AWS. `AWS_ACCESS_KEY_ID` and `AWS_SECRET_ACCESS_KEY` come first, then a profile, then a role.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub(super) struct AwsSection {
    /// A profile with access keys, in AWS's own files. `AWS_PROFILE` overrides it.
    profile: Option<String>,
    /// A role for the OIDC token of a GitHub Actions job. `AWS_ROLE_ARN` overrides it.
    role_arn: Option<String>,
    /// For a bucket, and for a key that is not named by its ARN. `AWS_REGION` overrides it. A bucket's is `us-east-1` by default.
    region: Option<String>,
    /// The address of an S3 server other than AWS. `AWS_ENDPOINT_URL` overrides it.
    s3_endpoint: Option<String>,
    /// Whether the environment's credentials are withheld from a server that only this section names.
    #[serde(skip)]
    pub(super) is_distrusted: bool,
}

/// Servers other than AWS expect this one, unless they are told otherwise.
const S3_REGION: &str = "us-east-1";

/// The name and the value of the variable that gives a service's address.
fn endpoint_variable(service: &str) -> Option<(String, String)> {
    let names =
        [format!("AWS_ENDPOINT_URL_{}", service.to_uppercase()), "AWS_ENDPOINT_URL".to_owned()];
    names.into_iter().find_map(|name| variable(&name).map(|url| (name, url)))
}

fn region_variable() -> Option<String> {
    variable("AWS_REGION").or_else(|| variable("AWS_DEFAULT_REGION"))
}

/// The settings of an `[aws]` section that keep a project on the S3 server that the environment names.
pub(crate) fn s3_settings_of_environment() -> Result<Vec<(&'static str, String)>> {
    let server = endpoint_variable("s3").map(|(name, url)| endpoint(&name, &url).map(|_| url));
    let settings = [("s3_endpoint", server.transpose()?), ("region", region_variable())];
    Ok(settings.into_iter().filter_map(|(key, value)| Some((key, value?))).collect())
}

impl AwsSection {
    fn region(&self) -> Option<String> {
        region_variable().or(self.region.clone())
    }

    pub(super) fn s3_server(&self, http: &Arc<Http>) -> Arc<Server> {
        let access = || {
            let region = self.region().unwrap_or(S3_REGION.to_owned());
            let mut s3 =
                self.endpoint("s3", Some(&azure::plain("the AWS region", &region)?), None)?;
            if let Some(url) =
                self.s3_endpoint.as_ref().filter(|_| endpoint_variable("s3").is_none())
            {
                if self.is_distrusted {
                    return Err(ConfigError::DistrustedS3.into());
                }
                s3.url = endpoint("`aws.s3_endpoint`", url)?;
            }
            Ok((s3, self.login(&region, http)?))
        };
        Server::new(access(), http.clone())
    }

    /// A `region` or a `host` that is given comes before any that is configured.
    pub(super) fn endpoint(
        &self,
        service: &'static str,
        region: Option<&str>,
        host: Option<&str>,
    ) -> Result<Endpoint> {
        let region = match region {
            Some(region) => azure::plain("the region of the ARN", region)?,
            None => azure::name("AWS_REGION", "aws.region", &self.region())?,
        };
        let url = match (host, endpoint_variable(service)) {
            (Some(host), _) => endpoint("the host in the key's URI", &format!("https://{host}")),
            (None, Some((name, url))) => endpoint(&name, &url),
            (None, None) => endpoint("the region", &Endpoint::public_url(service, &region)),
        };
        Ok(Endpoint { service, region, url: url? })
    }

    pub(super) fn login(&self, region: &str, http: &Arc<Http>) -> Result<Arc<Login>> {
        let Self { profile, role_arn, .. } = self;
        let (oidc, role) = (azure::oidc(http), variable("AWS_ROLE_ARN").or(role_arn.clone()));
        // A job has no files of AWS, so there a profile that only lexops.toml names gives way to a role.
        let role = role.filter(|_| oidc.endpoint.is_some());
        let profile = variable("AWS_PROFILE").or(profile.clone().filter(|_| role.is_none()));
        let keys = variable("AWS_ACCESS_KEY_ID").zip(variable("AWS_SECRET_ACCESS_KEY"));
        Ok(Login::new(match (keys, profile, role) {
            (Some((id, secret)), ..) => LoginMethod::Keys(Credentials {
                id,
                secret: Secret::new(secret),
                session: variable("AWS_SESSION_TOKEN").map(Secret::new),
            }),
            (None, Some(name), _) => {
                let home = std::env::home_dir().unwrap_or_default().join(".aws");
                let files =
                    [("AWS_SHARED_CREDENTIALS_FILE", "credentials"), ("AWS_CONFIG_FILE", "config")]
                        .map(|(name, usual)| {
                            variable(name).map_or_else(|| home.join(usual), PathBuf::from)
                        });
                LoginMethod::Profile { name, files }
            }
            (None, None, Some(role)) => {
                LoginMethod::Oidc { oidc, role, sts: self.endpoint("sts", Some(region), None)?.url }
            }
            (None, None, None) => return Err(ConfigError::NoAwsLogin.into()),
        }))
    }
}
