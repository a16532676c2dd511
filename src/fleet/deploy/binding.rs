//! Whether a revision is the one that some evidence is about: as Azure describes it, and as it
//! describes itself.
//!
//! Numbers are compared by value, Azure's ids and host names without case, and all else exactly.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use super::{
    Control, DeployError,
    control::{Look, not_yet},
};
use crate::{
    documents::{
        Commit, RevisionName, Sha256,
        lex::evaluation::{Identity, Model},
    },
    error::{Context, Mismatch, Result, listed, same, same_or_absent},
    services::{apps::Revision, hooks::Values, http::is_private_channel},
    system::Sink,
    verify::lex::evidence::Findings,
};

const ATTESTATION_LIMIT: u64 = 1 << 20;

/// What a revision is meant to run.
#[derive(Clone)]
pub(crate) struct Build {
    pub(crate) code_commit: Commit,
    pub(crate) manifest_set: Sha256,
    pub(crate) image: String,
}

impl Build {
    pub(crate) fn of(findings: &Findings) -> Self {
        let target = findings.target();
        Self {
            code_commit: target.code_commit.clone(),
            manifest_set: target.artifact_manifest_set,
            image: findings.admission.candidate_image.clone(),
        }
    }
}

/// A revision that runs, has no traffic, and answers on its own host name.
pub(crate) struct Running {
    revision: Revision,
    pub(crate) base_url: String,
    served: Served,
}

/// What the application says that it runs.
#[derive(Deserialize)]
struct Served {
    deployment: Value,
    #[serde(default)]
    artifact_manifests: Vec<Value>,
}

impl Control {
    /// What a hook may know of a running revision.
    pub(crate) fn values(&self, running: &Running, build: &Build) -> Values {
        vec![
            ("app_id", self.app.id.as_str().into()),
            ("revision", running.revision.name.as_str().into()),
            ("base_url", running.base_url.clone().into()),
            ("code_commit", build.code_commit.as_str().into()),
            ("manifest_set", build.manifest_set.to_string().into()),
            ("image", build.image.clone().into()),
        ]
    }

    /// "Running" comes before the weight and the host name have settled, so all three are awaited.
    pub(crate) async fn running(&self, name: &RevisionName, build: &Build) -> Result<Running> {
        let look = || async {
            let revision = self.revision(name).await?;
            let properties = &revision.properties;
            let seen = format!(
                "Azure says active {}, runningState {}, trafficWeight {}",
                properties.active,
                json!(properties.running_state),
                json!(properties.traffic_weight),
            );
            let host = match (properties.traffic_weight, &properties.fqdn) {
                _ if revision.has_failed() => {
                    return Err(DeployError::Failed(name.clone(), seen).into());
                }
                (Some(weight @ 1..), _) => {
                    return Err(DeployError::HasTraffic { revision: name.clone(), weight }.into());
                }
                (Some(0), Some(host)) if revision.is_running() && !host.is_empty() => host,
                _ => return not_yet(seen),
            };
            let base_url = address(&self.settings.revision_url, host)?;
            let served = self.serves(&base_url, build).await?.about(seen);
            Ok(served.map(|served| Running { revision, base_url, served }))
        };
        self.wait(&format!("{name} is ready"), look).await
    }

    /// Waits until the public address answers with this build.
    pub(super) async fn publicly_serving(&self, build: &Build) -> Result<()> {
        let url =
            address(&self.settings.public_url, self.app.read().await?.host().unwrap_or_default())?;
        self.wait(&format!("{url} has the new revision"), || self.serves(&url, build))
            .await
            .map(drop)
    }

    /// No answer may be a matter of time. So may another build's, and if that lasts it is a refusal.
    async fn serves(&self, base_url: &str, build: &Build) -> Look<Served> {
        let url = format!("{base_url}{}", self.settings.attestation_path);
        let (sink, action) = (Sink::memory(ATTESTATION_LIMIT), format!("reading {url}"));
        let parsed = url.parse().map_err(|_| DeployError::Usage(format!("{url} is not a URL")))?;
        if let Err(error) = self.app.arm.http.download(&action, parsed, &sink).await {
            return not_yet(error.to_string());
        }
        let served: Served = match serde_json::from_slice(&sink.into_bytes()) {
            Ok(served) => served,
            Err(error) => return not_yet(format!("{url} is no attestation: {error}")),
        };
        let compared = [
            ("artifact_manifest_set", build.manifest_set.to_string()),
            ("code_commit", build.code_commit.to_string()),
            ("image", build.image.clone()),
        ]
        .into_iter()
        .try_for_each(|(field, expected)| {
            let found = served.deployment[field].as_str().map(|it| format!("{it:.300}"));
            same_or_absent(format_args!("deployment.{field}"), Some(&expected), found.as_ref())
        });
        Ok(compared.about(url).map(|()| served))
    }

    pub(super) fn check_build(&self, revision: &Revision, build: &Build) -> Result<()> {
        let names = &self.settings.variables;
        let variable = |name: &str, expected: String| {
            same_or_absent(name, Some(expected.as_str()), revision.variable(name))
        };
        same("its image", build.image.as_str(), revision.image())
            .and(variable(&names.code_commit, build.code_commit.to_string()))
            .and(variable(&names.manifest_set, build.manifest_set.to_string()))
            .and(names.image.iter().try_for_each(|name| variable(name, build.image.clone())))
            .about(&revision.name)
    }

    /// A revision cannot be changed, so `deploy.candidate` must be as it was when that was made, and so must the variables in `env`.
    pub(super) fn check_settings(
        &self,
        revision: &Revision,
        env: &BTreeMap<String, String>,
    ) -> Result<()> {
        let (wanted, facts) = (&self.settings.candidate, self.facts(revision));
        let replicas = wanted.replicas.map(|it| it.to_string());
        let sizes = [
            ("cpu", wanted.cpu.map(|it| it.to_string())),
            ("memory", wanted.memory.as_deref().map(bytes)),
            ("min replicas", replicas.clone()),
            ("max replicas", replicas),
        ];
        for (name, found) in &facts {
            if let Some((_, Some(expected))) = sizes.iter().find(|(size, _)| size == name) {
                same(name, expected, found).about(&revision.name)?;
            }
        }
        let same_variable = |(name, value): (&String, &String)| {
            same_or_absent(name, Some(value.as_str()), revision.variable(name))
        };
        env.iter().try_for_each(same_variable).about(&revision.name)
    }

    /// All that can be compared while the revision is inactive.
    pub(crate) async fn check_at_rest(
        &self,
        revision: &Revision,
        findings: &Findings,
    ) -> Result<()> {
        self.check_build(revision, &Build::of(findings))?;
        let Identity { candidate_model: candidate, grader_model: grader, .. } =
            &findings.report.identity;
        let (endpoint, deployment) = self.model_of(revision);
        same("the host of its model", &host_of(&candidate.endpoint), &endpoint)
            .and(same("its model's deployment", candidate.deployment.as_str(), deployment))
            .about(&revision.name)?;

        for (field, model) in [("candidate_model", candidate), ("grader_model", grader)] {
            self.check_model(model).await.about(format!("the report's {field}, against Azure"))?;
        }
        let accounts = [candidate, grader].map(|it| it.resource_id.folded());
        let names = [candidate, grader].map(|it| it.model_name.clone());
        for (field, [first, second]) in [("resource_id", accounts), ("model_name", names)] {
            if first == second {
                let field = format!("the report's grader_model.{field}");
                return Err(Mismatch::new(field, "another than the candidate's", second).into());
            }
        }
        Ok(())
    }

    async fn check_model(&self, model: &Model) -> Result<()> {
        let absent = || {
            let expected = format!("{:.80} in {}", model.deployment, model.resource_id);
            Mismatch::new("deployment", expected, "no such deployment")
        };
        let (endpoint, found) =
            self.app.model(&model.resource_id, &model.deployment).await?.ok_or_else(absent)?;
        let folded = |url: &str| url.trim_end_matches('/').to_ascii_lowercase();
        same("endpoint", &folded(&model.endpoint), &folded(&endpoint))?;
        same("sku", &model.sku, &found.sku.name)?;
        same("model_format", &model.model_format, &found.properties.model.format)?;
        same("model_name", &model.model_name, &found.properties.model.name)?;
        same("model_version", &model.model_version, &found.properties.model.version)?;
        let state = found.properties.provisioning_state.to_ascii_lowercase();
        Ok(same("provisioningState", "succeeded", &state)?)
    }

    /// Starts the evaluated revision, and requires that it is exactly what was evaluated.
    pub(crate) async fn start_evaluated(&self, findings: &Findings) -> Result<Running> {
        let (target, name) = (findings.target(), &findings.target().revision_name);
        self.activate(name).await?;
        let running = self.running(name, &Build::of(findings)).await?;

        let facts = self.facts(&running.revision);
        let found = Sha256::of(facts.each_ref().map(|(_, it)| it.as_str()).join("\n").as_bytes());
        if found != target.evidence_sha256 {
            let theirs = listed(facts.iter().map(|(name, value)| format!("{name} {value}")));
            let ours = format!("{:.2000}", json!(target.other).to_string());
            let found = format!("{found}\n  the report says: {ours}\n  Azure says: {theirs}");
            return Err(Mismatch::new("evidence_sha256", target.evidence_sha256, found))
                .about(name);
        }
        if let Some(expected) = &findings.report.identity.index_manifest_ids {
            let served = running.served.artifact_manifests.iter();
            let served = served.map(|it| it["sha256"].as_str().unwrap_or_default().to_owned());
            let [expected, served] =
                [Vec::from_iter(expected.iter().map(ToString::to_string)), served.collect()].map(
                    |mut ids| {
                        ids.sort();
                        listed(ids)
                    },
                );
            same("index_manifest_ids", &expected, &served).about(name)?;
        }
        Ok(running)
    }

    /// What `evidence_sha256` is the digest of, in order.
    fn facts(&self, revision: &Revision) -> [(&'static str, String); 13] {
        let (resources, scale) =
            (&revision.container()["resources"], &revision.properties.template["scale"]);
        let number = |value: &Value| value.as_f64().map(|it| it.to_string()).unwrap_or_default();
        let variable = |name| revision.variable(name).unwrap_or_default().to_owned();
        let (endpoint, deployment) = self.model_of(revision);
        [
            ("app", self.app.id.folded()),
            ("revision", revision.name.to_string()),
            ("host", revision.properties.fqdn.clone().unwrap_or_default().to_ascii_lowercase()),
            ("image", revision.image().to_owned()),
            ("cpu", number(&resources["cpu"])),
            ("memory", bytes(resources["memory"].as_str().unwrap_or_default())),
            ("min replicas", number(&scale["minReplicas"])),
            ("max replicas", number(&scale["maxReplicas"])),
            ("weight", revision.properties.traffic_weight.unwrap_or_default().to_string()),
            ("commit", variable(&self.settings.variables.code_commit)),
            ("manifest set", variable(&self.settings.variables.manifest_set)),
            ("model host", endpoint),
            ("model deployment", deployment.to_owned()),
        ]
    }

    /// The host and the deployment of the model that a revision calls.
    fn model_of<'a>(&self, revision: &'a Revision) -> (String, &'a str) {
        let names = &self.settings.variables;
        let [endpoint, deployment] = [&names.model_endpoint, &names.model_deployment]
            .map(|name| name.as_ref().and_then(|name| revision.variable(name)).unwrap_or_default());
        (host_of(endpoint), deployment)
    }
}

fn host_of(url: &str) -> String {
    Url::parse(url).ok().and_then(|url| url.host_str().map(str::to_owned)).unwrap_or_default()
}

/// `2Gi` and `2.0Gi` are the same. What is not a quantity stays as it is.
fn bytes(memory: &str) -> String {
    let in_unit = |(unit, shift): (&str, u32)| {
        Some(memory.strip_suffix(unit)?.parse::<f64>().ok()? * f64::from(1 << shift))
    };
    let bytes = [("Gi", 30), ("Mi", 20)].into_iter().find_map(in_unit);
    bytes.map_or(memory.to_owned(), |bytes| bytes.to_string())
}

fn address(template: &str, host: &str) -> Result<String> {
    let is_host = host.chars().all(|c| c.is_ascii_alphanumeric() || ".-".contains(c));
    let url = template.replace("{host}", &host.to_ascii_lowercase());
    match is_host && url.parse().is_ok_and(|url| is_private_channel(&url)) {
        true => Ok(url.trim_end_matches('/').to_owned()),
        false => Err(Mismatch::new("the application's address", "an https URL", url).into()),
    }
}
