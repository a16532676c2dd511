//! Downloads in several ranges at once, which reach the sink in order.

use bytes::Bytes;
use futures::{StreamExt, stream};
use reqwest::{Method, Response, StatusCode};

use super::{
    Bucket, Condition, PIECE_BYTES, PIECES_IN_FLIGHT, Written,
    objects::lacking,
    request::{Request, header},
};
use crate::{
    error::Result,
    services::{Conditional, ServiceError, http},
    system::Sink,
};

/// Which version of a key to download.
#[derive(Clone, Copy)]
pub(crate) enum Wanted<'a> {
    /// This one, whatever has been written since.
    Version(&'a str),
    /// The current one.
    Current,
    /// The current one, which must be this.
    Still(&'a Written),
}

impl Bucket {
    /// Appends the rest of an object to `sink`. Stale if the wanted version is not there.
    pub(crate) async fn download(
        &self,
        key: &str,
        wanted: Wanted<'_>,
        sink: &Sink,
    ) -> Result<Conditional<()>> {
        let (http, start) = (&self.server.http, sink.len());
        let request = self.range(key, wanted, start);
        let action = &request.action.clone();
        let first = match request.send().await? {
            Err(refusal) if refusal.is_absent() || refusal.is_stale() => {
                return Ok(Conditional::Stale);
            }
            // The sink has it all. The caller's digest will tell if it has too much.
            Err(refusal) if refusal.status == 416 => return Ok(Conditional::Done(())),
            answer => answer?,
        };
        let found = Written::read(action, first.headers())?;
        if matches!(wanted, Wanted::Still(written) if *written != found) {
            return Ok(Conditional::Stale);
        }
        let end = match first.status() {
            StatusCode::PARTIAL_CONTENT => size(&first).ok_or_else(|| lacking(action, "size"))?,
            // The server has ignored the range, and sends it all.
            _ => 0,
        };
        if end <= start + PIECE_BYTES {
            return http.drain(action, first, sink).await.map(Conditional::Done);
        }

        let rest = if let Wanted::Current = wanted { Wanted::Still(&found) } else { wanted };
        let mut first = Some(first);
        let piece = move |start: u64| {
            let answered = first.take();
            async move {
                let (room, mut chunks) = (self.server.room_for_a_piece().await, Vec::new());
                let receive = async {
                    let mut response = match answered {
                        Some(response) => response,
                        None => self.later_range(key, rest, start).await?,
                    };
                    let mut left = PIECE_BYTES.min(end - start);
                    while let Some(chunk) = http.alive(action, response.chunk()).await? {
                        left = left.checked_sub(chunk.len() as u64).ok_or_else(|| wrong(action))?;
                        chunks.push(Ok(chunk));
                    }
                    if left == 0 { Ok(()) } else { Err(wrong(action).into()) }
                };
                // What came before a cut is kept, so that the next attempt need not fetch it.
                let failure: Option<Result<Bytes>> = receive.await.err().map(Err);
                stream::iter(chunks.into_iter().chain(failure)).inspect(move |_| _ = &room)
            }
        };
        let pieces = stream::iter((start..end).step_by(PIECE_BYTES as usize)).map(piece);
        let chunks = pieces.buffered(PIECES_IN_FLIGHT).flatten().boxed();
        http::pour(chunks, 0, sink).await.map(Conditional::Done)
    }

    fn range<'a>(&'a self, key: &'a str, wanted: Wanted<'_>, start: u64) -> Request<'a> {
        let range = format!("bytes={start}-{}", start + PIECE_BYTES - 1);
        let request = self.request("downloading", Method::GET, key).header("range", range);
        match wanted {
            Wanted::Version(id) => request.version(Some(id)),
            Wanted::Current => request,
            Wanted::Still(written) => request.only_if(Condition::ETag(&written.etag)),
        }
    }

    /// If the object has changed, the next attempt finds that at its first range.
    async fn later_range(&self, key: &str, wanted: Wanted<'_>, start: u64) -> Result<Response> {
        let request = self.range(key, wanted, start);
        let action = request.action.clone();
        let changed = || ServiceError::transient(&action, "it has changed meanwhile").into();
        let response = match request.send().await? {
            Err(refusal) if refusal.is_absent() || refusal.is_stale() => return Err(changed()),
            answer => answer?,
        };
        match wanted {
            Wanted::Still(it) if *it != Written::read(&action, response.headers())? => {
                Err(changed())
            }
            _ => Ok(response),
        }
    }
}

/// Of the whole object.
fn size(response: &Response) -> Option<u64> {
    header(response.headers(), "content-range")?.rsplit_once('/')?.1.parse().ok()
}

fn wrong(action: &str) -> ServiceError {
    ServiceError::transient(action, "a range has the wrong length")
}
