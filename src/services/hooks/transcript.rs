//! What a hook prints: shown line by line as it comes, and its first and last lines kept. All of it
//! is redacted first, since a log or a record may become public.

use std::{collections::VecDeque, sync::Mutex};

use tokio::io::{AsyncRead, AsyncReadExt};

use crate::{documents::PrivateKey, services::secret, system::Reporter};

/// How many lines of the beginning are kept, and how many of the end.
const KEPT_LINES: usize = 20;
/// How many bytes of a kept line are.
const KEPT_BYTES: usize = 400;
/// A longer line is cut.
const LINE_BYTES: usize = 4096;
/// The most lines that a private key can have. A logger may put anything before and after each.
const KEY_LINES: usize = 128;
/// After this many lines, or this many bytes, the log gets no more.
const SHOWN_LINES: usize = 50_000;
const SHOWN_BYTES: usize = 8 << 20;

pub(super) struct Transcript<'a> {
    /// Starts each line in the log, since hooks run side by side.
    label: String,
    /// The variables that the hook was granted, any of which may hold a credential.
    granted: &'a [String],
    reporter: &'a dyn Reporter,
    kept: Mutex<Kept>,
}

#[derive(Default)]
struct Kept {
    first: Vec<String>,
    last: VecDeque<String>,
    lines: usize,
    bytes: usize,
}

impl Kept {
    fn is_flooded(&self) -> bool {
        self.lines > SHOWN_LINES || self.bytes > SHOWN_BYTES
    }
}

/// The line that a stream is in the middle of.
#[derive(Default)]
struct Line {
    bytes: Vec<u8>,
    /// How many more lines may belong to a private key that has begun and not ended.
    key_lines: usize,
}

impl<'a> Transcript<'a> {
    pub(super) fn new(label: String, granted: &'a [String], reporter: &'a dyn Reporter) -> Self {
        Self { label, granted, reporter, kept: Mutex::default() }
    }

    pub(super) async fn follow(&self, stream: Option<impl AsyncRead + Unpin>) {
        let Some(mut stream) = stream else { return };
        let (mut buffer, mut line) = (vec![0; 64 << 10], Line::default());
        while let Ok(length @ 1..) = stream.read(&mut buffer).await {
            let mut rest = self.skip_flood(&buffer[..length], &mut line);
            while let Some(end) = memchr::memchr2(b'\n', b'\r', rest) {
                line.extend(&rest[..end]);
                self.add(&mut line);
                rest = &rest[end + 1..];
            }
            line.extend(rest);
        }
        self.add(&mut line);
    }

    /// Once the log is closed only the end matters, so all but a chunk's last lines are just counted.
    fn skip_flood<'c>(&self, chunk: &'c [u8], line: &mut Line) -> &'c [u8] {
        let kept = &mut *self.kept.lock().unwrap();
        let last = memchr::memrchr_iter(b'\n', chunk).nth(KEPT_LINES * 5);
        let Some(end) = last.filter(|_| kept.is_flooded()) else { return chunk };
        kept.lines += memchr::memchr_iter(b'\n', &chunk[..=end]).count();
        line.bytes.clear();
        &chunk[end + 1..]
    }

    fn add(&self, line: &mut Line) {
        let text = self.redact(&line.take());
        if text.trim().is_empty() {
            return;
        }
        let kept = &mut *self.kept.lock().unwrap();
        let was_flooded = kept.is_flooded();
        (kept.lines, kept.bytes) = (kept.lines + 1, kept.bytes + text.len());
        match (was_flooded, kept.is_flooded()) {
            (true, _) => {}
            (false, true) => self.reporter.step(&format!("{}: the rest is not shown", self.label)),
            (false, false) => self.reporter.step(&format!("{} | {text}", self.label)),
        }
        let text = text[..text.floor_char_boundary(KEPT_BYTES)].to_owned();
        if kept.first.len() < KEPT_LINES {
            return kept.first.push(text);
        }
        kept.last.push_back(text);
        if kept.last.len() > KEPT_LINES {
            kept.last.pop_front();
        }
    }

    fn redact(&self, text: &str) -> String {
        let mut text = secret::redact(text);
        for name in self.granted {
            let value = std::env::var(name).unwrap_or_default();
            for line in value.lines().filter(|line| line.len() >= secret::SHORTEST) {
                text = text.replace(line, &format!("${name}"));
            }
        }
        secret::redact_lookalikes(&text)
    }

    /// The first lines and the last. Some programs give their reason first, and others last.
    pub(super) fn excerpt(&self) -> String {
        let Kept { first, last, lines, .. } = &*self.kept.lock().unwrap();
        let left_out = lines - first.len() - last.len();
        let gap = (left_out > 0).then(|| format!("[{left_out} more lines]"));
        Vec::from_iter(first.iter().chain(&gap).chain(last).map(String::as_str)).join("\n")
    }
}

impl Line {
    fn extend(&mut self, bytes: &[u8]) {
        let room = LINE_BYTES - self.bytes.len();
        self.bytes.extend(&bytes[..bytes.len().min(room)]);
    }

    fn take(&mut self) -> String {
        let bytes = std::mem::take(&mut self.bytes);
        let text = String::from_utf8_lossy(&bytes);
        let was_in_key = self.key_lines > 0;
        let has_mark = text.contains(PrivateKey::PEM_MARK);
        if was_in_key || has_mark {
            // One block may end and the next begin on the same line, so the last boundary decides.
            if text.rfind("-----END") > text.rfind("-----BEGIN") {
                self.key_lines = 0;
            } else if has_mark {
                self.key_lines = KEY_LINES;
            } else if !text.is_empty() {
                self.key_lines -= 1;
            }
            return if was_in_key { "" } else { "[private key]" }.to_owned();
        }
        match bytes.len() {
            // Half a secret would not be recognized, so the word that was cut goes too.
            LINE_BYTES => format!("{}[cut]", text.trim_end_matches(|c: char| !c.is_whitespace())),
            _ => text.into_owned(),
        }
    }
}
