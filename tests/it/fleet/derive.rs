//! Each outcome that deriving can have, and the determinism guard.

use serde_json::json;

use super::{RUN, example};
use crate::support::{Example, text};

impl Example {
    /// Gives the failure's message, after a night that changed no articles and queued nothing.
    #[track_caller]
    fn derive_fails(&self, line: &str, publishers: &str, outcome: &str, step: &str) -> String {
        let state = || (self.status_file("index-queue.json"), self.public_tags());
        let (before, head) = (state(), self.head("articles", "main"));
        self.night(line, &format!("{publishers} {outcome} blocked blocked"));
        assert_eq!((state(), self.head("articles", "main")), (before, head));
        assert_eq!(self.record("lex-ticket")["blocked_by"], json!(["lex-articles"]));
        let failure = &self.record("lex-articles")["failure"];
        assert_eq!(failure["step"], step);
        text(&failure["message"]).to_owned()
    }
}

const BOTH_NEW: &str = "ran_committed ran_committed";
const NEITHER_NEW: &str = "ran_no_change ran_no_change";

#[test]
fn incident_1_nothing_queues_after_a_failed_derive_and_l3_the_advance_is_not_forgotten() {
    let example = Example::published();
    example.wrap_hook("derive", r#""$@"; [ $publisher = alpha ]"#);

    example.derive_fails(RUN, BOTH_NEW, "failed", "derive");
    example.derive_fails(RUN, NEITHER_NEW, "failed", "derive");
    let forced = format!("{RUN} --force-index-publisher alpha");
    example.derive_fails(&forced, NEITHER_NEW, "failed", "derive");

    // Alpha's index is fresh, and its corpus does not move tonight.
    example.wrap_hook("derive", r#""$@""#);
    example.night(RUN, "ran_no_change ran_no_change ran_committed ran_committed ran_published");
    assert_eq!(example.record("lex-ticket")["queued"]["alpha"], "its corpus has no ticket yet");
}

#[test]
fn a_catalog_that_fails_or_cannot_be_read() {
    let example = example();
    example.wrap_hook("catalog", "exit 1");
    example.derive_fails(RUN, BOTH_NEW, "failed", "catalog");
    example.wrap_hook("catalog", "echo '{' >$articles/catalog.json");
    assert!(example.derive_fails(RUN, NEITHER_NEW, "failed", "catalog").contains("catalog.json"));
}

#[test]
fn articles_that_cannot_be_cloned() {
    let example = example();
    example.sh("rm -r repos/articles.git");
    example.night(RUN, "ran_committed ran_committed failed_clone blocked blocked");
}

#[test]
fn a_generation_that_is_missing_of_another_version_or_unreadable() {
    let example = example();
    example.first_night();
    for damage in ["rm", "sed -i s,generation/3,generation/2,", "truncate -s 99"] {
        example.wrap_hook("catalog", &format!(r#""$@"; {damage} $articles/generation.json"#));
        let message = example.derive_fails(RUN, NEITHER_NEW, "failed_provenance", "provenance");
        assert!(message.contains("generation.json"), "{message}");
    }

    // Incident 2: a guard that has nothing to compare with does not pass.
    example.commit("articles", "main", "truncate -s 99 generation.json");
    example.wrap_hook("catalog", r#""$@""#);
    example.wrap_hook("derive", r#"[ $publisher = beta ] || rm $articles/generation.json; "$@""#);
    example.derive_fails(RUN, NEITHER_NEW, "failed_provenance", "provenance");
}

#[test]
fn incident_2_other_files_under_the_same_generation_are_refused() {
    let example = example();
    example.first_night();
    for (change, file) in [
        ("echo >>", "alpha/works/act-1/versions/2026-01-01/en.json"),
        ("rm ", "beta/works/act-2/versions/2026-01-01/en.json"),
        ("touch ", "beta/new"),
        ("echo >>", "catalog.json"),
    ] {
        example.wrap_hook("catalog", &format!(r#""$@"; {change}$articles/{file}"#));
        let message =
            example.derive_fails(RUN, NEITHER_NEW, "failed_nondeterminism", "determinism");
        assert!(message.starts_with(file), "{message}");
    }
}

#[test]
fn l6_neither_anothers_advance_nor_other_code_disarms_the_guard() {
    let example = example();
    example.first_night();
    example.wrap_hook("derive", r#""$@"; [ $publisher = beta ] || touch $articles/alpha/new"#);

    example.add_act("beta", 3);
    let beta_new = "ran_no_change ran_committed";
    let message = example.derive_fails(RUN, beta_new, "failed_nondeterminism", "determinism");
    assert!(message.contains("the corpus and deriver of alpha did not"), "{message}");

    example.commit("app", "main", "echo 1 >unrelated");
    example.derive_fails(RUN, NEITHER_NEW, "failed_nondeterminism", "determinism");

    example.commit("app", "main", "echo 1 >deriver/mended");
    example.night(RUN, "ran_no_change ran_no_change ran_committed ran_committed ran_published");
}

#[test]
fn a_rejected_push() {
    let example = example();
    example.git_hook("articles", "pre-receive", "exit 1");
    example.derive_fails(RUN, BOTH_NEW, "failed_push", "push");
}
