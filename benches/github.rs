//! `publish files` of the largest asset that GitHub takes, through the fake GitHub on loopback.
//! What it shows is the memory; the time includes the fake's own hashing and writing.

mod support;

use lexops_peers::{GitHub, github::Quirks};
use support::{ROUNDS, lexops, openssl, report, time};

fn main() {
    let folder = support::folder();
    let folder = folder.path();
    time(lexops(folder, "init --github me/tool"));
    let mut commit = std::process::Command::new("sh");
    commit.current_dir(folder).args([
        "-c",
        "git init -q && git -c user.name=b -c user.email=b@invalid commit -q --allow-empty -m start",
    ]);
    time(commit);
    fs_err::create_dir(folder.join("dist")).unwrap();
    fs_err::File::create(folder.join("dist/largest.bin")).unwrap().set_len((2 << 30) - 1).unwrap();

    let (mut peer, mut ours) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        let github = GitHub::start(Quirks { lag: 0, ..Quirks::default() });
        let mut publish = lexops(folder, "publish files dist --tag v1");
        publish
            .env("GITHUB_API_URL", github.api_url())
            .env("GH_TOKEN", GitHub::OWNER_TOKEN)
            .env("LEXOPS_ATTESTATION_ROOT", lexops_peers::attestation_root());
        peer.push(time(openssl(folder, &["dist/largest.bin"])));
        ours.push(time(publish));
        assert_eq!(github.public_tags(), ["v1"]);
        fs_err::remove_dir_all(folder.join(".lexops/state")).unwrap();
    }
    report("publish files to GitHub, 2 GiB less one byte", &ours, &peer, None);
}
