//! The settings of the nightly run and the migration.

use super::{ConfigError, Project, variable};
use crate::{
    documents::lex::night::{Record, Stage},
    error::Result,
    fleet::{
        night::{DatasetPolicy, Nightly, PublisherHooks},
        ticket::TICKET_PATH,
    },
};

impl Project {
    /// Whether a night releases the articles as a dataset.
    pub(crate) fn releases_datasets(&self) -> bool {
        self.file.nightly.as_ref().is_some_and(|it| !matches!(it.dataset, DatasetPolicy::Never))
    }
    pub(crate) fn nightly(&self) -> Result<Nightly<'_>> {
        let fleet = self.fleet()?;
        let mut settings =
            self.file.nightly.clone().ok_or(ConfigError::Missing("a [nightly] section"))?;
        if let Some(text) = variable("MAX_INDEX_AGE_DAYS") {
            let problem = format!("MAX_INDEX_AGE_DAYS is {text:?}, not a whole number of days");
            settings.max_index_age_days =
                text.parse().map_err(|_| ConfigError::Invalid(problem))?;
        }
        if variable("INDEX_BUILD_MODE").is_some_and(|mode| mode != "prebuilt") {
            let problem = "INDEX_BUILD_MODE can only be `prebuilt`: a night stops at the ticket";
            return Err(ConfigError::Invalid(problem.to_owned()).into());
        }
        if fleet.enabled().next().is_none() {
            return Err(
                ConfigError::Invalid("the registry has no enabled publisher".to_owned()).into()
            );
        }
        let is_taken =
            |id: &_| Stage::ALL.map(Stage::id).contains(id) || Record::path(id) == TICKET_PATH;
        if let Some(publisher) = fleet.enabled().find(|publisher| is_taken(&publisher.id)) {
            let path = Record::path(&publisher.id);
            let problem = format!(
                "no publisher can be named `{}`, since {path} has another use",
                publisher.id
            );
            return Err(ConfigError::Invalid(problem).into());
        }

        let publishers = self.file.publishers.iter().map(|(id, section)| {
            let own = PublisherHooks {
                ingest_arguments: section.ingest_arguments.clone(),
                spot_check_work: section.spot_check_work.clone(),
            };
            (id.clone(), own)
        });
        let is_on_github = self.releases_on_github() || fleet.git.hosted_on().is_some();
        Ok(Nightly {
            fleet,
            settings,
            migration: self.file.migration.as_ref(),
            publishers: publishers.collect(),
            hooks: self.hook_runner(),
            datasets: self.datasets()?,
            github: is_on_github.then_some(&*self.github),
            run_url: super::github::builder(is_on_github).run,
            seat_file: self.root.join(".lexops/state/nightly.lock"),
        })
    }
}
