//! The members of a JSON object, to be found by key in the order that a stored map has them.

use std::ops::Range;

use jiter::Jiter;

use crate::dataset::{
    error::{Parsed, Problem},
    json::Copier,
};

pub(super) struct Object<'j> {
    text: &'j [u8],
    keys: String,
    /// Sorted by key: where it is in `keys`, and where its value is in `text` until that is removed.
    members: Vec<(Range<u32>, Range<u32>)>,
}

impl<'j> Object<'j> {
    /// `depth` is that of its values.
    pub(super) fn read(json: &mut Jiter<'j>, depth: usize, copier: &mut Copier) -> Parsed<Self> {
        let (start, mut keys, mut members) = (json.current_index(), String::new(), Vec::new());
        let mut next = json.known_object()?;
        while let Some(key) = next {
            let span = keys.len() as u32..(keys.len() + key.len()) as u32;
            keys.push_str(key);
            let (from, peek) = (json.current_index(), json.peek()?);
            copier.skip(json, peek, depth).map_err(|it| it.in_member(&keys[wide(&span)]))?;
            members.push((span, (from - start) as u32..(json.current_index() - start) as u32));
            next = json.next_key()?;
        }
        let key = |(key, _): &(Range<u32>, _)| &keys[wide(key)];
        members.sort_unstable_by_key(key);
        match members.array_windows().find(|[left, right]| key(left) == key(right)) {
            Some([repeat, _]) => Err(Problem::repeated(key(repeat))),
            None => Ok(Self { text: json.slice_to_current(start), keys, members }),
        }
    }

    /// Gives the key and the text of its value.
    pub(super) fn remove(&mut self, key: &[u8]) -> Option<(&str, &'j [u8])> {
        let found =
            self.members.binary_search_by_key(&key, |(it, _)| self.keys[wide(it)].as_bytes());
        let (key, value) = &mut self.members[found.ok()?];
        let value = wide(&std::mem::take(value));
        (!value.is_empty()).then(|| (&self.keys[wide(key)], &self.text[value]))
    }

    pub(super) fn any_key(&self) -> Option<&str> {
        let (key, _) = self.members.iter().find(|(_, value)| !value.is_empty())?;
        Some(&self.keys[wide(key)])
    }
}

fn wide(range: &Range<u32>) -> Range<usize> {
    range.start as usize..range.end as usize
}
