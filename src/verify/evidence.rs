//! The folder `.evidence`, in which `fetch` leaves what it knows of a release beside its assets.
//!
//! It comes with the download, so nothing in it is believed unless trusted keys lead to it.

use std::{collections::BTreeMap, path::Path};

use serde::{Deserialize, Serialize};

use super::{
    Attested, Authority, VerifyError, artifacts,
    attestation::{self, AttestationRoot, embedded},
    channels::Metadata,
};
use crate::{
    documents::{Contents, Document, Sha256, constant, files_layout::EVIDENCE, json},
    error::{Context, Result},
    system::disk,
};

pub(super) const ATTESTATION: &str = ".evidence/attestation.json";
/// No signature covers all of a Sigstore bundle, so only this shows damage to the rest.
const ATTESTATION_DIGEST: &str = ".evidence/attestation.sha256";
const ROOT_PROOF: &str = ".evidence/attestation-root.json";
pub(crate) const FLOOR: &str = ".evidence/channels.json";
const FETCHED: &str = ".evidence/fetched.json";

/// The files that fetches have put in a folder, and that a later one may therefore replace or
/// remove. While an update is unfinished, a path may have any of several digests. An empty folder
/// has none, and its path ends in a slash.
pub(crate) type FetchedFiles = BTreeMap<String, Vec<Sha256>>;

/// Adds that a fetch may have put these bytes at this path.
pub(crate) fn record(files: &mut FetchedFiles, path: String, sha256: Option<Sha256>) {
    let digests = files.entry(path).or_default();
    if let Some(sha256) = sha256.filter(|it| !digests.contains(it)) {
        digests.reserve_exact(1);
        digests.push(sha256);
    }
}

constant!(FetchedSchema = "lexops-fetched/1");

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Fetched {
    schema: FetchedSchema,
    files: FetchedFiles,
}

impl Document for Fetched {
    const NAME: &str = "list of fetched files";
    const SCHEMAS: &[&str] = &["lexops-fetched/1"];
    // It has the paths of two trees during an update, and of more if updates were cut short.
    const LIMIT: u64 = 256 << 20;

    fn parse(bytes: &[u8]) -> Result<Self> {
        json::parse_large(bytes)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Evidence<'a>(pub(crate) &'a Path);

impl Evidence<'_> {
    /// Nothing for a folder that came from a mirror or a bucket, or was downloaded some other way. One with part
    /// of an attestation is damaged.
    pub(super) fn attestation(
        self,
        root: &AttestationRoot,
    ) -> Result<Option<(Attested, Authority)>> {
        let is_from_mirror =
            self.has(FETCHED)? && !self.has(ATTESTATION)? && !self.has(ATTESTATION_DIGEST)?;
        if is_from_mirror || !self.has(EVIDENCE)? {
            return Ok(None);
        }
        let bytes = self.read(ATTESTATION, attestation::LIMIT)?;
        let authority = match embedded::is_statement(&bytes) {
            true => Authority::Embedded(embedded::claimed_key(&bytes).about(ATTESTATION)?),
            false => Authority::GitHub(root.clone()),
        };
        Ok(Some((authority.open(&bytes).about(ATTESTATION)?, authority)))
    }

    /// Requires that the attestation is undamaged, and is about these assets.
    pub(crate) fn require_attestation_of(self, contents: &Contents) -> Result<()> {
        self.require_whole_attestation()?;
        let digests = contents.assets.iter().map(|(name, measure)| (name.as_str(), measure.sha256));
        self.claimed()?.require_assets(digests).about(ATTESTATION)
    }

    pub(super) fn require_whole_attestation(self) -> Result<()> {
        let line = digest_line(&self.read(ATTESTATION, attestation::LIMIT)?);
        if self.read(ATTESTATION_DIGEST, attestation::LIMIT)? == line.as_bytes() {
            return Ok(());
        }
        let problem = format!("{ATTESTATION} and {ATTESTATION_DIGEST} disagree, so one is damaged");
        Err(VerifyError::Attestation(problem)).or_hint("run `lexops fetch` again")
    }

    pub(crate) fn write_attestation(
        self,
        attestation: &[u8],
        root_proof: Option<&[u8]>,
    ) -> Result<()> {
        root_proof.map_or(Ok(()), |proof| disk::write(&self.0.join(ROOT_PROOF), proof))?;
        disk::write(&self.0.join(ATTESTATION), attestation)?;
        disk::write(&self.0.join(ATTESTATION_DIGEST), digest_line(attestation).as_bytes())
    }

    /// Ends an update. The list of `fetched` files stays, unless the attestation names them all.
    pub(crate) fn settle(self, contents: &Contents, fetched: FetchedFiles) -> Result<()> {
        if self.require_attestation_of(contents).is_ok() {
            let attested = self.claimed()?.assets;
            return match fetched
                .iter()
                .all(|(path, it)| attested.get(path).is_some_and(|own| it == &[*own]))
            {
                true => self.remove(FETCHED),
                false => self.write_fetched(fetched),
            };
        }
        [ATTESTATION, ATTESTATION_DIGEST, ROOT_PROOF]
            .iter()
            .try_for_each(|path| self.remove(path))?;
        self.write_fetched(fetched)
    }

    /// The root under which the last fetch checked the attestation, if that came from GitHub's TUF
    /// repository. Its proof must lead from the built-in anchor.
    #[cfg(feature = "cli")]
    pub(crate) fn proved_root(
        self,
        source: &attestation::RootSource,
    ) -> Result<Option<AttestationRoot>> {
        if source.file.is_some() || !self.has(ROOT_PROOF)? {
            return Ok(None);
        }
        let proof = attestation::RootProof::parse(&self.read(ROOT_PROOF, attestation::LIMIT)?);
        proof.and_then(|proof| source.replay(proof)).map(Some).about(ROOT_PROOF)
    }

    /// The newest signed channels that a fetch into this folder has verified.
    pub(crate) fn floor(self) -> Result<Option<Metadata>> {
        self.document(FLOOR)
    }

    pub(crate) fn write_floor(self, floor: &Metadata) -> Result<()> {
        disk::write(&self.0.join(FLOOR), &json::pretty(floor))
    }

    pub(crate) fn fetched(self) -> Result<FetchedFiles> {
        if let Some(fetched) = self.document::<Fetched>(FETCHED)? {
            return Ok(fetched.files);
        }
        let attested = self.claimed().map(|it| it.assets).unwrap_or_default();
        Ok(attested.into_iter().map(|(name, sha256)| (name, vec![sha256])).collect())
    }

    /// Whether the folder is a release's, and not a mirror's.
    pub(crate) fn has_fetched(self) -> Result<bool> {
        Ok(self.has(FETCHED)? || self.has(ATTESTATION)?)
    }

    pub(crate) fn write_fetched(self, files: FetchedFiles) -> Result<()> {
        disk::write(
            &self.0.join(FETCHED),
            &json::compact(&Fetched { schema: FetchedSchema::Only, files }),
        )
    }

    /// What the attestation says, whoever signed it.
    fn claimed(self) -> Result<Attested> {
        attestation::claimed(&self.read(ATTESTATION, attestation::LIMIT)?).about(ATTESTATION)
    }

    fn document<T: Document>(self, path: &str) -> Result<Option<T>> {
        let read = || T::parse(&self.read(path, T::LIMIT)?).about(path);
        let hint = format!("if it is damaged, delete {path} and run `lexops fetch` again");
        self.has(path)?.then(read).transpose().or_hint(hint)
    }

    fn remove(self, path: &str) -> Result<()> {
        if self.has(path)? {
            fs_err::remove_file(self.0.join(path))?;
        }
        Ok(())
    }

    fn has(self, path: &str) -> Result<bool> {
        Ok(self.0.join(path).try_exists()?)
    }

    fn read(self, path: &str, limit: u64) -> Result<Vec<u8>> {
        disk::read(&artifacts::locate(self.0, &path.parse()?)?, limit)
    }
}

fn digest_line(attestation: &[u8]) -> String {
    format!("{}  attestation.json\n", Sha256::of(attestation))
}
