//! `lexops-approval/1`: one more key's consent to a release of files.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Commit, DocumentError, PublicKey, Repository, Sha256, Signature, Tag, text};
use crate::error::{Mismatch, Result, same};

constant!(ApprovalSchema = "lexops-approval/1");

/// What an approval consents to. All of it is known before anything is signed or uploaded.
#[derive(Clone, Debug)]
pub(crate) struct Approved {
    pub(crate) repository: Repository,
    pub(crate) tag: Tag,
    pub(crate) commit: Commit,
    pub(crate) pin: Sha256,
}

/// One key's consent to exactly these files, under this tag and at this commit.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Approval {
    schema: ApprovalSchema,
    repository: Repository,
    tag: Tag,
    commit: Commit,
    /// The pin of the files.
    pin: Sha256,
    /// The fingerprint of the key that has signed.
    pub(crate) key: Sha256,
    #[schemars(with = "String")]
    pub(crate) signature: Signature,
}

impl Approved {
    /// The digest that a key signs. The text is no JSON, so it cannot pass for anything else that
    /// lexops signs.
    pub(crate) fn digest(&self) -> Sha256 {
        let Self { repository, tag, commit, pin } = self;
        let repository = repository.as_str().to_ascii_lowercase();
        let text = format!(
            "lexops-approval/1\nrepository {repository}\ntag {tag}\ncommit {commit}\npin {pin}\n"
        );
        Sha256::of(text.as_bytes())
    }

    /// `signature` is of the [`Self::digest`], by the key with this fingerprint.
    pub(crate) fn by(&self, key: Sha256, signature: Signature) -> Approval {
        let Self { repository, tag, commit, pin } = self.clone();
        Approval { schema: ApprovalSchema::Only, repository, tag, commit, pin, key, signature }
    }
}

impl Approval {
    pub(crate) const LIMIT: u64 = 1 << 20;

    /// Reads one approval or several, as `cat` joins them.
    pub(crate) fn parse_all(bytes: &[u8]) -> Result<Vec<Self>> {
        // Each of the joined files may have begun with a byte-order mark.
        let text = text::decode(bytes)?.replace('\u{FEFF}', "");
        let approvals = serde_json::Deserializer::from_str(&text).into_iter();
        let approvals =
            approvals.collect::<Result<Vec<Self>, _>>().map_err(|error| DocumentError::Shape {
                name: "approval",
                problem: format!("{:.300}", error.to_string()),
            })?;
        if approvals.is_empty() { Err(DocumentError::Empty.into()) } else { Ok(approvals) }
    }

    pub(crate) fn require_about(&self, release: &Approved) -> Result<(), Mismatch> {
        same("the approved repository", &release.repository, &self.repository)?;
        same("the approved tag", &release.tag, &self.tag)?;
        same("the pin of the approved files", &release.pin, &self.pin)?;
        same("the approved commit", &release.commit, &self.commit)
    }

    pub(crate) fn is_signed_by(&self, key: &PublicKey) -> bool {
        let Self { repository, tag, commit, pin, .. } = self.clone();
        key.verifies(&Approved { repository, tag, commit, pin }.digest(), &self.signature)
    }
}
