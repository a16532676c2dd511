//! Bounds how deeply the parser can recurse, before it runs.
//!
//! Brackets nest, but so do `!!!x`, `new new x` and `a = a = a`. No flow has any of those, so a few
//! such tokens are let through for the evaluator to name, and any more are refused here.

use oxc_span::Span;

use super::{MAX_DEPTH, Problem, problem};

/// The most words, colons and equals signs between two commas: `import type { a as b } from` has few.
const LONGEST_RUN: usize = 16;
const ODD_TOKENS: usize = 8;

pub(super) fn check(text: &str) -> Result<(), Problem> {
    // For each open bracket, the length of the run inside it.
    let (mut runs, mut odd, mut at) = (vec![0], Vec::new(), 0);
    let mut previous = "";
    while let Some(first) = text[at..].chars().next() {
        let rest = &text[at..];
        let is_word = |c: char| c.is_alphanumeric() || "_$".contains(c);
        let length = match first {
            '/' if rest.starts_with("//") => {
                rest.find(['\n', '\r', '\u{2028}', '\u{2029}']).unwrap_or(rest.len())
            }
            '/' if rest.starts_with("/*") => rest[2..].find("*/").map_or(rest.len(), |end| end + 4),
            '"' | '\'' | '`' => quoted(rest, first, at)?,
            _ if is_word(first) => rest.find(|c| !is_word(c)).unwrap_or(rest.len()),
            _ => first.len_utf8(),
        };
        let (token, span) = (&rest[..length], Span::sized(at as u32, length as u32));
        at += length;

        let depth = runs.len();
        let run = runs.last_mut().expect("the outermost is never closed");
        match token {
            // What follows these may be read in another way than here, and so hide brackets.
            "/" | "#" | "<" => return refuse(text, span),
            "-" if rest.starts_with("-->") => return refuse(text, span),
            "(" | "[" | "{" if depth > MAX_DEPTH => {
                return problem(span, format!("this is nested more than {MAX_DEPTH} levels deep"));
            }
            "(" | "[" | "{" => runs.push(0),
            ")" | "]" | "}" => runs.truncate((depth - 1).max(1)),
            "," | ";" => *run = 0,
            "const" if previous != "as" => *run = 0,
            "from" if depth == 1 && starts_string(&text[at..]) => *run = 0,
            _ if first.is_whitespace() || first == '/' => continue,
            _ if "\"'`".contains(first) => {}
            _ if (is_word(first) && token != "else" || ":=".contains(first))
                && *run < LONGEST_RUN =>
            {
                *run += 1
            }
            _ => odd.push(span),
        }
        previous = token;
        if odd.len() > ODD_TOKENS {
            return refuse(text, odd[0]);
        }
    }
    Ok(())
}

/// So ends an import that has no semicolon.
fn starts_string(text: &str) -> bool {
    text.trim_start().starts_with(['"', '\''])
}

/// The length of the string that `rest` starts with. The parser reports one that never ends.
fn quoted(rest: &str, quote: char, offset: usize) -> Result<usize, Problem> {
    let mut characters = rest.char_indices().skip(1);
    while let Some((at, character)) = characters.next() {
        match character {
            '\\' => _ = characters.next(),
            '$' if quote == '`' && rest[at..].starts_with("${") => {
                return problem(
                    Span::sized((offset + at) as u32, 2),
                    "a template may have no substitution",
                );
            }
            '\n' | '\r' if quote != '`' => {
                return problem(
                    Span::sized(offset as u32, 1),
                    "this string does not end on its line",
                );
            }
            _ if character == quote => return Ok(at + 1),
            _ => {}
        }
    }
    Ok(rest.len())
}

fn refuse(text: &str, span: Span) -> Result<(), Problem> {
    problem(
        span,
        format!(
            "`{:.40}` has no place here: a flow is data, and nothing in it runs",
            span.source_text(text)
        ),
    )
}
