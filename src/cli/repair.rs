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
    /// The release's repository [default: the one in lexops.toml]
    #[arg(long, value_name = "OWNER/REPO")]
    repo: Option<Repository>,
}

impl Repair {
    pub(super) async fn run(self, session: &Session) -> Result<Output> {
        let project = session.project()?;
        let tag = project.whole_tag(self.tag).await?;
        let restored = NamedRelease::resolve(project, &tag, self.repo.as_ref())?.repair().await?;
        Ok(Output::new(json!({ "tag": tag, "restored": restored })).line(match &restored[..] {
            [] => format!("Verified {tag}. Every file is as it was published."),
            names => format!("Verified {tag}, and put back {}", some_of(names)),
        }))
    }
}
