//! The example fleet with an application on the fake ARM, and evaluations of its revisions.

use std::ops::Deref;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use jiff::{SignedDuration, Timestamp};
use lexops_peers::Arm;
use p256::{
    ecdsa::{Signature, SigningKey, signature::Signer},
    pkcs8::{EncodePublicKey, LineEnding},
};
use serde_json::{Value, json};

use super::{CloudFleet, Sandbox, sha256, text};

pub const OLD: &str = "web--old";
pub const NEW: &str = "web--new";
/// As [`Arm::picture`] shows the app before a promotion, and after one.
pub const AT_REST: &str = "web--old 100*, web--new 0";
pub const PROMOTED: &str = "web--old 0, web--new 100*";
pub const REPORT: &str = "assistant-eval-report.json";
pub const ADMISSION: &str = "assistant-eval-admission.json";
pub const BROWSER: &str = "assistant-browser-evidence.json";
pub const REVIEWER: u8 = 7;

/// Each hook logs its arguments, and then runs `<its name>.sh` if there is one.
const HOOK: &str = r#"echo "$@" >>hooks.log; name=$1; shift
case $name in
image) echo "registry.invalid/web@sha256:$(printf %064d 7)" >"$1" ;;
browser) cat >"$1" <<END
{"schema": "lex-assistant-browser-evidence/1", "run_at": "$(date -u +%FT%T.1234567+00:00)", "base_url": "$2/",
 "revision_name": "$3", "code_commit": "$4", "artifact_manifest_set": "$5", "candidate_evidence_sha256": "$6",
 "browser_name": "chromium", "samples_milliseconds": [12.5, 40, 8, 31.25, 9], "maximum_p95_milliseconds": 500,
 "latency": {"p50_milliseconds": 12.5, "p95_milliseconds": 40.0, "p99_milliseconds": 40}, "passed": true}
END
esac
[ ! -e "$name.sh" ] || . "./$name.sh"
"#;

/// Two revisions, of which the older has the traffic and the newer is an inactive candidate.
pub struct Deployed<'a> {
    fleet: &'a CloudFleet,
    /// What both were built from.
    pub commit: String,
}

impl Deref for Deployed<'_> {
    type Target = CloudFleet;

    fn deref(&self) -> &CloudFleet {
        self.fleet
    }
}

/// The documents of one evaluation, before their digests and signatures.
pub struct Evaluation {
    pub report: Value,
    pub review: Value,
    pub admission: Value,
    /// The seed of the key that signs the review, and of the one that signs the admission.
    pub signers: [u8; 2],
    /// Pads the admission to this size.
    pub admission_size: Option<usize>,
}

fn key(seed: u8) -> SigningKey {
    SigningKey::from_slice(&[seed; 32]).unwrap()
}

pub fn minutes_from_now(minutes: i64) -> String {
    format!("{:.7}", Timestamp::now() + SignedDuration::from_mins(minutes)).replace('Z', "+00:00")
}

fn image(revision: &str) -> String {
    format!("registry.invalid/web@sha256:{}", sha256(revision))
}

pub fn review_roots(seed: u8) -> String {
    let key = *key(seed).verifying_key();
    let authority = json!({
        "reviewer_id": "entra:reviewer",
        "key_id": "review-1",
        "fingerprint_sha256": sha256(key.to_public_key_der().unwrap()),
        "public_key_pem": key.to_public_key_pem(LineEnding::LF).unwrap(),
    });
    json!({ "schema": "lex-assistant-eval-review-roots/1", "authorities": [authority] }).to_string()
}

impl<'a> Deployed<'a> {
    pub fn on(fleet: &'a CloudFleet) -> Self {
        fleet.write("review-roots.json", review_roots(REVIEWER));
        let commit = fleet.commit("app", "main", "cp $OLDPWD/review-roots.json .");
        let deployed = Self { fleet, commit };
        deployed.configure_all();
        let state = &mut *fleet.cloud.arm.state();
        state.add(OLD, deployed.template(OLD), true);
        state.add(NEW, deployed.template(NEW), false);
        state.traffic = json!([{ "revisionName": OLD, "weight": 100 }]);
        (state.inactive_limit, state.manifest_ids) = (2, vec![sha256("b"), sha256("a")]);
        for (account, name) in [("chat", "small"), ("grading", "large")] {
            let model = json!({ "format": "OpenAI", "name": name, "version": "2025-08-07" });
            let properties = json!({ "provisioningState": "Succeeded", "model": model });
            let deployment = json!({ "name": name, "sku": { "name": "GlobalStandard" }, "properties": properties });
            state.models.insert(account.to_owned(), deployment);
        }
        deployed
    }

    /// With Lex's own names and caps for the files.
    fn configure_all(&self) {
        let lex: toml::Table = include_str!("../../../manifests/lex/lexops.toml").parse().unwrap();
        let (arm, site) = (self.cloud.arm.server.url(), self.cloud.arm.site.url());
        let hook = |line: &str| {
            let command =
                Vec::from_iter(["sh", "-e", "hook.sh"].into_iter().chain(line.split(' ')));
            json!({ "command": command })
        };
        let deploy = json!({
            "subscription": Arm::SUBSCRIPTION, "resource_group": Arm::GROUP, "app": Arm::APP,
            "management_url": arm, "revision_url": format!("{site}/{{host}}"), "public_url": format!("{site}/{{host}}"),
            "patience_seconds": 30, "poll_ms": 1, "keep_inactive": 1,
            "candidate": { "cpu": 1.0, "memory": "2Gi", "replicas": 1, "env": { "MODE": "candidate" } },
            "variables": {
                "code_commit": "CODE_COMMIT", "manifest_set": "MANIFEST_SET", "image": "DEPLOY_IMAGE",
                "file_digests": { "ROOTS_SHA256": "review-roots.json" },
                "model_endpoint": "MODEL_ENDPOINT", "model_deployment": "MODEL",
            },
            "hooks": {
                "image": hook("image {out} {code} {indexes} {manifest_set} {index_tags}"),
                "smoke": [hook("smoke {base_url} {revision}")],
                "probe": [hook("probe {base_url} {revision}")],
            },
        });
        let evaluation = json!({
            "name": "assistant-eval", "title": "Evaluation", "review_roots": "review-roots.json",
            "rollback_arguments": ["--allow-older"], "files": lex["evaluation"]["files"],
            "hooks": {
                "prepare": [hook("prepare {code}")],
                "verify_report": hook("verify_report {report} {admission_signature} {app_id} {code}"),
                "browser": hook("browser {out} {base_url} {revision} {code_commit} {manifest_set} {evidence_sha256}"),
                "verify_release": hook("verify_release {evidence} {manifest} {signature}"),
            },
        });
        for (key, section) in [("deploy", deploy), ("evaluation", evaluation)] {
            self.configure(key, &toml::Value::try_from(section).unwrap().to_string());
        }
        self.write("hook.sh", HOOK);
        self.write("hooks.log", "");
    }

    pub fn template(&self, revision: &str) -> Value {
        let env = json!([
            { "name": "CODE_COMMIT", "value": self.commit },
            { "name": "MANIFEST_SET", "value": sha256("set") },
            { "name": "DEPLOY_IMAGE", "value": image(revision) },
            { "name": "ROOTS_SHA256", "value": sha256("an earlier file") },
            { "name": "MODEL_ENDPOINT", "value": "https://Chat.openai.invalid/" },
            { "name": "MODEL", "value": "small" },
            { "name": "API_KEY", "secretRef": "api-key" },
        ]);
        let resources = json!({ "cpu": 1.0, "memory": "2.0Gi" });
        json!({
            "containers": [{ "name": "web", "image": image(revision), "resources": resources, "env": env }],
            "scale": { "minReplicas": 1, "maxReplicas": 1, "rules": [{ "name": "http" }] },
        })
    }

    /// A passing one, whose admission has just expired.
    pub fn evaluation(&self, revision: &str) -> Evaluation {
        let container = self.cloud.arm.state().revision(revision).template["containers"][0].clone();
        let variable = |name| {
            container["env"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap()
        };
        let [commit, set] =
            ["CODE_COMMIT", "MANIFEST_SET"].map(|name| text(&variable(name)["value"]));
        let (app, image) = (Arm::id("Microsoft.App/containerApps/web"), text(&container["image"]));
        let host = format!("{revision}.{}", Arm::DOMAIN);
        let facts = format!(
            "{}\n{revision}\n{}\n{image}\n1\n2147483648\n1\n1\n0\n{commit}\n{set}\nchat.openai.invalid\nsmall",
            app.to_lowercase(),
            host.to_lowercase()
        );
        let model = |account: &str, name: &str| {
            json!({
                "resource_id": Arm::id(&format!("Microsoft.CognitiveServices/accounts/{account}")),
                "endpoint": format!("https://{account}.openai.invalid"), "deployment": name, "sku": "GlobalStandard",
                "model_format": "OpenAI", "model_name": name, "model_version": "2025-08-07",
            })
        };
        let (report, review, admission) = (
            json!({
                "schema": "lex-assistant-eval-report/3", "run_at": minutes_from_now(-10),
                "activation_gate_passed": true, "gate_failures": [],
                "identity": {
                    "target": {
                        "revision_name": revision, "code_commit": commit, "artifact_manifest_set": set,
                        "image": image, "cpu": 1.0, "evidence_sha256": sha256(facts),
                    },
                    "candidate_model": model("chat", "small"), "grader_model": model("grading", "large"),
                    "index_manifest_ids": [sha256("a"), sha256("b")],
                },
            }),
            json!({
                "schema": "lex-assistant-eval-review/1", "key_id": "review-1", "reviewer_id": "entra:reviewer",
                "reviewed_at": "2026-08-20T05:15:09Z", "decision": "approved",
            }),
            json!({
                "schema": "lex-assistant-eval-admission/1", "key_id": "review-1", "reviewer_id": "entra:reviewer",
                "candidate_revision": revision, "candidate_image": image, "code_commit": commit,
                "artifact_manifest_set": set, "issued_at": minutes_from_now(-21), "expires_at": minutes_from_now(-1),
                "nonce": "n".repeat(43),
            }),
        );
        Evaluation { report, review, admission, signers: [REVIEWER; 2], admission_size: None }
    }

    /// Stages a passing evaluation. Gives the command that publishes it, and its tag.
    pub fn staged(&self, revision: &str) -> (String, String) {
        self.evaluation(revision).write(self);
        let tag = text(&self.ok("stage evaluation run")["tag"]).to_owned();
        (format!("publish evaluation --tag {tag} --revision {revision}"), tag)
    }

    /// As another tool would stage it: with no check. Gives the command that publishes it.
    pub fn staged_by_hand(
        &self,
        evaluation: &Evaluation,
        edit: impl FnOnce(&mut Vec<(String, Vec<u8>)>),
    ) -> String {
        let mut files = evaluation.files();
        let tag = format!("assistant-eval-{:.12}-{:.12}", self.commit, sha256(&files[0].1));
        edit(&mut files);
        let draft = json!({ "tag_name": tag, "draft": true, "name": "Pending", "target_commitish": "main" });
        let (_, made) = self.cloud.github.direct("POST", "/repos/example/ops/releases", draft);
        for (name, bytes) in files {
            self.cloud.github.state().add_asset(made["id"].as_u64().unwrap(), &name, &bytes);
        }
        format!("publish evaluation --tag {tag} --revision {NEW}")
    }

    /// Publishes evidence of `target`, and gives the flags that move the traffic to it.
    pub fn evaluated(&self, target: &str, current: &str) -> String {
        let (publish, tag) = self.staged(target);
        self.ok(&publish);
        format!("--revision {target} --expected-current {current} --evaluation {tag}")
    }

    pub fn picture(&self) -> String {
        self.cloud.arm.picture()
    }

    /// The names of the hooks that have run since the last call.
    pub fn hooks_run(&self) -> String {
        let log = self.text("hooks.log");
        self.write("hooks.log", "");
        Vec::from_iter(log.lines().filter_map(|line| line.split(' ').next())).join(" ")
    }

    /// The states of each receipt, oldest first.
    pub fn receipts(&self) -> Vec<String> {
        let state = &mut *self.cloud.github.state();
        state.repository("example/ops").deployments.iter().map(|it| it.states.join(" ")).collect()
    }

    /// Starts a command, and returns once it is inside this hook. It stays there until `go` exists.
    pub fn until_hook(&self, line: &str, hook: &str) -> std::process::Child {
        let _ = ["entered", "go"].map(|name| std::fs::remove_file(self.path(name)));
        let wait =
            "touch entered; n=0; while [ ! -e go ] && [ $((n+=1)) -lt 1200 ]; do sleep 0.05; done";
        self.write(&format!("{hook}.sh"), wait);
        let child = self.spawn(&format!("{line} --json"));
        super::wait_until("the hook has started", || self.path("entered").exists());
        fs_err::remove_file(self.path(&format!("{hook}.sh"))).unwrap();
        child
    }
}

impl Evaluation {
    /// A digest that a test has set is kept. The report comes first.
    pub fn files(&self) -> Vec<(String, Vec<u8>)> {
        let cases = r#"{"schema": "lex-assistant-eval/3", "frozen_at": "2026-08-16T02:51:37Z", "author_id": "system:author"}"#;
        let with = |document: &Value, members: &[(&str, String)]| {
            let mut document = document.clone();
            for (key, value) in members {
                document.as_object_mut().unwrap().entry(*key).or_insert(json!(value));
            }
            format!("{document:#}\n").replace('\n', "\r\n")
        };
        let review = with(&self.review, &[("cases_sha256", sha256(cases))]);
        let admission = with(&self.admission, &[("catalog_sha256", sha256(cases))]);
        let admission = admission.clone()
            + &" ".repeat(self.admission_size.map_or(0, |size| size - admission.len()));
        let report = with(
            &self.report,
            &[
                ("cases_sha256", sha256(cases)),
                ("admission_sha256", sha256(&admission)),
                ("admission_run_identity", sha256(text(&self.admission["nonce"]))[..16].to_owned()),
            ],
        );
        let sign = |seed, text: &str| {
            let signature: Signature = key(seed).sign(text.as_bytes());
            URL_SAFE_NO_PAD.encode(signature.to_bytes()) + "\r\n"
        };
        let files = [
            (REPORT, report),
            ("assistant-cases-v3.json", cases.to_owned()),
            ("assistant-cases-v3.review.sig", sign(self.signers[0], &review)),
            ("assistant-cases-v3.review.json", review),
            ("assistant-eval-admission.sig", sign(self.signers[1], &admission)),
            (ADMISSION, admission),
        ];
        files.map(|(name, text)| (name.to_owned(), text.into_bytes())).into()
    }

    /// Into the folder `run`.
    pub fn write(&self, sandbox: &Sandbox) {
        self.files().iter().for_each(|(name, bytes)| sandbox.write(&format!("run/{name}"), bytes));
    }
}
