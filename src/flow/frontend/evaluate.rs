//! The accepted syntax. Whatever has no arm here is refused.

use std::collections::{HashMap, HashSet};

use oxc_ast::ast::{
    BindingIdentifier, BindingPattern, CallExpression, Expression, ImportDeclaration,
    ImportDeclarationSpecifier, ObjectExpression, ObjectPropertyKind, Program, PropertyKey,
    PropertyKind, Statement, VariableDeclaration,
};
use oxc_span::{GetSpan, Span};
use serde_json::Value;

use super::{
    MAX_DEPTH, Node, Problem,
    builders::{self, FLOW, MODULES},
    node::Member,
    problem,
};
use crate::error::listed;

/// Above this, a number in TypeScript is no longer exact.
const LARGEST_INTEGER: f64 = 9_007_199_254_740_991.0;

/// No part of a flow comes near either. A call copies the keys of its object, so they bound its cost.
const MOST_KEYS: usize = 16;
const LONGEST_KEY: usize = 32;

enum Meaning {
    Builder(&'static str),
    Type,
    Constant(Node),
}

#[derive(Default)]
struct Scope(HashMap<String, Meaning>);

pub(super) fn module(program: &Program) -> Result<Node, Problem> {
    if let Some(directive) = program.directives.first() {
        return problem(directive.span, "a flow has no directives");
    }
    let (mut scope, mut exported) = (Scope::default(), None);
    for statement in &program.body {
        match statement {
            Statement::ImportDeclaration(import) => scope.import(import)?,
            Statement::VariableDeclaration(declaration) => scope.declare(declaration)?,
            Statement::ExportDefaultDeclaration(export) if exported.is_some() => {
                return problem(export.span, "a flow has one `export default`");
            }
            Statement::ExportDefaultDeclaration(export) => {
                let flow =
                    export.declaration.as_expression().map(|it| scope.value(it, 0)).transpose()?;
                let is_flow =
                    |it: &Node| it.members().is_some_and(|all| all.iter().any(|it| it.key == FLOW));
                match flow.filter(is_flow) {
                    None => {
                        return problem(
                            export.declaration.span(),
                            "a flow exports `defineFlow({ … })`",
                        );
                    }
                    flow => exported = flow,
                }
            }
            other => {
                return problem(
                    other.span(),
                    "a flow has only imports, constants and one `export default`",
                );
            }
        }
    }
    exported.map_or_else(
        || problem(Span::default(), "a flow ends with `export default defineFlow({ … })`"),
        Ok,
    )
}

impl Scope {
    fn bind(&mut self, name: &BindingIdentifier, meaning: Meaning) -> Result<(), Problem> {
        match self.0.insert(name.name.to_string(), meaning) {
            Some(_) => problem(name.span, format!("`{}` is declared twice", name.name)),
            None => Ok(()),
        }
    }

    fn import(&mut self, import: &ImportDeclaration) -> Result<(), Problem> {
        let Some(module) = MODULES.iter().find(|module| import.source.value == module.name) else {
            let known = listed(MODULES.iter().map(|module| module.name));
            return problem(
                import.source.span,
                format!("a flow can import only from these: {known}"),
            );
        };
        let is_plain = import.phase.is_none() && import.with_clause.is_none();
        let named =
            "only named imports are accepted, as in `import { defineFlow } from \"@lexops/flow\"`";
        let Some(specifiers) = import.specifiers.as_ref().filter(|_| is_plain) else {
            return problem(import.span, named);
        };
        for specifier in specifiers {
            let ImportDeclarationSpecifier::ImportSpecifier(specifier) = specifier else {
                return problem(specifier.span(), named);
            };
            let name = specifier.imported.name();
            let is_type = import.import_kind.is_type() || specifier.import_kind.is_type();
            let meaning = match module.functions.iter().find(|function| name == **function) {
                Some(function) if !is_type => Meaning::Builder(function),
                Some(_) => Meaning::Type,
                None if module.types.contains(&name.as_str()) => Meaning::Type,
                None => {
                    let (module, known) = (module.name, listed(module.functions));
                    return problem(
                        specifier.imported.span(),
                        format!("{module} has no `{name}`; it has {known}"),
                    );
                }
            };
            self.bind(&specifier.local, meaning)?;
        }
        Ok(())
    }

    fn declare(&mut self, declaration: &VariableDeclaration) -> Result<(), Problem> {
        match &declaration.declarations[..] {
            [one]
                if declaration.kind.is_const()
                    && !declaration.declare
                    && one.type_annotation.is_none()
                    && let (BindingPattern::BindingIdentifier(name), Some(value)) =
                        (&one.id, &one.init) =>
            {
                self.bind(name, Meaning::Constant(self.value(value, 0)?))
            }
            _ => problem(
                declaration.span,
                "only `const name = value` is accepted, with one name and no type",
            ),
        }
    }

    fn value(&self, expression: &Expression, depth: usize) -> Result<Node, Problem> {
        let span = expression.span();
        // `as const` can be chained with no bracket.
        if depth > 2 * MAX_DEPTH {
            return problem(span, format!("this is nested more than {MAX_DEPTH} levels deep"));
        }
        match expression {
            Expression::NullLiteral(_) => Ok(Node::leaf(span, Value::Null)),
            Expression::BooleanLiteral(literal) => Ok(Node::leaf(span, literal.value)),
            Expression::StringLiteral(literal) if !literal.lone_surrogates => {
                Ok(Node::leaf(span, literal.value.as_str()))
            }
            Expression::TemplateLiteral(template)
                if let [only] = &template.quasis[..]
                    && let Some(text) = only.value.cooked.filter(|_| !only.lone_surrogates) =>
            {
                Ok(Node::leaf(span, text.as_str()))
            }
            Expression::NumericLiteral(number)
                if number.value.fract() == 0.0 && number.value <= LARGEST_INTEGER =>
            {
                Ok(Node::leaf(span, number.value as u64))
            }
            Expression::ArrayExpression(array) => {
                let items =
                    array.elements.iter().map(|it| self.item(it.as_expression(), it.span(), depth));
                Node::array(span, items.collect::<Result<_, _>>()?)
            }
            Expression::ObjectExpression(object) => self.object(object, depth),
            Expression::CallExpression(call) => self.call(call, depth),
            Expression::ParenthesizedExpression(inner) => self.value(&inner.expression, depth + 1),
            Expression::TSAsExpression(cast) if cast.type_annotation.is_const_type_reference() => {
                self.value(&cast.expression, depth + 1)
            }
            Expression::Identifier(name) => match self.0.get(name.name.as_str()) {
                Some(Meaning::Constant(node)) => Ok(node.clone()),
                Some(Meaning::Builder(_)) => {
                    problem(span, format!("`{}` can only be called", name.name))
                }
                _ => problem(
                    span,
                    format!("`{}` is not a constant that is declared above", name.name),
                ),
            },
            other => problem(
                span,
                format!("{} is not accepted: a flow is data, and nothing in it runs", kind(other)),
            ),
        }
    }

    fn item(
        &self,
        expression: Option<&Expression>,
        span: Span,
        depth: usize,
    ) -> Result<Node, Problem> {
        match expression {
            Some(expression) => self.value(expression, depth + 1),
            None => problem(span, "a spread or a hole is not accepted; write each item out"),
        }
    }

    fn object(&self, object: &ObjectExpression, depth: usize) -> Result<Node, Problem> {
        let (mut members, mut seen) = (Vec::new(), HashSet::new());
        for property in &object.properties {
            let property = match property {
                ObjectPropertyKind::ObjectProperty(it)
                    if it.kind == PropertyKind::Init
                        && !(it.method || it.shorthand || it.computed) =>
                {
                    it
                }
                other => {
                    let message = "only `key: value` is accepted: no spread, shorthand, method or computed key";
                    return problem(other.span(), message);
                }
            };
            let key_span = property.key.span();
            let key = match &property.key {
                PropertyKey::StaticIdentifier(name) => name.name.to_string(),
                PropertyKey::StringLiteral(name) => name.value.to_string(),
                _ => return problem(key_span, "a key is a name or a string"),
            };
            if key.starts_with('$') || key.len() > LONGEST_KEY {
                return problem(key_span, format!("unknown field `{key:.80}`"));
            } else if members.len() == MOST_KEYS {
                return problem(key_span, format!("no part of a flow has over {MOST_KEYS} keys"));
            } else if !seen.insert(key.clone()) {
                return problem(key_span, format!("the key `{key}` is repeated"));
            }
            members.push(Member { key, key_span, value: self.value(&property.value, depth + 1)? });
        }
        Node::object(object.span, members)
    }

    fn call(&self, call: &CallExpression, depth: usize) -> Result<Node, Problem> {
        let meaning = match &call.callee {
            Expression::Identifier(name) if !call.optional && call.type_arguments.is_none() => {
                self.0.get(name.name.as_str())
            }
            _ => None,
        };
        let Some(Meaning::Builder(name)) = meaning else {
            return problem(
                call.callee.span(),
                "only a function that is imported above can be called, by its name",
            );
        };
        let arguments =
            call.arguments.iter().map(|it| self.item(it.as_expression(), it.span(), depth));
        builders::call(name, call.span, arguments.collect::<Result<_, _>>()?)
    }
}

fn kind(expression: &Expression) -> &'static str {
    use Expression as E;
    match expression {
        E::ArrowFunctionExpression(_) | E::FunctionExpression(_) | E::ClassExpression(_) => {
            "a function"
        }
        E::BinaryExpression(_)
        | E::UnaryExpression(_)
        | E::LogicalExpression(_)
        | E::ConditionalExpression(_) => "an operator",
        E::StaticMemberExpression(_) | E::ComputedMemberExpression(_) | E::ChainExpression(_) => {
            "member access"
        }
        E::ImportExpression(_) => "a dynamic import",
        E::NumericLiteral(_) | E::BigIntLiteral(_) => "a number that is not a plain integer",
        E::StringLiteral(_) | E::TemplateLiteral(_) => "half of a surrogate pair",
        E::TSAsExpression(_) | E::TSSatisfiesExpression(_) | E::TSTypeAssertion(_) => {
            "any type but `as const`"
        }
        _ => "this kind of expression",
    }
}
