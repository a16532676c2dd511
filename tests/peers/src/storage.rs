//! A container in real Azurite, behind a front that adds what Azurite lacks: it checks that a token
//! came from Entra, and it breaks every listing into short pages.

use std::{
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
    sync::{Arc, LazyLock, Mutex},
    time::{Duration, Instant},
};

use aws_lc_rs::hmac;
use axum::body::Body;
use base64::{Engine, engine::general_purpose::STANDARD};

use crate::{
    Entra, entra, keep,
    pki::TLS,
    server::{self, Logged, Port, Response, Server},
    shared,
};

const ACCOUNT_KEY: &[u8] = b"a key for tests";
const RESOURCE: &str = "https://storage.azure.com";
const FIRST_MARKER: &str = "after-an-empty-page";

pub struct Storage {
    pub server: Server,
    front: Arc<Front>,
    token: String,
    _azurite: Arc<Azurite>,
}

struct Front {
    /// The container that stands for [`Storage::CONTAINER`] in the shared Azurite.
    upstream: String,
    client: reqwest::Client,
    entra: entra::Shared,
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
        let upstream = format!("{}/{}/c{}", azurite.url, Self::ACCOUNT, crate::random_hex(8));
        let front = Arc::new(Front { upstream, client, entra: entra.shared() });
        let server = Port::open("https").serve(&front, handle);
        let storage = Self { server, front, token: entra.token(RESOURCE), _azurite: azurite };
        assert_eq!(storage.direct("PUT", "?restype=container", &[], "").0, 201);
        Some(storage)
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
        let url = format!("{}{target}", self.front.upstream);
        let request =
            self.front.client.request(method.parse().unwrap(), url).bearer_auth(&self.token);
        let request = headers.iter().fold(request, |it, (name, value)| it.header(*name, *value));
        let request = request.header("x-ms-version", "2023-11-03").body(body.to_owned());
        crate::block_on(async {
            let response = send(request).await.unwrap();
            (response.status().as_u16(), response.text().await.unwrap())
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
            self.direct("DELETE", "?restype=container", &[], "");
        }
    }
}

struct Azurite {
    /// A shell, which kills it when its standard input closes: on a drop, or when this process ends.
    shell: Child,
    url: String,
    started: Instant,
}

impl Azurite {
    /// Ten minutes after its start Azurite collects its garbage, in quadratic time, and answers
    /// nobody meanwhile. After a sweep that takes minutes. So none is kept until then.
    const SERVES_FOR: Duration = Duration::from_secs(120);

    fn shared() -> Option<Arc<Self>> {
        static NEWEST: Mutex<Option<Arc<Azurite>>> = Mutex::new(None);
        let program = shared::installed("azurite/node_modules/.bin/azurite-blob")?;
        let mut newest = NEWEST.lock().unwrap();
        newest.take_if(|azurite| azurite.started.elapsed() > Self::SERVES_FOR);
        Some(newest.get_or_insert_with(|| Self::start(&program).into()).clone())
    }

    fn start(program: &std::path::Path) -> Self {
        static FILES: LazyLock<[std::path::PathBuf; 2]> = LazyLock::new(|| {
            [
                keep("azurite.pem", &TLS.certificate.pem()),
                keep("azurite.key", &TLS.key.serialize_pem()),
            ]
        });
        let accounts = format!("{}:{}", Storage::ACCOUNT, STANDARD.encode(ACCOUNT_KEY));
        let mut shell = Command::new("sh")
            .args(["-c", r#"{ "$0" "$@" || echo failed; } & read -r _; pkill -9 -P $!"#])
            .arg(program)
            .args([
                "--blobHost",
                "127.0.0.1",
                "--blobPort",
                "0",
                "--inMemoryPersistence",
                "--silent",
            ])
            .args(["--disableTelemetry", "--skipApiVersionCheck", "--oauth", "basic", "--cert"])
            .arg(&FILES[0])
            .arg("--key")
            .arg(&FILES[1])
            .env("AZURITE_ACCOUNTS", accounts)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let lines = BufReader::new(shell.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
        let mut lines = lines.take_while(|line| line != "failed");
        let url = lines.find_map(|line| Some(line.split_once("listens on ")?.1.to_owned()));
        Self { shell, url: url.expect("Azurite did not start"), started: Instant::now() }
    }
}

impl Drop for Azurite {
    fn drop(&mut self) {
        // Waiting closes its standard input first.
        let _ = self.shell.wait();
    }
}

/// On a busy machine Node may still close a connection with a request unread in it, and Azurite
/// ignores its own flag for keeping them open.
async fn send(request: reqwest::RequestBuilder) -> reqwest::Result<reqwest::Response> {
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
    let mut url = format!("{}{rest}", front.upstream);
    if query.get("comp").is_some_and(|comp| comp == "list") {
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
    let forward = front.client.request(request.method.parse().unwrap(), url).headers(headers);
    let Ok(answer) = send(forward.body(body)).await else { return error(500, "InternalError") };
    let mut response = Response::default();
    (*response.status_mut(), *response.headers_mut()) = (answer.status(), answer.headers().clone());
    for name in ["transfer-encoding", "connection", "keep-alive"] {
        response.headers_mut().remove(name);
    }
    response.map(|_| Body::from_stream(answer.bytes_stream()))
}
