//! Why a dataset is refused.

use std::{fmt, io};

use jiter::{JiterError, JiterErrorType, JsonErrorType};
use parquet::errors::ParquetError;

use super::json::MAX_DEPTH;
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

/// The way from a row to a value in it, such as `authors[].name`.
#[derive(Debug, Default)]
pub(super) struct Field(String);

impl Field {
    /// The most that is shown of one key, and of all.
    const KEY: usize = 200;
    const WHOLE: usize = 2_000;

    pub(super) fn member(&self, key: &str) -> Self {
        Self(format!("{}.{key:.1$}", self.0, Self::KEY))
    }

    pub(super) fn item(&self) -> Self {
        Self(format!("{}[]", self.0))
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.1$}", self.0.strip_prefix('.').unwrap_or(&self.0), Self::WHOLE)
    }
}

/// The result of reading a part of a row. The problem is boxed to keep the usual result small.
pub(super) type Parsed<T> = Result<T, Box<Problem>>;

#[derive(Debug, thiserror::Error)]
pub(super) enum DatasetError {
    #[error("{0}: {1}")]
    Row(Position, Problem),
    #[error("{0}, which shows at {1}")]
    Behind(Problem, String),
    #[error("{0} is not a readable Parquet file: {1:.300}")]
    NotParquet(String, String),
    #[error("{0}")]
    Article(String),
    #[error("{0} holds no folder with `works` in it, so it is not an articles tree")]
    NoArticles(String),
    #[error("there is no row to infer a schema from")]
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
    #[error("with the items of `{0}`, it would take more than {1} bytes in memory")]
    TooManyValues(Field, usize),
    #[error("`{0}` nests more than {MAX_DEPTH} levels deep")]
    TooDeep(Field),
    #[error("it holds invalid UTF-8, or invalid UTF-16 after that byte-order mark")]
    NotText,
    #[error("it holds a zero byte, so the file is not text, or is UTF-16 with no byte-order mark")]
    ZeroByte,
    #[error("the {format} archive is {damage}")]
    Archive { format: &'static str, damage: String },
    #[error("it is a JSON array, and JSON Lines has one object on each line")]
    Array,
    #[error("it is {0}, and JSON Lines has one object on each line")]
    NotObject(String),
    #[error("it has a number with more than 4300 digits before its point, at byte {0}")]
    LongNumber(usize),
    #[error("it ends in the middle of its JSON; each row must be one whole object on one line")]
    Unfinished,
    #[error("it goes on after its object, at byte {0}; each row must end with LF or CRLF")]
    Trailing(usize),
    #[error("the \\u escape before byte {0} is a lone surrogate, which is not text")]
    LoneSurrogate(usize),
    #[error("it is not valid JSON at byte {0}: {1:.200}")]
    Syntax(usize, String),
    #[error("the field `{0}` is not in the schema")]
    Unknown(Field),
    #[error("the key `{0}` is repeated")]
    Repeated(Field),
    #[error("`{field}` must be {expected}, and is {found}")]
    WrongType { field: Field, expected: String, found: String },

    #[error("`{0}` {1}")]
    Differs(Field, String),
    #[error("the Parquet file has no column `{0}`")]
    NoColumn(Field),
    #[error("the {0} ends before this row")]
    Ends(&'static str),
    #[error("{0}")]
    Unreadable(ParquetError),
}

/// Names the usual causes, which the parser only hints at.
impl From<JiterError> for Box<Problem> {
    #[cold]
    fn from(error: JiterError) -> Self {
        use JsonErrorType::*;
        let byte = error.index + 1;
        Self::new(match error.error_type {
            JiterErrorType::JsonError(
                EofWhileParsingList
                | EofWhileParsingObject
                | EofWhileParsingString
                | EofWhileParsingValue,
            ) => Problem::Unfinished,
            JiterErrorType::JsonError(TrailingCharacters) => Problem::Trailing(byte),
            JiterErrorType::JsonError(NumberOutOfRange) => Problem::LongNumber(byte),
            JiterErrorType::JsonError(
                LoneLeadingSurrogateInHexEscape | UnexpectedEndOfHexEscape,
            ) => Problem::LoneSurrogate(byte),
            other => Problem::Syntax(byte, other.to_string()),
        })
    }
}

impl From<ParquetError> for Box<Problem> {
    #[cold]
    fn from(error: ParquetError) -> Self {
        Self::new(Problem::Unreadable(error))
    }
}

impl Problem {
    pub(super) fn repeated(key: &str) -> Box<Self> {
        Self::Repeated(Field::default().member(key)).into()
    }

    /// This problem of a member's value, as seen from the object.
    #[cold]
    pub(super) fn in_member(self: Box<Self>, key: &str) -> Box<Self> {
        self.within(&Field::default().member(key).0)
    }

    /// This problem of an item, as seen from the array.
    #[cold]
    pub(super) fn in_item(self: Box<Self>, index: impl fmt::Display) -> Box<Self> {
        self.within(&format!("[{index}]"))
    }

    fn within(mut self: Box<Self>, step: &str) -> Box<Self> {
        if let Self::TooManyValues(field, _)
        | Self::TooDeep(field)
        | Self::Unknown(field)
        | Self::Repeated(field)
        | Self::WrongType { field, .. }
        | Self::Differs(field, _)
        | Self::NoColumn(field) = &mut *self
        {
            field.0.insert_str(0, step);
        }
        self
    }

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
}

impl Diagnostic for DatasetError {
    fn diagnose(&self) -> Diagnosis {
        match self {
            Self::Row(_, Problem::TooLong(_) | Problem::TooManyValues(..)) => {
                Code::ROW_TOO_LONG.hint("--max-row-bytes raises the limit")
            }
            Self::Row(_, Problem::Archive { .. }) | Self::Behind(..) => {
                Code::ARCHIVE_DAMAGED.hint("download or make the file again")
            }
            Self::Row(_, Problem::Unknown(_)) => Code::FIELD_UNKNOWN
                .hint("derive a schema with --infer, or give one with --schema FILE"),
            Self::Row(_, Problem::WrongType { .. }) => Code::ROW_INVALID
                .hint("correct the value, or let --infer find a type that holds every value"),
            Self::Row(_, Problem::Repeated(_)) => Code::ROW_INVALID
                .hint("remove one of them, since programs disagree on which one counts"),
            Self::Row(_, Problem::TooDeep(_) | Problem::LongNumber(_)) => {
                Code::ROW_INVALID.hint("write that value as a string")
            }
            Self::Row(_, Problem::Differs(..) | Problem::NoColumn(_) | Problem::Ends(_)) => {
                Code::DATASET_DIFFERS.into()
            }
            Self::Row(_, Problem::Array) => {
                Code::ROW_INVALID.hint("`jq -c '.[]'` turns an array into lines")
            }
            Self::Row(..) => Code::ROW_INVALID.into(),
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
