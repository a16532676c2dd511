//! What a hook is given, and what becomes of its output.

use std::io::{BufRead, BufReader};

use crate::support::{Example, PUBLISH};

#[test]
fn a_hook_sees_what_windows_needs_and_nothing_else() {
    let mut example = Example::staged();
    let needed = ["APPDATA", "LOCALAPPDATA", "ProgramFiles(x86)", "TEMP", "TMP", "USERPROFILE"];
    let folder = example.path("..");
    for name in needed.iter().chain(&["OTHER"]) {
        example.set(name, folder.display());
    }
    example.configure("index.hooks.smoke.command", r#"["env"]"#);
    let log = example.run(PUBLISH).exits(0).stderr;
    let names =
        log.lines().filter_map(|line| line.split_once("smoke of alpha | ")?.1.split_once('='));
    let mut names = Vec::from_iter(names.map(|(name, _)| name).filter(|&name| name != "PATH"));
    names.sort();
    assert_eq!(names, needed);
}

#[test]
fn output_reaches_the_log_redacted_while_the_hook_runs() {
    let mut example = Example::staged();
    example.set("API_KEY", "a-granted-secret");
    example.configure("index.hooks.benchmark.env", r#"["API_KEY"]"#);
    example.wrap_benchmark(
        r#"printf 'with a-granted-'; sleep 0.1; printf 'secret\r\n'; cat .lexops/keys/release.pem
           sed 's/.*/{"info": "&"}/' .lexops/keys/release.pem
           echo '::error::ghp_abcdefgh'; echo waiting
           while [ ! -e go ]; do sleep 0.05; done; benchmark"#,
    );
    let mut child = example.spawn(PUBLISH);
    let mut log = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    let said = log
        .by_ref()
        .filter_map(|line| Some(line.split_once("benchmark of alpha | ")?.1.to_owned()));
    let said = Vec::from_iter(said.take_while(|line| line != "waiting"));
    assert_eq!(said, ["with $API_KEY", "[private key]", "[private key]", "::error::[secret]"]);
    example.write("go", "");
    log.for_each(drop);
    example.finish(child).exits(0);
}

#[test]
fn a_key_stays_out_of_the_log_when_it_begins_on_the_line_where_another_block_ends() {
    let example = Example::staged();
    example.wrap_benchmark(
        r#"key=$(cat .lexops/keys/release.pem)
           printf '%s' '-----END CERTIFICATE-----' "$key" "$key"; echo; echo after; benchmark"#,
    );
    let log = example.run(PUBLISH).exits(0).stderr;
    let said = log.lines().filter_map(|line| Some(line.split_once("benchmark of alpha | ")?.1));
    assert_eq!(Vec::from_iter(said.take(2)), ["[private key]", "after"]);
}

#[test]
fn a_failed_derive_names_its_publisher_and_keeps_the_first_lines_and_the_last() {
    let example = Example::new();
    let script = r#"[ $0 = alpha ] || { echo Unhandled exception; seq 1 100; exit 7; }"#;
    let command = serde_json::json!(["sh", "-c", script, "{publisher}"]);
    example.configure("nightly.hooks.derive.command", &command.to_string());
    example.run("fleet run").exits(1).says("derive of beta | 50\n");

    let status = example.ok("status");
    let failure = &status["night"]["stages"][0]["last"]["failure"];
    assert_eq!(failure["message"], "the derive hook of beta ended with exit status: 7");
    let numbers = |range: std::ops::RangeInclusive<u32>| range.map(|n| n.to_string());
    let kept = ["Unhandled exception".to_owned()].into_iter().chain(numbers(1..=19));
    let kept = kept.chain(["[61 more lines]".to_owned()]).chain(numbers(81..=100));
    assert_eq!(failure["output"], Vec::from_iter(kept).join("\n"));
}
