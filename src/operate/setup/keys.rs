//! Making, rotating and revoking signing keys.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use serde::Serialize;

use crate::{
    config::{ConfigError, DEFAULT_TRUST_ROOTS, KeySource, Project},
    documents::{Channel, PublicKey, Repository, Sha256, Time, TrustRoots, json},
    error::{Code, Diagnosis, Diagnostic, Result, listed},
    files::channels::{Maintainer, OldKey, Renewal},
    inspect,
    operate::status::PointerStatus,
    services::signer,
    system::{Lock, disk},
    verify::{Keys, channels::Root},
};

/// The trust roots as lexops last changed them. The keys outlast `git clean`, and so must the
/// record of which are revoked.
pub(super) const ROOTS_COPY: &str = ".lexops/keys/trust-roots.json";

#[derive(Debug, thiserror::Error)]
enum KeyError {
    #[error("the trust roots lie in the code repository, which lexops does not write to")]
    RootsInCode,
    #[error("the trust roots have no key `{key_id}`; they hold: {known}")]
    Unknown { key_id: String, known: String },
    #[error("the trust roots have another key under the id `{0}`")]
    IdTaken(String),
    #[error("the trust roots have this key already, as `{0}`")]
    ListedAs(String),
    #[error("`{0}` is revoked, and a revoked key never signs again")]
    Revoked(String),
    #[error("`{0}` has been replaced, and a key that was replaced never signs again")]
    Retired(String),
    #[error("the signing key is in Key Vault, so the new one must be a version of it")]
    NeedsVersion,
    #[error("the signing key is a file, so there is no vault to take a version from")]
    NoVault,
    #[error("that version is disabled or exportable, so it could not sign a release")]
    Unfit,
}

impl Diagnostic for KeyError {
    fn diagnose(&self) -> Diagnosis {
        match self {
            Self::RootsInCode => Code::TRUST_ROOTS_NEEDED
                .hint("name the file in a checkout of that repository with --trust-roots, then commit it there"),
            Self::Unknown { .. } => Code::KEY_UNKNOWN.into(),
            Self::IdTaken(_) | Self::ListedAs(_) => Code::KEY_ID_TAKEN.hint("leave --key-id out"),
            Self::Revoked(_) => Code::KEY_REVOKED.into(),
            Self::Retired(_) => Code::KEY_RETIRED.into(),
            Self::NeedsVersion => Code::USAGE
                .hint("make one with `az keyvault key rotate`, and name it with --vault-version"),
            Self::NoVault => Code::USAGE.into(),
            Self::Unfit => Code::KEY_UNFIT.into(),
        }
    }
}

pub(crate) enum NewKey {
    /// Under `.lexops/keys`, where `generate` or a run that was cut short may have left it.
    Generated,
    File(PathBuf),
    VaultVersion(String),
}

#[derive(Serialize)]
pub(crate) struct Rotated {
    pub(crate) key_id: String,
    pub(crate) fingerprint_sha256: Sha256,
    /// Null when this key was the signing key already.
    pub(crate) previous_key_id: Option<String>,
    /// Null for a key in a vault.
    pub(crate) key_file: Option<PathBuf>,
    pub(crate) trust_roots: PathBuf,
    /// The repositories whose signed channels the new key has taken over.
    pub(crate) channels: Vec<Repository>,
}

/// Makes a key at `path`, unless one is there. Gives it, and whether it is new.
pub(crate) fn generate(path: &Path) -> Result<(PublicKey, bool)> {
    let is_new = signer::create_key_file(path)?;
    Ok((signer::read_key_file(path)?.public_key(), is_new))
}

/// Where a project keeps the key of this id, out of git's sight.
pub(crate) fn key_path(project: &Project, key_id: &str) -> Result<PathBuf> {
    let path = stored_key(project, key_id);
    fs_err::create_dir_all(disk::parent(&path))?;
    super::private::protect_folders(&project.root).map(|()| path)
}

fn stored_key(project: &Project, key_id: &str) -> PathBuf {
    project.root.join(".lexops/keys").join(format!("{key_id}.pem"))
}

/// Whoever changes the trust roots holds this from before reading them, or the configuration, so
/// that no run undoes another's change.
pub(crate) fn lock(roots: &Path) -> Result<Lock> {
    let roots = fs_err::canonicalize(roots)?;
    let name = roots.file_name().unwrap_or_default().display();
    Lock::take(&roots.with_file_name(format!(".{name}.lock")))
}

/// The file to change: `given`, or else the configured one.
pub(crate) fn roots_path(project: &Project, given: Option<PathBuf>) -> Result<PathBuf> {
    Ok(given.or_else(|| project.trust_file()).ok_or(KeyError::RootsInCode)?)
}

/// `release-2` after `release-1`. An id that the roots hold is passed over, unless a rotation to it
/// was cut short.
pub(crate) fn next_id(project: &Project, roots: Option<&TrustRoots>) -> String {
    let earlier = project.trust().release_key_ids;
    let current = project.signing().key_id.replace(|c| !is_id_character(c), "-");
    let stem = current.trim_end_matches(|c: char| c.is_ascii_digit());
    let (stem, number) = match current[stem.len()..].parse::<u32>() {
        Ok(number) => (stem.to_owned(), u64::from(number)),
        Err(_) => (format!("{current}-"), 1),
    };
    let is_free = |id: &String| {
        let ours = signer::read_key_file(&stored_key(project, id)).map(|key| key.public_key());
        !earlier.contains(id)
            && roots.and_then(|roots| roots.find(id)).is_none_or(|root| {
                root.revoked_at.is_none()
                    && ours.is_ok_and(|key| key.fingerprint() == root.fingerprint_sha256)
            })
    };
    (number + 1..)
        .map(|number| format!("{stem}{number}"))
        .find(is_free)
        .expect("the numbers never end")
}

/// An id becomes a file's name.
pub(crate) fn is_id_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || "._-".contains(c)
}

/// Writes the key, adds it to the trust roots, hands the signed channels over to it, and changes the
/// configuration last. So the same command finishes one that was cut short. `project` was read under the [`lock`].
pub(crate) async fn rotate(
    project: &Project,
    roots_path: PathBuf,
    key_id: Option<String>,
    new: NewKey,
    is_old_key_lost: bool,
) -> Result<Rotated> {
    let mut roots: TrustRoots = disk::read_document(&roots_path)?;
    let current = project.signing().key_id;
    let wanted = key_id.clone().unwrap_or_else(|| next_id(project, Some(&roots)));
    let (key, source) = obtain(project, new, &wanted, &roots).await?;

    let fingerprint = key.fingerprint();
    let key_id = match roots.roots().iter().find(|root| root.fingerprint_sha256 == fingerprint) {
        Some(root) if roots.revoked_at(root).is_some() => {
            return Err(KeyError::Revoked(root.key_id.clone()).into());
        }
        Some(root)
            if roots.retired().any(|it| it == fingerprint)
                && key_id.as_ref().is_none_or(|id| *id == root.key_id) =>
        {
            return Err(KeyError::Retired(root.key_id.clone()).into());
        }
        Some(root) if key_id.is_some_and(|id| id != root.key_id) => {
            return Err(KeyError::ListedAs(root.key_id.clone()).into());
        }
        Some(root) => root.key_id.clone(),
        None if roots.find(&wanted).is_some() => return Err(KeyError::IdTaken(wanted).into()),
        None => {
            roots.add(&wanted, &key);
            write_roots(&roots_path, &roots)?;
            wanted
        }
    };
    let earlier = project.trust().release_key_ids;
    let keys = Keys::new(roots.clone()).only(earlier.iter().chain([&key_id]).cloned());
    let old_key = if is_old_key_lost { OldKey::Lost } else { OldKey::Given(project.signing()) };
    let (renewal, signing) = (
        Renewal { old_key: Some(old_key), rebuild: false },
        project.other_signing(&source, &key_id)?,
    );
    let mut channels = Vec::new();
    if key_id != current {
        for maintainer in maintainers(project, &keys).await? {
            channels.push(maintainer.repository.clone());
            Maintainer { signing: signing.clone(), ..maintainer }.renew(&renewal).await?;
        }
    }
    if roots.retire(&key_id, &earlier) {
        write_roots(&roots_path, &roots)?;
    }
    project.switch_key(&key_id, fingerprint, &source)?;
    if let Some(path) = source.file() {
        super::private::ignore_key(path).await?;
    }
    Ok(Rotated {
        previous_key_id: (key_id != current).then_some(current),
        fingerprint_sha256: fingerprint,
        key_file: source.file().map(Path::to_owned),
        trust_roots: roots_path,
        channels,
        key_id,
    })
}

/// One for each repository that has signed channels of this project's.
async fn maintainers<'a>(project: &'a Project, keys: &Keys) -> Result<Vec<Maintainer<'a>>> {
    let repositories = match project.signed_repositories().await {
        // A fleet's keys can be changed with no login, as long as it publishes no files.
        Err(error) if error.cause() == Code::LOGIN_MISSING && project.repository(None).is_err() => {
            Vec::new()
        }
        repositories => repositories?,
    };
    let mut maintainers = Vec::new();
    for repository in repositories {
        let maintainer = project.maintainer(&repository, keys.clone(), None);
        let is_configured = project.repository(None).is_ok_and(|ours| ours == repository);
        let is_ours = |root: Root| keys.roots().with_fingerprint(root.fingerprint).is_some();
        if is_configured || maintainer.newest_root().await?.is_some_and(is_ours) {
            maintainers.push(maintainer);
        }
    }
    Ok(maintainers)
}

/// Puts the revocations of the trust roots at `path` into the signed channels. Gives the repositories.
pub(crate) async fn announce_revocations(
    project: &Project,
    path: &Path,
) -> Result<Vec<Repository>> {
    let keys = Keys::new(disk::read_document(path)?).only(project.trust().release_key_ids);
    let mut repositories = Vec::new();
    for maintainer in maintainers(project, &keys).await? {
        maintainer.announce_revocations().await?;
        repositories.push(maintainer.repository);
    }
    Ok(repositories)
}

async fn obtain(
    project: &Project,
    new: NewKey,
    key_id: &str,
    roots: &TrustRoots,
) -> Result<(PublicKey, KeySource)> {
    let path = match new {
        NewKey::VaultVersion(version) => {
            let source = project.key_source().at_version(version).ok_or(KeyError::NoVault)?;
            let key = project.signer(&source)?.describe().await?;
            if !key.enabled || key.exportable {
                return Err(KeyError::Unfit.into());
            }
            return Ok((key.public_key, source));
        }
        _ if project.key_source().file().is_none() => return Err(KeyError::NeedsVersion.into()),
        NewKey::File(path) => std::path::absolute(path)?,
        NewKey::Generated => {
            let path = key_path(project, key_id)?;
            if roots.find(key_id).is_some() && !path.try_exists()? {
                return Err(KeyError::IdTaken(key_id.to_owned()).into());
            }
            generate(&path).map(|_| path)?
        }
    };
    Ok((signer::read_key_file(&path)?.public_key(), KeySource::File(path)))
}

/// Gives the time of the revocation, which a repeat leaves as it is, and every id of the key.
pub(crate) fn revoke(
    path: &Path,
    key_id: &str,
    reason: Option<&str>,
    now: Time,
) -> Result<(Time, Vec<String>)> {
    let _lock = lock(path)?;
    let mut roots: TrustRoots = disk::read_document(path)?;
    let root = roots.find(key_id).ok_or_else(|| unknown(&roots, key_id))?;
    let (fingerprint, at) = (root.fingerprint_sha256, roots.revoked_at(root).unwrap_or(now));
    roots.revoke(fingerprint, at, reason);
    let twins = roots.roots().iter().filter(|root| root.fingerprint_sha256 == fingerprint);
    write_roots(path, &roots).map(|()| (at, twins.map(|root| root.key_id.clone()).collect()))
}

/// A release that a revocation stops from verifying.
#[derive(Serialize)]
pub(crate) struct SignedRelease {
    pub(crate) repository: Repository,
    pub(crate) tag: String,
    /// The channels and publishers whose pointers name it.
    pub(crate) current_of: Vec<Channel>,
}

/// What these keys have signed, in every repository that the project is known to publish in.
pub(crate) async fn releases_signed_by(
    project: &Project,
    key_ids: &[String],
) -> Result<Vec<SignedRelease>> {
    // The channels may be signed by the very key.
    let keys = async { project.keys().await.map(|keys| keys.with_roots(keys.roots().unmarked())) };
    let pointers = PointerStatus::read_under(project, keys).await?;
    let named = Vec::from_iter(
        pointers.iter().filter_map(|it| Some((&it.owner, it.pointer.as_ref()?.release()?))),
    );
    let mut repositories = BTreeSet::from_iter(project.repository(None));
    repositories.extend(named.iter().map(|(_, (repository, _))| (*repository).clone()));
    if let Some(fleet) = project.optional_fleet()? {
        repositories
            .extend(fleet.settings.registry.publishers.iter().map(|it| it.corpus_repo.clone()));
        repositories.extend(project.evaluation().map(|_| fleet.settings.ops.clone()));
    }
    if repositories.is_empty() {
        return Err(ConfigError::Missing("`repository`").into());
    }
    let mut releases = Vec::new();
    for repository in repositories {
        for tag in inspect::signed_by(project.reader(), &repository, key_ids).await? {
            let owners = named.iter().filter(|(_, it)| *it.0 == repository && it.1.as_str() == tag);
            let current_of = owners.map(|(owner, _)| (*owner).clone()).collect();
            releases.push(SignedRelease { repository: repository.clone(), tag, current_of });
        }
    }
    Ok(releases)
}

pub(crate) fn unknown(roots: &TrustRoots, key_id: &str) -> crate::Error {
    let known = listed(roots.roots().iter().map(|root| &root.key_id));
    KeyError::Unknown { key_id: key_id.to_owned(), known }.into()
}

fn write_roots(path: &Path, roots: &TrustRoots) -> Result<()> {
    let (path, bytes) = (fs_err::canonicalize(path)?, json::pretty(roots));
    let copy = disk::parent(&path).join(ROOTS_COPY);
    if path.ends_with(DEFAULT_TRUST_ROOTS) && disk::parent(&copy).is_dir() {
        disk::write(&copy, &bytes)?;
    }
    disk::write(&path, &bytes)
}
