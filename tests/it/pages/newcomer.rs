//! The README, the first guide, and the links that lead from them to every other page.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use lexops_peers::GitHub;
use regex::Regex;

use super::{blocks, follow, machine};
use crate::support::ROOT;

#[test]
fn the_readme_shows_what_its_commands_print() {
    let [transcript] = blocks("README.md", "console");
    let [_, rehearse] = blocks("README.md", "sh");
    let machine = machine(&GitHub::start(Default::default()));
    machine.write("tool/dist/tool.tar.gz", "1");
    let mut printed = String::new();
    for command in transcript.lines().filter_map(|line| line.strip_prefix("$ ")) {
        let ran = follow(&machine, &format!("cd tool; {command} 2>&1"));
        printed += &format!("$ {command}\n{}", ran.stdout);
    }
    let printed = printed.replace(machine.path("tool").to_str().unwrap(), "/home/me/tool");
    let digest = Regex::new("[0-9a-f]{64}").unwrap();
    assert_eq!(digest.replace_all(&printed, ""), digest.replace_all(&transcript, ""));
    follow(&machine, &rehearse).says("Verified index-beta-");
}

#[test]
fn a_release_is_published_followed_and_withdrawn() {
    let script = blocks::<8>("docs/guides/first-release.md", "sh").concat();
    let printed = follow(&machine(&GitHub::start(Default::default())), &script)
        .says("v1.1.0 was withdrawn")
        .says("Verified v1.0.0 of local/tool")
        .stdout;
    let promised = script.lines().filter_map(|line| Some(line.split_once("    # ")?.1));
    let shown = Vec::from_iter(printed.lines().filter(|line| line.starts_with("version ")));
    assert_eq!(shown, Vec::from_iter(promised));
    assert_eq!(shown.len(), 3);
}

fn pages(folder: &str) -> impl Iterator<Item = PathBuf> {
    let entries = fs_err::read_dir(Path::new(ROOT).join(folder)).unwrap();
    let paths = entries.map(|entry| entry.unwrap().path().canonicalize().unwrap());
    paths.filter(|path| path.extension().is_some_and(|it| it == "md"))
}

/// Each link of a page that stays in the repository: the file, and the anchor if it has one.
fn links(page: &Path) -> Vec<(PathBuf, String)> {
    let (text, link) = (fs_err::read_to_string(page).unwrap(), r"\]\(([^):#]*)#?([^):]*)\)");
    let resolve = |[path, anchor]: [&str; 2]| {
        let file = if path.is_empty() { page.into() } else { page.with_file_name(path) };
        (fs_err::canonicalize(file).unwrap(), anchor.to_owned())
    };
    Regex::new(link).unwrap().captures_iter(&text).map(|it| resolve(it.extract().1)).collect()
}

/// As GitHub makes them from the headings.
fn anchors(page: &Path) -> Vec<String> {
    let (text, dropped) = (fs_err::read_to_string(page).unwrap(), Regex::new(r"[^\w -]").unwrap());
    let headings = text.lines().filter(|line| line.starts_with('#'));
    headings.map(|it| dropped.replace_all(it, "").trim().to_lowercase().replace(' ', "-")).collect()
}

#[test]
fn every_link_leads_somewhere_and_the_manual_lists_every_page() {
    for page in ["", "docs", "docs/guides"].into_iter().flat_map(pages) {
        for (file, anchor) in links(&page).into_iter().filter(|(_, anchor)| !anchor.is_empty()) {
            assert!(anchors(&file).contains(&anchor), "{page:?} links {file:?} at {anchor}");
        }
    }
    let index = Path::new(ROOT).join("docs/README.md").canonicalize().unwrap();
    let listed = BTreeSet::from_iter(links(&index).into_iter().map(|(file, _)| file));
    for page in pages("docs").chain(pages("docs/guides")).filter(|page| *page != index) {
        assert!(listed.contains(&page), "docs/README.md does not list {page:?}");
    }
}
