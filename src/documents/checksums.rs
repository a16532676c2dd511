//! `SHA256SUMS`, which `sha256sum --check` reads.

use std::collections::BTreeMap;

use super::{FilesNames, Sha256, Tree};
use crate::error::{Code, Diagnosis, Diagnostic};

/// No portable path needs the escapes that `sha256sum` has.
pub(crate) fn write(tree: &Tree) -> Vec<u8> {
    let lines = tree.files().into_iter().map(|file| format!("{}  {}\n", file.sha256, file.path));
    lines.collect::<String>().into_bytes()
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ChecksumsError {
    #[error("it is not in UTF-8 with no byte-order mark, so `sha256sum` cannot read it")]
    Encoding,
    #[error("line {0} is not a SHA-256 digest and a path")]
    Malformed(usize),
    #[error("line {0} names {1:?}, which is none of the other files of the release")]
    Unknown(usize, String),
    #[error("line {line} gives {path} the digest {listed}, and the file has {found}")]
    Wrong { line: usize, path: String, listed: Sha256, found: Sha256 },
    #[error("there is no other file that it could list")]
    Alone,
    #[error("it does not list {0}")]
    Incomplete(String),
}

impl Diagnostic for ChecksumsError {
    fn diagnose(&self) -> Diagnosis {
        let hint =
            "make it again, or leave it out with `--exclude SHA256SUMS`, and lexops writes its own";
        match self {
            Self::Wrong { .. } => Code::CHECKSUMS_WRONG
                .hint(format!("find out why that file has changed. If it is right, then {hint}")),
            _ => Code::CHECKSUMS_WRONG.hint(hint),
        }
    }
}

/// Requires that a folder's own checksums are right, and list exactly the other files of its tree.
pub(crate) fn check(bytes: &[u8], tree: &Tree) -> Result<(), ChecksumsError> {
    let text = str::from_utf8(bytes).ok().filter(|text| !text.starts_with('\u{FEFF}'));
    let others = tree.files().into_iter().filter(|it| it.path.as_str() != FilesNames::CHECKSUMS);
    let mut files = BTreeMap::from_iter(others.map(|it| (it.path.as_str(), (it.sha256, false))));
    if files.is_empty() {
        return Err(ChecksumsError::Alone);
    }
    for (line, text) in (1..).zip(text.ok_or(ChecksumsError::Encoding)?.lines()) {
        if text.is_empty() || text.starts_with('#') {
            continue;
        }
        let (listed, path) = parse_line(text).ok_or(ChecksumsError::Malformed(line))?;
        let unknown = || ChecksumsError::Unknown(line, format!("{path:.200}"));
        let (found, is_listed) = files.get_mut(path).ok_or_else(unknown)?;
        if listed != *found {
            return Err(ChecksumsError::Wrong {
                line,
                path: path.to_owned(),
                listed,
                found: *found,
            });
        }
        *is_listed = true;
    }
    match files.into_iter().find(|(_, (_, is_listed))| !is_listed) {
        Some((path, _)) => Err(ChecksumsError::Incomplete(path.to_owned())),
        None => Ok(()),
    }
}

/// Reads what `sha256sum` writes by default, with `--binary` or with `--tag`.
fn parse_line(line: &str) -> Option<(Sha256, &str)> {
    let (digest, path) = match line.strip_prefix("SHA256 (") {
        Some(tagged) => tagged.rsplit_once(") = ").map(|(path, digest)| (digest, path))?,
        None => line
            .split_once(' ')
            .map(|(digest, it)| (digest, it.strip_prefix([' ', '*']).unwrap_or(it)))?,
    };
    Some((Sha256::any_case(digest).ok()?, path.trim_start_matches("./")))
}
