//! The version in a tag, which decides whether a release is higher than another.
//!
//! One order serves semantic, PEP 440 and calendar versions. `docs/channels.md` describes it.

use std::cmp::Ordering;

use super::Tag;

/// What may stand between a product's name and its version, or between the parts of a suffix.
const SEPARATORS: [char; 5] = ['/', '@', '-', '_', '.'];
/// These mark a prerelease even with no hyphen before them. Each has its usual short form.
const STAGES: [(&str, &str); 7] = [
    ("alpha", "a"),
    ("beta", "b"),
    ("milestone", "m"),
    ("pre", "pre"),
    ("preview", "preview"),
    ("rc", "c"),
    ("snapshot", "snapshot"),
];

/// A tag such as `cli/v1.2.0-rc.1`, read as a product and its version.
#[derive(Debug)]
pub(crate) struct Version {
    /// What precedes the version, in lower case and without the last separator. It may be empty.
    product: String,
    scheme: Scheme,
    /// Without trailing zeros, so that `1.2` is `1.2.0`.
    numbers: Vec<Number>,
    /// False for what comes before the release of these numbers.
    is_final: bool,
    suffix: Vec<Part>,
}

/// Versions of different schemes have no order. If they had, one date or one build's number would
/// outrank every later `v2.0.0`.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Scheme {
    Plain,
    Date,
    /// One number with no `v`.
    Count,
}

/// A number of any length: its count of digits, then the digits, with no leading zero.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Number(usize, String);

/// In the order in which they sort.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    Dev,
    End,
    Number(Number),
    Word(String),
    Post,
}

impl Tag {
    /// Nothing for a tag such as `nightly`.
    pub(crate) fn version(&self) -> Option<Version> {
        let text = self.as_str().split('+').next()?.to_ascii_lowercase();
        let start = version_start(&text)?;
        let (numbers, suffix) = split_numbers(text[start..].trim_start_matches('v'));
        let scheme = match numbers[..] {
            [first] if is_date(first) && first.len() == 8 => Scheme::Date,
            [_] if text[start..].starts_with('v') => Scheme::Plain,
            // One in 27 short ids of commits has only digits.
            [only] if start == 0 && only.len() >= 7 && suffix.is_empty() => return None,
            [_] => Scheme::Count,
            _ if is_date(numbers[0]) => Scheme::Date,
            _ => Scheme::Plain,
        };
        let (is_final, suffix) = read_suffix(suffix);
        let mut numbers = Vec::from_iter(numbers.into_iter().map(Number::new));
        while numbers.pop_if(|Number(digits, _)| *digits == 0).is_some() {}
        let product = text[..start].trim_end_matches(SEPARATORS).to_owned();
        Some(Version { product, scheme, numbers, is_final, suffix })
    }

    /// How this tag's version stands to the other's. Nothing unless they are different versions of
    /// one product.
    pub(crate) fn rank(&self, other: &Self) -> Option<Ordering> {
        let (ours, theirs) = (self.version()?, other.version()?);
        let order = ours.key().cmp(&theirs.key());
        (ours.series() == theirs.series() && order.is_ne()).then_some(order)
    }

    /// Whether both are of one product, numbered in one way. Nothing unless both have a version.
    pub(crate) fn shares_product(&self, other: &Self) -> Option<bool> {
        Some(self.version()?.series() == other.version()?.series())
    }

    pub(crate) fn is_prerelease(&self) -> bool {
        self.version().is_some_and(|it| !it.is_final || it.suffix.contains(&Part::Dev))
    }

    /// Whether this is a higher version of the same product.
    pub(crate) fn outranks(&self, other: &Self) -> bool {
        self.rank(other) == Some(Ordering::Greater)
    }
}

impl Version {
    fn series(&self) -> (&str, Scheme) {
        (&self.product, self.scheme)
    }
    fn key(&self) -> impl Ord {
        (&self.numbers, self.is_final, &self.suffix)
    }
}

impl Number {
    fn new(digits: &str) -> Self {
        let digits = digits.trim_start_matches('0');
        Self(digits.len(), digits.to_owned())
    }
}

/// Where the version starts. A product's name may hold digits too, as in `gpt-2-v1.0` or
/// `log4j-2.17.0`, so the place that looks most like a version wins, and of equals the first.
fn version_start(text: &str) -> Option<usize> {
    let first = text.rfind(['/', '@']).map_or(0, |at| at + 1);
    let likeness = |at: usize| {
        let (before, rest) = (&text[first..at], &text[at..]);
        let digits = rest.strip_prefix('v').unwrap_or(rest);
        let (numbers, suffix) = split_numbers(digits);
        let (has_v, is_dotted) = (digits.len() < rest.len(), numbers.len() > 1);
        let is_word = before.is_empty() || before.ends_with(['-', '_']);
        match () {
            _ if numbers.is_empty() => None,
            _ if before.is_empty() && (has_v || is_dotted) => Some(0),
            _ if is_word && has_v => Some(1),
            _ if is_word && is_dotted => Some(2),
            // `go1.21`
            _ if is_dotted && before.ends_with(|c: char| c.is_ascii_alphabetic()) => Some(3),
            // `build-42`, but not a commit's id such as `1234b56`.
            _ if is_word && suffix.is_empty() => Some(4),
            _ if is_word && is_date(numbers[0]) && suffix.starts_with(SEPARATORS) => Some(4),
            _ => None,
        }
    };
    (first..text.len()).filter_map(|at| Some((likeness(at)?, at))).min().map(|(_, at)| at)
}

/// Whether a first number is a year, or a whole day such as `20260822`.
fn is_date(digits: &str) -> bool {
    matches!(digits.len(), 4 | 8) && (digits.starts_with("19") || digits.starts_with("20"))
}

/// The leading numbers, and the text after them. Only in a date does a hyphen join two of them.
fn split_numbers(mut rest: &str) -> (Vec<&str>, &str) {
    let mut numbers = Vec::<&str>::new();
    loop {
        let next = match numbers.first() {
            None => Some(rest),
            Some(first) if is_date(first) => rest.strip_prefix(['.', '_', '-']),
            Some(_) => rest.strip_prefix(['.', '_']),
        };
        let Some(next) = next.filter(|next| next.starts_with(|c: char| c.is_ascii_digit())) else {
            return (numbers, rest);
        };
        let (digits, after) = next.split_at(next.bytes().take_while(u8::is_ascii_digit).count());
        numbers.push(digits);
        rest = after;
    }
}

/// Says whether the version is final, and gives the runs of digits and of letters that follow it.
fn read_suffix(suffix: &str) -> (bool, Vec<Part>) {
    let words = suffix.split(SEPARATORS).map(str::as_bytes);
    let runs =
        words.flat_map(|word| word.chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()));
    let stage = |word: &str| STAGES.iter().find(|(long, short)| word == *long || word == *short);
    let part = |run| match &*String::from_utf8_lossy(run) {
        "dev" => Part::Dev,
        "post" => Part::Post,
        digits if digits.starts_with(|c: char| c.is_ascii_digit()) => {
            Part::Number(Number::new(digits))
        }
        word => Part::Word(stage(word).map_or(word, |(long, _)| long).to_owned()),
    };
    let parts = Vec::from_iter(runs.map(part).chain([Part::End]));
    let is_final = match &parts[0] {
        Part::End | Part::Post => true,
        Part::Dev => false,
        Part::Word(word) if stage(word).is_some() => false,
        // In a semantic version, whatever follows a hyphen marks a prerelease.
        Part::Word(_) | Part::Number(_) => !suffix.starts_with('-'),
    };
    (is_final, parts)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tag(text: &str) -> Tag {
        text.parse().unwrap()
    }

    #[test]
    fn each_scheme_orders_as_its_users_expect() {
        for rising in [
            "v0.9.0 v1.0.0-1 v1.0.0-alpha v1.0.0-alpha.1 v1.0.0-alpha.beta v1.0.0-beta \
             v1.0.0-beta.2 v1.0.0-beta.11 v1.0.0-preview.7 v1.0.0-rc.1 1.0.0 v1.9.1 v1.10.0 v2",
            "1.0.dev456 1.0a1 1.0a2.dev456 1.0a12 1.0b1.dev456 1.0b2 1.0b2.post345.dev456 \
             1.0b2.post345 1.0c1 1.0rc2 1.0 1.0.post456.dev34 1.0.post456 1.0.15 1.1.dev1",
            "2025.12 2026.08 2026.9.1 2026-10-02 2026-10-02-2 2026-10-02-10 2026.11",
            "20251231 20260101-rc1 20260101 20260101.1 20260102",
            "2026-01-09T23 2026-01-10T01 2026-01-10T02",
            "cli/v1.9 cli/v1.10-rc9 cli/v1.10-rc10 cli/v1.10 CLI-1.11 cli@2.0",
            "go1.20.14 go1.21rc2 go1.21.0",
            "curl-8_9_1 curl-8_10_0",
            "1.1.1 1.1.1k 1.1.1w 1.1.2.M1 1.1.2.RC1 1.1.2.Final",
            "build-9 build-10 build-99999999999999999999999999999999999999999",
        ] {
            let tags = Vec::from_iter(rising.split_whitespace().map(tag));
            for (at, lower) in tags.iter().enumerate() {
                for higher in &tags[at + 1..] {
                    assert!(higher.outranks(lower) && !lower.outranks(higher), "{lower} {higher}");
                }
            }
        }
    }

    #[test]
    fn only_different_versions_of_one_product_have_a_rank() {
        for (one, other) in [
            ("v1.2", "1.2.0"),
            ("v1.0.0+2", "v1.0.0+1"),
            ("cli/v2", "lib/v1"),
            ("tool-2.0", "v1.0"),
            ("nightly", "v1"),
            ("4521", "v2.0.0"),
            ("20260105", "v2.0.0"),
            ("2026-01-05", "2.0"),
            ("1234567", "7654321"),
        ] {
            assert_eq!(tag(one).rank(&tag(other)), None, "{one} {other}");
        }
    }

    #[test]
    fn the_product_and_a_prerelease_are_told_from_the_tag() {
        for (text, expected) in [
            ("v1.2.0", Some(("", false))),
            ("v1.2.0+build-5", Some(("", false))),
            ("v1.1.0-rc.1", Some(("", true))),
            ("v4-rc", Some(("", true))),
            ("1.0rc1", Some(("", true))),
            ("1.0b2", Some(("", true))),
            ("1.0.dev3", Some(("", true))),
            ("1.0.post1", Some(("", false))),
            ("1.0.0-v2", Some(("", true))),
            ("2026-08-22", Some(("", false))),
            ("data-2026-08-22", Some(("data", false))),
            ("@scope/pkg@1.0.0-next.3", Some(("@scope/pkg", true))),
            ("my-tool-1.2.0", Some(("my-tool", false))),
            ("log4j-2.17.0", Some(("log4j", false))),
            ("llama-3.1-v2", Some(("llama-3.1", false))),
            ("model-7b-1.2", Some(("model-7b", false))),
            ("python3.12-1.0.0", Some(("python3.12", false))),
            ("nightly", None),
            ("vendor", None),
            ("sha-1234b56", None),
            ("v1/latest", None),
        ] {
            let found = tag(text).version();
            let found = found.as_ref().map(|it| (it.product.as_str(), tag(text).is_prerelease()));
            assert_eq!(found, expected, "{text}");
        }
    }
}
