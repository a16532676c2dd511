//! `s3://BUCKET/PREFIX`.

use std::{fmt, str::FromStr};

use serde::Deserialize;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct BucketUrl {
    pub(crate) name: String,
    /// Empty, or ending in a slash.
    prefix: String,
}

impl BucketUrl {
    /// The key as the server knows it.
    pub(crate) fn full_key(&self, key: &str) -> String {
        format!("{}{key}", self.prefix)
    }

    pub(super) fn relative_key(&self, full: &str) -> Option<String> {
        full.strip_prefix(&self.prefix).map(str::to_owned)
    }
}

impl FromStr for BucketUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let rest = text.strip_prefix("s3://").ok_or(
            "expected s3://BUCKET/PREFIX; the address of a server goes in AWS_ENDPOINT_URL",
        )?;
        let mut parts = rest.trim_end_matches('/').split('/');
        let name = parts.next().unwrap_or_default();
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
        let is_name = (3..=63).contains(&name.len())
            && name.starts_with(is_plain)
            && name.ends_with(is_plain)
            && name.chars().all(|c| is_plain(c) || "._-".contains(c));
        if !is_name {
            return Err("a bucket's name has 3 to 63 lower-case letters, digits, dots and hyphens");
        }
        let is_folder = |part: &str| {
            part.contains(|c| c != '.')
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "._-+@=".contains(c))
        };
        if rest.len() - name.len() > 200 || !parts.clone().all(is_folder) {
            return Err("a prefix has up to 200 letters, digits and `._-+@=`, with single slashes");
        }
        Ok(Self { name: name.to_owned(), prefix: parts.flat_map(|part| [part, "/"]).collect() })
    }
}

impl TryFrom<String> for BucketUrl {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl fmt::Display for BucketUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(format!("s3://{}/{}", self.name, self.prefix).trim_end_matches('/'))
    }
}

#[test]
fn an_address_has_one_spelling_and_cannot_leave_its_prefix() {
    let read = |text: &str| text.parse().map(|it: BucketUrl| (it.to_string(), it.full_key("k")));
    for text in ["s3://acme", "s3://acme/"] {
        assert_eq!(read(text), Ok(("s3://acme".to_owned(), "k".to_owned())));
    }
    assert_eq!(read("s3://acme/a/B/"), Ok(("s3://acme/a/B".to_owned(), "a/B/k".to_owned())));
    for text in ["acme", "s3://", "s3://Acme", "s3://k:s@acme", "s3://acme/../b", "s3://acme//b"] {
        assert!(read(text).is_err(), "{text}");
    }
}
