//! G4: the ticket's commits are on `main`, and their files are the ones that it describes.

use super::TicketError;
use crate::{
    documents::{
        Commit, CorpusManifest, Document, Generation, Sha256, SourceKind, Ticket, TicketEntry,
    },
    error::{Context, Gate, Mismatch, Result, same, same_or_absent},
    fleet::Fleet,
    services::Branch,
};

pub(crate) const SCOPE_LIMIT: u64 = 4 << 20;

/// A file's bytes, and what to call it.
pub(crate) struct SourceFile {
    pub(crate) name: String,
    pub(crate) bytes: Vec<u8>,
}

impl SourceFile {
    pub(crate) async fn read(
        branch: &Branch,
        commit: &Commit,
        path: &str,
        limit: u64,
    ) -> Result<Self> {
        Ok(Self {
            name: branch.describe(commit, path),
            bytes: branch.read(commit, path, limit).await?,
        })
    }

    pub(crate) fn parse<T: Document>(&self) -> Result<T> {
        T::parse(&self.bytes).about(&self.name)
    }

    /// Line endings are the usual reason for a wrong digest, so that case is named.
    fn require_digest(&self, expected: &Sha256) -> Result<()> {
        let found = Sha256::of(&self.bytes);
        if found == *expected {
            return Ok(());
        }
        let lf = String::from_utf8_lossy(&self.bytes).replace("\r\n", "\n");
        let crlf = lf.replace('\n', "\r\n");
        // Lex's ingester writes CRLF between lines and one LF at the end.
        let mixed = crlf.strip_suffix("\r\n").map(|body| format!("{body}\n")).unwrap_or_default();
        for (copy, committed, hashed) in
            [(lf, "CRLF", "LF"), (crlf, "LF", "CRLF"), (mixed, "LF", "CRLF")]
        {
            if Sha256::of(copy.as_bytes()) == *expected {
                return Err(TicketError::LineEndings {
                    file: self.name.clone(),
                    committed,
                    hashed,
                    expected: *expected,
                    found,
                }
                .into());
            }
        }
        Err(Mismatch::new("sha256", expected, found)).about(&self.name)
    }
}

impl Fleet {
    pub(crate) async fn check_sources(&self, ticket: &Ticket, entry: &TicketEntry) -> Result<()> {
        self.read_and_check(ticket, entry)
            .await
            .or_hint("derive again from the committed sources, then queue a new ticket with `lexops ticket build --queue`")
            .gate(Gate::Sources)
    }

    async fn read_and_check(&self, ticket: &Ticket, entry: &TicketEntry) -> Result<()> {
        let code = self.code().await?;
        code.require("build commit", &ticket.build_code_commit)?;
        if let Some(guard) = &self.settings.runtime_guard {
            code.require("runtime guard", guard)
                .or_hint("check `index.runtime_guard` in lexops.toml")?;
        }
        let corpus = self.main(&entry.corpus_repo).await?;
        corpus.require("corpus commit", &entry.corpus_commit)?;
        let articles = self.main(&self.settings.articles).await?;
        articles.require("articles commit", &ticket.articles_commit)?;

        let manifest = SourceFile::read(
            &corpus,
            &entry.corpus_commit,
            CorpusManifest::PATH,
            CorpusManifest::LIMIT,
        );
        check_corpus_manifest(entry, &manifest.await?)?;
        let generation = SourceFile::read(
            &articles,
            &ticket.articles_commit,
            Generation::PATH,
            Generation::LIMIT,
        );
        check_generation(ticket, entry, &generation.await?)?;
        let scope = match self.settings.scopes.get(&entry.collection) {
            Some(path) => {
                Some(SourceFile::read(&code, &ticket.build_code_commit, path, SCOPE_LIMIT).await?)
            }
            None => None,
        };
        check_scope(entry, scope.as_ref())
    }
}

pub(crate) fn check_corpus_manifest(entry: &TicketEntry, file: &SourceFile) -> Result<()> {
    file.require_digest(&entry.corpus_manifest_sha256)?;
    let manifest: CorpusManifest = file.parse()?;
    let agrees = || {
        same("publisher.id", &entry.collection, &manifest.publisher.id)?;
        same("ingester_code_commit", &entry.ingester_code_commit, &manifest.ingester_code_commit)?;
        same(
            "source_configuration_kind",
            &entry.source_configuration_kind,
            &manifest.source_configuration_kind,
        )?;
        let (expected, found) =
            (&entry.source_configuration_sha256, &manifest.source_configuration_sha256);
        same_or_absent("source_configuration_sha256", expected.as_ref(), found.as_ref())
    };
    agrees().about(&file.name)
}

pub(crate) fn check_generation(
    ticket: &Ticket,
    entry: &TicketEntry,
    file: &SourceFile,
) -> Result<()> {
    file.require_digest(&ticket.articles_generation_sha256)?;
    let generation: Generation = file.parse()?;
    let found = generation.entry(&entry.collection).about(&file.name)?;
    let agrees = || {
        same("corpus_repository", entry.corpus_repo.name(), &found.corpus_repository)?;
        same("corpus_commit", &entry.corpus_commit, &found.corpus_commit)?;
        same(
            "corpus_manifest_sha256",
            &entry.corpus_manifest_sha256,
            &found.corpus_manifest_sha256,
        )?;
        same("ingester_code_commit", &entry.ingester_code_commit, &found.ingester_code_commit)?;
        same("deriver_code_commit", &entry.deriver_code_commit, &found.deriver_code_commit)?;
        same("deriver_tree_id", &entry.deriver_tree_id, &found.deriver_tree_id)?;
        same("profiles_sha256", &entry.profiles_sha256, &found.profiles_sha256)
    };
    agrees().about(format!("{}, entry `{}`", file.name, entry.collection))
}

pub(crate) fn check_scope(entry: &TicketEntry, file: Option<&SourceFile>) -> Result<()> {
    let configured =
        if file.is_some() { SourceKind::EngineeringScope } else { SourceKind::CodeOnly };
    same("the ticket's source_configuration_kind", &configured, &entry.source_configuration_kind)
        .or_hint(format!("check `publishers.{}.scope` in lexops.toml", entry.collection))?;
    file.zip(entry.source_configuration_sha256)
        .map_or(Ok(()), |(file, digest)| file.require_digest(&digest))
}
