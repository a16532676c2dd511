//! The example fleet, and the toy search application that stands where a real one would.

mod articles;
mod benchmark;
mod corpus;
mod index;
mod model;
mod sources;

use std::path::{Path, PathBuf};

pub(crate) use articles::{DeriveRequest, catalog, derive};
pub(crate) use benchmark::{BenchmarkRequest, benchmark};
pub(crate) use corpus::{IngestRequest, ingest, verify};
pub(crate) use index::{IndexRequest, build_index};
pub(crate) use model::Model;
use serde::Serialize;
use serde_json::json;
pub(crate) use sources::amend;

use super::SetupError;
use crate::{
    config::{Project, Runtime},
    documents::{Commit, PublisherId, Sha256, json::pretty},
    error::Result,
    fleet::ticket::{BuildRequest, Selector},
    system::disk,
};

pub(crate) const PUBLISHERS: [&str; 2] = ["alpha", "beta"];

#[derive(Clone, Copy, Default)]
pub(crate) struct ExampleOptions {
    /// Pads each index to about this size.
    pub(crate) index_mib: u32,
    /// Adds a benchmark case that no index can answer.
    pub(crate) quarantine: bool,
}

#[derive(Serialize)]
pub(crate) struct Example {
    pub(crate) directory: PathBuf,
    pub(crate) publishers: [&'static str; 2],
    pub(crate) ticket_id: Sha256,
    pub(crate) queue_commit: Commit,
}

/// Makes a fleet with a queued ticket, and builds each publisher's index from that ticket.
pub(crate) async fn create(
    root: &Path,
    options: ExampleOptions,
    runtime: &Runtime,
) -> Result<Example> {
    fs_err::create_dir_all(root)?;
    if fs_err::read_dir(root)?.next().is_some() {
        return Err(SetupError::NotEmpty(root.display().to_string()).into());
    }
    let root = std::path::absolute(root)?;
    let entry =
        |id| json!({ "id": id, "corpus_repo": format!("example/corpus-{id}"), "enabled": true });
    disk::write(
        &root.join("publishers.json"),
        &pretty(&json!({ "publishers": PUBLISHERS.map(entry) })),
    )?;
    disk::write(&root.join("benchmark-cases.json"), &benchmark::cases(options.quarantine))?;
    super::flows::init(&root, super::flows::OF_INDEX)?;
    let guard = sources::create_code(&root, runtime).await?;
    super::write_project(
        &root,
        &include_str!("../../../../manifests/example/lexops.toml")
            .replace("@runtime_guard@", guard.as_str()),
    )?;

    let quiet = Runtime {
        reporter: std::sync::Arc::new(crate::system::progress::Silent),
        ..runtime.clone()
    };
    let project = Project::find(&root, &quiet)?;
    let fleet = project.fleet()?;
    let publishers: Vec<PublisherId> =
        fleet.enabled().map(|publisher| publisher.id.clone()).collect();
    for publisher in &publishers {
        amend(&project, publisher).await?;
        // The first night has something to ingest.
        sources::publish_act(&root, publisher, 2)?;
    }
    let queued = fleet
        .queue(fleet.build_ticket(&BuildRequest::default()).await?, true, &project.effects)
        .await?;

    for publisher in publishers {
        runtime.reporter.step(&format!("building the index of {publisher}"));
        let folder = crate::system::disk::Scratch::temporary()?;
        let order = fleet.order(&publisher, &Selector::Newest).await?;
        let names = order.id().names();
        project.indexes()?.checkout(order, folder.path()).await?;
        let request = IndexRequest {
            publisher,
            ticket: folder.path().join("ticket.json"),
            articles: folder.path().join("articles"),
            model_dir: folder.path().join("model"),
            index: root.join("build").join(names.index.as_str()),
            vectors: root.join("build").join(names.vectors.as_str()),
            index_mib: options.index_mib,
        };
        disk::blocking(move || build_index(&request)).await?;
    }
    Ok(Example {
        directory: root,
        publishers: PUBLISHERS,
        ticket_id: queued.ticket.ticket_id,
        queue_commit: queued.queue_commit,
    })
}
