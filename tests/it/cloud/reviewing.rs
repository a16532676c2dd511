//! `fetch` and `verify` against GitHub, for someone with no token and no configuration.

use lexops::{
    documents::{Document, TrustRoots},
    verify::{self, AttestationRoot, Keys},
};
use lexops_peers::Fault;

use crate::support::{Sandbox, Tool, wait_until};

const FETCH: &str = "fetch v1.0.0 --repo me/tool --trust-roots roots.json --out out";
const VERIFY: &str = "verify out --trust-roots roots.json";

fn published() -> (Tool, Sandbox) {
    let (tool, mut reviewer) = (Tool::new(), Sandbox::new());
    tool.ok(Tool::PUBLISH);
    reviewer.write("roots.json", tool.read("trust-roots.json"));
    reviewer.set("GITHUB_API_URL", tool.github.api_url());
    reviewer.set("LEXOPS_ATTESTATION_ROOT", lexops_peers::attestation_root().display());
    (tool, reviewer)
}

/// Kills a fetch once it has written some of the large asset. Gives the pattern of its download.
fn kill_midway(tool: &Tool, reviewer: &Sandbox) -> String {
    let large = tool.github.state().assets.iter().max_by_key(|it| it.size).unwrap().id;
    let (pattern, downloads) = (format!("GET assets/{large}"), &tool.github.downloads);
    downloads.fail(&pattern, 1, Fault::CutAfter(100_000));
    downloads.fail(&pattern, 1, Fault::Hang);
    downloads.clear_log();
    let mut child = reviewer.spawn(FETCH);
    wait_until("it asks for the rest", || downloads.requests(&pattern).len() == 2);
    reviewer.fails(FETCH, 4, "FOLDER_BUSY");
    child.kill().unwrap();
    reviewer.finish(child);
    assert_eq!(reviewer.sh("ls -A out"), ".lexops-fetch");
    downloads.clear_log();
    pattern
}

#[test]
fn a_killed_fetch_goes_on_from_the_same_byte_and_a_finished_one_is_not_repeated() {
    let (tool, reviewer) = published();
    let pattern = kill_midway(&tool, &reviewer);
    for _ in 0..2 {
        reviewer.ok(FETCH);
        let [rest] = &tool.github.downloads.requests(&pattern)[..] else {
            panic!("not one request")
        };
        assert_eq!((rest.header("range"), rest.sent), (Some("bytes=100000-"), 200_000));
    }
    reviewer.ok(VERIFY);
    assert!(!reviewer.path("out/.lexops-fetch").exists());
}

#[test]
fn kept_bytes_that_have_gone_bad_are_fetched_again() {
    let (tool, reviewer) = published();
    kill_midway(&tool, &reviewer);
    reviewer.sh("head -c 100000 /dev/zero >$(find out/.lexops-fetch -size 100000c)");
    reviewer.ok(FETCH);
    assert_eq!(reviewer.read("out/tool.tar.gz"), tool.read("dist/tool.tar.gz"));
}

#[test]
fn any_flipped_bit_or_absent_file_is_refused_by_name() {
    let (_tool, reviewer) = published();
    reviewer.ok(FETCH);
    let keys = Keys::new(TrustRoots::parse(&reviewer.read("roots.json")).unwrap());
    let root =
        AttestationRoot::parse(&fs_err::read(lexops_peers::attestation_root()).unwrap()).unwrap();
    let names = reviewer.sh("cd out; find . -type f | cut -c3-");
    assert_eq!(names.lines().count(), 8);
    for name in names.lines() {
        let (path, mut chance) = (format!("out/{name}"), fastrand::Rng::with_seed(6));
        let genuine = reviewer.read(&path);
        for _ in 0..if name.ends_with("attestation.json") { 400 } else { 20 } {
            let (mut flipped, at) = (genuine.clone(), chance.usize(..genuine.len()));
            flipped[at] ^= 1 << chance.u8(..8);
            reviewer.write(&path, flipped);
            let error = verify::release_under(&reviewer.path("out"), &keys, &root).unwrap_err();
            assert!(
                error.status() == lexops::Status::Refused && error.to_string().contains(name),
                "{name} at {at}: {error}"
            );
        }
        reviewer.run(VERIFY).exits(1).says(name);
        fs_err::remove_file(reviewer.path(&path)).unwrap();
        reviewer.run(VERIFY).exits(1).says(name);
        reviewer.write(&path, genuine);
    }
    reviewer.ok(VERIFY);
}

#[test]
#[cfg(target_os = "linux")]
fn verify_opens_no_socket() {
    let (_tool, mut reviewer) = published();
    reviewer.ok(FETCH);
    reviewer.sh(
        "echo 'void _exit(int); int socket() { _exit(99); }' | cc -shared -fPIC -xc -o trap.so -",
    );
    let trap = reviewer.path("trap.so");
    reviewer.set("LD_PRELOAD", trap.display());
    reviewer.run(FETCH).exits(99);
    reviewer.run(VERIFY).exits(0).says("GitHub attested at");
    let remote = format!("verify out --trust-roots me/tool@{}:roots.json", "a".repeat(40));
    reviewer.fails(&remote, 2, "USAGE").says("key show --save");
}

#[test]
fn trust_roots_are_read_at_exactly_the_named_commit() {
    let (tool, reviewer) = published();
    tool.ok("key revoke release-1");
    let revoked =
        tool.sh("git commit -qam revoke; git clone -q --bare . repos/tool.git; git rev-parse HEAD");
    tool.github.state().anyone_may_clone = true;
    let fetch =
        |commit: &str, path: &str| FETCH.replace("roots.json", &format!("me/tool@{commit}:{path}"));

    reviewer.ok(&fetch(&tool.head, "trust-roots.json"));
    reviewer.fails(&fetch(&revoked, "trust-roots.json"), 1, "KEY_REVOKED");
    reviewer.fails(&fetch(&revoked, "other.json"), 1, "FILE_MISSING");
    reviewer
        .fails(&fetch(&"a".repeat(40), "trust-roots.json"), 1, "BRANCH_MISSING")
        .says("the commit aaaa");
    reviewer.fails(&fetch("main", "trust-roots.json"), 2, "USAGE").says("can be moved");
    reviewer
        .fails("fetch v1.0.0 --out out", 2, "CONFIG_MISSING")
        .says("add --trust-roots FILE, and --repo");
}

#[test]
fn a_configuration_that_lies_about_can_be_ignored() {
    let (_tool, reviewer) = published();
    reviewer.write("lexops.toml", "version = 1\nsigning = { key_id = 'other' }\n");
    reviewer.fails(FETCH, 1, "RELEASE_MISSING");
    reviewer.ok(&format!("{FETCH} --no-config"));
}
