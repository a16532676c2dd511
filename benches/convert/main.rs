//! `dataset convert` beside PyArrow, DuckDB and Polars, which `scripts/test` installs.

mod chart;
mod inputs;
#[path = "../support/mod.rs"]
mod support;

use std::{path::Path, process::Command};

use support::{ROUNDS, Sample, lexops, report, summarize, time};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const TOOLS: [&str; 4] = ["lexops", "Polars", "PyArrow", "DuckDB"];

/// How one tool did on one input.
struct Outcome {
    tool: &'static str,
    sample: Sample,
    megabytes: f64,
}

fn main() {
    let folder = support::folder();
    let folder = folder.path();
    let inputs = inputs::provisions(folder);
    let results = Vec::from_iter(inputs.iter().map(|input| (input.as_str(), race(folder, input))));

    let (once, tenfold) = (&inputs[0], inputs::repeated(folder, &inputs[0], 10));
    let [once, tenfold] = rounds(3, [once, &tenfold], |input| convert(folder, "lexops", input));
    report("ten times the rows, beside the same rows once", &tenfold, &once, None);
    let annexes = inputs::annexes(folder);
    let [annexes] = rounds(3, [&annexes], |input| convert(folder, "lexops", input));
    let Sample { seconds, peak_mib } = summarize(&annexes);
    println!("six rows of 64 MiB: {seconds:.2} s in {peak_mib:.0} MiB");

    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("convert.svg");
    fs_err::write(&path, chart::draw(&results)).unwrap();
    println!("chart: {}", path.display());
}

fn race(folder: &Path, input: &str) -> Vec<Outcome> {
    let samples = rounds(ROUNDS, TOOLS, |tool| convert(folder, tool, input));
    time(lexops(folder, &format!("dataset check {input} lexops.parquet")));
    let outcome = |(tool, samples): (_, &Vec<_>)| {
        let bytes = fs_err::metadata(folder.join(format!("{tool}.parquet"))).unwrap().len();
        Outcome { tool, sample: summarize(samples), megabytes: bytes as f64 / 1e6 }
    };
    let outcomes = Vec::from_iter(TOOLS.into_iter().zip(&samples).map(outcome));

    let [ours, peers @ ..] = &samples;
    let fastest = peers.iter().min_by(|a, b| summarize(a).seconds.total_cmp(&summarize(b).seconds));
    report(input, ours, fastest.unwrap(), Some(0.6));
    for Outcome { tool, sample: Sample { seconds, peak_mib }, megabytes } in &outcomes {
        println!("  {tool:<8} {seconds:5.2} s {peak_mib:5.0} MiB {megabytes:6.1} MB written");
    }
    outcomes
}

/// Times each case in turn, so that a busy moment hurts them alike.
fn rounds<C: Copy, const N: usize>(
    count: usize,
    cases: [C; N],
    command: impl Fn(C) -> Command,
) -> [Vec<Sample>; N] {
    let rounds = Vec::from_iter((0..count).map(|_| cases.map(|case| time(command(case)))));
    std::array::from_fn(|case| rounds.iter().map(|round| round[case]).collect())
}

fn convert(folder: &Path, tool: &str, input: &str) -> Command {
    if tool == "lexops" {
        return lexops(folder, &format!("dataset convert {input} --out lexops.parquet"));
    }
    let python = lexops_peers::shared::installed("python").expect("run scripts/test first");
    let mut command = Command::new(python.join("bin/python"));
    command.current_dir(folder).arg(Path::new(ROOT).join("tests/peers/parquet.py"));
    command.args(["convert", &tool.to_lowercase(), input, &format!("{tool}.parquet")]);
    command
}
