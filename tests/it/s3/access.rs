//! `docs/guides/s3.md` and `docs/s3.md`: their commands, and their policies as MinIO enforces them.

use lexops_peers::Fault;
use serde_json::{Value, json};

use super::{MIB, follow, verdicts};
use crate::{
    pages::blocks,
    support::{BucketProject, ROOT, Sandbox, lexops, noise, shared, text},
};

const GUIDE: &str = "docs/guides/s3.md";

/// The public's, a consumer's, a builder's and a maintainer's.
fn policies(project: &BucketProject) -> [Value; 4] {
    let fill =
        |policy: String| policy.replace("BUCKET", &project.s3.bucket).replace("PREFIX", "app");
    let ([public], [consumer, builder, maintainer]) =
        (blocks(GUIDE, "json"), blocks("docs/s3.md", "json"));
    [public, consumer, builder, maintainer]
        .map(|policy| serde_json::from_str(&fill(policy)).unwrap())
}

fn open(project: &BucketProject, policy: &Value) {
    assert_eq!(project.s3.direct("PUT", "?policy=", &[], &policy.to_string()).status, 204);
}

fn log_in(project: &mut BucketProject, policies: &[&Value]) {
    let statements =
        Vec::from_iter(policies.iter().flat_map(|it| it["Statement"].as_array().unwrap()));
    let policy = json!({ "Version": "2012-10-17", "Statement": statements });
    project
        .s3
        .login_with(&policy.to_string())
        .into_iter()
        .for_each(|(name, value)| project.set(name, value));
}

/// The guide's last block is run in `pages::workflow`.
#[test]
fn the_commands_of_the_guide_work() {
    let Some(s3) = lexops_peers::S3::minio() else { return };
    let [publish, fetch, doctor, fetch_publicly, _] = blocks(GUIDE, "sh");
    let run = |machine: &Sandbox, script: &str| {
        machine.sh(&format!("lexops() {{ {} \"$@\"; }}\n{script}", lexops()))
    };
    let (mut maintainer, mut consumer, mut stranger) =
        (Sandbox::new(), Sandbox::new(), Sandbox::new());
    for machine in [&mut maintainer, &mut consumer] {
        machine.use_s3(&s3);
        machine.set("BUCKET", &s3.bucket);
    }
    maintainer.write("dist/tool", "tool");
    run(&maintainer, &publish);

    let [public] = blocks(GUIDE, "json");
    let public = public.replace("BUCKET", &s3.bucket).replace("PREFIX", "tool");
    assert_eq!(s3.direct("PUT", "?policy=", &[], &public).status, 204);
    run(&maintainer, &doctor);

    stranger.set("URL", format!("{}/{}/tool", s3.server.url(), s3.bucket));
    for (machine, script) in [(consumer, fetch), (stranger, fetch_publicly)] {
        machine.write("trust-roots.json", maintainer.read("trust-roots.json"));
        run(&machine, &script);
        assert_eq!(machine.text("app/tool"), "tool");
    }
}

#[test]
fn the_public_policy_makes_a_mirror_and_keeps_the_rest_private() {
    let Some(project) = BucketProject::new() else { return };
    let [public, ..] = policies(&project);
    open(&project, &public);
    project.ok(&project.small("v1.0.0+build"));
    project.ok("stage files dist --tag v2");
    for key in project.s3.keys("") {
        let is_open = key.starts_with("app/tuf/") || key.starts_with("app/releases/");
        assert_eq!(
            project.s3.anonymous(&format!("/{key}")),
            if is_open { 200 } else { 403 },
            "{key}"
        );
    }
    assert_eq!(verdicts(&project.ok("doctor"), "s3_privacy"), ["pass"]);
    project
        .s3
        .server
        .intercept(|request| request.header("authorization").is_none().then(|| Fault::status(503)));
    assert_eq!(verdicts(&project.run("doctor --json").json(), "s3_privacy"), ["fail"]);
    project.s3.server.heal();

    let (stranger, url) =
        (Sandbox::new(), format!("{}/{}/app", project.s3.server.url(), project.s3.bucket));
    stranger.write("roots.json", project.read("trust-roots.json"));
    stranger.ok(&format!("fetch --from {url} --trust-roots roots.json --out app"));
    // AWS reads a bare plus in a path as a space.
    assert!(project.s3.server.log().iter().all(|it| !it.path().contains('+')));
    let timestamp = project.s3.direct("HEAD", "/app/tuf/timestamp.json", &[], "");
    assert_eq!(timestamp.headers["cache-control"], "no-cache");

    let (Some(python), Some(modules)) =
        (shared::installed("python"), shared::installed("tuf-js/node_modules"))
    else {
        return;
    };
    for client in [
        format!("{}/bin/python {ROOT}/tests/peers/tuf_client.py", python.display()),
        format!("node {ROOT}/tests/peers/tuf_client.cjs {}", modules.display()),
    ] {
        stranger.sh("rm -rf client");
        stranger.write(
            "client/root.json",
            project.s3.direct("GET", "/app/tuf/1.root.json", &[], "").body,
        );
        assert!(
            stranger
                .sh(&format!("{client} client {url} channels/stable.json"))
                .contains("v1.0.0+build")
        );
    }
}

#[test]
fn doctor_fails_if_the_whole_bucket_is_public() {
    let Some(project) = BucketProject::new() else { return };
    let [mut public, ..] = policies(&project);
    public["Statement"][0]["Resource"] = format!("arn:aws:s3:::{}/*", project.s3.bucket).into();
    open(&project, &public);
    assert_eq!(verdicts(&project.run("doctor --json").exits(1).json(), "s3_privacy"), ["fail"]);
}

#[test]
fn each_role_can_do_its_work_and_not_the_next_ones() {
    let Some(mut project) = BucketProject::new() else { return };
    let [_, reader, builder, publisher] = policies(&project);
    project.write("dist/weights.bin", noise(1, 17 * MIB));

    log_in(&mut project, &[&reader, &builder]);
    super::transfers::cut_short(&project, "stage files dist --tag v1");
    let publish = format!(
        "publish files --staged {} --tag v1",
        text(&project.ok("stage files dist --tag v1")["pin"])
    );
    project.fails(&publish, 5, "SERVICE_DENIED");

    log_in(&mut project, &[&publisher]);
    for line in [
        &publish,
        "cleanup",
        "doctor --strict",
        "publish files dist --tag v2",
        "channel withdraw v2 --reason test",
        "status",
    ] {
        project.ok(line);
    }
    assert_eq!(project.s3.versions("app/staging/_files/"), [""; 0]);

    log_in(&mut project, &[&reader, &builder]);
    project.ok("stage files dist --tag v1");
    log_in(&mut project, &[&reader]);
    project.write("roots.json", project.read("trust-roots.json"));
    for line in ["fetch --out out", &follow(&project), "history", "mirror site"] {
        project.ok(line);
    }
    project.fails("stage files dist --tag v3", 5, "SERVICE_DENIED");
}
