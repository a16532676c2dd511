//! Release attestations. GitHub files them under the object that a tag holds, so all the releases
//! of one commit share a list.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    iter,
};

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
            // Only the first search stops early. Otherwise `history` would list again for each release.
            let until = bundles.is_empty().then_some(tag);
            add_new(github, repository, tag_object, bundles, until).await?;
        }
        let wanted = bundles.values().filter(|bundle| is_ours(bundle) || bundle.tag.is_none());
        Ok(wanted.map(|bundle| bundle.bytes.clone()).collect())
    }
}

/// Downloads the listed bundles, or only `until` it has the one that GitHub made for that tag.
async fn add_new(
    github: &GitHub,
    repository: &Repository,
    tag_object: &Commit,
    bundles: &mut Bundles,
    until: Option<&Tag>,
) -> Result<()> {
    let call = github.call(repository, "reading the release attestations");
    let pages = call.pages::<AttestationsJson>(list_url(&call, tag_object)).await?;
    let entries = pages.into_iter().flatten().flat_map(|page| page.attestations);
    // The newest release is the one most often wanted, and GitHub does not say at which end it is.
    for AttestationJson { initiator, bundle_url, bundle } in from_both_ends(entries) {
        // Anyone who may write to the repository can add attestations of their own.
        if initiator.as_ref().is_some_and(|initiator| initiator != "github") {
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
        let is_wanted = until.is_some_and(|until| tag.as_deref() == Some(until.as_str()));
        new.insert(Bundle { tag, bytes });
        // With no initiator it may be a forgery, which must not hide GitHub's own.
        if is_wanted && initiator.is_some() {
            break;
        }
    }
    Ok(())
}

fn from_both_ends<T>(items: impl Iterator<Item = T>) -> impl Iterator<Item = T> {
    let (mut items, mut is_from_back) = (Vec::from_iter(items).into_iter(), false);
    iter::from_fn(move || {
        is_from_back = !is_from_back;
        if is_from_back { items.next_back() } else { items.next() }
    })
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
