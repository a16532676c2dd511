//! The `catalog.json` at the root of the articles repository, as far as the KPIs count it.

use serde::Deserialize;

use super::night::ArticleCounts;
use crate::{
    documents::{Document, Numbers, json},
    error::Result,
};

#[derive(Default, Deserialize)]
pub(crate) struct Catalog {
    works: Vec<Work>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Work {
    derived_versions: u32,
    anchors: u32,
}

impl Catalog {
    pub(crate) const PATH: &str = "catalog.json";

    pub(crate) fn counts(&self) -> ArticleCounts {
        let sum = |count: fn(&Work) -> u32| self.works.iter().map(count).map(u64::from).sum();
        ArticleCounts {
            works: self.works.len() as u64,
            derived_versions: sum(|work| work.derived_versions),
            anchors: sum(|work| work.anchors),
        }
    }
}

impl Document for Catalog {
    const NAME: &str = "catalog";
    const SCHEMAS: &[&str] = &[];
    const LIMIT: u64 = 64 << 20;

    /// It has an object for every work, and so more of them than any other document may have.
    fn parse(bytes: &[u8]) -> Result<Self> {
        Ok(json::typed(Self::NAME, json::value(bytes, Numbers::Any)?)?)
    }
}
