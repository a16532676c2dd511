//! Lex's own fleet configuration, around the two small indexes that Lex itself built.

use std::path::PathBuf;

use super::{Sandbox, read_json, shared, text};

pub const PUBLISHERS: [&str; 2] = ["eu-eurlex", "lu-legilux"];

pub struct TinyLex {
    pub sandbox: Sandbox,
    pub data: PathBuf,
    pub ticket: serde_json::Value,
    pub queue_commit: String,
}

impl TinyLex {
    /// `manifests/lex` on the embedded back ends, with a new key and hooks that need no .NET.
    pub fn new() -> Option<Self> {
        let (data, sandbox) = (shared::data("lex/tiny-index")?, Sandbox::new());
        let ticket = read_json(data.join("ticket.json"));
        sandbox.ok("init");
        sandbox.replace("trust-roots.json", "release-1", "test-key");
        sandbox.write("lexops.toml", include_str!("../../../manifests/lex/lexops.toml"));
        sandbox.write("publishers.json", include_str!("../../../manifests/lex/publishers.json"));
        let stored = data.display();
        let queue_commit = sandbox.sh(&format!(
            "for bundle in {stored}/repos/*.bundle; do git clone -q --bare $bundle repos/$(basename $bundle .bundle).git; done
             git init -q -b main; git add lexops.toml; git commit -qm configure; git clone -q --bare . repos/lex-ops.git
             git init -q -b fleet-status ../status; cd ../status; mkdir status; cp {stored}/ticket.json status/index-queue.json
             git add .; git commit -qm status; git push -q ../project/repos/lex-ops.git fleet-status; git rev-parse HEAD"
        ));
        for (key, value) in [
            ("signing", r#"{ key_id = "test-key" }"#.to_owned()),
            ("trust", String::new()),
            ("blobs", String::new()),
            ("releases", String::new()),
            ("azure", String::new()),
            ("git.url", r#""repos/{name}.git""#.to_owned()),
            ("index.runtime_guard", ticket["build_code_commit"].to_string()),
            ("index.model.url", format!(r#""{stored}/eu-eurlex/release/{{file}}""#)),
            ("index.model.remote_names", String::new()),
            (
                "index.hooks.smoke.command",
                r#"["test", "-d", "{code}/src/Lex.Derive", "-a", "-s", "{model_dir}/model.onnx"]"#
                    .to_owned(),
            ),
            (
                "index.hooks.benchmark.command",
                format!(
                    r#"["sh", "-c", "cp $0 $1; exit 5", "{stored}/{{publisher}}/release/retrieval-benchmark-{{publisher}}.json", "{{report}}"]"#
                ),
            ),
        ] {
            sandbox.configure(key, &value);
        }
        Some(Self { sandbox, data, ticket, queue_commit })
    }

    pub fn stored(&self, publisher: &str, name: &str) -> PathBuf {
        self.data.join(publisher).join("release").join(name)
    }

    pub fn tag(&self, publisher: &str) -> String {
        format!("index-{publisher}-{}", text(&self.ticket["ticket_id"]))
    }

    pub fn stage_line(&self, publisher: &str) -> String {
        let [db, vectors] = ["db", "vectors"]
            .map(|extension| self.stored(publisher, &format!("index-{publisher}.{extension}")));
        format!(
            "stage upload --publisher {publisher} --db {} --vectors {}",
            db.display(),
            vectors.display()
        )
    }
}
