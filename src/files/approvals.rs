//! Which of the approvals that a publication is given count, and whether they are enough.

use std::collections::BTreeMap;

use crate::{
    documents::{Approval, Approved, Sha256},
    error::{Code, Context, Diagnosis, Diagnostic, Result},
    system::Reporter,
    verify::Keys,
};

#[derive(Debug, thiserror::Error)]
enum ApprovalError {
    #[error("its key ({0:.16}) is not in the trust roots")]
    UnknownKey(Sha256),
    #[error("its signature does not hold")]
    BadSignature,
    #[error(
        "{} needs {needed} signers, and has {signers}; these may still approve: {others}",
        release.tag
    )]
    TooFew { release: Approved, needed: usize, signers: String, others: String },
}

impl Diagnostic for ApprovalError {
    fn diagnose(&self) -> Diagnosis {
        match self {
            Self::UnknownKey(_) | Self::BadSignature => Code::APPROVAL_INVALID.into(),
            Self::TooFew { release: Approved { repository, tag, commit, pin }, .. } => {
                Code::APPROVALS_NEEDED.hint(format!(
                    "each approver checks the files, whose pin is {pin}, and runs\n        \
                     lexops approve DIR --tag {tag} --repo {repository} --commit {commit} --key KEY --out FILE\n      \
                     Then publish again with --approval FILE, or with its text in {}",
                    Offered::VARIABLE
                ))
            }
        }
    }
}

/// An approval that a publication has been given.
#[derive(Clone)]
pub(crate) struct Offered {
    pub(crate) approval: Approval,
    /// The file that the user has named. Nothing for one from the variable, which may be left from
    /// an earlier release, and so is passed over if it does not count.
    pub(crate) file: Option<String>,
}

impl Offered {
    /// It holds the text of any number of approvals.
    pub(crate) const VARIABLE: &str = "LEXOPS_APPROVALS";
}

/// Gives the approvals that go into a release, if with the `signing` key they are enough.
///
/// A reader may have the project's `own` trust roots, or the keys that the `channels` lead to. So
/// the approvals must be enough under both.
pub(super) fn accept(
    offered: &[Offered],
    release: &Approved,
    signing: Sha256,
    [own, channels]: [&Keys; 2],
    reporter: &dyn Reporter,
) -> Result<Vec<Approval>> {
    let mut accepted = BTreeMap::new();
    for Offered { approval, file } in offered {
        let name = format!("the approval by `{}`", channels.roots().name_of(approval.key));
        match (check(approval, release, channels).about(name), file) {
            (Ok(()), _) if approval.key == signing => {}
            (Ok(()), _) => {
                _ = accepted
                    .insert(approval.key, release.by(approval.key, approval.signature.clone()))
            }
            (Err(error), Some(file)) => {
                return Err(error.about(file).recast(Code::APPROVAL_INVALID));
            }
            (Err(error), None) => {
                reporter.warn(&format!("in {}, {error}; it is passed over", Offered::VARIABLE))
            }
        }
    }
    let accepted = Vec::from_iter(accepted.into_values());
    for keys in [channels, own] {
        let (signers, needed) = (keys.signers(signing, &accepted), keys.roots().threshold);
        if signers.len() < needed {
            let others = keys.names(keys.roots().active().difference(&signers));
            let (release, signers) = (release.clone(), keys.names(&signers));
            return Err(ApprovalError::TooFew { release, needed, signers, others }.into());
        }
    }
    Ok(accepted)
}

fn check(approval: &Approval, release: &Approved, keys: &Keys) -> Result<()> {
    approval.require_about(release)?;
    let root = keys.roots().with_fingerprint(approval.key);
    let root = root.ok_or(ApprovalError::UnknownKey(approval.key))?;
    keys.require_active(root)?;
    match approval.is_signed_by(&root.public_key()?) {
        true => Ok(()),
        false => Err(ApprovalError::BadSignature.into()),
    }
}
