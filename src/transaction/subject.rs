//! Which release a transaction is about, and where its claim lies.

use std::fmt;

use super::Transaction;
use crate::{
    documents::{
        Commit, Repository, Tag,
        claim::{self, Listing},
        dataset_layout,
        index_layout::IndexId,
    },
    error::{Mismatch, Result, same},
    services::releases::{Release, Shown},
    verify::bundle::{Bundle, Detail},
};

#[derive(Clone, Debug)]
pub(crate) struct Subject {
    pub(crate) repository: Repository,
    pub(crate) tag: Tag,
    pub(super) claim_blob: String,
    /// Without one, every run must arrive at the same bytes by itself.
    pub(super) has_claim: bool,
    pub(super) workflow_id: String,
    /// Readers of an index resolve its tag in one step, so it may not be annotated.
    pub(super) needs_lightweight_tag: bool,
    /// Lex reads the commit of an index or of evidence from the target that the host shows.
    pub(super) needs_target: bool,
    /// Its draft holds files that exist nowhere else, so giving an attempt up leaves it.
    pub(super) is_staged_as_draft: bool,
}

impl Subject {
    /// Where the claims of releases of files lie. No publisher's id starts with an underscore.
    pub(crate) const FILES_FOLDER: &str = "_files";
    pub(crate) const EVALUATIONS_FOLDER: &str = "_evaluations";

    pub(crate) fn index(repository: &Repository, id: &IndexId) -> Self {
        Self {
            repository: repository.clone(),
            tag: id.tag(),
            claim_blob: id.claim_blob(),
            has_claim: true,
            workflow_id: format!("publish/{}/{}", id.publisher, id.ticket),
            needs_lightweight_tag: true,
            needs_target: true,
            is_staged_as_draft: false,
        }
    }

    pub(crate) fn files(repository: &Repository, tag: &Tag) -> Self {
        Self {
            repository: repository.clone(),
            tag: tag.clone(),
            claim_blob: format!("{}{}/{repository}/{tag}.json", claim::PREFIX, Self::FILES_FOLDER),
            has_claim: true,
            workflow_id: format!("publish/files/{}", tag.as_str().replace(['+', '@'], "_")),
            needs_lightweight_tag: false,
            needs_target: false,
            is_staged_as_draft: false,
        }
    }

    pub(crate) fn dataset(repository: &Repository, articles: &Commit) -> Self {
        let subject = Self::files(repository, &dataset_layout::tag(articles));
        Self { workflow_id: format!("publish/dataset/{articles}"), has_claim: false, ..subject }
    }

    pub(crate) fn evaluation(repository: &Repository, tag: &Tag) -> Self {
        let folder = Self::EVALUATIONS_FOLDER;
        Self {
            claim_blob: format!("{}{folder}/{repository}/{tag}.json", claim::PREFIX),
            workflow_id: format!("publish/evaluation/{tag}"),
            needs_lightweight_tag: true,
            needs_target: true,
            is_staged_as_draft: true,
            ..Self::files(repository, tag)
        }
    }

    pub(super) fn shown<'a>(&'a self, listing: &'a Listing) -> Shown<'a> {
        Shown { tag: &self.tag, listing, needs_target: self.needs_target }
    }

    /// Requires that a draft shows the listing's target, if that matters for this release.
    pub(super) fn check_target(&self, listing: &Listing, draft: &Release) -> Result<(), Mismatch> {
        match self.needs_target {
            true => same("the target", listing.shown_target(), &draft.target),
            false => Ok(()),
        }
    }

    /// What follows `abandon --tag` or `pointer advance`, to name this release.
    pub(super) fn selector(&self) -> String {
        match IndexId::from_tag(self.tag.as_str()) {
            Some(_) => self.tag.to_string(),
            None => format!("{} --repo {}", self.tag, self.repository),
        }
    }

    /// Even a claim that cannot be parsed says by its name which release it is about: its tag, and
    /// unless that is an index's, its repository.
    pub(super) fn of_claim(blob: &str) -> Option<(Option<Repository>, String)> {
        let (folder, rest) =
            blob.strip_prefix(claim::PREFIX)?.strip_suffix(".json")?.split_once('/')?;
        if [Self::FILES_FOLDER, Self::EVALUATIONS_FOLDER].contains(&folder) {
            let (slash, _) = rest.match_indices('/').nth(1)?;
            return Some((Some(rest[..slash].parse().ok()?), rest[slash + 1..].to_owned()));
        }
        let id = IndexId { publisher: folder.parse().ok()?, ticket: rest.parse().ok()? };
        Some((None, id.tag().to_string()))
    }

    pub(super) fn named(repository: &Repository, tag: &Tag) -> Self {
        match IndexId::from_tag(tag.as_str()) {
            Some(id) => Self::index(repository, &id),
            None => Self::files(repository, tag),
        }
    }

    pub(super) fn of(bundle: &Bundle) -> Self {
        match &bundle.detail {
            Detail::Index(index) => Self::index(&bundle.repository, &index.receipt.id()),
            Detail::Files(_) => Self::files(&bundle.repository, &bundle.tag),
        }
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.tag.fmt(f)
    }
}

impl Transaction<'_> {
    /// Spells the repository of a release of files as any claim on it does, so that runs which
    /// differ only in its case share that claim.
    pub(crate) async fn as_claimed(&self, ours: Subject) -> Result<Subject> {
        let (repository, tag) = (&ours.repository, &ours.tag);
        let is_files =
            ours.has_claim && ours.claim_blob == Subject::files(repository, tag).claim_blob;
        let Some(blobs) = self.blobs.as_deref().filter(|_| is_files) else { return Ok(ours) };
        let claims = blobs.list(&format!("{}{}/", claim::PREFIX, Subject::FILES_FOLDER)).await?;
        let mut spellings = Vec::new();
        for (found, named) in claims.iter().filter_map(|blob| Subject::of_claim(&blob.name)) {
            spellings.extend(found.filter(|found| found == repository && named == tag.as_str()));
        }
        let spelling = spellings.iter().min_by_key(|it| it.as_str() != repository.as_str());
        Ok(Subject::files(spelling.unwrap_or(repository), tag))
    }
}
