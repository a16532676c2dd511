//! The general path: `jiter` reads each row straight into its columns, of any type.

use jiter::{Jiter, Peek};

use super::{
    Options,
    batch::{Batch, Values, Weight},
    error::{Field, Parsed, Problem, excerpt},
    json::{self, Copier, Form},
    layout::{Fields, Layout, Node},
    lines::Chunk,
    number::Number,
    time,
    write::Dictionary,
};
use crate::{documents::ColumnType, error::Result};

/// What any value takes in memory, besides its text.
const VALUE: usize = 8;

pub(super) fn parse(chunk: &Chunk, layout: &Layout, options: &Options) -> Result<Batch> {
    let mut reader = Reader {
        nodes: &layout.nodes,
        values: layout.nodes.iter().map(|_| Values::default()).collect(),
        given: vec![None; layout.nodes.len()],
        copier: Copier::default(),
        keys: Vec::new(),
        row: Row::default(),
        limit: options.row_limit().max(Options::DEFAULT_MAX_ROW_BYTES as usize) / 2 * 3,
    };
    let mut weights = Vec::with_capacity(chunk.rows().len());
    for ((position, text), slot) in chunk.rows().zip(0..) {
        json::row(text, |json| match layout.is_wrapped {
            true => reader.value(json, Peek::Object, 0, slot, 0),
            false => reader.members(json, &layout.columns, slot, 1),
        })
        .map_err(|problem| problem.at(position))?;
        let Row { texts, text_bytes, other_bytes } = std::mem::take(&mut reader.row);
        let texts = Dictionary::most_taken_by(texts, text_bytes);
        weights.push(Weight { texts, others: other_bytes });
    }
    Ok(Batch { nodes: reader.values, weights })
}

struct Reader<'l> {
    nodes: &'l [Node<'l>],
    values: Vec<Values>,
    /// The last slot for which each field's key was seen, even with null as its value.
    given: Vec<Option<u32>>,
    copier: Copier,
    /// Room for sorting the keys of one map.
    keys: Vec<u32>,
    row: Row,
    /// Short items such as `1` or `{}` swell in their columns, so a row is limited there too.
    limit: usize,
}

/// What the row that is being read has stored so far.
#[derive(Default)]
struct Row {
    texts: usize,
    text_bytes: usize,
    other_bytes: usize,
}

impl Row {
    fn add_text(&mut self, length: usize) {
        self.texts += 1;
        self.text_bytes += length;
    }

    /// Each further column inside a value has levels for it, even where that column is null.
    fn add_other(&mut self, node: &Node) {
        self.other_bytes += VALUE + node.leaves - 1;
    }
}

impl Reader<'_> {
    /// Reads the value that starts with `peek` into a slot of the node `index`. `depth` arrays and
    /// objects lie around it.
    fn value(
        &mut self,
        json: &mut Jiter,
        peek: Peek,
        index: usize,
        slot: u32,
        depth: usize,
    ) -> Parsed<()> {
        if peek == Peek::Null {
            return Ok(json.known_null()?);
        }
        let (node, values) = (&self.nodes[index], &mut self.values[index]);
        let ordinal = values.filled.count;
        values.filled.push(slot);
        match (node.kind, peek) {
            (ColumnType::String, Peek::String) => {
                values.texts.bytes.extend_from_slice(json.known_str()?.as_bytes());
                self.row.add_text(values.texts.end_text());
                return Ok(());
            }
            (ColumnType::Json, _) => {
                self.copier.copy(json, peek, depth, Form::Compact, &mut values.texts.bytes)?;
                self.row.add_text(values.texts.end_text());
                return Ok(());
            }
            (ColumnType::Boolean, Peek::True | Peek::False) => {
                values.fixed.push(json.known_bool(peek)?.into());
            }
            (ColumnType::Date | ColumnType::Timestamp, Peek::String) => {
                let text = json.known_str()?;
                store_time(text, node.kind, &mut values.fixed).ok_or_else(|| {
                    wrong_type(node.kind, format!("the string {}", excerpt(text)))
                })?;
            }
            (ColumnType::Struct(_), Peek::Object) => {
                self.members(json, &node.fields, ordinal, depth + 1)?;
            }
            (ColumnType::List(_), Peek::Array) => self.items(json, index, depth + 1)?,
            (ColumnType::Map(_), Peek::Object) => self.entries(json, index, depth + 1)?,
            _ if peek.is_num() => {
                let number = Number(json.known_number_bytes(peek)?);
                store_number(number, node.kind, values)
                    .ok_or_else(|| wrong_type(node.kind, format!("the number {number}")))?;
            }
            _ => return Err(wrong_type(node.kind, json::describe(json, peek)?)),
        }
        self.row.add_other(node);
        Ok(())
    }

    fn members(
        &mut self,
        json: &mut Jiter,
        fields: &Fields,
        slot: u32,
        depth: usize,
    ) -> Parsed<()> {
        let mut next = json.known_object()?;
        while let Some(key) = next {
            let Some((name, &index)) = fields.get_key_value(key) else {
                return Err(Box::new(Problem::Unknown(Field::default())).in_member(key));
            };
            if self.given[index].replace(slot) == Some(slot) {
                return Err(Problem::repeated(name));
            }
            let peek = json.peek()?;
            self.value(json, peek, index, slot, depth).map_err(|it| it.in_member(name))?;
            next = json.next_key()?;
        }
        Ok(())
    }

    fn items(&mut self, json: &mut Jiter, list: usize, depth: usize) -> Parsed<()> {
        let first = self.given[list + 1].map_or(0, |last| last + 1);
        let (mut slot, mut next) = (first, json.known_array()?);
        while let Some(peek) = next {
            self.given[list + 1] = Some(slot);
            self.item(json, peek, list + 1, slot, depth).map_err(|it| it.in_item(""))?;
            (slot, next) = (slot + 1, json.array_step()?);
        }
        self.values[list].lengths.push(slot - first);
        Ok(())
    }

    fn entries(&mut self, json: &mut Jiter, map: usize, depth: usize) -> Parsed<()> {
        let first = self.values[map + 1].filled.count;
        let (mut slot, mut next) = (first, json.known_object()?);
        while let Some(key) = next {
            let keys = &mut self.values[map + 1];
            keys.filled.push(slot);
            keys.texts.bytes.extend_from_slice(key.as_bytes());
            self.row.add_text(keys.texts.end_text());
            let peek = json.peek()?;
            self.item(json, peek, map + 2, slot, depth).map_err(|problem| {
                let key = self.values[map + 1].texts.get(slot as usize);
                problem.in_member(&String::from_utf8_lossy(key))
            })?;
            (slot, next) = (slot + 1, json.next_key()?);
        }
        self.values[map].lengths.push(slot - first);

        let key = |&slot: &u32| self.values[map + 1].texts.get(slot as usize);
        self.keys.clear();
        self.keys.extend(first..slot);
        self.keys.sort_unstable_by_key(|slot| (key(slot).len(), key(slot)));
        match self.keys.array_windows().find(|[left, right]| key(left) == key(right)) {
            Some([repeat, _]) => Err(Problem::repeated(&String::from_utf8_lossy(key(repeat)))),
            None => Ok(()),
        }
    }

    /// As `value`, for what can occur any number of times in a row.
    fn item(
        &mut self,
        json: &mut Jiter,
        peek: Peek,
        index: usize,
        slot: u32,
        depth: usize,
    ) -> Parsed<()> {
        if peek == Peek::Null {
            self.row.add_other(&self.nodes[index]);
        }
        self.value(json, peek, index, slot, depth)?;
        match VALUE * self.row.texts + self.row.text_bytes + self.row.other_bytes > self.limit {
            true => Err(Problem::TooManyValues(Field::default(), self.limit).into()),
            false => Ok(()),
        }
    }
}

/// Gives nothing if a column of this type cannot hold it.
fn store_number(number: Number, kind: &ColumnType, values: &mut Values) -> Option<()> {
    match *kind {
        ColumnType::Int64 => values.fixed.extend(number.integer::<i64>()?.to_le_bytes()),
        ColumnType::Uint64 => values.fixed.extend(number.integer::<u64>()?.to_le_bytes()),
        ColumnType::Float64 => {
            let double = number.nearest_double();
            if !number.is_held_by(double) {
                if number.is_integer() || double.is_infinite() {
                    return None;
                }
                values.is_rounded = true;
            }
            values.fixed.extend(double.to_le_bytes());
        }
        ColumnType::Decimal { precision, scale } => {
            let fits = |scaled: &i128| scaled.abs() < 10_i128.pow(precision.into());
            values.fixed.extend(number.digits()?.scaled(scale.into()).filter(fits)?.to_be_bytes());
        }
        _ => return None,
    }
    Some(())
}

fn store_time(text: &str, kind: &ColumnType, fixed: &mut Vec<u8>) -> Option<()> {
    match kind {
        ColumnType::Date => time::days(text).map(|days| fixed.extend(days.to_le_bytes())),
        _ => time::microseconds(text).map(|time| fixed.extend(time.to_le_bytes())),
    }
}

fn wrong_type(kind: &ColumnType, found: String) -> Box<Problem> {
    let expected = match kind {
        ColumnType::String => "a string",
        ColumnType::Int64 => "an integer of 64 bits",
        ColumnType::Uint64 => "an integer of 64 bits with no sign",
        ColumnType::Float64 => "a number that a float64 holds without rounding",
        ColumnType::Decimal { precision, scale } => {
            let whole = precision - scale;
            &format!("a number of at most {whole} digits before the point and {scale} after it")
        }
        ColumnType::Boolean => "true or false",
        ColumnType::Date => "a date such as 2026-08-22",
        ColumnType::Timestamp => {
            "a time such as 2026-08-22T06:30:00Z, with an offset and in whole microseconds"
        }
        ColumnType::Json => "JSON",
        ColumnType::List(_) => "an array",
        ColumnType::Struct(_) | ColumnType::Map(_) => "an object",
    };
    Problem::WrongType { field: Field::default(), expected: expected.to_owned(), found }.into()
}
