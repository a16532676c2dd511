//! Cuts a stream of text into chunks of whole rows.

use std::{
    io::{self, BufReader, Read},
    ops::Range,
};

use encoding_rs_rw::{DecodingReader, MalformedError};

use super::{
    Options,
    error::{Position, Problem},
    source::Decompressed,
};
use crate::error::{Code, Result};

/// Large enough that threads seldom have to wake each other.
const STEP: usize = 1 << 20;
/// Small enough to stay in a core's cache from inflating to decoding.
const BUFFER: usize = 256 << 10;
/// What a row takes in memory besides its text, from here until it is in a row group.
const ROW: usize = 64;
/// Files that are joined keep their byte-order marks.
const MARK: &[u8] = "\u{FEFF}".as_bytes();

/// Rows in valid UTF-8, with no space around them.
#[derive(Default)]
pub(super) struct Chunk {
    bytes: Vec<u8>,
    rows: Vec<(Position, Range<usize>)>,
}

impl Chunk {
    pub(super) fn rows(&self) -> impl ExactSizeIterator<Item = (Position, &[u8])> {
        self.rows.iter().map(|(position, span)| (*position, &self.bytes[span.clone()]))
    }

    pub(super) fn weight(&self) -> usize {
        self.bytes.len().max(STEP) + ROW * self.rows.len()
    }
}

/// An error comes after every row that precedes it, and ends the chunks.
pub(super) struct Chunks<'a, 's> {
    text: DecodingReader<BufReader<&'a mut Decompressed<'s>>>,
    /// What has been read and is in no chunk yet.
    rest: Vec<u8>,
    /// How the stream ended, once it has.
    end: Option<io::Result<()>>,
    next: Position,
    row_limit: usize,
}

/// Hands `work` the rows of plain or compressed JSONL.
pub(super) fn read<T>(
    jsonl: impl Read + Send,
    options: &Options,
    work: impl FnOnce(Chunks) -> Result<T>,
) -> Result<T> {
    let mut source = Decompressed::open(jsonl)?;
    let decoder = encoding_rs::UTF_8.new_decoder();
    let result = work(Chunks {
        text: DecodingReader::new(BufReader::with_capacity(BUFFER, &mut source), decoder),
        rest: Vec::new(),
        end: None,
        next: Position { row: 1, line: 1 },
        row_limit: options.row_limit(),
    });
    result.map_err(|error| match error.cause() {
        Code::ROW_INVALID | Code::FIELD_UNKNOWN => match source.search_for_damage() {
            Some(damage) => damage.behind(&error),
            None => error,
        },
        _ => error,
    })
}

impl Iterator for Chunks<'_, '_> {
    type Item = Result<Chunk>;

    fn next(&mut self) -> Option<Self::Item> {
        let chunk = self.fill().inspect_err(|_| self.end = Some(Ok(())));
        chunk.map(|chunk| (!chunk.rows.is_empty()).then_some(chunk)).transpose()
    }
}

impl Chunks<'_, '_> {
    fn fill(&mut self) -> Result<Chunk> {
        let mut chunk = Chunk { bytes: std::mem::take(&mut self.rest), rows: Vec::new() };
        let mut searched = 0;
        loop {
            let taken = self.take_rows(&mut chunk, searched)?;
            if !chunk.rows.is_empty() {
                self.rest = chunk.bytes.split_off(taken);
                return Ok(chunk);
            }
            chunk.bytes.drain(..taken);
            searched = chunk.bytes.len();
            // One byte more may be the CR of a CRLF.
            if searched > self.row_limit + 1 {
                return Err(self.too_long(&chunk.bytes));
            }
            match self.end.take() {
                None => self.read_more(&mut chunk.bytes),
                Some(Err(error)) => return Err(self.explain(error, &chunk.bytes)),
                Some(Ok(())) => {
                    self.end = Some(Ok(()));
                    if chunk.bytes.is_empty() {
                        return Ok(chunk);
                    }
                    chunk.bytes.push(b'\n');
                }
            }
        }
    }

    /// Records the whole lines, of which none ends before `searched`. Gives where they end.
    fn take_rows(&mut self, Chunk { bytes, rows }: &mut Chunk, searched: usize) -> Result<usize> {
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', &bytes[searched..]).map(|at| searched + at) {
            let line = &bytes[start..end];
            let is_too_long = line.strip_suffix(b"\r").unwrap_or(line).len() > self.row_limit;
            if is_too_long && rows.is_empty() {
                return Err(self.too_long(line));
            } else if is_too_long {
                break;
            }
            let row = line.strip_prefix(MARK).unwrap_or(line).trim_ascii_start();
            if !row.is_empty() {
                let from = end - row.len();
                rows.push((self.next, from..from + row.trim_ascii_end().len()));
                self.next.row += 1;
            }
            self.next.line += 1;
            start = end + 1;
        }
        Ok(start)
    }

    fn read_more(&mut self, bytes: &mut Vec<u8>) {
        // Doubling would take twice the row limit just to find that a row is over it.
        let reserved = match bytes.len() > self.row_limit / 4 {
            true => bytes.try_reserve_exact(self.row_limit + 1 + STEP - bytes.len()),
            false => bytes.try_reserve(STEP),
        };
        if reserved.is_err() {
            let problem = format!("there is no memory for row {}", self.next.row);
            self.end = Some(Err(io::Error::new(io::ErrorKind::OutOfMemory, problem)));
            return;
        }
        match self.text.by_ref().take(STEP as u64).read_to_end(bytes) {
            Ok(STEP) => {}
            ended => self.end = Some(ended.map(drop)),
        }
    }

    fn too_long(&self, line: &[u8]) -> crate::Error {
        Problem::of_start(line).unwrap_or(Problem::TooLong(self.row_limit)).at(self.next)
    }

    fn explain(&self, error: io::Error, line: &[u8]) -> crate::Error {
        let problem = match MalformedError::wrapped_in(&error) {
            Some(_) => Problem::of_start(line).or(Some(Problem::NotText)),
            None => self.text.reader_ref().get_ref().damage(),
        };
        problem.map_or_else(|| error.into(), |problem| problem.at(self.next))
    }
}
