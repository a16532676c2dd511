//! Any JSON objects convert with `--infer` and pass `check`, and fail it once a value is changed.

use std::fmt;

use fastrand::Rng;

use crate::support::{Sandbox, shared};

/// JSON in which every scalar is kept as its text, so that no parser has a say in the test.
#[derive(Clone, PartialEq)]
enum Json {
    Scalar(String),
    Array(Vec<Json>),
    Object(Vec<(String, Json)>),
}

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Scalar(text) => f.write_str(text),
            Self::Array(items) => {
                write!(f, "[{}]", Vec::from_iter(items.iter().map(Self::to_string)).join(", "))
            }
            Self::Object(members) => {
                let members = members.iter().map(|(key, value)| format!("\"{key}\": {value}"));
                write!(f, "{{{}}}", Vec::from_iter(members).join(","))
            }
        }
    }
}

fn digits(rng: &mut Rng, most: usize) -> String {
    let rest = String::from_iter((0..rng.usize(..most)).map(|_| rng.digit(10)));
    format!("{}{rest}", rng.u8(1..10))
}

fn scalar(rng: &mut Rng, kind: u8) -> Json {
    let sign = if rng.bool() { "-" } else { "" };
    Json::Scalar(match kind {
        0 => rng.bool().to_string(),
        1 => rng.i8(..).to_string(),
        2 => rng.u64(..).to_string(),
        3 => format!("{sign}{}", digits(rng, 38)),
        4 => format!("{sign}{}", digits(rng, 60)),
        5 => format!("{:e}", f64::from_bits(rng.u64(1..f64::INFINITY.to_bits()))),
        6 => format!("{sign}{}.{}", digits(rng, 12), digits(rng, 24)),
        7 => rng.choice(["NaN", "Infinity", "-Infinity", "-0.0", "0.25", "3"]).unwrap().to_owned(),
        _ => {
            let pieces = ["a", "1", "é", "\\\"", "\\n", "\\u0000", "\\ud834\\udd1e", "null", "{}"];
            let text = (0..rng.usize(..4)).map(|_| rng.choice(pieces).unwrap());
            format!("\"{}\"", String::from_iter(text))
        }
    })
}

/// Values with the same `plan` mostly have the same type, as those of a real field do. One in
/// `odds` has any other.
fn value(rng: &mut Rng, plan: u64, odds: u32, depth: u32) -> Json {
    let plan = &mut Rng::with_seed(if rng.u32(..odds) == 0 { rng.u64(..) } else { plan });
    let (kind, inner) = (plan.u8(..if depth < 5 { 20 } else { 10 }), plan.u64(..));
    match kind {
        _ if rng.u8(..8) == 0 => Json::Scalar("null".to_owned()),
        ..10 => scalar(rng, kind),
        10..14 => {
            Json::Array((0..rng.usize(..4)).map(|_| value(rng, inner, odds, depth + 1)).collect())
        }
        14..18 => object(rng, inner, odds, depth),
        // Enough keys for a map, or for several such objects to be too many columns together.
        18 if depth < 2 => {
            let first = rng.u32(..3_000);
            let keys = (first..first + rng.u32(..120)).map(|key| format!("k{key}"));
            Json::Object(keys.map(|key| (key, value(rng, inner, odds, 4))).collect())
        }
        _ => {
            (0..plan.usize(..24)).fold(value(rng, inner, odds, 5), |inner, level| match level % 3 {
                0 => Json::Object(vec![("deep".to_owned(), inner)]),
                _ => Json::Array(vec![inner]),
            })
        }
    }
}

fn object(rng: &mut Rng, plan: u64, odds: u32, depth: u32) -> Json {
    let plan = &mut Rng::with_seed(plan);
    let keys = ["a", "b.c", "é", "list", "element", "\\\"", "key_value", "d e"];
    let count = if depth == 0 { keys.len() } else { plan.usize(..5) };
    let mut members = Vec::new();
    for key in &keys[..count] {
        let plan = plan.u64(..);
        if rng.u8(..4) > 0 {
            members.push(((*key).to_owned(), value(rng, plan, odds, depth + 1)));
        }
    }
    rng.shuffle(&mut members);
    Json::Object(members)
}

fn rows(seed: u64) -> Vec<Json> {
    let rng = &mut Rng::with_seed(seed);
    let odds = rng.choice([10, 300, u32::MAX]).unwrap();
    (0..rng.usize(1..40)).map(|_| object(rng, seed, odds, 0)).collect()
}

fn lines(rows: &[Json]) -> String {
    rows.iter().map(|row| format!("{row}\n")).collect()
}

pub(super) fn jsonl(seed: u64) -> String {
    lines(&rows(seed))
}

/// Changes this value or one inside it, by as little as it can.
fn change(rng: &mut Rng, json: &mut Json, is_row: bool) {
    let (here, null) = (rng.u8(..6) == 0, Json::Scalar("null".to_owned()));
    match json {
        _ if *json == null => {
            *json = [scalar(rng, 1), scalar(rng, 9), Json::Array(vec![]), Json::Object(vec![])]
                [rng.usize(..4)]
            .clone();
        }
        _ if here && !is_row && rng.bool() => *json = null,
        Json::Array(items) if here || items.is_empty() => match items.is_empty() || rng.bool() {
            true => items.push(null),
            false => _ = items.pop(),
        },
        Json::Array(items) => {
            let item = rng.usize(..items.len());
            change(rng, &mut items[item], false);
        }
        Json::Object(members) if here || members.is_empty() => {
            members.push(("new".to_owned(), scalar(rng, 1)));
        }
        Json::Object(members) => {
            let member = rng.usize(..members.len());
            change(rng, &mut members[member].1, false);
        }
        Json::Scalar(text) => {
            *text = match (text.strip_prefix('"'), text.find('e')) {
                (Some(rest), _) => format!("\" {rest}"),
                _ if here => format!("\"{text}\""),
                _ if text == "true" || text == "false" => (text == "false").to_string(),
                _ if text.ends_with(['N', 'y']) => "0".to_owned(),
                // The last digit is the first that rounding would lose.
                (_, exponent) => {
                    let (digits, exponent) = text.split_at(exponent.unwrap_or(text.len()));
                    let (start, last) = digits.split_at(digits.len() - 1);
                    format!("{start}{}{exponent}", (last.parse::<u8>().unwrap() + 4) % 9 + 1)
                }
            }
        }
    }
}

#[test]
fn any_objects_convert_and_no_changed_value_passes() {
    let sandbox = Sandbox::new();
    for seed in 0..if shared::is_thorough() { 400 } else { 60 } {
        let (rows, rng) = (rows(seed), &mut Rng::with_seed(seed));
        println!("seed {seed}");
        sandbox.parquet_of(lines(&rows), "--infer");

        for _ in 0..8 {
            let (mut changed, row) = (rows.clone(), rng.usize(..rows.len()));
            change(rng, &mut changed[row], true);
            let (jsonl, parquet) = (lines(&changed), sandbox.path("in.parquet"));
            let checked = lexops::dataset::check(jsonl.as_bytes(), &parquet, &Default::default());
            let Err(error) = checked else { panic!("{}\npassed as\n{}", changed[row], rows[row]) };
            assert_eq!(error.code(), "DATASET_DIFFERS", "{error}");
            assert!(error.to_string().starts_with(&format!("row {}:", row + 1)), "{error}");
        }
    }
}
