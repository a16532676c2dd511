//! The names in a dataset release.

use crate::documents::{Commit, Tag};

const TAG_PREFIX: &str = "dataset-";

pub(crate) fn tag(articles: &Commit) -> Tag {
    format!("{TAG_PREFIX}{articles}").parse().expect("a commit is safe in a tag")
}

/// The articles commit, if this is the tag of a dataset.
pub(crate) fn commit_of(tag: &Tag) -> Option<Commit> {
    tag.as_str().strip_prefix(TAG_PREFIX)?.parse().ok()
}

pub(crate) fn jsonl(publisher: &str) -> String {
    format!("{publisher}-provisions.jsonl.gz")
}

pub(crate) fn parquet(publisher: &str) -> String {
    format!("{publisher}-provisions.parquet")
}
