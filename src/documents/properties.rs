//! What must hold for any canonical JSON, manifest, path or signature, tried on seeded samples.

use std::{collections::BTreeMap, path::Path};

use base64::{Engine, engine::general_purpose as alphabets};
use fastrand::Rng;
use serde_json::Value;

use super::{Canonical, *};

fn for_seeds(count: u64, property: impl Fn(&mut Rng, u64)) {
    (0..count).for_each(|seed| property(&mut Rng::with_seed(seed), seed));
}

/// Rich in what escapes or sorts differently from one convention to another.
fn word(rng: &mut Rng) -> String {
    let awkward = Vec::from_iter("\"\\/\0\n\u{7F}<&'+é\u{2028}\u{E000}\u{FFFF}\u{10000}".chars());
    let length = rng.usize(..6);
    let character = |_| match rng.u8(..4) {
        0 => *rng.choice(&awkward).unwrap(),
        1 => rng.char(..),
        _ => rng.alphanumeric(),
    };
    (0..length).map(character).collect()
}

fn value(rng: &mut Rng, depth: u8) -> Value {
    match rng.u8(..if depth == 0 { 5 } else { 9 }) {
        0 => rng.choice([Value::Null, true.into(), false.into()]).unwrap(),
        1 => rng.choice([i64::MIN, -1, 0, 1 << 53 | 1]).unwrap().into(),
        2 => rng.u64(..).into(),
        3 | 4 => word(rng).into(),
        5 => (0..rng.u8(..4)).map(|_| value(rng, depth - 1)).collect(),
        _ => (0..rng.u8(..5)).map(|_| (word(rng), value(rng, depth - 1))).collect(),
    }
}

/// Any of the ways to write `value`: its order of keys, its spaces and its escapes are by chance.
fn spell(rng: &mut Rng, value: &Value) -> String {
    let space = rng.choice(["", "", " ", "\r\n\t"]).unwrap();
    let text = match value {
        Value::String(text) if rng.bool() => {
            format!(
                "\"{}\"",
                String::from_iter(text.encode_utf16().map(|it| format!("\\u{it:04x}")))
            )
        }
        Value::Array(items) => {
            format!("[{}]", Vec::from_iter(items.iter().map(|it| spell(rng, it))).join(","))
        }
        Value::Object(members) => {
            let member = |(key, value): (&String, _)| {
                format!("{}:{}", spell(rng, &key[..].into()), spell(rng, value))
            };
            let mut members = Vec::from_iter(members.iter().map(member));
            rng.shuffle(&mut members);
            format!("{{{}}}", members.join(","))
        }
        plain => plain.to_string(),
    };
    format!("{space}{text}{space}")
}

/// The definition, written out with no help from the code under test.
fn canonical(value: &Value) -> String {
    match value {
        Value::Array(items) => {
            format!("[{}]", Vec::from_iter(items.iter().map(canonical)).join(","))
        }
        Value::Object(members) => {
            let by_bytes =
                BTreeMap::from_iter(members.iter().map(|(key, it)| (key.as_bytes(), (key, it))));
            let member = |(key, value): (&String, _)| {
                format!("{}:{}", Value::from(&key[..]), canonical(value))
            };
            format!("{{{}}}", Vec::from_iter(by_bytes.into_values().map(member)).join(","))
        }
        plain => plain.to_string(),
    }
}

#[test]
fn every_spelling_of_a_value_has_the_one_canonical_form() {
    for_seeds(3000, |rng, seed| {
        let value = value(rng, 4);
        let parsed = Canonical::parse(&spell(rng, &value)).unwrap();
        assert_eq!((parsed.as_str(), parsed.value()), (&*canonical(&value), &value), "seed {seed}");
    });
}

#[test]
fn a_repeated_key_or_a_fraction_has_no_canonical_form_however_it_is_hidden() {
    for_seeds(1000, |rng, seed| {
        let key = Value::from(word(rng));
        let mut text = match rng.bool() {
            true => format!("{{{}:1,{}:1}}", spell(rng, &key), spell(rng, &key)),
            false => rng.choice(["1.0", "1e2", "-0", "18446744073709551616"]).unwrap().to_owned(),
        };
        for _ in 0..rng.u8(..5) {
            text = if rng.bool() { format!("[0,{text}]") } else { format!("{{\"a\":{text}}}") };
        }
        assert!(Canonical::parse(&text).is_err(), "seed {seed}: {text}");
    });
}

fn manifest_of(sources: &BTreeMap<String, String>, files: &[(ManifestPath, Measure)]) -> Manifest {
    let time = "2026-01-01T00:00:00Z".parse().unwrap();
    Manifest::new("key", time, "commit", sources.clone(), files.to_vec()).unwrap()
}

fn manifest_parts(rng: &mut Rng) -> (BTreeMap<String, String>, Vec<(ManifestPath, Measure)>) {
    let sources = (0..rng.u8(..4)).map(|_| (word(rng), word(rng))).collect();
    let mut paths = Vec::from_iter((0..6).filter_map(|_| word(rng).parse::<ManifestPath>().ok()));
    paths.push("index.db".parse().unwrap());
    let measure = |path| (path, Measure { size: rng.u64(..), sha256: Sha256::of(&[rng.u8(..)]) });
    (sources, BTreeMap::from_iter(paths.into_iter().map(measure)).into_iter().collect())
}

#[test]
fn a_manifest_is_ascii_reads_back_and_does_not_depend_on_the_order_of_its_files() {
    for_seeds(1000, |rng, seed| {
        let (sources, mut files) = manifest_parts(rng);
        let manifest = manifest_of(&sources, &files);
        let bytes = manifest.to_bytes();
        rng.shuffle(&mut files);

        assert_eq!(manifest_of(&sources, &files).to_bytes(), bytes, "seed {seed}");
        assert_eq!(Manifest::parse(&bytes).unwrap(), manifest, "seed {seed}");
        assert!(bytes.iter().all(|byte| (b' '..=b'~').contains(byte)), "seed {seed}");
        let units = manifest.files.iter().map(|it| Vec::from_iter(it.path.as_str().encode_utf16()));
        assert!(units.is_sorted(), "seed {seed}");
    });
}

#[test]
fn a_path_is_accepted_exactly_when_it_is_made_of_plain_names() {
    const PLAIN: [&str; 7] = ["a", "b.db", "..a", "a..", "é", "a b", "ab:c"];
    const UNSAFE: [&str; 5] = ["", ".", "..", "a\0", "\0"];
    const ROOTS: [&str; 7] = ["/", "\\", "C:", "c:\\", "z:/", "\\\\host\\share\\", "\\\\?\\C:\\"];
    for_seeds(5000, |rng, seed| {
        let mut segments = Vec::from_iter((0..rng.u8(1..5)).map(|_| rng.choice(PLAIN).unwrap()));
        let (expected, mut text, fault) = (segments.join("/"), String::new(), rng.u8(..3));
        match fault {
            1 => segments.insert(rng.usize(..=segments.len()), rng.choice(UNSAFE).unwrap()),
            2 => text.push_str(rng.choice(ROOTS).unwrap()),
            _ => {}
        }
        text.extend(
            segments.join("/").chars().map(|it| if it == '/' && rng.bool() { '\\' } else { it }),
        );

        let path = ManifestPath::normalize(&text).ok().map(|path| path.to_string());
        assert_eq!(path, (fault == 0).then_some(expected), "seed {seed}: {text:?}");
        assert!(path.is_none_or(|path| Path::new("root").join(path).starts_with("root")));
    });
}

#[test]
fn a_signature_reads_the_same_in_every_encoding_and_covers_every_bit() {
    for_seeds(40, |rng, seed| {
        let key = PrivateKey::from_scalar(&[(); 32].map(|()| rng.u8(..))).unwrap();
        let (sources, files) = manifest_parts(rng);
        let mut bytes = manifest_of(&sources, &files).to_bytes();
        let (digest, public) = (Sha256::of(&bytes), key.public_key());
        let signature = key.sign(&digest);
        let mut raw = alphabets::STANDARD.decode(signature.to_string()).unwrap();

        use alphabets::{STANDARD, STANDARD_NO_PAD, URL_SAFE, URL_SAFE_NO_PAD};
        for text in [STANDARD, STANDARD_NO_PAD, URL_SAFE, URL_SAFE_NO_PAD].map(|it| it.encode(&raw))
        {
            let saved = format!("\u{FEFF}{text}\r\n");
            let utf16 = Vec::from_iter(saved.encode_utf16().flat_map(u16::to_le_bytes));
            for file in [text.as_bytes(), saved.as_bytes(), &utf16] {
                assert_eq!(Signature::parse(file).unwrap(), signature, "seed {seed}");
            }
        }

        let plain = p256::ecdsa::Signature::from_slice(&raw).unwrap();
        let mirrored = p256::ecdsa::Signature::from_scalars(plain.r(), -plain.s()).unwrap();
        assert!(public.verifies(&digest, &signature));
        assert!(public.verifies(&digest, &Signature::from_raw(&mirrored.to_bytes()).unwrap()));
        assert!(Signature::from_raw(plain.to_der().as_bytes()).is_err(), "seed {seed}");

        for bytes in [&mut bytes, &mut raw] {
            let at = rng.usize(..bytes.len());
            bytes[at] ^= 1 << rng.u8(..8);
        }
        assert!(!public.verifies(&Sha256::of(&bytes), &signature), "seed {seed}");
        assert!(
            !Signature::from_raw(&raw).is_ok_and(|it| public.verifies(&digest, &it)),
            "seed {seed}"
        );
    });
}
