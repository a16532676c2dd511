//! Programs that are invalid, and the changes that a fingerprint does and does not see.

use super::{ESSAY, Repo, SOURCE, STOCK, edited, refusal, syntax::assert_invalid};
use crate::flow::compile::in_memory;

#[test]
fn a_program_that_contradicts_itself_is_invalid() {
    let sign = r#"id: "sign", authority"#;
    for (from, to, words) in [
        (r#"version: "1""#, r#"version: "1", colour: "red""#, "unknown field `colour`"),
        (r#"id: "essay""#, r#"id: "Essay""#, "is not an id"),
        (r#"id: "seen""#, r#"id: "stage""#, "`stage` is declared twice"),
        (sign, r#"id: "draft", authority"#, "`draft` is declared twice"),
        (
            r#"["drafted", "signed"]"#,
            r#"["drafted", "signed", "signed"]"#,
            "`signed` is declared twice",
        ),
        ("priority: 2", "priority: 1", "`1` is declared twice"),
        ("priority: 2", "priority: 0", "at least 1"),
        (r#"operator: "sign""#, r#"operator: "seal""#, "the operator `seal` is not declared"),
        (r#"subject: "stage""#, r#"subject: "mood""#, "the facet `mood` is not declared"),
        (r#"not(fact("stage"))"#, r#"fact("mood")"#, "the facet `mood` is not declared"),
        (r#"not(fact("stage"))"#, r#"fact("seen", ["yes"])"#, "`seen` is never `yes`"),
        (r#"not(fact("stage"))"#, "{ all: [] }", "needs a predicate"),
        (r#"not(fact("stage"))"#, "{ true: false }", "never holds"),
        (r#"not(fact("stage"))"#, "{ true: true, any: [] }", "a single key"),
        (r#"value: "signed""#, r#"value: "sealed""#, "`stage` is never `sealed`"),
        (r#"kind: "boolean""#, r#"kind: "number""#, "unknown variant `number`"),
        (r#"kind: "boolean""#, r#"kind: "enum""#, "needs `values`"),
        (r#"target: "done""#, r#"target: "finished""#, "the target `finished` is not declared"),
        (r#"work: "notes""#, r#"work: "chores""#, "the work `chores` is not declared"),
        (r#", work: "notes""#, "", "no transition uses the work"),
        (sign, r#"id: "sign", effects: ["mail"], authority"#, "the effect `mail` is not declared"),
        (
            sign,
            r#"id: "sign", capabilities: ["mail"], authority"#,
            "the capability `mail` is not declared",
        ),
        (sign, r#"id: "sign", verifier: "mail", authority"#, "the verifier `mail` is not declared"),
        (
            sign,
            r#"id: "sign", recovery: "undo", authority"#,
            "the transition `undo` is not declared",
        ),
        (r#"any_of: ["human"]"#, r#"any_of: ["root"]"#, "the authority `root` is not declared"),
        (r#"target: "done", inputs: ["topic"]"#, r#"target: "done""#, "needs the input `topic`"),
        (
            r#"target: "done""#,
            r#"target: "done", requires: { authorities: ["autonomy"] }"#,
            "only `human`",
        ),
        (
            r#"target: "done""#,
            r#"target: "done", delegation: { authorities: ["human"] }"#,
            "only `autonomy`",
        ),
        (r#", human_identity: "release-owner""#, "", "needs `human_identity`"),
        ("max_bytes: 64", "max_bytes: 16777217", "from 1 to 16777216"),
        ("required: false", r#"schema: "facts.json""#, "only `application/json`"),
        (r#""prose.md""#, r#""../prose.md""#, "../prose.md"),
        (r#""prose.md""#, r#""/etc/passwd""#, "/etc/passwd"),
        (r#""notes.md""#, r#""../notes.md""#, "../notes.md"),
    ] {
        assert_invalid(&edited(ESSAY, from, to), words);
    }
    let declared = edited(ESSAY, "declarations: {", r#"declarations: { effects: ["mail"],"#);
    assert_invalid(
        &edited(&declared, sign, r#"id: "sign", effects: ["mail"], authority"#),
        "needs a `recovery`",
    );
}

#[test]
fn nothing_trusted_can_be_overridden_aliased_or_shadowed() {
    let (parts, swap) =
        ("work: [build],", r#"trustedTransition({ id: "pointer.swap", priority: 40 })"#);
    let with = |more: &str| format!("{parts} {more}");
    let operator = |fields: &str| with(&format!("operators: [{{ {fields} }}],"));
    let own = |fields: &str| format!(r#"{{ {fields}, priority: 40, target: fact("pointer") }}"#);
    for (from, to, words) in [
        (
            parts,
            operator(r#"id: "release.publish", state_effect: { assignments: [] }"#),
            "cannot be declared",
        ),
        (
            parts,
            operator(r#"id: "quick", state_effect: { native: "release.publish" }"#),
            "only a trusted operator is native",
        ),
        (
            parts,
            operator(
                r#"id: "quick", state_effect: { assignments: [{ facet: "release", value: "verified" }] }"#,
            ),
            "cannot be assigned",
        ),
        (
            parts,
            operator(
                r#"id: "quick", effects: ["blob.pointer"], recovery: "pointer.swap", state_effect: { assignments: [] }"#,
            ),
            "a trusted effect",
        ),
        (parts, with(r#"declarations: { effects: ["github.publish"] },"#), "a trusted effect"),
        (parts, with(r#"facets: [{ id: "release", kind: "string" }],"#), "a trusted facet"),
        (swap, own(r#"id: "pointer.swap", operator: "pointer.swap""#), "use `trustedTransition`"),
        (
            swap,
            own(r#"id: "quick", operator: "release.publish""#),
            "used only by `trustedTransition`",
        ),
        (swap, format!("{swap}, {}", swap.replace("40", "41")), "declared twice"),
        (
            "priority: 40",
            r#"priority: 40, target: fact("ticket")"#.to_owned(),
            "target of a trusted transition is fixed",
        ),
        (
            "priority: 40",
            r#"priority: 40, operator: "ticket.admit""#.to_owned(),
            "operator of a trusted transition is fixed",
        ),
        (
            "priority: 40",
            r#"priority: 40, authority: { any_of: [] }"#.to_owned(),
            "unknown field `authority`",
        ),
        (
            "priority: 40",
            r#"priority: 40, requires: { any_of: ["autonomy"] }"#.to_owned(),
            "unknown field `any_of`",
        ),
        ("pointer.swap", "pointer.force".to_owned(), "there is no trusted `pointer.force`"),
        (
            r#", work: "build-index""#,
            String::new(),
            "needs work with a required JSON output `build`",
        ),
        (
            "required: true",
            "required: false".to_owned(),
            "needs work with a required JSON output `build`",
        ),
        (
            r#"trustedDelegation("autonomy")"#,
            r#"trustedDelegation("external-provider")"#.to_owned(),
            "only `autonomy`",
        ),
    ] {
        assert_invalid(&edited(STOCK, from, &to), words);
    }
    let without = STOCK.replace(r#"["publisher", "queue_commit"]"#, r#"["publisher"]"#);
    assert_invalid(&without, "needs the input `queue_commit`");
}

#[test]
fn an_asset_is_a_small_text_file_that_no_link_leads_to() {
    let repo = Repo::uncompiled(ESSAY);
    let refused = |words: &str| {
        let (code, message) = refusal(repo.flows.compile(None));
        assert!(
            code == "FLOW_INVALID" && message.contains(words) && message.contains("^^"),
            "{message}"
        );
    };
    repo.write("facts.json", r#"{ "$ref": "http://127.0.0.1:9/schema.json" }"#);
    refused("not a self-contained JSON Schema");
    repo.write("notes.md", "a".repeat((256 << 10) + 1));
    refused("larger than the limit");
    repo.write("notes.md", b"caf\xE9");
    refused("UTF-8");
    fs_err::remove_file(repo.path("notes.md")).unwrap();
    refused("notes.md is missing");
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink("deps.lock", repo.path("notes.md")).unwrap();
        refused("through a link");
    }
    repo.write(SOURCE, format!("{ESSAY}{}", " ".repeat(1 << 20)));
    assert!(refusal(repo.flows.compile(None)).1.contains("larger than the limit"));
}

#[test]
fn the_fingerprint_covers_what_a_run_does_and_nothing_else() {
    let fingerprint =
        |from: &str, to: &str| in_memory(&edited(STOCK, from, to)).unwrap().fingerprint();
    let stock = fingerprint("", "");
    let [admit, stage] =
        [r#""ticket.admit", priority: 10"#, r#""index.stage", priority: 20, work: "build-index""#];
    let between = " }),\n    trustedTransition({ id: ";
    let [current, empty] = [r#"fact("pointer", ["current"])"#, r#"fact("staging", ["empty"])"#];
    for (from, to) in [
        (&format!("{admit}{between}{stage}")[..], &format!("{stage}{between}{admit}")[..]),
        (&format!("{current}, {empty}"), &format!("{empty},\n{current}")),
        (r#""publisher", "queue_commit""#, r#""queue_commit", "publisher""#),
        ("const build", "// More.\nconst   build"),
        ("Build, stage", "Make, stage"),
        ("priority: 40", r#"description: "Last.", priority: 40"#),
        ("explain_on_suspend: true", "explain_on_suspend: false"),
        ("required: true,", ""),
    ] {
        assert_eq!(fingerprint(from, to), stock, "{to}");
    }
    for (from, to) in [
        ("priority: 40", r#"priority: 40, guard: fact("ticket")"#),
        ("priority: 40", "priority: 41"),
        ("priority: 40", r#"priority: 40, requires: { authorities: ["human"] }"#),
        (super::ACTIVATION, ""),
        (super::DELEGATION, ""),
        ("4096", "4097"),
    ] {
        assert_ne!(fingerprint(from, to), stock, "{to}");
    }

    let repo = Repo::new(STOCK);
    let mut seen = vec![repo.compile()];
    fs_err::rename(repo.path(SOURCE), repo.path(".lexops/flows/other.flow.ts")).unwrap();
    repo.write(".lexops/flows/other.flow.ts", format!("\u{FEFF}{}", STOCK.replace('\n', "\r\n")));
    assert_eq!(repo.compile(), seen[0]);
    for asset in ["build-index.md", "build.schema.json"] {
        repo.write(format!(".lexops/flows/{asset}"), "true");
        assert!(!seen.contains(&repo.compile()));
        seen.push(repo.compile());
    }
}
