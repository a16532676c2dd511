//! Release attestations. GitHub files them under the object that a tag holds, so all the releases
//! of one commit share a list.

use std::collections::{BTreeMap, btree_map::Entry};

use reqwest::Method;
use tokio::sync::Mutex;

use super::{
    models::{AttestationJson, AttestationsJson},
    transfer,
};
use crate::{
    documents::{Commit, Repository, Tag},
    error::Result,
    services::{GitHub, github::Call},
    verify::attestation,
};

const READ_HINT: &str =
    "the token needs Attestations read; in a workflow that is `attestations: read`";

/// Each bundle is downloaded once, however many releases share its list.
#[derive(Default)]
pub(super) struct Attestations(Mutex<BTreeMap<(Repository, Commit), Bundles>>);

/// By their addresses without the signature, or by their own text if they came inline.
type Bundles = BTreeMap<String, Bundle>;

struct Bundle {
    /// The tag that it claims to be about. Nothing when it cannot be read.
    tag: Option<String>,
    bytes: Vec<u8>,
}

impl Attestations {
    /// Those that claim to be about `tag`, and any that cannot be read.
    pub(super) async fn about(
        &self,
        github: &GitHub,
        repository: &Repository,
        tag: &Tag,
        tag_object: &Commit,
    ) -> Result<Vec<Vec<u8>>> {
        let mut lists = self.0.lock().await;
        let bundles = lists.entry((repository.clone(), tag_object.clone())).or_default();
        let is_ours = |bundle: &Bundle| bundle.tag.as_deref() == Some(tag.as_str());
        if !bundles.values().any(is_ours) {
            add_new(github, repository, tag_object, bundles).await?;
        }
        let wanted = bundles.values().filter(|bundle| is_ours(bundle) || bundle.tag.is_none());
        Ok(wanted.map(|bundle| bundle.bytes.clone()).collect())
    }
}

async fn add_new(
    github: &GitHub,
    repository: &Repository,
    tag_object: &Commit,
    bundles: &mut Bundles,
) -> Result<()> {
    let call = github.call(repository, "reading the release attestations");
    let pages = call.pages::<AttestationsJson>(list_url(&call, tag_object)).await?;
    for entry in pages.into_iter().flatten().flat_map(|page| page.attestations) {
        let AttestationJson { initiator, bundle_url, bundle } = entry;
        // Anyone who may write to the repository can add attestations of their own.
        if initiator.is_some_and(|initiator| initiator != "github") {
            continue;
        }
        let key = match (&bundle_url, bundle) {
            (Some(url), _) => url.split('?').next().unwrap_or_default().to_owned(),
            (None, Some(inline)) => inline.to_string(),
            (None, None) => continue,
        };
        let Entry::Vacant(new) = bundles.entry(key) else { continue };
        let bytes = match &bundle_url {
            Some(url) => transfer::bundle(github, &call, url).await?,
            None => new.key().clone().into_bytes(),
        };
        let tag = attestation::claimed(&bytes).ok().map(|claimed| claimed.tag);
        new.insert(Bundle { tag, bytes });
    }
    Ok(())
}

/// Whether this GitHub makes them. It is an error if the token could not read them.
pub(super) async fn are_made(github: &GitHub, repository: &Repository) -> Result<bool> {
    let call = github.call(repository, "checking for access to attestations");
    // Only an Enterprise Server has a version, and it names no signer of attestations.
    let meta: serde_json::Value = call.send(Method::GET, github.url(&["meta"])).await?.json()?;
    if meta["installed_version"].is_string() && meta["domains"]["artifact_attestations"].is_null() {
        return Ok(false);
    }
    let reply = call.send(Method::GET, list_url(&call, &Commit::null())).await?;
    match reply.status {
        200 | 404 => Ok(true),
        401 | 403 => Err(reply.failure_with(READ_HINT)),
        _ => Err(reply.failure()),
    }
}

fn list_url(call: &Call<'_>, tag_object: &Commit) -> url::Url {
    let mut url = call.url(&["attestations", &format!("sha1:{tag_object}")]);
    url.set_query(Some("predicate_type=release"));
    url
}
