//! `[files.checks]`: the project's own programs, which see a release's files before it is signed.

use std::sync::Arc;

use super::{FilesSettings, Folder};
use crate::{
    error::{Context, Result},
    system::{Scratch, disk},
    transaction::Subject,
};

/// The placeholder for the folder that a check is given.
pub(crate) const FOLDER: &str = "dir";

/// Each check gets a copy of its own. So whatever it writes there is neither published, nor seen
/// by the next check.
pub(super) async fn run(
    settings: &FilesSettings,
    folder: &Arc<Folder>,
    subject: &Subject,
) -> Result<()> {
    if settings.checks.is_empty() {
        return Ok(());
    }
    let stamps = folder.stamps();
    for (name, hook) in &settings.checks {
        let (scratch, reporter) = (Scratch::new(&settings.work)?, settings.hooks.reporter.clone());
        let values = vec![
            (FOLDER, scratch.join("files").into()),
            ("pin", folder.pin.to_string().into()),
            ("repository", subject.repository.as_str().into()),
            ("tag", subject.tag.as_str().into()),
        ];
        let folder = folder.clone();
        let copy = move || folder.copy_to(&scratch.join("files"), &*reporter).map(|()| scratch);
        let _copy = disk::blocking(copy).await?;
        let hint = format!("nothing was signed; that hook is `files.checks.{name}` in lexops.toml");
        settings.hooks.run(name, hook, values, &[0]).await.or_hint(hint)?;
        settings.hooks.reporter.step(&format!("the check `{name}` passed"));
    }
    // A check can still reach the files themselves, and what is signed could then not be uploaded.
    folder.require_unchanged(&stamps).map_err(|error| {
        error.with_hint("nothing was signed; a check may change only its own copy, which is {dir}")
    })
}
