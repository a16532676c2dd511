//! Assets: the API's view of them, the upload host and the host of signed links.

use std::io::{Read, Seek, SeekFrom, Write};

use axum_core::body::Body;
use futures::StreamExt;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::{Asset, Call, Caller, Shared, State, error, invalid, not_found};
use crate::server::{self, Logged, Response};

/// What every signed link ends in. It is a credential, too.
pub const LINK_SIGNATURE: &str = "sig=the-signature-of-a-link";

impl Call<'_> {
    pub(super) fn list_assets(&self, release: u64) -> Response {
        let assets = self.state.assets.iter().filter(|asset| asset.release == release);
        self.page(
            assets.map(|asset| self.state.asset_json(&self.repository, asset)).collect(),
            Value::from,
        )
    }

    pub(super) fn asset(&mut self, method: &str, id: &str) -> Response {
        let asset = self.state.assets.iter().find(|asset| asset.id.to_string() == id).cloned();
        let found = asset.and_then(|asset| Some((self.find(|it| it.id == asset.release)?, asset)));
        let Some((release, asset)) = found else { return not_found() };
        match (method, self.request.header("accept")) {
            ("DELETE", _) if release.immutable => invalid(
                "ReleaseAsset",
                "",
                "custom",
                Some("Cannot delete asset from an immutable release"),
            ),
            ("DELETE", _) => {
                self.state.assets.retain(|other| other.id != asset.id);
                server::bytes(204, "")
            }
            ("GET", Some("application/octet-stream")) if asset.sha256.is_none() => not_found(),
            ("GET", Some("application/octet-stream")) if self.state.quirks.serves_assets => {
                file(&asset, 0)
            }
            ("GET", Some("application/octet-stream")) => {
                let link = format!("{}/assets/{id}?{LINK_SIGNATURE}", self.state.urls[2]);
                server::with(server::bytes(302, ""), "location", link)
            }
            _ => server::json(200, self.state.asset_json(&self.repository, &asset)),
        }
    }
}

pub(super) async fn upload(state: Shared, request: Logged, body: Body) -> Response {
    let started = start(&mut state.lock().unwrap(), &request);
    let (mut asset, repository) = match started {
        Ok(started) => started,
        Err(refusal) => {
            server::read(body).await;
            return *refusal;
        }
    };
    let (mut file, mut hasher) = (std::fs::File::create(&asset.file).unwrap(), Sha256::new());
    let mut chunks = body.into_data_stream();
    while let Some(chunk) = chunks.next().await {
        let Ok(chunk) = chunk else { return error(400, "The upload was cut") };
        file.write_all(&chunk).unwrap();
        hasher.update(&chunk);
        asset.size += chunk.len() as u64;
    }

    let state = &mut *state.lock().unwrap();
    if super::lags(&mut state.broken_uploads) {
        return server::bytes(502, "<html>Bad Gateway</html>");
    }
    let is_open =
        state.releases.iter().any(|release| release.id == asset.release && !release.immutable);
    let Some(slot) = state.assets.iter_mut().find(|slot| is_open && slot.id == asset.id) else {
        return not_found();
    };
    asset.sha256 = Some(hex::encode(hasher.finalize()));
    *slot = asset.clone();
    server::json(201, state.asset_json(&repository, &asset))
}

/// From here on the asset holds its name, in the state `starter`.
fn start(state: &mut State, request: &Logged) -> Result<(Asset, String), Box<Response>> {
    let caller =
        Caller::identify(state, request.bearer()).ok_or_else(|| error(401, "Bad credentials"))?;
    let segments = request.segments();
    let [_, owner, name, _, id, _] = &segments[..] else { return Err(not_found().into()) };
    let repository = format!("{owner}/{name}");
    let release =
        state.releases.iter().find(|it| it.id.to_string() == *id && it.repository == repository);
    let release =
        release.cloned().filter(|_| caller.sees(state, &repository)).ok_or_else(not_found)?;
    let name = rewrite(&request.query().remove("name").unwrap_or_default());
    let length = request.header("content-length").and_then(|length| length.parse().ok());
    let refusal = match length.unwrap_or(0u64) {
        _ if !caller.writes => caller.refusal(),
        _ if request.header("content-type").is_none() => error(400, "Bad Content-Type"),
        0 => error(400, "Bad Content-Length"),
        2_147_483_648.. => {
            let message = Some("size must be less than or equal to 2147483648");
            invalid("ReleaseAsset", "size", "custom", message)
        }
        _ if release.immutable => error(422, "Cannot upload assets to an immutable release."),
        _ if state.assets.iter().any(|asset| asset.release == release.id && asset.name == name) => {
            invalid("ReleaseAsset", "name", "already_exists", None)
        }
        _ => {
            let id = state.new_id();
            let file = state.folder.path().join(id.to_string());
            let asset = Asset { id, release: release.id, name, size: 0, sha256: None, file };
            state.assets.push(asset.clone());
            return Ok((asset, repository));
        }
    };
    Err(refusal.into())
}

/// GitHub silently turns each run of unusual characters into a dot.
fn rewrite(name: &str) -> String {
    let parts = name.split(|c: char| !c.is_ascii_alphanumeric() && !"_+@-".contains(c));
    parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join(".")
}

/// What a browser gets. It takes no token, so a private repository's assets are not there.
pub(super) fn public_link(state: &mut State, repository: &str, tag: &str, name: &str) -> Response {
    let is_private = state.repository(repository).private;
    let mut releases = state.releases.iter().filter(|it| !is_private && !it.draft);
    let release = releases.find(|it| it.repository == repository && it.tag == tag);
    let asset = release.and_then(|release| {
        state.assets.iter().find(|asset| asset.release == release.id && asset.name == name)
    });
    asset.map_or_else(not_found, |asset| {
        let link = format!("{}/assets/{}?{LINK_SIGNATURE}", state.urls[2], asset.id);
        server::with(server::bytes(302, ""), "location", link)
    })
}

pub(super) async fn signed(state: Shared, request: Logged, _: Body) -> Response {
    let state = &mut *state.lock().unwrap();
    if request.header("authorization").is_some() || !request.query().contains_key("sig") {
        return server::bytes(400, "Only one authentication mechanism is allowed");
    }
    let segments = request.segments();
    if let [_, owner, name, run] = &segments[..]
        && segments[0] == "artifacts"
    {
        return super::actions::zipped(state, &format!("{owner}/{name}"), run);
    }
    if let [kind, repository, at] = &segments[..] {
        assert_eq!(kind, "attestations");
        let repository =
            state.repositories.values().find(|it| it.id.to_string() == *repository).unwrap();
        let bundle = repository.attestations[at.parse::<usize>().unwrap()].bundle.to_string();
        return server::bytes(
            200,
            snap::raw::Encoder::new().compress_vec(bundle.as_bytes()).unwrap(),
        );
    }
    if super::lags(&mut state.expired_links) {
        return server::bytes(618, "jwt:expired");
    }
    let Some(asset) = state.assets.iter().find(|asset| asset.id.to_string() == segments[1]) else {
        return server::bytes(404, "");
    };
    let start = request
        .header("range")
        .map(|range| range.strip_prefix("bytes=")?.strip_suffix('-')?.parse().ok());
    match start {
        None => file(asset, 0),
        Some(Some(start)) if start < asset.size => file(asset, start),
        Some(Some(_)) => server::bytes(416, ""),
        Some(None) => server::bytes(501, ""),
    }
}

fn file(asset: &Asset, start: u64) -> Response {
    let mut file = std::fs::File::open(&asset.file).unwrap();
    file.seek(SeekFrom::Start(start)).unwrap();
    let chunks = std::iter::from_fn(move || {
        let mut chunk = Vec::with_capacity(256 << 10);
        (&mut file).take(256 << 10).read_to_end(&mut chunk).unwrap();
        (!chunk.is_empty()).then_some(Ok::<_, std::io::Error>(chunk))
    });
    let response = server::bytes(if start == 0 { 200 } else { 206 }, "");
    let response = server::with(response, "content-length", asset.size - start);
    response.map(|_| Body::from_stream(futures::stream::iter(chunks)))
}
