//! A release that lies in a folder, as `lexops fetch` or any download leaves it.

use std::path::Path;

use serde::Serialize;

use super::{
    Keys, VerifyError, artifacts,
    attestation::{self, AttestationRoot, Attested, Authority, embedded},
    bundle::{Bundle, DOCUMENT_LIMIT, Detail, Layout},
};
use crate::{
    disk,
    documents::{AssetName, Commit, ManifestPath, Repository, Sha256, Tag, claim::Contents},
    error::{Context, Gate, Result, same},
    progress::Reporter,
};

pub(crate) const EVIDENCE: &str = ".evidence";
const ATTESTATION: &str = ".evidence/attestation.json";
/// No signature covers all of a Sigstore bundle, so only this shows damage to the rest.
const ATTESTATION_DIGEST: &str = ".evidence/attestation.sha256";

/// What verification proved, and what it had no means to check.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// Where the signed documents say that the release lives.
    pub repository: Repository,
    /// The release.
    pub tag: Tag,
    /// The tagged commit.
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

pub(crate) fn verify(
    folder: &Path,
    keys: &Keys,
    root: &AttestationRoot,
    reporter: &dyn Reporter,
) -> Result<Report> {
    let (contents, ignored) = read(folder, reporter).gate(Gate::Bundle)?;
    let evidence = read_evidence(folder, root)?;
    // The attestation goes first, because it can say which of a manifest and its signature changed.
    if let Some((attested, _)) = &evidence {
        attested.require_assets(
            contents.assets.iter().map(|(name, found)| (name.as_str(), found.sha256)),
        )?;
    }
    let bundle = Bundle::check(&contents, keys).gate(Gate::Bundle)?;

    let mut checks = Vec::new();
    let mut check = |name, proved, detail: String| checks.push(Check { name, proved, detail });
    let fingerprint = keys.public_key(&bundle.key_id)?.fingerprint();
    check(
        "signature",
        true,
        format!("signed by the trusted key `{}` ({fingerprint:.16})", bundle.key_id),
    );
    check(
        "assets",
        true,
        format!("all {} files are the signed ones, and none is missing", contents.assets.len()),
    );
    if let Detail::Index(index) = &bundle.detail {
        let ticket = index.receipt.queue_ticket_id;
        check(
            "documents",
            true,
            format!("the manifests, report and receipt agree on ticket {ticket:.12}"),
        );
    }
    if let Detail::Files(files) = &bundle.detail {
        let builder = files.builder.workflow.as_deref().unwrap_or("a local run");
        let detail =
            format!("SHA256SUMS and the signed provenance list the same files; it names {builder}");
        check("provenance", true, detail);
    }
    let has_evidence = evidence.is_some();
    match evidence {
        Some((attested, Authority::Embedded(key))) => {
            check_subject(&attested, &bundle).about(ATTESTATION)?;
            let detail = format!(
                "the embedded host's statement matches, but nothing here vouches for its key ({:.16})",
                key.fingerprint()
            );
            check("attestation", false, detail);
        }
        Some((attested, Authority::GitHub(_))) => {
            check_subject(&attested, &bundle).about(ATTESTATION)?;
            let when = attested.signed_at.map(|time| format!(" at {time}")).unwrap_or_default();
            let detail = format!("GitHub attested{when} that it locked exactly these files");
            check("attestation", true, detail);
            if attested.tag_object != bundle.commit {
                let detail = format!(
                    "that the attested tag object {:.12} leads to the signed commit",
                    attested.tag_object
                );
                check("tag_object", false, detail);
            }
        }
        None => check(
            "attestation",
            false,
            format!("there is no {ATTESTATION}; `lexops fetch` saves one"),
        ),
    }
    if has_evidence {
        check_evidence_is_whole(folder)?;
    }
    if matches!(bundle.detail, Detail::Index(_)) {
        let detail = "whether it agrees with its ticket and sources; `lexops reproduce` tells";
        check("sources", false, detail.to_owned());
    }
    check("currency", false, "whether a later release exists; `lexops history` tells".to_owned());
    for name in ignored {
        check(
            "hidden_file",
            false,
            format!("{name} is hidden, so it is no asset and was not read"),
        );
    }

    Ok(Report {
        semantic_activation: bundle.index().ok().map(|index| index.receipt.semantic_activation),
        repository: bundle.repository,
        tag: bundle.tag,
        commit: bundle.commit,
        manifest_sha256: bundle.manifest_sha256,
        key_id: bundle.key_id,
        checks,
    })
}

/// The folder's assets, and the hidden files, such as `.DS_Store`, that no release can hold.
fn read(folder: &Path, reporter: &dyn Reporter) -> Result<(Contents, Vec<String>)> {
    let mut entries = Vec::new();
    for entry in fs_err::read_dir(folder)? {
        entries.push(entry?.file_name().to_string_lossy().into_owned());
    }
    entries.sort();
    entries.retain(|name| name != EVIDENCE);
    let (ignored, visible): (Vec<_>, Vec<_>) =
        entries.into_iter().partition(|name| name.starts_with('.'));
    let names: Vec<AssetName> = visible.iter().filter_map(|name| name.parse().ok()).collect();
    let documents = Layout::detect(&names).about(folder.display())?.documents();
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
    let paths: Vec<ManifestPath> = others.iter().map(Into::into).collect();
    contents.assets.extend(others.into_iter().zip(artifacts::measure(folder, &paths, reporter)?));
    Ok((contents, ignored))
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

pub(crate) fn write_evidence(folder: &Path, attestation: &[u8]) -> Result<()> {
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
    // A release of files may have an annotated tag, whose object only the host can resolve.
    if matches!(bundle.detail, Detail::Index(_)) {
        same("the attested commit", &bundle.commit, &attested.tag_object)?;
    }
    Ok(())
}
