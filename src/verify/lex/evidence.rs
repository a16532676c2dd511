//! G9 for evaluation evidence: its files are about one run against one candidate, and are signed.

use jiff::SignedDuration;

use super::review::{self, SignedFile};
use crate::{
    documents::{
        AssetName, Contents, Document, Sha256, Sources, Tag,
        lex::{
            Series,
            evaluation::{Admission, BrowserEvidence, Cases, Report, Review, ReviewRoots, Target},
            evaluation_layout::Staged,
        },
        sources,
    },
    error::{Context, Mismatch, Result, listed, same},
    verify::{
        Keys, VerifyError,
        reader::{Reader, same_entries},
    },
};

/// How far the clocks of the operator, the reviewer and the browser may differ.
pub(crate) const SKEW: SignedDuration = SignedDuration::from_mins(5);

/// The six staged files, which agree with each other. Who signed them is still to be checked.
#[derive(Clone, Debug)]
pub(crate) struct Findings {
    pub(crate) names: Staged<AssetName>,
    pub(crate) tag: Tag,
    pub(crate) report: Report,
    pub(crate) admission: Admission,
    review: Review,
}

impl Findings {
    pub(crate) fn read(
        series: &Series,
        names: Staged<AssetName>,
        contents: &Contents,
    ) -> Result<Self> {
        let (report, report_sha256) = parse::<Report>(contents, &names.report)?;
        let (cases, cases_sha256) = parse::<Cases>(contents, &names.cases)?;
        let (review, _) = parse::<Review>(contents, &names.review)?;
        let (admission, admission_sha256) = parse::<Admission>(contents, &names.admission)?;

        same("cases_sha256", &cases_sha256, &report.cases_sha256)
            .and(same("admission_sha256", &admission_sha256, &report.admission_sha256))
            .and(same(
                "admission_run_identity",
                &admission.run_identity(),
                &report.admission_run_identity,
            ))
            .about(&names.report)?;
        review::check(&review, &cases, cases_sha256).about(&names.review)?;
        check_admission(&admission, &report).about(&names.admission)?;

        let tag = series.tag(&report.identity.target.code_commit, report_sha256);
        Ok(Self { names, tag, report, admission, review })
    }

    pub(crate) fn target(&self) -> &Target {
        &self.report.identity.target
    }

    /// Requires that review authorities signed the review and the admission.
    pub(crate) fn check_signers(
        &self,
        contents: &Contents,
        roots: &ReviewRoots,
        release_keys: &Keys,
    ) -> Result<()> {
        let names = &self.names;
        for (by, name, signature) in [
            (&self.review.by, &names.review, &names.review_signature),
            (&self.admission.by, &names.admission, &names.admission_signature),
        ] {
            let signed = SignedFile {
                by,
                file: (name.as_str(), document(contents, name)?),
                signature: (signature.as_str(), document(contents, signature)?),
            };
            signed.verify(roots, release_keys)?;
        }
        Ok(())
    }

    /// Requires complete samples of this candidate, taken after its evaluation.
    pub(crate) fn check_browser(&self, bytes: &[u8]) -> Result<BrowserEvidence> {
        let (browser, target) = (BrowserEvidence::parse(bytes)?, self.target());
        same("revision_name", &target.revision_name, &browser.revision_name)?;
        same("code_commit", &target.code_commit, &browser.code_commit)?;
        same(
            "artifact_manifest_set",
            &target.artifact_manifest_set,
            &browser.artifact_manifest_set,
        )?;
        same(
            "candidate_evidence_sha256",
            &target.evidence_sha256,
            &browser.candidate_evidence_sha256,
        )?;
        if self.report.run_at.duration_since(browser.run_at) > SKEW {
            let expected = format!("a time after the report's, {}", self.report.run_at);
            return Err(Mismatch::new("run_at", expected, browser.run_at).into());
        }
        Ok(browser)
    }

    /// The sources of the manifest. Lex accepts exactly these nine.
    pub(crate) fn sources(&self, browser: Sha256) -> Sources {
        let (report, target) = (&self.report, self.target());
        sources(
            [
                ("admission_run_identity", report.admission_run_identity.clone()),
                ("admission_sha256", report.admission_sha256.to_string()),
                ("artifact_manifest_set", target.artifact_manifest_set.to_string()),
                ("browser_evidence_sha256", browser.to_string()),
                ("candidate_evidence_sha256", target.evidence_sha256.to_string()),
                ("candidate_revision", target.revision_name.to_string()),
                ("cases_sha256", report.cases_sha256.to_string()),
                ("purpose", PURPOSE.to_owned()),
                ("report_schema", Report::SCHEMAS[0].to_owned()),
            ]
            .map(|(key, value)| (key, Some(value))),
        )
    }
}

const PURPOSE: &str = "assistant-evaluation";

fn check_admission(admission: &Admission, report: &Report) -> Result<(), Mismatch> {
    let target = &report.identity.target;
    same("candidate_revision", &target.revision_name, &admission.candidate_revision)?;
    same("code_commit", &target.code_commit, &admission.code_commit)?;
    same("artifact_manifest_set", &target.artifact_manifest_set, &admission.artifact_manifest_set)?;
    same("catalog_sha256", &report.cases_sha256, &admission.catalog_sha256)?;
    if let Some(image) = &target.image {
        same("candidate_image", image, &admission.candidate_image)?;
    }
    let Admission { issued_at, expires_at, .. } = admission;
    if issued_at.duration_since(report.run_at) <= SKEW && report.run_at <= *expires_at {
        return Ok(());
    }
    let expected = format!("a period that holds the report's run_at, {}", report.run_at);
    Err(Mismatch::new("its validity", expected, format!("{issued_at} to {expires_at}")))
}

/// All nine files, under a signature of a release key.
#[derive(Clone, Debug)]
pub(crate) struct Evidence {
    pub(crate) findings: Findings,
    pub(crate) key_id: String,
    pub(crate) manifest_sha256: Sha256,
}

impl Evidence {
    /// `contents` holds every file whole. No names need be known: each file says what it is.
    pub(crate) fn check(series: &Series, contents: &Contents, keys: &Keys) -> Result<Self> {
        let (mut reader, signed_names) = (Reader::new(contents, keys), series.signed());
        let signed = reader.signed(&signed_names)?;
        reader.finish()?;

        let mut left = Vec::from_iter(signed.files.keys().cloned());
        let mut take = |schema: &str| {
            let at = left.iter().position(|name| has_schema(contents, name, schema));
            let missing = || VerifyError::Missing(format!("a file with the schema {schema}"));
            at.map(|at| left.remove(at)).ok_or_else(missing)
        };
        let (report, cases) = (take(Report::SCHEMAS[0])?, take(Cases::SCHEMAS[0])?);
        let (review, admission) = (take(Review::SCHEMAS[0])?, take(Admission::SCHEMAS[0])?);
        let browser = take(BrowserEvidence::SCHEMAS[0])?;
        let Ok([review_signature, admission_signature]) = <[_; 2]>::try_from(left.clone()) else {
            let what = "what it lists beside the five documents";
            return Err(Mismatch::new(what, "two signatures", listed(left)))
                .about(&signed_names.manifest);
        };
        let names =
            Staged { report, cases, review, review_signature, admission, admission_signature };

        let findings = Findings::read(series, names, contents)?;
        findings.check_browser(document(contents, &browser)?).about(&browser)?;
        let expected = findings.sources(signed.files[&browser].sha256);
        same("code_commit", findings.target().code_commit.as_str(), &signed.manifest.code_commit)
            .about(&signed_names.manifest)?;
        same_entries("sources", &expected, &signed.manifest.sources)
            .about(&signed_names.manifest)?;
        Ok(Self { findings, key_id: signed.manifest.key_id, manifest_sha256: signed.id })
    }

    /// A signature does not say what it is of, so it counts under either name.
    pub(crate) fn check_signers(
        &mut self,
        contents: &Contents,
        roots: &ReviewRoots,
        release_keys: &Keys,
    ) -> Result<()> {
        let findings = &mut self.findings;
        findings.check_signers(contents, roots, release_keys).or_else(|error| {
            let Staged { review_signature, admission_signature, .. } = &mut findings.names;
            std::mem::swap(review_signature, admission_signature);
            findings.check_signers(contents, roots, release_keys).map_err(|_| error)
        })
    }
}

fn has_schema(contents: &Contents, name: &AssetName, schema: &str) -> bool {
    #[derive(serde::Deserialize)]
    struct Head {
        schema: String,
    }
    let head = contents.document(name).and_then(|bytes| serde_json::from_slice(bytes).ok());
    head.is_some_and(|head: Head| head.schema == schema)
}

fn document<'a>(contents: &'a Contents, name: &AssetName) -> Result<&'a [u8], VerifyError> {
    contents.document(name).ok_or_else(|| VerifyError::Missing(name.to_string()))
}

fn parse<T: Document>(contents: &Contents, name: &AssetName) -> Result<(T, Sha256)> {
    let bytes = document(contents, name)?;
    Ok((T::parse(bytes).about(name)?, Sha256::of(bytes)))
}
