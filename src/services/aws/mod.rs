//! Requests to AWS. `aws-sigv4` signs them, and lexops' one client sends them.

mod login;

use std::time::SystemTime;

use aws_sigv4::{
    http_request::{SignableBody, SignableRequest, SigningSettings, sign},
    sign::v4,
};
pub(crate) use login::{Credentials, Login, LoginMethod};
use reqwest::RequestBuilder;
use url::Url;

use super::{Http, ServiceError};
use crate::error::Result;

/// One service in one region.
#[derive(Clone)]
pub(crate) struct Endpoint {
    /// Its name in a signature, such as `kms`.
    pub(crate) service: &'static str,
    pub(crate) region: String,
    pub(crate) url: Url,
}

impl Endpoint {
    /// Where AWS itself has the service.
    pub(crate) fn public_url(service: &str, region: &str) -> String {
        let suffix = if region.starts_with("cn-") { ".cn" } else { "" };
        format!("https://{service}.{region}.amazonaws.com{suffix}")
    }

    pub(crate) fn signed_post(
        &self,
        http: &Http,
        credentials: &Credentials,
        headers: &[(&str, &str)],
        body: Vec<u8>,
    ) -> Result<RequestBuilder> {
        let Credentials { id, secret, session } = credentials;
        let session = session.as_ref().map(|it| it.expose().to_owned());
        let identity =
            aws_credential_types::Credentials::new(id, secret.expose(), session, None, "lexops")
                .into();
        let parameters = v4::SigningParams::builder()
            .identity(&identity)
            .region(&self.region)
            .name(self.service)
            .time(SystemTime::now())
            .settings(SigningSettings::default())
            .build()
            .expect("every parameter is set");
        let url = self.url.as_str();
        let signed =
            SignableRequest::new("POST", url, headers.iter().copied(), SignableBody::Bytes(&body))
                .and_then(|request| sign(request, &parameters.into()))
                .map_err(|error| {
                    ServiceError::denied("signing a request to AWS", error, "check the credentials")
                })?;
        let headers = headers.iter().copied().chain(signed.output().headers());
        let request = http.client()?.post(url).body(body);
        Ok(headers.fold(request, |request, (name, value)| request.header(name, value)))
    }
}
