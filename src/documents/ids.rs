//! Names and digests that are checked once, when they are made.

use std::{borrow::Cow, cmp::Ordering, fmt, hash::Hash, str::FromStr};

use aws_lc_rs::digest;
use jiff::Timestamp;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use super::DocumentError;
use crate::error::{Error, Mismatch, same};

/// Serde and JSON Schema for a type that is written as its `Display` and read by its `FromStr`.
macro_rules! written_as_text {
    ($name:ident, $pattern:literal) => {
        impl Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(parser: D) -> Result<Self, D::Error> {
                String::deserialize(parser)?.parse().map_err(serde::de::Error::custom)
            }
        }

        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!({ "type": "string", "pattern": $pattern })
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }
    };
}

/// A string that has passed `$check`.
macro_rules! checked_text {
    ($(#[$doc:meta])* $name:ident, $expected:literal, $pattern:literal, $check:expr) => {
        checked_text!(
            $(#[$doc])* #[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
            compared by hand $name, $expected, $pattern, $check
        );
    };
    ($(#[$doc:meta])* compared by hand $name:ident, $expected:literal, $pattern:literal, $check:expr) => {
        $(#[$doc])*
        #[derive(Clone)]
        pub struct $name(String);

        impl $name {
            /// The text.
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl FromStr for $name {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self, Error> {
                let check: fn(&str) -> bool = $check;
                if check(text) { Ok(Self(text.to_owned())) } else { Err(malformed($expected, text)) }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }

        written_as_text!($name, $pattern);
    };
}

fn malformed(expected: &'static str, found: &str) -> Error {
    DocumentError::Malformed { expected, found: format!("{found:.140}") }.into()
}

/// Whether `text` is 1 to `max` ASCII letters, digits and characters of `extra`.
fn is_word(text: &str, max: usize, extra: &str) -> bool {
    (1..=max).contains(&text.len())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || extra.contains(c))
}

fn is_lower_hex(text: &str, length: usize) -> bool {
    text.len() == length && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

checked_text!(
    /// The full id of a git commit, tree or tag object.
    Commit,
    "a full git id (40 lower-case hexadecimal digits, or 64 under SHA-256)",
    "^[0-9a-f]{40}([0-9a-f]{24})?$",
    |text| is_lower_hex(text, 40) || is_lower_hex(text, 64)
);

checked_text!(
    /// The id of a publisher, which is also its collection.
    PublisherId,
    "an id (up to 64 lower-case letters, digits and inner hyphens)",
    "^[a-z0-9]([a-z0-9-]{0,62}[a-z0-9])?$",
    is_id
);

checked_text!(
    /// The name of a series of releases, one of which is current. A publisher's is its id.
    Channel,
    "an id (up to 64 lower-case letters, digits and inner hyphens)",
    "^[a-z0-9]([a-z0-9-]{0,62}[a-z0-9])?$",
    is_id
);

fn is_id(text: &str) -> bool {
    is_word(text, 64, "-") && text == text.trim_matches('-') && text == text.to_ascii_lowercase()
}

impl PublisherId {
    pub(crate) fn channel(&self) -> Channel {
        Channel(self.0.clone())
    }
}

impl Channel {
    /// The id of the publisher that has this channel, or would have it.
    pub(crate) fn publisher(&self) -> PublisherId {
        PublisherId(self.0.clone())
    }
}

checked_text!(
    /// `OWNER/REPO`. It keeps its spelling, and compares without case, as on GitHub.
    compared by hand Repository,
    "a repository in the form OWNER/REPO",
    "^[A-Za-z0-9_][A-Za-z0-9_-]*/[A-Za-z0-9_.-]+$",
    |text| {
        text.split_once('/').is_some_and(|(owner, name)| {
            is_word(owner, 100, "_-")
                && !owner.starts_with('-')
                && is_word(name, 100, "_.-")
                && !matches!(name, "." | "..")
        })
    }
);

impl Commit {
    /// Stands for no commit, in a release that the embedded host got from outside any checkout.
    pub(crate) fn null() -> Self {
        Self("0".repeat(40))
    }

    /// Whether it is from a repository that names objects by SHA-256, and not by SHA-1.
    pub(crate) fn is_sha256(&self) -> bool {
        self.0.len() == 64
    }

    pub(crate) fn is_null(&self) -> bool {
        *self == Self::null()
    }
}

impl PartialEq for Repository {
    fn eq(&self, other: &Self) -> bool {
        self.0.eq_ignore_ascii_case(&other.0)
    }
}

impl Eq for Repository {}

impl PartialOrd for Repository {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Repository {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.to_ascii_lowercase().cmp(&other.0.to_ascii_lowercase())
    }
}

impl Hash for Repository {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.0.to_ascii_lowercase().hash(state);
    }
}

impl Repository {
    /// Reads a path that starts with `OWNER/REPO/`, and gives the rest of it too.
    #[cfg(feature = "cli")]
    pub(crate) fn split_from(path: &str) -> Option<(Self, &str)> {
        let (slash, _) = path.match_indices('/').nth(1)?;
        Some((path[..slash].parse().ok()?, &path[slash + 1..]))
    }

    /// The part before the slash.
    pub fn owner(&self) -> &str {
        self.0.split_once('/').map_or("", |(owner, _)| owner)
    }

    /// The part after the slash.
    pub fn name(&self) -> &str {
        self.0.split_once('/').map_or("", |(_, name)| name)
    }
}

checked_text!(
    /// The name of a git tag, and so of a release.
    Tag,
    "a tag (up to 200 letters, digits and `._+@/-` that git accepts as a name)",
    "^[A-Za-z0-9_@][A-Za-z0-9._+@/-]{0,199}$",
    |text| {
        is_word(text, 200, "._+@/-")
            && !text.starts_with(['-', '+'])
            && !text.ends_with('.')
            && !text.contains("..")
            && text != "@"
            && text.split('/').all(|part| !(part.is_empty() || part.starts_with('.') || part.ends_with(".lock")))
    }
);

checked_text!(
    /// The name of a release asset: one that GitHub stores unchanged, and a safe file name.
    AssetName,
    "a name that GitHub keeps unchanged (letters, digits, `_+@-` and single inner dots)",
    "^[A-Za-z0-9_+@-]+(\\.[A-Za-z0-9_+@-]+)*$",
    |text| text.len() <= 255 && text.split('.').all(|part| is_word(part, 255, "_+@-"))
);

checked_text!(
    /// A relative path with `/` separators that cannot name anything outside its root.
    ManifestPath,
    "a safe relative path (no drive, and no empty, `.` or `..` segment)",
    "^[^/\\\\][^\\\\]*$",
    |text| {
        let has_drive = matches!(text.as_bytes(), [letter, b':', ..] if letter.is_ascii_alphabetic());
        !text.trim().is_empty()
            && !has_drive
            && !text.contains(['\\', '\0'])
            && text.split('/').all(|segment| !matches!(segment, "" | "." | ".."))
    }
);

impl ManifestPath {
    /// Reads a path as Lex does: a backslash is a separator on every platform.
    pub(crate) fn normalize(text: &str) -> Result<Self, Error> {
        text.replace('\\', "/").parse()
    }
}

impl From<&AssetName> for ManifestPath {
    fn from(name: &AssetName) -> Self {
        Self(name.0.clone())
    }
}

checked_text!(
    /// A blob's version, without quotes.
    ETag,
    "an ETag (0x and upper-case hexadecimal digits)",
    "^0x[0-9A-F]+$",
    |text| {
        text.strip_prefix("0x").is_some_and(|digits| {
            !digits.is_empty() && digits.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'A'..=b'F'))
        })
    }
);

checked_text!(
    /// The name of a revision of a container app: the app's name, two hyphens and a suffix.
    RevisionName,
    "the name of a revision (APP--SUFFIX, in lower-case letters, digits and hyphens)",
    "^[a-z0-9-]+--[a-z0-9-]+$",
    |text| {
        is_word(text, 100, "-")
            && !text.bytes().any(|byte| byte.is_ascii_uppercase())
            && text.trim_matches('-') == text
            && text.contains("--")
    }
);

checked_text!(
    /// The id of an Azure resource in a resource group. It is safe as the path of a URL.
    ResourceId,
    "an Azure resource id (/subscriptions/ID/resourceGroups/GROUP/providers/NAMESPACE/TYPE/NAME)",
    "^(/[A-Za-z0-9_().-]+){8}/?$",
    |text| {
        let parts = Vec::from_iter(text.strip_suffix('/').unwrap_or(text).split('/'));
        let ["", first, _, second, _, third, _, _, _] = parts[..] else { return false };
        [first, second, third].join(" ").eq_ignore_ascii_case("subscriptions resourceGroups providers")
            && parts[1..].iter().all(|part| is_word(part, 90, "_().-") && !part.ends_with('.'))
    }
);

impl ResourceId {
    /// Azure changes the case of an id from one answer to the next.
    pub(crate) fn folded(&self) -> String {
        self.0.trim_end_matches('/').to_ascii_lowercase()
    }
}

impl ETag {
    /// Headers quote an ETag and listings do not.
    pub(crate) fn unquote(text: &str) -> Result<Self, Error> {
        text.trim_matches('"').parse()
    }

    /// Writes a store's version in the one form that a receipt takes.
    pub(crate) fn of(version: &str) -> Self {
        version.parse().unwrap_or_else(|_| Self(format!("0x{}", hex::encode_upper(version))))
    }
}

/// A SHA-256 digest, written as 64 lower-case hexadecimal digits.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Sha256([u8; 32]);

impl Sha256 {
    /// Hashes `bytes`.
    pub fn of(bytes: &[u8]) -> Self {
        let mut hasher = Hasher::new();
        hasher.update(bytes);
        hasher.finish()
    }

    /// The 32 raw bytes.
    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }

    /// For digests that people paste (`Get-FileHash` prints capitals) or that Lex reads in either case.
    pub(crate) fn any_case(text: &str) -> Result<Self, Error> {
        text.to_ascii_lowercase().parse()
    }

    pub(crate) fn deserialize_any_case<'de, D: serde::Deserializer<'de>>(
        parser: D,
    ) -> Result<Self, D::Error> {
        Self::any_case(&String::deserialize(parser)?).map_err(serde::de::Error::custom)
    }
}

/// A digest in the making. On a processor with no SHA extensions, AWS-LC's assembly is about twice
/// as fast as the `sha2` crate.
#[derive(Clone)]
pub(crate) struct Hasher(digest::Context);

impl Hasher {
    pub(crate) fn new() -> Self {
        Self(digest::Context::new(&digest::SHA256))
    }

    pub(crate) fn update(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    pub(crate) fn finish(self) -> Sha256 {
        Sha256(self.0.finish().as_ref().try_into().expect("a SHA-256 digest has 32 bytes"))
    }
}

impl FromStr for Sha256 {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let mut bytes = [0; 32];
        if is_lower_hex(text, 64) && hex::decode_to_slice(text, &mut bytes).is_ok() {
            Ok(Self(bytes))
        } else {
            Err(malformed("a SHA-256 digest (64 lower-case hexadecimal digits)", text))
        }
    }
}

impl fmt::Display for Sha256 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&hex::encode(self.0))
    }
}

written_as_text!(Sha256, "^[0-9a-f]{64}$");

/// A whole second in UTC, written `YYYY-MM-DDTHH:MM:SSZ`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(i64);

impl Time {
    const FORMAT: &str = "%Y-%m-%dT%H:%M:%SZ";

    pub(crate) fn floor(timestamp: Timestamp) -> Self {
        Self(timestamp.as_second())
    }

    /// In UTC, as `strftime` would.
    pub(crate) fn format(self, pattern: &str) -> String {
        Timestamp::from_second(self.0).expect("it was a timestamp").strftime(pattern).to_string()
    }

    /// Seconds since 1970.
    pub fn unix_seconds(self) -> i64 {
        self.0
    }
}

impl FromStr for Time {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let time = text.parse().ok().map(Self::floor);
        time.filter(|time| time.to_string() == text)
            .ok_or_else(|| malformed("a time in the form YYYY-MM-DDTHH:MM:SSZ", text))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.format(Self::FORMAT))
    }
}

written_as_text!(Time, "^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}Z$");

/// What identifies some bytes: their length and digest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Measure {
    /// The length in bytes.
    pub size: u64,
    /// The digest.
    pub sha256: Sha256,
}

impl Measure {
    /// Measures `bytes`.
    pub fn of(bytes: &[u8]) -> Self {
        Self { size: bytes.len() as u64, sha256: Sha256::of(bytes) }
    }

    pub(crate) fn require(&self, found: &Self) -> Result<(), Mismatch> {
        same("size", &self.size, &found.size)?;
        same("sha256", &self.sha256, &found.sha256)
    }
}
