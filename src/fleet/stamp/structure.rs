//! What Lex demands of an index before it will open it.

use rusqlite::{Connection, OptionalExtension};
use serde::Deserialize;

use super::{Stamp, StampError, database::columns, malformed};
use crate::documents::{Numbers, Sha256, json};

/// Which work-catalog tables an index has.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Catalog {
    None,
    Base,
    Extended,
}

pub(super) struct Layout {
    pub(super) has_blobs: bool,
    pub(super) catalog: Catalog,
    /// The entries of [`TABLES`] that apply to this index.
    tables: Vec<&'static Table>,
}

struct Table {
    name: &'static str,
    needed: Needed,
    /// Each column that must exist, with `:N` after it when its text is at most N characters.
    columns: &'static str,
}

#[derive(Clone, Copy)]
enum Needed {
    Always,
    InVersion3,
    With(Catalog),
    Optional,
}

const fn table(name: &'static str, needed: Needed, columns: &'static str) -> Table {
    Table { name, needed, columns }
}

#[rustfmt::skip]
const TABLES: &[Table] = &[
    table("docs", Needed::Always,
        "key:512 collection:128 group_key:512 group_identifier:1000 kind:128 language:16 valid_from \
         valid_to valid_time_source:128 observed_from withdrawn text_available text_public \
         record_sha body_sha source_uri:4096 title:8192 title_short:8192 publication_date \
         status_note:4096 rid profile:128"),
    table("docs", Needed::InVersion3,
        "hierarchy:512 domains:4096 act_form:512 binding_status:512 consolidation_status:512"),
    table("provisions", Needed::Always,
        "rid seq anchor:512 provision_id:1000 ptype:128 num:512 heading:4096 path:4096 \
         work_title:8192 text_sha"),
    table("provisions", Needed::InVersion3, "state_id"),
    table("text_blobs", Needed::InVersion3, "text_sha encoding original_size payload"),
    table("lexical_states", Needed::InVersion3, ""),
    table("provision_states", Needed::InVersion3, "language is_primary_language"),
    table("anchor_events", Needed::InVersion3, "language is_primary_language"),
    table("citations", Needed::Optional, "cited_slug:512 href:4096 label:4096"),
    table("events", Needed::Optional, "event:128 scope:128 detail:4096"),
    table("work_records", Needed::With(Catalog::Base),
        "work_id language group_key:512 group_identifier:1000 title:8192 title_short:8192"),
    table("work_names", Needed::With(Catalog::Base), "value:8192 normalized:8192"),
    table("work_discovery", Needed::With(Catalog::Base),
        "work_id kind value:4096 normalized:4096 model_deployment prompt_sha256 schema_sha256 \
         generated_at confidence repeat_runs agreement_ratio evidence_json"),
    table("work_fts", Needed::With(Catalog::Extended), "publisher"),
    table("work_publisher_metadata", Needed::With(Catalog::Extended),
        "work_id kind:128 identifier:2048 value:4096 normalized:4096 language valid_from valid_to \
         source_uri:2048 citation_identity"),
    table("document_roles", Needed::With(Catalog::Extended), "rid role"),
];

const BASE_TABLES: &[&str] =
    &["work_records", "work_names", "work_fts", "work_discovery", "work_vectors"];
const EXTENDED_TABLES: &[&str] = &["work_publisher_metadata", "document_roles"];

/// Each stamp key that counts a table's rows, and the catalog that has that table.
const ROW_COUNTS: &[(&str, &str, Catalog)] = &[
    ("work_search_records", "work_records", Catalog::Base),
    ("work_vector_records", "work_vectors", Catalog::Base),
    ("weak_discovery_records", "work_discovery", Catalog::Base),
    ("publisher_metadata_records", "work_publisher_metadata", Catalog::Extended),
    ("document_role_records", "document_roles", Catalog::Extended),
];

impl Table {
    fn columns(&self) -> impl Iterator<Item = (&'static str, Option<&'static str>)> {
        self.columns.split_whitespace().map(|column| match column.split_once(':') {
            Some((name, limit)) => (name, Some(limit)),
            None => (column, None),
        })
    }
}

pub(super) fn read_stamp(db: &Connection) -> Result<Stamp, StampError> {
    const MAX_ROWS: usize = 128;
    if columns(db, "stamp")?.is_none() {
        return malformed("it has no `stamp` table");
    }
    let mut stamp = Stamp::default();
    let mut query = db.prepare("SELECT k, v FROM stamp")?;
    for row in
        query.query_map([], |row| Ok((row.get::<_, String>(0)?, row.get::<_, String>(1)?)))?
    {
        let (key, value) = row?;
        let limit = match key.as_str() {
            "build_issues_json" => 2_750_000,
            "known_exclusions" => 2000,
            _ => 4096,
        };
        if !(1..=128).contains(&key.chars().count()) {
            return malformed("a stamp key is not 1 to 128 characters long");
        }
        if value.chars().count() > limit {
            return malformed(format!("the stamp's {key} is longer than {limit} characters"));
        }
        if stamp.0.insert(key.clone(), value).is_some() {
            return malformed(format!("the stamp has {key} twice"));
        }
        if stamp.0.len() > MAX_ROWS {
            return malformed(format!("the stamp has more than {MAX_ROWS} rows"));
        }
    }
    Ok(stamp)
}

/// Everything that can be checked without reading the large tables.
pub(super) fn check(db: &Connection, stamp: &Stamp) -> Result<Layout, StampError> {
    let has_blobs = match stamp.get("schema") {
        Some("lex-index/3") => true,
        Some("lex-index/2") => false,
        found => return differs("schema", "lex-index/3 or lex-index/2", found),
    };
    check_build_issues(stamp)?;
    let catalog = catalog(db)?;
    let mut tables = Vec::new();
    for table in TABLES {
        let present = columns(db, table.name)?;
        let applies = match table.needed {
            Needed::Always => true,
            Needed::InVersion3 => has_blobs,
            Needed::With(needed) => catalog >= needed,
            Needed::Optional => present.is_some(),
        };
        if !applies {
            continue;
        }
        let Some(present) = present else {
            return malformed(format!("it has no `{}` table", table.name));
        };
        if let Some((column, _)) =
            table.columns().find(|(name, _)| !present.iter().any(|found| found == name))
        {
            return malformed(format!("the table `{}` has no column `{column}`", table.name));
        }
        tables.push(table);
    }
    check_catalog_keys(db, stamp, catalog)?;
    Ok(Layout { has_blobs, catalog, tables })
}

fn differs<T>(key: &str, expected: &str, found: Option<&str>) -> Result<T, StampError> {
    malformed(format!(
        "the stamp's {key} differs: expected {expected}, found {}",
        found.unwrap_or("nothing")
    ))
}

fn catalog(db: &Connection) -> Result<Catalog, StampError> {
    let has_all = |group: &[&str]| {
        let mut missing = Vec::new();
        for table in group {
            if columns(db, table)?.is_none() {
                missing.push(table);
            }
        }
        match missing.first() {
            Some(table) if missing.len() < group.len() => {
                malformed(format!("its work catalog has no `{table}` table"))
            }
            missing => Ok(missing.is_none()),
        }
    };
    match (has_all(BASE_TABLES)?, has_all(EXTENDED_TABLES)?) {
        (false, false) => Ok(Catalog::None),
        (true, false) => Ok(Catalog::Base),
        (true, true) => Ok(Catalog::Extended),
        (false, true) => {
            malformed("its work catalog has the extended tables without the base ones")
        }
    }
}

fn check_catalog_keys(db: &Connection, stamp: &Stamp, catalog: Catalog) -> Result<(), StampError> {
    let require = |key: &str, expected: Option<&str>| match stamp.get(key) {
        found if found == expected => Ok(()),
        found => differs(key, expected.unwrap_or("nothing"), found),
    };
    require("work_catalog_version", (catalog == Catalog::Extended).then_some("3"))?;
    for &(key, table, needed) in ROW_COUNTS {
        if catalog < needed {
            require(key, None)?;
        } else if key != "weak_discovery_records" || stamp.get(key).is_some() {
            // `count(*)` is a single step, which no limit could stop in a tree that shares its pages.
            let count: i64 =
                db.query_row(&format!("SELECT count(1) FROM {table}"), [], |row| row.get(0))?;
            require(key, Some(&count.to_string()))?;
        }
    }
    let has_work_vectors = stamp.get("work_vector_records").is_some_and(|count| count != "0");
    if has_work_vectors != stamp.get("vector_layout").is_some() {
        return malformed("the stamp must have a vector_layout exactly when it has work vectors");
    }
    Ok(())
}

fn check_build_issues(stamp: &Stamp) -> Result<(), StampError> {
    #[derive(Deserialize)]
    struct Issue {
        code: String,
        work: String,
        detail: Option<String>,
    }

    let expected_works = stamp.get("scope_expected_works");
    let Some(text) = stamp.get("build_issues_json") else {
        return match stamp.get("build_issues_digest").or(expected_works) {
            Some(_) => malformed("the stamp has no build_issues_json"),
            None => Ok(()),
        };
    };
    let digest = Sha256::of(text.as_bytes()).to_string();
    if stamp.get("build_issues_digest") != Some(&digest) {
        return differs("build_issues_digest", &digest, stamp.get("build_issues_digest"));
    }
    let issues: Vec<Issue> = json::value(text.as_bytes(), Numbers::Any)
        .and_then(|value| json::typed("list of build issues", value))
        .or_else(|error| malformed(format!("the stamp's build_issues_json: {error}")))?;
    let fits = |text: &str, limit| text.chars().count() <= limit;
    let is_valid = |Issue { code, work, detail }: &Issue| {
        [(code, 128), (work, 512)]
            .iter()
            .all(|&(text, limit)| !text.trim().is_empty() && fits(text, limit))
            && detail.as_ref().is_none_or(|detail| fits(detail, 2000))
    };
    if issues.len() > 1000 || !issues.iter().all(is_valid) {
        return malformed(
            "the stamp's build_issues_json has over 1000 issues, or a blank or overlong one",
        );
    }
    if expected_works
        .is_some_and(|count| !count.parse::<u32>().is_ok_and(|count| count <= 1_000_000))
    {
        return differs("scope_expected_works", "0 to 1000000", expected_works);
    }
    Ok(())
}

/// The checks that read every row.
pub(super) fn check_rows(db: &Connection, layout: &Layout) -> Result<(), StampError> {
    for table in &layout.tables {
        let cases: String = table
            .columns()
            .filter_map(|(name, limit)| {
                Some(format!(
                    " WHEN length(\"{name}\") > {0} THEN '{name}` is over {0} characters'",
                    limit?
                ))
            })
            .collect();
        if cases.is_empty() {
            continue;
        }
        let query = format!(
            "SELECT CASE{cases} END AS fault FROM {} WHERE fault NOT NULL LIMIT 1",
            table.name
        );
        if let Some(fault) = db.query_row(&query, [], |row| row.get::<_, String>(0)).optional()? {
            return malformed(format!("a value of `{}.{fault}", table.name));
        }
    }
    if layout.catalog == Catalog::Extended { check_publisher_metadata(db) } else { Ok(()) }
}

fn check_publisher_metadata(db: &Connection) -> Result<(), StampError> {
    let is_web = |text: &str| {
        url::Url::parse(text).is_ok_and(|url| matches!(url.scheme(), "http" | "https"))
    };
    let mut query = db.prepare(
        "SELECT kind, identifier, source_uri,
                CASE citation_identity WHEN 1 THEN language IS NULL
                                       WHEN 0 THEN language NOT NULL AND value NOT NULL ELSE 0 END
         FROM work_publisher_metadata",
    )?;
    let mut rows = query.query([])?;
    while let Some(row) = rows.next()? {
        let (kind, identifier, source_uri, consistent): (String, String, String, bool) =
            row.try_into()?;
        let fault = match () {
            () if kind.trim().is_empty() => "its kind is blank",
            () if !is_web(&identifier) || !is_web(&source_uri) => {
                "its identifier or source is not an http(s) URI"
            }
            () if !consistent => "its citation_identity does not fit its value and language",
            () => continue,
        };
        return malformed(format!(
            "the publisher metadata `{identifier:.200}` is invalid: {fault}"
        ));
    }
    Ok(())
}
