//! Keeps the paths of this machine out of text that others will read.

use std::path::Path;

const METHODS: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];
/// What starts in one of these folders is a file, however much it looks like a request. So is what
/// starts in any other folder that this machine has.
const SYSTEM_FOLDERS: [&str; 12] = [
    "Users", "Volumes", "etc", "github", "home", "mnt", "opt", "private", "root", "srv", "tmp",
    "var",
];

/// Names what lies in the project from `root`, and any other absolute path not at all. A URL stays,
/// and so does the path of an HTTP request.
pub(crate) fn hide_paths(text: &str, root: &Path) -> String {
    // Either may hold a space, which would end a word.
    let known = [(Some(root.to_owned()), "{root}"), (std::env::home_dir(), "~")];
    let known = known
        .into_iter()
        .filter_map(|(path, name)| Some((path.filter(|it| it.iter().count() > 2)?, name)));
    let text = known
        .fold(text.to_owned(), |text, (path, name)| rename(&text, &path.to_string_lossy(), name));

    let (mut shown, mut rest, mut word) = (String::new(), &text[..], "");
    while !rest.is_empty() {
        if word.is_empty() {
            word = &rest[..rest.find(ends_path).unwrap_or(rest.len())];
        }
        let (length, is_hidden) = if is_url(word) || is_request(word, &rest[word.len()..], &shown) {
            (
                rest.find(|c: char| c.is_whitespace() || "\"'`<>(),;|".contains(c))
                    .unwrap_or(rest.len()),
                false,
            )
        } else if is_local(word) {
            (word.trim_end_matches([':', '.']).len(), true)
        } else {
            // Another path may start after a flag such as `-I`, after a label's colon, or after
            // whatever ends this word.
            let is_flag = matches!(word.as_bytes(), [b'-', _, b'/', ..]);
            let end = if is_flag { 1 } else { word.find(':').unwrap_or(word.len()) };
            (rest.ceil_char_boundary((end + 1).min(rest.len())), false)
        };
        shown += if is_hidden { "[path]" } else { &rest[..length] };
        (rest, word) = (&rest[length..], word.get(length..).unwrap_or_default());
    }
    shown
}

/// Replaces a folder's path, but not the start of a longer name.
fn rename(text: &str, folder: &str, name: &str) -> String {
    let mut pieces = text.split(folder);
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |text, after| {
        let goes_on = after
            .trim_start_matches('.')
            .starts_with(|c: char| c.is_alphanumeric() || "-_".contains(c));
        text + if goes_on { folder } else { name } + after
    })
}

fn ends_path(c: char) -> bool {
    c.is_whitespace() || "\"'`()[]<>=,;|".contains(c)
}

/// What follows `scheme://`.
fn after_scheme(word: &str) -> Option<&str> {
    let (scheme, rest) = word.split_once(':')?;
    rest.strip_prefix("//").filter(|_| scheme.len() > 1 && !scheme.contains('/'))
}

/// Whether it names a server. `file://…` and `sqlite:///…` name a file.
fn is_url(word: &str) -> bool {
    !word.starts_with("file:") && after_scheme(word).is_some_and(|rest| !rest.starts_with('/'))
}

/// Whether it has a query, or follows a method in the text `before` it.
fn is_request(word: &str, after: &str, before: &str) -> bool {
    let Some(path) = word.strip_prefix('/') else { return false };
    let method = before.trim_end_matches([' ', '"', '\'']);
    let follows_method = METHODS.iter().any(|it| {
        method
            .strip_suffix(it)
            .is_some_and(|rest| !rest.ends_with(|c: char| c.is_alphanumeric() || c == '_'))
    });
    let has_query = path.contains('?') && after.starts_with('=');
    let first = path.split('/').next().unwrap_or_default();
    (follows_method || has_query)
        && !SYSTEM_FOLDERS.contains(&first)
        && !Path::new("/").join(first).exists()
}

fn is_local(word: &str) -> bool {
    match word.as_bytes() {
        [b'/', rest @ ..] => rest.contains(&b'/'),
        [drive, b':', b'\\' | b'/', ..] => drive.is_ascii_alphabetic(),
        _ => word.starts_with(r"\\") || after_scheme(word).is_some(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hide(text: &str) -> String {
        hide_paths(text, Path::new("/srv/my ops"))
    }

    #[test]
    fn absolute_paths_are_hidden_whatever_precedes_them() {
        for (said, shown) in [
            ("open `/srv/my ops/a.json`: /var/x/y: gone", "open `{root}/a.json`: [path]: gone"),
            (r"in C:\Users\é\x, (--out=/tmp/a).", "in [path], (--out=[path])."),
            (r"path:/home/x é:C:\x\y 2>/tmp/log </a/b>", "path:[path] é:[path] 2>[path] <[path]>"),
            ("file:///a/b sqlite:///a/b me@host:/a/b", "[path] [path] me@host:[path]"),
            (
                "DELETE /home/x/y, TARGET /a/b, is it /a/b?",
                "DELETE [path], TARGET [path], is it [path]",
            ),
            (
                "https://host/a,file=/a/b [https://host/a](/a/b)",
                "https://host/a,file=[path] [https://host/a]([path])",
            ),
            ("cc -I/a/b /a/part-?.json", "cc -I[path] [path]"),
            ("/srv/my ops-2/x and /srv/my ops.", "[path] ops-2/x and {root}."),
        ] {
            assert_eq!(hide(said), shown);
        }
    }

    #[test]
    #[cfg(unix)]
    fn what_starts_in_a_folder_of_this_machine_is_no_request() {
        assert_eq!(hide("DELETE /usr/clients/x.db"), "DELETE [path]");
    }

    #[test]
    fn requests_urls_and_other_slashes_are_kept() {
        for said in [
            "a/b, https://host/a/b and / or /x",
            "GET /api/v2/acts?page=3: 503",
            "\"POST /api/v2/acts HTTP/1.1\" for /api/v2/acts?next=/a/b",
            "url:https://host:8080/a?to=/b/c http://[::1]/a/b",
        ] {
            assert_eq!(hide(said), said);
        }
    }
}
