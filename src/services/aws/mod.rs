//! Requests to AWS. `aws-sigv4` signs them, and lexops' one client sends them.

mod login;

use std::time::SystemTime;

use aws_sigv4::{
    http_request::{
        PayloadChecksumKind, PercentEncodingMode, SignableBody, SignableRequest, SigningSettings,
        UriPathNormalizationMode, sign,
    },
    sign::v4,
};
pub(crate) use login::{Credentials, Login, LoginMethod};
use reqwest::{Method, RequestBuilder};
use url::Url;

use super::{Http, ServiceError, http};
use crate::{documents::Sha256, error::Result};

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

    pub(crate) fn is_aws(&self) -> bool {
        http::origin(&self.url) == Self::public_url(self.service, &self.region)
    }

    pub(crate) fn signed_post(
        &self,
        http: &Http,
        credentials: &Credentials,
        headers: &[(&str, &str)],
        body: Vec<u8>,
    ) -> Result<RequestBuilder> {
        let target = (Method::POST, &self.url);
        Ok(self.signed(http, credentials, target, headers, Some(Sha256::of(&body)))?.body(body))
    }

    /// A request that still lacks its body, which must have this digest if one is given.
    pub(crate) fn signed(
        &self,
        http: &Http,
        credentials: &Credentials,
        (method, url): (Method, &Url),
        headers: &[(&str, &str)],
        body: Option<Sha256>,
    ) -> Result<RequestBuilder> {
        let mut settings = SigningSettings::default();
        if self.service == "s3" {
            // S3 signs a path exactly as it is sent, and needs the body's digest in a header.
            settings.percent_encoding_mode = PercentEncodingMode::Single;
            settings.uri_path_normalization_mode = UriPathNormalizationMode::Disabled;
            settings.payload_checksum_kind = PayloadChecksumKind::XAmzSha256;
        }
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
            .settings(settings)
            .build()
            .expect("every parameter is set");
        let body = body
            .map_or(SignableBody::UnsignedPayload, |it| SignableBody::Precomputed(it.to_string()));
        let signed =
            SignableRequest::new(method.as_str(), url.as_str(), headers.iter().copied(), body)
                .and_then(|request| sign(request, &parameters.into()))
                .map_err(|error| {
                    ServiceError::denied("signing a request to AWS", error, "check the credentials")
                })?;
        let headers = headers.iter().copied().chain(signed.output().headers());
        let request = http.client()?.request(method, url.clone());
        Ok(headers.fold(request, |request, (name, value)| request.header(name, value)))
    }
}
