//! Projects that publish to Azurite and to the fakes of GitHub, Key Vault, Entra and ARM.

use std::ops::{Deref, DerefMut};

use lexops_peers::{
    Arm, ArmState, Entra, GitHub, SavedBlobs, Server, Storage, Vault,
    github::{self, Quirks},
};
use serde_json::{Value, json};

use super::{Example, Sandbox, channel_in, read_json, sha256, text};

pub(super) const QUICK: &str = "{ attempts = 3, first_pause_ms = 1, patience_seconds = 3 }";

pub struct Cloud {
    pub github: GitHub,
    pub entra: Entra,
    pub vault: Vault,
    pub storage: Storage,
    pub arm: Arm,
}

impl Cloud {
    /// Nothing, and a skip, when Azurite is not installed.
    pub fn start(quirks: Quirks) -> Option<Self> {
        let entra = Entra::start();
        let (storage, vault) = (Storage::start(&entra)?, Vault::start(&entra));
        Some(Self { github: GitHub::start(quirks), arm: Arm::start(&entra), entra, vault, storage })
    }

    /// Sets every endpoint, and the variables by which a workflow names the services.
    pub fn attach(&self, sandbox: &mut Sandbox) {
        attach_github(&self.github, sandbox);
        let fingerprint = &self.vault.trust_root("")["fingerprint_sha256"];
        for (key, value) in [
            ("network.ca_file", json!(lexops_peers::ca_file())),
            ("signing.fingerprint", fingerprint.clone()),
            ("signing.key_vault.version", json!(Vault::VERSION)),
            ("signing.key_vault.url", json!(self.vault.server.url())),
            ("blobs.kind", json!("azure")),
            ("blobs.container", json!(Storage::CONTAINER)),
            ("blobs.url", json!(format!("{}/{{account}}", self.storage.server.url()))),
            ("azure.login", json!("oidc")),
            ("azure.authority", json!(self.entra.server.url())),
        ] {
            sandbox.configure(key, &value.to_string());
        }
        for (name, value) in [
            ("AZURE_INDEX_STORAGE_ACCOUNT", Storage::ACCOUNT),
            // Loading the system's certificates would take a tenth of each run.
            ("SSL_CERT_FILE", &lexops_peers::ca_file().display().to_string()),
            ("AZURE_KEY_VAULT", "vault"),
            ("AZURE_KEY_NAME", Vault::KEY),
            ("AZURE_CLIENT_ID", Entra::CLIENT),
            ("AZURE_TENANT_ID", Entra::TENANT),
            ("ACTIONS_ID_TOKEN_REQUEST_URL", &self.entra.oidc_url()),
            ("ACTIONS_ID_TOKEN_REQUEST_TOKEN", Entra::RUNNER_TOKEN),
        ] {
            sandbox.set(name, value);
        }
    }

    /// The vault's key as the only one in a project's trust roots.
    pub fn trust_roots(&self, key_id: &str) -> String {
        json!([self.vault.trust_root(key_id)]).to_string()
    }

    pub fn servers(&self) -> [&Server; 8] {
        let Self { github: GitHub { api, uploads, downloads, .. }, storage, vault, entra, arm } =
            self;
        [
            api,
            uploads,
            downloads,
            &storage.server,
            &vault.server,
            &entra.server,
            &arm.server,
            &arm.site,
        ]
    }

    pub fn clear_logs(&self) {
        self.servers().into_iter().for_each(Server::clear_log);
    }

    pub fn heal(&self) {
        self.servers().into_iter().for_each(Server::heal);
    }
}

pub fn attach_github(github: &GitHub, sandbox: &mut Sandbox) {
    sandbox.configure("network", QUICK);
    sandbox.configure("releases.kind", r#""github""#);
    sandbox.configure("github.api_url", &json!(github.api_url()).to_string());
    sandbox.set("GH_TOKEN", GitHub::OWNER_TOKEN);
    sandbox.set("LEXOPS_ATTESTATION_ROOT", lexops_peers::attestation_root().display());
    github.state().git_root = Some(sandbox.path("repos"));
}

/// The example fleet on the cloud back ends. Its git repositories stay in their folders.
pub struct CloudFleet {
    example: Example,
    pub cloud: Cloud,
}

impl Deref for CloudFleet {
    type Target = Example;

    fn deref(&self) -> &Example {
        &self.example
    }
}

impl DerefMut for CloudFleet {
    fn deref_mut(&mut self) -> &mut Example {
        &mut self.example
    }
}

/// What the services held. The project's folder is kept beside itself.
pub struct Saved {
    github: github::State,
    arm: ArmState,
    blobs: SavedBlobs,
}

impl CloudFleet {
    pub fn new() -> Option<Self> {
        Self::with_quirks(Quirks::default())
    }

    pub fn with(flags: &str) -> Option<Self> {
        let cloud = Cloud::start(Quirks::default())?;
        Some(Self::on(cloud, Example::with(flags)))
    }

    pub fn with_quirks(quirks: Quirks) -> Option<Self> {
        Some(Self::on(Cloud::start(quirks)?, Example::new()))
    }

    pub fn save(&self) -> Saved {
        let Cloud { github, arm, storage, .. } = &self.cloud;
        self.sh("cp -a . ../saved");
        Saved { github: github.state().clone(), arm: arm.state().clone(), blobs: storage.save() }
    }

    pub fn restore(&self, saved: &Saved) {
        self.sh("cd ..; rm -rf project; cp -a saved project");
        *self.cloud.github.state() = saved.github.clone();
        *self.cloud.arm.state() = saved.arm.clone();
        self.cloud.storage.restore(&saved.blobs);
        self.cloud.clear_logs();
    }

    /// Leaves what a new hosted runner would have: no ledger, no downloads and no hand-off.
    pub fn forget_all(&self) {
        self.forget_local_state();
        let _ = std::fs::remove_dir_all(self.path(".lexops/store"));
    }

    /// Stands for the wait until a dead run's claim lapses.
    pub fn expire_claims(&self) {
        let storage = &self.cloud.storage;
        for name in storage.names("publication-runs/") {
            let mut claim = storage.json(&name);
            if claim["holder"].is_object() {
                claim["holder"]["expires_at"] = "2000-01-01T00:00:00Z".into();
                storage.put(&name, &claim.to_string());
            }
        }
        self.sh(r#"for repository in repos/*.git; do export GIT_DIR=$repository
            for claim in $(git for-each-ref --format='%(refname)' refs/lexops/records); do
                blob=$(git show $claim:value.json | sed 's/"expires_at": "2/"expires_at": "1/' | git hash-object -w --stdin)
                git update-ref $claim $(git commit-tree -m expired $(printf '100644 blob %s\tvalue.json' $blob | git mktree))
            done; done"#);
    }

    /// The tag that a channel of `example/app` names.
    pub fn channel(&self, channel: &str) -> Option<String> {
        channel_in(&|name| self.record(name), "example/app", channel)
    }

    /// A record of the signed channels, from Azurite or else from the branch of `example/app`.
    pub fn record(&self, name: &str) -> Option<Vec<u8>> {
        match self.cloud.storage.names(name).is_empty() {
            true => self.on_branch(&self.path("repos/app.git"), name),
            false => Some(self.cloud.storage.json(name).to_string().into()),
        }
    }

    /// The flags by which a person vouches for alpha's index.
    pub fn pins(&self) -> String {
        let [index, vectors] =
            ["db", "vectors"].map(|it| sha256(self.read(&format!("build/index-alpha.{it}"))));
        format!("--index-sha256 {index} --vectors-sha256 {vectors}")
    }

    fn on(cloud: Cloud, mut example: Example) -> Self {
        cloud.attach(&mut example);
        let key_id = text(&read_json(example.path("trust-roots.json"))[0]["key_id"]).to_owned();
        example.write("trust-roots.json", cloud.trust_roots(&key_id));
        Self { example, cloud }
    }

    /// With alpha's index staged, and nothing in the servers' logs.
    pub fn staged() -> Option<Self> {
        let fleet = Self::new()?;
        fleet.stage("alpha");
        fleet.cloud.clear_logs();
        Some(fleet)
    }

    pub fn claim(&self) -> Value {
        self.cloud.storage.json(&self.claim_blob())
    }

    /// The end that every recovery must reach.
    #[track_caller]
    pub fn assert_finished(&self) {
        let Cloud { github, storage, .. } = &self.cloud;
        assert_eq!(github.public_tags(), [self.tag()]);
        assert_eq!(github.drafts(), [0; 0]);
        assert_eq!(storage.json("current/alpha.json")["release_tag"], self.tag());
        assert_eq!(self.claim()["state"], "done");
    }
}

/// A maintainer's checkout with a folder to publish: GitHub and a key, and no Azure.
pub struct Tool {
    sandbox: Sandbox,
    pub github: GitHub,
    pub head: String,
}

impl Deref for Tool {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl DerefMut for Tool {
    fn deref_mut(&mut self) -> &mut Sandbox {
        &mut self.sandbox
    }
}

impl Tool {
    pub const REPOSITORY: &str = "me/tool";
    pub const PUBLISH: &str = "publish files dist --tag v1.0.0";

    pub fn new() -> Self {
        Self::with(Quirks::default())
    }

    pub fn with(quirks: Quirks) -> Self {
        let (github, mut sandbox) = (GitHub::start(quirks), Sandbox::new());
        sandbox.ok(&format!("init --github {}", Self::REPOSITORY));
        attach_github(&github, &mut sandbox);
        let head = sandbox.sh("git init -q; git add .; git commit -qm start; git rev-parse HEAD");
        sandbox.write("dist/tool.tar.gz", "tool ".repeat(60_000));
        Self { sandbox, github, head }
    }

    /// The bare repository at GitHub.
    pub fn git_dir(&self) -> std::path::PathBuf {
        self.github.state().git_dir(Self::REPOSITORY)
    }

    /// What GitHub shows as Latest.
    pub fn latest(&self) -> String {
        let (_, release) = self.github.direct("GET", "/repos/me/tool/releases/latest", json!(null));
        release["tag_name"].as_str().unwrap_or_default().to_owned()
    }

    #[track_caller]
    pub fn assert_finished(&self) {
        assert_eq!(self.github.public_tags(), ["v1.0.0"]);
        assert_eq!(self.github.drafts(), [0; 0]);
    }
}
