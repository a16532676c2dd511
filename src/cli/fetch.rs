//! `fetch` and `mirror`.

use std::path::PathBuf;

use clap::Args;
use serde_json::json;

use super::{
    CliError, Output, Session, channel::withdrawal_json, output::command_line,
    reader::ConsumerArgs, verify::NOT_CHECKED,
};
use crate::{
    documents::{Channel, Tag, Time},
    error::{Result, listed, some_of},
    files::{Pattern, default_channel},
    inspect::{self, Fetched, OnDifference, OutFolder, Wanted},
    kinds::{Kind, NamedRelease},
    verify::{Only, channels::ChannelError},
};

#[derive(Args)]
pub(super) struct Fetch {
    /// The release [default: the channel's current one]
    tag: Option<Tag>,
    /// Get this channel's current release. Run it again to update the folder [default: stable]
    #[arg(long, value_name = "NAME", conflicts_with = "tag")]
    channel: Option<Channel>,
    /// The folder for its files. Keep it between runs, since it remembers what it has seen
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Get only the files and folders whose names or paths match, such as '*linux*', and the signed documents (repeatable)
    #[arg(long, value_name = "GLOB")]
    only: Vec<Pattern>,
    /// Get the release although its maintainers have withdrawn it
    #[arg(long, requires = "tag")]
    allow_withdrawn: bool,
    /// Overwrite files in the folder that were edited, or that no fetch put there
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    source: ConsumerArgs,
}

#[derive(Args)]
pub(super) struct Mirror {
    /// The folder to write or update
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    #[command(flatten)]
    source: ConsumerArgs,
}

impl Fetch {
    pub(super) async fn run(mut self, session: &Session) -> Result<Output> {
        session.distrust(&self.out);
        if let Some(tag) = self.tag.take_if(|_| self.source.from.is_none()) {
            self.tag = Some(self.source.reader.whole_tag(session, tag).await?);
        }
        let (kind, trust) = (
            self.tag.as_ref().map_or(Kind::Files, |tag| Kind::of(tag, None)),
            &self.source.reader.trust,
        );
        let unsigned = kind.unsigned().map(|(noun, _)| noun);
        if let Some(noun) = unsigned.filter(|_| trust.names_keys()) {
            let problem = format!("{noun} is not signed, so no --key-id can be required of it");
            return Err(CliError::Usage(problem).into());
        }
        let channel =
            self.tag.is_none().then(|| self.channel.clone().unwrap_or(default_channel(false)));
        let (
            Fetched { repository, tag, manifest_sha256, saved, channels, withdrawn, taken_back },
            has_channels,
        ) = self.fetch(session, &kind, channel.as_ref()).await?;

        let trust_roots = manifest_sha256.map(|_| trust.origin(session)).transpose()?;
        let keys = match unsigned {
            Some(noun) => format!("none; {noun} is attested by its host, and not signed"),
            None => format!("from {}", listed(&trust_roots)),
        };
        let is_same = saved.downloaded.is_empty() && saved.removed.is_empty();
        let headline = match &channel {
            Some(channel) if is_same => {
                format!("Up to date: `{channel}` of {repository} is at {tag}")
            }
            Some(channel) => format!(
                "Fetched and verified {tag}, the current release of `{channel}` of {repository}"
            ),
            None => format!("Fetched and verified {tag}"),
        };
        let fact = |name: &str, files: &[String]| {
            (!files.is_empty()).then(|| format!("  {name:<9} {}", some_of(files)))
        };
        Ok(Output::new(json!({
            "repository": repository,
            "trust_roots": trust_roots,
            "tag": tag,
            "manifest_sha256": manifest_sha256,
            "directory": self.out.display().to_string(),
            "channel": channel,
            "updated": !is_same,
            "channels_version": channels.map(|it| it.0),
            "expires": channels.map(|it| it.1),
            "withdrawn": withdrawn.as_ref().map(|it| &it.reason),
            "taken_back": taken_back.as_ref().map(withdrawal_json),
        }))
        .with_all(&saved)
        .line(headline)
        .fact("files", format_args!("{}, in {}", saved.assets.len(), command_line([&self.out])))
        .lines(fact("removed", &saved.removed))
        .lines(fact("not ours", &saved.left_alone))
        .fact("keys", keys)
        .lines((has_channels && channels.is_none()).then(|| {
            format!(
                "  {NOT_CHECKED}: whether it was withdrawn, since no signed channels could be found"
            )
        }))
        .lines(withdrawn.map(|it| format!("It was withdrawn at {}: {}", it.at, it.reason)))
        .lines(taken_back.map(|(tag, why)| ChannelError::Withdrawn(tag, why))))
    }

    /// Also says whether the release is of a kind that signed channels list.
    async fn fetch(
        &self,
        session: &Session,
        kind: &Kind,
        channel: Option<&Channel>,
    ) -> Result<(Fetched, bool)> {
        let ConsumerArgs { from, reader } = &self.source;
        let on_difference = if self.force { OnDifference::Replace } else { OnDifference::Update };
        let to = OutFolder {
            only: &Only::new(&self.only),
            is_shared: channel.is_some(),
            ..OutFolder::new(&self.out, on_difference)
        };
        let wanted = match (&self.tag, channel) {
            (Some(tag), _) => {
                Wanted::Release { tag: tag.clone(), allow_withdrawn: self.allow_withdrawn }
            }
            (None, channel) => Wanted::Channel(
                channel.expect("there is no tag").clone(),
                session.runtime.clock.now(),
            ),
        };
        if let Some(tag) = self.tag.as_ref().filter(|_| from.is_none()) {
            let project = reader.project(session, kind.unsigned().is_none())?;
            if !Kind::in_project(tag, project).has_channels() {
                let release = NamedRelease::resolve(project, tag, reader.repo.as_ref())?;
                let mut download = release.download(reader.trust.keys(session)).await?;
                let (manifest_sha256, saved) =
                    (download.manifest_sha256, inspect::save(&mut download, to, None).await?);
                let (repository, tag) = (release.subject.repository, tag.clone());
                return Ok((
                    Fetched {
                        repository,
                        tag,
                        manifest_sha256,
                        saved,
                        channels: None,
                        withdrawn: None,
                        taken_back: None,
                    },
                    false,
                ));
            }
        }
        Ok((
            self.source.consumer(session, self.tag.is_some()).await?.fetch(&wanted, to).await?,
            true,
        ))
    }
}

impl Mirror {
    pub(super) async fn run(self, session: &Session) -> Result<Output> {
        let mirrored = self.source.consumer(session, false).await?.mirror(&self.folder).await?;
        let (folder, left_out) = (command_line([&self.folder]), mirrored.left_out.iter());
        Ok(Output::new(&mirrored)
            .with("directory", self.folder.display().to_string())
            .line(format_args!("Mirrored {} in {folder}", mirrored.repository))
            .fact("channels", format_args!("version {}, signed until {}", mirrored.version, mirrored.expires))
            .fact("releases", format_args!("{}, of which this run copied {}", mirrored.releases.len(), mirrored.copied.len()))
            .lines(left_out.map(|it| format!("  left out  {}: {}", it.tag, it.reason)))
            .line(match mirrored.expires < Time::floor(session.runtime.clock.now()) {
                true => "The channels have EXPIRED, so readers will refuse them until the maintainers run: lexops channel renew",
                false => "Serve that folder. Its readers run: lexops fetch --from URL --trust-roots FILE --out DIR",
            }))
    }
}
