//! A pattern of `--exclude` or `--only`. It reads as a line of `.gitignore` does.

use std::{path::Path, str::FromStr};

use globset::{GlobBuilder, GlobMatcher};

use crate::{documents::portable, verify::Selector};

#[derive(Clone)]
pub(crate) struct Pattern {
    text: String,
    /// With no `./` before it, and no `/` after it.
    glob: GlobMatcher,
}

impl FromStr for Pattern {
    type Err = globset::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let glob = text.trim_start_matches("./").trim_end_matches('/');
        let glob = GlobBuilder::new(glob).literal_separator(true).build()?.compile_matcher();
        Ok(Self { text: text.to_owned(), glob })
    }
}

impl Pattern {
    pub(crate) fn as_str(&self) -> &str {
        &self.text
    }

    /// By its last name, or whole. A pattern that starts with `/` or `./` matches only whole.
    pub(super) fn matches(&self, path: &str) -> bool {
        let name = || path.rsplit_once('/').is_some_and(|(_, name)| self.glob.is_match(name));
        match self.text.starts_with('/') {
            true => self.glob.is_match(format!("/{path}")),
            false => self.glob.is_match(path) || (!self.text.starts_with("./") && name()),
        }
    }

    /// By a path as the command line spells it, such as `dist/tool.pdb`.
    pub(super) fn matches_spelling(&self, path: &Path) -> bool {
        self.glob.is_match(path.strip_prefix(".").unwrap_or(path))
    }
}

impl Selector for Pattern {
    fn text(&self) -> &str {
        &self.text
    }

    fn covers(&self, path: &str) -> bool {
        portable::parents(path).chain([path]).any(|path| self.matches(path))
    }
}
