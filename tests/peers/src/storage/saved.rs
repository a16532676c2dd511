//! Saves a container's blobs, and puts them back.

use bytes::Bytes;
use reqwest::header::HeaderMap;

use super::{Azurite, Container, Storage};

pub struct SavedBlobs(Vec<Blob>);

struct Blob {
    name: String,
    etag: String,
    /// Its type and its metadata.
    labels: HeaderMap,
    body: Bytes,
}

impl Storage {
    pub fn save(&self) -> SavedBlobs {
        let save = |name: String| {
            let (_, headers, body) = self.exchange(self.request("GET", &format!("/{name}")));
            let labels = headers
                .iter()
                .filter(|(key, _)| *key == "content-type" || key.as_str().starts_with("x-ms-meta-"))
                .map(|(key, value)| (key.clone(), value.clone()));
            Blob { name, etag: etag(&headers), labels: labels.collect(), body }
        };
        SavedBlobs(self.names("").into_iter().map(save).collect())
    }

    /// Leaves exactly the saved blobs. Azurite gives each a new ETag, but documents name the old
    /// one, so the front goes on showing that.
    pub fn restore(&self, saved: &SavedBlobs) {
        self.delete_container();
        *self.front.container() = Container::on(Azurite::shared().unwrap());
        self.create_container();
        for blob in &saved.0 {
            let put = self.request("PUT", &format!("/{}", blob.name));
            let put = put.header("x-ms-blob-type", "BlockBlob").headers(blob.labels.clone());
            let (status, headers, _) = self.exchange(put.body(blob.body.clone()));
            assert_eq!(status, 201);
            self.front
                .container()
                .etags
                .push(Alias { shown: blob.etag.clone(), real: etag(&headers) });
        }
    }
}

/// The ETag of a restored blob.
#[derive(Clone)]
pub(super) struct Alias {
    pub(super) shown: String,
    pub(super) real: String,
}

fn etag(headers: &HeaderMap) -> String {
    headers["etag"].to_str().unwrap().trim_matches('"').to_owned()
}
