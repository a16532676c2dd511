//! The command that takes something further.

use std::fmt;

use serde::{Serialize, Serializer};

use super::PointerStatus;

/// The words that stand in a command for what this machine does not know, and what each stands for.
const BLANKS: [(&str, &str); 9] = [
    ("DIR", "the folder that was being published"),
    ("FILE", "the file with the release's notes"),
    ("PIN", "the pin that the builder handed over"),
    (
        "UNWANTED_PIN",
        "the builder's pin, if you want these files deleted; no release that verifies has them",
    ),
    (
        "POINTER_SHA256",
        "the digest that `lexops pointer show` gives, once you know who wrote that pointer",
    ),
    ("INDEX_SHA256", "the index's digest, from the builder"),
    ("VECTORS_SHA256", "the vectors' digest, from the builder"),
    ("NAME", "the revision that was evaluated"),
    ("TEXT", "your reason"),
];

/// In JSON it is the text of the command.
#[derive(Clone, PartialEq)]
pub(crate) struct Next {
    command: String,
    /// Whether it publishes a release or points at one, and so takes `--replace-pointer`.
    moves_pointer: bool,
}

impl Next {
    pub(crate) fn new(command: impl Into<String>) -> Self {
        Self { command: command.into(), moves_pointer: false }
    }

    pub(super) fn moving_pointer(command: String) -> Self {
        Self { command, moves_pointer: true }
    }

    /// For an index that was staged from another machine, which alone knows its digests.
    pub(super) fn ask_for_digests(&mut self) {
        if self.moves_pointer {
            self.command += " --index-sha256 INDEX_SHA256 --vectors-sha256 VECTORS_SHA256";
        }
    }

    /// A pointer that does not verify stops every publication that does not name it. It may be
    /// forged, so the command is complete only once a run `was_refused` and has said so.
    pub(super) fn replace_if_invalid(&mut self, pointer: &PointerStatus, was_refused: bool) {
        if self.moves_pointer && pointer.verified == Some(false) {
            let digest = if was_refused { &pointer.sha256.to_string() } else { "POINTER_SHA256" };
            self.command += &format!(" --replace-pointer {digest}");
        }
    }

    /// The words that a person must replace first, each with its meaning. A command that has none
    /// runs as it is.
    pub(crate) fn blanks(&self) -> Vec<(&'static str, &'static str)> {
        let words = self.command.split(' ');
        words.filter_map(|word| BLANKS.into_iter().find(|(blank, _)| *blank == word)).collect()
    }
}

impl fmt::Display for Next {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.command)
    }
}

impl Serialize for Next {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.command.serialize(serializer)
    }
}
