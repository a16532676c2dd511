//! The three signed manifests of an index release, its receipt, and how it is listed.

use std::collections::BTreeMap;

use crate::{
    documents::{
        AssetName, Commit, Contents, Listing, Measure, PreviousPointer, PublicAsset, Receipt,
        ReceiptSchema, Sha256, StagedPair,
        lex::{Origins, index_layout::Provenance},
    },
    error::Result,
    fleet::ticket::Order,
    transaction::Notary,
    verify::{Bundle, lex::index::ReportSubject},
};

/// What the gates have established, which is all that the documents say but for the benchmark.
pub(crate) struct Facts<'a> {
    pub(crate) order: &'a Order,
    pub(crate) staging: StagedPair,
    pub(crate) companions: &'a [(AssetName, Measure)],
    pub(crate) previous_pointer: PreviousPointer,
    /// Only a release from before there was a guard has none.
    pub(crate) runtime_guard: Option<&'a Commit>,
    pub(crate) workflow_commit: &'a Commit,
    pub(crate) run_id: &'a str,
}

impl<'a> Facts<'a> {
    /// `benchmark` gives a report's bytes, and whether its gate passed. The report names the index
    /// manifest, so that is signed first.
    pub(crate) async fn sign<F: Future<Output = Result<(Vec<u8>, bool)>>>(
        &self,
        key: &dyn Notary,
        benchmark: impl FnOnce(ReportSubject<'a>) -> F,
    ) -> Result<Contents> {
        let Self { order: Order { ticket, entry, .. }, staging, .. } = self;
        let (id, names) = (self.order.id(), self.order.id().names());
        let origin = (ticket.generated_at, &ticket.build_code_commit);
        let provenance = Provenance {
            id: &id,
            corpus_commit: &entry.corpus_commit,
            build_code_commit: &ticket.build_code_commit,
            articles_commit: &ticket.articles_commit,
            runtime_guard: self.runtime_guard,
        };
        let mut contents = Contents::default();

        let mut files = BTreeMap::from([
            (names.index.clone(), staging.index.measure()),
            (names.vectors.clone(), staging.vectors.measure()),
        ]);
        files.extend(self.companions.iter().cloned());
        let sources = provenance.index_sources(staging.index.sha256, staging.vectors.sha256);
        let index =
            key.sign_into(&mut contents, &names.signed_index, origin, sources, files).await?;

        let (report, passed) = benchmark(ReportSubject {
            manifest: index,
            code_commit: &ticket.build_code_commit,
            corpus_commit: &entry.corpus_commit,
            index_bytes: staging.index.size,
            vector_bytes: staging.vectors.size,
        })
        .await?;
        let files = add_alone(&mut contents, &names.report, report);
        let sources = provenance.report_sources(index, passed);
        let benchmark =
            key.sign_into(&mut contents, &names.signed_report, origin, sources, files).await?;

        let receipt = self.receipt(&contents, [index, benchmark], passed);
        let files = add_alone(&mut contents, &names.receipt, receipt.to_bytes());
        let sources = receipt.manifest_sources();
        key.sign_into(&mut contents, &names.signed_receipt, origin, sources, files).await?;
        Ok(contents)
    }

    fn receipt(
        &self,
        contents: &Contents,
        manifests: [Sha256; 2],
        semantic_activation: bool,
    ) -> Receipt {
        let Order { ticket, entry, queue_commit } = self.order;
        let (id, names) = (self.order.id(), self.order.id().names());
        let listed = [&names.index, &names.vectors]
            .into_iter()
            .chain(self.companions.iter().map(|(name, _)| name))
            .chain(names.listed_documents());
        let public_assets = listed.map(|name| {
            let Measure { size, sha256 } = contents.assets[name];
            PublicAsset { name: name.clone(), sha256, size }
        });
        Receipt {
            public_assets: public_assets.collect(),
            schema: self.runtime_guard.map_or(ReceiptSchema::V2, |_| ReceiptSchema::V3),
            purpose: Default::default(),
            generated_at: ticket.generated_at,
            publisher: entry.collection.clone(),
            queue_ticket_id: ticket.ticket_id,
            queue_commit: queue_commit.clone(),
            workflow_commit: self.workflow_commit.clone(),
            run_id: self.run_id.to_owned(),
            corpus_commit: entry.corpus_commit.clone(),
            build_code_commit: ticket.build_code_commit.clone(),
            articles_commit: ticket.articles_commit.clone(),
            staging_prefix: id.staging_prefix(),
            release_tag: id.tag(),
            release_repository: entry.corpus_repo.clone(),
            index_manifest_sha256: manifests[0],
            benchmark_manifest_sha256: manifests[1],
            runtime_guard_commit: self.runtime_guard.cloned(),
            semantic_activation,
            staging: self.staging.clone(),
            previous_pointer: self.previous_pointer.clone(),
        }
    }
}

/// Adds a document, and gives the files of a manifest that lists nothing else.
fn add_alone(
    contents: &mut Contents,
    name: &AssetName,
    bytes: Vec<u8>,
) -> BTreeMap<AssetName, Measure> {
    BTreeMap::from([(name.clone(), contents.add_document(name.clone(), bytes))])
}

// A draft's marker is derived from this text, so changing it would strand publications in progress.
pub(crate) fn listing(bundle: &Bundle, origins: &Origins) -> Result<Listing> {
    let receipt = &bundle.index()?.receipt;
    let origin = [
        format!("Ticket: {}", receipt.queue_ticket_id),
        format!("Corpus commit: {}", receipt.corpus_commit),
        format!("Build commit: {}", receipt.build_code_commit),
        format!("Index manifest: {}", receipt.index_manifest_sha256),
    ];
    Ok(Listing {
        target: bundle.commit.clone(),
        title: receipt.id().title(),
        notes: [&origin[..], &origins.note_lines(), &receipt.note_lines()].concat().join("\n"),
        prerelease: false,
        latest: false,
        branch: None,
    })
}
