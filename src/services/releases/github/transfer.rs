//! The bytes of assets and attestations, which travel to and from hosts other than the API's.

use std::io::{self, Read};

use bytes::Bytes;
use reqwest::{Method, header};
use tokio::sync::mpsc;
use url::Url;

use super::models::AssetJson;
use crate::{
    error::{Context, Result, same},
    services::{
        Conditional, GitHub, ServiceError,
        github::Call,
        http,
        releases::{Asset, SourceChanged, Upload},
    },
    system::{Meter, Sink, disk},
    verify::attestation,
};

const CHUNK: u64 = 1 << 20;
const CHUNKS_IN_FLIGHT: usize = 2;

pub(super) async fn upload(
    github: &GitHub,
    call: &Call<'_>,
    mut url: Url,
    upload: &Upload,
    meter: &Meter,
) -> Result<Conditional<Asset>> {
    url.query_pairs_mut().append_pair("name", upload.name.as_str());
    let request = call.request(Method::POST, url).await?;
    let request = request.header(header::CONTENT_TYPE, "application/octet-stream");

    let (sender, mut chunks) = mpsc::channel(CHUNKS_IN_FLIGHT);
    let body = futures::stream::poll_fn(move |context| chunks.poll_recv(context));
    let (source, meter) = (upload.clone(), meter.clone());
    let read = disk::blocking(move || feed(&source, &sender, meter));
    let mut send =
        std::pin::pin!(github.http.upload(&call.action, request, upload.measure.size, body));
    let response = tokio::select! {
        biased;
        fed = read => match fed {
            Ok(()) => send.await,
            Err(error) => Err(error),
        },
        response = &mut send => response,
    };

    let reply = call.reply(response?).await?;
    match reply.status {
        422 if reply.says("already_exists") || reply.says("immutable") => Ok(Conditional::Stale),
        _ if call.is_absent(&reply).await? => Ok(Conditional::Stale),
        _ => {
            let asset = Asset::from(reply.json::<AssetJson>()?);
            same("the name that GitHub gave it", upload.name.as_str(), &asset.name)
                .about(&upload.name)?;
            Ok(Conditional::Done(asset))
        }
    }
}

/// Reads and hashes the source. Its last chunk is held back until the digest is seen to be right,
/// so that other bytes can never become a finished asset.
fn feed(upload: &Upload, sender: &mpsc::Sender<io::Result<Bytes>>, meter: Meter) -> Result<()> {
    let mut source = upload.body.open()?;
    let seen = Sink::discard().metered(meter);
    loop {
        let mut chunk = Vec::with_capacity(CHUNK.min(upload.measure.size) as usize);
        (&mut source).take(CHUNK).read_to_end(&mut chunk)?;
        seen.write(&chunk)?;
        let is_last = chunk.is_empty() || seen.len() >= upload.measure.size;
        if is_last && seen.measure() != upload.measure {
            return Err(SourceChanged(upload.name.clone()).into());
        }
        // If the request has ended, it has the error.
        if sender.blocking_send(Ok(chunk.into())).is_err() || is_last {
            return Ok(());
        }
    }
}

pub(super) async fn download(
    github: &GitHub,
    call: &Call<'_>,
    asset: &Asset,
    sink: &Sink,
) -> Result<()> {
    if sink.len() >= asset.size {
        return Ok(());
    }
    // With no token the API allows 60 requests an hour, and this address counts toward none.
    if let Some(url) = asset.public_url.clone().filter(|_| github.credentials.is_anonymous()) {
        return signed(github, call, url, sink).await;
    }
    let url = call.url(&["releases", "assets", &asset.id.to_string()]);
    let request = call.request(Method::GET, url).await?;
    let request = http::rest(request.header(header::ACCEPT, "application/octet-stream"), sink);
    let response = github.http.send(&call.action, request).await?;
    match response.status().as_u16() {
        200 | 206 => github.http.drain(&call.action, response, sink).await,
        302 | 307 => signed(github, call, http::redirect(&call.action, &response)?, sink).await,
        _ => Err(call.reply(response).await?.failure()),
    }
}

/// An attestation's bundle, which is served in Snappy's raw format.
pub(super) async fn bundle(github: &GitHub, call: &Call<'_>, url: &str) -> Result<Vec<u8>> {
    let unusable = |what| ServiceError::transient(&call.action, format!("a bundle's {what}"));
    let url = url.parse().ok().filter(http::is_private_channel);
    let sink = Sink::memory(attestation::LIMIT);
    signed(github, call, url.ok_or_else(|| unusable("address is unusable"))?, &sink).await?;
    let packed = sink.into_bytes();
    let bundle = snap::raw::decompress_len(&packed)
        .ok()
        .filter(|&length| length as u64 <= attestation::LIMIT)
        .and_then(|_| snap::raw::Decoder::new().decompress_vec(&packed).ok());
    Ok(bundle.ok_or_else(|| unusable("bytes are not Snappy, or unpack to over 4 MiB"))?)
}

/// The token stays behind. A link that is refused has expired, and the next attempt gets a new one.
async fn signed(github: &GitHub, call: &Call<'_>, url: Url, sink: &Sink) -> Result<()> {
    github.http.download(&call.action, url, sink).await.map_err(ServiceError::may_pass)
}
