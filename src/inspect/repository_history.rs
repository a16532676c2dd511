//! The latest releases of files in one repository, whatever their channels, with the checks of each
//! channel's history.

use std::{cmp::Reverse, collections::BTreeMap};

use super::{
    History, Verdicts,
    channel_history::{Check, found_among, with_unlisted},
};
use crate::{
    documents::{Channel, Channels, Repository, Tag, Time},
    error::Result,
    files::channels::earlier::replay,
    transaction::{AttestedRelease, ReadBack},
};

pub(crate) struct RepositoryRequest {
    pub(crate) repository: Repository,
    pub(crate) signed: Option<Channels>,
    /// What each channel's pointer names, where the channels are not signed yet.
    pub(crate) heads: BTreeMap<Channel, Tag>,
    /// How many of the newest releases to read. Those that a channel names are read too.
    pub(crate) newest: usize,
}

pub(crate) struct RepositoryHistory {
    /// Only what is wrong, and what could not be checked.
    pub(crate) checks: History,
    pub(crate) channels: Channels,
    /// Newest first.
    pub(crate) releases: Vec<Examined>,
    /// How many releases the channels list beside these.
    pub(crate) earlier: usize,
}

pub(crate) struct Examined {
    pub(crate) tag: Tag,
    /// By the host's clock.
    pub(crate) published_at: Option<Time>,
    /// Nothing for one that does not verify, or is gone.
    pub(crate) attested: Option<AttestedRelease>,
}

pub(crate) async fn repository_history(
    read_back: ReadBack<'_>,
    verdicts: &Verdicts,
    RepositoryRequest { repository, signed, heads, newest }: RepositoryRequest,
) -> Result<RepositoryHistory> {
    let mut checks = History::default();
    let mut public = checks.list(read_back, &repository, None, None).await?;
    let oldest = public.get(newest).map_or(0, |left_out| left_out.id + 1);
    let is_current = |tag: &str| match &signed {
        Some(it) => {
            it.names().iter().filter_map(|name| it.current(name)).any(|it| it.as_str() == tag)
        }
        None => heads.values().any(|it| it.as_str() == tag),
    };
    let is_wanted = |tag: &str, id: u64| id >= oldest || is_current(tag);
    public.retain(|release| is_wanted(&release.tag, release.id));
    let public = with_unlisted(read_back, &repository, public, signed.as_ref(), is_wanted).await?;

    // When each arrived, by the host's number for it. The channels also know those that are gone.
    let mut arrivals = BTreeMap::new();
    for (tag, listed) in signed.iter().flat_map(|it| &it.releases) {
        let arrival = listed.facts.arrival;
        arrivals.extend(
            is_wanted(tag.as_str(), arrival.id).then(|| (tag.clone(), (arrival.id, arrival.at))),
        );
    }
    for release in &public {
        arrivals.insert(release.tag.parse()?, (release.id, release.published_at.map(Time::floor)));
    }

    let mut attested = checks.attest_all(read_back, verdicts, &repository, public).await?;
    let found = found_among(&mut attested)?;
    let channels = signed.unwrap_or_else(|| replay(&repository, &found, &heads).0);
    let mut names = channels.names();
    names.extend(found.values().map(|it| &it.listed.facts.channel));
    for channel in names {
        let check = Check { channels: &channels, channel, found: &found, since: None, oldest };
        for problem in check.gaps().chain(check.omissions()) {
            // A release may have been in several channels.
            if checks.problems.iter().all(|known| known.message != problem.message) {
                checks.problems.push(problem);
            }
        }
    }

    // Other tools make releases too.
    arrivals.retain(|tag: &Tag, _| {
        found.contains_key(tag)
            || channels.releases.contains_key(tag)
            || checks.refusal(tag).is_some()
    });
    let earlier = channels.releases.keys().filter(|tag| !arrivals.contains_key(*tag)).count();
    let mut arrivals = Vec::from_iter(arrivals);
    arrivals.sort_by_key(|(_, (id, _))| Reverse(*id));
    let releases = arrivals.into_iter().map(|(tag, (_, published_at))| {
        let attested = attested.extract_if(.., |it| it.tag == tag).next();
        Examined { tag, published_at, attested }
    });
    Ok(RepositoryHistory { releases: releases.collect(), checks, channels, earlier })
}
