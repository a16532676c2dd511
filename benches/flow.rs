//! Checks the stock flow and decides its steps, beside `tsc` checking the same source.

mod support;

use std::{path::Path, process::Command};

use serde_json::Value;
use support::{ROUNDS, lexops, summarize, time};

const TARGET_MS: f64 = 50.0;

fn main() {
    let folder = support::folder();
    let folder = folder.path();
    let json = |line: &str| -> Value {
        serde_json::from_slice(&lexops(folder, line).arg("--json").output().unwrap().stdout)
            .unwrap()
    };
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let follow =
        |result: &Value| time(lexops(folder, &text(&result["next_command"])["lexops".len()..]));
    let commit = text(&json("init --example .")["queue_commit"]);
    let [run, next] = ["run", "next"]
        .map(|verb| format!("flow {verb} --input publisher=alpha --input queue_commit={commit}"));
    let measure = |work: &str, line: &str| {
        let (mut ours, mut peer) = (Vec::new(), Vec::new());
        for _ in 0..ROUNDS {
            let mut tsc = Command::new(
                Path::new(env!("CARGO_MANIFEST_DIR"))
                    .join("target/peers/typescript/node_modules/.bin/tsc"),
            );
            tsc.current_dir(folder).args(["-p", ".lexops/flows"]);
            peer.push(time(tsc));
            ours.push(time(lexops(folder, line)));
        }
        let [ours, peer] = [ours, peer].map(|samples| summarize(&samples).seconds * 1000.0);
        let verdict = if ours <= TARGET_MS { "meets" } else { "MISSES" };
        println!(
            "{work}: {ours:.1} ms ({verdict} the target of {TARGET_MS}); peer {peer:.0} ms; ratio {:.3}",
            ours / peer
        );
    };

    time(lexops(folder, "flow compile"));
    measure("flow check", "flow check");
    follow(&json(&run));
    let asked = json(&run);
    let describe = "stage describe --db build/index-alpha.db --vectors build/index-alpha.vectors";
    time(lexops(
        folder,
        &format!("{describe} --out {}", text(&asked["work"]["outputs"][0]["file"])),
    ));
    follow(&asked);
    follow(&json(&run));
    measure("flow next, before the publication", &next);
    time(lexops(folder, &run));
    measure("flow next, after it", &next);
}
