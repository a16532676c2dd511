//! The release that GitHub shows as "Latest", which installers and download links follow.

use async_trait::async_trait;
use jiff::SignedDuration;
use serde::Serialize;

use super::{FilesRelease, STABLE};
use crate::{
    documents::{Repository, Tag},
    effects::{Effect, Made},
    error::Result,
    services::{Release, ReleaseHost},
};

/// Releases that became public this close together may each have missed the other.
const RACE: SignedDuration = SignedDuration::from_mins(1);

impl FilesRelease<'_> {
    pub(super) async fn latest_tag(&self) -> Result<Option<Tag>> {
        let latest = self.host.latest(&self.subject.repository).await?;
        Ok(latest.and_then(|release| release.tag.parse().ok()))
    }

    /// Gives the tag of the latest release, once ours is public.
    ///
    /// A run looks at the latest release and then replaces it, and the host cannot make that one
    /// step. If a higher version came in between, this gives it its place back.
    pub(super) async fn settle_latest(&self) -> Result<Option<String>> {
        let (host, repository) = (self.host, &self.subject.repository);
        let Some(latest) = host.latest(repository).await? else { return Ok(None) };
        let overtaken = match latest.tag == self.subject.tag.as_str() {
            true => self.overtaken(&latest).await?,
            false => None,
        };
        let Some(Release { id, tag, .. }) = overtaken else { return Ok(Some(latest.tag)) };
        let input = LatestInput { host: host.location(), repository: repository.clone(), id, tag };
        self.transaction.job(&self.subject).ensure("latest", &MakeLatest(host), &input).await?;
        Ok(Some(input.tag))
    }

    /// The highest stable release that outranks ours, and was published at about the same time.
    async fn overtaken(&self, ours: &Release) -> Result<Option<Release>> {
        let (repository, mut highest) = (&self.subject.repository, None::<(Tag, Release)>);
        for release in self.host.releases(repository).await? {
            let times = release.published_at.zip(ours.published_at);
            let has_raced =
                times.is_some_and(|(one, other)| one.duration_since(other).abs() <= RACE);
            let to_beat = highest.as_ref().map_or(&self.subject.tag, |(tag, _)| tag);
            let tag = release.tag.parse().ok().filter(|tag: &Tag| tag.outranks(to_beat));
            let Some(tag) = tag.filter(|_| has_raced && !release.prerelease) else { continue };
            match self.lineage().0.attest(repository, release.clone()).await {
                Ok(found) if found.bundle.channel.as_str() == STABLE => {
                    highest = Some((tag, release));
                }
                Err(error) if !error.is_refusal() => return Err(error),
                _ => {}
            }
        }
        Ok(highest.map(|(_, release)| release))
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
