//! The guides that set up a release workflow: `github.md`, `releasing.md`, and the end of `s3.md`.

use base64::{Engine, engine::general_purpose::STANDARD};
use lexops_peers::{GitHub, github::Quirks};
use serde_json::{Value, json};

use super::{ACTION, blocks, follow, machine, release_runner};
use crate::support::{Act, ROOT, Runner, Sandbox, read_json, text};

/// For the guides' `make dist`.
const MAKEFILE: &str = "dist:\n\tmkdir dist; echo made >dist/tool\n";

/// A checkout with a remote.
fn maintainer(github: &GitHub) -> Sandbox {
    let mut maintainer = machine(github);
    maintainer.set("GH_TOKEN", GitHub::OWNER_TOKEN);
    maintainer
        .sh("git init -q; git init -q --bare ../origin.git; git remote add origin ../origin.git");
    maintainer
}

fn act<'a>(github: &'a GitHub, maintainer: &Sandbox) -> Option<Act<'a>> {
    let (origin, key) =
        (maintainer.path("../origin.git"), maintainer.text(".lexops/keys/release.pem"));
    Act::new(github, "me/tool", origin, key)
}

#[test]
fn a_pushed_tag_becomes_a_release() {
    let github = GitHub::start(Quirks::default());
    let mut maintainer = maintainer(&github);
    maintainer.set("REPO", "me/tool");
    maintainer.set("ACTION", ACTION);
    let [init, release, _, _, check] = blocks("docs/guides/github.md", "sh");
    follow(&maintainer, &format!("{init}{release}{check}"));
    assert!(!maintainer.sh("git ls-files").contains(".pem"));

    let Some(act) = act(&github, &maintainer) else { return };
    // The first run dies with its draft whole. Another run takes its claim over, and keeps it.
    github.api.fail("PATCH releases", 1, lexops_peers::Fault::status(403));
    act.push("v1.0.0", 1).exits(1).says("HTTP 403");
    act.push("v1.0.0", 2).exits(0);
    assert_eq!(github.uploads.log().len(), 6);

    maintainer.sh("git tag v1.1.0-rc1; git push -q origin v1.1.0-rc1");
    act.push("v1.1.0-rc1", 1).exits(0);
    let kinds = Vec::from_iter(github.state().releases.iter().map(|it| (it.draft, it.prerelease)));
    assert_eq!(kinds, [(false, false), (false, true)]);

    maintainer.ok("fetch v1.0.0 --out ../fetched");
    assert!(maintainer.sh("tar tf ../fetched/source.tar.gz").contains("lexops.toml"));
    let envelope = read_json(maintainer.path("../fetched/release.intoto.jsonl"));
    let statement: Value =
        serde_json::from_slice(&STANDARD.decode(text(&envelope["payload"])).unwrap()).unwrap();
    let workflow =
        format!("{}/me/tool/.github/workflows/release.yml@refs/tags/v1.0.0", github.api.url());
    assert_eq!(statement["predicate"]["runDetails"]["builder"]["id"], workflow);
    assert_eq!(
        statement["predicate"]["buildDefinition"]["resolvedDependencies"][0]["digest"]["gitCommit"],
        maintainer.sh("git rev-parse HEAD")
    );
}

#[test]
fn a_maintainer_changes_the_build_and_also_publishes_by_hand() {
    let github = GitHub::start(Quirks::default());
    let mut maintainer = maintainer(&github);
    maintainer.set("REPO", "me/tool");
    maintainer.set("ACTION", ACTION);
    let [init, release, write, by_hand, check] = blocks("docs/guides/github.md", "sh");
    let [build] = blocks("docs/guides/github.md", "toml");
    maintainer.write("Makefile", MAKEFILE);
    follow(&maintainer, &init);

    let config = maintainer.text("lexops.toml");
    let (kept, _) = config.split_once("[workflows.release]").unwrap();
    maintainer.write("lexops.toml", format!("{kept}{build}"));
    maintainer.fails("workflows check", 1, "WORKFLOW_STALE");
    follow(&maintainer, &format!("{write}{check}{release}"));
    release_runner(&github, &maintainer)
        .run("release.yml", "refs/tags/v1.0.0", &json!({}))
        .unwrap();
    maintainer.ok("fetch --out ../app");
    assert_eq!(maintainer.text("../app/tool"), "made\n");

    maintainer.write("dist/tool", "built by hand");
    follow(&maintainer, &by_hand);
    assert_eq!(maintainer.ok("fetch --out ../app")["tag"], "v1.1.0");
}

#[test]
fn a_project_with_a_short_life_gets_a_workflow_that_renews_its_channels() {
    let github = GitHub::start(Quirks::default());
    let maintainer = maintainer(&github);
    maintainer.ok(&format!("init --github me/tool --action {ACTION}"));
    let file = ".github/workflows/renew-channels.yml";
    assert!(!maintainer.path(file).exists());
    maintainer.configure("channels.expiry_days", "7");
    maintainer.ok("workflows write");
    assert!(maintainer.text(file).contains("23 4 * * *"));
    maintainer.sh("git add .; git commit -qm start; git push -q origin HEAD");
    maintainer.write("dist/tool", "tool");
    maintainer.ok("publish files dist --tag v1.0.0");

    let runner = release_runner(&github, &maintainer);
    runner.run("renew-channels.yml", "refs/heads/main", &json!({})).unwrap();
    let shown = maintainer.ok("channel show");
    let left = text(&shown["expires"])
        .parse::<jiff::Timestamp>()
        .unwrap()
        .duration_since(jiff::Timestamp::now());
    assert_eq!((&shown["version"], left.as_hours() / 24), (&json!(2), 6));
}

#[test]
fn a_tag_that_lexops_makes_starts_no_second_writer() {
    let github = GitHub::start(Quirks::default());
    let maintainer = maintainer(&github);
    maintainer.ok(&format!("init --github me/tool --action {ACTION}"));
    maintainer
        .sh("git add .; git commit -qm start; git tag v1.0.0; git push -q origin HEAD v1.0.0");
    maintainer.write("dist/tool", "built by hand");

    // While assets are missing there is no tag, and so no workflow.
    github.uploads.fail("POST name=tool", 1, lexops_peers::Fault::status(403));
    maintainer.fails("publish files dist --tag v1.0.0", 5, "SERVICE_DENIED");
    assert!(github.state().repository("me/tool").tags.is_empty());
    maintainer.ok("publish files dist --tag v1.0.0");

    let Some(act) = act(&github, &maintainer) else { return };
    github.api.clear_log();
    act.push("v1.0.0", 1).exits(0).says("has a public release already");
    assert_eq!(github.api.log().len(), 1);
    act.push("v1.0.0", 2).exits(1).says("already public with other contents");

    // A release that someone made at GitHub has nothing signed in it, and its run must not pass.
    maintainer.sh("git tag v2.0.0; git push -q origin v2.0.0");
    let by_hand =
        json!({ "tag_name": "v2.0.0", "target_commitish": maintainer.sh("git rev-parse HEAD") });
    assert_eq!(github.direct("POST", "/repos/me/tool/releases", by_hand).0, 201);
    act.push("v2.0.0", 1).exits(1).says("release.manifest");
}

#[test]
fn lexops_publishes_itself_and_its_action_installs_that_release() {
    let github = GitHub::start(Quirks::default());
    let mut maintainer = maintainer(&github);
    maintainer.set("VERSION", env!("CARGO_PKG_VERSION"));
    let tag = concat!("v", env!("CARGO_PKG_VERSION"));
    // The second block runs the tests, this one among them.
    let [make_key, _, publish] = blocks("docs/guides/releasing.md", "sh");
    let files = ".github action.yml Cargo.toml LICENSE manifests/self scripts";
    follow(
        &maintainer,
        &format!(
            "tar c -C {ROOT} {files} | tar x\n{make_key}git add .\n{publish}git tag v9; git push -q origin v9"
        ),
    );
    let runner = Runner {
        own: Vec::new(),
        github: &github,
        entra: None,
        repository: "example/lexops",
        origin: maintainer.path("../origin.git"),
        environment: "release",
        secrets: json!({ "LEXOPS_SIGNING_KEY": maintainer.text("../lexops-release.pem") }),
        vars: json!({}),
    };
    let mistagged = runner.run("release.yml", "refs/tags/v9", &json!({})).unwrap_err();
    assert!(mistagged.contains("Cargo.toml has the version"), "{mistagged}");
    let log = runner.run("release.yml", &format!("refs/tags/{tag}"), &json!({})).unwrap();
    assert_eq!(log.matches("Built on Debian 12").count(), 1);

    let trust = "--repo example/lexops --trust-roots manifests/self/trust-roots.json";
    maintainer.ok(&format!("fetch {tag} {trust} --out ../fetched"));
    assert_eq!(
        maintainer.sh("cut -c67- ../fetched/SHA256SUMS").replace('\n', " "),
        "lexops-extras.tar.gz lexops-linux-x64 lexops-macos-x64 lexops-windows-x64.exe"
    );

    let [config] = blocks("docs/guides/installing.md", "toml");
    let install = |digest: &str| {
        let config = config.replace("OWNER/lexops@COMMIT", ACTION).replace("v0.1.0", tag);
        let config: Value = toml::from_str(&config.replace("DIGEST", digest)).unwrap();
        let mut machine = runner.machine("ubuntu-latest", &json!({}), &json!({}));
        machine.sandbox.sh("rm ../bin/cargo");
        machine.steps(&json!([config["workflows"]["install"], { "run": "lexops --version" }]))
    };
    let digest = maintainer.sh("grep linux ../fetched/SHA256SUMS | cut -c1-64");
    assert_eq!(install(&digest).unwrap(), concat!("lexops ", env!("CARGO_PKG_VERSION"), "\n"));
    assert!(install(&"0".repeat(64)).unwrap_err().contains(&format!("found {digest}")));
    assert!(install("").unwrap_err().contains("sha256 must be"));
}

#[test]
fn a_pushed_tag_is_published_in_a_bucket_by_a_job_that_may_only_read_the_repository() {
    let Some(s3) = lexops_peers::S3::minio() else { return };
    let github = GitHub::start(Quirks::default());
    let mut maintainer = maintainer(&github);
    maintainer.use_s3(&s3);
    maintainer.ok(&format!("init --s3 s3://{}/tool", s3.bucket));
    let [_, _, _, _, push] = blocks("docs/guides/s3.md", "sh");
    let [settings] = blocks("docs/guides/s3.md", "toml");
    let settings = settings.replace("OWNER/lexops@COMMIT", ACTION);
    maintainer.write("lexops.toml", maintainer.text("lexops.toml") + "\n" + &settings);
    maintainer.write("Makefile", MAKEFILE);
    follow(&maintainer, &push);
    let workflow = crate::support::yaml(&maintainer.text(".github/workflows/release.yml"));
    assert_eq!(
        workflow["jobs"]["publish"]["permissions"],
        json!({ "contents": "read", "id-token": "write" })
    );
    assert!(!workflow.to_string().contains("TOKEN"));

    let mut runner = release_runner(&github, &maintainer);
    for (name, value) in &s3.environment()[1..] {
        runner.secrets[*name] = json!(value);
    }
    runner.run("release.yml", "refs/tags/v1.1.0", &json!({})).unwrap();
    assert_eq!(maintainer.ok("fetch --out ../out")["tag"], "v1.1.0");
    assert_eq!(github.public_tags(), [""; 0]);
}
