//! The example's git repositories. Commit times are fixed, so every example has the same ticket.

use std::path::Path;

use super::{
    articles::{self, Inputs, Listing, VERSION_FILE},
    corpus, model,
};
use crate::{
    config::{Project, Runtime},
    documents::{
        Catalog, Commit, CorpusManifest, Document, Generation, PublisherId, Repository, Sha256,
        Time,
    },
    error::Result,
    fleet::ticket::sources::SCOPE_LIMIT,
    services::{
        Branch, Git, Need, Retry,
        git::{self, Pushable},
    },
    system::disk,
};

const MAIN: &str = "main";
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
    let manifest = corpus::manifest(id, works, code_commit, scope);
    let (slug, source) = publish_act(&project.root, id, works)?;
    let files = vec![
        (CorpusManifest::PATH.to_owned(), manifest.clone()),
        (format!("works/{slug}.txt"), source.clone().into()),
    ];
    let corpus_commit = add(&corpus, &files, &format!("Ingest {slug}")).await?;

    let articles = open(&fleet.git, &fleet.settings.articles).await?;
    let mut generation: Generation = read(&articles, Generation::PATH).await?.unwrap_or_default();
    let inputs = Inputs {
        publisher: id.clone(),
        corpus_name: publisher.corpus_repo.name().to_owned(),
        corpus_commit: corpus_commit.clone(),
        code_commit: code_commit.clone(),
        deriver_tree_id: code.tree_id(code_commit, "deriver").await?,
    };
    generation.publishers.insert(id.clone(), inputs.entry(&manifest)?);
    let version = articles::version(id, &slug, &source);
    let mut catalog: Listing = read(&articles, Catalog::PATH).await?.unwrap_or_default();
    catalog.add(Document::parse(&version)?);
    let files = vec![
        (Generation::PATH.to_owned(), generation.to_bytes()),
        (Catalog::PATH.to_owned(), catalog.to_bytes()),
        (format!("{id}/works/{slug}/{VERSION_FILE}"), version),
    ];
    add(&articles, &files, &format!("Derive {slug} of {id}")).await?;
    fleet.forget().await;
    Ok(corpus_commit)
}

/// Puts an act in the folder that stands for the publisher. Gives its name and text.
pub(super) fn publish_act(root: &Path, id: &PublisherId, number: u64) -> Result<(String, String)> {
    let slug = format!("act-{number}");
    let act: String =
        ARTICLES.iter().map(|(heading, text)| format!("{heading}: {text}\n")).collect();
    disk::write(&root.join(format!("publishers/{id}/{slug}.txt")), act.as_bytes())?;
    Ok((slug, act))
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
