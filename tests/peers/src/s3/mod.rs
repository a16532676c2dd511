//! A bucket in a real S3 server, behind a front that counts and misbehaves. The server itself checks
//! each signature.

mod servers;

use std::{
    sync::{Arc, Mutex},
    time::{Duration, SystemTime},
};

use aws_sigv4::{
    http_request::{
        PayloadChecksumKind, PercentEncodingMode, SignableBody, SignableRequest, SigningSettings,
        sign,
    },
    sign::v4,
};
use axum_core::body::Body;
use reqwest::header::HeaderMap;
use servers::Running;

use crate::{
    Fault,
    server::{self, Logged, Port, Response, Server},
};

/// After some refusals MinIO closes the connection, and does not say so.
const ONCE: (&str, &str) = ("connection", "close");

type Rewrite = Box<dyn Fn(&mut Logged) + Send>;

pub struct S3 {
    pub server: Server,
    pub bucket: String,
    front: Arc<Front>,
}

struct Front {
    real: Arc<Running>,
    client: reqwest::Client,
    rewrite: Mutex<Option<Rewrite>>,
}

pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Reply {
    /// The text of each XML element with this name.
    pub fn all(&self, name: &str) -> Vec<String> {
        let (text, start) = (String::from_utf8_lossy(&self.body), format!("<{name}>"));
        text.split(&start).skip(1).map(|rest| rest.split('<').next().unwrap().to_owned()).collect()
    }
}

impl S3 {
    pub const KEY_ID: &str = "testkey";
    pub const SECRET: &str = "a-secret-for-tests";

    /// A bucket with Object Lock. Nothing, and a skip, when the server is not installed.
    pub fn minio() -> Option<Self> {
        Some(Self::on(servers::shared_minio()?, true))
    }

    /// The same on a server of its own, where no other test's uploads are listed.
    pub fn minio_alone() -> Option<Self> {
        Some(Self::on(servers::minio()?, true))
    }

    pub fn seaweedfs() -> Option<Self> {
        Some(Self::on(servers::seaweedfs()?, true))
    }

    /// Another bucket of the same server. Without Object Lock it keeps no versions.
    pub fn sibling(&self, has_object_lock: bool) -> Self {
        Self::on(self.front.real.clone(), has_object_lock)
    }

    /// Another bucket of MinIO's, with the very same versions. It takes them from MinIO's own folder.
    pub fn copy(&self) -> Self {
        let (copy, data) = (self.sibling(true), self.front.real.folder.path().join("data"));
        let mut cp = std::process::Command::new("cp");
        assert!(
            cp.arg("-alT")
                .args([&self.bucket, &copy.bucket])
                .current_dir(data)
                .status()
                .unwrap()
                .success()
        );
        copy
    }

    fn on(real: Arc<Running>, has_object_lock: bool) -> Self {
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        let front = Arc::new(Front { real, client, rewrite: Mutex::default() });
        let server = Port::open("http").serve(&front, handle);
        let s3 = Self { server, bucket: format!("b{}", crate::random_hex(6)), front };
        let lock = [("x-amz-bucket-object-lock-enabled", "true")];
        // A server says that it is ready a moment before it is.
        for _ in 0..600 {
            if s3.direct("PUT", "", &lock[..has_object_lock.into()], "").status == 200 {
                return s3;
            }
            std::thread::sleep(Duration::from_millis(100));
        }
        panic!("the server makes no bucket")
    }

    /// The server's own address, with no front before it.
    pub fn direct_url(&self) -> &str {
        &self.front.real.url
    }

    /// What leads a program to the front, as the server's administrator.
    pub fn environment(&self) -> [(&'static str, &str); 3] {
        [
            ("AWS_ENDPOINT_URL", self.server.url()),
            ("AWS_ACCESS_KEY_ID", Self::KEY_ID),
            ("AWS_SECRET_ACCESS_KEY", Self::SECRET),
        ]
    }

    /// Has the front change each request, as a server might misread it, and sign it anew.
    pub fn rewrite(&self, change: impl Fn(&mut Logged) + Send + 'static) {
        *self.front.rewrite.lock().unwrap() = Some(Box::new(change));
    }

    /// A refusal as S3's reference gives it. The status may be 200.
    pub fn error(status: u16, code: &str) -> Fault {
        let body = format!(
            "<?xml version=\"1.0\"?>\n  <Error><Code>{code}</Code><Message>As asked</Message></Error>"
        );
        Fault::Refuse { status, headers: Vec::new(), body }
    }

    /// A request by some other tool, which the front does not see. `target` follows the bucket.
    pub fn direct(
        &self,
        method: &str,
        target: &str,
        headers: &[(&str, &str)],
        body: &str,
    ) -> Reply {
        self.exchange("s3", method, &format!("/{}{target}", self.bucket), headers, body)
    }

    fn exchange(
        &self,
        service: &str,
        method: &str,
        target: &str,
        headers: &[(&str, &str)],
        body: &str,
    ) -> Reply {
        let request =
            self.front.signed(service, method, target, headers, body.into()).header(ONCE.0, ONCE.1);
        crate::block_on(async {
            let Ok(response) = request.send().await else {
                return Reply { status: 0, headers: HeaderMap::new(), body: Vec::new() };
            };
            let (status, headers) = (response.status().as_u16(), response.headers().clone());
            Reply { status, headers, body: response.bytes().await.unwrap().into() }
        })
    }

    /// The variables of a login that may do only what this policy allows.
    pub fn login_with(&self, policy: &str) -> [(&'static str, String); 3] {
        let form = url::form_urlencoded::Serializer::new(String::new())
            .extend_pairs([("Action", "AssumeRole"), ("Version", "2011-06-15"), ("Policy", policy)])
            .finish();
        let headers = [("content-type", "application/x-www-form-urlencoded")];
        let reply = self.exchange("sts", "POST", "/", &headers, &form);
        assert_eq!(reply.status, 200, "{:?}", reply.all("Message"));
        [
            ("AWS_ACCESS_KEY_ID", "AccessKeyId"),
            ("AWS_SECRET_ACCESS_KEY", "SecretAccessKey"),
            ("AWS_SESSION_TOKEN", "SessionToken"),
        ]
        .map(|(variable, element)| (variable, reply.all(element).remove(0)))
    }

    /// The status of a GET with no login.
    pub fn anonymous(&self, target: &str) -> u16 {
        let request =
            self.front.client.get(format!("{}/{}{target}", self.direct_url(), self.bucket));
        let request = request.header(ONCE.0, ONCE.1);
        crate::block_on(async { request.send().await.unwrap().status().as_u16() })
    }

    pub fn keys(&self, prefix: &str) -> Vec<String> {
        self.direct("GET", &format!("?list-type=2&prefix={prefix}"), &[], "").all("Key")
    }

    /// The key of each version and of each delete marker.
    pub fn versions(&self, prefix: &str) -> Vec<String> {
        self.direct("GET", &format!("?prefix={prefix}&versions="), &[], "").all("Key")
    }

    /// The key of each unfinished upload.
    pub fn uploads(&self) -> Vec<String> {
        let list = |prefix: &str| {
            let prefix = String::from_iter(url::form_urlencoded::byte_serialize(prefix.as_bytes()));
            self.direct("GET", &format!("?prefix={prefix}&uploads="), &[], "").all("Key")
        };
        // With no prefix, MinIO lists those of every bucket.
        std::collections::BTreeSet::from_iter(list("")).iter().flat_map(|key| list(key)).collect()
    }

    /// A small object's JSON, or null.
    pub fn json(&self, key: &str) -> serde_json::Value {
        serde_json::from_slice(&self.direct("GET", &format!("/{key}"), &[], "").body)
            .unwrap_or_default()
    }
}

// MinIO deletes no bucket that has locked files.
impl Drop for S3 {
    fn drop(&mut self) {
        let _ =
            std::fs::remove_dir_all(self.front.real.folder.path().join("data").join(&self.bucket));
    }
}

impl Front {
    fn signed(
        &self,
        service: &str,
        method: &str,
        target: &str,
        headers: &[(&str, &str)],
        body: Vec<u8>,
    ) -> reqwest::RequestBuilder {
        let identity =
            aws_credential_types::Credentials::new(S3::KEY_ID, S3::SECRET, None, None, "tests")
                .into();
        let mut settings = SigningSettings::default();
        settings.percent_encoding_mode = PercentEncodingMode::Single;
        settings.payload_checksum_kind = PayloadChecksumKind::XAmzSha256;
        let parameters =
            v4::SigningParams::builder().identity(&identity).region("us-east-1").name(service);
        let parameters = parameters.time(SystemTime::now()).settings(settings).build().unwrap();
        let url = format!("{}{target}", self.real.url);
        let request =
            SignableRequest::new(method, &url, headers.iter().copied(), SignableBody::Bytes(&body));
        let signature = sign(request.unwrap(), &parameters.into()).unwrap();
        let request = self
            .client
            .request(method.parse().unwrap(), &url)
            .header("content-length", body.len())
            .body(body);
        let headers = headers.iter().copied().chain(signature.output().headers());
        headers.fold(request, |request, (name, value)| request.header(name, value))
    }
}

async fn handle(front: Arc<Front>, mut request: Logged, body: Body) -> Response {
    let body = server::read(body).await;
    if request.header("content-length").is_some_and(|length| length != body.len().to_string()) {
        return server::bytes(400, "<Error><Code>IncompleteBody</Code></Error>");
    }
    let is_rewritten =
        front.rewrite.lock().unwrap().as_ref().map(|change| change(&mut request)).is_some();
    let forward = if is_rewritten && request.header("authorization").is_some() {
        for name in [
            "authorization",
            "connection",
            "host",
            "content-length",
            "x-amz-date",
            "x-amz-content-sha256",
        ] {
            request.headers.remove(name);
        }
        let headers = Vec::from_iter(
            request.headers.iter().map(|(name, it)| (name.as_str(), it.to_str().unwrap())),
        );
        front.signed("s3", &request.method, &request.target, &headers, body).header(ONCE.0, ONCE.1)
    } else {
        // The host stays as it was signed.
        let url = format!("{}{}", front.real.url, request.target);
        front
            .client
            .request(request.method.parse().unwrap(), url)
            .headers(request.headers)
            .body(body)
    };
    // A connection that MinIO has closed has carried nothing to it.
    let answer = match forward.try_clone().unwrap().send().await {
        Err(_) => forward.send().await,
        answer => answer,
    };
    let Ok(answer) = answer else { return server::bytes(502, "") };
    let mut response = Response::default();
    (*response.status_mut(), *response.headers_mut()) = (answer.status(), answer.headers().clone());
    for name in ["transfer-encoding", "connection"] {
        response.headers_mut().remove(name);
    }
    response.map(|_| Body::from_stream(answer.bytes_stream()))
}
