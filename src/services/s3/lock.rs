//! Object Lock, which keeps a version from being deleted until a date.

use std::fmt;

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
    #[serde(alias = "GOVERNANCE")]
    Governance,
    /// Nobody, not even the account's owner.
    #[serde(alias = "COMPLIANCE")]
    Compliance,
}

impl LockMode {
    fn parse(text: &str) -> Option<Self> {
        [Self::Governance, Self::Compliance]
            .into_iter()
            .find(|it| text.eq_ignore_ascii_case(it.as_str()))
    }

    fn as_str(self) -> &'static str {
        match self {
            Self::Governance => "GOVERNANCE",
            Self::Compliance => "COMPLIANCE",
        }
    }
}

/// As `lexops.toml` has it.
impl fmt::Display for LockMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.as_str().to_lowercase())
    }
}

/// A bucket's setting.
pub(crate) enum ObjectLock {
    Off,
    /// With the mode in which the bucket itself locks whatever is written, if it does.
    On(Option<LockMode>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Retention {
    pub(crate) mode: LockMode,
    pub(crate) until: Timestamp,
}

impl Retention {
    pub(super) fn read(headers: &HeaderMap) -> Option<Self> {
        let mode = LockMode::parse(&header(headers, MODE)?)?;
        Some(Self { mode, until: header(headers, UNTIL)?.parse().ok()? })
    }
}

impl Bucket {
    pub(crate) async fn object_lock(&self) -> Result<ObjectLock> {
        /// Any of the three levels of the answer.
        #[derive(Default, Deserialize)]
        #[serde(rename_all = "PascalCase", default)]
        struct Configuration {
            object_lock_enabled: String,
            rule: Option<Box<Self>>,
            default_retention: Option<Box<Self>>,
            mode: String,
        }
        let request = self.ask("reading the Object Lock setting of").query("object-lock", "");
        let found = match request.xml::<Configuration>("ObjectLockConfiguration").await? {
            Err(refusal) if refusal.is_absent() || refusal.status == 501 => {
                Configuration::default()
            }
            answer => answer?.0,
        };
        let default = found.rule.and_then(|rule| LockMode::parse(&rule.default_retention?.mode));
        Ok(if found.object_lock_enabled == "Enabled" {
            ObjectLock::On(default)
        } else {
            ObjectLock::Off
        })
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
