//! Where AWS is and how to log in. AWS's own variables override `lexops.toml`.

use std::{path::PathBuf, sync::Arc};

use schemars::JsonSchema;
use serde::Deserialize;

use super::{ConfigError, Project, azure, endpoint, variable};
use crate::{
    error::Result,
    services::{
        Secret,
        aws::{Credentials, Endpoint, Login, LoginMethod},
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
    /// For a key that is not named by its ARN. `AWS_REGION` overrides it.
    region: Option<String>,
}

impl Project {
    /// A `region` or a `host` that is given comes before any that is configured.
    pub(super) fn aws_endpoint(
        &self,
        service: &'static str,
        region: Option<&str>,
        host: Option<&str>,
    ) -> Result<Endpoint> {
        let configured = variable("AWS_DEFAULT_REGION").or(self.file.aws.region.clone());
        let region = match region {
            Some(region) => azure::plain("the region of the ARN", region)?,
            None => azure::name("AWS_REGION", "aws.region", &configured)?,
        };
        let names =
            [format!("AWS_ENDPOINT_URL_{}", service.to_uppercase()), "AWS_ENDPOINT_URL".to_owned()];
        let url = match (host, names.iter().find_map(|name| Some((name, variable(name)?)))) {
            (Some(host), _) => endpoint("the host in the key's URI", &format!("https://{host}")),
            (None, Some((name, url))) => endpoint(name, &url),
            (None, None) => endpoint("the region", &Endpoint::public_url(service, &region)),
        };
        Ok(Endpoint { service, region, url: url? })
    }

    pub(super) fn aws_login(&self, region: &str) -> Result<Arc<Login>> {
        let AwsSection { profile, role_arn, .. } = &self.file.aws;
        let (oidc, role) = (azure::oidc(&self.http), variable("AWS_ROLE_ARN").or(role_arn.clone()));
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
            (None, None, Some(role)) => LoginMethod::Oidc {
                oidc,
                role,
                sts: self.aws_endpoint("sts", Some(region), None)?.url,
            },
            (None, None, None) => return Err(ConfigError::NoAwsLogin.into()),
        }))
    }
}
