//! The example's git repositories. Commit times are fixed, so every example has the same ticket.

use std::path::Path;

use serde_json::json;

use super::model;
use crate::{
    config::Project,
    config::Runtime,
    documents::{
        Commit, CorpusManifest, Document, Generation, GenerationEntry, PublisherId, Repository,
        Sha256, SourceKind, Time, json::pretty,
    },
    error::Result,
    services::git::{self, Branch, Git, Need},
    services::retry::Retry,
    ticket::sources::SCOPE_LIMIT,
};

const MAIN: &str = "main";
const PROFILE: &str = "plain-text/1";
const FIRST_DAY: &str = "2026-01-01T00:00:00Z";

/// The articles of every invented act: heading and text.
const ARTICLES: [(&str, &str); 4] = [
    ("Lighthouses", "Every lighthouse shall be lit from dusk until dawn."),
    ("Bees", "A swarm of bees belongs to whoever follows it without losing sight of it."),
    ("Libraries", "A borrowed book shall be returned within thirty days."),
    ("Bridges", "No toll is due from a person who crosses a bridge on foot."),
];

type Files = Vec<(String, Vec<u8>)>;

/// Makes the code and ops repositories and the model's host. Gives the code's commit.
pub(super) async fn create_code(root: &Path, runtime: &Runtime) -> Result<Commit> {
    let retry = Retry::never(runtime.clock.clone());
    let git =
        Git { url: "repos/{name}.git".to_owned(), base: root.to_owned(), github: None, retry };
    let file = |path: &str, text: &str| (path.to_owned(), text.as_bytes().to_vec());
    let code = vec![
        file("deriver/README.md", "Splits each act into its articles.\n"),
        file("scopes/beta-scope.json", "{\n  \"acts\": \"all\"\n}\n"),
        ("model/model-manifest.json".to_owned(), model::host(&root.join("models"))?),
    ];
    let ops = vec![file("README.md", "Tickets are on the branch fleet-status.\n")];
    add(&open(&git, &"example/ops".parse()?).await?, &ops, "Start the ops repository").await?;
    add(
        &open(&git, &"example/app".parse()?).await?,
        &code,
        "Add the deriver, the scope and the model",
    )
    .await
}

/// Does a night's work for one publisher: ingests one more act, and derives its articles.
pub(crate) async fn amend(project: &Project, id: &PublisherId) -> Result<Commit> {
    let fleet = project.fleet()?;
    let (publisher, code) = (fleet.publisher(id)?, fleet.code().await?);
    let code_commit = code.tip()?;
    let scope = match fleet.settings.scopes.get(id) {
        Some(path) => Some(Sha256::of(&code.read(code_commit, path, SCOPE_LIMIT).await?)),
        None => None,
    };

    let corpus = open(&fleet.git, &publisher.corpus_repo).await?;
    let works = 1 + read::<CorpusManifest>(&corpus, CorpusManifest::PATH)
        .await?
        .map_or(0, |manifest| manifest.works);
    let manifest = pretty(&json!({
        "schema": "lex-corpus/4",
        "publisher": { "id": id },
        "works": works,
        "versions": works,
        "ingester_code_commit": code_commit,
        "source_configuration_kind": if scope.is_some() { SourceKind::EngineeringScope } else { SourceKind::CodeOnly },
        "source_configuration_sha256": scope,
    }));
    let slug = format!("act-{works}");
    let source: String =
        ARTICLES.iter().map(|(heading, text)| format!("{heading}: {text}\n")).collect();
    let files = vec![
        (CorpusManifest::PATH.to_owned(), manifest.clone()),
        (format!("works/{slug}.txt"), source.clone().into()),
    ];
    let corpus_commit = add(&corpus, &files, &format!("Ingest {slug}")).await?;

    let articles = open(&fleet.git, &fleet.settings.articles).await?;
    let mut generation: Generation = read(&articles, Generation::PATH).await?.unwrap_or_default();
    let profiles = vec![PROFILE.to_owned()];
    let entry = GenerationEntry {
        collection: id.clone(),
        corpus_repository: publisher.corpus_repo.name().to_owned(),
        corpus_commit: corpus_commit.clone(),
        corpus_manifest_sha256: Sha256::of(&manifest),
        ingester_code_commit: code_commit.clone(),
        deriver_code_commit: code_commit.clone(),
        deriver_tree_id: code.tree_id(code_commit, "deriver").await?,
        profiles_sha256: GenerationEntry::digest_profiles(&profiles),
        profiles,
        other: Default::default(),
    };
    generation.publishers.insert(id.clone(), entry);
    let version =
        (format!("{id}/works/{slug}/versions/2026-01-01/en.json"), derive(id, &slug, &source));
    add(
        &articles,
        &vec![(Generation::PATH.to_owned(), generation.to_bytes()), version],
        &format!("Derive {slug} of {id}"),
    )
    .await?;
    fleet.forget().await;
    Ok(corpus_commit)
}

fn derive(id: &PublisherId, slug: &str, source: &str) -> Vec<u8> {
    let provision = |(number, (heading, text)): (usize, (&str, &str))| {
        json!({
            "provision_id": format!("{id}:{slug}#art_{number}"),
            "anchor": format!("art_{number}"),
            "type": "article",
            "num": number.to_string(),
            "heading": heading,
            "text_md": text,
            "text_sha256": Sha256::of(text.as_bytes()),
        })
    };
    let provisions: Vec<_> =
        (1..).zip(source.lines().filter_map(|line| line.split_once(": "))).map(provision).collect();
    pretty(&json!({
        "lex_id": format!("{id}:{slug}"),
        "language": "en",
        "valid_from": "2026-01-01",
        "title": format!("An invented act ({slug})"),
        "derived_from": { "sha256": Sha256::of(source.as_bytes()) },
        "generator": { "profile": PROFILE },
        "provisions": provisions,
    }))
}

/// A private copy of a repository's main branch. The repository is made if it is not there.
async fn open(git: &Git, repository: &Repository) -> Result<Branch> {
    let path = git.base.join(format!("repos/{}.git", repository.name()));
    if !path.try_exists()? {
        git::init_bare(&path, MAIN).await?;
    }
    git.branch(repository, MAIN, Need::Writing).await
}

async fn read<T: Document>(branch: &Branch, path: &str) -> Result<Option<T>> {
    let Ok(tip) = branch.tip() else { return Ok(None) };
    T::parse(&branch.read(tip, path, T::LIMIT).await?).map(Some)
}

/// Commits a day after the tip, and pushes.
async fn add(branch: &Branch, files: &Files, message: &str) -> Result<Commit> {
    let time = match branch.tip() {
        Ok(tip) => {
            let seconds = branch.commit_time(tip).await?.unix_seconds() + 86_400;
            Time::floor(jiff::Timestamp::from_second(seconds).unwrap_or(jiff::Timestamp::MAX))
        }
        Err(_) => FIRST_DAY.parse()?,
    };
    let commit = branch.commit(files, message, time).await?;
    branch.push(&commit).await.map(|()| commit)
}
