//! The part of a release that a reader has asked for with `--only`.

use crate::error::{Code, Diagnosis, Diagnostic, Result, some_of};

/// One pattern.
pub(crate) trait Selector: Send + Sync {
    fn text(&self) -> &str;

    /// Whether it matches a path of a release, or a folder that the path lies in.
    fn covers(&self, path: &str) -> bool;
}

#[derive(Debug, thiserror::Error)]
#[error("--only {pattern} matches none of the release's files, which are: {files}")]
struct NoMatch {
    pattern: String,
    files: String,
}

impl Diagnostic for NoMatch {
    fn diagnose(&self) -> Diagnosis {
        Code::NO_MATCH.into()
    }
}

/// With no pattern, it takes every path.
#[derive(Default)]
pub(crate) struct Only(Vec<Box<dyn Selector>>);

impl Only {
    pub(crate) const ALL: &Self = &Self(Vec::new());

    pub(crate) fn new(patterns: &[impl Selector + Clone + 'static]) -> Self {
        Self(patterns.iter().map(|it| Box::new(it.clone()) as Box<dyn Selector>).collect())
    }

    pub(crate) fn takes(&self, path: &str) -> bool {
        self.0.is_empty() || self.0.iter().any(|pattern| pattern.covers(path))
    }

    /// Refuses a pattern that matches none of a release's paths. A misspelt one would ask for nothing.
    pub(crate) fn require_matches<'a>(
        &self,
        paths: impl Iterator<Item = &'a str> + Clone,
    ) -> Result<()> {
        match self.0.iter().find(|pattern| !paths.clone().any(|path| pattern.covers(path))) {
            Some(idle) => {
                Err(NoMatch { pattern: idle.text().to_owned(), files: some_of(paths) }.into())
            }
            None => Ok(()),
        }
    }
}
