//! A release of any folder of files, in a channel.

mod channel;
mod folder;
mod latest;
mod leak;
mod reminder;
mod reproduce;
mod source;

use std::path::PathBuf;

use async_trait::async_trait;
pub(crate) use channel::{FilesLineage, STABLE, default_channel};
pub(crate) use folder::{Exclusion, Folder};
pub(crate) use leak::OwnKeys;
pub(crate) use reminder::{Reminder, resume_command};
pub(crate) use reproduce::reproduce;
use serde_json::json;
use source::SourceCommit;

use crate::{
    documents::{
        AssetName, Channel, Commit, Contents, FilesNames, Listing, Measure, Place, Repository, Tag,
        Time, claim,
        dsse::Envelope,
        files_layout::{self, Builder},
    },
    effects::OperationId,
    error::{Code, Context, Diagnosis, Diagnostic, Gate, Result, same, same_or_absent},
    services::{Checkout, Release, ReleaseHost},
    transaction::{
        Checked, Notary, Options, Outcome, Preview, Publishable, SignedRelease, Signing, Subject,
        Transaction, same_notes,
    },
    verify::{Bundle, Keys},
};

/// GitHub takes 125,000 characters, and the draft's marker needs some.
const MAX_NOTES: usize = 120_000;

/// The folder of these releases' claims. No publisher's id starts with an underscore.
pub(crate) const CLAIMS: &str = "_files";

pub(crate) fn subject(repository: &Repository, tag: &Tag) -> Subject {
    let job = format!("publish/files/{}", tag.as_str().replace(['+', '@'], "_"));
    Subject::new(repository, tag, job).claimed_in(CLAIMS)
}

/// The same, with the repository spelled as any claim on it is, so that runs which differ only in
/// its case share that claim.
pub(crate) async fn claimed_subject(
    transaction: &Transaction<'_>,
    repository: &Repository,
    tag: &Tag,
) -> Result<Subject> {
    let names = match &transaction.records {
        Some(records) => records.names(&format!("{}{CLAIMS}/", claim::PREFIX)).await?,
        None => Vec::new(),
    };
    let claimed = names.iter().filter_map(|name| Subject::parse_claim_name(name));
    let spelling = claimed
        .filter(|found| (&found.0, &found.1) == (repository, tag))
        .min_by_key(|(found, _)| found.as_str() != repository.as_str());
    Ok(subject(spelling.as_ref().map_or(repository, |(found, _)| found), tag))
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

    /// Whether this is the kind of release that a host may show as its latest.
    fn is_stable(&self) -> bool {
        self.channel().as_str() == STABLE && !self.is_prerelease()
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
    transaction: &'a Transaction<'a>,
    /// Shows one release as its latest.
    host: &'a dyn ReleaseHost,
    signing: &'a Signing,
    keys: &'a Keys,
    request: &'a FilesRequest,
    options: &'a Options,
    subject: Subject,
    /// The commit of the tag at the host, if it has one.
    tagged: Option<Commit>,
    /// Whether an earlier run has signed the release, so that this run's checkout does not matter.
    is_sealed: bool,
    target: Commit,
}

pub(crate) async fn publish(
    transaction: &Transaction<'_>,
    host: &dyn ReleaseHost,
    signing: &Signing,
    keys: &Keys,
    request: &FilesRequest,
    options: &Options,
) -> Result<Outcome> {
    let subject = claimed_subject(transaction, &request.repository, &request.tag).await?;
    let tagged =
        transaction.destination.tag(&subject.repository, &subject.tag).await?.map(|it| it.commit);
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
    let release = FilesRelease {
        transaction,
        host,
        signing,
        keys,
        request,
        options,
        subject,
        tagged,
        is_sealed,
        target,
    };
    let mut outcome = transaction.run(&release, &release.lineage(), options).await?;
    if let Outcome::Published(published) = &mut outcome {
        published.latest = release.settle_latest().await?;
        request.reminder.iter().for_each(Reminder::discard);
    }
    Ok(outcome)
}

impl FilesRelease<'_> {
    fn lineage(&self) -> FilesLineage<'_> {
        FilesLineage(self.transaction.read_back(self.keys))
    }

    /// With no claim, every run must arrive at the same bytes, so the clock is left out.
    async fn time(&self, commit: &Commit) -> Result<Time> {
        if self.transaction.records.is_some() {
            return Ok(Time::floor(self.transaction.retry.clock.now()));
        }
        match &self.request.checkout {
            Some(checkout) if !commit.is_null() && checkout.head().await?.is_some() => {
                checkout.commit_time(commit).await
            }
            _ => Ok(Time::floor(jiff::Timestamp::UNIX_EPOCH)),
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

    // Signing checks both again. Refusing them now leaves no claim for anyone to abandon.
    async fn check_inputs(&self) -> Result<Vec<Gate>> {
        if !self.is_sealed {
            SourceCommit::find(self.request, self.tagged.as_ref()).await?;
            self.require_same_product(self.current_tag().await?).await?;
        }
        Ok(vec![Gate::Staging])
    }

    async fn preview(&self) -> Result<Preview> {
        if !self.is_sealed {
            self.signing.check(self.keys).await?;
        }
        let before = self.current_tag().await?;
        let place = self.place().await.gate(Gate::Lineage)?;
        let moves = place.behind.is_none()
            && (place.has_pointer || self.request.is_stable() && self.may_be_latest().await?);
        let after = if moves { Some(self.subject.tag.clone()) } else { before.clone() };
        Ok(Preview::new([Gate::Key, Gate::Lineage], &self.target, &self.request.folder.files)
            .moving(&place.channel, before, after))
    }

    async fn assemble(&self, _: &str) -> Result<Contents> {
        self.request.reminder.iter().try_for_each(Reminder::save)?;
        let source = SourceCommit::find(self.request, self.tagged.as_ref()).await?;
        let key = self.signing.check(self.keys).await?;
        let time = self.time(source.dirty_checkout.as_ref().unwrap_or(&source.commit)).await?;
        let SourceCommit { commit, dirty_checkout } = source;
        let place = Place { dirty_checkout, ..self.place().await.gate(Gate::Lineage)? };
        let mut contents = Contents::default();
        let (names, mut files) = (FilesNames::new(), self.request.folder.files.clone());

        // With no claim, the bytes may not depend on which run makes them.
        let mut builder = self.request.builder.clone();
        builder.run.take_if(|_| self.transaction.records.is_none());
        let statement = place.provenance(&files, &commit, &builder).to_string().into_bytes();
        let signed = Envelope::signed_bytes(&statement);
        let signature = key.sign(names.provenance.as_str(), &signed).await?;
        let provenance = format!("{}\n", json!(Envelope::new(statement, signature.to_der())));
        for (name, bytes) in [
            (names.checksums, files_layout::checksums(&files)),
            (names.provenance, provenance.into_bytes()),
        ] {
            files.insert(name.clone(), contents.add_document(name, bytes));
        }

        key.sign_into(&mut contents, &names.signed, (time, &commit), place.sources(), files)
            .await?;
        Ok(contents)
    }

    async fn verify_contents(&self, contents: &Contents) -> Result<Checked> {
        Checked::signed(self, contents).await
    }

    async fn local_copy(&self, name: &AssetName, _: &Measure) -> Result<PathBuf> {
        self.request.folder.path(name)
    }

    async fn may_be_latest(&self) -> Result<bool> {
        Ok(!self.latest_tag().await?.is_some_and(|latest| latest.outranks(&self.subject.tag)))
    }
}

#[async_trait]
impl SignedRelease for FilesRelease<'_> {
    fn keys(&self) -> &Keys {
        self.keys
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
            latest: self.request.is_stable() && bundle.outranked_by().is_none(),
            branch: None,
        })
    }
}
