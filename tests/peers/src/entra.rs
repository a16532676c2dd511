//! Entra's token exchange, and the OIDC endpoint of a GitHub Actions runner.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard},
};

use axum_core::body::Body;
use serde_json::{Value, json};

use crate::{
    jwt, now,
    server::{self, Logged, Port, Response, Server},
};

pub struct Entra {
    pub server: Server,
    state: Shared,
}

#[derive(Clone)]
pub(crate) struct Shared(Arc<Mutex<EntraState>>);

pub struct EntraState {
    /// What the runner says of the job.
    pub claims: Value,
    /// The subject of the identity's federated credential.
    pub federated_subject: String,
    /// Its audience.
    pub audience: String,
    pub token_seconds: i64,
    /// Every token that either side has issued.
    pub issued: Vec<String>,
    /// By their audience. An assertion lasts five minutes; here it lasts one exchange.
    assertions: BTreeMap<String, String>,
    tokens: BTreeMap<String, String>,
}

impl Entra {
    pub const TENANT: &str = "11111111-1111-1111-1111-111111111111";
    pub const CLIENT: &str = "22222222-2222-2222-2222-222222222222";
    pub const RUNNER_TOKEN: &str = "the-runners-request-token";

    pub fn start() -> Self {
        let subject = "repo:example@1/ops@2:environment:production";
        let state = Shared(Arc::new(Mutex::new(EntraState {
            claims: json!({
                "sub": subject,
                "repository": "example/ops",
                "ref": "refs/heads/main",
                "environment": "production",
            }),
            federated_subject: subject.to_owned(),
            audience: "api://AzureADTokenExchange".to_owned(),
            token_seconds: 3599,
            issued: Vec::new(),
            assertions: BTreeMap::new(),
            tokens: BTreeMap::new(),
        })));
        Self { server: Port::open("https").serve(&state, handle), state }
    }

    /// `ACTIONS_ID_TOKEN_REQUEST_URL`, which has a query already.
    pub fn oidc_url(&self) -> String {
        format!("{}/idtoken?api-version=2.0", self.server.url())
    }

    pub fn state(&self) -> MutexGuard<'_, EntraState> {
        self.state.0.lock().unwrap()
    }

    /// A token as `az login` would get one.
    pub fn token(&self, resource: &str) -> String {
        self.state().issue(resource)
    }

    pub(crate) fn shared(&self) -> Shared {
        self.state.clone()
    }
}

impl Shared {
    /// A token is good for one resource only.
    pub(crate) fn admits(&self, request: &Logged, resource: &str) -> bool {
        let tokens = &self.0.lock().unwrap().tokens;
        request.bearer().and_then(|token| tokens.get(token)).is_some_and(|it| it == resource)
    }
}

impl EntraState {
    /// Ends every token before the time that its holder was told.
    pub fn expire_tokens(&mut self) {
        self.tokens.clear();
    }

    fn issue(&mut self, resource: &str) -> String {
        let token = jwt(&json!({
            "aud": resource,
            "iss": format!("https://sts.windows.net/{}/", Entra::TENANT),
            "iat": now() - 60,
            "nbf": now() - 60,
            "exp": now() + 3600,
        }));
        self.tokens.insert(token.clone(), resource.to_owned());
        self.issued.push(token.clone());
        token
    }

    fn assert(&mut self, request: &Logged) -> Response {
        let (Some(Entra::RUNNER_TOKEN), Some(audience)) =
            (request.bearer(), request.query().remove("audience"))
        else {
            return server::bytes(401, "");
        };
        let value = jwt(&self.claims);
        self.assertions.insert(value.clone(), audience);
        self.issued.push(value.clone());
        server::json(200, json!({ "value": value }))
    }

    fn exchange(&mut self, form: &BTreeMap<String, String>) -> Response {
        let field = |name: &str| form.get(name).map_or("", String::as_str);
        let subject = self.claims["sub"].as_str().unwrap_or_default();
        let (code, problem) = match self.assertions.remove(field("client_assertion")) {
            _ if field("grant_type") != "client_credentials"
                || !field("client_assertion_type").ends_with(":jwt-bearer") =>
            {
                (900144, "The request body lacks a parameter.".to_owned())
            }
            _ if field("client_id") != Entra::CLIENT => (700016, "No such application.".to_owned()),
            None => (700024, "Client assertion is not within its valid time range.".to_owned()),
            Some(audience) if audience != self.audience => {
                (700212, "No matching federated identity record for the audience.".to_owned())
            }
            Some(_) if subject != self.federated_subject => {
                (700213, format!("No matching federated identity record for subject '{subject}'."))
            }
            Some(_) => {
                let token = self.issue(field("scope").trim_end_matches("/.default"));
                let seconds = self.token_seconds;
                let answer = json!({
                    "token_type": "Bearer",
                    "expires_in": seconds,
                    "ext_expires_in": seconds,
                    "access_token": token,
                });
                return server::json(200, answer);
            }
        };
        let description = format!("AADSTS{code}: {problem}\r\nTrace ID: 0");
        let error = json!({ "error": "invalid_client", "error_description": description, "error_codes": [code] });
        server::json(401, error)
    }
}

async fn handle(state: Shared, request: Logged, body: Body) -> Response {
    let form = url::form_urlencoded::parse(&server::read(body).await).into_owned().collect();
    let mut state = state.0.lock().unwrap();
    match (request.method.as_str(), request.path()) {
        ("GET", "/idtoken") => state.assert(&request),
        ("POST", path) if path == format!("/{}/oauth2/v2.0/token", Entra::TENANT) => {
            state.exchange(&form)
        }
        _ => server::bytes(404, ""),
    }
}
