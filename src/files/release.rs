//! One release of files, as the transaction sees it.

use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use tokio::sync::OnceCell;

use super::{
    FilesRequest, Folder, Input, Maintainer, Reminder, StagedTree, approvals,
    channels::MaintainerError,
    checks, sign,
    source::{self, Built, SourceCommit},
    staging::Downloaded,
};
use crate::{
    documents::{
        Approval, Approved, AssetName, Channels, Commit, Contents, Listing, Measure, Place, Time,
    },
    error::{Code, Context, Error, Gate, Mismatch, Result, same, same_or_absent},
    services::{Body, Release},
    transaction::{Checked, CheckedKey, Preview, Publishable, SignedRelease, Subject, same_notes},
    verify::{Bundle, Keys, files_bundle::FilesBundle},
};

pub(super) struct FilesRelease<'a> {
    maintainer: &'a Maintainer<'a>,
    request: &'a FilesRequest,
    subject: &'a Subject,
    /// The commit of the tag at the host, if it has one.
    tagged: Option<Commit>,
    /// What a builder says of the checkout that it staged the files from.
    built: Option<Built>,
    /// Whether an earlier run has signed the release, so that this run's checkout does not matter.
    is_sealed: bool,
    target: Commit,
    downloaded: OnceCell<Downloaded>,
    has_passed_checks: OnceCell<()>,
    /// The keys that count for a reader who follows the channels.
    followed_keys: OnceCell<Keys>,
    approvals: OnceCell<Vec<Approval>>,
    key: OnceCell<CheckedKey<'a>>,
}

impl<'a> FilesRelease<'a> {
    pub(super) async fn new(
        maintainer: &'a Maintainer<'a>,
        request: &'a FilesRequest,
        subject: &'a Subject,
        tagged: Option<Commit>,
    ) -> Result<Self> {
        let sealed = match maintainer.transaction.live_seal(subject).await {
            // A public release needs no claim. For any other, the transaction reports the damage.
            Err(error) if error.is_refusal() => None,
            sealed => sealed?.map(|sealed| sealed.listing.target),
        };
        let built = match &request.input {
            Input::Folder(_) => None,
            Input::Staged(store, pin) => {
                StagedTree::new(&**store, &maintainer.transaction, subject, *pin).built().await?
            }
        };
        let target = match tagged.as_ref().or(sealed.as_ref()) {
            Some(commit) => commit.clone(),
            None => source::commit_to_tag(request, built.as_ref()).await?,
        };
        Ok(Self {
            maintainer,
            request,
            subject,
            tagged,
            built,
            is_sealed: sealed.is_some(),
            target,
            downloaded: OnceCell::new(),
            has_passed_checks: OnceCell::new(),
            followed_keys: OnceCell::new(),
            approvals: OnceCell::new(),
            key: OnceCell::new(),
        })
    }

    /// Staged files are downloaded only when they are first needed, which a rerun may never do.
    async fn folder(&self) -> Result<&Arc<Folder>> {
        match &self.request.input {
            Input::Folder(folder) => Ok(folder),
            Input::Staged(store, pin) => {
                let staged =
                    StagedTree::new(&**store, &self.maintainer.transaction, self.subject, *pin);
                Ok(&self
                    .downloaded
                    .get_or_try_init(|| staged.download(&self.request.settings))
                    .await?
                    .folder)
            }
        }
    }

    /// The files, once the project's checks have passed them.
    async fn checked_folder(&self) -> Result<&Folder> {
        let folder = self.folder().await?;
        let check = || checks::run(&self.request.settings, folder, self.subject);
        self.has_passed_checks.get_or_try_init(check).await.gate(Gate::Staging)?;
        Ok(folder)
    }

    async fn source(&self) -> Result<SourceCommit> {
        SourceCommit::find(self.request, self.tagged.as_ref(), self.built.as_ref()).await
    }

    async fn key(&self) -> Result<&CheckedKey<'a>> {
        self.key.get_or_try_init(|| self.maintainer.signing.check(&self.maintainer.keys)).await
    }

    /// The approvals that count, which must be enough.
    async fn approvals(&self) -> Result<&[Approval]> {
        let accept = async || {
            let Maintainer { transaction, signing, keys, .. } = self.maintainer;
            let Subject { repository, tag, .. } = self.subject.clone();
            let (commit, pin) = (self.target.clone(), self.request.input.pin());
            approvals::accept(
                &self.request.approvals,
                &Approved { repository, tag, commit, pin },
                keys.root(&signing.key_id)?.fingerprint_sha256,
                [keys, self.followed_keys.get().unwrap_or(keys)],
                &*transaction.retry.reporter,
            )
        };
        Ok(self.approvals.get_or_try_init(accept).await?)
    }

    /// Requires that the channels can take the release (G5), and gives them.
    async fn check_channels(&self) -> Result<Channels> {
        let (tag, channel) = (&self.subject.tag, self.request.channel());
        let (channels, keys) = self.maintainer.check(Some(tag)).await?;
        let _ = self.followed_keys.set(keys);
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
        self.subject
    }

    fn target(&self) -> &Commit {
        &self.target
    }

    // Refusing these now leaves no claim for anyone to abandon.
    async fn check_inputs(&self) -> Result<Vec<Gate>> {
        if !self.is_sealed {
            self.source().await?;
            self.check_channels().await?;
            self.approvals().await?;
            // A key that cannot sign is found now, and not after a long download or a long check.
            self.key().await?;
            self.checked_folder().await?;
        }
        Ok(vec![Gate::Staging])
    }

    async fn preview(&self) -> Result<Preview> {
        let (tag, channel) = (&self.subject.tag, self.request.channel());
        let channels = self.check_channels().await?;
        let before = channels.current(&channel).cloned();
        let after = if channels.would_move(&channel, tag, None) {
            Some(tag.clone())
        } else {
            before.clone()
        };
        Ok(Preview::new([Gate::Key, Gate::Lineage], &self.target, &BTreeMap::new())
            .of_tree(&self.folder().await?.tree)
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
        let Folder { tree, pin, .. } = self.checked_folder().await?;
        let SourceCommit { commit, dirty_checkout } = self.source().await?;
        let (key, time) =
            (self.key().await?, Time::floor(self.maintainer.transaction.retry.clock.now()));
        let (Subject { repository, tag, .. }, channel) =
            (self.subject.clone(), self.request.channel());
        let (link, pin, model_signature) = (None, Some(*pin), None);
        let approvals = self.approvals().await?.to_vec();
        let mut place = Place {
            repository,
            tag,
            channel,
            link,
            dirty_checkout,
            pin,
            model_signature,
            approvals,
        };
        if self.request.settings.is_model {
            place.model_signature = Some(sign::sign_model(key, &place, tree).await?);
        }
        sign::sign(key, &place, tree, (time, &commit), &self.request.builder).await
    }

    async fn verify_contents(&self, contents: &Contents) -> Result<Checked> {
        // It follows no pointer, since the channels themselves keep the order.
        Ok(Checked { bundle: None, ..Checked::signed(self, contents).await? })
    }

    async fn body(&self, name: &AssetName, sealed: &Contents) -> Result<Body> {
        let (folder, wanted) = (self.folder().await?, &sealed.assets[name]);
        if let Some(body) = folder.body(wanted) {
            return Ok(body);
        }
        let bundle = Bundle::check(sealed, self.keys())?;
        let FilesBundle { place, key, .. } = bundle.files()?;
        match place.derive(name, &folder.tree, key).filter(|bytes| Measure::of(bytes) == *wanted) {
            Some(bytes) => Ok(Body::Memory(bytes.into())),
            None => {
                let hint = format!(
                    "set `files.max_asset_bytes` as it was, or {}",
                    self.subject.abandon_hint()
                );
                let error = Error::from(Mismatch::new(
                    "how the files are put in assets",
                    name,
                    "no such asset",
                ));
                Err(error.recast(Code::SEALED_DIFFERENTLY.hint(hint)))
            }
        }
    }
}

#[async_trait]
impl SignedRelease for FilesRelease<'_> {
    fn keys(&self) -> &Keys {
        &self.maintainer.keys
    }

    async fn compare(&self, bundle: &Bundle) -> Result<()> {
        let (found, request) = (bundle.files()?, self.request);
        same("the repository", &request.repository, &bundle.repository)?;
        same("the tag", &request.tag, &bundle.tag)?;
        same("--model", &request.settings.is_model, &found.place.model_signature.is_some())?;
        compare_input(&request.input, found)?;
        let (selector, channel) = (&self.subject.selector, request.channel());
        same("the channel", &channel, &found.place.channel).or_hint(format!(
            "only the channel differs. To point `{channel}` at this release: lexops channel promote {selector} --to {channel}"
        ))
    }

    // People may edit these two at the host, so they count only if this run was given them.
    fn compare_listing(&self, public: &Release) -> Result<()> {
        let FilesRequest { tag, notes, prerelease, .. } = self.request;
        let notes = notes.as_ref().map_or(Ok(()), |notes| same_notes(notes, &public.notes));
        let prerelease = prerelease.unwrap_or(public.prerelease);
        notes.and(same("being a prerelease", &prerelease, &public.prerelease)).map_err(|differs| {
            let hint = "lexops does not edit a public release; change that at its host, or leave the flag out";
            Error::from(differs).recast(Code::RELEASE_DIFFERS.hint(hint))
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

fn compare_input(input: &Input, found: &FilesBundle) -> Result<()> {
    if let Input::Folder(folder) = input
        && folder.pin != found.pin()
    {
        compare_files(folder, found)?;
        // A release from before trees says nothing of executable bits.
        if found.place.pin.is_none() {
            return Ok(());
        }
    }
    let field = "the pin, which covers each file's path, bytes and executable bit,";
    Ok(same(field, &input.pin(), &found.pin())?)
}

/// Names a file that differs, where the manifest alone can tell. The pin decides the rest.
fn compare_files(folder: &Folder, found: &FilesBundle) -> Result<()> {
    let payload = found.payload();
    let theirs = BTreeMap::from_iter(payload.iter().map(|(name, it)| (name.as_str(), &it.sha256)));
    let ours = BTreeMap::from_iter(
        folder.tree.files().into_iter().map(|it| (it.path.as_str(), &it.sha256)),
    );
    for name in ours.keys().chain(theirs.keys()) {
        let [ours, theirs] = [&ours, &theirs].map(|files| files.get(name).copied());
        if !found.has_tree_document() || ours.and(theirs).is_some() {
            same_or_absent(format_args!("the digest of {name}"), ours, theirs)?;
        }
    }
    Ok(())
}
