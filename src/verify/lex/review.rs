//! The signatures that people give: on the cases, and on the admission to run them.

use crate::{
    documents::{
        Sha256, Signature,
        lex::evaluation::{Cases, Review, ReviewRoots, Signatory},
    },
    error::{Code, Context, Error, Mismatch, Result, listed, same},
    verify::{Keys, VerifyError},
};

pub(super) fn check(review: &Review, cases: &Cases, cases_sha256: Sha256) -> Result<(), Mismatch> {
    same("cases_sha256", &cases_sha256, &review.cases_sha256)?;
    if review.by.reviewer_id == cases.author_id {
        let expected = "someone other than the author of the cases";
        return Err(Mismatch::new("reviewer_id", expected, &review.by.reviewer_id));
    }
    if review.reviewed_at < cases.frozen_at {
        let expected = format!("a time after the cases were frozen, {}", cases.frozen_at);
        return Err(Mismatch::new("reviewed_at", expected, review.reviewed_at));
    }
    Ok(())
}

/// Each file is a name and its bytes.
pub(super) struct SignedFile<'a> {
    pub(super) by: &'a Signatory,
    pub(super) file: (&'a str, &'a [u8]),
    pub(super) signature: (&'a str, &'a [u8]),
}

impl SignedFile<'_> {
    pub(super) fn verify(&self, roots: &ReviewRoots, release_keys: &Keys) -> Result<()> {
        let Self { by, file: (name, bytes), .. } = *self;
        let untrusted =
            |wrong: Mismatch| Err(Error::from(wrong).recast(Code::KEY_UNTRUSTED)).about(name);
        let Some(authority) = roots.authorities.iter().find(|it| it.key.key_id == by.key_id) else {
            let known = listed(roots.authorities.iter().map(|it| &it.key.key_id));
            return untrusted(Mismatch::new("key_id", known, format!("{:.100}", by.key_id)));
        };
        let (key_id, fingerprint) = (by.key_id.clone(), authority.key.fingerprint_sha256);
        if let Some(at) = authority.key.revoked_at {
            return Err(VerifyError::RevokedKey { key_id, at }).about(name);
        }
        if let Err(wrong) = same("reviewer_id", &authority.reviewer_id, &by.reviewer_id) {
            return untrusted(wrong);
        }
        // The workflow holds the release key, and must not be able to approve its own work.
        let mut own = release_keys.roots().roots().iter();
        if let Some(twin) = own.find(|root| root.fingerprint_sha256 == fingerprint) {
            let found = format!("the release key `{}`", twin.key_id);
            return untrusted(Mismatch::new("its signer", "a key of the reviewer's own", found));
        }

        let key = authority.key.public_key()?;
        let signature = Signature::parse(self.signature.1).about(self.signature.0)?;
        let verifies = |bytes: &[u8]| key.verifies(&Sha256::of(bytes), &signature);
        if verifies(bytes) {
            return Ok(());
        }
        let (manifest, signature) = (name.to_owned(), self.signature.0.to_owned());
        let error =
            Error::from(VerifyError::BadSignature { manifest, signature, key_id, fingerprint });
        let lf = String::from_utf8_lossy(bytes).replace("\r\n", "\n");
        let crlf = lf.replace('\n', "\r\n");
        // PowerShell ends a file of CRLF lines with one LF.
        let mixed = format!("{}\n", crlf.trim_end());
        Err(match [lf, crlf, mixed].iter().any(|text| verifies(text.as_bytes())) {
            true => error.with_hint(
                "its line endings were changed after it was signed; use the file as it was, and \
                 mark it `-text` in .gitattributes",
            ),
            false => error,
        })
    }
}

#[cfg(test)]
mod tests {
    use lexops_peers::shared;

    use super::*;
    use crate::documents::{Document, TrustRoots};

    #[test]
    fn the_real_review_verifies_until_its_line_endings_change() {
        let Some(folder) = shared::data("lex") else { return };
        let read = |path: &str| std::fs::read(folder.join(path)).unwrap();
        let roots =
            ReviewRoots::parse(&read("trust/trusted-evaluation-review-roots.json")).unwrap();
        let keys =
            Keys::new(TrustRoots::parse(&read("trust/trusted-artifact-roots.json")).unwrap());
        let [cases, bytes, signature] = ["json", "review.json", "review.sig"]
            .map(|ending| read(&format!("signed/assistant-cases-v3.{ending}")));
        let review = Review::parse(&bytes).unwrap();
        check(&review, &Cases::parse(&cases).unwrap(), Sha256::of(&cases)).unwrap();
        let verify = |bytes: &[u8]| {
            SignedFile { by: &review.by, file: ("review", bytes), signature: ("sig", &signature) }
                .verify(&roots, &keys)
        };
        verify(&bytes).unwrap();

        let changed = String::from_utf8(bytes.clone()).unwrap().replace("\r\n", "\n");
        assert_ne!(changed.as_bytes(), bytes);
        let error = verify(changed.as_bytes()).unwrap_err();
        assert_eq!(error.code(), "SIGNATURE_INVALID");
        assert!(error.hint().unwrap().contains("line endings"));
    }
}
