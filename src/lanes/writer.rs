//! Every write to GitHub, as an effect.

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::Lanes;
use crate::{
    documents::Repository,
    effects::Effect,
    error::Result,
    services::issues::{Change, Login, Tracker},
};

/// A change that a rule has decided on.
#[derive(Serialize)]
pub(crate) struct Step {
    #[serde(flatten)]
    pub(crate) change: Change,
    pub(crate) why: String,
}

impl Step {
    pub(super) fn new(change: Change, why: &str) -> Self {
        Self { change, why: why.to_owned() }
    }
}

impl Lanes<'_> {
    /// Makes a change through `tracker`, whose token is `author`'s. Gives the number that it is about.
    pub(super) async fn write(
        &self,
        tracker: &Tracker,
        author: &Login,
        change: &Change,
    ) -> Result<u32> {
        let input = Input { repository: tracker.repository.clone(), change: change.clone() };
        let job = self.effects.job(format!("lanes/{}", tracker.repository));
        let made =
            job.ensure(&change.number().to_string(), &Write { tracker, author }, &input).await;
        made.map(|it| it.number)
    }

    /// Gives those that it had to make.
    pub(crate) async fn create_labels(&self) -> Result<Vec<String>> {
        let (access, existing, mut made) =
            (self.tracker.access().await?, self.tracker.labels().await?, Vec::new());
        for (label, color, description) in self.settings.labels.missing(self.settings, existing) {
            let change =
                Change::CreateLabel { label: label.clone(), color: color.to_owned(), description };
            self.write(&self.tracker, &access.viewer, &change).await?;
            made.push(label);
        }
        Ok(made)
    }
}

struct Write<'a> {
    tracker: &'a Tracker,
    author: &'a Login,
}

#[derive(Serialize, Deserialize)]
struct Input {
    repository: Repository,
    change: Change,
}

#[derive(Serialize, Deserialize)]
struct Written {
    number: u32,
}

#[async_trait]
impl Effect for Write<'_> {
    const ID: &'static str = "github.tracker.v1";
    type Input = Input;
    type Receipt = Written;

    async fn lookup(&self, input: &Input) -> Result<Option<Written>> {
        Ok(self.tracker.find(&input.change, self.author).await?.map(|number| Written { number }))
    }

    async fn perform(&self, input: &Input) -> Result<Written> {
        self.tracker.make(&input.change).await.map(|number| Written { number })
    }

    fn describe(&self, input: &Input) -> String {
        input.change.to_string()
    }
}
