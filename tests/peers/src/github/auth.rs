//! Who a token is, and how an App gets one.

use std::sync::LazyLock;

use aws_lc_rs::signature::{RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use serde_json::{Value, json};

use super::{GitHub, State, error, not_found};
use crate::{
    now,
    server::{self, Response},
};

pub(super) const NOT_ACCESSIBLE: &str = "Resource not accessible by personal access token";

/// Ends a token that lacks Attestations read.
pub(super) const WITHOUT_ATTESTATIONS: &str = "0unattested";

pub(super) static APP_KEY: LazyLock<rcgen::KeyPair> =
    LazyLock::new(|| rcgen::KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256).unwrap());

#[derive(Clone, Default)]
pub(super) struct Caller {
    pub(super) is_known: bool,
    pub(super) login: &'static str,
    /// A fine-grained token that has only Contents, Issues and Pull requests.
    pub(super) lacks_statuses: bool,
    pub(super) lacks_attestations: bool,
    pub(super) writes: bool,
    pub(super) administers: bool,
    /// An installation of an App, as `GITHUB_TOKEN` is too.
    pub(super) is_integration: bool,
    /// The App itself, which can only ask for installations' tokens.
    pub(super) is_app: bool,
    /// The names of the only repositories that it can reach.
    narrowed_to: Value,
}

impl Caller {
    /// Nothing for a token that GitHub does not know.
    pub(super) fn identify(state: &State, token: Option<&str>) -> Option<Self> {
        let Some(token) = token else { return Some(Self::default()) };
        if let Some(token) = token.strip_suffix(WITHOUT_ATTESTATIONS) {
            return Some(Self { lacks_attestations: true, ..Self::identify(state, Some(token))? });
        }
        let reader = Self { is_known: true, login: "reader", ..Self::default() };
        let writer = Self { writes: true, login: "writer", ..reader.clone() };
        Some(match token {
            GitHub::READER_TOKEN => reader,
            GitHub::WRITER_TOKEN => writer,
            GitHub::OWNER_TOKEN => Self { administers: true, login: "Example", ..writer },
            GitHub::DISPATCH_TOKEN => Self { lacks_statuses: true, login: "dispatcher", ..writer },
            GitHub::ACTIONS_TOKEN => {
                Self { is_integration: true, login: "github-actions[bot]", ..writer }
            }
            _ => match state.installation_tokens.get(token) {
                Some(names) => Self {
                    administers: true,
                    is_integration: true,
                    login: "lexops[bot]",
                    narrowed_to: names.clone(),
                    ..writer
                },
                None => check_jwt(token).map(|()| Self { is_app: true, ..reader })?,
            },
        })
    }

    pub(super) fn sees(&self, state: &mut State, repository: &str) -> bool {
        let (owner, name) = repository.split_once('/').unwrap();
        owner != "missing"
            && (self.is_known || !state.repository(repository).private)
            && self.narrowed_to.as_array().is_none_or(|names| names.contains(&name.into()))
    }

    /// For something that it may not do.
    pub(super) fn refusal(&self) -> Response {
        match self {
            Self { is_known: false, .. } => error(401, "Requires authentication"),
            Self { is_integration: true, .. } => {
                error(403, "Resource not accessible by integration")
            }
            Self { lacks_statuses: true, .. } | Self { lacks_attestations: true, .. } => {
                error(403, NOT_ACCESSIBLE)
            }
            _ => not_found(),
        }
    }
}

fn check_jwt(token: &str) -> Option<()> {
    let (signed, signature) = token.rsplit_once('.')?;
    let claims = URL_SAFE_NO_PAD.decode(signed.split_once('.')?.1).ok()?;
    let claims: Value = serde_json::from_slice(&claims).ok()?;
    UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, APP_KEY.public_key_raw())
        .verify(signed.as_bytes(), &URL_SAFE_NO_PAD.decode(signature).ok()?)
        .ok()?;
    let is_current = claims["iat"].as_i64()? <= now()
        && (now()..=now() + 600).contains(&claims["exp"].as_i64()?);
    (is_current && claims["iss"].to_string().trim_matches('"') == GitHub::APP_ID).then_some(())
}

pub(super) fn issue(state: &mut State, caller: &Caller, body: &Value) -> Response {
    if !caller.is_app {
        return error(401, "A JSON web token could not be decoded");
    }
    let token = format!("ghs_{}_{}", GitHub::APP_ID, crate::jwt(&json!({})));
    state.installation_tokens.insert(token.clone(), body["repositories"].clone());
    let expiry = jiff::Timestamp::from_second(now() + state.token_seconds).unwrap().to_string();
    let permissions = json!({ "contents": "write", "administration": "read" });
    server::json(201, json!({ "token": token, "expires_at": expiry, "permissions": permissions }))
}
