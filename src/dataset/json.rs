//! What conversion, inference and checking share in reading a row's JSON.

use std::{io::Write, ops::Range};

use jiter::{Jiter, Peek};

use super::{
    error::{Field, Parsed, Problem, excerpt},
    number::Number,
};

/// How deep the arrays and objects of a row may nest, the row itself included.
pub(super) const MAX_DEPTH: usize = 1_000;

/// Python writes `NaN` and `Infinity`, so they are read although JSON does not have them.
pub(super) fn parser(text: &[u8]) -> Jiter<'_> {
    Jiter::new(text).with_allow_inf_nan()
}

/// Has `object` read a row, which must be one object and nothing more.
pub(super) fn row(text: &[u8], object: impl FnOnce(&mut Jiter) -> Parsed<()>) -> Parsed<()> {
    let json = &mut parser(text);
    let read = match json.peek()? {
        Peek::Object => object(json).and_then(|()| Ok(json.finish()?)),
        other => describe(json, other).and_then(|found| Err(Problem::NotObject(found).into())),
    };
    read.map_err(|problem| Problem::of_start(text).map_or(problem, Box::new))
}

/// The value that starts with `peek`, for a message.
pub(super) fn describe(json: &mut Jiter, peek: Peek) -> Parsed<String> {
    Ok(match peek {
        Peek::Null => json.known_null().map(|()| "null".to_owned())?,
        Peek::True | Peek::False => json.known_bool(peek)?.to_string(),
        Peek::String => format!("the string {}", excerpt(json.known_str()?)),
        Peek::Array => "an array".to_owned(),
        Peek::Object => "an object".to_owned(),
        _ => format!("the number {}", Number(json.known_number_bytes(peek)?)),
    })
}

/// How a value is written again. Both forms have no spaces, and only the escapes that JSON needs.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    /// Keys keep their order, and numbers their spelling.
    Compact,
    /// Keys are sorted and numbers have one spelling, so equal values have equal bytes.
    Canonical,
}

/// Writes values of any shape as text. It does not recurse, so depth costs it no stack.
#[derive(Default)]
pub(super) struct Copier {
    open: Vec<Open>,
    /// Those of every open object.
    members: Vec<Member>,
    spare: Vec<u8>,
}

struct Open {
    is_object: bool,
    /// How many members there were when it opened.
    members: usize,
}

/// Where a member is in the output. Its key has its quotes.
struct Member {
    start: u32,
    key_end: u32,
    end: u32,
}

impl Member {
    fn key(&self) -> Range<usize> {
        self.start as usize..self.key_end as usize
    }
}

impl Copier {
    /// Reads the value that starts with `peek`, which lies inside `depth` arrays and objects.
    pub(super) fn skip(&mut self, json: &mut Jiter, peek: Peek, depth: usize) -> Parsed<()> {
        let mut unused = std::mem::take(&mut self.spare);
        unused.clear();
        let read = self.copy(json, peek, depth, Form::Compact, &mut unused);
        self.spare = unused;
        read
    }

    /// As `skip`, and appends the value to `out`.
    pub(super) fn copy(
        &mut self,
        json: &mut Jiter,
        mut peek: Peek,
        depth: usize,
        form: Form,
        out: &mut Vec<u8>,
    ) -> Parsed<()> {
        self.open.clear();
        self.members.clear();
        loop {
            let mut is_first = matches!(peek, Peek::Array | Peek::Object);
            if !is_first {
                scalar(json, peek, form, out)?;
            } else if depth + self.open.len() < MAX_DEPTH {
                self.open
                    .push(Open { is_object: peek == Peek::Object, members: self.members.len() });
                out.push(peek.into_inner());
            } else {
                return Err(Problem::TooDeep(Field::default()).into());
            }
            peek = loop {
                let Some(open) = self.open.last() else { return Ok(()) };
                let next = match open.is_object {
                    true => self.next_member(json, is_first, out)?,
                    false if is_first => json.known_array()?,
                    false => json.array_step()?.inspect(|_| out.push(b',')),
                };
                match next {
                    Some(next) => break next,
                    None => self.close(form, out)?,
                }
                is_first = false;
            };
        }
    }

    /// Writes the next key of an object, and gives the start of its value.
    fn next_member(
        &mut self,
        json: &mut Jiter,
        is_first: bool,
        out: &mut Vec<u8>,
    ) -> Parsed<Option<Peek>> {
        if let Some(previous) = self.members.last_mut().filter(|_| !is_first) {
            previous.end = out.len() as u32;
        }
        let key = if is_first { json.known_object()? } else { json.next_key()? };
        let Some(key) = key else { return Ok(None) };
        out.extend((!is_first).then_some(b','));
        let start = out.len() as u32;
        string(key, out);
        self.members.push(Member { start, key_end: out.len() as u32, end: 0 });
        out.push(b':');
        Ok(Some(json.peek()?))
    }

    fn close(&mut self, form: Form, out: &mut Vec<u8>) -> Parsed<()> {
        let open = self.open.last().expect("only what is open is closed");
        let members = &mut self.members[open.members..];
        let start = members.first().map_or(out.len(), |first| first.start as usize);
        members.sort_unstable_by_key(|member| &out[member.key()]);
        if let Some([repeat, _]) =
            members.array_windows().find(|[a, b]| out[a.key()] == out[b.key()])
        {
            let key = repeat.key();
            return Err(self.repeated(key, out));
        }
        if form == Form::Canonical && !members.is_sorted_by_key(|member| member.start) {
            let unsorted = out.split_off(start);
            for member in &*members {
                out.extend(&unsorted[member.start as usize - start..member.end as usize - start]);
                out.push(b',');
            }
            out.pop();
        }
        out.push(if open.is_object { b'}' } else { b']' });
        self.members.truncate(open.members);
        self.open.pop();
        Ok(())
    }

    /// Names a key of the innermost object by its path.
    fn repeated(&self, key: Range<usize>, out: &[u8]) -> Box<Problem> {
        let text = |key: Range<usize>| String::from_utf8_lossy(&out[key.start + 1..key.end - 1]);
        let problem = Problem::repeated(&text(key));
        self.open.array_windows().rev().fold(problem, |problem, [outer, inner]| {
            match outer.is_object {
                true => problem.in_member(&text(self.members[inner.members - 1].key())),
                false => problem.in_item(""),
            }
        })
    }
}

fn scalar(json: &mut Jiter, peek: Peek, form: Form, out: &mut Vec<u8>) -> Parsed<()> {
    match peek {
        Peek::Null => json.known_null().map(|()| out.extend(b"null"))?,
        Peek::True => json.known_bool(peek).map(|_| out.extend(b"true"))?,
        Peek::False => json.known_bool(peek).map(|_| out.extend(b"false"))?,
        Peek::String => string(json.known_str()?, out),
        _ => {
            let number = Number(json.known_number_bytes(peek)?);
            match (form == Form::Canonical && !number.is_integer()).then(|| number.digits()) {
                Some(Some(digits)) => write!(out, "{digits}").expect("a vector takes any bytes"),
                _ => out.extend(number.0),
            }
        }
    }
    Ok(())
}

fn string(text: &str, out: &mut Vec<u8>) {
    serde_json::to_writer(out, text).expect("a vector takes any bytes");
}
