//! The names and manifest sources of an index release, for those who write it and those who check it.

use crate::documents::{
    AssetName, Commit, PublisherId, Receipt, Sha256, SignedNames, Sources, Tag, claim, sources,
};

/// One publisher's release of one ticket.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct IndexId {
    pub(crate) publisher: PublisherId,
    pub(crate) ticket: Sha256,
}

impl IndexId {
    pub(crate) fn from_tag(tag: &str) -> Option<Self> {
        let (publisher, ticket) = Self::split_tag(tag)?;
        Some(Self { publisher, ticket: ticket.parse().ok()? })
    }

    /// Gives the publisher, and the text that stands for the ticket.
    pub(crate) fn split_tag(tag: &str) -> Option<(PublisherId, &str)> {
        let (publisher, ticket) = tag.strip_prefix("index-")?.rsplit_once('-')?;
        Some((publisher.parse().ok()?, ticket))
    }

    pub(crate) fn tag(&self) -> Tag {
        format!("index-{}-{}", self.publisher, self.ticket).parse().expect("both parts fit a tag")
    }

    pub(crate) fn title(&self) -> String {
        format!("index-{} {:.12}", self.publisher, self.ticket)
    }

    /// With no final slash.
    pub(crate) fn staging_prefix(&self) -> String {
        format!("staging/{}/{}", self.publisher, self.ticket)
    }

    /// The blob in which the asset `name` is staged.
    pub(crate) fn staged(&self, name: &AssetName) -> String {
        format!("{}/{name}", self.staging_prefix())
    }

    pub(crate) fn claim_name(&self) -> String {
        format!("{}{}/{}.json", claim::PREFIX, self.publisher, self.ticket)
    }

    pub(crate) fn from_claim_name(name: &str) -> Option<Self> {
        let path = name.strip_prefix(claim::PREFIX)?.strip_suffix(".json")?;
        let (publisher, ticket) = path.split_once('/')?;
        Some(Self { publisher: publisher.parse().ok()?, ticket: ticket.parse().ok()? })
    }

    pub(crate) fn names(&self) -> IndexNames {
        IndexNames::of(&self.publisher)
    }
}

/// The assets that every index release has.
pub(crate) struct IndexNames {
    pub(crate) index: AssetName,
    pub(crate) vectors: AssetName,
    pub(crate) report: AssetName,
    pub(crate) receipt: AssetName,
    pub(crate) signed_index: SignedNames,
    pub(crate) signed_report: SignedNames,
    pub(crate) signed_receipt: SignedNames,
}

impl IndexNames {
    pub(crate) fn of(publisher: &PublisherId) -> Self {
        let [index, report, receipt] = ["index", "retrieval-benchmark", "staging-cleanup"]
            .map(|stem| format!("{stem}-{publisher}"));
        Self {
            index: name(format!("{index}.db")),
            vectors: name(format!("{index}.vectors")),
            report: name(format!("{report}.json")),
            receipt: name(format!("{receipt}.json")),
            signed_index: SignedNames::of(&index),
            signed_report: SignedNames::of(&report),
            signed_receipt: SignedNames::of(&receipt),
        }
    }

    /// The publisher whose manifest or signature has this name.
    pub(crate) fn publisher_of(asset: &str) -> Option<PublisherId> {
        let (stem, _) = asset.split_once(".manifest.")?;
        stem.strip_prefix("index-").or_else(|| stem.strip_prefix("staging-cleanup-"))?.parse().ok()
    }

    /// The documents that a receipt lists after the pair and the companions, in its order.
    pub(crate) fn listed_documents(&self) -> [&AssetName; 5] {
        let Self { report, signed_report, signed_index, .. } = self;
        [
            report,
            &signed_report.manifest,
            &signed_report.signature,
            &signed_index.manifest,
            &signed_index.signature,
        ]
    }

    /// The receipt cannot list itself, its manifest or its signature.
    pub(crate) fn unlisted_documents(&self) -> [&AssetName; 3] {
        [&self.receipt, &self.signed_receipt.manifest, &self.signed_receipt.signature]
    }
}

fn name(text: String) -> AssetName {
    text.parse().expect("a publisher id fits an asset name")
}

/// The commits that all three manifests speak of.
pub(crate) struct Provenance<'a> {
    pub(crate) id: &'a IndexId,
    pub(crate) corpus_commit: &'a Commit,
    pub(crate) build_code_commit: &'a Commit,
    pub(crate) articles_commit: &'a Commit,
    pub(crate) runtime_guard: Option<&'a Commit>,
}

impl Provenance<'_> {
    pub(crate) fn index_sources(&self, index: Sha256, vectors: Sha256) -> Sources {
        sources([
            ("articles_commit", Some(self.articles_commit.to_string())),
            ("build_origin", Some("exact-private-staging-snapshot".to_owned())),
            ("collection", Some(self.id.publisher.to_string())),
            ("corpus_commit", Some(self.corpus_commit.to_string())),
            ("index_sha256", Some(index.to_string())),
            ("publication_tool_commit", Some(self.build_code_commit.to_string())),
            ("queue_ticket_id", Some(self.id.ticket.to_string())),
            ("vectors_sha256", Some(vectors.to_string())),
        ])
    }

    pub(crate) fn report_sources(
        &self,
        index_manifest: Sha256,
        semantic_activation: bool,
    ) -> Sources {
        sources([
            ("collection", Some(self.id.publisher.to_string())),
            ("corpus_commit", Some(self.corpus_commit.to_string())),
            ("index_manifest_sha256", Some(index_manifest.to_string())),
            ("queue_ticket_id", Some(self.id.ticket.to_string())),
            ("runtime_guard_commit", self.runtime_guard.map(Commit::to_string)),
            ("semantic_activation", Some(semantic_activation.to_string())),
        ])
    }
}

impl Receipt {
    pub(crate) fn id(&self) -> IndexId {
        IndexId { publisher: self.publisher.clone(), ticket: self.queue_ticket_id }
    }

    /// The sources of the receipt's own manifest.
    pub(crate) fn manifest_sources(&self) -> Sources {
        sources([
            ("index_manifest_sha256", Some(self.index_manifest_sha256.to_string())),
            ("publisher", Some(self.publisher.to_string())),
            ("purpose", serde_json::json!(self.purpose).as_str().map(str::to_owned)),
            ("queue_ticket_id", Some(self.queue_ticket_id.to_string())),
            ("release_repository", Some(self.release_repository.to_string())),
            ("run_id", Some(self.run_id.clone())),
            ("runtime_guard_commit", self.runtime_guard_commit.as_ref().map(Commit::to_string)),
            ("semantic_activation", Some(self.semantic_activation.to_string())),
            ("workflow_commit", Some(self.workflow_commit.to_string())),
        ])
    }

    /// The lines that the release's notes must include.
    pub(crate) fn note_lines(&self) -> Vec<String> {
        let guard = self
            .runtime_guard_commit
            .iter()
            .map(|guard| format!("Runtime quarantine guard: {guard}"));
        [format!("Semantic activation: {}", self.semantic_activation)]
            .into_iter()
            .chain(guard)
            .collect()
    }
}
