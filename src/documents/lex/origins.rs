//! The branches from which an index release was made.
//!
//! A receipt signs the commits and not where they are, so the release's notes say that. Notes are
//! unsigned and need no trust, since a commit is the same wherever it is found.

use std::fmt;

use crate::{
    documents::{Repository, Tag},
    error::Result,
};

const LABELS: [&str; 3] = ["Ticket source: ", "Code source: ", "Articles source: "];

/// A branch of a repository, written `OWNER/REPO@BRANCH`.
#[derive(Clone, Debug)]
pub(crate) struct Origin {
    pub(crate) repository: Repository,
    pub(crate) branch: Tag,
}

#[derive(Clone, Default)]
pub(crate) struct Origins {
    pub(crate) tickets: Option<Origin>,
    pub(crate) code: Option<Origin>,
    pub(crate) articles: Option<Origin>,
}

impl Origin {
    pub(crate) const MAIN_BRANCH: &str = "main";
    pub(crate) const STATUS_BRANCH: &str = "fleet-status";

    pub(crate) fn parse(text: &str, default_branch: &str) -> Result<Self> {
        let (repository, branch) = text.split_once('@').unwrap_or((text, default_branch));
        Ok(Self { repository: repository.parse()?, branch: branch.parse()? })
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.repository, self.branch)
    }
}

impl Origins {
    pub(crate) fn from_notes(notes: &str) -> Self {
        let [tickets, code, articles] = LABELS.map(|label| {
            let text = notes.lines().find_map(|line| line.trim().strip_prefix(label))?;
            Origin::parse(text, Origin::MAIN_BRANCH).ok()
        });
        Self { tickets, code, articles }
    }

    pub(crate) fn note_lines(&self) -> Vec<String> {
        let origins = LABELS.into_iter().zip([&self.tickets, &self.code, &self.articles]);
        origins.filter_map(|(label, origin)| Some(format!("{label}{}", origin.as_ref()?))).collect()
    }

    /// Takes from `other` what this one lacks.
    pub(crate) fn or(self, other: Self) -> Self {
        Self {
            tickets: self.tickets.or(other.tickets),
            code: self.code.or(other.code),
            articles: self.articles.or(other.articles),
        }
    }
}
