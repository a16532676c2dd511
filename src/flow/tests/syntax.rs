//! What a source may say, and how its errors are shown.

use expect_test::expect;

use super::{ESSAY, STOCK, edited, refusal};
use crate::flow::compile::in_memory;

#[track_caller]
pub(super) fn assert_invalid(source: &str, words: &str) {
    let (code, message) = refusal(in_memory(source));
    assert!(
        code == "FLOW_INVALID" && message.contains(words),
        "{words:?} is not in {code}: {message}"
    );
}

#[test]
fn every_accepted_form_gives_the_same_program() {
    let mut source = ESSAY.to_owned();
    for (from, to) in [
        (
            "import { defineFlow,",
            "import type { Flow } from '@lexops/flow'\nimport { type Entry, defineFlow as flow,",
        ),
        (
            "export default defineFlow(",
            "/* é */ const topic = [`topic`,] as const\nexport default flow(",
        ),
        (
            r#"target: "done", inputs: ["topic"]"#,
            r#""target": ("d\x6fne"), inputs: topic, delegation: null"#,
        ),
        ("max_bytes: 64", "max_bytes: 0x4_0, required: true"),
    ] {
        source = edited(&source, from, to);
    }
    assert_eq!(in_memory(&source).unwrap(), in_memory(ESSAY).unwrap());
}

#[test]
fn every_other_statement_is_refused() {
    for (statement, words) in [
        (r#"import { a } from "./local";"#, "can import only from"),
        (r#"import { a } from "node:child_process";"#, "can import only from"),
        (r#"import flow from "@lexops/flow";"#, "only named imports"),
        (r#"import * as flow from "@lexops/flow";"#, "only named imports"),
        (r#"import "@lexops/flow";"#, "only named imports"),
        (r#"import { all } from "@lexops/flow" with { type: "json" };"#, "only named imports"),
        (r#"import { shell } from "@lexops/flow";"#, "has no `shell`"),
        (r#"import { fact } from "@lexops/flow";"#, "declared twice"),
        (r#"import a = require("fs");"#, "only imports, constants"),
        (r#""use strict";"#, "no directives"),
        ("let a = 1;", "only `const name = value`"),
        ("var a = 1;", "only `const name = value`"),
        ("const a = 1, b = 2;", "only `const name = value`"),
        ("const { a } = {};", "only `const name = value`"),
        ("const a: number = 1;", "only `const name = value`"),
        ("function a() {}", "only imports, constants"),
        ("export const a = 1;", "only imports, constants"),
        ("type A = 1;", "only imports, constants"),
        ("if (true) {}", "only imports, constants"),
        ("export default {};", "exports `defineFlow"),
        (r#"export default { "$flow": true };"#, "unknown field"),
    ] {
        assert_invalid(&format!("{statement}\n{ESSAY}"), words);
    }
    assert_invalid(&format!("{ESSAY}export default notes;"), "default");
    assert_invalid("", "ends with `export default");
}

#[test]
fn every_other_expression_is_refused() {
    for (expression, words) in [
        (r#"import("fs")"#, "a dynamic import"),
        (r#"require("fs")"#, "only a function that is imported"),
        ("() => 1", "a function is not"),
        ("function () {}", "a function is not"),
        ("1 + 1", "an operator"),
        ("-1", "an operator"),
        ("true ? 1 : 2", "an operator"),
        ("notes.id", "member access"),
        (r#"notes["id"]"#, "member access"),
        (r#"fact?.("a")"#, "member access"),
        ("[...notes]", "a spread"),
        ("[, 1]", "a hole"),
        ("{ ...notes }", "no spread"),
        ("{ notes }", "shorthand"),
        (r#"{ ["a"]: 1 }"#, "computed key"),
        ("{ get a() { return 1 } }", "method"),
        (r#"{ a: 1, "a": 2 }"#, "`a` is repeated"),
        ("`a${1}`", "no substitution"),
        ("fact`a`", "this kind of expression"),
        ("new fact()", "this kind of expression"),
        ("/a/", "has no place here"),
        ("1.5", "not a plain integer"),
        ("9007199254740993", "not a plain integer"),
        (r#""\ud800""#, "surrogate"),
        ("1 as number", "any type but"),
        ("later", "not a constant that is declared above"),
        ("fact", "can only be called"),
        ("not()", "takes one predicate"),
        ("facet(1)", "takes one object"),
        ("{ a_key_that_is_longer_than_any_field: 1 }", "unknown field"),
        ("{a:1,b:1,c:1,d:1,e:1,f:1,g:1,h:1,i:1,j:1,k:1,l:1,m:1,n:1,o:1,p:1,q:1}", "over 16 keys"),
    ] {
        let declared = format!("const odd = {expression};\nconst later = 1;\nexport default");
        assert_invalid(&edited(ESSAY, "export default", &declared), words);
    }
}

#[test]
fn an_error_shows_its_line_with_a_marker() {
    let shown = |from, to| refusal(in_memory(&edited(STOCK, from, to))).1;
    let all = [
        shown("priority: 40", "priority: 4 * 10"),
        shown("priority: 40", "priorty: 40"),
        shown(r#"["current"]"#, r#"["é", "curent"]"#),
        shown("work: [build],", "work: [build]"),
    ];
    expect![[r#"
        a.flow.ts:34:55: an operator is not accepted: a flow is data, and nothing in it runs
          34 |     trustedTransition({ id: "pointer.swap", priority: 4 * 10 }),
             |                                                       ^^^^^^
        a.flow.ts:34:45: unknown field `priorty`, expected one of `id`, `operator`, `guard`, `target`, `priority`, `requires`, `work`, `description`
          34 |     trustedTransition({ id: "pointer.swap", priorty: 40 }),
             |                                             ^^^^^^^
        a.flow.ts:37:53: `pointer` is never `é`; it is one of: behind, current
          37 |   targets: [marked("released", all(fact("pointer", ["é", "curent"]), fact("staging", ["empty"])))],
             |                                                     ^^^
        a.flow.ts:30:3: Expected `,` or `}` but found `Identifier`
          30 |   transitions: [
             |   ^^^^^^^^^^^"#]].assert_eq(&all.join("\n"));
}

#[test]
fn nesting_of_any_kind_is_refused_before_the_parser_can_overflow() {
    let constant = |value: String| format!("const deep = {value};\n{ESSAY}");
    in_memory(&constant("[".repeat(64) + &"]".repeat(64))).unwrap();
    assert_invalid(&constant("[".repeat(65) + &"]".repeat(65)), "more than 64 levels");
    for opener in [
        "[",
        "(",
        "{a:",
        "not(",
        "!",
        "-",
        "new ",
        "a=",
        "a=>",
        "typeof ",
        "a?a:",
        "<a>",
        "a<",
        "a.",
        "`${",
        "await ",
        "class extends ",
        "1 as ",
        "a,a=>",
        "@",
        "if(a);else ",
        "a:",
        "do ",
        "for(;;)",
        "if(a)",
        "a()",
        "while(a)",
        "y=y=y as const=",
        "<!-- /*\n[",
        "\n--> /*\n[",
    ] {
        assert_invalid(&constant(opener.repeat(60_000) + "1"), "");
        assert_invalid(&(opener.repeat(60_000) + "1"), "");
    }

    let chain = |link: fn(usize) -> String| {
        format!("const c0 = 1;\n{}{ESSAY}", String::from_iter((0..99).map(link)))
    };
    assert_invalid(&chain(|n| format!("const c{} = [c{n}];\n", n + 1)), "more than 64 levels");
    assert_invalid(&chain(|n| format!("const c{} = [c{n}, c{n}];\n", n + 1)), "over 16 MiB");
}
