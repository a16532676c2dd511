//! `dataset convert` beside PyArrow, DuckDB and Polars, which `scripts/test` installs.

mod chart;
mod inputs;
mod nested;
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
    let mut results =
        Vec::from_iter(inputs.iter().map(|input| (input.as_str(), race(folder, input, 0.45))));
    let records = nested::records(folder, 200);
    results.push((&records, race(folder, &records, 0.8)));

    let (once, tenfold) = (&inputs[0], inputs::repeated(folder, &inputs[0], 10));
    let [once, tenfold] = rounds(3, [once, &tenfold], |input| convert(folder, "lexops", input));
    report("ten times the rows, beside the same rows once", &tenfold, &once, None);
    let annexes = inputs::annexes(folder);
    let [annexes] = rounds(3, [&annexes], |input| convert(folder, "lexops", input));
    let Sample { seconds, peak_mib } = summarize(&annexes);
    println!("six rows of 64 MiB: {seconds:.2} s in {peak_mib:.0} MiB");

    let [wide, narrow] = [1_000, 10].map(|columns| nested::sparse(folder, columns));
    let [wide, narrow] = rounds(3, [&wide, &narrow], |input| convert(folder, "lexops", input));
    report("1,000 sparse columns, beside the same values in 10", &wide, &narrow, None);
    for megabytes in [19, 190] {
        check(folder, &format!("{megabytes} MB of records"), &nested::records(folder, megabytes));
    }
    for rows in [1, 10] {
        let objects = nested::long_rows(folder, rows, |n| format!("{{\"a\":{}}}", n % 1_000));
        check(folder, &format!("{rows} × 24 MB of small objects"), &objects);
        let digits = nested::long_rows(folder, rows, |n| (n % 10).to_string());
        check(folder, &format!("{rows} × 24 MB of digits"), &digits);
    }

    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("convert.svg");
    fs_err::write(&path, chart::draw(&results)).unwrap();
    println!("chart: {}", path.display());
}

fn check(folder: &Path, work: &str, input: &str) {
    let converted = time(convert(folder, "lexops", input));
    let Sample { seconds, peak_mib } =
        time(lexops(folder, &format!("dataset check {input} lexops.parquet")));
    let verdict = if peak_mib <= 256.0 { "meets" } else { "MISSES" };
    println!(
        "check of {work}: {seconds:.2} s in {peak_mib:.0} MiB ({verdict} the target of 256); convert {:.2} s in {:.0} MiB",
        converted.seconds, converted.peak_mib,
    );
}

fn race(folder: &Path, input: &str, target: f64) -> Vec<Outcome> {
    let samples = rounds(ROUNDS, TOOLS, |tool| convert(folder, tool, input));
    time(lexops(folder, &format!("dataset check {input} lexops.parquet")));
    let outcome = |(tool, samples): (_, &Vec<_>)| {
        let bytes = fs_err::metadata(folder.join(format!("{tool}.parquet"))).unwrap().len();
        Outcome { tool, sample: summarize(samples), megabytes: bytes as f64 / 1e6 }
    };
    let outcomes = Vec::from_iter(TOOLS.into_iter().zip(&samples).map(outcome));

    let [ours, peers @ ..] = &samples;
    let fastest = peers.iter().min_by(|a, b| summarize(a).seconds.total_cmp(&summarize(b).seconds));
    report(input, ours, fastest.unwrap(), Some(target));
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

/// The compressed inputs have Lex's columns. The types of the others must be inferred.
fn convert(folder: &Path, tool: &str, input: &str) -> Command {
    let is_inferred = !input.ends_with(".gz");
    if tool == "lexops" {
        let flag = if is_inferred { "--infer" } else { "" };
        return lexops(folder, &format!("dataset convert {input} {flag} --out lexops.parquet"));
    }
    let python = lexops_peers::shared::installed("python").expect("run scripts/test first");
    let mut command = Command::new(python.join("bin/python"));
    command.current_dir(folder).arg(Path::new(ROOT).join("tests/peers/parquet.py"));
    let (verb, compression) = if is_inferred { ("infer", Some("zstd")) } else { ("convert", None) };
    command.args([verb, &tool.to_lowercase(), input, &format!("{tool}.parquet")]).args(compression);
    command
}
