//! The one error that reaches a user, and the traits by which each module's own errors become it.

mod codes;

use std::{fmt, io, sync::Arc, time::Duration};

pub(crate) use codes::Code;
use serde::Serialize;

/// The result of anything that can be refused, or fail, in a way that a user will read.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What kind of failure this is. The value is the process's exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Status {
    /// A check failed.
    Refused = 1,
    /// The command line or the configuration is wrong.
    Usage = 2,
    /// A person must act, or work must be done, first.
    Waiting = 3,
    /// Another writer holds or has changed the same thing.
    Conflict = 4,
    /// Something could not be reached, so nothing was decided. A rerun is safe.
    Unavailable = 5,
}

/// The checks between staged bytes and a public release. `docs/publication.md` defines each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Gate {
    Host = 1,
    Key,
    Ticket,
    Sources,
    Lineage,
    Staging,
    Stamp,
    Benchmark,
    Bundle,
    Draft,
    Public,
}

impl Gate {
    /// `G4`, for example.
    pub(crate) fn number(self) -> String {
        format!("G{}", self as u8)
    }

    /// What it checks, in words that need no manual.
    pub(crate) fn subject(self) -> &'static str {
        match self {
            Self::Host => "the release host",
            Self::Key => "the signing key",
            Self::Ticket => "the ticket",
            Self::Sources => "the sources",
            Self::Lineage => "the earlier releases",
            Self::Staging => "the files",
            Self::Stamp => "the stamp",
            Self::Benchmark => "the benchmark",
            Self::Bundle => "the signatures",
            Self::Draft => "the upload",
            Self::Public => "the public release",
        }
    }
}

impl fmt::Display for Gate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.number(), format!("{self:?}").to_lowercase())
    }
}

impl Serialize for Gate {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.number())
    }
}

/// A failure with a stable code, a message that names the facts, and often the next command.
#[derive(Clone, Debug)]
pub struct Error(Box<Inner>);

#[derive(Clone, Debug)]
struct Inner {
    message: String,
    gate: Option<Gate>,
    /// Whether the message gives the gate's number, which means something only to a fleet's operator.
    is_numbered: bool,
    diagnosis: Diagnosis,
    source: Arc<dyn std::error::Error + Send + Sync>,
}

impl Error {
    /// What kind of failure this is.
    pub fn status(&self) -> Status {
        self.0.diagnosis.status
    }

    /// A name for the cause, such as `SIGNATURE_INVALID`. Codes are stable; messages are not.
    pub fn code(&self) -> &'static str {
        self.cause().entry().name
    }

    /// The code, as a value to match on.
    pub(crate) fn cause(&self) -> Code {
        self.0.diagnosis.code
    }

    /// What to do next, when that is known.
    pub fn hint(&self) -> Option<&str> {
        self.0.diagnosis.hint.as_deref()
    }

    pub(crate) fn gate(&self) -> Option<Gate> {
        self.0.gate
    }

    /// Has the message give the number of its gate.
    pub(crate) fn numbered(mut self) -> Self {
        self.0.is_numbered = true;
        self
    }

    /// The least wait before another attempt; nothing when another attempt cannot help.
    pub(crate) fn retry_after(&self) -> Option<Duration> {
        self.0.diagnosis.retry_after
    }

    pub(crate) fn without_retry(mut self) -> Self {
        self.0.diagnosis.retry_after = None;
        self
    }

    pub(crate) fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.0.diagnosis.hint = Some(hint.into());
        self
    }

    /// Names the thing that was being read.
    pub(crate) fn about(mut self, subject: impl fmt::Display) -> Self {
        self.0.message = format!("{subject}: {}", self.0.message);
        self
    }

    pub(crate) fn is_refusal(&self) -> bool {
        self.status() == Status::Refused
    }

    /// Fails with all of these at once, under the code of the first, unless there is none.
    pub(crate) fn all(mut errors: Vec<Self>) -> Result<()> {
        const SHOWN: usize = 50;
        if errors.len() < 2 {
            return errors.pop().map_or(Ok(()), Err);
        }
        let (mut all, mut hints) = (errors[0].clone(), Vec::new());
        all.0.message = format!("there are {} faults:", errors.len());
        for error in errors.iter().take(SHOWN) {
            all.0.message += &format!("\n  - {error}");
            hints.extend(error.hint().filter(|hint| !hints.contains(hint)));
        }
        if errors.len() > SHOWN {
            all.0.message += &format!("\n  - and {} more", errors.len() - SHOWN);
        }
        all.0.diagnosis.hint = (!hints.is_empty()).then(|| hints.join("\n      "));
        Err(all)
    }

    /// Keeps the facts of this error and gives them another meaning.
    pub(crate) fn recast(mut self, diagnosis: impl Into<Diagnosis>) -> Self {
        self.0.diagnosis = diagnosis.into();
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Inner { message, gate, is_numbered, .. } = &*self.0;
        let Some(gate) = *gate else { return f.write_str(message) };
        let name = if *is_numbered { gate.to_string() } else { gate.subject().to_owned() };
        if self.status() == Status::Unavailable {
            write!(f, "{name} could not be checked: {message}")
        } else if *is_numbered || matches!(gate, Gate::Draft | Gate::Public) {
            // The same fault can be found in the upload or in the public release.
            write!(f, "{name}: {message}")
        } else {
            f.write_str(message)
        }
    }
}

impl std::error::Error for Error {
    /// The error that this one was made from, such as an [`io::Error`].
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&*self.0.source)
    }
}

/// Implemented by each module's error enum.
pub(crate) trait Diagnostic: std::error::Error + Send + Sync + 'static {
    fn diagnose(&self) -> Diagnosis;
}

impl<E: Diagnostic> From<E> for Error {
    fn from(error: E) -> Self {
        Self(Box::new(Inner {
            message: error.to_string(),
            gate: None,
            is_numbered: false,
            diagnosis: error.diagnose(),
            source: Arc::new(error),
        }))
    }
}

/// What a failure means to whoever ran the command.
#[derive(Clone, Debug)]
pub(crate) struct Diagnosis {
    status: Status,
    code: Code,
    hint: Option<String>,
    retry_after: Option<Duration>,
}

impl From<Code> for Diagnosis {
    fn from(code: Code) -> Self {
        let status = code.entry().status;
        let again = "run the same command again; that is always safe";
        let hint = (status == Status::Unavailable).then(|| again.to_owned());
        Self { status, code, hint, retry_after: None }
    }
}

impl Diagnosis {
    /// For the few codes whose exit code depends on where they occur.
    pub(crate) fn exiting(self, status: Status) -> Self {
        Self { status, ..self }
    }

    pub(crate) fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    /// Marks a failure that may pass, after at least this long.
    pub(crate) fn retry_after(mut self, wait: Duration) -> Self {
        self.retry_after = Some(wait);
        self
    }
}

/// Adds what only the caller knows to an error on its way up.
pub(crate) trait Context<T>: Sized {
    /// Names the gate that was being checked. An outer gate replaces an inner one.
    fn gate(self, gate: Gate) -> Result<T>;
    /// Names the thing that was being read.
    fn about(self, subject: impl fmt::Display) -> Result<T>;
    /// Gives advice for a refusal that has none of its own.
    fn or_hint(self, hint: impl Into<String>) -> Result<T>;
}

impl<T, E: Into<Error>> Context<T> for Result<T, E> {
    fn gate(self, gate: Gate) -> Result<T> {
        amend(self, |inner| inner.gate = Some(gate))
    }

    fn about(self, subject: impl fmt::Display) -> Result<T> {
        self.map_err(|error| error.into().about(subject))
    }

    fn or_hint(self, hint: impl Into<String>) -> Result<T> {
        amend(self, |inner| {
            inner.diagnosis.hint.get_or_insert_with(|| hint.into());
        })
    }
}

fn amend<T, E: Into<Error>>(result: Result<T, E>, change: impl FnOnce(&mut Inner)) -> Result<T> {
    result.map_err(|error| {
        let mut error = error.into();
        change(&mut error.0);
        error
    })
}

/// One field that is not what it must be. Most refusals are this.
#[derive(Debug, thiserror::Error)]
#[error("{field} differs: expected {expected}, found {found}")]
pub(crate) struct Mismatch {
    field: String,
    expected: String,
    found: String,
}

impl Mismatch {
    pub(crate) fn new(
        field: impl fmt::Display,
        expected: impl fmt::Display,
        found: impl fmt::Display,
    ) -> Self {
        Self { field: field.to_string(), expected: expected.to_string(), found: found.to_string() }
    }
}

impl Diagnostic for Mismatch {
    fn diagnose(&self) -> Diagnosis {
        Code::MISMATCH.into()
    }
}

/// Requires that `field` has the expected value.
pub(crate) fn same<T: PartialEq + fmt::Display + ?Sized>(
    field: impl fmt::Display,
    expected: &T,
    found: &T,
) -> Result<(), Mismatch> {
    if expected == found { Ok(()) } else { Err(Mismatch::new(field, expected, found)) }
}

/// As [`same`], where either side may be absent.
pub(crate) fn same_or_absent<T: PartialEq + fmt::Display + ?Sized>(
    field: impl fmt::Display,
    expected: Option<&T>,
    found: Option<&T>,
) -> Result<(), Mismatch> {
    if expected == found {
        return Ok(());
    }
    let show = |value: Option<&T>| value.map_or_else(|| "nothing".to_owned(), T::to_string);
    Err(Mismatch::new(field, show(expected), show(found)))
}

/// File errors come through `fs_err`, so their messages already name the path.
impl Diagnostic for io::Error {
    fn diagnose(&self) -> Diagnosis {
        use io::ErrorKind as Kind;
        match self.kind() {
            Kind::NotFound
            | Kind::PermissionDenied
            | Kind::AlreadyExists
            | Kind::IsADirectory
            | Kind::NotADirectory
            | Kind::InvalidFilename
            | Kind::ReadOnlyFilesystem => Code::FILE_UNUSABLE.into(),
            Kind::StorageFull | Kind::QuotaExceeded => {
                Code::DISK_FULL.hint("free some space, then run the same command again")
            }
            _ => Code::IO_FAILED.into(),
        }
    }
}

/// As [`listed`], for values that may be very many. It shows the first twenty.
pub(crate) fn some_of<T: fmt::Display>(values: impl IntoIterator<Item = T>) -> String {
    let mut values = values.into_iter();
    let shown = listed(values.by_ref().take(20));
    match values.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// Joins values for a message: `a, b, c`, or `none`.
pub(crate) fn listed<T: fmt::Display>(values: impl IntoIterator<Item = T>) -> String {
    let values: Vec<_> = values.into_iter().map(|value| value.to_string()).collect();
    if values.is_empty() { "none".to_owned() } else { values.join(", ") }
}
