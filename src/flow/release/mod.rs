//! The handlers of `@lexops/release`: thin calls to the steps that the ordinary commands take.

mod catalog;
mod files;
mod index;

use async_trait::async_trait;
pub(super) use catalog::CATALOG;
pub(crate) use files::{FilesBuild, FilesOperators};
pub(crate) use index::{BuildOutput, IndexOperators};

use super::{
    catalog::{Digests, Facts, Handlers},
    predicate::Facets,
    values::Id,
};
use crate::{
    error::{Result, Status},
    services::ServiceError,
};

pub(crate) struct ReleaseOperators<'a> {
    pub(crate) index: IndexOperators<'a>,
    pub(crate) files: FilesOperators<'a>,
}

impl ReleaseOperators<'_> {
    /// A flow has the operators of one kind of release.
    fn of(&self, facts: &Facts) -> &dyn Handlers {
        let is_of_files = |name| facts.program.transition(&Id::known(name)).is_some();
        if catalog::OF_FILES.into_iter().any(is_of_files) { &self.files } else { &self.index }
    }
}

#[async_trait(?Send)]
impl Handlers for ReleaseOperators<'_> {
    async fn observe(&self, facts: &Facts<'_>) -> Result<Facets> {
        self.of(facts).observe(facts).await
    }

    async fn lacks(&self, capability: &Id, facts: &Facts<'_>) -> Result<Option<String>> {
        match self.of(facts).lacks(capability, facts).await {
            Err(error) if error.status() == Status::Usage || ServiceError::is_denial(&error) => {
                Ok(Some(error.to_string()))
            }
            probed => probed,
        }
    }

    fn digests(&self, operator: &Id, facts: &Facts<'_>) -> Result<Digests> {
        self.of(facts).digests(operator, facts)
    }

    async fn perform(&self, operator: &Id, occasion: &str, facts: &Facts<'_>) -> Result<Digests> {
        self.of(facts).perform(operator, occasion, facts).await
    }
}
