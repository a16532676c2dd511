//! The example fleet, and the steps that most tests take in it.

use std::{
    ops::{Deref, DerefMut},
    sync::LazyLock,
};

use serde_json::Value;

use super::{Sandbox, text};

pub const PUBLISH: &str = "publish index --publisher alpha";

pub struct Example {
    sandbox: Sandbox,
    /// The first ticket, and its commit on the status branch.
    pub ticket: String,
    pub queue_commit: String,
}

impl Deref for Example {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl DerefMut for Example {
    fn deref_mut(&mut self) -> &mut Sandbox {
        &mut self.sandbox
    }
}

impl Example {
    /// A copy of one that is made once, since making it starts git some 250 times. So all have the
    /// same keys and the same ticket.
    pub fn new() -> Self {
        static ORIGINAL: LazyLock<Example> = LazyLock::new(|| {
            let root = lexops_peers::kept("example").join("project");
            fs_err::create_dir_all(&root).unwrap();
            Example::within(Sandbox::at(root), "")
        });
        let sandbox = Sandbox::new();
        sandbox.output(sandbox.program("cp").arg("-a").arg(ORIGINAL.path(".")).arg(".")).exits(0);
        Self {
            sandbox,
            ticket: ORIGINAL.ticket.clone(),
            queue_commit: ORIGINAL.queue_commit.clone(),
        }
    }

    /// A new one, with keys of its own.
    pub fn with(flags: &str) -> Self {
        Self::within(Sandbox::new(), flags)
    }

    fn within(sandbox: Sandbox, flags: &str) -> Self {
        let made = sandbox.ok(&format!("init --example . {flags}"));
        sandbox.configure("network", "{ attempts = 3, first_pause_ms = 1, patience_seconds = 1 }");
        Self {
            ticket: text(&made["ticket_id"]).to_owned(),
            queue_commit: text(&made["queue_commit"]).to_owned(),
            sandbox,
        }
    }

    /// With alpha's index staged.
    pub fn staged() -> Self {
        let example = Self::new();
        example.stage("alpha");
        example
    }

    /// With alpha's index published.
    pub fn published() -> Self {
        let example = Self::staged();
        example.ok(PUBLISH);
        example
    }

    pub fn stage_line(publisher: &str) -> String {
        format!(
            "stage upload --publisher {publisher} --db build/index-{publisher}.db --vectors build/index-{publisher}.vectors"
        )
    }

    pub fn stage(&self, publisher: &str) -> Value {
        self.ok(&Self::stage_line(publisher))
    }

    /// Alpha's first release.
    pub fn tag(&self) -> String {
        format!("index-alpha-{}", self.ticket)
    }

    pub fn staged_blob(&self, name: &str) -> String {
        format!("staging/alpha/{}/{name}", self.ticket)
    }

    pub fn claim_blob(&self) -> String {
        format!("publication-runs/alpha/{}.json", self.ticket)
    }

    pub fn claim(&self) -> Value {
        self.blob(&self.claim_blob())
            .map_or(Value::Null, |bytes| serde_json::from_slice(&bytes).unwrap())
    }

    pub fn edit_claim(&self, edit: impl FnOnce(&mut Value)) {
        let mut claim = self.claim();
        edit(&mut claim);
        self.put_blob(&self.claim_blob(), claim.to_string());
    }

    /// Builds the newest ticket's index again, with the command that `ticket checkout` prints.
    pub fn build(&self, publisher: &str) {
        let checkout = self.ok(&format!("ticket checkout --publisher {publisher}"));
        let command: Vec<_> =
            checkout["build_command"].as_array().unwrap().iter().map(text).collect();
        self.output(self.program(command[0]).args(&command[1..])).exits(0);
        for (member, extension) in [("index", "db"), ("vectors", "vectors")] {
            fs_err::rename(
                text(&checkout[member]),
                self.path(&format!("build/index-{publisher}.{extension}")),
            )
            .unwrap();
        }
    }

    /// Advances a corpus, then queues, builds and stages its ticket. Gives the tag.
    pub fn stage_next(&self, publisher: &str) -> String {
        self.ok(&format!("example amend --publisher {publisher}"));
        self.ok(&format!("ticket build --publisher {publisher} --queue"));
        self.build(publisher);
        text(&self.stage(publisher)["tag"]).to_owned()
    }

    /// Makes the benchmark hook a shell script, in which `benchmark` runs the real one.
    pub fn wrap_benchmark(&self, script: &str) {
        let script = format!(
            r#"lexops=$1 index=$2 vectors=$3 model=$4 report=$5 id=$6 now=$7
            benchmark() {{
                "$lexops" example benchmark --index "$index" --vectors "$vectors" --model-dir "$model" \
                    --cases benchmark-cases.json --out "$report" --manifest-id "$id" --now "$now" >/dev/null
            }}
            {script}"#
        );
        self.write("hook.sh", script);
        let command = r#"["sh", "hook.sh", "{lexops}", "{index}", "{vectors}", "{model_dir}", "{report}", "{manifest_id}", "{now}"]"#;
        self.configure("index.hooks.benchmark.command", command);
    }

    /// Starts a publication, and returns once it is inside the benchmark hook. It stays there until
    /// the file `go` exists.
    pub fn publish_until_benchmark(&self) -> std::process::Child {
        self.wrap_benchmark("echo $$ >> entered; n=0; while [ ! -e go ] && [ $((n+=1)) -lt 600 ]; do sleep 0.05; done; benchmark");
        let child = self.spawn(&format!("{PUBLISH} --json"));
        super::wait_until("the hook has started", || {
            fs_err::read(self.path("entered")).is_ok_and(|pids| !pids.is_empty())
        });
        child
    }

    /// The end that every recovery must reach.
    #[track_caller]
    pub fn assert_finished(&self) {
        assert_eq!(self.public_tags(), [self.tag()]);
        assert_eq!(self.drafts(), [0; 0]);
        assert_eq!(self.pointed("alpha"), Some(self.tag()));
        assert_eq!(
            (&self.claim()["state"], &self.claim()["holder"]),
            (&"done".into(), &Value::Null)
        );
    }
}
