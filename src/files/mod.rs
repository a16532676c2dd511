//! A release of any folder of files, in a channel.

pub(crate) mod channels;
mod folder;
mod leak;
mod reminder;
mod reproduce;
mod source;

use std::path::PathBuf;

use async_trait::async_trait;
use channels::{IfListed, MaintainerError};
pub(crate) use channels::{Maintainer, STABLE, default_channel};
pub(crate) use folder::{Folder, Pattern};
pub(crate) use leak::OwnKeys;
pub(crate) use reminder::{Reminder, resume_command};
pub(crate) use reproduce::reproduce;
use serde_json::json;
use source::SourceCommit;

use crate::{
    documents::{
        AssetName, Channel, Channels, ClaimRecord, Commit, Contents, FilesNames, Listing, Measure,
        Place, Repository, Tag, Time, claim,
        dsse::Envelope,
        files_layout::{self, Builder, Payload},
    },
    effects::OperationId,
    error::{Code, Context, Diagnosis, Diagnostic, Gate, Result, same, same_or_absent},
    services::{Checkout, Release},
    transaction::{
        Advanced, Checked, CheckedKey, Movement, Notary, Options, Outcome, Preview, Publishable,
        Published, SignedRelease, Subject, Transaction, TransactionError, VerifiedRelease,
        same_notes,
    },
    verify::{Bundle, Keys},
};

/// GitHub takes 125,000 characters, and the draft's marker needs some.
const MAX_NOTES: usize = 120_000;

/// The folder of these releases' claims. No publisher's id starts with an underscore.
pub(crate) const CLAIMS: &str = "_files";

pub(crate) fn subject(repository: &Repository, tag: &Tag) -> Subject {
    let job = format!("publish/files/{}", tag.as_str().replace(['+', '@'], "_"));
    Subject::new(repository, tag, CLAIMS, job)
}

/// The same, with the one claim that all runs share, however they spell the repository. A new claim
/// has the name in lower case.
pub(crate) async fn claimed_subject(
    transaction: &Transaction<'_>,
    repository: &Repository,
    tag: &Tag,
) -> Result<Subject> {
    let in_lower_case: Repository = repository.as_str().to_ascii_lowercase().parse()?;
    let shared = Subject { claim: subject(&in_lower_case, tag).claim, ..subject(repository, tag) };
    match transaction.slot(&shared).read_record().await? {
        // The draft's marker depends on the spelling.
        Some((_, ClaimRecord::Readable(claim))) if claim.repository == *repository => {
            return Ok(Subject { claim: shared.claim, ..subject(&claim.repository, tag) });
        }
        Some(_) => return Ok(shared),
        None => {}
    }
    // A claim from before signed channels has whatever spelling its run was given. Listing them all
    // takes ever longer, so that stops once the repository has signed channels.
    let names = match channels::are_signed(&*transaction.records, repository).await? {
        true if in_lower_case.as_str() == repository.as_str() => return Ok(shared),
        true => transaction.records.names(&subject(repository, tag).claim).await?,
        false => transaction.records.names(&format!("{}{CLAIMS}/", claim::PREFIX)).await?,
    };
    let mut claimed = names.iter().filter_map(|name| Subject::parse_claim_name(name));
    let earlier = claimed.find(|found| (&found.0, &found.1) == (repository, tag));
    Ok(earlier.map_or(shared, |(spelling, _)| subject(&spelling, tag)))
}

pub(crate) struct FilesRequest {
    pub(crate) folder: Folder,
    pub(crate) repository: Repository,
    pub(crate) tag: Tag,
    /// These three are nothing where the user has left them to their defaults.
    pub(crate) channel: Option<Channel>,
    pub(crate) prerelease: Option<bool>,
    pub(crate) notes: Option<String>,
    /// The checkout that the files are said to come from.
    pub(crate) checkout: Option<Checkout>,
    pub(crate) allow_dirty: bool,
    /// The embedded host takes any commit, or none. GitHub takes only one that it holds.
    pub(crate) host_is_embedded: bool,
    pub(crate) builder: Builder,
    pub(crate) reminder: Option<Reminder>,
}

impl FilesRequest {
    pub(crate) fn is_prerelease(&self) -> bool {
        self.prerelease.unwrap_or_else(|| self.tag.is_prerelease())
    }

    pub(crate) fn channel(&self) -> Channel {
        self.channel.clone().unwrap_or_else(|| default_channel(self.is_prerelease()))
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the notes {0}")]
struct BadNotes(&'static str);

impl Diagnostic for BadNotes {
    fn diagnose(&self) -> Diagnosis {
        Code::NOTES_INVALID.into()
    }
}

pub(crate) fn check_notes(notes: &str, own_keys: &OwnKeys) -> Result<()> {
    own_keys.forbid_in_notes(notes)?;
    if notes.chars().count() > MAX_NOTES {
        return Err(BadNotes("are longer than 120,000 characters").into());
    }
    if notes.contains(OperationId::MARKER_START) {
        return Err(BadNotes("hold the marker of a lexops draft").into());
    }
    Ok(())
}

struct FilesRelease<'a> {
    maintainer: &'a Maintainer<'a>,
    request: &'a FilesRequest,
    subject: Subject,
    /// The commit of the tag at the host, if it has one.
    tagged: Option<Commit>,
    /// Whether an earlier run has signed the release, so that this run's checkout does not matter.
    is_sealed: bool,
    target: Commit,
}

pub(crate) async fn publish(
    maintainer: &Maintainer<'_>,
    request: &FilesRequest,
    options: &Options,
) -> Result<Outcome> {
    let transaction = &maintainer.transaction;
    let tagged =
        transaction.destination.tag(&request.repository, &request.tag).await?.map(|it| it.commit);
    let subject = claimed_subject(transaction, &request.repository, &request.tag).await?;
    let sealed = match transaction.live_seal(&subject).await {
        // A public release needs no claim. For any other, the transaction reports the damage.
        Err(error) if error.is_refusal() => None,
        sealed => sealed?.map(|sealed| sealed.listing.target),
    };
    let target = match tagged.as_ref().or(sealed.as_ref()) {
        Some(commit) => commit.clone(),
        None => source::commit_to_tag(request).await?,
    };
    let is_sealed = sealed.is_some();
    let release = FilesRelease { maintainer, request, subject, tagged, is_sealed, target };
    if options.dry_run {
        let movement = async |verified: &VerifiedRelease| {
            let (changed, channel) = (maintainer.preview(verified).await?, request.channel());
            let [before, after] =
                [&changed.before, &changed.after].map(|it| it.current(&channel).cloned());
            Ok(Movement { channel, before, after })
        };
        return transaction.preview_signed(&release, options, movement).await;
    }
    let publish = async {
        let verified = transaction.publish(&release, options).await?;
        finish(maintainer, &release.subject, verified, IfListed::Leave).await
    };
    let published = transaction.recording_stop(&release.subject, publish.await).await?;
    request.reminder.iter().for_each(Reminder::discard);
    Ok(Outcome::Published(published))
}

/// `pointer advance`: ends a publication whose release is public, and refuses to leave it behind.
pub(crate) async fn advance(
    maintainer: &Maintainer<'_>,
    verified: VerifiedRelease,
) -> Result<Published> {
    let subject =
        claimed_subject(&maintainer.transaction, &verified.repository, &verified.tag).await?;
    let published = finish(maintainer, &subject, verified, IfListed::Raise).await?;
    match published.pointer {
        Some(Advanced::Superseded { by }) => {
            let name = format!("the channel `{}`", published.verified.bundle.channel);
            Err(TransactionError::Superseded { tag: subject.tag, name, current: by })
                .gate(Gate::Lineage)
                .or_hint("`lexops channel promote` points a channel at any release")
        }
        _ => Ok(published),
    }
}

/// Adds a verified release to the channels, which is the last step of its publication.
async fn finish(
    maintainer: &Maintainer<'_>,
    subject: &Subject,
    verified: VerifiedRelease,
    if_listed: IfListed,
) -> Result<Published> {
    let changed = maintainer.add(&verified, if_listed).await?;
    maintainer.transaction.mark_done(subject).await?;
    let pointer = Some(changed.advanced(&verified.bundle.channel, &verified.tag));
    let withdrawn = changed.after.withdrawal(&verified.tag).map(|it| it.reason.clone());
    Ok(Published { verified, pointer, latest: changed.latest, withdrawn })
}

/// Makes the checksums, the provenance and the manifest of `files`, and signs them.
pub(crate) async fn sign(
    key: &CheckedKey<'_>,
    place: &Place,
    mut files: Payload,
    origin: (Time, &Commit),
    builder: &Builder,
) -> Result<Contents> {
    let (names, mut contents) = (FilesNames::new(), Contents::default());
    let statement = place.provenance(&files, origin.1, builder).to_string().into_bytes();
    let signature =
        key.sign(names.provenance.as_str(), &Envelope::signed_bytes(&statement)).await?;
    let provenance = format!("{}\n", json!(Envelope::new(statement, signature.to_der())));
    for (name, bytes) in [
        (names.checksums, files_layout::checksums(&files)),
        (names.provenance, provenance.into_bytes()),
    ] {
        files.insert(name.clone(), contents.add_document(name, bytes));
    }
    key.sign_into(&mut contents, &names.signed, origin, place.sources(), files).await?;
    Ok(contents)
}

impl FilesRelease<'_> {
    /// Requires that the channels can take the release (G5), and gives them.
    async fn check_channels(&self) -> Result<Channels> {
        let (tag, channel) = (&self.subject.tag, self.request.channel());
        let channels = self.maintainer.check(Some(tag)).await?;
        // A channel that nobody has named must not pass from one product to another.
        let is_chosen = self.request.channel.is_some() || self.maintainer.replace_pointer.is_some();
        match channels
            .other_product(&channel, tag)
            .filter(|_| !is_chosen && !self.is_sealed)
            .cloned()
        {
            Some(current) => {
                Err(MaintainerError::OtherProduct { channel, current, tag: tag.clone() }.into())
            }
            None => Ok(channels),
        }
    }
}

#[async_trait]
impl Publishable for FilesRelease<'_> {
    fn subject(&self) -> &Subject {
        &self.subject
    }

    fn target(&self) -> &Commit {
        &self.target
    }

    // Refusing these now leaves no claim for anyone to abandon.
    async fn check_inputs(&self) -> Result<Vec<Gate>> {
        if !self.is_sealed {
            SourceCommit::find(self.request, self.tagged.as_ref()).await?;
            self.check_channels().await?;
        }
        Ok(vec![Gate::Staging])
    }

    async fn preview(&self) -> Result<Preview> {
        if !self.is_sealed {
            self.maintainer.signing.check(&self.maintainer.keys).await?;
        }
        let (tag, channel) = (&self.subject.tag, self.request.channel());
        let channels = self.check_channels().await?;
        let before = channels.current(&channel).cloned();
        let after = if channels.would_move(&channel, tag, None) {
            Some(tag.clone())
        } else {
            before.clone()
        };
        Ok(Preview::new([Gate::Key, Gate::Lineage], &self.target, &self.request.folder.files)
            .moving(&channel, before, after))
    }

    async fn before_claiming(&self) -> Result<()> {
        match self.is_sealed {
            true => Ok(()),
            false => {
                self.maintainer.transaction.records.check_channels_writable().await.gate(Gate::Host)
            }
        }
    }

    async fn assemble(&self, _: &str) -> Result<Contents> {
        self.request.reminder.iter().try_for_each(Reminder::save)?;
        let SourceCommit { commit, dirty_checkout } =
            SourceCommit::find(self.request, self.tagged.as_ref()).await?;
        let Maintainer { transaction, signing, keys, .. } = self.maintainer;
        let (key, time) = (signing.check(keys).await?, Time::floor(transaction.retry.clock.now()));
        let (Subject { repository, tag, .. }, channel) =
            (self.subject.clone(), self.request.channel());
        let place = Place { repository, tag, channel, link: None, dirty_checkout };
        sign(
            &key,
            &place,
            self.request.folder.files.clone(),
            (time, &commit),
            &self.request.builder,
        )
        .await
    }

    async fn verify_contents(&self, contents: &Contents) -> Result<Checked> {
        // It follows no pointer, since the channels themselves keep the order.
        Ok(Checked { bundle: None, ..Checked::signed(self, contents).await? })
    }

    async fn local_copy(&self, name: &AssetName, _: &Measure) -> Result<PathBuf> {
        self.request.folder.path(name)
    }
}

#[async_trait]
impl SignedRelease for FilesRelease<'_> {
    fn keys(&self) -> &Keys {
        &self.maintainer.keys
    }

    async fn compare(&self, bundle: &Bundle) -> Result<()> {
        let (found, files) = (bundle.files()?, &self.request.folder.files);
        same("the repository", &self.request.repository, &bundle.repository)?;
        same("the tag", &self.request.tag, &bundle.tag)?;
        same("the channel", &self.request.channel(), &found.place.channel)?;
        for name in files.keys().chain(found.files.keys()) {
            let [ours, theirs] =
                [files, &found.files].map(|files| files.get(name).map(|measure| &measure.sha256));
            same_or_absent(format_args!("the digest of {name}"), ours, theirs)?;
        }
        Ok(())
    }

    // People may edit these two at the host, so they count only if this run was given them.
    fn compare_listing(&self, public: &Release) -> Result<()> {
        let FilesRequest { tag, notes, prerelease, .. } = self.request;
        let notes = notes.as_ref().map_or(Ok(()), |notes| same_notes(notes, &public.notes));
        let prerelease = prerelease.unwrap_or(public.prerelease);
        notes.and(same("being a prerelease", &prerelease, &public.prerelease)).map_err(|differs| {
            let hint = "lexops does not edit a public release; change that at its host, or leave the flag out";
            crate::Error::from(differs).recast(Code::RELEASE_DIFFERS.hint(hint))
        })
        .about(format!("{tag} is already public"))
    }

    fn listing(&self, bundle: &Bundle) -> Result<Listing> {
        Ok(Listing {
            target: bundle.commit.clone(),
            title: self.request.tag.to_string(),
            notes: self.request.notes.clone().unwrap_or_default(),
            prerelease: self.request.is_prerelease(),
            // It becomes that only when it has been read back, and `stable` names it.
            latest: false,
            branch: None,
        })
    }
}
