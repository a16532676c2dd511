//! Fetching a release of files by way of the signed channels, which say which one is current, which
//! are withdrawn, and which keys count now.

use std::path::Path;

use jiff::Timestamp;

use super::{
    Download, OutFolder, Saved,
    fetch::{FloorChange, save},
};
use crate::{
    documents::{
        Channel, Channels, Contents, Document, FilesNames, Manifest, Repository, Sha256, Tag, Time,
        channels::Withdrawal,
    },
    error::{Code, Context, Error, Result, listed, same, same_or_absent},
    files::channels::Origin,
    system::disk,
    transaction::{Reader, TransactionError},
    verify::{
        Keys,
        channels::{ChannelError, Metadata, SignedChannels},
        evidence::FLOOR,
    },
};

pub(crate) enum Wanted {
    Release {
        tag: Tag,
        allow_withdrawn: bool,
    },
    /// Its current release. The channels must not have expired by this time.
    Channel(Channel, Timestamp),
}

pub(crate) struct Consumer<'a> {
    /// Nothing if this reader has no way to the place where the channels are kept.
    pub(crate) origin: Option<Origin>,
    /// Has the assets, unless the origin is a mirror.
    pub(crate) host: Reader<'a>,
    /// A mirror need not be told whose it is.
    pub(crate) repository: Option<Repository>,
    pub(crate) keys: Keys,
}

pub(crate) struct Fetched {
    pub(crate) repository: Repository,
    pub(crate) tag: Tag,
    pub(crate) manifest_sha256: Option<Sha256>,
    pub(crate) saved: Saved,
    /// The version and the expiry of the signed channels. Nothing if there were none to ask.
    pub(crate) channels: Option<(u64, Time)>,
    pub(crate) withdrawn: Option<Withdrawal>,
    /// The release that the folder held before, if that has been withdrawn.
    pub(crate) taken_back: Option<(Tag, Withdrawal)>,
}

/// The signed channels, and how they stand to a folder's floor.
pub(super) struct Reading {
    pub(super) signed: SignedChannels,
    /// Whether they change the keys, or withdraw anything, beyond what the floor does.
    takes_back_more: bool,
}

impl Consumer<'_> {
    pub(crate) async fn fetch(&self, wanted: &Wanted, to: OutFolder<'_>) -> Result<Fetched> {
        let stored = to.evidence()?.floor()?;
        // The folder keeps to its project even if the floor's key is no longer trusted.
        let followed = stored.as_ref().map(Metadata::repository).transpose().about(FLOOR)?;
        let require_followed = |found| {
            let field = format!("the project that {} follows", to.folder.display());
            let same = followed.as_ref().map_or(Ok(()), |it| same(field, it, found));
            same.or_hint("check the address, or give each project a folder of its own with --out")
        };
        self.repository.iter().try_for_each(require_followed)?;
        let Some(Reading { signed, takes_back_more }) =
            self.read(Some(wanted), stored.as_ref()).await?
        else {
            return self.fetch_unlisted(wanted, to).await;
        };
        require_followed(&signed.channels.repository)?;
        let floor = FloorChange { from: stored.as_ref(), to: &signed.metadata };
        let fetch = async {
            let (channels, tag) = (&signed.channels, choose(&signed, wanted)?);
            let taken_back = withdrawn_in(to.folder, channels).filter(|(held, _)| held != tag);
            // A release that is fetched once from its host needs none, unless `verify` must learn from it.
            let has_floor = matches!(wanted, Wanted::Channel(..))
                || self.is_mirror()
                || stored.is_some()
                || signed.metadata.roots.len() > 1
                || channels.withdrawal(tag).is_some();
            let (manifest_sha256, saved, _) = self
                .update(&signed, tag, to, Some(floor).filter(|_| has_floor))
                .await
                .map_err(|error| self.explain(error, channels, tag))?;
            let (repository, withdrawn) =
                (channels.repository.clone(), channels.withdrawal(tag).cloned());
            let channels = Some((signed.version, signed.expires));
            Ok::<_, Error>(Fetched {
                repository,
                tag: tag.clone(),
                manifest_sha256,
                saved,
                channels,
                withdrawn,
                taken_back,
            })
        };
        let fetched = fetch.await;
        if fetched.is_err()
            && takes_back_more
            && (stored.is_some() || to.evidence()?.has_fetched()?)
        {
            // Otherwise an older copy of the channels could undo that.
            floor.save(to.folder).await?;
        }
        fetched
    }

    /// The channels alone, whether or not they have expired.
    pub(crate) async fn channels(&self) -> Result<Option<SignedChannels>> {
        Ok(self.read(None, None).await?.map(|reading| reading.signed))
    }

    /// A project need not have signed channels for a release to be fetched by its tag.
    async fn fetch_unlisted(&self, wanted: &Wanted, to: OutFolder<'_>) -> Result<Fetched> {
        let (Wanted::Release { tag, .. }, Some(repository), false) =
            (wanted, &self.repository, self.is_mirror())
        else {
            return Err(self.missing());
        };
        let mut download = Download::from_host(self.host, &self.keys, repository, tag).await?;
        let (manifest_sha256, saved) =
            (download.manifest_sha256, save(&mut download, to, None).await?);
        Ok(Fetched {
            repository: repository.clone(),
            tag: tag.clone(),
            manifest_sha256,
            saved,
            channels: None,
            withdrawn: None,
            taken_back: None,
        })
    }

    /// Reads the channels, which must follow from the `stored` floor if that is this project's.
    pub(super) async fn read(
        &self,
        wanted: Option<&Wanted>,
        stored: Option<&Metadata>,
    ) -> Result<Option<Reading>> {
        let keys = match wanted {
            // --key-id then says who has signed the release, which may be an earlier key than theirs.
            Some(Wanted::Release { .. }) => &self.keys.unrestricted(),
            _ => &self.keys,
        };
        let chain =
            stored.map(|floor| floor.trusted_chain(keys)).transpose().about(FLOOR)?.flatten();
        let chain = chain.filter(|it| {
            self.repository.as_ref().is_none_or(|ours| it.newest.facts.repository == *ours)
        });
        let floor = stored.zip(chain);
        let signed = match &self.origin {
            Some(origin) => origin.read(keys, floor.as_ref().map(|it| it.0)).await?,
            None => None,
        };
        let Some(signed) = signed else { return floor.map_or(Ok(None), |_| Err(self.missing())) };
        if let Some(ours) = &self.repository {
            same_or_absent(
                "the repository of the signed channels",
                Some(ours),
                Some(&signed.channels.repository),
            )?;
        }
        if floor.as_ref().is_some_and(|(floor, _)| **floor == signed.metadata) {
            return Ok(Some(Reading { signed, takes_back_more: false }));
        }
        let floor =
            floor.map(|(floor, chain)| floor.clone().open(chain)).transpose().about(FLOOR)?;
        floor.iter().try_for_each(|floor| signed.require_successor_of(floor))?;
        let takes_back_more = signed.takes_back_more_than(floor.as_ref());
        Ok(Some(Reading { signed, takes_back_more }))
    }

    /// Makes a folder hold one release. If it does already, nothing is asked of anyone.
    pub(super) async fn update(
        &self,
        signed: &SignedChannels,
        tag: &Tag,
        to: OutFolder<'_>,
        floor: Option<FloorChange<'_>>,
    ) -> Result<(Option<Sha256>, Saved, Contents)> {
        let (repository, keys) =
            (&signed.channels.repository, &self.keys.with_roots(signed.chain.keys.roots().clone()));
        let manifest = signed.channels.releases.get(tag).map(|listed| listed.manifest);
        if let Some(manifest) = manifest.filter(|_| to.is_filled())
            && let Ok(mut held) =
                Download::from_folder(to.folder, self.host.retry, keys, manifest).await
            && (self.is_mirror()
                || !self.host.destination.attests()
                || to.evidence()?.require_attestation_of(&held.contents).is_ok())
            && let Ok(release) = held.unpacked(to.keeps_assets).await
        {
            let plan = to.plan(&release).await?;
            if plan.is_done() {
                if let Some(floor) = floor {
                    floor.save(to.folder).await?;
                }
                return Ok((Some(manifest.sha256), plan.into(), held.contents));
            }
        }
        let mut download = match (&self.origin, manifest) {
            (Some(Origin::Mirror(mirror)), Some(manifest)) => {
                Download::from_mirror(mirror, keys, tag, manifest).await?
            }
            (Some(Origin::Mirror(_)), None) => {
                return Err(TransactionError::NotPublic {
                    repository: repository.clone(),
                    tag: tag.clone(),
                })
                .or_hint("a mirror has only the releases of files that its signed channels list");
            }
            _ => Download::from_host(self.host, keys, repository, tag).await?,
        };
        if let Some(listed) = manifest {
            let field = format!("the digest that the channels list for the manifest of {tag}");
            same_or_absent(field, Some(&listed.sha256), download.manifest_sha256.as_ref())?;
        }
        let saved = save(&mut download, to, floor).await?;
        Ok((download.manifest_sha256, saved, download.contents))
    }

    /// Adds what a reader can do about a release that could not be fetched.
    fn explain(&self, error: Error, channels: &Channels, tag: &Tag) -> Error {
        let is_channel = channels.names().iter().any(|it| it.as_str() == tag.as_str());
        let near =
            channels.releases.keys().find(|it| it.as_str().strip_prefix('v') == Some(tag.as_str()));
        match (error.cause(), near) {
            (Code::RELEASE_MISSING, _) if is_channel => error.with_hint(format!("that is a channel: --channel {tag}")),
            (Code::RELEASE_MISSING, Some(near)) => error.with_hint(format!("there is a release {near}")),
            (Code::KEY_REVOKED, _) => error.about(tag).with_hint("only a release under the project's new key can be used"),
            (Code::KEY_RETIRED | Code::SIGNERS_TOO_FEW, _) => {
                error.with_hint("do not use it, unless it verifies under the project's current trust roots")
            }
            (Code::MISMATCH | Code::FILE_MISSING | Code::DOCUMENT_TOO_LARGE, _) if self.is_mirror() => {
                error.about(tag).with_hint("the mirror's copy is damaged; read from another, or have its owner run `lexops mirror` again, or for a bucket, `lexops history`")
            }
            _ => error,
        }
    }

    fn is_mirror(&self) -> bool {
        matches!(self.origin, Some(Origin::Mirror(_)))
    }

    pub(crate) fn missing(&self) -> Error {
        let place = self.origin.as_ref().map_or("the project".to_owned(), Origin::to_string);
        let error = Error::from(ChannelError::Missing(place));
        match self.is_mirror() {
            true => error.with_hint(
                "--from takes the folder that holds tuf/, or its address with https://, http:// or s3://; a web server must let anyone read it",
            ),
            false => error,
        }
    }
}

/// The release that a folder holds, going by its manifest, if that release is withdrawn.
fn withdrawn_in(folder: &Path, channels: &Channels) -> Option<(Tag, Withdrawal)> {
    let mut withdrawn = (channels.releases.iter())
        .filter_map(|(tag, it)| Some((tag, it.manifest.sha256, it.facts.withdrawn.as_ref()?)))
        .peekable();
    withdrawn.peek()?;
    let manifest = folder.join(FilesNames::new().signed.manifest.as_str());
    let is_file = std::fs::symlink_metadata(&manifest).is_ok_and(|it| it.is_file());
    let held = Sha256::of(&is_file.then(|| disk::read(&manifest, Manifest::LIMIT))?.ok()?);
    let (tag, _, why) = withdrawn.find(|(_, manifest, _)| *manifest == held)?;
    Some((tag.clone(), why.clone()))
}

fn choose<'a>(signed: &'a SignedChannels, wanted: &'a Wanted) -> Result<&'a Tag> {
    let channels = &signed.channels;
    match wanted {
        Wanted::Channel(channel, now) => {
            signed.require_fresh(*now)?;
            Ok(channels.current(channel).ok_or_else(|| empty(channels, channel))?)
        }
        Wanted::Release { tag, allow_withdrawn } => match channels.withdrawal(tag).filter(|_| !allow_withdrawn) {
            Some(why) => Err(ChannelError::Withdrawn(tag.clone(), why.clone()))
                .or_hint("fetch a channel's current release instead; if you must have this one, add --allow-withdrawn"),
            None => Ok(tag),
        },
    }
}

fn empty(channels: &Channels, channel: &Channel) -> ChannelError {
    let last = channels.steps_of(channel).rev().find_map(|step| step.current.as_ref());
    let detail = match last.and_then(|tag| Some((tag, channels.withdrawal(tag)?))) {
        Some((tag, why)) => ChannelError::Withdrawn(tag.clone(), why.clone()).to_string(),
        None => format!("these do: {}", listed(channels.pointers().map(|(channel, _)| channel))),
    };
    ChannelError::Empty {
        repository: channels.repository.clone(),
        channel: channel.clone(),
        detail,
    }
}
