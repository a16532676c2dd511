//! Object Lock, which keeps a version from being deleted until a date.

use jiff::Timestamp;
use reqwest::{Method, header::HeaderMap};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    Bucket,
    request::{Request, XMLNS, header},
};
use crate::{documents::Sha256, error::Result, services::Conditional};

const MODE: &str = "x-amz-object-lock-mode";
const UNTIL: &str = "x-amz-object-lock-retain-until-date";

/// Who can lift a lock before its time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum LockMode {
    /// Whoever has the permission `s3:BypassGovernanceRetention`.
    #[default]
    Governance,
    /// Nobody, not even the account's owner.
    Compliance,
}

impl LockMode {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Governance => "GOVERNANCE",
            Self::Compliance => "COMPLIANCE",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Retention {
    pub(crate) mode: LockMode,
    pub(crate) until: Timestamp,
}

impl Retention {
    pub(super) fn read(headers: &HeaderMap) -> Option<Self> {
        let found = header(headers, MODE)?;
        let mut modes = [LockMode::Governance, LockMode::Compliance].into_iter();
        let mode = modes.find(|mode| found.eq_ignore_ascii_case(mode.as_str()))?;
        Some(Self { mode, until: header(headers, UNTIL)?.parse().ok()? })
    }
}

impl Bucket {
    pub(crate) async fn has_object_lock(&self) -> Result<bool> {
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct Configuration {
            object_lock_enabled: Option<String>,
        }
        let request = self.ask("reading the Object Lock setting of").query("object-lock", "");
        match request.xml::<Configuration>("ObjectLockConfiguration").await? {
            Err(refusal) if refusal.is_absent() || refusal.status == 501 => Ok(false),
            answer => Ok(answer?.0.object_lock_enabled.is_some_and(|it| it == "Enabled")),
        }
    }

    /// Locks one version. Stale if that is gone.
    pub(crate) async fn lock(
        &self,
        key: &str,
        version_id: &str,
        Retention { mode, until }: &Retention,
    ) -> Result<Conditional<()>> {
        let xml = format!(
            "<Retention {XMLNS}><Mode>{}</Mode><RetainUntilDate>{until:.0}</RetainUntilDate></Retention>",
            mode.as_str()
        );
        let (request, digest) =
            (self.request("locking", Method::PUT, key), Sha256::of(xml.as_bytes()));
        let request = request.query("retention", "").version(Some(version_id));
        let request = request.header("x-amz-sdk-checksum-algorithm", "SHA256");
        match request.checked_body(xml.into(), digest).send().await? {
            Err(refusal) if refusal.is_absent() => Ok(Conditional::Stale),
            answer => Ok(Conditional::Done(answer.map(drop)?)),
        }
    }
}

impl Request<'_> {
    pub(super) fn locking(self, Retention { mode, until }: &Retention) -> Self {
        self.header(MODE, mode.as_str()).header(UNTIL, format!("{until:.0}"))
    }
}
