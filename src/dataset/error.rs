//! Why a dataset is refused.

use std::{fmt, io};

use parquet::errors::ParquetError;

use crate::error::{Code, Diagnosis, Diagnostic, Error};

/// Where a row is. Both count from 1, and only `line` counts blank lines.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Position {
    pub(super) row: u64,
    pub(super) line: u64,
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self { row, line } if row == line => write!(f, "row {row}"),
            Self { row, line } => write!(f, "row {row} (line {line})"),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub(super) enum DatasetError {
    #[error("{0}: {1}")]
    Row(Position, Problem),
    #[error("{0}, which shows at {1}")]
    Behind(Problem, String),
    #[error("{0}: {1}")]
    Differs(Position, String),
    #[error("{0} is not a readable Parquet file: {1:.300}")]
    NotParquet(String, String),
    #[error("{0}")]
    Article(String),
    #[error("{0} holds no folder with `works` in it, so it is not an articles tree")]
    NoArticles(String),
    #[error("there is no field to infer a schema from")]
    NothingToInfer,
    #[error("{0}")]
    Outputs(String),
    #[error("the Parquet file could not be made: {0}")]
    Encoding(String),
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Problem {
    #[error("it is longer than the limit of {0} bytes")]
    TooLong(usize),
    #[error("its lists would take more than {0} bytes in memory")]
    TooManyValues(usize),
    #[error("it holds invalid UTF-8, or invalid UTF-16 after that byte-order mark")]
    NotText,
    #[error("it holds a zero byte, so the file is not text, or is UTF-16 with no byte-order mark")]
    ZeroByte,
    #[error("the {format} archive is {damage}")]
    Archive { format: &'static str, damage: String },
    #[error("it is a JSON array, and JSON Lines has one object on each line")]
    Array,
    #[error("it ends in the middle of its JSON; each row must be one whole object on one line")]
    Unfinished,
    #[error("it goes on after its object, at byte {0}; each row must end with LF or CRLF")]
    Trailing(usize),
    #[error("the \\u escape before byte {0} is a lone surrogate, which is not text")]
    LoneSurrogate(usize),
    #[error("it is not valid JSON at byte {0}: {1:.200}")]
    Syntax(usize, String),
    #[error(
        "the field `{0:.200}` is not in the schema; give another with --schema FILE, or derive one with --infer"
    )]
    Unknown(String),
    #[error("the key `{0:.200}` is repeated")]
    Repeated(String),
    #[error("`{field:.200}` must be {expected}, and is {found}")]
    WrongType { field: String, expected: &'static str, found: String },
    #[error("`{field:.200}` is {found}, and was {earlier} before")]
    Mixed { field: String, earlier: &'static str, found: &'static str },
    #[error("`{0:.200}` is beyond a schema's limits of 1,000 columns and 16 levels")]
    TooComplex(String),
}

impl Problem {
    pub(super) fn at(self, position: Position) -> Error {
        DatasetError::Row(position, self).into()
    }

    /// This problem, as the cause of an error that was seen first.
    pub(super) fn behind(self, seen: &Error) -> Error {
        DatasetError::Behind(self, seen.to_string()).into()
    }

    /// The mistakes that show in how a line starts, however long it is.
    pub(super) fn of_start(row: &[u8]) -> Option<Self> {
        match row {
            _ if row.iter().take(16).any(|&byte| byte == 0) => Some(Self::ZeroByte),
            [b'[', ..] => Some(Self::Array),
            _ => None,
        }
    }

    /// Names the usual causes, which `serde_json` only hints at.
    pub(super) fn of_json(row: &[u8], error: &serde_json::Error) -> Self {
        let (message, byte) = (error.to_string(), error.column());
        let message = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
        Self::of_start(row).unwrap_or_else(|| match message {
            _ if error.is_eof() => Self::Unfinished,
            "trailing characters" => Self::Trailing(byte),
            _ if message.ends_with("hex escape") => Self::LoneSurrogate(byte),
            _ => Self::Syntax(byte, message.to_owned()),
        })
    }
}

impl Diagnostic for DatasetError {
    fn diagnose(&self) -> Diagnosis {
        match self {
            Self::Row(_, Problem::TooLong(_) | Problem::TooManyValues(_)) => {
                Code::ROW_TOO_LONG.hint("--max-row-bytes raises the limit")
            }
            Self::Row(_, Problem::Archive { .. }) | Self::Behind(..) => {
                Code::ARCHIVE_DAMAGED.hint("download or make the file again")
            }
            Self::Row(_, Problem::Unknown(_)) => Code::FIELD_UNKNOWN.into(),
            Self::Row(_, Problem::Array) => {
                Code::ROW_INVALID.hint("`jq -c '.[]'` turns an array into lines")
            }
            Self::Row(..) => Code::ROW_INVALID.into(),
            Self::Differs(..) => Code::DATASET_DIFFERS.into(),
            Self::NotParquet(..) | Self::Encoding(_) => Code::PARQUET_INVALID.into(),
            Self::Article(_) => Code::ARTICLE_INVALID.into(),
            Self::NoArticles(_) => Code::FOLDER_EMPTY.into(),
            Self::NothingToInfer => Code::SCHEMA_EMPTY.hint("give one with --schema FILE"),
            Self::Outputs(_) => Code::USAGE.into(),
        }
    }
}

/// A full disk must stay a full disk.
pub(super) fn of_writing(error: ParquetError) -> Error {
    match error {
        ParquetError::External(inner) => match inner.downcast::<io::Error>() {
            Ok(error) => (*error).into(),
            Err(other) => DatasetError::Encoding(other.to_string()).into(),
        },
        other => DatasetError::Encoding(other.to_string()).into(),
    }
}

/// The start of a text, quoted, for a message.
pub(super) fn excerpt(text: &str) -> String {
    let start = &text[..text.floor_char_boundary(60)];
    format!("{start:?}{}", if start.len() < text.len() { "…" } else { "" })
}
