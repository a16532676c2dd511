//! Writing a copy of the signed channels and their releases, which any static web server can serve.
//!
//! The timestamp is written last, so the copy shows its earlier state until all of the new is there.

use std::path::Path;

use serde::Serialize;

use super::{Consumer, InspectError, OnDifference, OutFolder, consumer::Reading};
use crate::{
    documents::{FilesNames, Measure, Repository, Tag, Time, files_layout::EVIDENCE},
    error::{Code, Context, Result},
    services::Mirror,
    system::{Lock, disk},
    verify::channels::{
        ChannelError, SignedChannels,
        format::{self, TIMESTAMP, numbered},
    },
};

#[derive(Serialize)]
pub(crate) struct Mirrored {
    pub(crate) repository: Repository,
    pub(crate) version: u64,
    pub(crate) expires: Time,
    /// Those whose assets the copy has.
    pub(crate) releases: Vec<Tag>,
    /// Those of them of which this run has downloaded anything.
    pub(crate) copied: Vec<Tag>,
    pub(crate) left_out: Vec<LeftOut>,
}

#[derive(Serialize)]
pub(crate) struct LeftOut {
    pub(crate) tag: Tag,
    pub(crate) reason: String,
}

impl Consumer<'_> {
    pub(crate) async fn mirror(&self, folder: &Path) -> Result<Mirrored> {
        let evidence = OutFolder::new(folder, OnDifference::Replace).evidence()?;
        let stored = evidence.floor()?;
        let Reading { signed, .. } =
            self.read(None, stored.as_ref()).await?.ok_or_else(|| self.missing())?;
        let SignedChannels { channels, version, expires, .. } = &signed;
        let tuf = folder.join(Mirror::CHANNELS);
        let is_ours = match &stored {
            Some(floor) => floor.repository()? == channels.repository && !evidence.has_fetched()?,
            // A copy of a mirror may lack its hidden folder.
            None if holds(
                &tuf.join(numbered(1, "root")),
                Measure::of(signed.metadata.roots[0].as_bytes()),
            ) =>
            {
                true
            }
            None => !tuf.exists() && !folder.join(Mirror::RELEASES).exists(),
        };
        if !is_ours {
            return Err(InspectError::NotOurMirror(folder.display().to_string()).into());
        }
        let lock = Lock::try_take(&folder.join(EVIDENCE).join("lock"))?;
        if lock.is_none() || evidence.floor()? != stored {
            return Err(InspectError::FolderBusy(folder.display().to_string()).into());
        }
        // From here on, the folder is known as this project's mirror.
        evidence.write_floor(&signed.metadata)?;

        let (releases, copied, left_out) = Default::default();
        let mut mirrored = Mirrored {
            repository: channels.repository.clone(),
            version: *version,
            expires: *expires,
            releases,
            copied,
            left_out,
        };
        for (tag, listed) in &channels.releases {
            let manifest =
                self.copy_release(&signed, tag, folder, &mut mirrored).await.about(tag)?;
            let path = format::target_path(&format::manifest_target(tag), listed.manifest.sha256);
            if !holds(&tuf.join(&path), listed.manifest) {
                let bytes = match manifest {
                    Some(bytes) => bytes,
                    None => self.target(&path, listed.manifest).await?,
                };
                disk::write(&tuf.join(&path), &bytes)?;
            }
        }
        write_metadata(&signed, &tuf).map(|()| mirrored)
    }

    /// Gives the release's manifest, unless it is left out. A release that no reader could use must
    /// not hold up the metadata, which may be what tells them so.
    async fn copy_release(
        &self,
        signed: &SignedChannels,
        tag: &Tag,
        folder: &Path,
        mirrored: &mut Mirrored,
    ) -> Result<Option<Vec<u8>>> {
        let folder = folder.join(Mirror::RELEASES).join(tag.as_str());
        let to = OutFolder { keeps_assets: true, ..OutFolder::new(&folder, OnDifference::Replace) };
        let reason = match signed.channels.withdrawal(tag) {
            Some(_) => "it is withdrawn".to_owned(),
            None => match self.update(signed, tag, to, None).await {
                Ok((_, saved, contents)) => {
                    mirrored.releases.push(tag.clone());
                    mirrored.copied.extend((!saved.downloaded.is_empty()).then(|| tag.clone()));
                    return Ok(contents
                        .document(&FilesNames::new().signed.manifest)
                        .map(<[u8]>::to_vec));
                }
                Err(error) => match error.cause() {
                    Code::KEY_REVOKED
                    | Code::KEY_RETIRED
                    | Code::KEY_UNTRUSTED
                    | Code::SIGNERS_TOO_FEW => error.to_string(),
                    Code::RELEASE_MISSING | Code::FILE_MISSING
                        if signed.channels.naming(tag).is_empty() =>
                    {
                        error.to_string()
                    }
                    _ => return Err(error),
                },
            },
        };
        mirrored.left_out.push(LeftOut { tag: tag.clone(), reason });
        Ok(None)
    }

    async fn target(&self, path: &str, expected: Measure) -> Result<Vec<u8>> {
        let origin = self.origin.as_ref().ok_or_else(|| self.missing())?;
        let bytes = origin
            .file(path, expected.size)
            .await?
            .ok_or_else(|| ChannelError::Incomplete(path.to_owned()))?;
        expected.require(&Measure::of(&bytes)).about(path).map(|()| bytes)
    }
}

fn holds(path: &Path, expected: Measure) -> bool {
    disk::read(path, expected.size).is_ok_and(|bytes| Measure::of(&bytes) == expected)
}

fn write_metadata(
    SignedChannels { channels, metadata, version, .. }: &SignedChannels,
    tuf: &Path,
) -> Result<()> {
    let roots = (1..).zip(&metadata.roots).map(|(number, text)| (numbered(number, "root"), text));
    let numbered_files = [
        (numbered(*version, "targets"), &metadata.targets),
        (numbered(*version, "snapshot"), &metadata.snapshot),
    ];
    let texts = numbered_files
        .into_iter()
        .chain(roots)
        .chain([(TIMESTAMP.to_owned(), &metadata.timestamp)]);
    let texts = texts.map(|(path, text)| (path, text.as_bytes().to_vec()));
    for (path, bytes) in format::pointer_files(channels).into_iter().chain(texts) {
        if !holds(&tuf.join(&path), Measure::of(&bytes)) {
            disk::write(&tuf.join(path), &bytes)?;
        }
    }
    let mut earlier = Vec::new();
    for entry in fs_err::read_dir(tuf)? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        match format::parse_numbered(&name) {
            Some((number, "snapshot" | "targets")) if number < *version => {
                earlier.push((number, name))
            }
            // It is left from roots that a rebuild has removed.
            Some((number, "root")) if number > metadata.roots.len() as u64 => {
                fs_err::remove_file(tuf.join(name))?
            }
            _ => {}
        }
    }
    // A mirror skips versions, so the files are counted.
    earlier.sort();
    let outdated = earlier.iter().rev().skip(2 * format::VERSIONS_KEPT as usize);
    Ok(outdated.map(|(_, name)| tuf.join(name)).try_for_each(fs_err::remove_file)?)
}
