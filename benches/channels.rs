//! What signed channels cost as a project grows to 30, 300 and 3,000 releases.
//!
//! The releases are really published, to the embedded back ends. At each size the same channels are
//! put on a branch at the fake GitHub, beside as many releases and claims, to count the requests of one
//! more publication there. An update with nothing new is timed beside python-tuf, from one mirror.

mod support;

use std::{path::Path, process::Command};

use lexops_peers::{GitHub, Server, github::Quirks};
use serde_json::json;
use support::{ROUNDS, lexops, report, time};

const CLIENT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/peers/tuf_client.py");

fn main() {
    let python =
        lexops_peers::shared::installed("python").expect("scripts/test installs python-tuf");
    let root = support::folder();
    let (root, project) = (root.path(), &root.path().join("project"));
    sh(root, "mkdir -p project/dist reader client");
    time(lexops(project, "init"));
    sh(project, "git init -q; git add .; git commit -qm start; cp trust-roots.json ../reader");
    let (server, mut published) = (Server::of_folder(root.join("mirror")), 0);
    let update = format!("fetch --from {} --trust-roots trust-roots.json --out app", server.url());
    let requests = |command: Command| {
        server.clear_log();
        time(command);
        server.log().len()
    };

    for size in [30, 300, 3000] {
        let mut publications = Vec::new();
        while published < size {
            published += 1;
            fs_err::write(project.join("dist/tool"), published.to_string()).unwrap();
            publications
                .push(time(lexops(project, &format!("publish files dist --tag v{published}"))));
            if published + 1 >= size {
                time(lexops(project, "mirror ../mirror"));
            }
            if published + 1 == size {
                time(lexops(&root.join("reader"), &update));
            }
        }
        let [with_news, without] =
            [(); 2].map(|()| requests(lexops(&root.join("reader"), &update)));
        let stored: u64 = sh(project, "cat .lexops/store/blobs/objects/* | wc -c").parse().unwrap();
        let seconds = support::summarize(&publications[publications.len() - ROUNDS..]).seconds;
        println!(
            "{size} releases: the store has {} bytes for each, and a publication takes {seconds:.2} s",
            stored / size
        );
        println!(
            "  requests: {} for a publication on GitHub, {with_news} for an update, {without} with nothing new",
            on_github(root, size)
        );

        sh(root, "cp -n mirror/tuf/1.root.json client/root.json || true");
        let client = || {
            let mut client = Command::new(python.join("bin/python"));
            client.current_dir(root).args([CLIENT, "client", server.url(), "channels/stable.json"]);
            client
        };
        time(client());
        let rounds =
            (0..ROUNDS).map(|_| (time(lexops(&root.join("reader"), &update)), time(client())));
        let (ours, peer): (Vec<_>, Vec<_>) = rounds.unzip();
        report("  an update with nothing new", &ours, &peer, Some(0.5));
    }
}

/// The requests of one more publication from a new commit, to the API, to git and to the hosts of the assets.
fn on_github(root: &Path, size: u64) -> usize {
    let github = GitHub::start(Quirks { lag: 0, page_size: 100, ..Quirks::default() });
    let (git_dir, head) =
        (github.state().git_dir("local/project"), sh(root, "git -C project rev-parse HEAD"));
    for number in 1..=size {
        let release = json!({ "tag_name": format!("v{number}"), "target_commitish": head });
        assert_eq!(github.direct("POST", "/repos/local/project/releases", release).0, 201);
    }
    sh(
        root,
        &format!(
            r#"rm -rf branch hosted; mkdir -p branch/tuf/local/project; cd branch
        cp -R ../mirror/tuf tuf/local/project/metadata; mv tuf/local/project/metadata/targets tuf/local/project
        git init -q; git add .; git commit -qm channels; git push -q {} HEAD:refs/heads/lexops-channels
        seq -f "create refs/lexops/records/publication-runs/_files/local/project/v%g.json $(git rev-parse HEAD)" {size} |
            git -C {0} update-ref --stdin
        cd ..; mkdir -p hosted/.lexops; cp -R project/.git project/dist project/trust-roots.json hosted; cp -R project/.lexops/keys hosted/.lexops
        git -C hosted commit -q --allow-empty -m next
        echo 'version = 1
            repository = "local/project"
            signing = {{ key_id = "release-1" }}
            releases = {{ kind = "github" }}
            blobs = {{ kind = "none" }}' > hosted/lexops.toml"#,
            git_dir.display()
        ),
    );
    let mut publish = lexops(
        &root.join("hosted"),
        &format!("publish files dist --allow-dirty --tag v{}", size + 1),
    );
    publish.env("GITHUB_API_URL", github.api_url()).env("GH_TOKEN", GitHub::OWNER_TOKEN);
    publish.env("LEXOPS_ATTESTATION_ROOT", lexops_peers::attestation_root());
    let servers = [&github.api, &github.uploads, &github.downloads];
    servers.iter().for_each(|server| server.clear_log());
    time(publish);
    servers.iter().map(|server| server.log().len()).sum()
}

fn sh(folder: &Path, script: &str) -> String {
    let mut shell = Command::new("sh");
    for role in ["AUTHOR", "COMMITTER"] {
        shell
            .env(format!("GIT_{role}_NAME"), "bench")
            .env(format!("GIT_{role}_EMAIL"), "bench@invalid");
    }
    let output = shell.current_dir(folder).args(["-ec", script]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}
