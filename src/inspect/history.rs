//! The releases of one publisher, each read from its own signed documents, and what every history
//! has.

use std::{cmp::Reverse, collections::BTreeSet};

use futures::{StreamExt, stream};
use serde::Serialize;

use super::{
    InspectError, Verdicts,
    chain::{Chain, Link, Problem, ProblemKind},
};
use crate::{
    documents::{
        AssetName, Channel, Commit, PublisherId, Receipt, Repository, Sha256, Tag, Time,
        channels::{Step, Withdrawal},
        lex::IndexId,
    },
    error::{Result, some_of},
    fleet::index::reproduce::SourceBranches,
    services::{Branch, Release},
    transaction::{AttestedRelease, ReadBack, unsigned},
};

const RELEASES_IN_FLIGHT: usize = 4;
pub(super) const NO_POINTER: &str =
    "the pointer itself, and so whether the newest release was deleted; add --pointer";

/// The pointer that readers get.
#[derive(Clone, Copy)]
pub(crate) enum Served {
    /// There is no store to read it from.
    Unknown,
    /// Its digest, if it exists.
    Known(Option<Sha256>),
}

pub(crate) struct IndexRequest {
    pub(crate) repository: Repository,
    pub(crate) publisher: PublisherId,
    pub(crate) served: Served,
    /// The oldest release to read. What it follows is taken on trust.
    pub(crate) since: Option<Tag>,
    /// The digest of the `lex-artifact-pointer/1` that is to be believed.
    pub(crate) legacy_pointer: Option<Sha256>,
    pub(crate) sources: SourceBranches,
}

#[derive(Default, Serialize)]
pub(crate) struct History {
    /// Newest first.
    pub(crate) releases: Vec<Entry>,
    /// For a channel: each move, promotion and withdrawal, newest first.
    pub(crate) steps: Vec<Step>,
    /// Releases that look as if they belong here, and do not verify.
    pub(crate) unverified: Vec<Unverified>,
    pub(crate) problems: Vec<Problem>,
    /// What there was no means to check.
    pub(crate) unchecked: Vec<String>,
    /// The other channels or publishers that have releases in the repository.
    #[serde(skip)]
    pub(crate) others: BTreeSet<Channel>,
}

#[derive(Serialize)]
pub(crate) struct Entry {
    pub(crate) tag: Tag,
    pub(crate) commit: Commit,
    pub(crate) manifest_sha256: Sha256,
    /// The digest of its pointer, rebuilt from its signed documents.
    pub(crate) pointer_sha256: Sha256,
    /// The time that its pointer gives: when it was signed, or for an index, its ticket's.
    pub(crate) published_at: Time,
    /// When its host made it public, by the host's clock.
    pub(crate) released_at: Option<Time>,
    pub(crate) key_id: String,
    pub(crate) semantic_activation: Option<bool>,
    /// Why its benchmark failed, for an index that is quarantined.
    #[serde(skip)]
    pub(crate) benchmark_failures: Vec<String>,
    /// Whether the pointer names it. Null when there is no pointer to read.
    pub(crate) current: Option<bool>,
    /// The release that was current before it.
    pub(crate) follows: Option<Tag>,
    /// For a backport, which left the channel alone: the higher version that the channel had.
    pub(crate) behind: Option<Tag>,
    pub(crate) withdrawn: Option<Withdrawal>,
    pub(crate) url: String,
}

impl Entry {
    /// With nothing yet of its place among the others.
    pub(super) fn new(release: &AttestedRelease) -> Result<Self> {
        let bundle = &release.bundle;
        Ok(Self {
            tag: bundle.tag.clone(),
            commit: bundle.commit.clone(),
            manifest_sha256: bundle.manifest_sha256,
            pointer_sha256: pointer_digest(release),
            published_at: bundle.pointer.published_at()?,
            released_at: release.release.published_at.map(Time::floor),
            key_id: bundle.key_id.clone(),
            semantic_activation: bundle.index().ok().map(|index| index.receipt.semantic_activation),
            benchmark_failures: bundle
                .index()
                .map(|index| index.report.gate_failures.clone())
                .unwrap_or_default(),
            current: None,
            follows: None,
            behind: None,
            withdrawn: None,
            url: release.release.url.clone(),
        })
    }
}

#[derive(Serialize)]
pub(crate) struct Unverified {
    pub(crate) tag: String,
    pub(crate) code: &'static str,
    pub(crate) message: String,
}

/// Files of a release in a bucket whose names no longer give the locked bytes.
pub(crate) struct Alteration {
    pub(crate) what: String,
    /// The command that puts them back. It names the repository, since the tag alone may lead to another.
    pub(crate) repair: String,
}

impl Alteration {
    /// Nothing if no asset is `altered`.
    pub(crate) fn of(repository: &Repository, tag: &Tag, altered: &[AssetName]) -> Option<Self> {
        (!altered.is_empty()).then(|| Self {
            what: format!("in {tag}, someone has overwritten or deleted {}", some_of(altered)),
            repair: format!("lexops repair {tag} --repo {repository}"),
        })
    }
}

pub(crate) async fn index_history(
    read_back: ReadBack<'_>,
    verdicts: &Verdicts,
    request: &IndexRequest,
) -> Result<History> {
    let (mut history, IndexRequest { repository, publisher, since, .. }) =
        (History::default(), request);
    let releases = history.list(read_back, repository, Some(publisher), since.as_ref()).await?;
    let attested = history.attest_all(read_back, verdicts, repository, releases).await?;
    let links = attested.iter().map(|release| Link {
        tag: &release.bundle.tag,
        pointer: pointer_digest(release),
        predecessor: release.bundle.predecessor,
    });
    let oldest = attested.last().filter(|it| Some(&it.bundle.tag) == since.as_ref());
    let start = oldest.map_or(request.legacy_pointer, |it| it.bundle.predecessor);
    let chain = Chain { links: links.collect(), start };

    history.problems.extend(chain.gaps_and_forks());
    let steps = attested.iter().filter_map(|later| {
        let earlier = &attested[chain.find(later.bundle.predecessor)?];
        Some([&earlier.bundle.index().ok()?.receipt, &later.bundle.index().ok()?.receipt])
    });
    if let Some(newest) = attested.first() {
        let steps = Vec::from_iter(steps.filter(|step| !verdicts.is_ordered(step)));
        history.check_order(&steps, &request.sources.of(newest)).await?;
        if history.problems.iter().all(|it| it.kind != ProblemKind::Rollback) {
            verdicts.note_ordered(&steps);
        }
    }
    let current = match request.served {
        Served::Known(pointer) => {
            history.problems.extend(chain.check_pointer(pointer));
            pointer
        }
        Served::Unknown => {
            history.unchecked.extend(attested.first().map(|_| NO_POINTER.to_owned()));
            None
        }
    };
    history.unchecked.extend(since.iter().map(|tag| format!("all that precedes {tag}")));
    for release in &attested {
        history.releases.push(Entry {
            current: current.map(|current| current == pointer_digest(release)),
            follows: chain.find(release.bundle.predecessor).map(|at| chain.links[at].tag.clone()),
            ..Entry::new(release)?
        });
    }
    Ok(history)
}

fn pointer_digest(release: &AttestedRelease) -> Sha256 {
    Sha256::of(&release.bundle.pointer.to_bytes())
}

impl History {
    pub(crate) fn is_intact(&self) -> bool {
        self.unverified.is_empty() && self.problems.is_empty()
    }

    /// Why a release does not verify.
    pub(crate) fn refusal(&self, tag: &Tag) -> Option<&Unverified> {
        self.unverified.iter().find(|it| it.tag == tag.as_str())
    }

    /// The public index releases of a publisher, or with none, the other releases. Newest first.
    pub(super) async fn list(
        &mut self,
        read_back: ReadBack<'_>,
        repository: &Repository,
        wanted: Option<&PublisherId>,
        since: Option<&Tag>,
    ) -> Result<Vec<Release>> {
        let mut releases = read_back.reader.destination.list(repository).await?;
        releases.retain(|release| {
            let publisher = IndexId::from_tag(&release.tag).map(|id| id.publisher);
            self.others.extend(publisher.as_ref().map(PublisherId::channel));
            publisher.as_ref() == wanted && release.tag.parse::<Tag>().is_ok()
        });
        // A host numbers releases as they are drafted, which is after their predecessor went public.
        releases.sort_by_key(|release| Reverse(release.id));
        if let Some(since) = since {
            let at = releases.iter().position(|release| release.tag == since.as_str());
            releases.truncate(1 + at.ok_or_else(|| InspectError::NoStart(since.clone()))?);
        }
        Ok(releases)
    }

    /// Gives those of the `releases` that verify, and notes the others.
    pub(super) async fn attest_all(
        &mut self,
        read_back: ReadBack<'_>,
        verdicts: &Verdicts,
        repository: &Repository,
        releases: Vec<Release>,
    ) -> Result<Vec<AttestedRelease>> {
        let attest = async |release: Release| {
            let (tag, listed) =
                (release.tag.clone(), read_back.reader.assets(repository, &release).await);
            let check = async {
                let Some(found) =
                    verdicts.attest_if_signed(read_back, repository, release, listed?).await?
                else {
                    return Ok(None);
                };
                Ok::<_, crate::Error>(Some((
                    read_back.reader.destination.altered(&found).await?,
                    found,
                )))
            };
            (tag, check.await)
        };
        let mut results = stream::iter(releases).map(attest).buffered(RELEASES_IN_FLIGHT);
        let mut attested = Vec::new();
        while let Some((tag, result)) = results.next().await {
            let result = result.and_then(|it| {
                if it.is_none() && IndexId::from_tag(&tag).is_some() {
                    Err(unsigned(&tag))
                } else {
                    Ok(it)
                }
            });
            match result {
                Ok(Some((altered, release))) => {
                    if let Some(Alteration { what, repair }) =
                        Alteration::of(repository, &release.tag, &altered)
                    {
                        let message = format!(
                            "{what}, so readers of the mirror refuse it; `{repair}` puts the locked bytes back"
                        );
                        self.problems.push(Problem::new(
                            ProblemKind::Altered,
                            [&release.tag],
                            message,
                        ));
                    }
                    attested.push(release);
                }
                Ok(None) => self.unchecked.push(format!("{tag}, which has no signed manifest")),
                Err(error) if error.is_refusal() => {
                    let (code, message) = (error.code(), error.to_string());
                    self.unverified.push(Unverified { tag, code, message });
                }
                Err(error) => return Err(error),
            }
        }
        Ok(attested)
    }

    /// Checks that the sources never go back (G5). Each step is an index release and the next one.
    async fn check_order(
        &mut self,
        steps: &[[&Receipt; 2]],
        sources: &SourceBranches,
    ) -> Result<()> {
        let Some([first, _]) = steps.first() else { return Ok(()) };
        let corpus = sources.corpus(first).await?;
        self.check_commits(steps, &corpus, "corpus", |receipt| &receipt.corpus_commit).await?;
        if sources.origins.tickets.is_none() {
            self.unchecked.push("the order of the tickets; add --ops-repo".to_owned());
            return Ok(());
        }
        let tickets = sources.tickets().await?;
        self.check_commits(steps, &tickets, "queue", |receipt| &receipt.queue_commit).await
    }

    async fn check_commits(
        &mut self,
        steps: &[[&Receipt; 2]],
        branch: &Branch,
        role: &str,
        commit: fn(&Receipt) -> &Commit,
    ) -> Result<()> {
        for [earlier, later] in steps {
            let (from, to) = (commit(earlier), commit(later));
            if !branch.leads_to(from, to).await? {
                let tags = [&later.release_tag, &earlier.release_tag];
                let message = format!(
                    "{} follows {}, but on {branch} its {role} commit {to:.12} does not come after {from:.12}",
                    tags[0], tags[1]
                );
                self.problems.push(Problem::new(ProblemKind::Rollback, tags, message));
            }
        }
        Ok(())
    }
}
