//! The moves of foreground work, its checks, and what a result is bound to.

use serde_json::{Value, json};

use super::{ESSAY, Repo, SOURCE, STOCK, edited, refusal};
use crate::{
    documents::Sha256,
    error::Result,
    flow::{Verb, WorkStatus, WorkView},
};

const FACTS: &str = r#"{ "count": 1 }"#;

fn requested() -> Repo {
    let repo = Repo::new(ESSAY);
    assert_eq!(repo.drive(), "WORK_REQUIRED");
    repo
}

fn question(view: WorkView) -> String {
    match view.record.status {
        WorkStatus::InputRequired { question_id, .. } => question_id,
        _ => "none".to_owned(),
    }
}

/// Gives the question's id.
pub(super) fn ask(repo: &Repo) -> String {
    question(repo.work(Verb::InputRequired { prompt: "Which?".to_owned() }).unwrap())
}

pub(super) fn answer(repo: &Repo, question_id: &str, text: &str) -> Result<WorkView> {
    repo.write("answer.json", text);
    repo.work(Verb::Answer { question_id: question_id.to_owned(), file: repo.path("answer.json") })
}

#[test]
fn each_move_holds_and_every_other_is_refused() {
    let make = |repo: &Repo, verb| match verb {
        "ask" => repo.work(Verb::InputRequired { prompt: "Which?".to_owned() }),
        "answer" => answer(repo, &question(repo.work(Verb::Show)?), "1"),
        "complete" => repo.do_work(FACTS),
        "block" => repo.work(Verb::Block { reason: "No.".to_owned() }),
        _ => repo.work(Verb::Show),
    };
    for (first, code, expected) in [
        ("show", "WORK_REQUIRED", "requested input-required - completed blocked"),
        ("ask", "WORK_INPUT_REQUIRED", "input-required - requested - blocked"),
        ("block", "WORK_BLOCKED", "blocked input-required - - -"),
        ("complete", "draft", "completed - - - -"),
    ] {
        let after = ["show", "ask", "answer", "complete", "block"].map(|verb| {
            let repo = requested();
            make(&repo, first).unwrap();
            assert_eq!(repo.next(), code);
            let before = repo.state();
            let after = make(&repo, verb).map_or("-", |view| view.record.status.name());
            assert!(
                repo.state().revision == before.revision
                    && (after != "-" || repo.state() == before)
            );
            after
        });
        assert_eq!(after.join(" "), expected);
    }
    assert_eq!(refusal(Repo::new(ESSAY).work(Verb::Complete)).0, "WORK_NOT_REQUESTED");
}

#[test]
fn only_the_open_question_takes_an_answer_and_the_result_covers_it() {
    let repo = requested();
    let first = ask(&repo);
    answer(&repo, &first, "\u{FEFF}[1]\r\n").unwrap();
    let second = ask(&repo);
    assert_eq!(refusal(answer(&repo, &first, "2")).0, "MISMATCH");
    for bad in ["yes".to_owned(), format!("\"{}\"", "a".repeat(1 << 20))] {
        assert!(refusal(answer(&repo, &second, &bad)).1.contains("answer.json"));
    }
    let open = fs_err::read(repo.state_file()).unwrap();
    let results = ["2", "3"].map(|text| {
        repo.write(repo.state_file(), &open);
        assert_eq!(answer(&repo, &second, text).unwrap().answers[0], json!([1]));
        repo.do_work(FACTS).unwrap().record.result()
    });
    assert_ne!(results[0], results[1]);
}

#[test]
fn each_bad_output_is_refused_and_the_work_stays_requested() {
    let repo = requested();
    let WorkView { staging_root: root, outputs, .. } = repo.work(Verb::Show).unwrap();
    let (facts, prose) = (&outputs[0].file, &outputs[1].file);
    let refused = |words: &str| {
        let (code, message) = refusal(repo.work(Verb::Complete));
        assert!(code == "WORK_OUTPUT_INVALID" && message.contains(words), "{code}: {message}");
        assert_eq!(repo.next(), "WORK_REQUIRED");
    };
    refused("out/facts.json is missing");
    for (bytes, words) in [
        (format!("{FACTS:65}").as_bytes(), "larger than the limit"),
        (b"\xFF\xFE{\0}\0", "not UTF-8"),
        (b"{", "facts.json"),
        (br#"{ "count": 1, "count": 2 }"#, "count"),
        (b"{}", "does not meet facts.json"),
    ] {
        repo.write(facts, bytes);
        refused(words);
    }
    repo.write(facts, format!("{FACTS:64}"));
    fs_err::create_dir(prose).unwrap();
    refused("prose.md");
    fs_err::remove_dir(prose).unwrap();
    #[cfg(unix)]
    for path in [facts, &root.join("out"), &root] {
        fs_err::rename(path, repo.path("moved")).unwrap();
        std::os::unix::fs::symlink(repo.path("moved"), path).unwrap();
        refused("facts.json");
        fs_err::remove_file(path).unwrap();
        fs_err::rename(repo.path("moved"), path).unwrap();
    }
    repo.write(root.join("undeclared"), b"\xFF");
    let status = repo.work(Verb::Complete).unwrap().record.status;
    assert!(matches!(status, WorkStatus::Completed { sealed, .. } if sealed.len() == 1));
}

#[test]
fn an_operator_gets_the_sealed_bytes_whatever_the_file_holds_by_then() {
    let (repo, sealed) = (Repo::built(STOCK), Sha256::of(b"{}").to_string());
    repo.write(&repo.work(Verb::Show).unwrap().outputs[0].file, "[]");
    let copy = repo.state_file().with_file_name("sealed").join(&sealed);
    repo.write(&copy, "[]");
    assert_eq!([repo.drive(), repo.performed()], ["MISMATCH", "ticket.admit"]);
    repo.write(&copy, "{}");
    repo.drive();
    assert_eq!(repo.state().digests["build"], sealed);
}

#[test]
fn a_result_that_was_made_for_anything_else_has_no_effect() {
    let stored = |repo: &Repo| -> Value {
        serde_json::from_slice(&fs_err::read(repo.state_file()).unwrap()).unwrap()
    };
    let begin = |repo: &Repo| {
        repo.request().iter().for_each(|_| repo.approve());
        assert_eq!(repo.drive(), "WORK_REQUIRED");
    };
    type Change = fn(&mut Repo);
    let differences: [(&str, Change); 5] = [
        ("run", |repo| repo.input.set("second")),
        ("program", |repo| repo.write(SOURCE, edited(STOCK, "priority: 40", "priority: 41"))),
        ("revision", |repo| _ = repo.outside.facets.borrow_mut().insert("pointer", "current")),
        ("repository", |repo| repo.flows.repository = "fork/ops".to_owned()),
        ("worktree", |repo| *repo = Repo::new(STOCK)),
    ];
    for (what, differ) in differences {
        let source =
            edited(STOCK, r#"fact("pointer", ["current"])"#, r#"fact("release", ["verified"])"#);
        let mut repo = Repo::built(&source);
        let (work, root) =
            (stored(&repo)["work"].take(), repo.work(Verb::Show).unwrap().staging_root);
        differ(&mut repo);
        repo.compile();
        begin(&repo);
        assert_ne!(repo.work(Verb::Show).unwrap().staging_root, root, "{what}");

        let mut state = stored(&repo);
        state["work"] = work;
        repo.write(repo.state_file(), state.to_string());
        repo.performed();
        assert_eq!([repo.drive(), repo.performed()], ["WORK_REQUIRED", ""], "{what}");
    }

    let repo = Repo::new(&edited(ESSAY, "priority: 2", r#"priority: 2, work: "notes""#));
    begin(&repo);
    repo.do_work(FACTS).unwrap();
    let mut state = stored(&repo);
    state["work"]["transition"] = "sign".into();
    repo.write(repo.state_file(), state.to_string());
    assert_eq!((&repo.drive()[..], repo.state().receipts.len()), ("WORK_REQUIRED", 0));
}
