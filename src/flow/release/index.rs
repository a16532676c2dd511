//! The operators for an index.

use std::path::{Path, PathBuf};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::catalog::{
    ADMIT, BLOBS, CLEANUP, PUBLISH, RELEASES, REQUEST, SIGNER, STAGE, SWAP, WORKFLOWS,
};
use crate::{
    documents::{Document, ManifestPath, Measure, Pointer, PublisherId, Sha256, lex::IndexId},
    error::{Context, Error, Result},
    fleet::{
        index::{Indexes, PinRequest, Progress, naming_commands, staging::StagingError},
        ticket::Selector,
    },
    flow::{
        catalog::{Digests, Facts, Handlers},
        inputs::regular_file,
        predicate::Facets,
        values::Id,
    },
    services::GitHub,
    transaction::Destination,
    verify::VerifyError,
};

const TICKET: &str = "ticket_id";
const PINS: [&str; 2] = ["index_sha256", "vectors_sha256"];

/// The work output `build`. An index is too large to seal, so its digests are.
#[derive(Serialize, Deserialize)]
pub(crate) struct BuildOutput {
    pub(crate) db: BuiltFile,
    pub(crate) vectors: BuiltFile,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct BuiltFile {
    /// Inside the worktree.
    path: String,
    size: u64,
    #[serde(deserialize_with = "Sha256::deserialize_any_case")]
    sha256: Sha256,
}

impl Document for BuildOutput {
    const NAME: &str = "description of a build";
    const SCHEMAS: &[&str] = &[];
    const EDITED: bool = true;
}

impl BuildOutput {
    pub(crate) fn new(files: [(ManifestPath, Measure); 2]) -> Self {
        let [db, vectors] = files.map(|(path, Measure { size, sha256 })| BuiltFile {
            path: path.to_string(),
            size,
            sha256,
        });
        Self { db, vectors }
    }

    fn of(facts: &Facts) -> Result<Self> {
        Self::parse(facts.outputs.get("build").map_or(&[][..], Vec::as_slice))
            .about("the output `build`")
    }
}

impl BuiltFile {
    fn locate(&self, root: &Path) -> Result<PathBuf> {
        let relative = Path::new(&self.path)
            .strip_prefix(root)
            .map_or(self.path.as_str().into(), Path::to_string_lossy);
        let path = ManifestPath::normalize(&relative)
            .about("a built file must lie inside the worktree")?;
        Ok(regular_file(root, &path)?.ok_or(VerifyError::Missing(path.to_string()))?)
    }
}

pub(crate) struct IndexOperators<'a> {
    /// An error in a project with no fleet, whose flows can still have operators of their own.
    pub(crate) indexes: Result<Indexes<'a>>,
    pub(crate) host: &'a dyn Destination,
    /// Nothing when releases are embedded.
    pub(crate) github: Option<&'a GitHub>,
    pub(crate) root: &'a Path,
}

fn publisher(facts: &Facts) -> Result<PublisherId> {
    facts.inputs.get("publisher").map_or("", String::as_str).parse().about("the input `publisher`")
}

/// Nothing until the ticket has been admitted.
fn index_id(facts: &Facts) -> Result<Option<IndexId>> {
    let ticket = facts.digests.get(TICKET).map(|ticket| ticket.parse()).transpose()?;
    ticket.map(|ticket| Ok(IndexId { publisher: publisher(facts)?, ticket })).transpose()
}

fn pins(facts: &Facts) -> Result<[Option<Sha256>; 2]> {
    let [index, vectors] =
        PINS.map(|name| facts.digests.get(name).map(|digest| digest.parse()).transpose());
    Ok([index?, vectors?])
}

impl IndexOperators<'_> {
    fn indexes(&self) -> Result<&Indexes<'_>> {
        self.indexes.as_ref().map_err(Clone::clone)
    }

    /// Nothing means that the credential works.
    async fn probe(&self, capability: &str, facts: &Facts<'_>) -> Result<Option<&'static str>> {
        let indexes = self.indexes()?;
        Ok(match capability {
            BLOBS => indexes.transaction.records.names(Pointer::PREFIX).await.map(|_| None)?,
            SIGNER => indexes.signing.signer.describe().await.map(|_| None)?,
            RELEASES => {
                let repository = &indexes.fleet.publisher(&publisher(facts)?)?.corpus_repo;
                let may = self.host.may_publish(repository).await?;
                (!may).then_some("the GitHub token has no push access")
            }
            WORKFLOWS => {
                let lacks = self.github.is_none_or(|github| github.credentials.is_anonymous());
                lacks.then_some(
                    "releases must be on GitHub or in a bucket, with a token in GH_TOKEN",
                )
            }
            _ => Some("lexops has no provider"),
        })
    }
}

#[async_trait(?Send)]
impl Handlers for IndexOperators<'_> {
    async fn observe(&self, facts: &Facts<'_>) -> Result<Facets> {
        let Some(id) = index_id(facts)? else { return Ok(Facets::new()) };
        let was_verified = facts.facets.get("release").is_some_and(|it| it == "verified");
        let pins = pins(facts)?;
        let Progress { is_staged, is_public, is_current } =
            self.indexes()?.progress(&id, pins, was_verified).await?;
        // What lies staged does not excuse a run from the work that its flow demands.
        let owes_work = pins[0].is_none() && facts.program.transition(&Id::known(STAGE)).is_some();
        let is_staged = is_staged && (is_public || !owes_work);
        let facets = [
            ("staging", if is_staged { "staged" } else { "empty" }),
            ("release", if is_public { "verified" } else { "none" }),
            ("pointer", if is_current { "current" } else { "behind" }),
        ];
        Ok(facets.map(|(facet, value)| (Id::known(facet), value.to_owned())).into())
    }

    async fn lacks(&self, capability: &Id, facts: &Facts<'_>) -> Result<Option<String>> {
        Ok(self.probe(capability.as_str(), facts).await?.map(str::to_owned))
    }

    fn digests(&self, operator: &Id, facts: &Facts<'_>) -> Result<Digests> {
        let pair = match (operator.as_str(), index_id(facts)?, pins(facts)?) {
            (STAGE, ..) => {
                BuildOutput::of(facts).map(|built| [built.db.sha256, built.vectors.sha256])?
            }
            // The flow stages nothing itself, so `stage upload` must have, on this machine.
            (PUBLISH | REQUEST, Some(id), [None, _]) => {
                let handed = self.indexes()?.handoffs.read(&id.publisher)?;
                let Some(handoff) = handed.iter().find(|it| it.ticket_id == id.ticket) else {
                    let hint = "run `lexops stage upload` here with the same files, which then uploads nothing";
                    return Err(Error::from(StagingError::NoPins(id)).with_hint(hint));
                };
                [handoff.pins.index.sha256, handoff.pins.vectors.sha256]
            }
            _ => return Ok(facts.digests.clone()),
        };
        let pins =
            PINS.into_iter().zip(pair).map(|(name, digest)| (name.to_owned(), digest.to_string()));
        Ok(facts.digests.clone().into_iter().chain(pins).collect())
    }

    async fn perform(&self, operator: &Id, occasion: &str, facts: &Facts<'_>) -> Result<Digests> {
        let (indexes, publisher) = (self.indexes()?, publisher(facts)?);
        let commit = facts.inputs["queue_commit"].parse().about("the input `queue_commit`")?;
        let selector = Selector::QueueCommit(commit);
        let request = PinRequest {
            publisher: publisher.clone(),
            selector: Some(selector.clone()),
            digests: pins(facts)?,
            sizes: Default::default(),
            etags: Default::default(),
            staging_prefix: None,
        };
        let order = indexes.fleet.order(&publisher, &selector).await?;
        let advise = |error| naming_commands(error, &order);
        match (operator.as_str(), self.github) {
            (ADMIT, _) => indexes.fleet.check_sources(&order.ticket, &order.entry).await?,
            (STAGE, _) => {
                let BuildOutput { db, vectors } = BuildOutput::of(facts)?;
                let files = [db.locate(self.root)?, vectors.locate(self.root)?];
                let sealed =
                    [db, vectors].map(|BuiltFile { size, sha256, .. }| Measure { size, sha256 });
                indexes
                    .stage(&publisher, Some(selector), [&files[0], &files[1]], Some(sealed), false)
                    .await
                    .map_err(advise)?;
            }
            (PUBLISH, _) => indexes.make_public(&request).await.map_err(advise)?,
            (REQUEST, Some(github)) => {
                indexes.request(github, &request, occasion).await.map_err(advise)?
            }
            (SWAP, _) => indexes.advance(&order.id()).await?,
            (CLEANUP, _) => indexes.finish(&order.id()).await?,
            _ => unreachable!("the kernel performs only what is bound, and has its provider"),
        }
        Ok([(TICKET.to_owned(), order.ticket.ticket_id.to_string())].into())
    }
}
