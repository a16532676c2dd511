//! The release that GitHub shows as "Latest", which installers and download links follow. It follows
//! the channel `stable`.

use async_trait::async_trait;
use serde::Serialize;

use super::{Maintainer, default_channel};
use crate::{
    documents::{Channels, Repository, Tag},
    effects::{Effect, Made},
    error::Result,
    services::{Release, ReleaseHost},
};

impl Maintainer<'_> {
    /// Brings the latest release into line with `channels`, and gives its tag. `ours` is the release
    /// that this run is about.
    pub(super) async fn settle_latest(
        &self,
        channels: &Channels,
        ours: &Tag,
    ) -> Result<Option<String>> {
        let Some(host) = self.host else { return Ok(None) };
        let (stable, mut channels) = (default_channel(false), channels.clone());
        loop {
            let latest = host.latest(&self.repository).await?;
            let wanted = self.wanted(host, &channels, latest.as_ref()).await?;
            let Some(Release { id, tag, .. }) =
                wanted.filter(|it| replaces(it, latest.as_ref(), &channels, ours))
            else {
                return Ok(latest.map(|release| release.tag));
            };
            let input =
                LatestInput { host: host.location(), repository: self.repository.clone(), id, tag };
            let job = self.transaction.job(&crate::files::subject(&self.repository, ours));
            job.ensure("latest", &MakeLatest(host), &input).await?;
            // The host cannot make that conditional, so another run may have moved `stable` meanwhile.
            let now = self.state(Some(ours)).await?.channels;
            if now.standing(&stable).eq(channels.standing(&stable)) {
                return Ok(Some(input.tag));
            }
            channels = now;
        }
    }

    /// The last release of `stable` that the host can show as its latest. A prerelease is none.
    async fn wanted(
        &self,
        host: &dyn ReleaseHost,
        channels: &Channels,
        latest: Option<&Release>,
    ) -> Result<Option<Release>> {
        for tag in channels.standing(&default_channel(false)) {
            let release = match latest.filter(|latest| latest.tag == tag.as_str()) {
                Some(latest) => Some(latest.clone()),
                None => {
                    host.release(&self.repository, channels.releases[tag].facts.arrival.id).await?
                }
            };
            if let Some(release) = release.filter(|it| !it.prerelease && !it.draft) {
                return Ok(Some(release));
            }
        }
        Ok(None)
    }
}

/// A release that the channels do not list, such as one that a person has made, keeps its place
/// against a lower version, and against any release but the one that this run is about.
fn replaces(wanted: &Release, latest: Option<&Release>, channels: &Channels, ours: &Tag) -> bool {
    match latest.map(|latest| latest.tag.parse::<Tag>()) {
        None => true,
        Some(Ok(latest)) if channels.releases.contains_key(&latest) => {
            latest.as_str() != wanted.tag
        }
        Some(latest) => wanted.tag == ours.as_str() && !latest.is_ok_and(|it| it.outranks(ours)),
    }
}

struct MakeLatest<'a>(&'a dyn ReleaseHost);

#[derive(Serialize)]
struct LatestInput {
    host: String,
    repository: Repository,
    id: u64,
    tag: String,
}

#[async_trait]
impl Effect for MakeLatest<'_> {
    const ID: &'static str = "github.latest.v1";
    type Input = LatestInput;
    type Receipt = Made;

    async fn lookup(&self, input: &LatestInput) -> Result<Option<Made>> {
        Ok(self.0.latest(&input.repository).await?.filter(|it| it.id == input.id).map(|_| Made {}))
    }

    async fn perform(&self, input: &LatestInput) -> Result<Made> {
        self.0.make_latest(&input.repository, input.id).await.map(|()| Made {})
    }

    fn describe(&self, input: &LatestInput) -> String {
        format!("made {} the latest release", input.tag)
    }
}
