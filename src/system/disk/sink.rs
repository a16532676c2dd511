//! Where transferred bytes go. They are counted and hashed on the way, so nothing is read twice.

use std::{
    io::{self, Read, Write},
    path::Path,
    sync::{Arc, Mutex, mpsc},
};

use crate::{
    documents::{Hasher, Measure},
    error::{Code, Diagnosis, Diagnostic},
    system::Meter,
};

/// Small enough to be still in the processor's cache when it is hashed.
const CHUNK: usize = 256 << 10;
/// How many chunks the hasher may fall behind the writer.
const CHUNKS_IN_FLIGHT: usize = 8;

#[derive(Debug, thiserror::Error)]
pub(crate) enum SinkError {
    #[error("it is larger than the limit of {0} bytes")]
    TooLarge(u64),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Diagnostic for SinkError {
    fn diagnose(&self) -> Diagnosis {
        match self {
            Self::TooLarge(_) => Code::DOCUMENT_TOO_LARGE.into(),
            Self::Io(error) => error.diagnose(),
        }
    }
}

/// A handle: clones share the destination. A transfer that was cut goes on from [`Sink::len`].
#[derive(Clone)]
pub(crate) struct Sink(Arc<Mutex<State>>);

struct State {
    hasher: Hasher,
    output: Output,
}

struct Output {
    target: Target,
    size: u64,
    limit: u64,
    meter: Meter,
}

enum Target {
    Discard,
    Memory(Vec<u8>),
    File(fs_err::File),
}

impl Sink {
    fn new(target: Target) -> Self {
        let output = Output { target, size: 0, limit: u64::MAX, meter: Meter::default() };
        Self(Arc::new(Mutex::new(State { hasher: Hasher::new(), output })))
    }

    /// Only measures.
    pub(crate) fn discard() -> Self {
        Self::new(Target::Discard)
    }

    pub(crate) fn memory(limit: u64) -> Self {
        Self::new(Target::Memory(Vec::new())).limited(limit)
    }

    pub(crate) fn file(path: &Path) -> io::Result<Self> {
        Ok(Self::new(Target::File(fs_err::File::create(path)?)))
    }

    /// Goes on after what the file holds from its position, which is hashed first. Both together
    /// may have `limit` bytes.
    pub(crate) fn append(mut file: fs_err::File, limit: u64) -> Result<Self, SinkError> {
        let sink = Self::discard().limited(limit);
        sink.fill((&mut file).take(limit))?;
        sink.0.lock().unwrap().output.target = Target::File(file);
        Ok(sink)
    }

    pub(crate) fn limited(self, limit: u64) -> Self {
        self.0.lock().unwrap().output.limit = limit;
        self
    }

    pub(crate) fn metered(self, meter: Meter) -> Self {
        self.0.lock().unwrap().output.meter = meter;
        self
    }

    pub(crate) fn len(&self) -> u64 {
        self.0.lock().unwrap().output.size
    }

    pub(crate) fn measure(&self) -> Measure {
        let state = self.0.lock().unwrap();
        Measure { size: state.output.size, sha256: state.hasher.clone().finish() }
    }

    /// What a sink in memory has collected.
    pub(crate) fn into_bytes(self) -> Vec<u8> {
        match &mut self.0.lock().unwrap().output.target {
            Target::Memory(bytes) => std::mem::take(bytes),
            _ => Vec::new(),
        }
    }

    /// Makes a file's bytes durable.
    pub(crate) fn sync(&self) -> io::Result<()> {
        match &self.0.lock().unwrap().output.target {
            Target::File(file) => file.sync_all(),
            _ => Ok(()),
        }
    }

    pub(crate) fn write(&self, bytes: &[u8]) -> Result<(), SinkError> {
        let mut state = self.0.lock().unwrap();
        state.output.write(bytes)?;
        state.hasher.update(bytes);
        Ok(())
    }

    /// Takes all that `reader` has. Writing a file costs about as much as hashing it, so then the
    /// two run on a thread each.
    pub(crate) fn fill(&self, mut reader: impl Read) -> Result<(), SinkError> {
        let State { hasher, output } = &mut *self.0.lock().unwrap();
        let mut copy = |buffer: &mut [u8], output: &mut Output| {
            let length = reader.read(buffer)?;
            output.write(&buffer[..length]).map(|()| length)
        };
        if !matches!(output.target, Target::File(_)) {
            let mut buffer = vec![0; CHUNK];
            while let length @ 1.. = copy(&mut buffer, output)? {
                hasher.update(&buffer[..length]);
            }
            return Ok(());
        }
        std::thread::scope(|scope| {
            let (send_full, full) = mpsc::channel::<(Vec<u8>, usize)>();
            let (send_empty, empty) = mpsc::channel();
            scope.spawn(move || {
                for (buffer, length) in full {
                    hasher.update(&buffer[..length]);
                    let _ = send_empty.send(buffer);
                }
            });
            let fresh = std::iter::repeat_with(|| vec![0; CHUNK]).take(CHUNKS_IN_FLIGHT);
            for mut buffer in fresh.chain(empty) {
                match copy(&mut buffer, output)? {
                    0 => break,
                    length => drop(send_full.send((buffer, length))),
                }
            }
            Ok(())
        })
    }
}

impl Output {
    fn write(&mut self, bytes: &[u8]) -> Result<(), SinkError> {
        let length = bytes.len() as u64;
        if length > self.limit.saturating_sub(self.size) {
            return Err(SinkError::TooLarge(self.limit));
        }
        match &mut self.target {
            Target::Discard => {}
            Target::Memory(collected) => collected.extend_from_slice(bytes),
            Target::File(file) => file.write_all(bytes)?,
        }
        self.size += length;
        self.meter.advance(length);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_written_and_hashed_in_order_across_several_fills() {
        let bytes: Vec<u8> =
            (0..CHUNK * CHUNKS_IN_FLIGHT * 3 + 17).map(|index| (index % 251) as u8).collect();
        let file = tempfile::NamedTempFile::new().unwrap();
        let sink = Sink::file(file.path()).unwrap();

        sink.fill(&bytes[..1000]).unwrap();
        sink.fill(&bytes[sink.len() as usize..]).unwrap();

        assert_eq!(sink.measure(), Measure::of(&bytes));
        assert!(std::fs::read(file.path()).unwrap() == bytes);
    }

    #[test]
    fn an_endless_source_stops_at_the_limit() {
        let result = Sink::memory(1000).fill(io::repeat(0));
        assert!(matches!(result, Err(SinkError::TooLarge(1000))));
    }
}
