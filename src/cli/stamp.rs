//! `stamp verify`, with the flags of Lex's `verify stamp`.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use serde_json::json;

use super::{Output, Session};
use crate::{
    documents::{Commit, CorpusManifest, Document, Generation, PublisherId, Sha256},
    error::{Context, Result},
    fleet::stamp::{self, Expected},
    system::disk,
};

#[derive(Subcommand)]
pub(super) enum Command {
    /// Check an index's structure, signature, content digest and provenance
    Verify(Verify),
}

#[derive(Args)]
pub(super) struct Verify {
    /// The index
    #[arg(long, value_name = "FILE")]
    db: PathBuf,
    /// The corpus's manifest.json, as committed
    #[arg(long, value_name = "FILE")]
    corpus_manifest: Option<PathBuf>,
    /// The articles' generation.json, as committed
    #[arg(long, value_name = "FILE")]
    articles_generation: Option<PathBuf>,
    /// Require that the index is this publisher's
    #[arg(long, value_name = "ID")]
    expected_collection: Option<PublisherId>,
    /// Require that it was built from this commit of the corpus
    #[arg(long, value_name = "SHA")]
    expected_corpus_commit: Option<Commit>,
    /// Require that it was built by this commit of the application
    #[arg(long, value_name = "SHA")]
    expected_code_commit: Option<Commit>,
    /// Require that it was built from this commit of the articles. With this or --articles-generation, every other source must be given too
    #[arg(long, value_name = "SHA")]
    expected_articles_commit: Option<Commit>,
    /// Require that the corpus's manifest had this digest
    #[arg(long, value_name = "HEX", help_heading = "Instead of the two files")]
    expected_corpus_manifest_sha256: Option<Sha256>,
    /// Require that the corpus was ingested by this commit
    #[arg(long, value_name = "SHA", help_heading = "Instead of the two files")]
    expected_ingester_code_commit: Option<Commit>,
    /// Require that the articles were derived by this commit
    #[arg(long, value_name = "SHA", help_heading = "Instead of the two files")]
    expected_deriver_code_commit: Option<Commit>,
    /// Require that the deriver's folder had this git tree id
    #[arg(long, value_name = "SHA", help_heading = "Instead of the two files")]
    expected_deriver_tree_id: Option<Commit>,
    /// Require that the articles' generation had this digest
    #[arg(long, value_name = "HEX", help_heading = "Instead of the two files")]
    expected_generation_sha256: Option<Sha256>,
    /// Require that the deriver's profiles had this digest
    #[arg(long, value_name = "HEX", help_heading = "Instead of the two files")]
    expected_profiles_sha256: Option<Sha256>,
}

impl Command {
    pub(super) async fn run(self, session: &Session) -> Result<Output> {
        let Self::Verify(verify) = self;
        let expected = verify.expected()?;
        let checked: Vec<_> = expected.rows().map(|(key, _)| key).collect();
        let stamp =
            session.offline(move |reporter| stamp::verify(&verify.db, &expected, reporter)).await?;
        let value = |key| stamp.get(key).unwrap_or("none");
        Ok(Output::new(json!({ "collection": stamp.get("collection"), "content_digest": stamp.get("content_digest"), "checked": checked, "stamp": stamp }))
            .line(format_args!("stamp valid: collection={} content_digest={}", value("collection"), value("content_digest")))
            .lines(checked.is_empty().then_some("Its provenance was not checked, because nothing was expected of it.")))
    }
}

impl Verify {
    fn expected(&self) -> Result<Expected> {
        fn text(value: &Option<impl ToString>) -> Option<String> {
            value.as_ref().map(ToString::to_string)
        }
        let mut expected = Expected::default();
        for (key, value) in [
            ("collection", text(&self.expected_collection)),
            ("corpus_commit", text(&self.expected_corpus_commit)),
            ("code_commit", text(&self.expected_code_commit)),
            ("articles_commit", text(&self.expected_articles_commit)),
            ("corpus_manifest_sha256", text(&self.expected_corpus_manifest_sha256)),
            ("ingester_code_commit", text(&self.expected_ingester_code_commit)),
            ("deriver_code_commit", text(&self.expected_deriver_code_commit)),
            ("deriver_tree_id", text(&self.expected_deriver_tree_id)),
            ("generation_sha256", text(&self.expected_generation_sha256)),
            ("profiles_sha256", text(&self.expected_profiles_sha256)),
        ] {
            value.map_or(Ok(()), |value| expected.add(key, value, "its flag"))?;
        }
        if let Some(path) = &self.corpus_manifest {
            expected
                .add_corpus_manifest(&disk::read(path, CorpusManifest::LIMIT)?)
                .about(path.display())?;
        }
        if let Some(path) = &self.articles_generation {
            expected.add_generation(&disk::read(path, Generation::LIMIT)?).about(path.display())?;
        }
        if self.expected_articles_commit.is_some() || self.articles_generation.is_some() {
            expected.require_complete()?;
        }
        Ok(expected)
    }
}
