//! Lists of keys, of versions, of unfinished uploads and of their parts.

use jiff::Timestamp;
use reqwest::Method;
use serde::Deserialize;

use super::{
    Bucket,
    objects::lacking,
    request::{Answer, Request},
};
use crate::error::Result;

/// An entry in the list of versions.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct Listed {
    pub(crate) key: String,
    #[serde(rename = "VersionId")]
    pub(crate) id: String,
    pub(crate) is_latest: bool,
    pub(crate) last_modified: Timestamp,
    /// It has no bytes, and makes the key look absent while it is the latest.
    #[serde(skip)]
    pub(crate) is_marker: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct Unfinished {
    pub(crate) key: String,
    pub(super) upload_id: String,
    /// SeaweedFS does not say.
    pub(crate) initiated: Option<Timestamp>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Part {
    pub(super) part_number: usize,
    #[serde(rename = "ETag")]
    pub(super) etag: String,
    /// SeaweedFS keeps none, and a copied part has none.
    #[serde(rename = "ChecksumSHA256")]
    pub(super) checksum: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Current {
    key: String,
}

/// A page of any of the four lists.
#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
struct Page {
    contents: Vec<Current>,
    version: Vec<Listed>,
    delete_marker: Vec<Listed>,
    upload: Vec<Unfinished>,
    part: Vec<Part>,
    is_truncated: bool,
    next_continuation_token: String,
    next_key_marker: String,
    next_version_id_marker: String,
    next_upload_id_marker: String,
    next_part_number_marker: String,
}

impl Bucket {
    /// Every key that starts with `prefix`. Unless `is_deep`, none that has a slash after that.
    pub(crate) async fn keys(&self, prefix: &str, is_deep: bool) -> Result<Vec<String>> {
        let request = || {
            let request = self.listing(prefix).query("list-type", "2");
            if is_deep { request } else { request.query("delimiter", "/") }
        };
        let found =
            pages(request, "ListBucketResult").await??.into_iter().flat_map(|it| it.contents);
        Ok(found.filter_map(|it| self.url.relative_key(&it.key)).collect())
    }

    /// The versions of every key that starts with `prefix`. Of one key's objects, the newest is first.
    pub(crate) async fn versions(&self, prefix: &str) -> Result<Vec<Listed>> {
        let request = || self.listing(prefix).query("versions", "");
        let all = pages(request, "ListVersionsResult").await??.into_iter().flat_map(|page| {
            let markers = page.delete_marker.into_iter().map(|it| Listed { is_marker: true, ..it });
            page.version.into_iter().chain(markers)
        });
        Ok(all
            .filter_map(|it| Some(Listed { key: self.url.relative_key(&it.key)?, ..it }))
            .collect())
    }

    /// The unfinished uploads of one key, or of all. MinIO finds nothing by any other prefix, and
    /// among all it lists those of other buckets too.
    pub(crate) async fn unfinished(&self, key: Option<&str>) -> Result<Vec<Unfinished>> {
        let request = || match key {
            Some(key) => self.listing(key).query("uploads", ""),
            None => self.ask("listing the unfinished uploads of").query("uploads", ""),
        };
        let all = pages(request, "ListMultipartUploadsResult").await??.into_iter();
        let ours = all
            .flat_map(|page| page.upload)
            .filter_map(|it| Some(Unfinished { key: self.url.relative_key(&it.key)?, ..it }));
        Ok(ours.filter(|it| key.is_none_or(|key| it.key == key)).collect())
    }

    /// None if the upload has ended.
    pub(super) async fn parts(&self, key: &str, upload_id: &str) -> Result<Vec<Part>> {
        let request =
            || self.request("listing the parts of", Method::GET, key).query("uploadId", upload_id);
        match pages(request, "ListPartsResult").await? {
            Err(refusal) if refusal.is_absent() => Ok(Vec::new()),
            pages => Ok(pages?.into_iter().flat_map(|page| page.part).collect()),
        }
    }

    fn listing(&self, prefix: &str) -> Request<'_> {
        self.ask("listing").query("prefix", &self.url.full_key(prefix))
    }
}

async fn pages<'a>(request: impl Fn() -> Request<'a>, root: &str) -> Result<Answer<Vec<Page>>> {
    let (mut pages, mut markers) = (Vec::new(), Vec::<(&str, String)>::new());
    loop {
        let next = markers.iter().fold(request(), |it, (name, value)| it.query(name, value));
        let action = next.action.clone();
        let page: Page = match next.xml(root).await? {
            Ok((page, _)) => page,
            Err(refusal) => return Ok(Err(refusal)),
        };
        let mut after = vec![
            ("continuation-token", page.next_continuation_token.clone()),
            ("key-marker", page.next_key_marker.clone()),
            ("version-id-marker", page.next_version_id_marker.clone()),
            ("upload-id-marker", page.next_upload_id_marker.clone()),
            ("part-number-marker", page.next_part_number_marker.clone()),
        ];
        after.retain(|(_, value)| !value.is_empty());
        let is_last = !page.is_truncated;
        pages.push(page);
        if is_last {
            return Ok(Ok(pages));
        }
        if after.is_empty() || after == markers {
            return Err(lacking(&action, "way to the next page").into());
        }
        markers = after;
    }
}
