//! A fake GitHub on three hosts: the API with git, uploads, and signed downloads.
//!
//! It hides drafts from get-by-tag, lags, pages, allows duplicate drafts, leaves `starter` assets,
//! renames assets, locks releases and spends tags. Every repository exists, except `missing/*`.

mod actions;
mod assets;
mod auth;
mod deployments;
mod git;
mod graphql;
mod issues;
mod json;
mod releases;
mod repository;
mod tracker;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    process::{Command, Output},
    sync::{Arc, Mutex, MutexGuard},
};

pub use actions::Run;
pub use assets::LINK_SIGNATURE;
use auth::Caller;
use axum_core::body::Body;
pub use deployments::Deployment;
pub use issues::{Issue, Post, Pull};
use serde_json::{Value, json};

use crate::server::{self, Logged, Port, Response, Server};

pub struct GitHub {
    pub api: Server,
    pub uploads: Server,
    pub downloads: Server,
    state: Shared,
}

type Shared = Arc<Mutex<State>>;

/// Where GitHub has been seen to answer in more than one way.
#[derive(Clone)]
pub struct Quirks {
    /// The most items on a page.
    pub page_size: usize,
    /// How many reads miss a new draft, tag or attestation.
    pub lag: u32,
    /// The API lies under `/api/v3`.
    pub enterprise: bool,
    /// The API serves an asset itself, and ignores a range.
    pub serves_assets: bool,
    /// An attestation has `bundle`, and no `bundle_url`.
    pub inline_bundles: bool,
    /// "No attestation yet" and "immutability is off" are 200, and not 404.
    pub avoids_404: bool,
    /// Assets have no digest, like those from before June 2025.
    pub lacks_digests: bool,
    /// How many releases can be listed at all.
    pub deepest: usize,
}

impl Default for Quirks {
    fn default() -> Self {
        Self {
            page_size: 4,
            lag: 1,
            enterprise: false,
            serves_assets: false,
            inline_bundles: false,
            avoids_404: false,
            lacks_digests: false,
            deepest: 1000,
        }
    }
}

impl Quirks {
    pub fn other_answers() -> Self {
        let default = Self::default();
        Self {
            enterprise: true,
            serves_assets: true,
            inline_bundles: true,
            avoids_404: true,
            ..default
        }
    }
}

#[derive(Clone)]
pub struct State {
    pub quirks: Quirks,
    pub repositories: BTreeMap<String, Repository>,
    pub releases: Vec<Release>,
    pub assets: Vec<Asset>,
    /// Holds `<name>.git` for each repository that a test has filled.
    pub git_root: Option<PathBuf>,
    pub anyone_may_clone: bool,
    /// It then has a version, and makes no attestations.
    pub is_enterprise_server: bool,
    /// How many uploads are still to end in 502, leaving a `starter` asset.
    pub broken_uploads: u32,
    /// How many download links are still to be expired when they are used.
    pub expired_links: u32,
    /// Commits that only a token with Workflows write may tag, or name as a release's target.
    pub workflow_commits: BTreeSet<String>,
    /// How long an installation's token lasts.
    pub token_seconds: i64,
    /// With the repository that each is narrowed to.
    pub installation_tokens: BTreeMap<String, Value>,
    /// Each query of lexops, with its answer.
    pub queries: Vec<[Value; 2]>,
    next_id: u64,
    /// Of the API, the upload host and the download host.
    urls: [String; 3],
    /// Holds the bytes of each asset that there has been.
    folder: Arc<tempfile::TempDir>,
}

#[derive(Clone, Default)]
pub struct Repository {
    pub id: u64,
    pub mutable: bool,
    pub private: bool,
    /// What each tag's ref holds, and how many reads will still miss it.
    pub tags: BTreeMap<String, (String, u32)>,
    /// The commit of each tag object.
    pub tag_objects: BTreeMap<String, String>,
    pub spent_tags: BTreeSet<String>,
    pub attestations: Vec<Attestation>,
    /// The types of the rules on every branch.
    pub rules: Vec<&'static str>,
    /// Classic protection of every branch, as the API shows it.
    pub protection: Option<Value>,
    pub latest: Option<u64>,
    /// The inputs that each workflow file declares.
    pub workflows: BTreeMap<String, Vec<String>>,
    pub runs: Vec<Run>,
    pub issues: Vec<Issue>,
    pub labels: Vec<String>,
    /// By commit, oldest first.
    pub statuses: BTreeMap<String, Vec<Value>>,
    pub is_organizations: bool,
    pub allows_auto_merge: bool,
    /// The statuses that a ruleset requires.
    pub required_checks: Vec<&'static str>,
    /// What Actions lists under `secrets`, `variables`, `runners` and the like.
    pub settings: BTreeMap<&'static str, Vec<Value>>,
    pub deployments: Vec<Deployment>,
    /// By commit.
    pub check_runs: BTreeMap<String, Vec<Value>>,
}

#[derive(Clone)]
pub struct Attestation {
    pub tag_object: String,
    pub initiator: &'static str,
    pub bundle: Value,
    pub hidden_for: u32,
}

#[derive(Clone, Debug, Default)]
pub struct Release {
    pub id: u64,
    pub repository: String,
    pub tag: String,
    pub target: String,
    pub title: String,
    pub notes: String,
    pub draft: bool,
    pub prerelease: bool,
    pub immutable: bool,
    /// Instead of a day in August 2026.
    pub published_at: Option<String>,
    hidden_for: u32,
}

#[derive(Clone, Debug)]
pub struct Asset {
    pub id: u64,
    pub release: u64,
    pub name: String,
    pub size: u64,
    /// Nothing while it is in the state `starter`.
    pub sha256: Option<String>,
    pub file: PathBuf,
}

impl GitHub {
    /// A person who administers every repository.
    pub const OWNER_TOKEN: &str = "ghp_the0owners0token";
    /// A person who may write.
    pub const WRITER_TOKEN: &str = "ghp_a0writers0token";
    /// A person's fine-grained token, which can neither read nor set a check or a status.
    pub const DISPATCH_TOKEN: &str = "github_pat_a0dispatchers0token";
    pub const READER_TOKEN: &str = "github_pat_a0readers0token";
    /// `GITHUB_TOKEN`, in its long form: it writes contents, and can never administer.
    pub const ACTIONS_TOKEN: &str = "ghs_15368_eyJhbGciOiJSUzI1NiJ9.eyJqb2IiOjF9.c2lnbmF0dXJl";
    pub const APP_ID: &str = "4242";

    pub fn start(quirks: Quirks) -> Self {
        let ports = [(); 3].map(|()| Port::open("http"));
        let mut urls = ports.each_ref().map(|port| port.url.clone());
        urls[0] += if quirks.enterprise { "/api/v3" } else { "" };
        let state = Arc::new(Mutex::new(State {
            quirks,
            repositories: BTreeMap::new(),
            releases: Vec::new(),
            assets: Vec::new(),
            git_root: None,
            anyone_may_clone: false,
            is_enterprise_server: false,
            broken_uploads: 0,
            expired_links: 0,
            workflow_commits: BTreeSet::new(),
            token_seconds: 3600,
            installation_tokens: BTreeMap::new(),
            queries: Vec::new(),
            next_id: 5_000_000_000,
            urls,
            folder: tempfile::tempdir().unwrap().into(),
        }));
        let [api, uploads, downloads] = ports;
        Self {
            api: api.serve(&state, handle),
            uploads: uploads.serve(&state, assets::upload),
            downloads: downloads.serve(&state, assets::signed),
            state,
        }
    }

    /// A job's token, less what these `permissions` of a workflow do not grant.
    pub fn narrowed(token: &str, permissions: &Value) -> String {
        let suffix =
            if permissions["attestations"].is_null() { auth::WITHOUT_ATTESTATIONS } else { "" };
        format!("{token}{suffix}")
    }

    /// Classic protection that binds administrators too, and keeps the history linear.
    pub fn protection(allows_force_pushes: bool, allows_deletions: bool) -> Value {
        json!({
            "enforce_admins": { "enabled": true, "url": "https://github.invalid" },
            "required_linear_history": { "enabled": true },
            "allow_force_pushes": { "enabled": allows_force_pushes },
            "allow_deletions": { "enabled": allows_deletions },
        })
    }

    pub fn api_url(&self) -> String {
        self.state().urls[0].clone()
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// The App's private key, in PEM.
    pub fn app_key() -> String {
        auth::APP_KEY.serialize_pem()
    }

    pub fn public_tags(&self) -> Vec<String> {
        self.state().releases.iter().filter(|it| !it.draft).map(|it| it.tag.clone()).collect()
    }

    pub fn drafts(&self) -> Vec<u64> {
        self.state().releases.iter().filter(|it| it.draft).map(|it| it.id).collect()
    }

    /// A request by some other tool, as the owner.
    pub fn direct(&self, method: &str, path: &str, body: Value) -> (u16, Value) {
        let url = if path.starts_with('/') { self.api_url() + path } else { path.to_owned() };
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        let request = client.request(method.parse().unwrap(), url).bearer_auth(Self::OWNER_TOKEN);
        let request = request.header("content-type", "application/json").body(body.to_string());
        crate::block_on(async {
            let response = request.send().await.unwrap();
            let status = response.status().as_u16();
            (status, serde_json::from_slice(&response.bytes().await.unwrap()).unwrap_or_default())
        })
    }

    /// Runs real `gh` against this fake. Nothing, and a skip, when it is not installed.
    pub fn gh(&self, folder: &std::path::Path, line: &str) -> Option<Output> {
        let home = self.state().folder.path().to_owned();
        let mut command = Command::new(crate::shared::installed("gh/bin/gh")?);
        command
            .args(line.split_whitespace())
            .current_dir(folder)
            .env_clear()
            .env("HOME", home)
            .envs([
                ("GH_HOST", "github.localhost"),
                ("GH_TOKEN", Self::OWNER_TOKEN),
                ("GH_TELEMETRY", "0"),
                ("GH_NO_UPDATE_NOTIFIER", "1"),
                ("HTTP_PROXY", self.api.url()),
                ("HTTPS_PROXY", self.api.url()),
            ]);
        Some(command.output().unwrap())
    }
}

impl State {
    pub fn repository(&mut self, name: &str) -> &mut Repository {
        let id = 1000 + self.repositories.len() as u64;
        let new =
            || Repository { id, rules: vec!["deletion", "non_fast_forward"], ..Default::default() };
        self.repositories.entry(name.to_owned()).or_insert_with(new)
    }

    /// Under any name, even one that the upload host would rewrite.
    pub fn add_asset(&mut self, release: u64, name: &str, bytes: &[u8]) {
        let id = self.new_id();
        let file = self.folder.path().join(id.to_string());
        std::fs::write(&file, bytes).unwrap();
        let sha256 = Some(hex::encode(<sha2::Sha256 as sha2::Digest>::digest(bytes)));
        let (name, size) = (name.to_owned(), bytes.len() as u64);
        self.assets.push(Asset { id, release, name, size, sha256, file });
    }

    fn new_id(&mut self) -> u64 {
        self.next_id += 1;
        self.next_id
    }
}

/// A request about one repository.
struct Call<'a> {
    state: &'a mut State,
    request: &'a Logged,
    caller: Caller,
    repository: String,
    body: Value,
}

impl Call<'_> {
    fn repository(&mut self) -> &mut Repository {
        self.state.repository(&self.repository)
    }

    /// The page that the request asks for, with a link to the next.
    fn page(&self, items: Vec<Value>, wrap: impl Fn(Vec<Value>) -> Value) -> Response {
        let query = self.request.query();
        let number = |name: &str| query.get(name).and_then(|text| text.parse::<usize>().ok());
        let size = number("per_page").unwrap_or(30).min(self.state.quirks.page_size);
        let page = number("page").unwrap_or(1);
        if (page - 1) * size >= self.state.quirks.deepest {
            return error(422, "Only the first 1000 results are available.");
        }
        let has_more = items.len() > page * size;
        let response =
            server::json(200, wrap(items.into_iter().skip((page - 1) * size).take(size).collect()));
        let origin = self.state.urls[0].trim_end_matches("/api/v3");
        let filters =
            self.request.target.split(['?', '&']).skip(1).filter(|it| !it.contains("page="));
        let filters = String::from_iter(filters.map(|it| format!("{it}&")));
        let link = |page| {
            format!("<{origin}{}?{filters}per_page={size}&page={page}>", self.request.path())
        };
        let next =
            if has_more { format!(r#", {}; rel="next""#, link(page + 1)) } else { String::new() };
        server::with(response, "link", format!(r#"{}; rel="first"{next}"#, link(1)))
    }
}

fn error(status: u16, message: &str) -> Response {
    server::json(
        status,
        json!({ "message": message, "documentation_url": "https://docs.github.com/rest" }),
    )
}

fn not_found() -> Response {
    error(404, "Not Found")
}

fn invalid(resource: &str, field: &str, code: &str, message: Option<&str>) -> Response {
    let mut detail = json!({ "resource": resource, "field": field, "code": code });
    if let Some(message) = message {
        detail["message"] = message.into();
    }
    server::json(422, json!({ "message": "Validation Failed", "errors": [detail] }))
}

/// Counts a read, and says whether it still misses the thing.
fn lags(hidden_for: &mut u32) -> bool {
    std::mem::replace(hidden_for, hidden_for.saturating_sub(1)) > 0
}

/// `gh` names no operation.
fn is_lexops(query: &Value) -> bool {
    query["operationName"].is_string()
}

async fn handle(state: Shared, request: Logged, body: Body) -> Response {
    let (body, segments) = (server::read(body).await, request.segments());
    if segments.get(1).is_some_and(|name| name.ends_with(".git")) {
        return git::serve(&state, &request, body).await;
    }
    let state = &mut *state.lock().unwrap();
    let segments: Vec<_> = segments.iter().map(String::as_str).collect();
    if let [owner, name, "releases", "download", tag @ .., asset] = &segments[..] {
        return assets::public_link(state, &format!("{owner}/{name}"), &tag.join("/"), asset);
    }
    let prefix: &[_] = match segments[..] {
        _ if !state.quirks.enterprise => &[],
        [_, "graphql"] => &["api"],
        [_, _, "graphql"] => return not_found(),
        _ => &["api", "v3"],
    };
    let Some(segments) = segments.strip_prefix(prefix) else { return not_found() };
    let Some(caller) = Caller::identify(state, request.bearer()) else {
        return error(401, "Bad credentials");
    };
    let body: Value = serde_json::from_slice(&body).unwrap_or_default();
    let (repository, rest) = match segments {
        ["meta"] if state.is_enterprise_server => {
            let meta = json!({ "verifiable_password_authentication": true, "installed_version": "3.20.1" });
            return server::json(200, meta);
        }
        ["meta"] => {
            return server::json(
                200,
                json!({ "domains": { "artifact_attestations": { "trust_domain": "" } } }),
            );
        }
        ["graphql"] if body["operationName"] == "DeploymentState" => {
            return deployments::node(state, &body);
        }
        ["graphql"] if is_lexops(&body) => return tracker::answer(state, &caller, &body),
        ["graphql"] => return graphql::answer(state, &body),
        ["app", "installations", _, "access_tokens"] => return auth::issue(state, &caller, &body),
        ["repos", owner, name, rest @ ..] => (format!("{owner}/{name}"), rest),
        _ => return not_found(),
    };
    // GitHub ignores the case of a repository's name, and answers with its own spelling.
    let known = state.repositories.keys().find(|known| known.eq_ignore_ascii_case(&repository));
    let repository = known.cloned().unwrap_or(repository);
    if !caller.sees(state, &repository) {
        return not_found();
    }
    if request.method != "GET" && !caller.writes {
        return caller.refusal();
    }
    let mut call = Call { state, request: &request, caller, repository, body };
    let response = match rest {
        ["releases", rest @ ..] => call.releases(rest),
        ["actions", rest @ ..] => call.actions(rest),
        ["issues", rest @ ..] => call.issues(rest),
        ["contents", path @ ..] => call.contents(path),
        ["pulls"] => call.open_pull(),
        ["labels", name @ ..] => call.labels(name),
        ["statuses", commit] | ["commits", commit, "statuses"] => call.statuses(commit),
        ["deployments", rest @ ..] => call.deployments(rest),
        ["commits", commit, "check-runs"] => call.check_runs(commit),
        rest => call.other(rest),
    };
    server::with(response, "x-ratelimit-remaining", 4999)
}
