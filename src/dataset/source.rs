//! The bytes of a file that may be compressed. Its first bytes say how, and never its name.

use std::io::{self, BufReader, Cursor, ErrorKind, Read};

use flate2::bufread::MultiGzDecoder;

use super::error::Problem;

const BUFFER: usize = 128 << 10;
/// How far past a bad row an archive is read, to see whether the archive is to blame.
const SEARCH: u64 = 1 << 30;

pub(super) struct Decompressed<'a> {
    bytes: Box<dyn Read + Send + 'a>,
    archive: Option<&'static str>,
    damage: Option<String>,
}

impl<'a> Decompressed<'a> {
    pub(super) fn open(mut input: impl Read + Send + 'a) -> io::Result<Self> {
        let mut magic = Vec::new();
        input.by_ref().take(4).read_to_end(&mut magic)?;
        let input = Cursor::new(magic.clone()).chain(input);
        let (archive, bytes): (_, Box<dyn Read + Send>) = match magic[..] {
            [0x1F, 0x8B, ..] => (
                Some("gzip"),
                Box::new(MultiGzDecoder::new(BufReader::with_capacity(BUFFER, input))),
            ),
            // A frame, or the skippable one with which `pzstd` starts.
            [0x28, 0xB5, 0x2F, 0xFD] | [0x50..=0x5F, 0x2A, 0x4D, 0x18] => {
                (Some("zstd"), Box::new(zstd::Decoder::new(input)?))
            }
            _ => (None, Box::new(input)),
        };
        Ok(Self { bytes, archive, damage: None })
    }

    /// What reading has so far found wrong with the archive.
    pub(super) fn damage(&self) -> Option<Problem> {
        Some(Problem::Archive { format: self.archive?, damage: self.damage.clone()? })
    }

    /// A corrupt archive often yields broken rows before the checksum at its end gives it away.
    pub(super) fn search_for_damage(&mut self) -> Option<Problem> {
        if self.archive.is_some() && self.damage.is_none() {
            let _ = io::copy(&mut self.take(SEARCH), &mut io::sink());
        }
        self.damage()
    }
}

impl Read for Decompressed<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.bytes.read(buffer).inspect_err(|error| match error.kind() {
            ErrorKind::UnexpectedEof => self.damage = Some("truncated".to_owned()),
            ErrorKind::InvalidInput | ErrorKind::InvalidData | ErrorKind::Other => {
                self.damage = Some(format!("corrupt ({error})"));
            }
            _ => {}
        })
    }
}
