//! Puts the retry policy above a back end. What is safe to repeat blindly is repeated here, and
//! every other write goes through once.

use async_trait::async_trait;
use bytes::Bytes;
use jiff::Timestamp;

use super::{
    Body, Conditional, Retry,
    releases::{Asset, Immutability, Publication, Release, ReleaseHost, Shown, TagRef, Upload},
    signer::{KeyInfo, Signer},
    store::{Batch, Labels, Record, Records, Sent, StagedFile, Staging, Version},
};
use crate::{
    documents::{Commit, Repository, Sha256, Signature, Tag},
    error::Result,
    system::{Meter, Sink},
    verify::Authority,
};

pub(crate) struct Retrying<T> {
    pub(crate) inner: T,
    pub(crate) retry: Retry,
}

/// Implements a trait by passing each call on. A call is `repeated`, `resumed` from what its sink
/// holds, or made `once`.
macro_rules! pass_on {
    ($service:ident {
        $(fn $plain:ident() -> $text:ty;)?
        repeated { $(fn $read:ident($($r:ident: $rt:ty),*) -> $rr:ty;)* }
        resumed { $(fn $get:ident($($g:ident: $gt:ty),*) -> $gr:ty;)? }
        once { $(fn $write:ident($($w:ident: $wt:ty),*) -> $wr:ty;)* }
    }) => {
        #[async_trait]
        impl<T: $service> $service for Retrying<T> {
            $(fn $plain(&self) -> $text {
                self.inner.$plain()
            })?
            $(async fn $read(&self, $($r: $rt),*) -> Result<$rr> {
                self.retry.run(|| self.inner.$read($($r),*)).await
            })*
            $(async fn $get(&self, $($g: $gt,)* sink: &Sink) -> Result<$gr> {
                self.retry.resume(sink, || self.inner.$get($($g,)* sink)).await
            })?
            $(async fn $write(&self, $($w: $wt),*) -> Result<$wr> {
                self.inner.$write($($w),*).await
            })*
        }
    };
}

pass_on!(Records {
    fn location() -> String;
    repeated {
        fn names(prefix: &str) -> Vec<String>;
        fn read(name: &str, limit: u64) -> Option<Record>;
        fn read_along(name: &str, limit: u64) -> Option<Record>;
        fn check_channels_writable() -> ();
        fn version(name: &str) -> Option<Version>;
    }
    resumed {}
    once {
        fn swap(name: &str, seen: Option<&Version>, bytes: Bytes) -> Conditional<Version>;
        fn remove(name: &str, seen: &Version) -> Conditional<()>;
        fn apply(batch: &Batch) -> Conditional<()>;
    }
});

pass_on!(Staging {
    fn location() -> String;
    repeated {
        fn head(name: &str) -> Option<StagedFile>;
        fn list(prefix: &str) -> Vec<StagedFile>;
        fn discard_unfinished(folder: &str, now: Timestamp) -> ();
    }
    resumed {
        fn download(file: &StagedFile) -> Conditional<()>;
    }
    once {
        fn send(name: &str, file: (&Body, &Labels), retry: &Retry, meter: &Meter) -> Sent;
        fn commit(name: &str, seen: Option<&Version>, sent: &Sent) -> Conditional<()>;
        fn relabel(name: &str, seen: &Version, labels: &Labels) -> Conditional<()>;
        fn delete(name: &str, seen: &Version) -> Conditional<()>;
    }
});

pass_on!(ReleaseHost {
    fn location() -> String;
    repeated {
        fn immutability(repository: &Repository) -> Immutability;
        fn can_push(repository: &Repository) -> bool;
        fn repository_id(repository: &Repository) -> Option<u64>;
        fn tag(repository: &Repository, tag: &Tag) -> Option<TagRef>;
        fn releases(repository: &Repository) -> Vec<Release>;
        fn drafts(repository: &Repository) -> Vec<Release>;
        fn release(repository: &Repository, id: u64) -> Option<Release>;
        fn public_release(repository: &Repository, tag: &Tag) -> Option<Release>;
        fn latest(repository: &Repository) -> Option<Release>;
        fn assets(repository: &Repository, release: u64) -> Option<Vec<Asset>>;
        fn attests(repository: &Repository) -> bool;
        fn attestations(repository: &Repository, tag: &Tag, tag_object: &Commit) -> Vec<Vec<u8>>;
    }
    resumed {
        fn download(repository: &Repository, asset: &Asset) -> ();
    }
    once {
        fn create_tag(repository: &Repository, tag: &Tag, commit: &Commit) -> Conditional<()>;
        fn make_latest(repository: &Repository, id: u64) -> ();
        fn create_draft(repository: &Repository, shown: Shown<'_>) -> Release;
        fn publish(repository: &Repository, id: u64, shown: Shown<'_>) -> Publication;
        fn unpublish(repository: &Repository, id: u64, shown: Shown<'_>) -> Conditional<()>;
        fn delete_release(repository: &Repository, id: u64) -> ();
        fn upload(repository: &Repository, id: u64, upload: &Upload, meter: &Meter) -> Conditional<Asset>;
        fn delete_asset(repository: &Repository, id: u64) -> Conditional<()>;
        fn authority() -> Authority;
    }
});

// A signature that nobody received changes nothing.
pass_on!(Signer {
    repeated {
        fn describe() -> KeyInfo;
        fn sign(digest: &Sha256) -> Signature;
    }
    resumed {}
    once {}
});
