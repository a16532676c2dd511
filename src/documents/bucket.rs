//! What lexops keeps in an S3 bucket besides records and files.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{AssetName, Document, Listing, Measure, Repository, Sha256, Tag};

constant!(pub(crate) BucketSchema = "lexops-bucket/1");
constant!(pub(crate) BucketReleaseSchema = "lexops-bucket-release/1");

/// Says how the keys under a prefix are laid out. It is written once.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct BucketLayout {
    pub(crate) schema: BucketSchema,
    /// The repository whose mirror is the prefix itself. Any other is under `repositories/`.
    pub(crate) repository: Option<Repository>,
}

impl Document for BucketLayout {
    const NAME: &str = "layout of a bucket";
    const SCHEMAS: &[&str] = &["lexops-bucket/1"];
    const LIMIT: u64 = 64 << 10;
}

/// A release in a bucket. Creating this record is what makes the release public.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct BucketRelease {
    pub(crate) schema: BucketReleaseSchema,
    pub(crate) repository: Repository,
    pub(crate) tag: Tag,
    pub(crate) listing: Listing,
    pub(crate) assets: BTreeMap<AssetName, BucketAsset>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct BucketAsset {
    pub(crate) size: u64,
    pub(crate) sha256: Sha256,
    /// S3's id of the locked version. A lock protects a version, and not its name.
    pub(crate) version_id: String,
}

impl BucketAsset {
    pub(crate) fn measure(&self) -> Measure {
        Measure { size: self.size, sha256: self.sha256 }
    }
}

impl Document for BucketRelease {
    const NAME: &str = "record of a release in a bucket";
    const SCHEMAS: &[&str] = &["lexops-bucket-release/1"];
    const LIMIT: u64 = 4 << 20;
}
