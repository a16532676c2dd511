//! Makes the signed documents of an index release again from its sources, and compares the bytes.

mod rebuilt;
mod sources;

use std::path::Path;

pub(crate) use rebuilt::Rebuilt;
pub(crate) use sources::SourceBranches;
use sources::companions;

use super::documents::Facts;
use crate::{
    documents::{AssetName, Measure},
    error::{Context, Gate, Result},
    transaction::{
        AttestedRelease,
        reproduce::{Comparison, PublishedSignatures, Verdict, compare, document},
    },
    verify::lex::index::IndexBundle,
};

/// `folder` holds the release, verified.
pub(crate) async fn reproduce(
    release: &AttestedRelease,
    IndexBundle { receipt, report }: &IndexBundle,
    folder: &Path,
    sources: &SourceBranches,
    rebuilt: &Rebuilt,
) -> Result<Vec<Comparison>> {
    let order = sources.order(receipt).await.gate(Gate::Ticket)?;
    let (code, commit) = (sources.code().await?, &order.ticket.build_code_commit);
    code.require("build commit", commit).gate(Gate::Sources)?;

    let names = receipt.id().names();
    let own = [&[&names.index, &names.vectors][..], &names.listed_documents()].concat();
    let published = receipt.public_assets.iter().filter(|asset| !own.contains(&&asset.name));
    let published: Vec<(AssetName, Measure)> =
        published.map(|asset| (asset.name.clone(), asset.measure())).collect();
    let facts = Facts {
        order: &order,
        staging: receipt.staging.clone(),
        companions: &companions(&code, commit, &published).await?,
        previous_pointer: receipt.previous_pointer.clone(),
        runtime_guard: receipt.runtime_guard_commit.as_ref(),
        workflow_commit: &receipt.workflow_commit,
        run_id: &receipt.run_id,
    };
    let measured =
        async |_| Ok((document(release, &names.report)?.to_vec(), report.activation_gate_passed));
    let contents = facts.sign(&PublishedSignatures(release), measured).await?;

    let mut comparisons = [
        &names.signed_index.manifest,
        &names.signed_report.manifest,
        &names.receipt,
        &names.signed_receipt.manifest,
    ]
    .into_iter()
    .map(|name| compare(name, &contents, release))
    .collect::<Result<Vec<_>>>()?;

    let guard = receipt.runtime_guard_commit.as_ref();
    let guarded = guard.map_or(Ok(()), |guard| code.require("runtime guard", guard));
    comparisons.extend([
        Comparison::of("code", guarded.map(|()| format!("{commit:.12} is on {code}")))?,
        Comparison::of("corpus", sources.check_corpus(&order, receipt).await)?,
        Comparison::of("articles", sources.check_articles(&order).await)?,
    ]);
    let reporter = &sources.git.retry.reporter;
    comparisons.extend(rebuilt::compare(&order, receipt, folder, rebuilt, reporter).await?);
    let taken = "the benchmark's figures, and the run and ETags that only the receipt records";
    comparisons.push(Comparison::new("taken", Verdict::NotChecked, taken));
    Ok(comparisons)
}
