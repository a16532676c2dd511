//! Generated rows of the shapes that are hard on a converter. Each function gives the file's name.

use std::{
    io::{self, BufWriter, Write},
    path::Path,
};

use fastrand::Rng;
use serde_json::{Value, json};

/// Records of visits to a clinic: about 1.5 kB each, five levels deep, with many optional fields.
pub fn records(folder: &Path, megabytes: usize) -> String {
    file(folder, &format!("records-{megabytes}"), |out| {
        let (rng, mut written) = (&mut Rng::with_seed(1), 0);
        while written < megabytes * 1_000_000 {
            let line = format!("{}\n", visit(rng));
            written += line.len();
            out.write_all(line.as_bytes())?;
        }
        Ok(())
    })
}

/// Rows of 24 MB that each hold one list, with `item` for its items.
pub fn long_rows(folder: &Path, rows: usize, item: fn(u32) -> String) -> String {
    file(folder, "long", |out| {
        for _ in 0..rows {
            let mut written = out.write(b"{\"items\":[null")?;
            for number in (0..).map(item) {
                written += 1 + number.len();
                write!(out, ",{number}")?;
                if written > 24_000_000 {
                    break;
                }
            }
            out.write_all(b"]}\n")?;
        }
        Ok(())
    })
}

/// 3 MB in which each row has one of so many integer columns.
pub fn sparse(folder: &Path, columns: usize) -> String {
    file(folder, &format!("sparse-{columns}"), |out| {
        (0..200_000).try_for_each(|row| writeln!(out, "{{\"c{:03}\":{row}}}", row % columns))
    })
}

fn file(folder: &Path, stem: &str, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> String {
    let name = format!("{stem}.jsonl");
    let mut out = BufWriter::new(fs_err::File::create(folder.join(&name)).unwrap());
    write(&mut out).and_then(|()| out.flush()).unwrap();
    name
}

fn visit(rng: &mut Rng) -> Value {
    let observation = |rng: &mut Rng| {
        let value = (rng.f64() * 20_000.0).round() / 100.0;
        sometimes(
            json!({
                "code": concept(rng),
                "quantity": { "value": value, "unit": pick(rng, "mg/dL mmol/L kg cm % /min") },
                "range?": { "low": rng.u8(..50), "high": rng.u8(50..), "text?": words(rng, 3) },
                "issued?": time(rng),
                "flag?": pick(rng, "high low normal critical"),
                "note?": words(rng, 6),
            }),
            rng,
        )
    };
    let diagnosis = |rng: &mut Rng| json!({ "rank": rng.u8(1..5), "condition": concept(rng), "confirmed": rng.bool() });
    let record = json!({
        "id": format!("{:032x}", rng.u128(..)),
        "status": pick(rng, "planned arrived finished cancelled"),
        "meta": { "version": rng.u8(1..9), "updated": time(rng), "source?": words(rng, 1) },
        "patient": {
            "reference": format!("Patient/{}", rng.u32(..200_000)),
            "age?": rng.u8(..100),
            "address?": { "city": words(rng, 1), "position?": { "lat": rng.f64() * 90.0, "lon": rng.f64() * 180.0 } },
            "languages?": several(rng, 1..3, |rng| pick(rng, "en fr de pt lb").into()),
        },
        "period": { "start": time(rng), "end?": time(rng) },
        "reason?": concept(rng),
        "diagnoses?": several(rng, 0..3, diagnosis),
        "observations": several(rng, 1..9, observation),
        "billing?": { "payer": words(rng, 2), "cents": rng.u32(..900_000), "paid?": rng.bool() },
        "summary?": words(rng, 20),
    });
    sometimes(record, rng)
}

fn concept(rng: &mut Rng) -> Value {
    let code = (rng.f64().powi(3) * 5_000.0) as u64;
    let display = words(&mut Rng::with_seed(code), 3);
    json!({
        "coding": { "system": "urn:example:codes", "code": format!("{code}-{}", code % 9), "display": display },
        "text?": display,
    })
}

/// Keeps about half of the members whose keys end with `?`.
fn sometimes(value: Value, rng: &mut Rng) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(|item| sometimes(item, rng)).collect(),
        Value::Object(members) => {
            let keep = |(key, value): (String, _)| {
                let is_kept = !key.ends_with('?') || rng.bool();
                is_kept.then(|| (key.trim_end_matches('?').to_owned(), sometimes(value, rng)))
            };
            members.into_iter().filter_map(keep).collect()
        }
        other => other,
    }
}

fn several(rng: &mut Rng, count: std::ops::Range<u8>, each: impl Fn(&mut Rng) -> Value) -> Value {
    (0..rng.u8(count)).map(|_| each(rng)).collect()
}

fn pick(rng: &mut Rng, choices: &'static str) -> &'static str {
    rng.choice(Vec::from_iter(choices.split(' '))).unwrap()
}

fn time(rng: &mut Rng) -> String {
    jiff::Timestamp::from_second(1_700_000_000 + rng.i64(0..50_000_000)).unwrap().to_string()
}

/// From a vocabulary in which a few words are common and most are rare.
fn words(rng: &mut Rng, count: usize) -> String {
    let word = |_| {
        let letters = &mut Rng::with_seed((rng.f64().powi(3) * 3_000.0) as u64);
        String::from_iter((0..letters.usize(3..10)).map(|_| letters.lowercase()))
    };
    Vec::from_iter((0..count).map(word)).join(" ")
}
