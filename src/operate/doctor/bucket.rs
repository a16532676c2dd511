//! The S3 buckets: conditional writes, Object Lock, what is public, and what is left unfinished.

use std::collections::BTreeSet;

use super::{Check, Verdict, github::unchecked};
use crate::{
    config::Project,
    destinations::{BucketError, BucketReleases, LockSettings},
    error::{Result, some_of},
    services::s3::{
        Bucket,
        layout::{SCRATCH, is_for_files},
    },
};

pub(super) async fn check(project: &Project) -> Vec<Check> {
    let mut checks = Vec::new();
    for bucket in project.buckets() {
        if let Err(error) = project.retry.run(|| bucket.require_all_conditions()).await {
            checks.push(Check::error("s3_conditions", Verdict::Fail, &error));
            continue;
        }
        checks.push(Check::pass(
            "s3_conditions",
            format!("{bucket} keeps to the conditions of a write"),
        ));
        if let Some(releases) = project.bucket_releases().filter(|it| it.bucket.url == bucket.url) {
            checks.push(object_lock(releases).await);
            let prefix = project.retry.run(|| bucket.require_own_prefix()).await;
            checks.push(Check::of(
                "s3_prefix",
                prefix.map(|()| format!("{bucket} has no other project's releases")),
            ));
        }
        checks
            .push(privacy(project, bucket).await.unwrap_or_else(|it| unchecked("s3_privacy", &it)));
        checks
            .push(uploads(project, bucket).await.unwrap_or_else(|it| unchecked("s3_uploads", &it)));
    }
    if project.bucket_releases().is_some()
        && (project.releases_datasets() || project.evaluation().is_ok())
    {
        let hint = "set `nightly.dataset` to `never` and remove [evaluation], or publish to GitHub";
        checks.push(Check::fail("attestations", BucketError::NoForge, hint));
    }
    checks
}

async fn object_lock(releases: &BucketReleases) -> Check {
    const NAME: &str = "immutability";
    let LockSettings { mode, period } = releases.lock;
    let days = period.as_secs() / 86_400;
    match releases.require_object_lock().await {
        Ok(()) => Check::pass(
            NAME,
            format!("Object Lock is on; a release is locked for {days} days, in {mode} mode"),
        ),
        Err(error) => unchecked(NAME, &error),
    }
}

async fn privacy(project: &Project, bucket: &Bucket) -> Result<Check> {
    const NAME: &str = "s3_privacy";
    Ok(match project.retry.run(|| bucket.is_staging_public()).await? {
        false => Check::pass(NAME, format!("staging in {bucket} cannot be read without a login")),
        true => Check::fail(
            NAME,
            format!("anyone can read what is staged in {bucket}"),
            "let the bucket's policy open only tuf/ and releases/; the manual's docs/guides/s3.md has that policy",
        ),
    })
}

async fn uploads(project: &Project, bucket: &Bucket) -> Result<Check> {
    const NAME: &str = "s3_uploads";
    let listed = project.retry.run(|| bucket.unfinished(None)).await?;
    let keys = BTreeSet::from_iter(listed.into_iter().map(|upload| upload.key));
    let mut unfinished = Vec::new();
    for key in keys.iter().filter(|key| is_for_files(key) && *key != SCRATCH) {
        // The list of all may have those of other buckets.
        if !project.retry.run(|| bucket.unfinished(Some(key))).await?.is_empty() {
            unfinished.push(key);
        }
    }
    Ok(match unfinished.is_empty() {
        true => Check::pass(NAME, format!("no upload to {bucket} is unfinished")),
        false => Check::warn(
            NAME,
            format!(
                "these uploads are unfinished, and their parts are paid for: {}",
                some_of(unfinished)
            ),
            "run the command that was cut short again, or give it up with `lexops abandon` or `lexops cleanup --staged`",
        ),
    })
}
