//! Comparing a release's signed documents with those that the publishing code makes again.

use async_trait::async_trait;
use serde::Serialize;

use super::{AttestedRelease, Notary};
use crate::{
    documents::{AssetName, Contents, Numbers, SignedNames, difference::Difference, json},
    error::{Context, Result},
    verify::VerifyError,
};

/// One thing that was compared.
#[derive(Serialize)]
pub(crate) struct Comparison {
    /// An asset's name, or a word such as `corpus`.
    pub(crate) name: String,
    pub(crate) verdict: Verdict,
    pub(crate) detail: String,
    /// What was rebuilt is `expected`, and what was published is `found`.
    pub(crate) differences: Vec<Difference>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Verdict {
    Same,
    Differs,
    NotChecked,
}

impl Comparison {
    pub(crate) fn new(name: impl ToString, verdict: Verdict, detail: impl ToString) -> Self {
        Self {
            name: name.to_string(),
            verdict,
            detail: detail.to_string(),
            differences: Vec::new(),
        }
    }

    /// A refusal is a finding. Any other error ends the command, since it says nothing of the release.
    pub(crate) fn of(name: &str, check: Result<String>) -> Result<Self> {
        match check {
            Ok(detail) => Ok(Self::new(name, Verdict::Same, detail)),
            Err(error) if error.is_refusal() => Ok(Self::new(name, Verdict::Differs, error)),
            Err(error) => Err(error),
        }
    }
}

/// Nobody but the key's holder can make a signature again, so the published ones are used.
pub(crate) struct PublishedSignatures<'a>(pub(crate) &'a AttestedRelease);

#[async_trait]
impl Notary for PublishedSignatures<'_> {
    fn key_id(&self) -> &str {
        &self.0.bundle.key_id
    }

    async fn signature(&self, names: &SignedNames, _: &[u8]) -> Result<Vec<u8>> {
        document(self.0, &names.signature).map(<[u8]>::to_vec)
    }
}

pub(crate) fn document<'a>(release: &'a AttestedRelease, name: &AssetName) -> Result<&'a [u8]> {
    Ok(release.contents.document(name).ok_or_else(|| VerifyError::Missing(name.to_string()))?)
}

pub(crate) fn compare(
    name: &AssetName,
    rebuilt: &Contents,
    release: &AttestedRelease,
) -> Result<Comparison> {
    let (ours, theirs) = (rebuilt.document(name).unwrap_or_default(), document(release, name)?);
    if ours == theirs {
        return Ok(Comparison::new(name, Verdict::Same, format!("all {} bytes", ours.len())));
    }
    let [expected, found] =
        [ours, theirs].map(|bytes| json::value(bytes, Numbers::Any).about(name));
    let differences = Difference::all(&expected?, &found?);
    let detail = match differences.len() {
        0 => {
            let at = ours.iter().zip(theirs).take_while(|(ours, theirs)| ours == theirs).count();
            format!("in no value, but in how it is written, from byte {at}")
        }
        1 => "in one field".to_owned(),
        count => format!("in {count} fields"),
    };
    Ok(Comparison { differences, ..Comparison::new(name, Verdict::Differs, detail) })
}
