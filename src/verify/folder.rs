//! A release that lies in a folder, as `lexops fetch` or any download leaves it.

use std::{collections::BTreeMap, path::Path};

use serde::Serialize;

use super::{
    Attested, Authority, Bundle, Detail, Expected, Keys, Layout, VerifyError, artifacts,
    attestation::AttestationRoot,
    bundle::DOCUMENT_LIMIT,
    channels::{ChannelError, SignedChannels},
    evidence::{ATTESTATION, Evidence, FLOOR},
    files_bundle::FilesBundle,
    lex,
    tree::{self, Findings},
};
use crate::{
    documents::{
        AssetName, Commit, Contents, Document, FilesNames, Manifest, ManifestFile, ManifestPath,
        Measure, Place, Repository, Sha256, Tag, Tree,
        files_layout::EVIDENCE,
        lex::{Series, evaluation::ReviewRoots},
    },
    error::{Code, Context, Error, Gate, Mismatch, Result, same, some_of},
    system::{Reporter, disk},
};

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
    /// Why its maintainers have withdrawn it, if the reader accepts it all the same.
    pub(crate) withdrawn: Option<String>,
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
    let Read { layout, contents, findings } = read(folder, expected).gate(Gate::Bundle)?;
    let evidence = Evidence(folder);
    let attestation = evidence.attestation(root)?;
    // The channels' roots may lead to a later key, or revoke one.
    let channels = open_floor(evidence, &keys.unrestricted()).about(FLOOR)?;
    let keys =
        &keys.with_roots(channels.as_ref().map_or(keys, |it| &it.chain.keys).roots().clone());
    let attestation = attestation.as_ref();
    // The attestation goes first, because it can say which of a manifest and its signature changed.
    attestation.map_or(Ok(()), |(attested, _)| require_names_and_documents(attested, &contents))?;
    let (mut report, bundle) = match layout {
        Layout::Evidence(series) => {
            (of_evidence(&series, &contents, (keys, reviewers), attestation)?, None)
        }
        Layout::Files | Layout::Index(_) => {
            let bundle = Bundle::check(&contents, keys).gate(Gate::Bundle)?;
            (of_bundle(&bundle, keys, attestation)?, Some(bundle))
        }
    };
    if let Some((attested, _)) = attestation {
        attested.require_assets(digests(&contents))?;
        evidence.require_whole_attestation()?;
    }
    expected.require(&report)?;
    let findings = match findings {
        Some(findings) => {
            expected.only.require_matches(contents.assets.keys().map(AssetName::as_str))?;
            hash_payload(folder, &contents, &findings.absent, reporter).map(|()| findings)
        }
        None => {
            let files = bundle.as_ref().ok_or(VerifyError::NotARelease)?.files()?;
            check_tree(folder, files, &contents, expected, reporter)
        }
    };
    report.found(findings.gate(Gate::Bundle)?, evidence.has_fetched()?)?;
    let own = channels.filter(|it| Some(&it.channels.repository) == report.repository.as_ref());
    if let Some(why) = own.as_ref().and_then(|it| it.channels.withdrawal(&report.tag)) {
        if !expected.allow_withdrawn {
            return Err(ChannelError::Withdrawn(report.tag, why.clone()).into());
        }
        report.withdrawn = Some(why.reason.clone());
    }
    Ok(report)
}

fn check_tree(
    folder: &Path,
    files: &FilesBundle,
    contents: &Contents,
    expected: &Expected,
    reporter: &dyn Reporter,
) -> Result<Findings> {
    let document = artifacts::locate(folder, &(&FilesNames::new().tree).into())?;
    let tree = files.tree(Some(&disk::read(&document, Tree::LIMIT)?))?.with_other(&contents.assets);
    expected.only.require_matches(tree.paths())?;
    let added = files.added();
    let needs =
        |path: &str| expected.only.takes(path) || added.iter().any(|it| it.as_str() == path);
    tree::check(folder, &tree, &needs, reporter)
}

fn open_floor(evidence: Evidence, keys: &Keys) -> Result<Option<SignedChannels>> {
    let Some(floor) = evidence.floor()? else { return Ok(None) };
    floor.trusted_chain(keys)?.map(|chain| floor.open(chain)).transpose()
}

type Attestation<'a> = Option<&'a (Attested, Authority)>;

fn of_bundle(bundle: &Bundle, keys: &Keys, attestation: Attestation) -> Result<Report> {
    let mut report = Report {
        repository: Some(bundle.repository.clone()),
        tag: bundle.tag.clone(),
        commit: bundle.commit.clone(),
        manifest_sha256: bundle.manifest_sha256,
        key_id: bundle.key_id.clone(),
        semantic_activation: bundle.index().ok().map(|index| index.receipt.semantic_activation),
        withdrawn: None,
        checks: Vec::new(),
    };
    report.signed(keys)?;
    match &bundle.detail {
        Detail::Index(index) => {
            let ticket = index.receipt.queue_ticket_id;
            let detail = format!("the manifests, report and receipt agree on ticket {ticket:.12}");
            report.check("documents", true, detail);
        }
        Detail::Files(files) => {
            let builder = files
                .builder
                .workflow
                .as_ref()
                .map_or("outside any workflow".to_owned(), |it| format!("by {it}"));
            let detail = format!(
                "SHA256SUMS and the signed provenance list the same files; signed {builder}"
            );
            report.check("provenance", true, detail);
            report.approved(files, keys);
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
        check_subject(attested, bundle).about(ATTESTATION)?;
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
    let mut evidence = lex::evidence::Evidence::check(series, contents, keys).gate(Gate::Bundle)?;
    let target = evidence.findings.target();
    let mut report = Report {
        repository: attestation.map(|(attested, _)| attested.repository.clone()),
        tag: evidence.findings.tag.clone(),
        commit: target.code_commit.clone(),
        manifest_sha256: evidence.manifest_sha256,
        key_id: evidence.key_id.clone(),
        semantic_activation: None,
        withdrawn: None,
        checks: Vec::new(),
    };
    report.signed(keys)?;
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

    fn signed(&mut self, keys: &Keys) -> Result<()> {
        let (roots, key) = (keys.roots(), keys.root(&self.key_id)?.fingerprint_sha256);
        let named = format!("`{}` ({key:.16})", self.key_id);
        let detail = match roots.revoked_at(key) {
            _ if !roots.is_marked(key) => format!("signed by the trusted key {named}"),
            Some(_) => {
                format!("signed by {named}, which is revoked; the trust roots keep this release")
            }
            None => {
                format!("signed by {named}, which is retired; the trust roots keep this release")
            }
        };
        self.check("signature", true, detail);
        Ok(())
    }

    fn approved(&mut self, files: &FilesBundle, keys: &Keys) {
        let signers = keys.signers(files.key.fingerprint(), &files.place.approvals);
        let (names, needed) = (keys.names(&signers), keys.roots().threshold);
        let detail = match signers.len() {
            1 if needed == 1 => return,
            count if count < needed => {
                format!(
                    "the trust roots keep it as an earlier release, so it needs no {needed} signers"
                )
            }
            count => format!(
                "{count} keys have signed or approved these files, of {needed} needed: {names}"
            ),
        };
        self.check("signers", true, detail);
    }

    /// `was_fetched` says that a fetch has filled the folder, and so has set the executable bits.
    fn found(&mut self, findings: Findings, was_fetched: bool) -> Result<()> {
        let Findings { checked, hidden, absent, not_executable, made_executable } = findings;
        let detail = match absent.is_empty() {
            true => format!("all {checked} files are the signed ones, and none is missing"),
            false => format!("the {checked} files that are here are the signed ones"),
        };
        self.checks.insert(1, Check { name: "assets", proved: true, detail });
        if !absent.is_empty() {
            self.check(
                "other_assets",
                false,
                format!("what --only leaves out: {}", some_of(absent)),
            );
        }
        match not_executable.first() {
            Some(path) if was_fetched => {
                return Err(Mismatch::new("being executable", true, false))
                    .about(path)
                    .or_hint("`lexops fetch` sets that bit again");
            }
            Some(_) => {
                let names = some_of(not_executable);
                self.check(
                    "executable",
                    false,
                    format!("the executable bit, which a plain download loses: {names}"),
                );
            }
            None => {}
        }
        if !made_executable.is_empty() {
            let detail = format!(
                "who made these executable, since the release does not: {}",
                some_of(made_executable)
            );
            self.check("executable", false, detail);
        }
        for name in hidden {
            self.check(
                "hidden_file",
                false,
                format!("{name} is hidden, so it is no asset and was not read"),
            );
        }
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
            None => (
                false,
                format!(
                    "whether its host has locked it; that takes {ATTESTATION}, which no mirror or bucket gives"
                ),
            ),
        };
        self.check("attestation", proved, detail);
    }
}

struct Read {
    layout: Layout,
    contents: Contents,
    /// Nothing if the release has a tree of its own, which is compared once its signature is known.
    findings: Option<Findings>,
}

/// Only the documents are read. Each other file is given its true size and the digest that a
/// manifest claims for it, so that all which is cheap to check comes before [`hash_payload`].
fn read(folder: &Path, expected: &Expected) -> Result<Read> {
    let mut entries = tree::entries(folder, &Default::default())?;
    entries.retain(|entry| entry.path != EVIDENCE);
    let (hidden, visible): (Vec<_>, Vec<_>) = entries.into_iter().partition(|it| it.is_hidden);
    let names: Vec<AssetName> = visible.iter().filter_map(|it| it.path.parse().ok()).collect();
    let layout = Layout::detect(names.iter().map(AssetName::as_str));
    let layout = layout.ok_or(VerifyError::NotARelease).about(folder.display())?;
    let documents = layout.documents(names.iter());

    let mut contents = Contents::default();
    let (documents, others): (Vec<_>, Vec<_>) =
        names.into_iter().partition(|name| documents.contains(name));
    for name in documents {
        let file = fs_err::File::open(artifacts::locate(folder, &(&name).into())?)?;
        let bytes = disk::read_from(file, &name, DOCUMENT_LIMIT)?;
        contents.add_document(name, bytes);
    }
    let Claims { assets: claims, added, has_tree } = Claims::of(&layout, &contents);
    if has_tree {
        contents.assets = claims.into_iter().chain(contents.assets).collect();
        return Ok(Read { layout, contents, findings: None });
    }
    if let Some(foreign) = visible.iter().find(|it| it.path.parse::<AssetName>().is_err()) {
        return Err(VerifyError::Unlisted(foreign.path.clone()).into());
    }
    for name in others {
        let file = artifacts::locate(folder, &(&name).into());
        let size =
            fs_err::metadata(file.or_hint("if it is your own, move it out of the folder")?)?.len();
        // G9 refuses a file that no manifest lists, whatever its digest.
        let sha256 = claims.get(&name).map_or_else(|| Sha256::of(b""), |it| it.sha256);
        contents.assets.insert(name, Measure { size, sha256 });
    }
    let hidden = hidden.into_iter().map(|entry| entry.path).collect();
    let mut findings = Findings { checked: contents.assets.len(), hidden, ..Findings::default() };
    for (name, measure) in claims {
        if !(contents.assets.contains_key(&name)
            || added.contains(&name)
            || expected.only.takes(name.as_str()))
        {
            findings.absent.push(name.to_string());
            contents.assets.insert(name, measure);
        }
    }
    Ok(Read { layout, contents, findings: Some(findings) })
}

/// What a folder's manifests say, before anything shows that they are genuine.
#[derive(Default)]
struct Claims {
    assets: BTreeMap<AssetName, Measure>,
    /// Those that must be there whatever `--only` says.
    added: Vec<AssetName>,
    has_tree: bool,
}

impl Claims {
    fn of(layout: &Layout, contents: &Contents) -> Self {
        let mut claims = Self::default();
        for manifest in contents.documents.values().filter_map(|it| Manifest::parse(&it.0).ok()) {
            let asset = |it: &ManifestFile| Some((it.path.as_str().parse().ok()?, it.measure()));
            claims.assets.extend(manifest.files.iter().filter_map(asset));
            if let (Layout::Files, Ok(place)) = (layout, Place::read(&manifest)) {
                claims.has_tree = place.has_tree_document(&claims.assets);
                claims.added = place.added(&claims.assets);
            }
        }
        claims
    }
}

/// Requires that the files which [`read`] took on trust have the digests that were signed.
fn hash_payload(
    folder: &Path,
    contents: &Contents,
    absent: &[String],
    reporter: &dyn Reporter,
) -> Result<()> {
    let is_due =
        |name: &AssetName| contents.document(name).is_none() && !absent.contains(&name.to_string());
    let payload = || contents.assets.iter().filter(|(name, _)| is_due(name));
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

fn check_subject(attested: &Attested, bundle: &Bundle) -> Result<()> {
    attested.require_release(&bundle.repository, bundle.tag.as_str())?;
    if !bundle.allows_annotated_tag() {
        same("the attested commit", &bundle.commit, &attested.tag_object)?;
    }
    Ok(())
}
