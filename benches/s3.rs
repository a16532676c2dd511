//! `publish files` and `fetch` on real MinIO, beside rclone. rclone reads its upload back too.

mod support;

use std::{path::Path, process::Command};

use lexops_peers::{S3, shared};
use support::{ROUNDS, Sample, lexops, report, time};

const MIB: usize = 512;

fn main() {
    let rclone = shared::installed("s3/bin/rclone").expect("scripts/install-peers installs it");
    for files in [1, 16] {
        let folder = support::folder();
        let folder = folder.path();
        fs_err::create_dir(folder.join("dist")).unwrap();
        for file in 0..files {
            let mut random = Command::new("openssl");
            random.current_dir(folder).args(["rand", "-out", &format!("dist/{file}.bin")]);
            assert!(random.arg(((MIB << 20) / files).to_string()).status().unwrap().success());
        }

        let [mut published, mut copied, mut fetched, mut copied_back] = [const { Vec::new() }; 4];
        for round in 0..ROUNDS {
            let s3 = S3::minio().expect("scripts/install-peers installs it");
            let (project, bucket) = (folder.join(round.to_string()), &s3.bucket);
            fs_err::create_dir(&project).unwrap();
            let ours = |line: &str| {
                let mut command = lexops(&project, line);
                command.envs(s3.environment()).env("AWS_ENDPOINT_URL", s3.direct_url());
                time(command)
            };
            let peer = |line: &str| time(rclone_on(&s3, &rclone, &project, line));
            ours(&format!("init --s3 s3://{bucket}/lexops"));

            let up = peer(&format!("copy ../dist minio:{bucket}/rclone"));
            let check = peer(&format!("check --download ../dist minio:{bucket}/rclone"));
            copied.push(Sample { seconds: up.seconds + check.seconds, ..up });
            published.push(ours("publish files ../dist --tag v1"));
            copied_back.push(peer(&format!("copy minio:{bucket}/rclone theirs")));
            fetched.push(ours("fetch v1 --out ours"));
            fs_err::remove_dir_all(project).unwrap();
        }
        report(&format!("publish files, {MIB} MiB in {files}"), &published, &copied, Some(1.0));
        report(&format!("fetch, {MIB} MiB in {files}"), &fetched, &copied_back, Some(1.0));
    }
}

/// At its default settings, with only the login that it is given.
fn rclone_on(s3: &S3, program: &Path, folder: &Path, line: &str) -> Command {
    let mut command = Command::new(program);
    command.current_dir(folder).env_clear().args(["--config=", "--quiet"]).args(line.split(' '));
    for (setting, value) in [
        ("TYPE", "s3"),
        ("PROVIDER", "Minio"),
        ("ENDPOINT", s3.direct_url()),
        ("ENV_AUTH", "false"),
        ("ACCESS_KEY_ID", S3::KEY_ID),
        ("SECRET_ACCESS_KEY", S3::SECRET),
    ] {
        command.env(format!("RCLONE_CONFIG_MINIO_{setting}"), value);
    }
    command
}
