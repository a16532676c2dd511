//! Finds the shape of the rows of one chunk.

use jiter::{Jiter, Peek};

use super::{
    MAX_FIELDS,
    shape::{Field, Kinds, Shape},
};
use crate::{
    dataset::{
        error::Parsed,
        json::{self, Copier},
        lines::Chunk,
        number::Number,
    },
    documents::DatasetSchema,
    error::Result,
};

/// `before` rows were in earlier inputs.
pub(super) fn shape_of(chunk: &Chunk, before: u64) -> Result<Shape> {
    let (mut shape, mut reader) = (Shape::Null, Reader::default());
    for (position, text) in chunk.rows() {
        reader.row = before + position.row;
        json::row(text, |json| reader.value(json, Peek::Object, &mut shape, 0))
            .map_err(|problem| problem.at(position))?;
    }
    Ok(shape)
}

#[derive(Default)]
struct Reader {
    row: u64,
    /// How many it has found, in any struct.
    fields: usize,
    /// The keys that lead to the value that is being read, end to end.
    keys: String,
    copier: Copier,
}

impl Reader {
    /// Widens `shape` to take the value that starts with `peek`, inside `depth` arrays and objects.
    fn value(
        &mut self,
        json: &mut Jiter,
        peek: Peek,
        shape: &mut Shape,
        depth: usize,
    ) -> Parsed<()> {
        match (&mut *shape, peek) {
            (_, Peek::Null) => json.known_null()?,
            (Shape::String, Peek::String) => _ = json.known_bytes()?,
            (Shape::Boolean, Peek::True | Peek::False) => _ = json.known_bool(peek)?,
            (Shape::Number(numbers), _) if peek.is_num() => {
                numbers.add(Number(json.known_number_bytes(peek)?));
            }
            (Shape::List(item), Peek::Array) => {
                let mut next = json.known_array()?;
                while let Some(peek) = next {
                    self.value(json, peek, item, depth + 1).map_err(|it| it.in_item(""))?;
                    next = json.array_step()?;
                }
            }
            (Shape::Struct(_) | Shape::Map(_), Peek::Object) => self.object(json, shape, depth)?,
            _ => {
                shape.merge(start_of(peek, depth));
                match shape {
                    Shape::Json(_) => self.copier.skip(json, peek, depth)?,
                    _ => self.value(json, peek, shape, depth)?,
                }
            }
        }
        Ok(())
    }

    fn object(&mut self, json: &mut Jiter, shape: &mut Shape, depth: usize) -> Parsed<()> {
        let (start, mut members) = (self.keys.len(), 0);
        let mut next = json.known_object()?;
        while let Some(key) = next {
            self.keys.push_str(key);
            let read = self.member(json, start, shape, depth);
            let read = read.map_err(|problem| problem.in_member(&self.keys[start..]));
            self.keys.truncate(start);
            read?;
            (members, next) = (members + 1, json.next_key()?);
        }
        if let Shape::Struct(object) = shape {
            object.objects += 1;
            object.members += members;
        }
        Ok(())
    }

    /// Reads the value of the key that `keys` has from `start` on.
    fn member(
        &mut self,
        json: &mut Jiter,
        start: usize,
        shape: &mut Shape,
        depth: usize,
    ) -> Parsed<()> {
        let (peek, before) = (json.peek()?, self.fields);
        let object = match shape {
            Shape::Struct(object) => object,
            Shape::Map(values) => return self.value(json, peek, values, depth + 1),
            _ => unreachable!("only a struct or a map has members"),
        };
        let key = &self.keys[start..];
        if let Some(field) = object.fields.get_mut(key) {
            self.value(json, peek, &mut field.shape, depth + 1)?;
        } else if object.has_room_for(key) {
            let field = Field { first: (self.row, json.current_index()), shape: Shape::Null };
            let field = object.fields.entry(key.into()).or_insert(field);
            self.fields += 1;
            self.value(json, peek, &mut field.shape, depth + 1)?;
        } else {
            shape.turn_into_map();
            return self.member(json, start, shape, depth);
        }
        object.growth += self.fields - before;
        if object.growth > MAX_FIELDS {
            object.growth = 0;
            shape.narrow(MAX_FIELDS, depth == 0);
        }
        Ok(())
    }
}

/// The shape of a value of which only the start has been read.
fn start_of(peek: Peek, depth: usize) -> Shape {
    match peek {
        Peek::Array if depth > DatasetSchema::MAX_DEPTH => Shape::Json(Kinds::ARRAY),
        Peek::Object if depth > DatasetSchema::MAX_DEPTH => Shape::Json(Kinds::OBJECT),
        Peek::Array => Shape::List(Box::default()),
        Peek::Object => Shape::Struct(Box::default()),
        Peek::String => Shape::String,
        Peek::True | Peek::False => Shape::Boolean,
        _ if peek.is_num() => Shape::Number(Default::default()),
        // No value starts so, and skipping it says what is wrong.
        _ => Shape::Json(Kinds::NUMBER),
    }
}
