//! Real cosign and real `model_signing` check a fetched folder, and a real model goes there and back.

use std::path::PathBuf;

use lexops_peers::github::Quirks;

use super::*;
use crate::support::{Cloud, Ran, read_json, shared};

struct Checkers {
    cosign: PathBuf,
    model_signing: PathBuf,
}

impl Checkers {
    fn find() -> Option<Self> {
        let cosign = shared::installed("checkers/bin/cosign")?;
        Some(Self { cosign, model_signing: shared::installed("python/bin/model_signing")? })
    }

    fn run(sandbox: &Sandbox, program: &Path, arguments: &[&str]) -> Ran {
        sandbox.write(
            "key.pem",
            text(&read_json(sandbox.path("trust-roots.json"))[0]["public_key_pem"]),
        );
        // Whatever either might ask of the internet goes to a closed port of this machine instead.
        sandbox.output(
            sandbox.program(program).args(arguments).env("HTTPS_PROXY", "http://127.0.0.1:9"),
        )
    }

    fn cosign(&self, sandbox: &Sandbox, folder: &str, file: &str) -> Ran {
        let (bundle, file) =
            (format!("{folder}/release.sigstore.json"), format!("{folder}/{file}"));
        let arguments = [
            "verify-blob",
            "--key",
            "key.pem",
            "--insecure-ignore-tlog",
            "--bundle",
            &bundle,
            &file,
        ];
        Self::run(sandbox, &self.cosign, &arguments)
    }

    fn model_signing(&self, sandbox: &Sandbox, folder: &str) -> Ran {
        let signature = format!("{folder}/model.sig");
        Self::run(
            sandbox,
            &self.model_signing,
            &["verify", "key", "--public_key", "key.pem", "--signature", &signature, folder],
        )
    }

    /// Both accept the folder, and both refuse it once one byte of `file` has changed.
    #[track_caller]
    fn assert_exact(&self, sandbox: &Sandbox, folder: &str, file: &str) {
        self.cosign(sandbox, folder, file).exits(0).says("Verified OK");
        self.model_signing(sandbox, folder).exits(0).says("Verification succeeded");
        let mut bytes = sandbox.read(&format!("{folder}/{file}"));
        bytes[2] ^= 1;
        sandbox.write(&format!("{folder}/{file}"), bytes);
        self.cosign(sandbox, folder, file).exits(1).says("digest");
        self.model_signing(sandbox, folder).exits(1).says("Hash mismatch").says(file);
    }
}

#[test]
fn both_accept_any_tree_and_refuse_one_changed_byte() {
    let (Some(checkers), sandbox) = (Checkers::find(), project()) else { return };
    write_awkward(&sandbox);
    write_many(&sandbox);
    // The two sort these differently, and `model_signing` passes over git's files.
    sandbox.sh("cd dist; echo 1 >bin-x; echo 2 >.gitattributes; echo 3 >.config; mkdir .github; echo 4 >.github/ci");
    sandbox.ok(&format!("{PUBLISH} --model --hidden"));
    sandbox.ok("fetch v1 --out out");
    for file in
        ["README.md", "docs/my notes~é.md", "data/5.txt", "pkg/__init__.py", ".gitattributes"]
    {
        checkers.cosign(&sandbox, "out", file).exits(0);
    }
    checkers.assert_exact(&sandbox, "out", "weights.bin");

    sandbox
        .sh("cd dist; find * -type f -print0 | xargs -0 sha256sum >../sums; mv ../sums SHA256SUMS");
    sandbox.ok("publish files dist --tag v2 --model");
    sandbox.ok("fetch v2 --out own");
    checkers.assert_exact(&sandbox, "own", "SHA256SUMS");
}

#[test]
fn cosign_checks_each_of_1024_files_and_beyond_that_their_checksums() {
    let (Some(checkers), sandbox) = (Checkers::find(), project()) else { return };
    (0..1024).for_each(|number| sandbox.write(&format!("dist/{number}"), number.to_string()));
    sandbox.ok(PUBLISH);
    sandbox.ok("fetch v1 --out v1");
    checkers.cosign(&sandbox, "v1", "1023").exits(0);

    sandbox.write("dist/one-more", "1");
    sandbox.ok("publish files dist --tag v2");
    assert_comes_back(&sandbox, "v2", "dist");
    checkers.cosign(&sandbox, "../back-v2", "SHA256SUMS").exits(0);
    sandbox.sh("cd ../back-v2; sha256sum --check --strict --quiet SHA256SUMS");
}

/// sentence-transformers/all-MiniLM-L6-v2 (Apache 2.0), as Hugging Face's own client downloads it.
#[test]
fn a_real_model_comes_back_identical_from_a_folder_and_from_a_cache_of_links() {
    let Some(model) = shared::model() else { return };
    let Some((checkers, cloud)) = Checkers::find().zip(Cloud::start(Quirks::default())) else {
        return;
    };
    let mut sandbox = Sandbox::new();
    sandbox.ok("init --github me/model");
    sandbox.configure("signing", r#"{ key_id = "release-1" }"#);
    cloud.attach(&mut sandbox);
    sandbox.write("trust-roots.json", cloud.trust_roots("release-1"));
    sandbox.sh("git init -q; git add .; git commit -qm start");

    let snapshots = model.join("cache/models--sentence-transformers--all-MiniLM-L6-v2/snapshots");
    let links =
        fs_err::read_dir(snapshots).unwrap().next().unwrap().unwrap().path().display().to_string();
    assert!(Path::new(&links).join("1_Pooling/config.json").is_symlink());
    sandbox
        .fails(&format!("stage files {links} --tag v1"), 1, "PATH_UNSAFE")
        .says("--follow-links");

    // In a plain folder the client keeps its own notes under `.cache`.
    let plain = format!("{} --hidden --exclude .cache", model.join("folder").display());
    let pins =
        [("v1", plain), ("v2", format!("{links} --hidden --follow-links"))].map(|(tag, source)| {
            let pin = sandbox.ok(&format!("stage files {source} --tag {tag}"))["pin"].clone();
            sandbox.ok(&format!("publish files --staged {} --tag {tag} --model", text(&pin)));
            sandbox.ok(&format!("cleanup --tag {tag}"));
            assert_comes_back(&sandbox, tag, &links);
            pin
        });
    assert_eq!(pins[0], pins[1]);
    assert_eq!(cloud.storage.names("staging/"), [""; 0]);
    checkers.assert_exact(&sandbox, "../back-v2", "model.safetensors");
}
