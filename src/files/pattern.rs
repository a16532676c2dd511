//! A pattern of `--exclude` or `--only`.

use std::{path::Path, str::FromStr};

use globset::{Glob, GlobMatcher};

use crate::documents::portable;

#[derive(Clone)]
pub(crate) struct Pattern(GlobMatcher);

impl FromStr for Pattern {
    type Err = globset::Error;

    fn from_str(pattern: &str) -> Result<Self, Self::Err> {
        let pattern = pattern.trim_start_matches("./").trim_end_matches('/');
        Ok(Self(Glob::new(pattern)?.compile_matcher()))
    }
}

impl Pattern {
    /// Whether `--only` with these patterns takes a path. With none it takes all.
    pub(crate) fn selects(patterns: &[Self], path: &str) -> bool {
        patterns.is_empty() || patterns.iter().any(|pattern| pattern.covers(path))
    }

    pub(crate) fn as_str(&self) -> &str {
        self.0.glob().glob()
    }

    /// Whether it matches a path of a release, or a folder that the path lies in.
    pub(crate) fn covers(&self, path: &str) -> bool {
        portable::parents(path).chain([path]).any(|path| self.matches(path))
    }

    /// By its last name, or whole. A pattern that starts with a slash matches only from the top.
    pub(super) fn matches(&self, path: &str) -> bool {
        match self.as_str().starts_with('/') {
            true => self.0.is_match(format!("/{path}")),
            false => {
                self.0.is_match(path)
                    || path.rsplit_once('/').is_some_and(|(_, name)| self.0.is_match(name))
            }
        }
    }

    /// By a path as the command line spells it, such as `dist/tool.pdb`.
    pub(super) fn matches_spelling(&self, path: &Path) -> bool {
        self.as_str().contains('/') && self.0.is_match(path.strip_prefix(".").unwrap_or(path))
    }
}
