//! The names that a flow can import, and the data that a call to each stands for.

use oxc_span::Span;

use super::{Node, Problem, node::Member, problem};

pub(super) struct Module {
    pub(super) name: &'static str,
    pub(super) functions: &'static [&'static str],
    pub(super) types: &'static [&'static str],
}

/// As `manifests/flows/lexops.d.ts` declares them.
pub(super) const MODULES: [Module; 2] = [
    Module {
        name: "@lexops/flow",
        functions: &[
            "all",
            "always",
            "any",
            "defineFlow",
            "entry",
            "evidence",
            "facet",
            "fact",
            "foregroundWork",
            "marked",
            "not",
            "operator",
            "transition",
        ],
        types: &[
            "Delegation",
            "Entry",
            "Evidence",
            "Facet",
            "Flow",
            "Operator",
            "Output",
            "Predicate",
            "Requires",
            "Target",
            "Transition",
            "Work",
        ],
    },
    Module {
        name: "@lexops/release",
        functions: &["trustedDelegation", "trustedTransition"],
        types: &["TrustedOperator", "TrustedTransition"],
    },
];

/// Marks what `defineFlow` made. No source may write a key that starts with `$`.
pub(super) const FLOW: &str = "$flow";

pub(super) fn call(name: &str, span: Span, arguments: Vec<Node>) -> Result<Node, Problem> {
    let member = |key: &str, value: &Node| Member {
        key: key.to_owned(),
        key_span: span,
        value: value.clone(),
    };
    let object = |members| Node::object(span, members);
    let yes = Node::leaf(span, true);
    match (name, &arguments[..]) {
        ("always", []) => object(vec![member("true", &yes)]),
        ("all" | "any", [_, ..]) => {
            object(vec![member(name, &Node::array(span, arguments.clone())?)])
        }
        ("not", [inner]) => object(vec![member("not", inner)]),
        ("fact", [facet, values @ ..]) if values.len() < 2 => {
            let values = values.iter().map(|values| member("values", values));
            object(vec![member(
                "fact",
                &object([member("facet", facet)].into_iter().chain(values).collect())?,
            )])
        }
        ("marked", [id, predicate]) => {
            object(vec![member("id", id), member("predicate", predicate)])
        }
        ("trustedDelegation", [authority]) => {
            object(vec![member("authorities", &Node::array(span, vec![authority.clone()])?)])
        }
        ("always", _) => problem(span, "`always` takes nothing"),
        ("all" | "any", _) => problem(span, format!("`{name}` takes one predicate or more")),
        ("not", _) => problem(span, "`not` takes one predicate"),
        ("fact", _) => problem(span, "`fact` takes a facet and a list of values"),
        ("marked", _) => problem(span, "`marked` takes an id and a predicate"),
        ("trustedDelegation", _) => problem(span, "`trustedDelegation` takes \"autonomy\""),
        (_, [fields]) if let Some(members) = fields.members() => {
            let mark = match name {
                "defineFlow" => Some(member(FLOW, &yes)),
                "trustedTransition" => Some(member("$trusted", &yes)),
                _ => None,
            };
            object(members.iter().cloned().chain(mark).collect())
        }
        _ => problem(span, format!("`{name}` takes one object")),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_type_declarations_export_the_same_names() {
        let declared = include_str!("../../../manifests/flows/lexops.d.ts");
        let exports = declared.lines().filter_map(|line| line.trim().strip_prefix("export "));
        let mut names = Vec::from_iter(exports.filter_map(|it| it.split([' ', '(']).nth(1)));
        let mut known = super::MODULES.map(|it| [it.functions, it.types].concat()).concat();
        names.sort_unstable();
        known.sort_unstable();
        assert_eq!(names, known);
    }
}
