//! The bytes that an upload sends.

use std::{
    io::{self, Read, Seek, SeekFrom},
    path::PathBuf,
    sync::Arc,
};

use bytes::Bytes;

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
