//! Makes a release's signed documents again, with the code that publishes, and compares the bytes.

use std::path::Path;

use async_trait::async_trait;
use serde::Serialize;

use super::{Rebuilt, Sources, rebuilt_index, sources::companions};
use crate::{
    documents::{
        AssetName, Measure, Time,
        claim::Contents,
        difference::Difference,
        files_layout::{self, FilesNames},
        index_layout::SignedNames,
        json::{self, Numbers},
    },
    error::{Context, Gate, Result},
    publish::{Notary, index::documents::Facts},
    transaction::AttestedRelease,
    verify::{VerifyError, bundle::Detail, files_bundle::FilesBundle, index_bundle::IndexBundle},
};

/// One thing that was compared.
#[derive(Serialize)]
pub(crate) struct Comparison {
    /// An asset's name, or a word such as `corpus`.
    pub(crate) name: String,
    pub(crate) verdict: Verdict,
    pub(crate) detail: String,
    /// What was rebuilt is `expected`, and what was published is `found`.
    pub(crate) differences: Vec<Difference>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Verdict {
    Same,
    Differs,
    NotChecked,
}

impl Comparison {
    pub(super) fn new(name: impl ToString, verdict: Verdict, detail: impl ToString) -> Self {
        Self {
            name: name.to_string(),
            verdict,
            detail: detail.to_string(),
            differences: Vec::new(),
        }
    }

    /// A refusal is a finding. Any other error ends the command, since it says nothing of the release.
    pub(super) fn of(name: &str, check: Result<String>) -> Result<Self> {
        match check {
            Ok(detail) => Ok(Self::new(name, Verdict::Same, detail)),
            Err(error) if error.is_refusal() => Ok(Self::new(name, Verdict::Differs, error)),
            Err(error) => Err(error),
        }
    }
}

/// `folder` holds the release, verified.
pub(crate) async fn reproduce(
    release: &AttestedRelease,
    folder: &Path,
    sources: &Sources,
    rebuilt: &Rebuilt,
) -> Result<Vec<Comparison>> {
    match &release.bundle.detail {
        Detail::Files(files) => of_files(release, files).await,
        Detail::Index(index) => {
            of_index(release, index, folder, &sources.of(release), rebuilt).await
        }
    }
}

async fn of_files(release: &AttestedRelease, bundle: &FilesBundle) -> Result<Vec<Comparison>> {
    let (names, mut contents) = (FilesNames::new(), Contents::default());
    let mut files = release.contents.assets.clone();
    let added = FilesNames::new().all();
    files.retain(|name, _| !added.contains(name));
    let checksums = contents.add_document(names.checksums.clone(), files_layout::checksums(&files));
    files.insert(names.checksums.clone(), checksums);
    files.insert(names.provenance.clone(), release.contents.assets[&names.provenance]);

    let time: Time = release.bundle.pointer.published_at()?;
    let (origin, sources) = ((time, &release.tagged.commit), bundle.place.sources());
    Published(release).sign_into(&mut contents, &names.signed, origin, sources, files).await?;
    let taken = "the time, the channel and the previous release, which only the manifest records";
    Ok(vec![
        compare(&names.checksums, &contents, release)?,
        compare(&names.signed.manifest, &contents, release)?,
        Comparison::new("taken", Verdict::NotChecked, taken),
        Comparison::new("build", Verdict::NotChecked, "whether the commit builds these files"),
    ])
}

async fn of_index(
    release: &AttestedRelease,
    IndexBundle { receipt, report }: &IndexBundle,
    folder: &Path,
    sources: &Sources,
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
    let contents = facts.sign(&Published(release), measured).await?;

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
    comparisons.extend(rebuilt_index::compare(&order, receipt, folder, rebuilt, reporter).await?);
    let taken = "the benchmark's figures, and the run and ETags that only the receipt records";
    comparisons.push(Comparison::new("taken", Verdict::NotChecked, taken));
    Ok(comparisons)
}

/// Nobody but the key's holder can make a signature again, so the published ones are used.
struct Published<'a>(&'a AttestedRelease);

#[async_trait]
impl Notary for Published<'_> {
    fn key_id(&self) -> &str {
        &self.0.bundle.key_id
    }

    async fn signature(&self, names: &SignedNames, _: &[u8]) -> Result<Vec<u8>> {
        document(self.0, &names.signature).map(<[u8]>::to_vec)
    }
}

fn document<'a>(release: &'a AttestedRelease, name: &AssetName) -> Result<&'a [u8]> {
    Ok(release.contents.document(name).ok_or_else(|| VerifyError::Missing(name.to_string()))?)
}

fn compare(name: &AssetName, rebuilt: &Contents, release: &AttestedRelease) -> Result<Comparison> {
    let (ours, theirs) = (rebuilt.document(name).unwrap_or_default(), document(release, name)?);
    if ours == theirs {
        return Ok(Comparison::new(name, Verdict::Same, format!("all {} bytes", ours.len())));
    }
    let [expected, found] =
        [ours, theirs].map(|bytes| json::value(bytes, Numbers::Any).about(name));
    let differences = Difference::all(&expected?, &found?);
    let detail = match differences.len() {
        0 => {
            let at = ours.iter().zip(theirs).take_while(|(ours, theirs)| ours == theirs).count();
            format!("in no value, but in how it is written, from byte {at}")
        }
        1 => "in one field".to_owned(),
        count => format!("in {count} fields"),
    };
    Ok(Comparison { differences, ..Comparison::new(name, Verdict::Differs, detail) })
}
