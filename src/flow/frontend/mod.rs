//! Reads a flow's TypeScript as data. Nothing is executed, and nothing is imported.

mod builders;
mod evaluate;
mod nesting;
mod node;

use oxc_allocator::Allocator;
use oxc_parser::Parser;
use oxc_span::{SourceType, Span};

pub(super) use node::Node;

use super::FlowError;

pub(super) const SOURCE_LIMIT: u64 = 1 << 20;
pub(super) const IR_LIMIT: u64 = 16 << 20;
const MAX_DEPTH: usize = 64;
/// The parser recurses, as far as `nesting` lets it.
const STACK: usize = 64 << 20;

/// Something that is wrong at one place.
pub(super) struct Problem {
    span: Span,
    message: String,
}

fn problem<T>(span: Span, message: impl ToString) -> Result<T, Problem> {
    Err(Problem { span, message: message.to_string() })
}

pub(super) struct FlowFile<'a> {
    pub(super) path: &'a str,
    pub(super) text: &'a str,
}

impl FlowFile<'_> {
    /// Gives what the source exports.
    pub(super) fn read(&self) -> Result<Node, FlowError> {
        let read = || {
            nesting::check(self.text)?;
            let allocator = Allocator::default();
            let parsed =
                Parser::new(&allocator, self.text, SourceType::ts().with_module(true)).parse();
            if let Some(error) = parsed.diagnostics.errors().next() {
                let span = error.labels.first().map(|label| label.span()).unwrap_or_default();
                return problem(span, &error.message);
            }
            evaluate::module(&parsed.program)
        };
        let result = std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().stack_size(STACK).spawn_scoped(scope, read);
            thread.expect("a thread can be started").join().expect("the parser does not panic")
        });
        result.map_err(|Problem { span, message }| self.error(span, &message))
    }

    /// Shows the line, with a marker under the place.
    pub(super) fn error(&self, span: Span, message: &str) -> FlowError {
        const CONTEXT: usize = 80;
        let [start, end] =
            [span.start, span.end].map(|at| self.text.floor_char_boundary(at as usize));
        let (before, after) = self.text.split_at(start);
        let (number, left) =
            (before.matches('\n').count() + 1, before.rsplit('\n').next().unwrap_or_default());
        let column = left.chars().count();
        let [left, right] = [
            String::from_iter(left.chars().skip(column.saturating_sub(CONTEXT))),
            format!("{:.CONTEXT$}", after.lines().next().unwrap_or_default()),
        ]
        .map(|part| part.replace('\t', " "));
        let marked =
            self.text[start..end.max(start)].chars().count().min(right.chars().count()).max(1);
        let (gutter, indent) =
            (" ".repeat(number.to_string().len()), " ".repeat(left.chars().count()));
        FlowError::Invalid(format!(
            "{}:{number}:{}: {message:.600}\n  {number} | {left}{right}\n  {gutter} | {indent}{}",
            self.path,
            column + 1,
            "^".repeat(marked)
        ))
    }
}
