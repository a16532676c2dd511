//! Keeps the project's own private keys out of its releases.
//!
//! The usual ways in are a copy of the key's file, a secret written to a log or a settings file,
//! and an archive of the whole checkout. Other people's keys, such as test fixtures, may stay.

use std::{
    collections::BTreeSet,
    fmt::Display,
    io::{self, Read, Seek},
    path::Path,
};

use base64::{Engine, engine::general_purpose::STANDARD};

use crate::{
    documents::{PrivateKey, Sha256, private_key},
    error::{Code, Diagnosis, Diagnostic, Error, Result},
};

/// How far the text of a key may reach beyond the start of its first line's mark.
const SPAN: usize = 1024;
/// How a key that lexops made starts once its first line is gone, and how long it then is.
const BARE_MARK: &str = "MIGHAgEAMBMGByqGSM49";
const BARE_DIGITS: usize = 184;
/// `-----BEGIN` in base64, as a key is often put into a secret.
const ENCODED_MARK: &str = "LS0tLS1CRUdJT";
/// How much is read of a compressed file that is no tar archive, and of each member of a zip.
const SAMPLE: u64 = 1 << 20;

#[derive(Debug, thiserror::Error)]
#[error("{0} holds a private key of this project, with which any reader could sign its releases")]
struct KeyInRelease(String);

impl Diagnostic for KeyInRelease {
    fn diagnose(&self) -> Diagnosis {
        Code::KEY_IN_RELEASE
            .hint("take the key out; if others have had that file, revoke and rotate the key")
    }
}

/// The fingerprints of the keys whose private halves must never be published. For an encrypted key,
/// whose passphrase a reader could guess at leisure, it has the digest of the encrypted bytes too.
pub(crate) struct OwnKeys(pub(crate) BTreeSet<Sha256>);

impl OwnKeys {
    pub(super) fn found_in(place: impl Display) -> Error {
        KeyInRelease(place.to_string()).into()
    }

    pub(super) fn forbid_in_notes(&self, notes: &str) -> Result<()> {
        match self.are_in_text(notes.as_bytes()) {
            true => Err(Self::found_in("the text of the notes")),
            false => Ok(()),
        }
    }

    /// Reads a file through `buffer` and hands each piece on. Says whether it holds one of the keys.
    pub(super) fn scan(
        &self,
        path: &Path,
        buffer: &mut [u8],
        mut on_bytes: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<bool> {
        let mut file = fs_err::File::open(path)?;
        let mut search = Search::new(self, &mut file);
        while let length @ 1.. = search.read(buffer)? {
            on_bytes(&buffer[..length])?;
        }
        let (has_key, start) = (search.has_found(), search.start);
        file.rewind()?;
        Ok(has_key || self.are_in_archive(&start, file))
    }

    /// What cannot be unpacked cannot give a key away, so errors count as no key.
    fn are_in_archive(&self, start: &[u8], file: fs_err::File) -> bool {
        match start {
            [0x1f, 0x8b, ..] => self.are_in_stream(flate2::read::MultiGzDecoder::new(file)),
            [0x28, 0xb5, 0x2f, 0xfd, ..] => {
                zstd::Decoder::new(file).is_ok_and(|stream| self.are_in_stream(stream))
            }
            [b'P', b'K', ..] => {
                zip::ZipArchive::new(io::BufReader::new(file)).is_ok_and(|mut zip| {
                    (0..zip.len()).any(|at| zip.by_index(at).is_ok_and(|it| self.are_in_stream(it)))
                })
            }
            _ => false,
        }
    }

    /// Reads all of a tar archive, and the start of anything else, which may be a huge dataset.
    fn are_in_stream(&self, stream: impl Read) -> bool {
        let mut search = Search::new(self, stream);
        let _ = io::copy(&mut search.by_ref().take(SAMPLE), &mut io::sink());
        if search.start.get(257..262) == Some(b"ustar") {
            let _ = io::copy(
                &mut io::BufReader::with_capacity(256 << 10, &mut search),
                &mut io::sink(),
            );
        }
        search.has_found()
    }

    fn are_in_text(&self, bytes: &[u8]) -> bool {
        let found = |mark: &'static str| {
            let span = move |at: usize| &bytes[at..bytes.len().min(at + SPAN)];
            memchr::memmem::find_iter(bytes, mark).map(span).map(String::from_utf8_lossy)
        };
        found(PrivateKey::PEM_MARK).any(|it| self.are_in_pem(&it))
            || found(BARE_MARK)
                .any(|it| self.include(PrivateKey::from_der(&decode(&it, BARE_DIGITS))))
            || found(ENCODED_MARK)
                .any(|it| self.are_in_pem(&String::from_utf8_lossy(&decode(&it, SPAN))))
    }

    /// In a comment, a quotation or a patch, each line starts as the last one does.
    fn are_in_pem(&self, text: &str) -> bool {
        let Some((_, body)) = text.split_once(PrivateKey::PEM_MARK) else { return false };
        let margin = body.lines().skip(1).find_map(|line| Some(line.split_once("-----END")?.0));
        let bare = body.lines().map(|line| line.strip_prefix(margin.unwrap_or("")).unwrap_or(line));
        [body, &String::from_iter(bare)].into_iter().filter_map(private_key::der).any(|der| {
            self.0.contains(&Sha256::of(&der)) || self.include(PrivateKey::from_der(&der))
        })
    }

    fn include(&self, key: Option<PrivateKey>) -> bool {
        key.is_some_and(|key| self.0.contains(&key.public_key().fingerprint()))
    }
}

/// The base64 with which `text` starts, up to this many digits.
fn decode(text: &str, limit: usize) -> Vec<u8> {
    let digits = text.bytes().filter(|it| !it.is_ascii_whitespace());
    let digits = digits.take_while(|it| it.is_ascii_alphanumeric() || b"+/".contains(it));
    let digits = Vec::from_iter(digits.take(limit));
    STANDARD.decode(&digits[..digits.len() / 4 * 4]).unwrap_or_default()
}

/// Looks for the keys in what is read through it.
struct Search<'a, R> {
    keys: &'a OwnKeys,
    stream: R,
    /// The first bytes, which are all that a key's own file has.
    start: Vec<u8>,
    /// The last bytes, in which a key may have begun.
    end: Vec<u8>,
    is_found: bool,
}

impl<'a, R> Search<'a, R> {
    fn new(keys: &'a OwnKeys, stream: R) -> Self {
        Self { keys, stream, start: Vec::new(), end: Vec::new(), is_found: false }
    }

    /// A key's own file may also be in UTF-16, or in DER.
    fn has_found(&self) -> bool {
        self.is_found
            || self.keys.include(PrivateKey::from_pem(&self.start).ok())
            || self.keys.include(PrivateKey::from_der(&self.start))
    }
}

impl<R: Read> Read for Search<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.stream.read(buffer)?;
        let bytes = &buffer[..length];
        self.start.extend(bytes.iter().take(PrivateKey::LIMIT as usize - self.start.len()));
        self.end.extend(&bytes[..length.min(SPAN)]);
        self.is_found |= self.keys.are_in_text(&self.end) || self.keys.are_in_text(bytes);
        let window = if length > SPAN { bytes } else { &self.end };
        self.end = window[window.len().saturating_sub(SPAN)..].to_vec();
        Ok(length)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::services::signer::new_key;

    #[test]
    fn a_key_is_found_wherever_a_read_ends() {
        let (ours, theirs) = (new_key(), new_key());
        let keys = OwnKeys([ours.public_key().fingerprint()].into());
        for (key, is_ours) in [(ours, true), (theirs, false)] {
            let bytes = [&[0xff; 2000], key.to_pem().as_ref(), &[0xff; 2000]].concat();
            for cut in (1990..2260).step_by(9) {
                let (before, after) = bytes.split_at(cut);
                let stream = before.chain(&after[..5]).chain(&after[5..]);
                assert_eq!(keys.are_in_stream(stream), is_ours, "{cut}");
            }
        }
    }
}
