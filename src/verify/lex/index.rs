//! G9 for an index release: three signed manifests, a report and a receipt that tell one story.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    documents::{
        AssetName, BenchmarkReport, Commit, IndexPointer, Measure, Pointer, PublisherId, Receipt,
        Sha256, SignedNames, Sources,
        lex::{IndexNames, index_layout::Provenance},
    },
    error::{Context, Mismatch, Result, listed, same},
    verify::{
        VerifyError,
        reader::{Reader, Signed, Summary, same_entries},
    },
};

#[derive(Clone, Debug)]
pub(crate) struct IndexBundle {
    pub(crate) receipt: Receipt,
    pub(crate) report: BenchmarkReport,
}

impl IndexBundle {
    pub(crate) fn check(reader: &mut Reader, publisher: &PublisherId) -> Result<(Summary, Self)> {
        let names = IndexNames::of(publisher);
        let index = reader.signed(&names.signed_index)?;
        let benchmark = reader.signed(&names.signed_report)?;
        let cleanup = reader.signed(&names.signed_receipt)?;
        lists_only(&benchmark, &names.report).about(&names.signed_report.manifest)?;
        lists_only(&cleanup, &names.receipt).about(&names.signed_receipt.manifest)?;

        let receipt: Receipt = reader.parse(&names.receipt)?;
        let id = receipt.id();
        same("publisher", publisher, &receipt.publisher).about(&names.receipt)?;
        check_receipt(&receipt, &names, &index, benchmark.id).about(&names.receipt)?;
        let mut companions = index.files.clone();
        companions.retain(|name, _| *name != names.index && *name != names.vectors);
        check_asset_list(reader, &receipt, &names, &companions).about(&names.receipt)?;

        let provenance = Provenance {
            id: &id,
            corpus_commit: &receipt.corpus_commit,
            build_code_commit: &receipt.build_code_commit,
            articles_commit: &receipt.articles_commit,
            runtime_guard: receipt.runtime_guard_commit.as_ref(),
        };
        let staged = &receipt.staging;
        let agrees = |signed: &Signed, names: &SignedNames, sources: Sources| {
            check_manifest(signed, &receipt, &index.manifest.key_id, &sources)
                .about(&names.manifest)
        };
        agrees(
            &index,
            &names.signed_index,
            provenance.index_sources(staged.index.sha256, staged.vectors.sha256),
        )?;
        agrees(
            &benchmark,
            &names.signed_report,
            provenance.report_sources(index.id, receipt.semantic_activation),
        )?;
        agrees(&cleanup, &names.signed_receipt, receipt.manifest_sources())?;

        let report: BenchmarkReport = reader.parse(&names.report)?;
        let subject = ReportSubject {
            manifest: index.id,
            code_commit: &receipt.build_code_commit,
            corpus_commit: &receipt.corpus_commit,
            index_bytes: staged.index.size,
            vector_bytes: staged.vectors.size,
        };
        subject.check(&report).about(&names.report)?;
        same(
            "activation_gate_passed",
            &receipt.semantic_activation,
            &report.activation_gate_passed,
        )
        .about(&names.report)?;

        let summary = Summary {
            repository: receipt.release_repository.clone(),
            tag: receipt.release_tag.clone(),
            commit: receipt.corpus_commit.clone(),
            key_id: index.manifest.key_id,
            manifest_sha256: index.id,
            channel: publisher.channel(),
            pointer: Pointer::Index(IndexPointer::from_receipt(&receipt, cleanup.id)),
            predecessor: receipt.previous_pointer.sha256,
        };
        Ok((summary, Self { receipt, report }))
    }

    /// Lex reads the commit from the listing's target, and the quarantine from its notes.
    pub(crate) fn check_listing(
        &self,
        prerelease: bool,
        target: &str,
        notes: &str,
    ) -> Result<(), Mismatch> {
        same("being a prerelease", &false, &prerelease)?;
        same("the target", self.receipt.corpus_commit.as_str(), target)?;
        let is_missing = |line: &String| !notes.lines().any(|found| found.trim() == line);
        let Some(line) = self.receipt.note_lines().into_iter().find(is_missing) else {
            return Ok(());
        };
        Err(Mismatch::new("the text of the notes", format!("the line `{line}`"), "no such line"))
    }
}

/// The index that a benchmark report must be about.
pub(crate) struct ReportSubject<'a> {
    pub(crate) manifest: Sha256,
    pub(crate) code_commit: &'a Commit,
    pub(crate) corpus_commit: &'a Commit,
    pub(crate) index_bytes: u64,
    pub(crate) vector_bytes: u64,
}

impl ReportSubject<'_> {
    pub(crate) fn check(&self, report: &BenchmarkReport) -> Result<()> {
        same("manifest_id", &self.manifest, &report.manifest_id)?;
        same("code_commit", self.code_commit, &report.code_commit)?;
        same("corpus_commit", self.corpus_commit, &report.corpus_commit)?;
        same("index_bytes", &self.index_bytes, &report.index_bytes)?;
        Ok(same("vector_bytes", &self.vector_bytes, &report.vector_bytes)?)
    }
}

fn lists_only(signed: &Signed, name: &AssetName) -> Result<()> {
    Ok(same("files", name.as_str(), &listed(signed.files.keys()))?)
}

fn check_receipt(
    receipt: &Receipt,
    names: &IndexNames,
    index: &Signed,
    benchmark: Sha256,
) -> Result<()> {
    let id = receipt.id();
    same("release_tag", &id.tag(), &receipt.release_tag)?;
    same("staging_prefix", &id.staging_prefix(), &receipt.staging_prefix)?;
    same("index_manifest_sha256", &index.id, &receipt.index_manifest_sha256)?;
    same("benchmark_manifest_sha256", &benchmark, &receipt.benchmark_manifest_sha256)?;
    for (name, staged) in [&names.index, &names.vectors].into_iter().zip(receipt.staging.both()) {
        same("a staged blob's name", &id.staged(name), &staged.name)?;
        let unlisted = || VerifyError::Unlisted(name.to_string());
        let signed = index.files.get(name).ok_or_else(unlisted)?;
        signed.require(&staged.measure()).about(&staged.name)?;
    }
    Ok(())
}

fn check_manifest(
    signed: &Signed,
    receipt: &Receipt,
    key_id: &str,
    sources: &Sources,
) -> Result<()> {
    let manifest = &signed.manifest;
    same("key_id", key_id, &manifest.key_id)?;
    same("created_at", &receipt.generated_at.to_string(), &manifest.created_at)?;
    same("code_commit", receipt.build_code_commit.as_str(), &manifest.code_commit)?;
    same_entries("sources", sources, &manifest.sources)
}

/// The pair, then the companions in any order, then the documents.
fn check_asset_list(
    reader: &Reader,
    receipt: &Receipt,
    names: &IndexNames,
    companions: &BTreeMap<AssetName, Measure>,
) -> Result<()> {
    let found: Vec<_> = receipt.public_assets.iter().map(|asset| &asset.name).collect();
    let mut unseen: BTreeSet<_> = companions.keys().collect();
    let mut expected = vec![&names.index, &names.vectors];
    expected.extend(found.iter().filter(|name| unseen.remove(**name)));
    expected.extend(unseen);
    expected.extend(names.listed_documents());
    same("public_assets", &listed(expected), &listed(found))?;
    receipt
        .public_assets
        .iter()
        .try_for_each(|asset| reader.require(&asset.name, &asset.measure()).map(drop))
}
