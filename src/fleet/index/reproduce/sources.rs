//! The public branches that an index release was made from, read with no configuration.

use crate::{
    documents::{
        AssetName, Commit, CorpusManifest, Document, Generation, Measure, ModelManifest, Receipt,
        Ticket,
        lex::{Origin, Origins},
    },
    error::{Context, Result},
    fleet::{
        FleetError,
        index::CODE_FILE_LIMIT,
        ticket::{
            Order, TICKET_PATH, entry_of,
            sources::{SourceFile, check_corpus_manifest, check_generation},
        },
    },
    services::{Branch, Git, Need},
    transaction::AttestedRelease,
};

/// How many files of one name are read in search of a companion.
const MAX_NAMESAKES: usize = 32;

pub(crate) struct SourceBranches {
    pub(crate) git: Git,
    /// What the reviewer knows. It goes before what a release's notes say.
    pub(crate) origins: Origins,
}

impl SourceBranches {
    pub(crate) fn of(&self, release: &AttestedRelease) -> Self {
        let origins = self.origins.clone().or(Origins::from_notes(&release.release.notes));
        Self { git: self.git.clone(), origins }
    }

    async fn open(&self, origin: &Origin) -> Result<Branch> {
        self.git.branch(&origin.repository, origin.branch.as_str(), Need::Commits).await
    }

    pub(crate) async fn tickets(&self) -> Result<Branch> {
        let unknown = FleetError::NoOrigin { what: "ticket", flag: "--ops-repo" };
        self.open(self.origins.tickets.as_ref().ok_or(unknown)?).await
    }

    pub(super) async fn code(&self) -> Result<Branch> {
        let unknown = FleetError::NoOrigin { what: "code", flag: "--code-repo" };
        self.open(self.origins.code.as_ref().ok_or(unknown)?).await
    }

    /// A fleet's main branches all have one name.
    pub(crate) async fn corpus(&self, receipt: &Receipt) -> Result<Branch> {
        let name = self.origins.code.as_ref().map_or(Origin::MAIN_BRANCH, |it| it.branch.as_str());
        self.git.branch(&receipt.release_repository, name, Need::Commits).await
    }

    /// G3.
    pub(super) async fn order(&self, receipt: &Receipt) -> Result<Order> {
        let (status, commit) = (self.tickets().await?, &receipt.queue_commit);
        status.require("queue commit", commit)?;
        let file = SourceFile::read(&status, commit, TICKET_PATH, Ticket::LIMIT).await?;
        let ticket: Ticket = file.parse()?;
        let entry = entry_of(&ticket, &receipt.publisher).about(&file.name)?.clone();
        Ok(Order { ticket, entry, queue_commit: commit.clone() })
    }

    /// G4, for the corpus.
    pub(super) async fn check_corpus(&self, order: &Order, receipt: &Receipt) -> Result<String> {
        let (corpus, commit) = (self.corpus(receipt).await?, &order.entry.corpus_commit);
        corpus.require("corpus commit", commit)?;
        let file = SourceFile::read(&corpus, commit, CorpusManifest::PATH, CorpusManifest::LIMIT);
        check_corpus_manifest(&order.entry, &file.await?)?;
        Ok(format!("{commit:.12} is on {corpus}, with the ticket's manifest"))
    }

    /// G4, for the articles.
    pub(super) async fn check_articles(&self, order: &Order) -> Result<String> {
        let unknown = FleetError::NoOrigin { what: "articles", flag: "--articles-repo" };
        let articles = self.open(self.origins.articles.as_ref().ok_or(unknown)?).await?;
        let commit = &order.ticket.articles_commit;
        articles.require("articles commit", commit)?;
        let file = SourceFile::read(&articles, commit, Generation::PATH, Generation::LIMIT);
        check_generation(&order.ticket, &order.entry, &file.await?)?;
        Ok(format!("{commit:.12} is on {articles}, with the ticket's generation"))
    }
}

/// What the build commit says that the `published` companions must be: the file of that name, or
/// the digest that a model manifest among them pins. One with no such origin is left out.
pub(super) async fn companions(
    code: &Branch,
    commit: &Commit,
    published: &[(AssetName, Measure)],
) -> Result<Vec<(AssetName, Measure)>> {
    let paths = code.paths(commit).await?;
    let (mut committed, mut pins) = (Vec::new(), Vec::new());
    for (name, measure) in published {
        let Some(bytes) = namesake(code, commit, &paths, name, measure).await? else { continue };
        committed.push((name.clone(), Measure::of(&bytes)));
        pins.extend(ModelManifest::parse(&bytes).into_iter().flat_map(|model| model.files));
    }
    // A model manifest pins no size.
    let position = |name: &AssetName| published.iter().position(|(listed, _)| listed == name);
    committed.retain(|(name, _)| !pins.iter().any(|(pinned, _)| pinned == name));
    committed.extend(pins.into_iter().map(|(name, sha256)| {
        let size = position(&name).map_or(0, |at| published[at].1.size);
        (name, Measure { size, sha256 })
    }));
    committed.sort_by_key(|(name, _)| position(name).unwrap_or(usize::MAX));
    Ok(committed)
}

/// Of the committed files with this name, the one that was published, or else the first.
async fn namesake(
    code: &Branch,
    commit: &Commit,
    paths: &[String],
    name: &AssetName,
    published: &Measure,
) -> Result<Option<Vec<u8>>> {
    let mut first = None;
    let namesakes = paths.iter().filter(|path| path.rsplit('/').next() == Some(name.as_str()));
    for path in namesakes.take(MAX_NAMESAKES) {
        match code.read(commit, path, CODE_FILE_LIMIT).await {
            Ok(bytes) if Measure::of(&bytes) == *published => return Ok(Some(bytes)),
            Ok(bytes) => first = first.or(Some(bytes)),
            // It is a link, or too large to be a companion.
            Err(error) if error.is_refusal() => {}
            Err(error) => return Err(error),
        }
    }
    Ok(first)
}
