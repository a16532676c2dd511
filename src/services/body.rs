//! The bytes that an upload sends.

use std::{
    io::{self, Read, Seek, SeekFrom},
    path::PathBuf,
    sync::Arc,
};

use bytes::Bytes;
use futures::{StreamExt, stream};

use crate::{
    documents::Sha256,
    error::Result,
    system::{Sink, disk},
};

/// It can be read any number of times, so a cut upload can be repeated.
#[derive(Clone)]
pub(crate) enum Body {
    Memory(Bytes),
    /// These files, joined. They are opened one at a time, and never copied.
    Files(Arc<[PathBuf]>),
    /// So many bytes of a file, from an offset.
    Part {
        file: PathBuf,
        offset: u64,
        size: u64,
    },
}

impl Body {
    pub(crate) fn file(path: PathBuf) -> Self {
        Self::Files([path].into())
    }

    pub(crate) fn open(&self) -> io::Result<Box<dyn Read + Send>> {
        Ok(match self {
            Self::Memory(bytes) => Box::new(io::Cursor::new(bytes.clone())),
            Self::Files(paths) => {
                Box::new(Joined { paths: paths.clone(), opened: 0, current: None })
            }
            Self::Part { file, offset, size } => {
                let mut file = fs_err::File::open(file)?;
                file.seek(SeekFrom::Start(*offset))?;
                Box::new(file.take(*size))
            }
        })
    }

    /// Its pieces of this size, each with its digest. They also pass through `whole`.
    pub(super) fn pieces(
        &self,
        size: u64,
        whole: Sink,
    ) -> io::Result<stream::BoxStream<'static, Result<(Sha256, Bytes)>>> {
        let next = move |(mut file, whole): (Box<dyn Read + Send>, Sink)| {
            // The allocator keeps what is freed for each thread, so all pieces come from this one.
            let mut piece = Vec::with_capacity(size as usize);
            disk::blocking(move || {
                if (&mut file).take(size).read_to_end(&mut piece)? == 0 {
                    return Ok(None);
                }
                whole.write(&piece)?;
                let is_all = whole.len() == piece.len() as u64;
                let digest = if is_all { whole.measure().sha256 } else { Sha256::of(&piece) };
                Ok(Some(((digest, piece.into()), (file, whole))))
            })
        };
        Ok(stream::try_unfold((self.open()?, whole), next).boxed())
    }
}

struct Joined {
    paths: Arc<[PathBuf]>,
    opened: usize,
    current: Option<fs_err::File>,
}

impl Joined {
    /// Gives 0 only at the end of the last file.
    fn read_some(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            if let Some(length @ 1..) =
                self.current.as_mut().map(|it| it.read(buffer)).transpose()?
            {
                return Ok(length);
            }
            self.current = None;
            let Some(path) = self.paths.get(self.opened) else { return Ok(0) };
            (self.current, self.opened) = (Some(fs_err::File::open(path)?), self.opened + 1);
        }
    }
}

impl Read for Joined {
    // It fills the buffer, so that small files do not make for small writes.
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut filled = 0;
        while filled < buffer.len() {
            match self.read_some(&mut buffer[filled..])? {
                0 => break,
                length => filled += length,
            }
        }
        Ok(filled)
    }
}
