//! Azure Resource Manager with one container app and its model accounts, and the app's own site.
//!
//! A write to the app is applied some reads later, and refuses another meanwhile. A revision runs
//! before its weight shows, and answers later still. It pages, changes the case of ids, spells
//! numbers in two ways, and purges inactive revisions.

mod app;

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard},
};

pub use app::Revision;
use axum_core::body::Body;
use serde_json::{Value, json};

use crate::{
    Entra, entra,
    server::{self, Logged, Port, Response, Server},
};

pub struct Arm {
    pub server: Server,
    /// Serves `/<host>/attestation.json` for the app and for each revision.
    pub site: Server,
    state: Shared,
}

type Shared = Arc<Mutex<ArmState>>;

#[derive(Clone)]
pub struct ArmState {
    /// Oldest first.
    pub revisions: Vec<Revision>,
    pub traffic: Value,
    pub mode: &'static str,
    pub inactive_limit: usize,
    /// The one deployment of each account, by the account's name.
    pub models: BTreeMap<String, Value>,
    /// How many reads miss an activation.
    pub activation_lag: u32,
    /// A new revision does not start.
    pub breaks_revisions: bool,
    /// The identity has a role on the app, and none on its resource group.
    pub hides_operations: bool,
    /// What the app's own host name serves, in place of the revision that has the traffic.
    pub cached: Option<String>,
    /// What a revision says that it has mounted.
    pub manifest_ids: Vec<String>,
    /// Each revision that a write gave all the traffic.
    pub served: Vec<String>,
    /// The write that is being applied, and in how many reads.
    pending: Option<(Value, u32)>,
    /// How each write has ended.
    operations: Vec<Result<(), String>>,
    made: u32,
    reads: u32,
    url: String,
    entra: entra::Shared,
}

impl Arm {
    pub const SUBSCRIPTION: &str = "33333333-3333-3333-3333-333333333333";
    pub const GROUP: &str = "Platform";
    pub const APP: &str = "web";
    pub const DOMAIN: &str = "Calm-Sea-1.westeurope.azurecontainerapps.invalid";

    pub fn start(entra: &Entra) -> Self {
        let port = Port::open("https");
        let state = Arc::new(Mutex::new(ArmState {
            revisions: Vec::new(),
            traffic: json!([{ "latestRevision": true, "weight": 100 }]),
            mode: "Multiple",
            inactive_limit: 1,
            models: BTreeMap::new(),
            activation_lag: 0,
            breaks_revisions: false,
            hides_operations: false,
            cached: None,
            manifest_ids: Vec::new(),
            served: Vec::new(),
            pending: None,
            operations: Vec::new(),
            made: 0,
            reads: 0,
            url: port.url.clone(),
            entra: entra.shared(),
        }));
        Self {
            server: port.serve(&state, manage),
            site: Port::open("http").serve(&state, visit),
            state,
        }
    }

    pub fn state(&self) -> MutexGuard<'_, ArmState> {
        self.state.lock().unwrap()
    }

    /// The id of something in the resource group, such as `Microsoft.App/containerApps/web`.
    pub fn id(resource: &str) -> String {
        format!(
            "/subscriptions/{}/resourceGroups/{}/providers/{resource}",
            Self::SUBSCRIPTION,
            Self::GROUP
        )
    }

    /// Once all that has been asked for has happened: `name weight`, with `*` after an active one.
    pub fn picture(&self) -> String {
        let state = &mut *self.state();
        while state.pending.is_some() {
            state.tick();
        }
        let show = |it: &Revision| {
            format!("{} {}{}", it.name, state.weight(&it.name), if it.is_wanted { "*" } else { "" })
        };
        Vec::from_iter(state.revisions.iter().map(show)).join(", ")
    }
}

fn error(status: u16, code: &str, message: &str) -> Response {
    server::json(status, json!({ "error": { "code": code, "message": message } }))
}

async fn manage(state: Shared, request: Logged, body: Body) -> Response {
    let body: Value = serde_json::from_slice(&server::read(body).await).unwrap_or_default();
    let state = &mut *state.lock().unwrap();
    if !state.entra.admits(&request, &state.url) {
        return error(
            401,
            "ExpiredAuthenticationToken",
            "The access token expiry UTC time has passed.",
        );
    } else if !request.query().contains_key("api-version") {
        return error(
            400,
            "MissingApiVersionParameter",
            "The api-version query parameter is required.",
        );
    } else if request.method == "POST" && request.header("content-length").is_none() {
        return server::bytes(411, "");
    } else if request.method == "GET" {
        state.tick();
    }
    let (path, prefix) = (request.path().to_ascii_lowercase(), Arm::id("").to_ascii_lowercase());
    let Some(path) = path.strip_prefix(&prefix) else {
        return error(
            403,
            "AuthorizationFailed",
            "The client does not have authorization over this scope.",
        );
    };
    match (request.method.as_str(), &Vec::from_iter(path.split('/'))[..]) {
        (method, ["microsoft.app", "containerapps", Arm::APP, rest @ ..]) => {
            state.app(method, rest, &request, body)
        }
        ("GET", ["microsoft.app", "operations", number]) => {
            state.operation(number.parse().unwrap())
        }
        ("GET", ["microsoft.cognitiveservices", "accounts", name, rest @ ..]) => {
            match (state.models.get(*name), rest) {
                (Some(_), []) => {
                    let endpoint = format!("https://{}.openai.invalid/", name.to_uppercase());
                    server::json(
                        200,
                        json!({ "id": request.path(), "properties": { "endpoint": endpoint } }),
                    )
                }
                (Some(model), ["deployments", name]) if model["name"] == *name => {
                    server::json(200, model.clone())
                }
                _ => error(404, "DeploymentNotFound", "The deployment was not found."),
            }
        }
        _ => error(404, "ResourceNotFound", "The resource was not found."),
    }
}

async fn visit(state: Shared, request: Logged, _: Body) -> Response {
    let state = &mut *state.lock().unwrap();
    let host = request.segments().remove(0);
    let serving =
        state.revisions.iter().map(|it| it.name.clone()).find(|it| state.weight(it) == 100);
    let name = match host.strip_suffix(&format!(".{}", Arm::DOMAIN.to_ascii_lowercase())) {
        Some(Arm::APP) => state.cached.clone().or(serving),
        name => name.map(str::to_owned),
    };
    let ids = Vec::from_iter(state.manifest_ids.iter().map(|id| json!({ "sha256": id })));
    match state.revisions.iter_mut().find(|it| Some(&it.name) == name.as_ref()) {
        Some(revision) if request.path().ends_with("/attestation.json") => match revision.answers()
        {
            Some(deployment) => {
                server::json(200, json!({ "deployment": deployment, "artifact_manifests": ids }))
            }
            None => {
                server::bytes(404, "<html>This Container App is stopped or does not exist.</html>")
            }
        },
        _ => server::bytes(404, ""),
    }
}
