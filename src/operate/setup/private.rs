//! Keeps git from committing the keys and the store, and from deleting them.

use std::path::{Path, PathBuf};

use crate::{
    config::Project,
    documents::text,
    error::{Context, Result},
    services::Checkout,
    system::{Access, disk},
};

pub(super) const IGNORE_FILE: &str = ".lexops/.gitignore";
const IGNORED: [&str; 3] = ["/keys/", "/state/", "/store/"];
/// Those of them that cannot be made again.
const PRECIOUS: [&str; 2] = [".lexops/keys", ".lexops/store"];

/// Makes git ignore the private folders, keeping any other rule. Says whether the file is new.
pub(super) fn ignore_folders(root: &Path) -> Result<bool> {
    let (path, ours) = (root.join(IGNORE_FILE), IGNORED.join("\n") + "\n");
    if !path.try_exists()? && disk::create(&path, ours.as_bytes(), Access::Anyone)? {
        return Ok(true);
    }
    let bytes = disk::read(&path, 1 << 20)?;
    let mut rules = text::decode(&bytes).about(path.display())?.into_owned();
    // A later rule that starts with `!` may undo an earlier one.
    let in_force = || rules.lines().rev().take_while(|line| !line.starts_with('!'));
    if !IGNORED.iter().all(|rule| in_force().any(|line| line == *rule)) {
        let line_break = if rules.is_empty() || rules.ends_with('\n') { "" } else { "\n" };
        rules = [&rules, line_break, &ours].concat();
    }
    // Git cannot read the UTF-16 that PowerShell writes, so that is written again too.
    if rules.as_bytes() != bytes {
        disk::write(&path, rules.as_bytes())?;
    }
    Ok(false)
}

/// Keeps the keys and the store, where they exist, from `git add` and from `git clean`.
pub(super) fn protect_folders(root: &Path) -> Result<()> {
    for folder in PRECIOUS.map(|folder| root.join(folder)).iter().filter(|it| it.is_dir()) {
        ignore_folders(root)?;
        spare_from_cleaning(folder)?;
    }
    Ok(())
}

/// The same, and for a store that is configured to lie in another folder that git ignores.
pub(crate) async fn protect(project: &Project) -> Result<()> {
    protect_folders(&project.root)?;
    let Some(checkout) = Checkout::around(&project.root) else { return Ok(()) };
    for folder in project.embedded_folders() {
        let is_exposed = !disk::is_within(&folder, &project.store_home().folder())
            && !folder.join(".git").exists()
            && checkout.holds(&folder);
        if is_exposed && checkout.would_commit(&folder).await?.is_empty() {
            spare_from_cleaning(&folder)?;
        }
    }
    Ok(())
}

/// `git clean -xdf` deletes ignored files, but never a repository within the checkout. So this makes
/// the folder one, with no commit and no working tree.
fn spare_from_cleaning(folder: &Path) -> Result<()> {
    const NOTE: &str = "lexops made this empty repository so that `git clean` spares its folder.\n";
    for (file, text) in [
        ("objects/info/packs", "\n"),
        ("refs/heads/.keep", ""),
        ("description", NOTE),
        ("config", "[core]\n\tbare = true\n"),
        ("HEAD", "ref: refs/heads/main\n"),
    ] {
        let path = folder.join(".git").join(file);
        if !path.try_exists()? {
            disk::create(&path, text.as_bytes(), Access::Anyone)?;
        }
    }
    Ok(())
}

/// Keeps git from committing a key that lies outside the project's own folder for keys.
pub(crate) async fn ignore_key(path: &Path) -> Result<()> {
    let path = fs_err::canonicalize(path)?;
    let is_protected = disk::parent(&path).ends_with(PRECIOUS[0]);
    match Checkout::around(disk::parent(&path)).filter(|_| !is_protected) {
        Some(checkout) if !checkout.would_commit(&path).await?.is_empty() => {
            checkout.exclude(&path).await
        }
        _ => Ok(()),
    }
}

/// The private files and folders that git tracks, or would add.
pub(crate) async fn exposed(project: &Project) -> Result<Vec<String>> {
    let Some(checkout) = Checkout::around(&project.root) else { return Ok(Vec::new()) };
    let mut private: Vec<PathBuf> = PRECIOUS.map(|folder| project.root.join(folder)).into();
    private.extend(project.key_source().ok().and_then(|it| Some(it.file()?.to_owned())));
    private.extend(project.embedded_folders());
    let mut exposed = Vec::new();
    for path in private {
        exposed.extend(checkout.would_commit(&path).await?);
    }
    exposed.sort();
    exposed.dedup();
    Ok(exposed)
}

/// The private folders that `git clean -xdf` would delete.
pub(crate) fn unspared(project: &Project) -> Vec<&'static str> {
    let is_unspared = |name: &&str| {
        let folder = project.root.join(name);
        folder.is_dir() && !folder.join(".git/HEAD").exists()
    };
    PRECIOUS.into_iter().filter(is_unspared).collect()
}
