//! `fleet run` on a night with no change, beside a loop that clones each corpus.
//!
//! The hooks are `true`, so all of the time is that of lexops and the git that it runs.

mod support;

use std::{path::Path, process::Command};

use serde_json::json;
use support::{ROUNDS, lexops, report, summarize, time};

const TARGET_SECONDS: f64 = 0.3;
const CLONE_EACH: &str = r#"for corpus in repos/corpus-*.git; do
    git clone --quiet --depth 50 "file://$PWD/$corpus" clone; rm -rf clone
done"#;

fn sh(folder: &Path, script: &str) -> Command {
    let mut command = Command::new("sh");
    command.current_dir(folder).args(["-ec", script]);
    command
}

/// After a first night. Every publisher has 20 acts, and is waiting under one ticket.
fn make_fleet(folder: &Path, size: usize) {
    time(lexops(folder, "init --example ."));
    let mut ids = vec!["alpha".to_owned(), "beta".to_owned()];
    for number in ids.len()..size {
        time(sh(
            folder,
            &format!("git clone --quiet --bare repos/ops.git repos/corpus-{number}.git"),
        ));
        ids.push(number.to_string());
    }
    for id in &ids {
        let acts = folder.join("publishers").join(id);
        fs_err::create_dir_all(&acts).unwrap();
        for act in 1..=20 {
            fs_err::write(acts.join(format!("act-{act}.txt")), format!("Act: {act} of {id}\n"))
                .unwrap();
        }
    }
    let entry =
        |id| json!({ "id": id, "corpus_repo": format!("example/corpus-{id}"), "enabled": true });
    let registry = json!({ "publishers": Vec::from_iter(ids.iter().map(entry)) });
    fs_err::write(folder.join("publishers.json"), registry.to_string()).unwrap();
    time(lexops(folder, "fleet run"));

    let path = folder.join("lexops.toml");
    let mut config: toml::Table = fs_err::read_to_string(&path).unwrap().parse().unwrap();
    for (_, hook) in config["nightly"]["hooks"].as_table_mut().unwrap() {
        hook["command"] = vec!["true"].into();
    }
    fs_err::write(path, config.to_string()).unwrap();
}

fn main() {
    for size in [10, 100] {
        let folder = support::folder();
        let folder = folder.path();
        make_fleet(folder, size);

        let (mut peer, mut ours) = (Vec::new(), Vec::new());
        for _ in 0..ROUNDS {
            // Two runs never share a second, so one that came sooner would wait.
            std::thread::sleep(std::time::Duration::from_secs(1));
            peer.push(time(sh(folder, CLONE_EACH)));
            ours.push(time(lexops(folder, "fleet run")));
        }
        report(&format!("fleet run, {size} publishers"), &ours, &peer, None);
        let each = summarize(&ours).seconds / size as f64;
        let verdict = if each < TARGET_SECONDS { "meets" } else { "MISSES" };
        println!("  {each:.3} s a publisher ({verdict} the target of {TARGET_SECONDS})");
    }
}
