//! Random trees go there and back, and one folder follows a channel through all of them.

use fastrand::Rng;

use super::*;
use crate::support::shared;

/// Few, so that a path is often a file in one tree and a folder in the next.
const NAMES: [&str; 12] = [
    "a",
    "b.txt",
    "a--b.txt",
    "a b",
    "é~",
    "模型",
    ".hidden",
    "-x",
    "a.part-001",
    "release.pack-001",
    "x..y",
    "[1]",
];

fn write_random(sandbox: &Sandbox, chance: &mut Rng) {
    sandbox.sh("rm -rf dist");
    sandbox.write("dist/always", "always");
    for _ in 0..chance.choice([1, 6, 30, 300]).unwrap() {
        let names =
            Vec::from_iter((0..chance.usize(1..=4)).map(|_| NAMES[chance.usize(..NAMES.len())]));
        let path = sandbox.path(&format!("dist/{}", names.join("/")));
        // A path that an earlier one is in the way of is passed over.
        if chance.u8(..3) == 0 {
            let _ = std::fs::create_dir_all(path);
        } else if std::fs::create_dir_all(path.parent().unwrap()).is_ok() {
            let size =
                chance.choice([0, 1, 1, 7, 7, 7, 50, 50, 50, 999, 1000, 1001, 2000]).unwrap();
            let size = if chance.u8(..4) == 0 { size } else { size % 60 };
            let mode = PermissionsExt::from_mode(if chance.u8(..4) == 0 { 0o755 } else { 0o644 });
            let _ = std::fs::write(&path, noise(chance.u64(..3), size))
                .and_then(|()| std::fs::set_permissions(path, mode));
        }
    }
}

#[test]
fn random_trees_come_back_as_they_were() {
    let sandbox = project();
    for seed in 1..=if shared::is_thorough() { 40 } else { 8 } {
        println!("seed {seed}");
        let chance = &mut Rng::with_seed(seed);
        write_random(&sandbox, chance);
        sandbox
            .configure("files.max_asset_bytes", chance.choice(["500", "1000", "100000"]).unwrap());
        let (tag, model) = (format!("v{seed}"), if chance.bool() { "--model" } else { "" });
        let mut source = "dist --hidden".to_owned();
        if chance.bool() {
            source = format!(
                "--staged {}",
                text(&sandbox.ok(&format!("stage files {source} --tag {tag}"))["pin"])
            );
        }
        sandbox.ok(&format!("publish files {source} --tag {tag} {model}"));
        assert_comes_back(&sandbox, &tag, "dist");

        sandbox.ok("fetch --channel stable --out ../follower");
        sandbox.ok("verify ../follower");
        assert_same(&sandbox, "dist", "../follower");
    }
}
