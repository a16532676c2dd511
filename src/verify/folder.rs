//! A release that lies in a folder, as `lexops fetch` or any download leaves it.

use std::{collections::BTreeMap, path::Path};

use serde::Serialize;

use super::{
    Attested, Authority, Bundle, Detail, Expected, Keys, Layout, VerifyError, artifacts,
    attestation::{self, AttestationRoot, embedded},
    bundle::DOCUMENT_LIMIT,
    lex::evidence::Evidence,
};
use crate::{
    documents::{
        AssetName, Commit, Contents, Document, Manifest, ManifestPath, Measure, Repository, Sha256,
        Tag,
        lex::{Series, evaluation::ReviewRoots},
    },
    error::{Code, Context, Error, Gate, Result, same},
    system::{Reporter, disk},
};

pub(crate) const EVIDENCE: &str = ".evidence";
const ATTESTATION: &str = ".evidence/attestation.json";
/// No signature covers all of a Sigstore bundle, so only this shows damage to the rest.
const ATTESTATION_DIGEST: &str = ".evidence/attestation.sha256";

const ROOT_PROOF: &str = ".evidence/attestation-root.json";

/// What verification proved, and what it had no means to check.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// Where the signed documents say that the release lives. Of evaluation evidence, only its
    /// host's attestation says so.
    pub repository: Option<Repository>,
    /// The release.
    pub tag: Tag,
    /// The tagged commit; of evaluation evidence, the evaluated one.
    pub commit: Commit,
    /// The id of the manifest that lists the payload.
    pub manifest_sha256: Sha256,
    /// The trust root that signed it.
    pub key_id: String,
    /// For an index: false when it is quarantined.
    pub semantic_activation: Option<bool>,
    /// One line for each claim.
    pub checks: Vec<Check>,
}

/// One claim about a release. A claim that is false is an error, never a `Check`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Check {
    /// A stable name, such as `signature`.
    pub name: &'static str,
    /// False when it could not be checked.
    pub proved: bool,
    /// A sentence for people.
    pub detail: String,
}

/// `reviewers` are for evaluation evidence.
pub(crate) fn verify(
    folder: &Path,
    (keys, reviewers): (&Keys, Option<&ReviewRoots>),
    expected: &Expected,
    root: &AttestationRoot,
    reporter: &dyn Reporter,
) -> Result<Report> {
    let (layout, contents, ignored) = read(folder).gate(Gate::Bundle)?;
    let attestation = read_evidence(folder, root)?;
    let attestation = attestation.as_ref();
    // The attestation goes first, because it can say which of a manifest and its signature changed.
    attestation.map_or(Ok(()), |(attested, _)| require_names_and_documents(attested, &contents))?;
    let mut report = match layout {
        Layout::Evidence(series) => {
            of_evidence(&series, &contents, (keys, reviewers), attestation)?
        }
        Layout::Files | Layout::Index(_) => of_bundle(&contents, keys, attestation)?,
    };
    if let Some((attested, _)) = attestation {
        attested.require_assets(digests(&contents))?;
        check_evidence_is_whole(folder)?;
    }
    expected.require(&report)?;
    hash_payload(folder, &contents, reporter).gate(Gate::Bundle)?;
    for name in ignored {
        let detail = format!("{name} is hidden, so it is no asset and was not read");
        report.check("hidden_file", false, detail);
    }
    Ok(report)
}

type Attestation<'a> = Option<&'a (Attested, Authority)>;

fn of_bundle(contents: &Contents, keys: &Keys, attestation: Attestation) -> Result<Report> {
    let bundle = Bundle::check(contents, keys).gate(Gate::Bundle)?;
    let mut report = Report {
        repository: Some(bundle.repository.clone()),
        tag: bundle.tag.clone(),
        commit: bundle.commit.clone(),
        manifest_sha256: bundle.manifest_sha256,
        key_id: bundle.key_id.clone(),
        semantic_activation: bundle.index().ok().map(|index| index.receipt.semantic_activation),
        checks: Vec::new(),
    };
    report.signed(contents, keys)?;
    match &bundle.detail {
        Detail::Index(index) => {
            let ticket = index.receipt.queue_ticket_id;
            let detail = format!("the manifests, report and receipt agree on ticket {ticket:.12}");
            report.check("documents", true, detail);
        }
        Detail::Files(files) => {
            let builder = files.builder.workflow.as_deref().unwrap_or("a local run");
            let detail = format!(
                "SHA256SUMS and the signed provenance list the same files; it names {builder}"
            );
            report.check("provenance", true, detail);
            if let Some(head) = &files.place.dirty_checkout {
                let detail = format!(
                    "that the tagged commit made these files; the publisher says that they came \
                     from a dirty checkout at {head:.12}"
                );
                report.check("checkout", false, detail);
            }
        }
    }
    if let Some((attested, _)) = attestation {
        check_subject(attested, &bundle).about(ATTESTATION)?;
    }
    report.attested(attestation);
    if let Some((Attested { tag_object, .. }, Authority::GitHub(_))) = attestation
        && *tag_object != bundle.commit
    {
        let detail =
            format!("that the attested tag object {tag_object:.12} leads to the signed commit");
        report.check("tag_object", false, detail);
    }
    if bundle.index().is_ok() {
        let detail = "whether it agrees with its ticket and sources; `lexops reproduce` tells";
        report.check("sources", false, detail);
    }
    report.check("currency", false, "whether a later release exists; `lexops history` tells");
    Ok(report)
}

fn of_evidence(
    series: &Series,
    contents: &Contents,
    (keys, reviewers): (&Keys, Option<&ReviewRoots>),
    attestation: Attestation,
) -> Result<Report> {
    let mut evidence = Evidence::check(series, contents, keys).gate(Gate::Bundle)?;
    let target = evidence.findings.target();
    let mut report = Report {
        repository: attestation.map(|(attested, _)| attested.repository.clone()),
        tag: evidence.findings.tag.clone(),
        commit: target.code_commit.clone(),
        manifest_sha256: evidence.manifest_sha256,
        key_id: evidence.key_id.clone(),
        semantic_activation: None,
        checks: Vec::new(),
    };
    report.signed(contents, keys)?;
    let revision = &target.revision_name;
    let detail = format!("the report, the admission and the browser's samples are of {revision}");
    report.check("documents", true, detail);
    match reviewers {
        Some(roots) => {
            evidence.check_signers(contents, roots, keys).gate(Gate::Bundle)?;
            report.check("review", true, "a review authority signed the review and the admission");
        }
        None => {
            let detail = "who signed the review and the admission; --review-roots tells";
            report.check("review", false, detail);
        }
    }
    if let Some((attested, _)) = attestation {
        same("the attested tag", report.tag.as_str(), &attested.tag).about(ATTESTATION)?;
    }
    report.attested(attestation);
    report.check("results", false, "whether the report's figures follow from its results");
    Ok(report)
}

impl Report {
    fn check(&mut self, name: &'static str, proved: bool, detail: impl ToString) {
        self.checks.push(Check { name, proved, detail: detail.to_string() });
    }

    fn signed(&mut self, contents: &Contents, keys: &Keys) -> Result<()> {
        let fingerprint = keys.public_key(&self.key_id)?.fingerprint();
        let detail = format!("signed by the trusted key `{}` ({fingerprint:.16})", self.key_id);
        self.check("signature", true, detail);
        let count = contents.assets.len();
        let detail = format!("all {count} files are the signed ones, and none is missing");
        self.check("assets", true, detail);
        Ok(())
    }

    fn attested(&mut self, attestation: Attestation) {
        let (proved, detail) = match attestation {
            Some((_, Authority::Embedded(key))) => (
                false,
                format!(
                    "the embedded host's statement matches, but nothing here vouches for its key ({:.16})",
                    key.fingerprint()
                ),
            ),
            Some((attested, Authority::GitHub(_))) => {
                let when = attested.signed_at.map(|time| format!(" at {time}")).unwrap_or_default();
                (true, format!("GitHub attested{when} that it locked exactly these files"))
            }
            None => (false, format!("there is no {ATTESTATION}; `lexops fetch` saves one")),
        };
        self.check("attestation", proved, detail);
    }
}

/// The folder's layout and assets, and the hidden files, such as `.DS_Store`, that no release can hold.
///
/// Only the documents are read. Each other file is given its true size and the digest that a
/// manifest claims for it, so that all which is cheap to check comes before [`hash_payload`].
fn read(folder: &Path) -> Result<(Layout, Contents, Vec<String>)> {
    let mut entries = Vec::new();
    for entry in fs_err::read_dir(folder)? {
        entries.push(entry?.file_name().to_string_lossy().into_owned());
    }
    entries.sort();
    entries.retain(|name| name != EVIDENCE);
    let (ignored, visible): (Vec<_>, Vec<_>) =
        entries.into_iter().partition(|name| name.starts_with('.'));
    let names: Vec<AssetName> = visible.iter().filter_map(|name| name.parse().ok()).collect();
    let layout = Layout::detect(names.iter().map(AssetName::as_str));
    let layout = layout.ok_or(VerifyError::NotARelease).about(folder.display())?;
    let documents = layout.documents(names.iter());
    if let Some(foreign) = visible.into_iter().find(|name| name.parse::<AssetName>().is_err()) {
        return Err(VerifyError::Unlisted(foreign).into());
    }

    let mut contents = Contents::default();
    let (documents, others): (Vec<_>, Vec<_>) =
        names.into_iter().partition(|name| documents.contains(name));
    for name in documents {
        let file = fs_err::File::open(artifacts::locate(folder, &(&name).into())?)?;
        let bytes = disk::read_from(file, &name, DOCUMENT_LIMIT)?;
        contents.add_document(name, bytes);
    }
    let manifests = contents.documents.values().filter_map(|bytes| Manifest::parse(&bytes.0).ok());
    let listed = manifests.flat_map(|manifest| manifest.files);
    let claims = BTreeMap::from_iter(listed.map(|file| (file.path, file.sha256)));
    for name in others {
        let path = ManifestPath::from(&name);
        let size = fs_err::metadata(artifacts::locate(folder, &path)?)?.len();
        // G9 refuses a file that no manifest lists, whatever its digest.
        let sha256 = claims.get(&path).copied().unwrap_or_else(|| Sha256::of(b""));
        contents.assets.insert(name, Measure { size, sha256 });
    }
    Ok((layout, contents, ignored))
}

/// Requires that the files which [`read`] took on trust have the digests that were signed.
fn hash_payload(folder: &Path, contents: &Contents, reporter: &dyn Reporter) -> Result<()> {
    let payload = || contents.assets.iter().filter(|(name, _)| contents.document(name).is_none());
    let paths = Vec::from_iter(payload().map(|(name, _)| ManifestPath::from(name)));
    let mut found = payload().zip(artifacts::measure(folder, &paths, reporter)?);
    found.try_for_each(|((name, signed), found)| signed.require(&found).about(name))
}

fn digests(contents: &Contents) -> impl Iterator<Item = (&str, Sha256)> {
    contents.assets.iter().map(|(name, measure)| (name.as_str(), measure.sha256))
}

fn require_names_and_documents(attested: &Attested, contents: &Contents) -> Result<()> {
    let mut found = Vec::new();
    for (name, measure) in &contents.assets {
        let unlisted =
            || Error::from(VerifyError::Unlisted(name.to_string())).recast(Code::MISMATCH);
        let digest = *attested.assets.get(name.as_str()).ok_or_else(unlisted)?;
        found.push((name.as_str(), contents.document(name).map_or(digest, |_| measure.sha256)));
    }
    Ok(attested.require_assets(found)?)
}

/// A folder with no evidence at all was downloaded some other way. One with part of it is damaged.
fn read_evidence(folder: &Path, root: &AttestationRoot) -> Result<Option<(Attested, Authority)>> {
    if !folder.join(EVIDENCE).try_exists()? {
        return Ok(None);
    }
    let bytes = read_inside(folder, ATTESTATION)?;
    let authority = match embedded::is_statement(&bytes) {
        true => Authority::Embedded(embedded::claimed_key(&bytes).about(ATTESTATION)?),
        false => Authority::GitHub(root.clone()),
    };
    Ok(Some((authority.open(&bytes).about(ATTESTATION)?, authority)))
}

fn read_inside(folder: &Path, path: &str) -> Result<Vec<u8>> {
    disk::read(&artifacts::locate(folder, &path.parse()?)?, attestation::LIMIT)
}

/// The digests of what the last fetch put in a folder, by its evidence. Nothing vouches for them.
pub(crate) fn fetched_digests(folder: &Path) -> Option<BTreeMap<String, Sha256>> {
    Some(attestation::claimed(&read_inside(folder, ATTESTATION).ok()?).ok()?.assets)
}

/// Requires that a folder's evidence is undamaged, and is about these assets.
pub(crate) fn require_evidence_of(folder: &Path, contents: &Contents) -> Result<()> {
    check_evidence_is_whole(folder)?;
    let attested = attestation::claimed(&read_inside(folder, ATTESTATION)?).about(ATTESTATION)?;
    attested.require_assets(digests(contents)).about(ATTESTATION)
}

/// The root under which the last fetch checked the attestation, if that came from GitHub's TUF
/// repository. The folder is not trusted: its proof must lead from the built-in anchor.
#[cfg(feature = "cli")]
pub(crate) fn proved_root(
    folder: &Path,
    source: &attestation::RootSource,
) -> Result<Option<AttestationRoot>> {
    if source.file.is_some() || !folder.join(ROOT_PROOF).try_exists()? {
        return Ok(None);
    }
    let proof = attestation::RootProof::parse(&read_inside(folder, ROOT_PROOF)?);
    proof.and_then(|proof| source.replay(proof)).map(Some).about(ROOT_PROOF)
}

pub(crate) fn write_evidence(
    folder: &Path,
    attestation: &[u8],
    root_proof: Option<&[u8]>,
) -> Result<()> {
    root_proof.map_or(Ok(()), |proof| disk::write(&folder.join(ROOT_PROOF), proof))?;
    disk::write(&folder.join(ATTESTATION), attestation)?;
    disk::write(&folder.join(ATTESTATION_DIGEST), digest_line(attestation).as_bytes())
}

fn check_evidence_is_whole(folder: &Path) -> Result<()> {
    let line = digest_line(&read_inside(folder, ATTESTATION)?);
    if read_inside(folder, ATTESTATION_DIGEST)? == line.as_bytes() {
        return Ok(());
    }
    let problem = format!("{ATTESTATION} and {ATTESTATION_DIGEST} disagree, so one is damaged");
    Err(VerifyError::Attestation(problem)).or_hint("run `lexops fetch` again")
}

fn digest_line(attestation: &[u8]) -> String {
    format!("{}  attestation.json\n", Sha256::of(attestation))
}

fn check_subject(attested: &Attested, bundle: &Bundle) -> Result<()> {
    attested.require_release(&bundle.repository, bundle.tag.as_str())?;
    if !bundle.allows_annotated_tag() {
        same("the attested commit", &bundle.commit, &attested.tag_object)?;
    }
    Ok(())
}
