//! A copy of a project's signed channels and releases, in a folder, on any web server, or in a bucket.
//!
//! Nothing in a mirror is trusted, so plain HTTP will do. A web server is sent no credential of ours.

use std::{
    fmt,
    io::{ErrorKind, Seek, SeekFrom},
    path::PathBuf,
    str::FromStr,
    sync::Arc,
};

use url::Url;

use super::{
    Conditional, Http, Retry, http,
    s3::{Bucket, BucketUrl, Server, Wanted},
};
use crate::{
    documents::{AssetName, Tag},
    error::Result,
    system::{Sink, disk},
    verify::VerifyError,
};

#[derive(Clone)]
pub(crate) enum MirrorAddress {
    Folder(PathBuf),
    Url(Url),
    /// Read with the AWS login, so that it can be private.
    Bucket(BucketUrl),
}

impl FromStr for MirrorAddress {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let expected =
            "expected a folder, or an address that starts with https://, http://, s3:// or file://";
        match text.contains("://").then(|| Url::parse(text)) {
            _ if text.starts_with("s3://") => text.parse().map(Self::Bucket),
            None => Ok(Self::Folder(text.into())),
            Some(Ok(url)) if matches!(url.scheme(), "http" | "https") => Ok(Self::Url(url)),
            Some(Ok(url)) if url.scheme() == "file" => {
                url.to_file_path().map(Self::Folder).map_err(|()| expected)
            }
            Some(_) => Err(expected),
        }
    }
}

/// Without a password or a query, which may be secret.
impl fmt::Display for MirrorAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(folder) => folder.display().fmt(f),
            Self::Bucket(url) => url.fmt(f),
            Self::Url(url) => write!(f, "{}{}", http::origin(url), url.path()),
        }
    }
}

#[derive(Clone)]
pub(crate) struct Mirror {
    pub(crate) address: MirrorAddress,
    pub(crate) http: Arc<Http>,
    pub(crate) s3: Arc<Server>,
    pub(crate) retry: Retry,
}

impl Mirror {
    /// The folder of the TUF repository.
    pub(crate) const CHANNELS: &str = "tuf";
    /// The folder that has a folder of assets for each release.
    pub(crate) const RELEASES: &str = "releases";

    /// Appends the rest of an asset to `sink`.
    pub(crate) async fn asset(&self, tag: &Tag, name: &AssetName, sink: &Sink) -> Result<()> {
        let path = format!("{}/{tag}/{name}", Self::RELEASES);
        let missing = || VerifyError::Missing(format!("{path} of the mirror")).into();
        self.download(&path, sink).await?.then_some(()).ok_or_else(missing)
    }

    /// Appends the rest of a file to `sink`. False if the mirror lacks it.
    pub(crate) async fn download(&self, path: &str, sink: &Sink) -> Result<bool> {
        match &self.address {
            MirrorAddress::Folder(folder) => {
                let (path, sink) = (folder.join(path), sink.clone());
                disk::blocking(move || copy(path, &sink)).await
            }
            MirrorAddress::Bucket(url) => {
                let bucket = Bucket::new(self.s3.clone(), url.clone(), None);
                let download = || bucket.download(path, Wanted::Current, sink);
                Ok(self.retry.resume(sink, download).await? != Conditional::Stale)
            }
            MirrorAddress::Url(base) => {
                let url = http::below(base, path);
                let action = format!("reading {path} from {}", self.address);
                let download = || async {
                    match self.http.try_download(&action, url.clone(), sink).await? {
                        Ok(()) => Ok(true),
                        // A bucket that may not be listed answers 403 for what it lacks.
                        Err(403 | 404 | 410) => Ok(false),
                        Err(status) => {
                            Err(http::failure(&action, status, "", "check the address").into())
                        }
                    }
                };
                self.retry.resume(sink, download).await
            }
        }
    }
}

fn copy(path: PathBuf, sink: &Sink) -> Result<bool> {
    match fs_err::metadata(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
        // Opening a pipe would wait for ever.
        Ok(found) if !found.is_file() => {
            Err(VerifyError::NotAFile(path.display().to_string()).into())
        }
        _ => {
            let mut file = fs_err::File::open(path)?;
            file.seek(SeekFrom::Start(sink.len()))?;
            Ok(sink.fill(file).map(|()| true)?)
        }
    }
}
