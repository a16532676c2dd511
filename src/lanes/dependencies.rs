//! What an issue lists under `## Dependencies`, and whether all of that has ended.

use std::collections::BTreeSet;

use super::{Lanes, Snapshot, task::without_html_comments};
use crate::{documents::Repository, error::Result, services::issues::Item};

#[derive(Debug, PartialEq)]
pub(super) enum Dependency {
    Number(u32),
    /// Such as `PROJ-123`: the issues whose titles start with it.
    Key(String),
    /// An item that names nothing of this repository.
    Unresolvable,
}

/// Closed issues and pull requests, as far as an open issue asks about them.
#[derive(Default)]
pub(super) struct Ended {
    pub(super) by_number: Vec<Item>,
    pub(super) by_title: Vec<Item>,
}

pub(super) fn listed_in(text: &str, repository: &Repository) -> Vec<Dependency> {
    let text = without_html_comments(text);
    let is_heading = |line: &str| {
        let title = line.trim().strip_prefix("## ").unwrap_or_default();
        title.trim_matches([' ', ':']).eq_ignore_ascii_case("dependencies")
    };
    let (mut is_inside, mut found) = (false, Vec::new());
    for line in text.lines().map(str::trim) {
        if line.starts_with("## ") {
            is_inside = is_heading(line);
        } else if is_inside {
            found.extend(on_line(line, repository));
        }
    }
    found
}

fn on_line(line: &str, repository: &Repository) -> Vec<Dependency> {
    let bullet = line.trim_start_matches(|c: char| c.is_ascii_digit());
    let item = ["- ", "* ", "+ ", ". ", ") "].iter().find_map(|it| bullet.strip_prefix(it));
    let text = item.unwrap_or(line).trim_start();
    let text = ["[ ]", "[x]", "[X]"].iter().find_map(|it| text.strip_prefix(it)).unwrap_or(text);
    let read = |text| words(text).map(|word| reference(word, repository));

    // After the colon or bracket that ends its names, a word such as `UTF-8` only describes them.
    let head = text.split(": ").next().and_then(|it| it.split(" (").next()).unwrap_or_default();
    let leading = if read(head).any(|it| it.is_some()) { read(head).count() } else { usize::MAX };
    let counts = |(at, it): (usize, Option<Dependency>)| {
        it.filter(|it| at < leading || !matches!(it, Dependency::Key(_)))
    };
    let mut found = Vec::from_iter(read(text).enumerate().filter_map(counts));
    let all = Vec::from_iter(words(text)).join(" ").to_lowercase();
    let says_none = ["", "-", "none", "n/a", "no dependencies", "nothing"]
        .contains(&all.trim_matches(['_', '.']));
    found.extend(
        (item.is_some() && found.is_empty() && !says_none).then_some(Dependency::Unresolvable),
    );
    found
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| c.is_whitespace() || ",;&+()[]<>*`".contains(c));
    words.map(|word| word.trim_end_matches(['.', ':', '!'])).filter(|it| !matches!(*it, "" | "and"))
}

fn reference(word: &str, repository: &Repository) -> Option<Dependency> {
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|it| it.is_ascii_digit());
    let link = word.split_once("://").and_then(|(_, rest)| {
        let [_, owner, name, "issues" | "pull", number, ..] =
            rest.split(['/', '#']).collect::<Vec<_>>()[..]
        else {
            return None;
        };
        Some((format!("{owner}/{name}"), number))
    });
    if let Some((place, number)) =
        link.or(word.split_once('#').map(|(it, number)| (it.to_owned(), number)))
    {
        let is_here = place.is_empty() || place.eq_ignore_ascii_case(repository.as_str());
        // GraphQL's integers have 32 bits, with a sign.
        let known = number.parse::<i32>().ok().filter(|_| is_here);
        return is_number(number).then(|| {
            known.map_or(Dependency::Unresolvable, |it| Dependency::Number(it.unsigned_abs()))
        });
    }
    let (project, number) = word.rsplit_once('-')?;
    let is_project = project.starts_with(|c: char| c.is_ascii_uppercase())
        && project.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_');
    (is_project && is_number(number)).then(|| Dependency::Key(word.to_owned()))
}

impl Dependency {
    fn means(&self, item: &Item) -> bool {
        match self {
            Self::Number(number) => item.number == *number,
            Self::Key(key) => item
                .title
                .strip_prefix(key)
                .is_some_and(|rest| !rest.starts_with(|c: char| c.is_ascii_digit())),
            Self::Unresolvable => false,
        }
    }
}

impl Snapshot<'_> {
    fn dependencies(&self, issue: &Item) -> Vec<Dependency> {
        let texts = [&issue.body[..]].into_iter().chain(self.work_order(issue));
        texts.flat_map(|text| listed_in(text, &self.repository)).collect()
    }

    fn is_open(&self, dependency: &Dependency) -> bool {
        let pulls = self
            .pulls
            .iter()
            .map(|it| &it.item)
            .filter(|_| matches!(dependency, Dependency::Number(_)));
        self.issues.iter().chain(pulls).any(|item| dependency.means(item))
    }

    /// What cannot be resolved has not ended, and neither has what the owner is still sitting over.
    pub(super) fn awaits_dependency(&self, issue: &Item) -> bool {
        self.dependencies(issue).iter().any(|dependency| {
            let closed = self.ended.by_number.iter().chain(&self.ended.by_title);
            let mut closed = closed.filter(|item| dependency.means(item)).peekable();
            self.is_open(dependency)
                || closed.peek().is_none()
                || closed.any(|it| it.has(&self.settings.labels.owner_sitting))
        })
    }
}

impl Lanes<'_> {
    /// Asks only about the ready issues that no open dependency holds anyway.
    pub(super) async fn resolve_dependencies(&self, snapshot: &mut Snapshot<'_>) -> Result<()> {
        let (mut numbers, mut has_keys) = (BTreeSet::new(), false);
        let ready = snapshot.issues.iter().filter(|issue| issue.has(&self.settings.labels.ready));
        let lists = ready.map(|issue| snapshot.dependencies(issue));
        for dependency in lists.filter(|all| !all.iter().any(|it| snapshot.is_open(it))).flatten() {
            match dependency {
                Dependency::Number(number) => _ = numbers.insert(number),
                Dependency::Key(_) => has_keys = true,
                Dependency::Unresolvable => {}
            }
        }
        snapshot.ended.by_number = self.tracker.closed_among(&Vec::from_iter(numbers)).await?;
        if has_keys {
            snapshot.ended.by_title = self.tracker.closed(None).await?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_is_read_as_people_write_it() {
        for (section, expected) in [
            (
                "- #1\r\n* [ ] #2, #3 and PROJ-4.\r\n1. **PROJ-5**: UTF-8 support",
                "1 2 3 PROJ-4 PROJ-5",
            ),
            ("- #1 (SHA-256), and then #2\nBlocked by PROJ-12 too", "1 2 PROJ-12"),
            ("- Me/Tool#1\n- [it](https://host/me/tool/pull/2#issuecomment-9)", "1 2"),
            ("- other/tool#1\n- the login work\n- #99999999999", "? ? ?"),
            ("- #8 & PROJ-2, or PROJ-3\n- No start before it is signed", "8 PROJ-2 PROJ-3 ?"),
            ("Mind `<!--`.\n- #1 `-->`\n<!-- never closed\n- #2", "1 2"),
            ("- None.\n- _n/a_\nThere are none.\n<!-- - #1 -->\n---", ""),
            ("### Soft\n- #1\n## Notes\n- #2\n## dependencies:\n- #3", "1 3"),
        ] {
            let found = listed_in(
                &format!("See #7.\n## Dependencies\n{section}"),
                &"me/tool".parse().unwrap(),
            );
            let named = found.into_iter().map(|it| match it {
                Dependency::Number(number) => number.to_string(),
                Dependency::Key(key) => key,
                Dependency::Unresolvable => "?".to_owned(),
            });
            assert_eq!(Vec::from_iter(named).join(" "), expected, "{section}");
        }
    }
}
