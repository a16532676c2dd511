//! Gzip on all cores, as one member that any reader takes. The bytes depend on the text alone.

use std::{io::Write, thread::Scope};

use flate2::{Compress, Compression, Crc, FlushCompress};

use super::ordered::Stage;
use crate::error::Result;

/// Blocks share no history, which costs about 1 % at this size.
const BLOCK: usize = 1 << 20;
/// Deflate, with no name, time or operating system.
const HEADER: [u8; 10] = [0x1F, 0x8B, 8, 0, 0, 0, 0, 0, 0, 0xFF];
/// An empty deflate block that is marked as the last.
const LAST_BLOCK: [u8; 2] = [3, 0];

pub(super) fn write<'scope>(
    scope: &'scope Scope<'scope, '_>,
    stage: Stage,
    pieces: impl Iterator<Item = Result<Vec<u8>>> + Send + 'scope,
    out: &mut impl Write,
) -> Result<()> {
    out.write_all(&HEADER)?;
    let mut whole = Crc::new();
    for block in stage.map(scope, blocks(pieces), Vec::len, deflate) {
        let (bytes, crc) = block?;
        out.write_all(&bytes)?;
        whole.combine(&crc);
    }
    Ok(out.write_all(
        &[&LAST_BLOCK[..], &whole.sum().to_le_bytes(), &whole.amount().to_le_bytes()].concat(),
    )?)
}

/// The same bytes, cut at every multiple of [`BLOCK`].
fn blocks(
    mut pieces: impl Iterator<Item = Result<Vec<u8>>>,
) -> impl Iterator<Item = Result<Vec<u8>>> {
    let (mut piece, mut used) = (Vec::new(), 0);
    std::iter::from_fn(move || {
        let mut block = Vec::with_capacity(BLOCK);
        loop {
            let count = (piece.len() - used).min(BLOCK - block.len());
            block.extend_from_slice(&piece[used..used + count]);
            used += count;
            if block.len() == BLOCK {
                return Some(Ok(block));
            }
            (piece, used) = match pieces.next() {
                Some(Ok(next)) => (next, 0),
                Some(Err(error)) => return Some(Err(error)),
                None => return (!block.is_empty()).then_some(Ok(block)),
            };
        }
    })
}

/// Ends on a byte boundary and leaves the stream open, so that blocks can simply be joined.
fn deflate(block: Vec<u8>) -> Result<(Vec<u8>, Crc)> {
    let (mut deflater, mut crc) = (Compress::new(Compression::default(), false), Crc::new());
    // Deflate never needs this much, so one call does it all.
    let mut bytes = Vec::with_capacity(block.len() + block.len() / 4 + 1024);
    deflater.compress_vec(&block, &mut bytes, FlushCompress::Sync).map_err(std::io::Error::from)?;
    assert!(deflater.total_in() == block.len() as u64 && bytes.len() < bytes.capacity());
    crc.update(&block);
    Ok((bytes, crc))
}
