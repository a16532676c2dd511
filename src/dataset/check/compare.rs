//! Walks the JSON of a row, and takes from each Parquet column the entries that it must have there.

use std::fmt::Display;

use jiter::{Jiter, Peek};

use super::{
    cell::Cell,
    damaged,
    leaf::{Entry, Leaf},
    object::Object,
    tree::{Fields, Node, Shape},
};
use crate::dataset::{
    error::{Field, Parsed, Problem, excerpt},
    json::{self, Copier, Form, describe},
    number::Number,
};

#[derive(Default)]
pub(super) struct Comparison {
    pub(super) leaves: Vec<Leaf>,
    /// For each field of each struct that is being read, whether the JSON has had its key.
    given: Vec<bool>,
    copier: Copier,
}

/// In each method, `repetition` is the level of the value's first entry in every column.
impl Comparison {
    /// Compares the value that starts with `peek`.
    pub(super) fn value(
        &mut self,
        json: &mut Jiter,
        peek: Peek,
        node: &Node,
        repetition: u8,
    ) -> Parsed<()> {
        if self.pass_null(node, repetition)? {
            return match peek {
                Peek::Null => Ok(json.known_null()?),
                _ => Err(differs(describe(json, peek)?, "null")),
            };
        }
        match (&node.shape, peek) {
            (Shape::Value(kind), _) => match kind
                .cell(self.leaves[node.leaves.start].take(repetition)?)
            {
                Cell::Json(text) => any_value(json, peek, node.at.depth, text, &mut self.copier),
                cell => scalar(json, peek, &cell),
            },
            (Shape::Struct(fields), Peek::Object) => self.members(json, fields, repetition),
            (Shape::List(item), Peek::Array) => self.items(json, node, item, repetition),
            (Shape::Map(entry), Peek::Object) => self.entries(json, node, entry, repetition),
            (Shape::Struct(_), _) => Err(differs(describe(json, peek)?, "a struct")),
            (Shape::Map(_), _) => Err(differs(describe(json, peek)?, "a map")),
            (Shape::List(_), _) => {
                let has_items = self.first_item(node, repetition)?;
                let length = self.count_items(node, has_items)?;
                Err(differs(describe(json, peek)?, format!("a list of {length}")))
            }
        }
    }

    /// A key that is left out is null. One that has no column is a difference, even if it is null.
    fn members(&mut self, json: &mut Jiter, fields: &Fields, repetition: u8) -> Parsed<()> {
        let first = self.given.len();
        self.given.resize(first + fields.each.len(), false);
        let mut next = json.known_object()?;
        while let Some(key) = next {
            let Some(&index) = fields.by_name.get(key) else {
                return Err(Problem::NoColumn(Field::default().member(key)).into());
            };
            let (name, node) = &fields.each[index];
            if std::mem::replace(&mut self.given[first + index], true) {
                return Err(Problem::repeated(name));
            }
            let peek = json.peek()?;
            self.value(json, peek, node, repetition).map_err(|it| it.in_member(name))?;
            next = json.next_key()?;
        }
        for (index, (name, node)) in fields.each.iter().enumerate() {
            if !self.given[first + index] && !self.pass_null(node, repetition)? {
                self.text(b"null", node, repetition).map_err(|it| it.in_member(name))?;
            }
        }
        self.given.truncate(first);
        Ok(())
    }

    fn items(&mut self, json: &mut Jiter, list: &Node, item: &Node, repetition: u8) -> Parsed<()> {
        let (mut ours, mut theirs) = (json.known_array()?, self.first_item(list, repetition)?);
        let (mut count, mut repetition) = (0, repetition);
        while let Some(peek) = ours.filter(|_| theirs) {
            self.value(json, peek, item, repetition).map_err(|it| it.in_item(count))?;
            (count, repetition) = (count + 1, list.at.lists + 1);
            (ours, theirs) = (json.array_step()?, self.has_next_item(list)?);
        }
        if ours.is_none() && !theirs {
            return Ok(());
        }
        let stored = count + self.count_items(list, theirs)?;
        while let Some(peek) = ours {
            self.copier.skip(json, peek, item.at.depth)?;
            (count, ours) = (count + 1, json.array_step()?);
        }
        Err(differs(format!("an array of {count}"), format!("a list of {stored}")))
    }

    /// The keys may be in any order.
    fn entries(
        &mut self,
        json: &mut Jiter,
        map: &Node,
        [keys, values]: &[Node; 2],
        mut repetition: u8,
    ) -> Parsed<()> {
        let mut object = Object::read(json, values.at.depth, &mut self.copier)?;
        let mut has_more = self.first_item(map, repetition)?;
        while has_more {
            let Shape::Value(kind) = keys.shape else { return Err(differs("an object", "a map")) };
            let key = match kind.cell(self.leaves[keys.leaves.start].take(repetition)?) {
                Cell::Text(key) => key,
                other => return Err(differs("an object", format!("a map with the key {other}"))),
            };
            let Some((key, text)) = object.remove(key) else {
                let key = String::from_utf8_lossy(key);
                return Err(differs("left out", "a key of the map").in_member(&key));
            };
            self.text(text, values, repetition).map_err(|it| it.in_member(key))?;
            (repetition, has_more) = (map.at.lists + 1, self.has_next_item(map)?);
        }
        match object.any_key() {
            Some(key) => Err(differs("a key of the object", "left out").in_member(key)),
            None => Ok(()),
        }
    }

    /// Compares a value that is known to be valid JSON.
    fn text(&mut self, text: &[u8], node: &Node, repetition: u8) -> Parsed<()> {
        let json = &mut json::parser(text);
        let peek = json.peek()?;
        self.value(json, peek, node, repetition)
    }

    /// Goes past the stored value if it is null, and says whether it was.
    #[inline]
    fn pass_null(&mut self, node: &Node, repetition: u8) -> Parsed<bool> {
        Ok(node.is_optional && self.pass_below(node, node.at.definition, repetition)?)
    }

    /// Whether the stored list or map has an item. If it has none, this goes past it.
    fn first_item(&mut self, list: &Node, repetition: u8) -> Parsed<bool> {
        Ok(!self.pass_below(list, list.at.definition + 1, repetition)?)
    }

    /// Goes past the node's next entries if they stop short of this level, and says whether they did.
    #[inline]
    fn pass_below(&mut self, node: &Node, level: i16, repetition: u8) -> Parsed<bool> {
        let leaves = &mut self.leaves[node.leaves.clone()];
        let next = leaves[0].peek()?.ok_or_else(|| damaged("a column has too few values"))?;
        if next.definition >= level {
            return Ok(false);
        }
        let expected = Entry { definition: level - 1, repetition };
        leaves.iter_mut().try_for_each(|leaf| leaf.pass(expected))?;
        Ok(true)
    }

    fn has_next_item(&mut self, list: &Node) -> Parsed<bool> {
        let next = self.leaves[list.leaves.start].peek()?;
        Ok(next.is_some_and(|entry| entry.repetition == list.at.lists + 1))
    }

    /// How many items the stored list has left. Nothing can be compared after this.
    fn count_items(&mut self, list: &Node, has_any: bool) -> Parsed<u64> {
        let (leaf, level) = (&mut self.leaves[list.leaves.start], list.at.lists + 1);
        let mut count = u64::from(has_any);
        while has_any
            && let Some(next) = leaf.skip().and_then(|()| leaf.peek())?
            && next.repetition >= level
        {
            count += u64::from(next.repetition == level);
        }
        Ok(count)
    }
}

fn scalar(json: &mut Jiter, peek: Peek, cell: &Cell) -> Parsed<()> {
    match (peek, cell) {
        (Peek::True | Peek::False, &Cell::Boolean(theirs)) => match json.known_bool(peek)? {
            ours if ours == theirs => Ok(()),
            ours => Err(differs(ours, cell)),
        },
        (Peek::String, _) => match (json.known_str()?, cell) {
            (ours, _) if cell.is_string(ours) => Ok(()),
            (ours, Cell::Text(theirs)) => Err(texts_differ(ours.as_bytes(), theirs)),
            (ours, _) => Err(differs(excerpt(ours), cell)),
        },
        _ if peek.is_num() => match Number(json.known_number_bytes(peek)?) {
            ours if cell.is_number(ours) => Ok(()),
            ours => Err(differs(ours, cell)),
        },
        _ => Err(differs(describe(json, peek)?, cell)),
    }
}

/// Compares with the text of a JSON column, which may have other spaces, escapes and order of keys.
fn any_value(
    json: &mut Jiter,
    peek: Peek,
    depth: usize,
    theirs: &[u8],
    copier: &mut Copier,
) -> Parsed<()> {
    let mut ours = Vec::new();
    copier.copy(json, peek, depth, Form::Compact, &mut ours)?;
    let mut canonical = |text| {
        let (json, mut form) = (&mut json::parser(text), Vec::new());
        let peek = json.peek().ok()?;
        copier.copy(json, peek, depth, Form::Canonical, &mut form).ok()?;
        json.finish().ok().map(|()| form)
    };
    match ours == theirs || canonical(&ours) == canonical(theirs) {
        true => Ok(()),
        false => Err(texts_differ(&ours, theirs)),
    }
}

fn differs(ours: impl Display, theirs: impl Display) -> Box<Problem> {
    let how = format!("is {ours} in the JSONL, and {theirs} in the Parquet file");
    Problem::Differs(Field::default(), how).into()
}

/// Shows both from a little before the first byte in which they differ.
fn texts_differ(ours: &[u8], theirs: &[u8]) -> Box<Problem> {
    let same = ours.iter().zip(theirs).take_while(|(left, right)| left == right).count();
    let is_inside_character = |&at: &usize| ours.get(at).is_some_and(|byte| byte & 0xC0 == 0x80);
    let from = (0..=same.saturating_sub(20)).rfind(|at| !is_inside_character(at)).unwrap_or(0);
    let [ours, theirs] = [ours, theirs].map(|text| Cell::Text(&text[from..]));
    let byte = same + 1;
    let how =
        format!("differs at byte {byte}: {ours} in the JSONL, and {theirs} in the Parquet file");
    Problem::Differs(Field::default(), how).into()
}
