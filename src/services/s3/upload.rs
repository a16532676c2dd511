//! Uploads and server-side copies. Both stay invisible until one conditional write ends them.
//!
//! A cut upload resumes from any machine: the server lists the parts that it has, with their digests.

use std::{collections::BTreeMap, time::Duration};

use bytes::Bytes;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use quick_xml::escape::escape;
use reqwest::Method;
use serde::Deserialize;

use super::{
    Bucket, Condition, ObjectVersion, PIECE_BYTES, PIECES_IN_FLIGHT, Written,
    layout::{is_staged, name_in},
    listing::{Part, Unfinished},
    request::{Request, XMLNS, checksum},
};
use crate::{
    documents::{Measure, Sha256},
    error::Result,
    services::{Body, Conditional, Labels, Retry, http},
    system::{Meter, Sink},
};

/// An upload has at most 10,000 parts.
pub(crate) const MOST_BYTES: u64 = 10_000 * PIECE_BYTES;
/// The server copies this much before it must show a sign of life.
const COPIED_PART_BYTES: u64 = 128 << 20;
/// An upload that nobody has finished in this time will not be resumed.
const FORGOTTEN_AFTER: Duration = Duration::from_hours(7 * 24);

/// What waits for [`Bucket::finish`].
pub(crate) enum Upload {
    /// It is small, and will go in that one request.
    Whole(Bytes, Sha256),
    Parts(Parts),
}

pub(crate) struct Parts {
    upload_id: String,
    parts: Vec<Part>,
    /// An earlier run began it, and chose its labels.
    pub(crate) is_resumed: bool,
    /// The other uploads that the key had when this one began.
    rivals: Vec<Unfinished>,
}

#[derive(Deserialize)]
struct Tagged {
    #[serde(rename = "ETag")]
    etag: String,
}

impl Bucket {
    /// Sends the parts that the server lacks, and gives the measure of all that was read.
    pub(crate) async fn send(
        &self,
        key: &str,
        (body, labels): (&Body, &Labels),
        retry: &Retry,
        meter: &Meter,
    ) -> Result<(Upload, Measure)> {
        let whole = Sink::discard();
        let mut pieces = body.pieces(PIECE_BYTES, whole.clone())?;
        let mut next = async || {
            let room = self.server.room_for_a_piece().await;
            Ok::<_, crate::Error>(pieces.try_next().await?.map(|piece| (piece, room)))
        };
        let first = match next().await? {
            Some(((digest, bytes), room)) if bytes.len() as u64 == PIECE_BYTES => {
                ((digest, bytes), room)
            }
            small => {
                let (digest, bytes) = small.map_or((Sha256::of(b""), Bytes::new()), |it| it.0);
                return Ok((Upload::Whole(bytes, digest), whole.measure()));
            }
        };

        let mut rivals = retry.run(|| self.unfinished(Some(key))).await?;
        let resumed = self.resumable(key, body, &rivals, retry).await?;
        let is_resumed = resumed.is_some();
        let (upload_id, kept) = match resumed {
            Some((at, kept)) => (rivals.remove(at).upload_id, kept),
            None => {
                let begin = self.begin(key, labels).header("x-amz-checksum-algorithm", "SHA256");
                (upload_id(begin).await?, BTreeMap::new())
            }
        };
        let (id, kept) = (&upload_id, &kept);
        let send = async |part_number, (digest, bytes): (Sha256, Bytes)| {
            let sum = Some(checksum(&digest));
            let part = match kept.get(&part_number).filter(|part| part.checksum == sum) {
                Some(part) => part.clone(),
                None => {
                    let put = || self.put_part(key, id, part_number, (digest, bytes.clone()));
                    Part { part_number, etag: retry.run(put).await??, checksum: sum }
                }
            };
            meter.advance(bytes.len() as u64);
            Ok::<_, crate::Error>(part)
        };
        let rest = stream::try_unfold(pieces, |mut pieces| async move {
            let room = self.server.room_for_a_piece().await;
            Ok(pieces.try_next().await?.map(|piece| ((piece, room), pieces)))
        });
        let sent = stream::iter([Ok(first)]).chain(rest).enumerate().map(|(at, piece)| {
            piece.map(|(piece, room)| send(at + 1, piece).inspect(move |_| drop(room)))
        });
        let mut parts: Vec<_> =
            sent.boxed().try_buffer_unordered(PIECES_IN_FLIGHT).try_collect().await?;
        parts.sort_by_key(|part| part.part_number);
        Ok((Upload::Parts(Parts { upload_id, parts, is_resumed, rivals }), whole.measure()))
    }

    /// Of the uploads that hold nothing but parts of this body, the one with the most: its place
    /// in the list, and its parts.
    async fn resumable(
        &self,
        key: &str,
        body: &Body,
        uploads: &[Unfinished],
        retry: &Retry,
    ) -> Result<Option<(usize, BTreeMap<usize, Part>)>> {
        let mut found = Vec::new();
        for (at, upload) in uploads.iter().enumerate() {
            let parts = retry.run(|| self.parts(key, &upload.upload_id)).await?;
            if !parts.is_empty() && parts.iter().all(|part| part.checksum.is_some()) {
                found.push((
                    at,
                    BTreeMap::from_iter(parts.into_iter().map(|it| (it.part_number, it))),
                ));
            }
        }
        let Some(&last) = found.iter().flat_map(|(_, parts)| parts.keys()).max() else {
            return Ok(None);
        };
        let pieces = body.pieces(PIECE_BYTES, Sink::discard())?.take(last);
        let ours: Vec<_> = pieces.map_ok(|(digest, _)| checksum(&digest)).try_collect().await?;
        let is_ours = |it: &Part| ours.get(it.part_number.wrapping_sub(1)) == it.checksum.as_ref();
        found.retain(|(_, parts)| parts.values().all(is_ours));
        Ok(found.into_iter().max_by_key(|(_, parts)| parts.len()))
    }

    fn begin<'a>(&'a self, key: &'a str, labels: &Labels) -> Request<'a> {
        self.request("uploading", Method::POST, key).query("uploads", "").labelled(labels)
    }

    fn part<'a>(&'a self, key: &'a str, upload_id: &str, number: usize) -> Request<'a> {
        let request = self.request("uploading", Method::PUT, key);
        request.query("partNumber", &number.to_string()).query("uploadId", upload_id)
    }

    /// Gives the part's ETag. The inner error says that the upload has ended, so that sending this
    /// part again cannot help.
    async fn put_part(
        &self,
        key: &str,
        upload_id: &str,
        number: usize,
        (digest, bytes): (Sha256, Bytes),
    ) -> Result<Result<String>> {
        let request = self.part(key, upload_id, number).checked_body(bytes, digest);
        let action = request.action.clone();
        match request.send().await? {
            Err(refusal) if refusal.is_absent() => Ok(Err(refusal.into())),
            answer => Ok(Ok(Written::read(&action, answer?.headers())?.etag)),
        }
    }

    /// Has the server copy `size` bytes. It copies in parts whatever the size, since MinIO ignores
    /// the condition of a plain copy. With a `retry`, a part that fails is repeated by itself.
    pub(crate) async fn copy(
        &self,
        key: &str,
        (source, size): (&ObjectVersion, u64),
        labels: &Labels,
        (retry, meter): (Option<&Retry>, &Meter),
    ) -> Result<Upload> {
        let ObjectVersion { bucket, key: from, id } = source;
        let from = Vec::from_iter(from.split('/').map(http::escape)).join("/");
        let version = id.iter().map(|id| format!("?versionId={}", http::escape(id)));
        let source = &format!("/{bucket}/{from}{}", String::from_iter(version));
        let upload_id = upload_id(self.begin(key, labels)).await?;
        let id = &upload_id;
        // As for a part that is sent, the inner error says that the upload has ended.
        let copy_part = move |number, start, length| async move {
            let mut request = self.part(key, id, number).header("x-amz-copy-source", source);
            // AWS takes no range of a small object.
            if length < size {
                let range = format!("bytes={start}-{}", start + length - 1);
                request = request.header("x-amz-copy-source-range", range);
            }
            match request.xml::<Tagged>("CopyPartResult").await? {
                Err(refusal) if refusal.code == "NoSuchUpload" => Ok(Err(refusal)),
                answer => Ok(Ok(answer?.0.etag)),
            }
        };
        let copy = |(at, start): (usize, u64)| async move {
            let length = COPIED_PART_BYTES.min(size - start);
            let etag = match retry {
                Some(retry) => retry.run(|| copy_part(at + 1, start, length)).await??,
                None => copy_part(at + 1, start, length).await??,
            };
            meter.advance(length);
            Ok::<_, crate::Error>(Part { part_number: at + 1, etag, checksum: None })
        };
        let copies =
            Vec::from_iter((0..size).step_by(COPIED_PART_BYTES as usize).enumerate().map(copy));
        let parts: Result<_> = stream::iter(copies).buffered(PIECES_IN_FLIGHT).try_collect().await;
        if parts.is_err() {
            // A copied part has no digest, so no later run could take it up.
            let _ = self.abort(key, id).await;
        }
        Ok(Upload::Parts(Parts { upload_id, parts: parts?, is_resumed: false, rivals: Vec::new() }))
    }

    /// Makes an upload the key's current version, if the condition holds.
    pub(crate) async fn finish(
        &self,
        key: &str,
        upload: &Upload,
        labels: &Labels,
        condition: Condition<'_>,
    ) -> Result<Conditional<Written>> {
        let Parts { upload_id, parts, rivals, .. } = match upload {
            Upload::Parts(parts) => parts,
            Upload::Whole(bytes, digest) => {
                let request = self.request("uploading", Method::PUT, key).labelled(labels);
                return request.checked_body(bytes.clone(), *digest).put(condition).await;
            }
        };
        let request = self.request("finishing", Method::POST, key).query("uploadId", upload_id);
        let request = request.header("content-type", "application/xml").body(completion(parts));
        match request.only_if(condition).xml("CompleteMultipartUploadResult").await? {
            Ok((Tagged { etag }, headers)) => {
                for rival in rivals {
                    self.abort(key, &rival.upload_id).await?;
                }
                Ok(Conditional::Done(Written::new(&etag, &headers)))
            }
            Err(refusal) if refusal.is_stale() => {
                self.abort(key, upload_id).await.map(|()| Conditional::Stale)
            }
            Err(refusal) => {
                // After a conflict, AWS lets only a new upload finish.
                if refusal.status == 409 || refusal.code == "InvalidPart" {
                    self.abort(key, upload_id).await?;
                }
                Err(refusal.into())
            }
        }
    }

    /// Ends the unfinished uploads of the keys in a folder, and any in staging that its builder has
    /// long since forgotten. Their parts would be paid for until then.
    pub(crate) async fn abort_uploads(&self, folder: &str, now: Timestamp) -> Result<()> {
        for Unfinished { key, upload_id, initiated } in self.unfinished(None).await? {
            let is_forgotten = initiated.is_some_and(|it| it < now - FORGOTTEN_AFTER);
            if name_in(folder, &key).is_some() || (is_forgotten && is_staged(&key)) {
                self.abort(&key, &upload_id).await?;
            }
        }
        Ok(())
    }

    async fn abort(&self, key: &str, upload_id: &str) -> Result<()> {
        let request = self.request("ending the upload of", Method::DELETE, key);
        match request.query("uploadId", upload_id).send().await? {
            Err(refusal) if !refusal.is_absent() => Err(refusal.into()),
            _ => Ok(()),
        }
    }
}

async fn upload_id(begin: Request<'_>) -> Result<String> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Begun {
        upload_id: String,
    }
    let (Begun { upload_id }, _) = begin.xml("InitiateMultipartUploadResult").await??;
    Ok(upload_id)
}

fn completion(parts: &[Part]) -> Bytes {
    let part = |Part { part_number, etag, checksum }: &Part| {
        let sum = checksum.iter().map(|it| format!("<ChecksumSHA256>{it}</ChecksumSHA256>"));
        let (etag, sum) = (escape(etag.trim_matches('"')), String::from_iter(sum));
        format!("<Part><PartNumber>{part_number}</PartNumber><ETag>\"{etag}\"</ETag>{sum}</Part>")
    };
    let parts = String::from_iter(parts.iter().map(part));
    format!("<CompleteMultipartUpload {XMLNS}>{parts}</CompleteMultipartUpload>").into()
}
