//! The borders that `docs/architecture.md` promises.

use std::{fs, path::Path};

use regex::Regex;

/// The path and the text of each file of a module.
fn sources(module: &str) -> Vec<(String, String)> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("src/{module}"));
    match fs::read_dir(&path) {
        Ok(entries) => entries
            .flat_map(|it| sources(&format!("{module}/{}", it.unwrap().file_name().display())))
            .collect(),
        Err(_) => vec![(module.to_owned(), fs::read_to_string(path).unwrap())],
    }
}

/// The top-level modules that a file names, in `use crate::{…}` or in a path.
fn imports(text: &str) -> Vec<String> {
    let (inner, path) = (
        Regex::new(r"\b(\w+)::\{[^{}]*\}").unwrap(),
        Regex::new(r"crate::(\{[^;]*;|\w+)").unwrap(),
    );
    let mut modules = Vec::new();
    for found in path.captures_iter(text) {
        let mut list = found[1].to_owned();
        while inner.is_match(&list) {
            list = inner.replace_all(&list, "$1").into_owned();
        }
        let first_word = |item: &str| {
            Some(item.split(|c: char| !c.is_alphanumeric()).find(|it| !it.is_empty())?.to_owned())
        };
        modules.extend(list.split(',').filter_map(first_word));
    }
    modules
}

#[test]
fn a_module_imports_only_from_the_rows_below_it() {
    let page = include_str!("../../docs/architecture.md");
    let table = page.lines().skip_while(|line| !line.starts_with("| Under")).skip(2);
    let cells = table.map_while(|row| row.split('|').nth(1));
    let rows = Vec::from_iter(cells.map(|cell| Vec::from_iter(cell.split('`').skip(1).step_by(2))));
    for (file, _) in sources("") {
        let is_listed = rows.iter().flatten().any(|module| file[1..].starts_with(module));
        let is_outside = ["/lib.rs", "/main.rs", "/fuzz.rs", "/simulation/"]
            .iter()
            .any(|it| file.starts_with(it));
        assert!(is_listed || is_outside, "{file} is in no row of the table");
    }
    for (at, row) in rows.iter().enumerate() {
        for module in row {
            let is_barred = |name: &String| {
                let is_it =
                    |other: &&str| other.trim_end_matches(['/']).trim_end_matches(".rs") == name;
                !is_it(module) && rows[..=at].iter().flatten().any(is_it)
            };
            for (file, text) in sources(module.trim_end_matches('/')) {
                assert_eq!(imports(&text).into_iter().find(is_barred), None, "{file} imports it");
            }
        }
    }
}

#[test]
fn the_transaction_names_no_kind_and_no_cloud() {
    let named =
        Regex::new(r"(?i)index|ticket|dataset|evaluation|evidence|azure|github|\blex\b").unwrap();
    for (file, text) in sources("transaction") {
        assert_eq!(named.find(&text).map(|it| it.as_str()), None, "{file} names it");
    }
}
