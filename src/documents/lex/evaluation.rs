//! The documents of an evaluation, as far as lexops reads them. Their other members are the
//! application's to check.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::{
    documents::{
        Commit, Document, DocumentError, Manifest, ResourceId, RevisionName, Sha256, TrustRoot,
        first_repeat,
    },
    error::{Mismatch, Result, listed, same},
};

/// What a run of the cases against one candidate found.
#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Report {
    pub(crate) run_at: Timestamp,
    activation_gate_passed: bool,
    gate_failures: Vec<Value>,
    pub(crate) cases_sha256: Sha256,
    pub(crate) admission_sha256: Sha256,
    pub(crate) admission_run_identity: String,
    pub(crate) identity: Identity,
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Identity {
    pub(crate) target: Target,
    pub(crate) candidate_model: Model,
    pub(crate) grader_model: Model,
    pub(crate) index_manifest_ids: Option<Vec<Sha256>>,
}

/// The revision that was evaluated.
#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Target {
    pub(crate) revision_name: RevisionName,
    pub(crate) code_commit: Commit,
    pub(crate) artifact_manifest_set: Sha256,
    /// The digest of all that Azure says of it.
    pub(crate) evidence_sha256: Sha256,
    pub(crate) image: Option<String>,
    /// Shown when that digest differs.
    #[serde(flatten)]
    pub(crate) other: Map<String, Value>,
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Model {
    /// Its account.
    pub(crate) resource_id: ResourceId,
    pub(crate) endpoint: String,
    pub(crate) deployment: String,
    pub(crate) sku: String,
    pub(crate) model_format: String,
    pub(crate) model_name: String,
    pub(crate) model_version: String,
}

impl Document for Report {
    const NAME: &str = "evaluation report";
    const SCHEMAS: &[&str] = &["lex-assistant-eval-report/3"];
    const LIMIT: u64 = Manifest::LIMIT;

    fn validate(&self) -> Result<()> {
        same("gate_failures", "none", &format!("{:.600}", listed(&self.gate_failures)))?;
        Ok(same("activation_gate_passed", &true, &self.activation_gate_passed)?)
    }
}

/// The frozen cases.
#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Cases {
    pub(crate) frozen_at: Timestamp,
    pub(crate) author_id: String,
}

impl Document for Cases {
    const NAME: &str = "catalog of cases";
    const SCHEMAS: &[&str] = &["lex-assistant-eval/3"];
    const LIMIT: u64 = Manifest::LIMIT;
}

/// Who signed a review or an admission.
#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Signatory {
    pub(crate) key_id: String,
    pub(crate) reviewer_id: String,
}

/// A person's approval of the cases.
#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Review {
    #[serde(flatten)]
    pub(crate) by: Signatory,
    pub(crate) cases_sha256: Sha256,
    pub(crate) reviewed_at: Timestamp,
    decision: String,
}

impl Document for Review {
    const NAME: &str = "review";
    const SCHEMAS: &[&str] = &["lex-assistant-eval-review/1"];
    const LIMIT: u64 = Manifest::LIMIT;

    fn validate(&self) -> Result<()> {
        Ok(same("decision", "approved", &format!("{:.80}", self.decision))?)
    }
}

/// A permit to call one candidate. Whoever reads it can use it, until it expires.
#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Admission {
    #[serde(flatten)]
    pub(crate) by: Signatory,
    pub(crate) candidate_revision: RevisionName,
    pub(crate) candidate_image: String,
    pub(crate) code_commit: Commit,
    pub(crate) artifact_manifest_set: Sha256,
    pub(crate) catalog_sha256: Sha256,
    pub(crate) issued_at: Timestamp,
    pub(crate) expires_at: Timestamp,
    nonce: String,
}

impl Admission {
    /// What a report calls the run that this admitted.
    pub(crate) fn run_identity(&self) -> String {
        format!("{:.16}", Sha256::of(self.nonce.as_bytes()))
    }
}

impl Document for Admission {
    const NAME: &str = "admission";
    const SCHEMAS: &[&str] = &["lex-assistant-eval-admission/1"];
    const LIMIT: u64 = Manifest::LIMIT;

    fn validate(&self) -> Result<()> {
        let fits = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
        if self.nonce.len() == 43 && self.nonce.bytes().all(fits) {
            return Ok(());
        }
        Err(DocumentError::invalid("nonce", "is not 43 characters of base64url").into())
    }
}

/// How quickly a real browser showed the candidate's answers.
#[derive(Clone, Debug, Deserialize)]
pub(crate) struct BrowserEvidence {
    pub(crate) run_at: Timestamp,
    pub(crate) base_url: String,
    pub(crate) revision_name: RevisionName,
    pub(crate) code_commit: Commit,
    pub(crate) artifact_manifest_set: Sha256,
    pub(crate) candidate_evidence_sha256: Sha256,
    browser_name: String,
    samples_milliseconds: Vec<f64>,
    latency: Latency,
    maximum_p95_milliseconds: f64,
    passed: bool,
}

#[derive(Clone, Debug, Deserialize)]
struct Latency {
    p50_milliseconds: f64,
    p95_milliseconds: f64,
    p99_milliseconds: f64,
}

impl Document for BrowserEvidence {
    const NAME: &str = "file of browser evidence";
    const SCHEMAS: &[&str] = &["lex-assistant-browser-evidence/1"];
    const LIMIT: u64 = Manifest::LIMIT;

    fn validate(&self) -> Result<()> {
        same("browser_name", "chromium", &format!("{:.80}", self.browser_name))?;
        let mut samples = self.samples_milliseconds.clone();
        samples.sort_by(f64::total_cmp);
        if !(5..=20).contains(&samples.len()) {
            return Err(Mismatch::new("the number of samples", "5 to 20", samples.len()).into());
        }
        if samples[0] < 0.0 {
            return Err(Mismatch::new("the quickest sample", "at least 0", samples[0]).into());
        }
        let Latency { p50_milliseconds: p50, p95_milliseconds: p95, p99_milliseconds: p99 } =
            self.latency;
        for (percent, stated) in [(50, p50), (95, p95), (99, p99)] {
            let nearest_rank = samples[(percent * samples.len()).div_ceil(100) - 1];
            same(format_args!("latency.p{percent}_milliseconds"), &nearest_rank, &stated)?;
        }
        if p95 > self.maximum_p95_milliseconds {
            let most = format!("at most {}", self.maximum_p95_milliseconds);
            return Err(Mismatch::new("latency.p95_milliseconds", most, p95).into());
        }
        Ok(same("passed", &true, &self.passed)?)
    }
}

/// Who may sign a review or an admission.
#[derive(Clone, Debug, Deserialize)]
pub(crate) struct ReviewRoots {
    pub(crate) authorities: Vec<Authority>,
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Authority {
    pub(crate) reviewer_id: String,
    #[serde(flatten)]
    pub(crate) key: TrustRoot,
}

impl ReviewRoots {
    /// A key that has been revoked since must not stay good for an older commit.
    pub(crate) fn revoke_as(&mut self, later: &Self) {
        for Authority { key, .. } in &mut self.authorities {
            let twins = later.authorities.iter().map(|it| &it.key);
            let mut twins = twins.filter(|it| it.fingerprint_sha256 == key.fingerprint_sha256);
            key.revoked_at = key.revoked_at.or(twins.find_map(|it| it.revoked_at));
        }
    }
}

impl Document for ReviewRoots {
    const NAME: &str = "review-roots file";
    const SCHEMAS: &[&str] = &["lex-assistant-eval-review-roots/1"];
    const EDITED: bool = true;

    fn validate(&self) -> Result<()> {
        let keys = || self.authorities.iter().map(|authority| &authority.key);
        if let Some(id) = first_repeat(keys().map(|key| &key.key_id)) {
            return Err(DocumentError::invalid(format!("key_id `{id}`"), "is repeated").into());
        }
        keys().try_for_each(TrustRoot::validate)
    }
}
