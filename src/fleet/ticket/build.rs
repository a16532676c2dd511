//! Makes a ticket from git objects alone, so that the same commits always give the same bytes.

use std::collections::BTreeMap;

use super::{TicketError, sources::SourceFile};
use crate::{
    documents::{
        Commit, CorpusManifest, Document, Generation, PublisherId, Sha256, Ticket, TicketDraft,
        TicketEntry, TicketMode, Time,
    },
    error::{Context, Gate, Result, same},
    fleet::Fleet,
    services::Branch,
};

/// Whatever is left out is the head of its repository's main branch.
#[derive(Default)]
pub(crate) struct BuildRequest {
    /// Empty for every enabled publisher.
    pub(crate) publishers: Vec<PublisherId>,
    pub(crate) code_commit: Option<Commit>,
    pub(crate) articles_commit: Option<Commit>,
    pub(crate) corpus_commits: BTreeMap<PublisherId, Commit>,
    /// By default, the time of the newest of the commits.
    pub(crate) generated_at: Option<Time>,
}

impl Fleet {
    /// Gives only a ticket that passes G4.
    pub(crate) async fn build_ticket(&self, request: &BuildRequest) -> Result<Ticket> {
        for id in request.publishers.iter().chain(request.corpus_commits.keys()) {
            if !self.publisher(id)?.enabled {
                return Err(TicketError::Disabled(id.clone()).into());
            }
        }
        let ticket = self.draft_ticket(request).await.gate(Gate::Sources)?;
        for entry in &ticket.entries {
            self.check_sources(&ticket, entry).await?;
        }
        Ok(ticket)
    }

    async fn draft_ticket(&self, request: &BuildRequest) -> Result<Ticket> {
        let (code, articles) = (self.code().await?, self.main(&self.settings.articles).await?);
        let build_code_commit = choose(&code, "build commit", request.code_commit.as_ref())?;
        let articles_commit =
            choose(&articles, "articles commit", request.articles_commit.as_ref())?;
        let mut newest = code
            .commit_time(&build_code_commit)
            .await?
            .max(articles.commit_time(&articles_commit).await?);
        let file =
            SourceFile::read(&articles, &articles_commit, Generation::PATH, Generation::LIMIT)
                .await?;
        let generation: Generation = file.parse()?;
        let deriver_tree = match &self.settings.deriver_path {
            Some(path) => Some(code.tree_id(&build_code_commit, path).await?),
            None => None,
        };

        let mut entries = Vec::new();
        for publisher in self
            .enabled()
            .filter(|it| request.publishers.is_empty() || request.publishers.contains(&it.id))
        {
            let corpus = self.main(&publisher.corpus_repo).await?;
            let corpus_commit =
                choose(&corpus, "corpus commit", request.corpus_commits.get(&publisher.id))?;
            newest = newest.max(corpus.commit_time(&corpus_commit).await?);
            let derived = generation.entry(&publisher.id).about(&file.name)?;
            same("corpus_commit", &corpus_commit, &derived.corpus_commit)
                .and(same("deriver_tree_id", deriver_tree.as_ref().unwrap_or(&derived.deriver_tree_id), &derived.deriver_tree_id))
                .about(format!("{}, entry `{}`", file.name, publisher.id))
                .or_hint("the articles are stale; derive them again, or name the commits that they came from")?;
            let manifest = SourceFile::read(
                &corpus,
                &corpus_commit,
                CorpusManifest::PATH,
                CorpusManifest::LIMIT,
            )
            .await?;
            let manifest: CorpusManifest = manifest.parse()?;
            entries.push(TicketEntry {
                collection: publisher.id.clone(),
                corpus_repo: publisher.corpus_repo.clone(),
                corpus_commit,
                // The deriver's digest and not ours, so that G4 can say why the two differ.
                corpus_manifest_sha256: derived.corpus_manifest_sha256,
                ingester_code_commit: manifest.ingester_code_commit,
                deriver_code_commit: derived.deriver_code_commit.clone(),
                deriver_tree_id: derived.deriver_tree_id.clone(),
                profiles_sha256: derived.profiles_sha256,
                source_configuration_kind: manifest.source_configuration_kind,
                source_configuration_sha256: manifest.source_configuration_sha256,
            });
        }
        let draft = TicketDraft {
            schema: Default::default(),
            mode: TicketMode::Prebuilt,
            build_code_commit,
            articles_commit,
            articles_generation_sha256: Sha256::of(&file.bytes),
            entries,
            _stale_id: None,
            generated_at: None,
        };
        draft.seal(request.generated_at.unwrap_or(newest))
    }
}

fn choose(branch: &Branch, role: &str, named: Option<&Commit>) -> Result<Commit> {
    match named {
        Some(commit) => branch.require(role, commit).map(|()| commit.clone()),
        None => branch.tip().cloned(),
    }
}
