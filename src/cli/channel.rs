//! `channel`.

use clap::{Args, Subcommand};
use serde_json::json;

use super::{Output, Session, reader::ConsumerArgs};
use crate::{
    config::{KeySource, Project},
    documents::{Channel, Repository, Tag, Time, channels::Withdrawal},
    error::{Result, listed},
    files::channels::{Changed, Maintainer, OldKey, Origin, Renewal},
    transaction::Signing,
    verify::channels::ChannelError,
};

pub(super) const NEW_ROOTS_NEEDED: &str = "The old key has not signed the handover of the channels, so every reader must get the new trust roots.";

const UPDATE_MIRRORS: &str =
    "If you keep a mirror, it offers this release until you run: lexops mirror DIR";

#[derive(Subcommand)]
pub(super) enum Command {
    /// Show each channel's current release, the withdrawals, and when the signatures expire
    Show {
        /// Only this channel
        #[arg(value_name = "NAME")]
        channel: Option<Channel>,
        #[command(flatten)]
        source: ConsumerArgs,
    },
    /// Verify a public release again, and point a channel at it, even if its version is lower
    Promote {
        /// The release
        tag: Tag,
        /// The channel that is to name it, such as stable
        #[arg(long, value_name = "NAME")]
        to: Channel,
        #[command(flatten)]
        repo: RepoArg,
    },
    /// Take a release back, for good; each channel that names it returns to its last good one
    Withdraw {
        /// The release
        tag: Tag,
        /// Why. Whoever asks for the release is shown this
        #[arg(long, value_name = "TEXT", value_parser = reason)]
        reason: String,
        #[command(flatten)]
        repo: RepoArg,
    },
    /// Sign the channels again, so that they expire later
    Renew {
        /// If the signing key was changed without `key rotate`: the earlier key, as a file or a URI
        #[arg(long, value_name = "KEY")]
        old_key: Option<String>,
        /// If that earlier key is lost. Every reader must then get the new trust roots
        #[arg(long, conflicts_with = "old_key")]
        old_key_lost: bool,
        /// If they do not verify, go on from the newest version that does, or else from the public releases
        #[arg(long)]
        rebuild: bool,
        #[command(flatten)]
        repo: RepoArg,
    },
}

#[derive(Args)]
pub(super) struct RepoArg {
    /// The repository of the channels [default: `repository` in lexops.toml]
    #[arg(long, value_name = "OWNER/REPO")]
    repo: Option<Repository>,
}

/// Every reader downloads it, for as long as the project lasts.
fn reason(text: &str) -> Result<String, &'static str> {
    let text = Vec::from_iter(text.split_whitespace()).join(" ");
    let fits = (1..=500).contains(&text.chars().count()) && !text.contains(char::is_control);
    fits.then_some(text).ok_or("expected 1 to 500 characters of plain text")
}

impl RepoArg {
    async fn maintainer(self, project: &Project) -> Result<Maintainer<'_>> {
        Ok(project.maintainer(
            &project.repository(self.repo.as_ref())?,
            project.keys().await?,
            None,
        ))
    }
}

impl Command {
    pub(super) async fn run(self, session: &Session) -> Result<Output> {
        match self {
            Self::Show { channel, source } => show(session, channel, source).await,
            Self::Promote { tag, to, repo } => {
                let maintainer = repo.maintainer(session.project()?).await?;
                let (read_back, repository) =
                    (maintainer.transaction.read_back(&maintainer.keys), &maintainer.repository);
                let verified = read_back
                    .verify(repository, read_back.reader.find(repository, &tag).await?)
                    .await?;
                let changed = maintainer.promote(&verified, &to).await?;
                let known = changed.before.names();
                let headline = match changed.before.current(&to) == Some(&tag) {
                    true => format!("`{to}` names {tag} already"),
                    false if known.contains(&to) || known.is_empty() => {
                        format!("Promoted {tag} to `{to}`")
                    }
                    false => format!(
                        "Promoted {tag} to `{to}`, which is a NEW channel beside: {}",
                        listed(known)
                    ),
                };
                Ok(describe(&changed, &tag, headline).with("channel", to))
            }
            Self::Withdraw { tag, reason, repo } => {
                let project = session.project()?;
                let changed = repo.maintainer(project).await?.withdraw(&tag, &reason).await?;
                let repo = project.repo_flag(&changed.after.repository);
                let why = changed.after.withdrawal(&tag).expect("it has been withdrawn");
                let headline = match changed.before.withdrawal(&tag) {
                    Some(_) => ChannelError::Withdrawn(tag.clone(), why.clone()).to_string(),
                    None => format!("Withdrew {tag}"),
                };
                let is_still_latest = changed.latest.as_deref() == Some(tag.as_str());
                Ok(describe(&changed, &tag, headline).with("withdrawn", &why.reason).lines(advice(&changed, &tag, &repo)).lines(is_still_latest.then_some(
                    "GitHub shows it as Latest until `stable` has another release. To hide it sooner, mark it there as a prerelease.",
                )).line(format_args!("{UPDATE_MIRRORS}{repo}")))
            }
            Self::Renew { old_key, old_key_lost, rebuild, repo } => {
                let project = session.project()?;
                let open = |text: String| {
                    let signer = project.signer(&KeySource::parse("--old-key", &text)?)?;
                    Ok::<_, crate::Error>(Signing {
                        signer,
                        key_id: "the old key".to_owned(),
                        fingerprint: None,
                    })
                };
                let given = old_key.map(open).transpose()?;
                let old_key = given.map(OldKey::Given).or(old_key_lost.then_some(OldKey::Lost));
                let signed = repo
                    .maintainer(project)
                    .await?
                    .renew(&Renewal { old_key, rebuild, root: Default::default() })
                    .await?;
                let (repository, version, expires) =
                    (&signed.channels.repository, signed.version, signed.expires);
                Ok(Output::new(
                    json!({ "repository": repository, "version": version, "expires": expires }),
                )
                .line(format_args!("Signed the channels of {repository} until {expires}"))
                .lines(old_key_lost.then_some(NEW_ROOTS_NEEDED)))
            }
        }
    }
}

pub(super) fn withdrawal_json((tag, why): &(Tag, Withdrawal)) -> serde_json::Value {
    json!({ "tag": tag, "at": why.at, "reason": why.reason })
}

/// Each channel that has moved, and GitHub's Latest.
fn describe(Changed { before, after, latest }: &Changed, tag: &Tag, headline: String) -> Output {
    let moves = after.names().into_iter().map(|it| (it, before.current(it), after.current(it)));
    let moves = Vec::from_iter(moves.filter(|(_, before, after)| before != after));
    let moved = Vec::from_iter(moves.iter().map(
        |(channel, before, after)| json!({ "channel": channel, "before": before, "after": after }),
    ));
    let mut output = Output::new(
        json!({ "repository": after.repository, "tag": tag, "moved": moved, "latest": latest }),
    )
    .line(headline);
    for (channel, before, after) in moves {
        let [before, after] = [before, after].map(|tag| tag.map_or("nothing", Tag::as_str));
        output = output.fact(channel.as_str(), format_args!("moved from {before} to {after}"));
    }
    latest.iter().fold(output, |output, latest| output.fact("latest", latest))
}

/// What to do about a channel that a withdrawal has left empty, or below a backport. A channel
/// returns only to a release that it has named, and it has never named a backport.
fn advice(Changed { before, after, .. }: &Changed, tag: &Tag, repo_flag: &str) -> Vec<String> {
    let advice = |channel| {
        let backport = after.highest_above_current(channel).map(|backport| format!(
            "{backport} is higher, and is not withdrawn. To use it: lexops channel promote {backport} --to {channel}{repo_flag}"
        ));
        backport.or_else(|| {
            after.current(channel).is_none().then(|| format!(
            "`{channel}` has no release left, so its readers' `fetch` fails until you publish one."
        ))
        })
    };
    before.naming(tag).into_iter().filter_map(advice).collect()
}

async fn show(session: &Session, only: Option<Channel>, source: ConsumerArgs) -> Result<Output> {
    let (project, consumer) = (source.project(session)?, source.consumer(session, false).await?);
    let (channels, signed) = match (consumer.channels().await?, &consumer.repository) {
        (Some(it), _) => {
            (it.channels, Some((it.version, it.expires, it.chain.newest.content.facts.key_id)))
        }
        // The maintainers can see what their first change will take in.
        (None, Some(repository))
            if !source.reader.trust.is_given()
                && !matches!(consumer.origin, Some(Origin::Mirror(_))) =>
        {
            (project.maintainer(repository, consumer.keys.clone(), None).read().await?, None)
        }
        (None, _) => return Err(consumer.missing()),
    };
    let mut names = channels.names();
    if let Some(only) = &only {
        let detail = format!("there are: {}", listed(&names));
        names.retain(|name| *name == only);
        if names.is_empty() {
            return Err(ChannelError::Empty {
                repository: channels.repository.clone(),
                channel: only.clone(),
                detail,
            }
            .into());
        }
    }
    let entry = |channel: &&Channel| {
        let tag = channels.current(channel);
        json!({ "channel": channel, "tag": tag, "manifest_sha256": tag.map(|it| channels.releases[it].manifest.sha256) })
    };
    let withdrawn = Vec::from_iter(
        channels
            .releases
            .keys()
            .filter_map(|tag| Some((tag.clone(), channels.withdrawal(tag)?.clone()))),
    );
    let is_expired =
        signed.as_ref().is_some_and(|it| it.1 < Time::floor(session.runtime.clock.now()));
    let footer = match &signed {
        Some((version, expires, key_id)) if is_expired => format!("Version {version}, signed by `{key_id}`, EXPIRED at {expires}. The maintainers must run: lexops channel renew"),
        Some((version, expires, key_id)) => format!("Version {version}, signed by `{key_id}` until {expires}."),
        None if names.is_empty() => format!("{} has no channel yet.", channels.repository),
        None => "These are not signed yet. The next publication signs them, and so does: lexops channel renew".to_owned(),
    };
    let width = names.iter().map(|name| name.as_str().len()).max().unwrap_or(0);
    Ok(Output::new(json!({
        "repository": channels.repository,
        "channels": Vec::from_iter(names.iter().map(entry)),
        "withdrawn": Vec::from_iter(withdrawn.iter().map(withdrawal_json)),
        "version": signed.as_ref().map(|it| it.0),
        "expires": signed.as_ref().map(|it| it.1),
        "expired": is_expired,
        "key_id": signed.as_ref().map(|it| &it.2),
    }))
    .lines(names.iter().map(|name| {
        format!("{name:width$}  {}", channels.current(name).map_or("no release", Tag::as_str))
    }))
    .lines(withdrawn.into_iter().map(|(tag, why)| ChannelError::Withdrawn(tag, why)))
    .line(footer))
}
