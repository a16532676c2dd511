//! The trees that builders have staged.

use serde::Serialize;

use crate::{config::Project, documents::Tag, error::Result, files};

#[derive(Serialize)]
pub(crate) struct StagedFiles {
    pub(crate) tag: Tag,
    /// A pin must come from the builder, so this is only enough to tell two apart.
    pub(crate) pin_prefix: String,
    pub(crate) next: String,
}

pub(super) async fn read(project: &Project) -> Result<Vec<StagedFiles>> {
    let (Some(store), Ok(repository)) = (&project.staging, project.repository(None)) else {
        return Ok(Vec::new());
    };
    let mut staged = Vec::new();
    for (tag, pin) in files::staged_trees(&**store, &repository).await? {
        let next = match project.destination().find(&repository, &tag).await? {
            Some(_) => format!("lexops cleanup --tag {tag}"),
            None => format!("lexops publish files --staged PIN --tag {tag}"),
        };
        staged.push(StagedFiles { tag, pin_prefix: format!("{pin:.12}"), next });
    }
    Ok(staged)
}
