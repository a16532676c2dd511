//! The trees that builders have staged.

use serde::Serialize;

use super::{Next, PointerStatus, attest};
use crate::{
    config::Project,
    documents::Tag,
    error::Result,
    files::{self, default_channel},
};

#[derive(Serialize)]
pub(crate) struct StagedFiles {
    pub(crate) tag: Tag,
    /// A pin must come from the builder, so this is only enough to tell two apart.
    pub(crate) pin_prefix: String,
    pub(crate) next: Next,
    /// Whether its tag has a public release, so that it can only be deleted.
    #[serde(skip)]
    pub(crate) is_left_over: bool,
}

pub(super) async fn read(
    project: &Project,
    pointers: &[PointerStatus],
) -> Result<Vec<StagedFiles>> {
    let (Some(store), Ok(repository)) = (&project.staging, project.repository(None)) else {
        return Ok(Vec::new());
    };
    let mut staged = Vec::new();
    for (tag, pin) in files::staged_trees(&**store, &repository).await? {
        let public = project.destination().find(&repository, &tag).await?;
        let is_left_over = public.is_some();
        let next = if let Some(release) = public {
            // Unless it is given the pin, `cleanup` deletes only the tree of a release that verifies.
            // That stays the advice for a release that could not be checked.
            let may_be_its_tree = match attest(project, &repository, release).await {
                Ok(found) => found.bundle.files().is_ok_and(|files| files.pin() == pin),
                Err(error) => !error.is_refusal(),
            };
            match may_be_its_tree {
                true => Next::new(format!("lexops cleanup --tag {tag}")),
                // These files exist nowhere else, so a person must name them.
                false => Next::new(format!("lexops cleanup --tag {tag} --staged UNWANTED_PIN")),
            }
        } else {
            let mut next =
                Next::moving_pointer(format!("lexops publish files --staged PIN --tag {tag}"));
            let channel = default_channel(tag.is_prerelease());
            let in_the_way = pointers.iter().filter(|it| it.owner == channel && it.is_record());
            in_the_way.for_each(|pointer| next.replace_if_invalid(pointer, false));
            next
        };
        staged.push(StagedFiles { tag, pin_prefix: format!("{pin:.12}"), next, is_left_over });
    }
    Ok(staged)
}
