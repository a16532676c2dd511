//! `publishers.json`: the fleet.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    documents::{Document, DocumentError, PublisherId, Repository, first_repeat},
    error::Result,
};

/// The publishers of a fleet, in the order in which they are handled.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Registry {
    /// Each publisher once.
    pub publishers: Vec<Publisher>,
}

/// One source of documents, with a corpus and an index of its own.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Publisher {
    /// Its id, which is also its collection.
    pub id: PublisherId,
    /// Where its corpus, and its releases, live.
    pub corpus_repo: Repository,
    /// Whether it may be ticketed and published.
    pub enabled: bool,
}

impl Document for Registry {
    const NAME: &str = "publisher registry";
    const SCHEMAS: &[&str] = &[];
    const EDITED: bool = true;

    fn validate(&self) -> Result<()> {
        match first_repeat(self.publishers.iter().map(|publisher| &publisher.id)) {
            Some(id) => {
                Err(DocumentError::invalid("publishers", format!("lists `{id}` twice")).into())
            }
            None => Ok(()),
        }
    }
}
