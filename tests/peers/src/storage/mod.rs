//! A container in real Azurite, behind a front that adds what Azurite lacks: it checks that a token
//! came from Entra, and it breaks every listing into short pages.

mod azurite;
mod saved;

use std::{
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use aws_lc_rs::hmac;
use axum_core::body::Body;
use azurite::Azurite;
use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use reqwest::{RequestBuilder, header::HeaderMap};
use saved::Alias;
pub use saved::SavedBlobs;

use crate::{
    Entra, entra,
    pki::TLS,
    server::{self, Logged, Port, Response, Server},
};

const ACCOUNT_KEY: &[u8] = b"a key for tests";
const RESOURCE: &str = "https://storage.azure.com";
const FIRST_MARKER: &str = "after-an-empty-page";

pub struct Storage {
    pub server: Server,
    front: Arc<Front>,
    token: String,
}

struct Front {
    container: Mutex<Container>,
    client: reqwest::Client,
    entra: entra::Shared,
}

/// Stands for [`Storage::CONTAINER`] in the shared Azurite.
#[derive(Clone)]
struct Container {
    url: String,
    etags: Vec<Alias>,
    _azurite: Arc<Azurite>,
}

impl Front {
    fn container(&self) -> MutexGuard<'_, Container> {
        self.container.lock().unwrap()
    }
}

impl Container {
    fn on(azurite: Arc<Azurite>) -> Self {
        let url = format!("{}/{}/c{}", azurite.url, Storage::ACCOUNT, crate::random_hex(8));
        Self { url, etags: Vec::new(), _azurite: azurite }
    }

    fn to_azurite(&self, text: &str) -> String {
        self.etags.iter().fold(text.to_owned(), |text, it| text.replace(&it.shown, &it.real))
    }

    fn to_client(&self, text: &str) -> String {
        self.etags.iter().fold(text.to_owned(), |text, it| text.replace(&it.real, &it.shown))
    }
}

impl Storage {
    pub const ACCOUNT: &str = "stlexindexes";
    pub const CONTAINER: &str = "lex";

    /// Nothing, and a skip, when Azurite is not installed.
    pub fn start(entra: &Entra) -> Option<Self> {
        let azurite = Azurite::shared()?;
        let ca = reqwest::Certificate::from_pem(TLS.ca_pem.as_bytes()).unwrap();
        // Node closes an idle connection after five seconds, perhaps just as it is used again.
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([ca]);
        let client = client.pool_idle_timeout(Duration::from_secs(1)).build().unwrap();
        let container = Container::on(azurite).into();
        let front = Arc::new(Front { container, client, entra: entra.shared() });
        let server = Port::open("https").serve(&front, handle);
        let storage = Self { server, front, token: entra.token(RESOURCE) };
        storage.create_container();
        Some(storage)
    }

    fn create_container(&self) {
        assert_eq!(self.direct("PUT", "?restype=container", &[], "").0, 201);
    }

    fn delete_container(&self) {
        self.direct("DELETE", "?restype=container", &[], "");
    }

    /// The container's.
    pub fn url(&self) -> String {
        format!("{}/{}/{}", self.server.url(), Self::ACCOUNT, Self::CONTAINER)
    }

    /// The query of an account SAS, which Azurite checks as Azure does.
    pub fn sas(&self, permissions: &str) -> String {
        let (expiry, version) = ("2999-01-01T00:00:00Z", "2020-08-04");
        let signed =
            format!("{}\n{permissions}\nb\nsco\n\n{expiry}\n\n\n{version}\n", Self::ACCOUNT);
        let signature =
            hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, ACCOUNT_KEY), signed.as_bytes());
        url::form_urlencoded::Serializer::new(String::new())
            .extend_pairs([
                ("sv", version),
                ("ss", "b"),
                ("srt", "sco"),
                ("sp", permissions),
                ("se", expiry),
            ])
            .append_pair("sig", &STANDARD.encode(signature))
            .finish()
    }

    /// A request by some other tool, which the front does not see. `target` follows the container.
    pub fn direct(
        &self,
        method: &str,
        target: &str,
        headers: &[(&str, &str)],
        body: &str,
    ) -> (u16, String) {
        let request = self.request(method, target).body(body.to_owned());
        let request = headers.iter().fold(request, |it, (name, value)| it.header(*name, *value));
        let (status, _, body) = self.exchange(request);
        (status, String::from_utf8_lossy(&body).into_owned())
    }

    fn request(&self, method: &str, target: &str) -> RequestBuilder {
        let url = format!("{}{target}", self.front.container().url);
        let request = self.front.client.request(method.parse().unwrap(), url);
        request.bearer_auth(&self.token).header("x-ms-version", "2023-11-03")
    }

    fn exchange(&self, request: RequestBuilder) -> (u16, HeaderMap, Bytes) {
        crate::block_on(async {
            let response = send(request).await.unwrap();
            let (status, headers) = (response.status().as_u16(), response.headers().clone());
            (status, headers, response.bytes().await.unwrap())
        })
    }

    pub fn put(&self, name: &str, text: &str) {
        let block_blob = [("x-ms-blob-type", "BlockBlob")];
        assert_eq!(self.direct("PUT", &format!("/{name}"), &block_blob, text).0, 201);
    }

    /// A small blob's JSON, or null.
    pub fn json(&self, name: &str) -> serde_json::Value {
        serde_json::from_str(&self.direct("GET", &format!("/{name}"), &[], "").1)
            .unwrap_or_default()
    }

    pub fn names(&self, prefix: &str) -> Vec<String> {
        let (_, xml) =
            self.direct("GET", &format!("?restype=container&comp=list&prefix={prefix}"), &[], "");
        xml.split("<Name>").skip(1).map(|rest| rest.split('<').next().unwrap().to_owned()).collect()
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.delete_container();
        }
    }
}

/// On a busy machine Node may still close a connection with a request unread in it, and Azurite
/// ignores its own flag for keeping them open.
async fn send(request: RequestBuilder) -> reqwest::Result<reqwest::Response> {
    match request.try_clone().unwrap().send().await {
        Err(_) => request.send().await,
        answered => answered,
    }
}

fn error(status: u16, code: &str) -> Response {
    let body = format!("<?xml version=\"1.0\"?><Error><Code>{code}</Code></Error>");
    server::with(server::bytes(status, body), "x-ms-error-code", code)
}

async fn handle(front: Arc<Front>, request: Logged, body: Body) -> Response {
    let (query, body) = (request.query(), server::read(body).await);
    if !query.contains_key("sig") && !front.entra.admits(&request, RESOURCE) {
        return error(401, "InvalidAuthenticationInfo");
    }
    let container = format!("/{}/{}", Storage::ACCOUNT, Storage::CONTAINER);
    let rest = request.target.strip_prefix(&container).filter(|rest| rest.starts_with(['/', '?']));
    let Some(rest) = rest else { return error(404, "ContainerNotFound") };
    let container = front.container().clone();
    let mut url = format!("{}{rest}", container.url);
    let is_list = query.get("comp").is_some_and(|comp| comp == "list");
    if is_list {
        if !query.contains_key("marker") {
            let page = format!(
                "<EnumerationResults><Blobs/><NextMarker>{FIRST_MARKER}</NextMarker></EnumerationResults>"
            );
            return server::bytes(200, page);
        }
        url = url.replace(&format!("marker={FIRST_MARKER}"), "marker=") + "&maxresults=2";
    }

    let mut headers = request.headers;
    headers.remove("host");
    rewrite(&mut headers, "if-match", |etag| container.to_azurite(etag));
    let forward = front.client.request(request.method.parse().unwrap(), url).headers(headers);
    let Ok(answer) = send(forward.body(body)).await else { return error(500, "InternalError") };
    let mut response = Response::default();
    (*response.status_mut(), *response.headers_mut()) = (answer.status(), answer.headers().clone());
    for name in ["transfer-encoding", "connection", "keep-alive"] {
        response.headers_mut().remove(name);
    }
    rewrite(response.headers_mut(), "etag", |etag| container.to_client(etag));
    if is_list {
        response.headers_mut().remove("content-length");
        let page = container.to_client(&answer.text().await.unwrap_or_default());
        return response.map(|_| page.into());
    }
    response.map(|_| Body::from_stream(answer.bytes_stream()))
}

fn rewrite(headers: &mut HeaderMap, name: &str, change: impl Fn(&str) -> String) {
    if let Some(value) = headers.get_mut(name) {
        *value = change(value.to_str().unwrap()).parse().unwrap();
    }
}
