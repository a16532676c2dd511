//! The content digest: one hash over the rows that give an index its meaning.

use std::io::Write;

use rusqlite::{Connection, types::ValueRef};

use super::{StampError, structure::Catalog};
use crate::documents::{Hasher, Sha256};

/// Rows whose fields are joined by vertical bars, with NULL as nothing.
const JOINED: [&str; 2] = [
    "SELECT key, language, valid_from, valid_to, record_sha FROM docs ORDER BY key, language",
    "SELECT provision_id, text_sha FROM provisions ORDER BY rid, seq",
];

/// Rows whose fields each follow their length, with NULL as `-1:`.
const RECORDS: [&str; 3] = [
    "SELECT 'publisher', r.group_key, r.language, m.kind, m.identifier, m.value, m.normalized,
            m.language, m.valid_from, m.valid_to, m.source_uri, m.citation_identity
     FROM work_publisher_metadata m JOIN work_records r USING (work_id)
     ORDER BY r.group_key, r.language, m.kind, m.identifier, coalesce(m.value, ''),
              coalesce(m.language, ''), m.valid_from, coalesce(m.valid_to, ''), m.source_uri",
    "SELECT 'role', rid, role FROM document_roles ORDER BY rid, role",
    "SELECT 'weak-discovery', r.group_key, r.language, d.kind, d.value, d.normalized,
            d.model_deployment, d.prompt_sha256, d.schema_sha256, d.generated_at, d.confidence,
            d.repeat_runs, d.agreement_ratio, d.evidence_json
     FROM work_discovery d JOIN work_records r USING (work_id)
     ORDER BY r.group_key, r.language, d.kind, d.normalized, d.model_deployment, d.prompt_sha256,
              d.schema_sha256, d.generated_at, d.evidence_json",
];

pub(super) fn digest(db: &Connection, catalog: Catalog) -> Result<Sha256, StampError> {
    let mut hasher = Hasher::new();
    for query in JOINED {
        hash_rows(db, query, &mut hasher, |line, column, field| {
            if column > 0 {
                line.push(b'|');
            }
            line.extend(field.unwrap_or_default());
        })?;
    }
    for query in RECORDS.iter().filter(|_| catalog == Catalog::Extended) {
        hash_rows(db, query, &mut hasher, |line, _, field| {
            let _ = write!(line, "{}:", field.map_or(-1, |text| text.len() as i64));
            line.extend(field.unwrap_or_default());
        })?;
    }
    Ok(hasher.finish())
}

fn hash_rows(
    db: &Connection,
    query: &str,
    hasher: &mut Hasher,
    write_field: impl Fn(&mut Vec<u8>, usize, Option<&[u8]>),
) -> rusqlite::Result<()> {
    let mut statement = db.prepare(query)?;
    let columns = statement.column_count();
    let mut rows = statement.query([])?;
    let mut line = Vec::new();
    while let Some(row) = rows.next()? {
        line.clear();
        for column in 0..columns {
            match row.get_ref(column)? {
                ValueRef::Null => write_field(&mut line, column, None),
                ValueRef::Text(text) | ValueRef::Blob(text) => {
                    write_field(&mut line, column, Some(text))
                }
                ValueRef::Integer(number) => {
                    write_field(&mut line, column, Some(number.to_string().as_bytes()))
                }
                ValueRef::Real(number) => {
                    write_field(&mut line, column, Some(dotnet_double(number).as_bytes()))
                }
            }
        }
        line.push(b'\n');
        hasher.update(&line);
    }
    Ok(())
}

/// .NET's shortest round-trip form, which turns to an exponent below 1E-04 and from 1E+15.
fn dotnet_double(number: f64) -> String {
    let scientific = format!("{number:E}");
    match scientific.split_once('E').map(|(digits, exponent)| (digits, exponent.parse::<i32>())) {
        Some((digits, Ok(exponent))) if !(-4..15).contains(&exponent) => {
            format!("{digits}E{exponent:+03}")
        }
        _ => number.to_string(),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn doubles_are_spelled_as_dotnet_spells_them() {
        let spelled =
            [0.85, 1.0, 0.0, 0.0001, 0.00001, 1.5e-7, 1e14, 1e15].map(super::dotnet_double);
        assert_eq!(
            spelled,
            ["0.85", "1", "0", "0.0001", "1E-05", "1.5E-07", "100000000000000", "1E+15"]
        );
    }
}
