//! A project that keeps everything in a bucket of a real S3 server.

use std::ops::{Deref, DerefMut};

use lexops_peers::S3;
use serde_json::Value;

use super::{Sandbox, channel_in, cloud::QUICK};

/// Bytes that differ for each seed, and in each part of an upload.
pub fn noise(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    // A debug build is slow to draw them all.
    let chance = &mut fastrand::Rng::with_seed(seed);
    bytes
        .chunks_mut(4096)
        .for_each(|chunk| chunk.iter_mut().take(8).for_each(|it| *it = chance.u8(..)));
    bytes
}

/// Its prefix is `app`, and its repository `local/project`.
pub struct BucketProject {
    sandbox: Sandbox,
    pub s3: S3,
}

impl Deref for BucketProject {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl DerefMut for BucketProject {
    fn deref_mut(&mut self) -> &mut Sandbox {
        &mut self.sandbox
    }
}

impl BucketProject {
    /// Nothing, and a skip, when MinIO is not installed.
    pub fn new() -> Option<Self> {
        S3::minio().map(Self::on)
    }

    pub fn on(s3: S3) -> Self {
        let mut project = Self { sandbox: Sandbox::new(), s3 };
        project.sandbox.use_s3(&project.s3);
        project.ok(&format!("init --s3 {}", project.url()));
        project.configure("network", QUICK);
        project
    }

    pub fn url(&self) -> String {
        format!("s3://{}/app", self.s3.bucket)
    }

    /// Goes on in another bucket, as if it had always been there.
    pub fn move_to(&mut self, s3: S3) -> S3 {
        self.replace("lexops.toml", &self.s3.bucket, &s3.bucket);
        self.sandbox.use_s3(&s3);
        std::mem::replace(&mut self.s3, s3)
    }

    /// Writes a release of one small file, and gives the command that publishes it.
    pub fn small(&self, tag: &str) -> String {
        self.write("dist/tool.txt", tag);
        format!("publish files dist --tag {tag}")
    }

    /// A machine that has only the login and the trust roots.
    pub fn consumer(&self) -> Sandbox {
        let mut consumer = Sandbox::new();
        consumer.use_s3(&self.s3);
        consumer.write("roots.json", self.read("trust-roots.json"));
        consumer
    }

    pub fn claim(&self, tag: &str) -> Value {
        self.s3.json(&format!("app/publication-runs/_files/local/project/{tag}.json"))
    }

    /// What a channel names, as a TUF client finds it in the bucket.
    pub fn named_by(&self, channel: &str) -> Option<String> {
        let read = |name: &str| {
            let key = name.replace("/local/project", "").replace("/metadata", "");
            Some(self.s3.direct("GET", &format!("/app/{key}"), &[], ""))
                .filter(|it| it.status == 200)
                .map(|it| it.body)
        };
        channel_in(&read, "local/project", channel)
    }

    /// Stands for the wait until a dead run's claim lapses.
    pub fn expire_claims(&self) {
        for key in self.s3.keys("app/publication-runs/") {
            let mut claim = self.s3.json(&key);
            if claim["holder"].is_object() {
                claim["holder"]["expires_at"] = "2000-01-01T00:00:00Z".into();
                assert_eq!(
                    self.s3.direct("PUT", &format!("/{key}"), &[], &claim.to_string()).status,
                    200
                );
            }
        }
    }

    /// Exactly these are public, each with one record and so many files, and nothing is left over.
    #[track_caller]
    pub fn assert_published(&self, releases: &[(&str, usize)]) {
        let records = releases.iter().map(|(tag, _)| format!("app/published/{tag}.json"));
        assert_eq!(self.s3.versions("app/published/"), Vec::from_iter(records));
        for (tag, files) in releases {
            assert_eq!(self.s3.versions(&format!("app/releases/{tag}/")).len(), *files);
            assert_eq!(self.claim(tag)["state"], "done");
        }
        assert_eq!(self.s3.uploads(), [""; 0]);
    }
}

impl Sandbox {
    pub fn use_s3(&mut self, s3: &S3) {
        s3.environment().into_iter().for_each(|(name, value)| self.set(name, value));
    }
}
