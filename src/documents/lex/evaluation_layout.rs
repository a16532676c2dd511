//! The names in a release of evaluation evidence.

use std::{collections::BTreeSet, fmt};

use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    documents::{
        AssetName, Commit, Document, DocumentError, Manifest, PublisherId, Sha256, SignedNames,
        Tag, first_repeat,
    },
    error::Mismatch,
};

/// The six files that an operator stages. The seventh is made during publication.
#[derive(Clone, Debug)]
pub(crate) struct Staged<T> {
    pub(crate) report: T,
    pub(crate) cases: T,
    pub(crate) review: T,
    pub(crate) review_signature: T,
    pub(crate) admission: T,
    pub(crate) admission_signature: T,
}

impl<T> Staged<T> {
    /// Each under its key in `[evaluation.files]`, which is also its placeholder in a hook.
    pub(crate) fn named(&self) -> [(&'static str, &T); 6] {
        [
            ("report", &self.report),
            ("cases", &self.cases),
            ("review", &self.review),
            ("review_signature", &self.review_signature),
            ("admission", &self.admission),
            ("admission_signature", &self.admission_signature),
        ]
    }

    pub(crate) fn map<U>(&self, change: impl FnMut(&T) -> U) -> Staged<U> {
        let [report, cases, review, review_signature, admission, admission_signature] =
            self.all().map(change);
        Staged { report, cases, review, review_signature, admission, admission_signature }
    }

    pub(crate) fn all(&self) -> [&T; 6] {
        self.named().map(|(_, it)| it)
    }
}

/// What each file of the evidence is called, and how large it may be.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct EvidenceFiles {
    report: EvidenceFile,
    cases: EvidenceFile,
    review: EvidenceFile,
    review_signature: EvidenceFile,
    admission: EvidenceFile,
    admission_signature: EvidenceFile,
    pub(crate) browser: EvidenceFile,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct EvidenceFile {
    pub(crate) name: AssetName,
    /// 4 MiB by default, and at most.
    #[serde(default = "largest")]
    #[schemars(range(min = 1, max = 4194304))]
    max_bytes: u64,
}

fn largest() -> u64 {
    Manifest::LIMIT
}

impl EvidenceFile {
    pub(crate) fn require_size(&self, size: u64) -> Result<(), Mismatch> {
        if (1..=self.max_bytes).contains(&size) {
            return Ok(());
        }
        let (field, cap) = (format!("the size of {}", self.name), self.max_bytes);
        Err(Mismatch::new(field, format!("1 to {cap} bytes"), size))
    }
}

impl EvidenceFiles {
    pub(crate) fn staged(&self) -> Staged<&EvidenceFile> {
        let Self {
            report, cases, review, review_signature, admission, admission_signature, ..
        } = self;
        Staged { report, cases, review, review_signature, admission, admission_signature }
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &EvidenceFile> {
        self.staged().all().map(|file| *file).into_iter().chain([&self.browser])
    }

    pub(crate) fn validate(&self) -> Result<(), DocumentError> {
        let folded = self.all().map(|file| file.name.as_str().to_ascii_lowercase());
        let (name, problem) = if let Some(name) = first_repeat(folded) {
            (name, "is named twice")
        } else if let Some(file) = self.all().find(|it| !(1..=largest()).contains(&it.max_bytes)) {
            (file.name.to_string(), "needs a `max_bytes` from 1 to 4194304")
        } else if let Some(file) = self.all().find(|it| it.name.as_str().contains(".manifest.")) {
            (file.name.to_string(), "is named like a manifest")
        } else {
            return Ok(());
        };
        Err(DocumentError::invalid(name, problem))
    }
}

/// What a series of evaluations is called. Its tags and its manifest start with this.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(transparent)]
pub(crate) struct Series(PublisherId);

impl Series {
    /// Seven files, a manifest and its signature.
    pub(crate) const ASSETS: usize = 9;

    /// The series that these assets are named after, if they could be evidence at all.
    pub(crate) fn detect<'a>(names: impl IntoIterator<Item = &'a str>) -> Option<Self> {
        let stems = BTreeSet::from_iter(names.into_iter().filter_map(|name| {
            name.strip_suffix(".manifest.json").or_else(|| name.strip_suffix(".manifest.sig"))
        }));
        let [stem] = Vec::from_iter(stems)[..] else { return None };
        stem.parse().ok().map(Self).filter(Self::is_free)
    }

    /// The other kinds of release have these names.
    pub(crate) fn is_free(&self) -> bool {
        let name = self.0.as_str();
        name != "release" && !name.starts_with("index-")
    }

    pub(crate) fn signed(&self) -> SignedNames {
        SignedNames::of(self.0.as_str())
    }

    pub(crate) fn tag(&self, commit: &Commit, report: Sha256) -> Tag {
        format!("{self}-{commit:.12}-{report:.12}").parse().expect("its parts are checked")
    }

    pub(crate) fn owns(&self, tag: &Tag) -> bool {
        let is_short_id = |id: &str| id.len() == 12 && id.bytes().all(|it| it.is_ascii_hexdigit());
        let ids = tag.as_str().strip_prefix(&format!("{self}-")).and_then(|it| it.split_once('-'));
        ids.is_some_and(|(commit, report)| is_short_id(commit) && is_short_id(report))
    }
}

impl fmt::Display for Series {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
