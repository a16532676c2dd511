//! `repair`.

use clap::Args;
use serde_json::json;

use super::{Output, Session};
use crate::{
    documents::{Repository, Tag},
    error::{Result, some_of},
    kinds::NamedRelease,
};

#[derive(Args)]
pub(super) struct Repair {
    /// The release
    tag: Tag,
    /// For a release of files; by default, `repository` in lexops.toml
    #[arg(long, value_name = "OWNER/REPO")]
    repo: Option<Repository>,
}

impl Repair {
    pub(super) async fn run(self, session: &Session) -> Result<Output> {
        let release = NamedRelease::resolve(session.project()?, &self.tag, self.repo.as_ref())?;
        let (tag, restored) = (self.tag, release.repair().await?);
        Ok(Output::new(json!({ "tag": tag, "restored": restored })).line(match &restored[..] {
            [] => format!("Verified {tag}. Every file is as it was published."),
            names => format!("Verified {tag}, and put back {}", some_of(names)),
        }))
    }
}
