//! Conversion and checking between named files, with progress.

use std::{
    collections::BTreeSet,
    fmt,
    io::{self, Read, Seek, Write},
    path::{Path, PathBuf},
};

use parquet::file::metadata::ParquetMetaDataReader;
use same_file::Handle;

use super::{
    Converted, Options,
    error::DatasetError,
    infer::{Inference, Inferred},
    write::CREATED_BY,
};
use crate::{
    error::{Code, Context, Result},
    system::{
        Meter, Reporter,
        disk::{self, Pending},
    },
};

/// A file, a pipe, or `-` for standard input.
pub(crate) struct Input {
    pub(crate) path: PathBuf,
    /// What a pipe gave, once it has been read for its schema.
    copy: Option<std::fs::File>,
}

impl fmt::Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_stdin() { f.write_str("standard input") } else { self.path.display().fmt(f) }
    }
}

impl Input {
    pub(crate) fn new(path: PathBuf) -> Self {
        Self { path, copy: None }
    }

    fn is_stdin(&self) -> bool {
        self.path == Path::new("-")
    }

    /// `x.jsonl`, `x.jsonl.gz` or `x.jsonl.zst` becomes `x.parquet`, beside it or in `folder`.
    pub(crate) fn output(&self, folder: Option<&Path>) -> PathBuf {
        let mut stem = if self.is_stdin() { PathBuf::from("stdin") } else { self.path.clone() };
        for known in [&["gz", "zst"][..], &["jsonl", "ndjson", "json"]] {
            if stem
                .extension()
                .is_some_and(|it| known.iter().any(|known| it.eq_ignore_ascii_case(known)))
            {
                stem.set_extension("");
            }
        }
        stem.add_extension("parquet");
        folder.map_or(stem.clone(), |folder| folder.join(stem.file_name().unwrap_or_default()))
    }

    /// Gives `work` the bytes from their start, and names this input if it refuses them.
    fn read<T>(
        &self,
        verb: &str,
        reporter: &dyn Reporter,
        work: impl FnOnce(Metered) -> Result<T>,
    ) -> Result<T> {
        let (size, bytes): (_, Box<dyn Read + Send>) = match &self.copy {
            Some(copy) => {
                let mut copy = copy;
                copy.rewind()?;
                (copy.metadata()?.len(), Box::new(copy))
            }
            None if self.is_stdin() => (0, Box::new(io::stdin())),
            None => {
                let file = fs_err::File::open(&self.path)?;
                (file.metadata()?.len(), Box::new(file))
            }
        };
        let name = self.path.file_name().unwrap_or_default().display();
        match work(Metered(bytes, reporter.meter(&format!("{verb} {name}"), size))) {
            Err(error) if error.is_refusal() && error.cause() != Code::PARQUET_INVALID => {
                Err(error).about(self)
            }
            result => result,
        }
    }
}

struct Metered<'a>(Box<dyn Read + Send + 'a>, Meter);

impl Read for Metered<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&count| self.1.advance(count as u64))
    }
}

/// Refuses outputs that would replace each other, an input, a device such as `/dev/null`, or a file
/// of another kind. Another program's Parquet is replaced only if the user has `named` it.
pub(crate) fn check_outputs(inputs: &[Input], outputs: &[PathBuf], named: bool) -> Result<()> {
    let stdin = Handle::stdin().ok().filter(|_| inputs.iter().any(Input::is_stdin));
    let resolve = |path: &Path| path.canonicalize().or_else(|_| std::path::absolute(path));
    let mut taken =
        inputs.iter().map(|input| resolve(&input.path)).collect::<io::Result<BTreeSet<_>>>()?;
    for output in outputs {
        if output == Path::new("-") || (output.exists() && !output.is_file()) {
            let problem =
                format!("{} is not a regular file, which an output must be", output.display());
            return Err(DatasetError::Outputs(problem).into());
        }
        let is_stdin = stdin.is_some() && Handle::from_path(output).ok() == stdin;
        if is_stdin || !taken.insert(resolve(output)?) {
            let problem =
                format!("{} would replace an input, or the output of another", output.display());
            return Err(DatasetError::Outputs(problem).into());
        }
        let kind = if named { "a Parquet file" } else { "a Parquet file that lexops wrote" };
        disk::require_replaceable(output, kind, |path| match parquet_writer(path) {
            Some(writer) => named || writer == CREATED_BY,
            None => path.extension().is_some_and(|extension| extension == "parquet"),
        })?;
    }
    Ok(())
}

/// The program that wrote a Parquet file. Nothing if it is not one, or is damaged.
fn parquet_writer(path: &Path) -> Option<String> {
    let file = std::fs::File::open(path).ok()?;
    let metadata = ParquetMetaDataReader::new().parse_and_finish(&file).ok()?;
    Some(metadata.file_metadata().created_by().unwrap_or_default().to_owned())
}

/// One schema that fits them all. This reads them, so a pipe is kept in a nameless file in `spool`.
pub(crate) fn infer(
    inputs: &mut [Input],
    spool: Option<&Path>,
    options: &Options,
    reporter: &dyn Reporter,
) -> Result<Inferred> {
    let mut inference = Inference::default();
    for input in inputs {
        let mut copy = None;
        if let Some(output) = spool.filter(|_| input.is_stdin() || !input.path.is_file()) {
            fs_err::create_dir_all(disk::parent(output))?;
            copy = Some(tempfile::tempfile_in(disk::parent(output))?);
        }
        input.read("inferring from", reporter, |bytes| match &copy {
            Some(copy) => inference.read(Spooled(bytes, copy), options),
            None => inference.read(bytes, options),
        })?;
        input.copy = copy;
    }
    let inferred = inference.finish()?;
    inferred.fallbacks.iter().for_each(|fallback| reporter.warn(&fallback.to_string()));
    Ok(inferred)
}

/// Keeps a copy of what is read, so a row that is refused also stops the copying.
struct Spooled<'a>(Metered<'a>, &'a std::fs::File);

impl Read for Spooled<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        self.1.write_all(&buffer[..count]).map(|()| count)
    }
}

/// The output appears whole, or not at all.
pub(crate) fn convert(
    input: &Input,
    output: &Path,
    options: &Options,
    reporter: &dyn Reporter,
) -> Result<Converted> {
    input.read("converting", reporter, |bytes| {
        let mut file = Pending::new(output, disk::Access::Anyone)?;
        let converted = super::convert(bytes, &mut file, options)?;
        file.commit().map(|()| converted)
    })
}

pub(crate) fn check(
    input: &Input,
    parquet: &Path,
    options: &Options,
    reporter: &dyn Reporter,
) -> Result<u64> {
    input.read("checking", reporter, |bytes| super::check(bytes, parquet, options))
}
