//! The stamp inside a SQLite index: its structure, signature, content digest and provenance.
//!
//! The stamp is signed by a key that it carries itself, so it shows that an index is consistent
//! and what it claims to be built from. Only the release's manifest says who vouches for it.

mod blobs;
mod content;
mod database;
mod expected;
mod structure;

use std::{collections::BTreeMap, path::Path};

use base64::{Engine, engine::general_purpose::STANDARD};
pub(crate) use expected::Expected;
use rusqlite::{Connection, ErrorCode};

use crate::{
    documents::{PrivateKey, PublicKey, Sha256, Signature, lex_json::ordinal},
    error::{Code, Context, Diagnosis, Diagnostic, Result},
    system::{Reporter, disk},
};

#[derive(Debug, thiserror::Error)]
pub(crate) enum StampError {
    #[error("it cannot be read as an index: {0}")]
    Database(rusqlite::Error),
    #[error("reading it takes far longer than any index of its size would")]
    Endless,
    #[error("the folder for temporary files has no room to sort its rows")]
    NoRoom,
    #[error("{0}")]
    Malformed(String),
    #[error("{0}")]
    Evidence(String),
    #[error("the stamp's signature is {0}")]
    Signature(&'static str),
    #[error("the stamp's content_digest is {stamped}, but the rows hash to {computed}")]
    Content { stamped: String, computed: Sha256 },
    #[error("the stamp's {key} differs: expected {expected}, found {found}")]
    Provenance { key: &'static str, expected: String, found: String },
}

impl From<rusqlite::Error> for StampError {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::OperationInterrupted) => Self::Endless,
            // Sorting needs temporary files, and a lack of room says nothing against the index.
            Some(ErrorCode::DiskFull) => Self::NoRoom,
            _ => Self::Database(error),
        }
    }
}

impl Diagnostic for StampError {
    fn diagnose(&self) -> Diagnosis {
        let rebuild =
            "the file was changed or cut short after it was built; build or copy it again";
        match self {
            Self::Database(_) | Self::Endless | Self::Malformed(_) => Code::STAMP_MALFORMED.into(),
            Self::NoRoom => std::io::Error::from(std::io::ErrorKind::StorageFull).diagnose(),
            Self::Evidence(_) => Code::STAMP_EVIDENCE.into(),
            Self::Signature(_) => Code::STAMP_SIGNATURE.hint(rebuild),
            Self::Content { .. } => Code::STAMP_CONTENT.hint(rebuild),
            Self::Provenance { .. } => Code::STAMP_PROVENANCE
                .hint("the index was built from other sources; `lexops ticket checkout` gets the right ones"),
        }
    }
}

fn malformed<T>(problem: impl Into<String>) -> Result<T, StampError> {
    Err(StampError::Malformed(problem.into()))
}

/// The rows of the table `stamp`.
#[derive(Clone, Debug, Default, serde::Serialize)]
pub(crate) struct Stamp(BTreeMap<String, String>);

impl Stamp {
    /// Reads the stamp and checks nothing else.
    pub(crate) fn read(path: &Path) -> Result<Self> {
        structure::read_stamp(&database::open(path)?).about(database::label(path))
    }

    pub(crate) fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    pub(crate) fn set(&mut self, key: &str, value: impl ToString) {
        self.0.insert(key.to_owned(), value.to_string());
    }

    /// Adds the content digest and a signature, and writes the table. For the example's builder.
    pub(crate) fn seal_into(mut self, db: &Connection, key: &PrivateKey) -> Result<(), StampError> {
        self.set("content_digest", content::digest(db, structure::Catalog::None)?);
        self.set("signature", key.sign(&self.signed_digest()));
        self.set("public_key", key.public_key().to_pem());
        db.execute("CREATE TABLE stamp(k TEXT PRIMARY KEY, v TEXT NOT NULL)", [])?;
        for row in self.0 {
            db.execute("INSERT INTO stamp VALUES (?, ?)", row)?;
        }
        Ok(())
    }

    fn signed_digest(&self) -> Sha256 {
        let mut rows: Vec<_> = self
            .0
            .iter()
            .filter(|(key, _)| !matches!(key.as_str(), "signature" | "public_key"))
            .collect();
        rows.sort_by(|left, right| ordinal(left.0, right.0));
        let lines: Vec<_> = rows.into_iter().map(|(key, value)| format!("{key}={value}")).collect();
        Sha256::of(lines.join("\n").as_bytes())
    }

    fn check_signature(&self) -> Result<(), StampError> {
        let (Some(signature), Some(key)) = (self.get("signature"), self.get("public_key")) else {
            return Err(StampError::Signature("absent, or its public key is"));
        };
        let Ok(signature) = STANDARD.decode(signature) else {
            return malformed("the stamp's signature is not padded base64");
        };
        match (PublicKey::from_pem(key), Signature::from_raw(&signature)) {
            (Ok(key), Ok(signature)) if key.verifies(&self.signed_digest(), &signature) => Ok(()),
            _ => Err(StampError::Signature("not valid for its rows")),
        }
    }
}

/// Checks an index. Faults are reported in Lex's order: structure, signature, content, provenance.
pub(crate) fn verify(path: &Path, expected: &Expected, reporter: &dyn Reporter) -> Result<Stamp> {
    let db = database::open(path)?;
    let label = database::label(path);
    let stamp = structure::read_stamp(&db).about(&label)?;
    let layout = structure::check(&db, &stamp).about(&label)?;

    // The passes over the rows are independent, so each gets a connection and a core.
    enum Pass {
        Content,
        Rows,
        Blobs(blobs::Slice),
    }
    let size = fs_err::metadata(path)?.len();
    let slices =
        if layout.has_blobs { blobs::slices(&db, size).about(&label)? } else { Vec::new() };
    let passes: Vec<_> = [Pass::Content, Pass::Rows]
        .into_iter()
        .chain(slices.into_iter().map(Pass::Blobs))
        .collect();
    let meter = reporter.meter(&format!("checking {label}"), size);
    let budget = blobs::Budget::for_file(size);
    let digests = disk::parallel(&passes, |pass| {
        let db = database::open(path)?;
        let digest = match pass {
            Pass::Content => content::digest(&db, layout.catalog).map(Some),
            Pass::Rows => structure::check_rows(&db, &layout).map(|()| None),
            Pass::Blobs(slice) => blobs::check(&db, slice, &budget).map(|()| None),
        };
        meter.advance(size / passes.len() as u64);
        digest.about(&label)
    })?;
    let computed = digests[0].expect("the first pass computes the digest");

    stamp.check_signature().about(&label)?;
    match stamp.get("content_digest") {
        Some(stamped) if stamped == computed.to_string() => {}
        None if expected.is_empty() => {}
        stamped => {
            return Err(StampError::Content {
                stamped: stamped.unwrap_or("absent").to_owned(),
                computed,
            })
            .about(&label);
        }
    }
    expected.check(&stamp).about(&label)?;
    Ok(stamp)
}
