//! Trying a server's conditional writes. One that ignored them would let two runs both win.

use bytes::Bytes;

use super::{Bucket, Condition, layout::SCRATCH};
use crate::{
    error::{Code, Diagnosis, Diagnostic, Result},
    services::{Conditional, Labels, http},
    system::Meter,
};

const TEXT: &str = "\"lexops tries the server's conditional writes on this key.\"\n";
const WRONG_ETAG: &str = "00000000000000000000000000000000";

#[derive(Debug, thiserror::Error)]
#[error("the server of {0} {1}, so runs could not agree on a release there")]
struct Unsafe(String, &'static str);

impl Diagnostic for Unsafe {
    fn diagnose(&self) -> Diagnosis {
        Code::HOST_UNSUPPORTED
            .hint("upgrade the server, or use one that has S3's conditional writes")
    }
}

impl Bucket {
    /// Precedes a process's first write. Where the scratch key exists, this changes nothing.
    pub(crate) async fn require_conditions(&self) -> Result<()> {
        let probe = async || {
            let put = |condition| self.put_json(SCRATCH, condition, Bytes::from(TEXT), None);
            let created = put(Condition::Absent).await?;
            if created != Conditional::Stale && put(Condition::Absent).await? != Conditional::Stale
            {
                return Err(self.refuse("ignores `If-None-Match`"));
            }
            if put(Condition::ETag(WRONG_ETAG)).await? != Conditional::Stale {
                return Err(self.refuse("ignores `If-Match`"));
            }
            // Only the run that has made the key replaces it, so nothing else can make this stale.
            if let Conditional::Done(written) = &created
                && put(Condition::ETag(&written.etag)).await? == Conditional::Stale
            {
                // The next run is to find this out too.
                let _ = self.erase(SCRATCH, written).await;
                return Err(self.refuse("refuses an `If-Match` that holds"));
            }
            Ok(())
        };
        self.probed.get_or_try_init(probe).await.copied()
    }

    /// The same, and also for the end of an upload in parts. That takes more requests, and a server
    /// that fails only there can spoil a staged file or a mirror, but no claim or locked release.
    pub(crate) async fn require_all_conditions(&self) -> Result<()> {
        self.require_conditions().await?;
        let source = (&self.object_version(SCRATCH, None), TEXT.len() as u64);
        let labels = Labels { content_type: "application/json".to_owned(), metadata: [].into() };
        for condition in [Condition::Absent, Condition::ETag(WRONG_ETAG)] {
            let upload = self.copy(SCRATCH, source, &labels, (None, &Meter::default())).await?;
            if self.finish(SCRATCH, &upload, &labels, condition).await? != Conditional::Stale {
                return Err(self.refuse("ignores the condition that ends an upload in parts"));
            }
        }
        Ok(())
    }

    /// Whether anyone can read staging, with no login. The scratch key must exist.
    pub(crate) async fn is_staging_public(&self) -> Result<bool> {
        let (http, action) = (&self.server.http, format!("reading {self} with no login"));
        // MinIO closes the connection after a refusal, and does not say so.
        let request =
            http.client()?.get(self.web_url(Some(SCRATCH))?).header("connection", "close");
        match http.send(&action, request).await?.status().as_u16() {
            200..300 => Ok(true),
            // AWS answers 400 where the bucket's encryption needs a login.
            400 | 401 | 403 | 404 => Ok(false),
            status => Err(http::failure(&action, status, "", "check the bucket's region").into()),
        }
    }

    fn refuse(&self, problem: &'static str) -> crate::Error {
        Unsafe(self.to_string(), problem).into()
    }
}
