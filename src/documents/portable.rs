//! Which paths can be written side by side on Linux, macOS and Windows alike.

use std::collections::{HashMap, hash_map::Entry};

use icu_normalizer::DecomposingNormalizerBorrowed;
use unicode_general_category::{GeneralCategory, get_general_category};

use crate::error::{Code, Diagnosis, Diagnostic};

/// The most files and folders that a release may have together.
pub(crate) const MAX_ENTRIES: usize = 250_000;
const MAX_PATH_BYTES: usize = 1024;
const MAX_NAME_BYTES: usize = 255;
const MAX_DEPTH: usize = 64;

#[derive(Debug, thiserror::Error)]
pub(crate) enum PathError {
    #[error("{path:?} cannot be fetched on every system, because {reason}")]
    Unportable { path: String, reason: &'static str },
    #[error("{0:?} and {1:?} would have one name on Windows or macOS")]
    Collision(String, String),
    #[error("{0:?} is there twice")]
    Repeated(String),
    #[error("{0:?} has the name of a file that lexops adds to the release")]
    Reserved(String),
    #[error("there are over {MAX_ENTRIES} files and folders")]
    TooMany,
}

impl Diagnostic for PathError {
    fn diagnose(&self) -> Diagnosis {
        match self {
            Self::Unportable { .. } => Code::PATH_UNSAFE,
            Self::Collision(..) | Self::Repeated(_) | Self::Reserved(_) => Code::NAME_TAKEN,
            Self::TooMany => Code::TREE_TOO_LARGE,
        }
        .into()
    }
}

/// Requires that a path with `/` separators stays in its folder, and that every system accepts it.
pub(crate) fn check(path: &str) -> Result<(), PathError> {
    let reason = if path.len() > MAX_PATH_BYTES {
        Some("it is longer than 1,024 bytes")
    } else if path.split('/').count() > MAX_DEPTH {
        Some("it is over 64 levels deep")
    } else {
        path.split('/').find_map(fault_of_name)
    };
    reason.map_or(Ok(()), |reason| {
        Err(PathError::Unportable { path: format!("{path:.200}"), reason })
    })
}

fn fault_of_name(name: &str) -> Option<&'static str> {
    Some(match name {
        "" | "." | ".." => "it does not lead into the folder",
        _ if name.len() > MAX_NAME_BYTES => "a name in it is longer than 255 bytes",
        _ if name.contains(char::is_control) => "it has a control character",
        _ if name.contains(['<', '>', ':', '"', '\\', '|', '?', '*']) => {
            r#"Windows allows none of < > : " \ | ? * in a name"#
        }
        _ if name.ends_with(['.', ' ']) => "Windows drops a dot or a space at the end of a name",
        _ if is_device(name) => "Windows keeps that name for a device",
        _ if is_private(name) => "git or lexops would take it for its own folder",
        _ => return None,
    })
}

/// Windows ignores the extension of such a name.
fn is_device(name: &str) -> bool {
    let stem =
        name.split('.').next().unwrap_or_default().trim_end_matches(' ').to_ascii_uppercase();
    let port = stem.strip_prefix("COM").or(stem.strip_prefix("LPT"));
    matches!(&*stem, "CON" | "PRN" | "AUX" | "NUL" | "CONIN$" | "CONOUT$")
        || port.is_some_and(|it| it.chars().count() == 1 && "0123456789¹²³".contains(it))
}

/// Whether a name leads to `.git` or `.lexops` on some system. Windows has a short name for each.
pub(crate) fn is_private(name: &str) -> bool {
    matches!(&*fold(name), ".git" | "git~1" | ".lexops" | "lexops~1")
}

/// What is left of a name where case, accents that are composed and invisible marks make no difference.
fn fold(name: &str) -> String {
    if name.is_ascii() {
        return name.to_ascii_lowercase();
    }
    let decomposed = DecomposingNormalizerBorrowed::new_nfd().normalize_iter(name.chars());
    let visible = decomposed.filter(|&c| get_general_category(c) != GeneralCategory::Format);
    visible
        .flat_map(char::to_lowercase)
        .flat_map(char::to_uppercase)
        .flat_map(char::to_lowercase)
        .collect()
}

/// The paths of one release, as they are added.
pub(crate) struct Paths<'a> {
    /// By the number of a folder, and a folded name in it.
    taken: HashMap<(usize, String), Owner<'a>>,
}

enum Owner<'a> {
    Lexops,
    File(&'a str),
    /// With its number. The top has the number 0.
    Folder(&'a str, usize),
}

impl<'a> Paths<'a> {
    /// No path may start with a `reserved` name.
    pub(crate) fn new(reserved: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self {
            taken: reserved
                .into_iter()
                .map(|name| ((0, fold(name.as_ref())), Owner::Lexops))
                .collect(),
        }
    }

    /// Requires that the path is portable, and has room beside the earlier ones.
    pub(crate) fn add(&mut self, path: &'a str, is_folder: bool) -> Result<(), PathError> {
        check(path)?;
        let (mut parent, mut end) = (0, 0);
        for name in path.split('/') {
            let so_far = &path[..end + name.len()];
            end = so_far.len() + 1;
            let (is_folder, number) = (is_folder || end <= path.len(), self.taken.len() + 1);
            parent = match self.taken.entry((parent, fold(name))) {
                Entry::Vacant(_) if number > MAX_ENTRIES => return Err(PathError::TooMany),
                Entry::Vacant(free) => {
                    free.insert(if is_folder {
                        Owner::Folder(so_far, number)
                    } else {
                        Owner::File(so_far)
                    });
                    number
                }
                Entry::Occupied(taken) => match *taken.get() {
                    Owner::Folder(other, number) if is_folder && other == so_far => number,
                    Owner::Lexops => return Err(PathError::Reserved(so_far.to_owned())),
                    Owner::File(other) | Owner::Folder(other, _) if other == so_far => {
                        return Err(PathError::Repeated(so_far.to_owned()));
                    }
                    Owner::File(other) | Owner::Folder(other, _) => {
                        return Err(PathError::Collision(other.to_owned(), so_far.to_owned()));
                    }
                },
            };
        }
        Ok(())
    }
}

/// Requires that none of the `paths` collides with a `name` at the top of the folder.
pub(crate) fn require_room_for<'a>(
    name: &str,
    paths: impl Iterator<Item = &'a str>,
) -> Result<(), PathError> {
    let (name, mut tops) = (fold(name), paths.filter_map(|path| path.split('/').next()));
    tops.find(|top| fold(top) == name)
        .map_or(Ok(()), |top| Err(PathError::Reserved(top.to_owned())))
}

/// The folders that a path lies in, outermost first.
pub(crate) fn parents(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices('/').map(|(at, _)| &path[..at])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_refused_if_any_system_would_refuse_or_misread_it() {
        for path in
            ["a b/é~1.txt", ".gitignore", "a/.github/x", "console", "com10", "-", "模型/权重.bin"]
        {
            assert!(check(path).is_ok(), "{path}");
        }
        let (long, deep) = ("a".repeat(256), "a/".repeat(64) + "a");
        for path in [
            "",
            "/a",
            "a/",
            "a//b",
            "../a",
            "a/./b",
            "C:a",
            r"a\b",
            "a\nb",
            "a?",
            "a.",
            "a /b",
            "CON",
            "a/nul.txt",
            "Aux .tar.gz",
            "com1",
            "LPT²",
            ".git/config",
            "a/.GIT",
            "GIT~1/x",
            ".g\u{200c}it/x",
            ".lexops/keys",
            &long,
            &deep,
        ] {
            assert!(check(path).is_err(), "{path}");
        }
    }

    #[test]
    fn two_paths_are_refused_if_any_system_would_make_one_of_them() {
        let both = |first, second| {
            let mut paths = Paths::new([".evidence"]);
            paths.add(first, false).and_then(|()| paths.add(second, false))
        };
        for (first, second) in
            [("a/b", "a/c"), ("a/b", "c/B"), ("a", "a.b/a"), ("a", "b/.evidence")]
        {
            assert!(both(first, second).is_ok(), "{first} {second}");
        }
        for (first, second) in [
            ("a", "a"),
            ("a", "A"),
            ("a", "a/b"),
            ("a/b", "a"),
            ("a/b", "A/c"),
            ("\u{e9}", "e\u{301}"),
            ("straße", "STRASSE"),
            ("ς", "σ"),
            ("a", ".Evidence/x"),
        ] {
            assert!(both(first, second).is_err(), "{first} {second}");
        }
    }
}
