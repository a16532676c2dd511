//! What compiling writes, and how drift is found.

use serde_json::{Value, json};

use super::{ARTIFACT, ESSAY, Repo, SOURCE, STOCK, edited, refusal};
use crate::{
    documents::{Sha256, json::pretty},
    flow::{Program, fingerprint},
};

const SKILL: &str = ".claude/skills/lexops-index-release-run/SKILL.md";
const INPUTS: [&str; 4] =
    [SOURCE, "deps.lock", ".lexops/flows/build-index.md", ".lexops/flows/build.schema.json"];

#[track_caller]
fn assert_drifted(repo: &Repo, what: &str) {
    let codes = [refusal(repo.flows.check(None)).0.to_owned(), repo.next(), repo.drive()];
    assert_eq!(
        (codes, repo.performed()),
        (["FLOW_DRIFT"; 3].map(String::from), String::new()),
        "{what}"
    );
}

#[test]
fn the_same_source_gives_the_same_bytes_anywhere_under_its_program_id() {
    let [first, second] = [STOCK, STOCK].map(Repo::new);
    assert_eq!(
        [first.read(ARTIFACT), first.read(SKILL)],
        [second.read(ARTIFACT), second.read(SKILL)]
    );
    assert_eq!(first.flows.compile(None).unwrap().1, [""; 0]);
    assert!(Repo::new(ESSAY).path(".lexops/flows/essay.flow.ir.json").exists());

    let artifact: Value = serde_json::from_str(&first.read(ARTIFACT)).unwrap();
    let schema = serde_json::from_str(include_str!("../../../schemas/flow.schema.json")).unwrap();
    jsonschema::validate(&schema, &artifact["program"]).unwrap();
}

#[test]
fn a_change_to_any_file_or_binding_is_drift() {
    let repo = Repo::built(STOCK);
    repo.performed();
    for path in INPUTS.into_iter().chain([ARTIFACT, SKILL, &SKILL.replace(".claude", ".agents")]) {
        let genuine = repo.read(path);
        repo.write(path, format!("{genuine} "));
        assert_drifted(&repo, path);
        fs_err::remove_file(repo.path(path)).unwrap();
        assert_eq!(repo.drive(), "FLOW_DRIFT", "{path}");
        repo.write(path, genuine);
    }

    let genuine: Value = serde_json::from_str(&repo.read(ARTIFACT)).unwrap();
    let other = json!(Sha256::of(b"other"));
    for (pointer, value) in [
        ("/compiler_version", &json!(0)),
        ("/program_fingerprint", &other),
        ("/program_sha256", &other),
        ("/source/sha256", &other),
        ("/source/path", &json!("gone.flow.ts")),
        ("/lock", &Value::Null),
        ("/assets/0/sha256", &other),
        ("/projections/0/sha256", &other),
        ("/bindings/@lexops~1release#pointer.swap", &other),
        ("/program/operators/0/binding/fingerprint", &other),
        ("/program/work/0/instructions/sha256", &other),
        ("/program/transitions/2/requires/authorities", &json!([])),
        ("/program/program/description", &json!("Other.")),
    ] {
        let mut artifact = genuine.clone();
        *artifact.pointer_mut(pointer).unwrap() = value.clone();
        repo.write(ARTIFACT, pretty(&artifact));
        assert_drifted(&repo, pointer);
    }
    repo.write(ARTIFACT, pretty(&genuine));
    assert_eq!(repo.next(), "index.stage");
}

#[test]
fn an_artifact_with_mended_digests_still_cannot_loosen_an_operator() {
    let repo = Repo::new(STOCK);
    let genuine: Value = serde_json::from_str(&repo.read(ARTIFACT)).unwrap();
    for (pointer, value) in [
        ("/operators/2/authority/any_of", json!([])),
        (
            "/operators/2/state_effect",
            json!({ "assignments": [{ "facet": "release", "value": "verified" }] }),
        ),
        ("/transitions/1/guard", json!({ "true": true })),
        ("/transitions/2/target", json!({ "true": true })),
    ] {
        let mut artifact = genuine.clone();
        *artifact["program"].pointer_mut(pointer).unwrap() = value;
        let program: Program = serde_json::from_value(artifact["program"].clone()).unwrap();
        artifact["program_fingerprint"] = json!(program.fingerprint());
        artifact["program_sha256"] = json!(fingerprint(&program));
        repo.write(ARTIFACT, pretty(&artifact));
        assert!(refusal(repo.open()).1.contains("is not a valid artifact"), "{pointer}");
    }
}

#[test]
fn an_input_that_changes_during_a_compilation_means_that_nothing_is_written() {
    for path in INPUTS.into_iter().chain(["lexops.toml"]) {
        let repo = Repo::uncompiled(STOCK);
        let plan = repo.flows.plan(None).unwrap();
        repo.write(path, repo.read(path) + " ");
        let before = repo.files();
        let (code, message) = refusal(plan.write_projections());
        assert!(code == "FLOW_COMPILE_INPUT_CHANGED" && message.contains(path), "{message}");
        assert_eq!(repo.files(), before);
    }
}

#[test]
fn what_is_obsolete_goes_and_what_is_foreign_stays() {
    let repo = Repo::new(STOCK);
    assert!(
        repo.read(SKILL).contains("Never approve for a person")
            && repo.read(SKILL).contains("flow explain")
    );
    let (beside, renamed) = (SKILL.replace("SKILL", "notes"), SKILL.replace("-run", "-ship"));
    repo.write(&beside, "mine");
    repo.write(&renamed, "mine");
    repo.edit(SOURCE, r#"id: "run""#, r#"id: "ship""#);
    repo.edit(SOURCE, "explain_on_suspend: true", "");
    let before = repo.files();
    assert_eq!((refusal(repo.flows.compile(None)).0, repo.files()), ("FLOW_FILE_FOREIGN", before));

    fs_err::remove_file(repo.path(&renamed)).unwrap();
    repo.compile();
    assert!(
        !repo.path(SKILL).exists()
            && !repo.path(".agents/skills/lexops-index-release-run").exists()
    );
    assert!(repo.read(&beside) == "mine" && !repo.read(&renamed).contains("flow explain"));

    // A doctored artifact cannot have another file deleted.
    repo.edit(ARTIFACT, &renamed, "notes.md");
    repo.write(SOURCE, ESSAY);
    repo.compile();
    assert!(!repo.path(ARTIFACT).exists() && repo.path("notes.md").exists());
}

#[test]
fn names_that_would_collide_are_refused() {
    let two =
        r#"entries: [entry({ id: "a.b", target: "done", inputs: ["topic"] }), entry({ id: "a-b""#;
    let repo = Repo::uncompiled(&edited(ESSAY, r#"entries: [entry({ id: "write""#, two));
    assert!(refusal(repo.flows.compile(None)).1.contains("the name of another entry's"));
    repo.write(SOURCE, ESSAY);
    repo.write(".lexops/flows/copy.flow.ts", ESSAY);
    assert!(refusal(repo.flows.compile(None)).1.contains("both declare the flow `essay`"));
}

#[test]
fn compilations_at_once_take_turns() {
    let repo = Repo::uncompiled(STOCK);
    let flows = &repo.flows;
    let mut written = std::thread::scope(|scope| {
        [(); 4]
            .map(|()| scope.spawn(|| flows.compile(None).unwrap().1.len()))
            .map(|it| it.join().unwrap())
    });
    written.sort();
    assert_eq!(written, [0, 0, 0, 3]);
}

#[test]
fn a_crash_before_the_last_rename_leaves_the_old_artifact() {
    let repo = Repo::new(STOCK);
    let old = repo.read(ARTIFACT);
    repo.edit(SOURCE, r#"id: "run""#, r#"id: "ship""#);
    assert_eq!(repo.flows.plan(None).unwrap().write_projections().unwrap().len(), 4);
    assert_eq!(repo.read(ARTIFACT), old);
    assert_drifted(&repo, "half a compilation");
    repo.compile();
    repo.flows.check(None).unwrap();
}
