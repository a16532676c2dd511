//! A new revision with no traffic, from one commit and one verified index of each publisher.

use std::{collections::BTreeMap, path::Path};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Control, DeployError, Deployer, binding::Build, control::traffic};
use crate::{
    documents::{
        AssetName, Commit, PublisherId, ResourceId, RevisionName, Sha256, Tag, lex::IndexId, text,
    },
    effects::{Effect, Made},
    error::{Context, Gate, Mismatch, Result, listed, same},
    services::{Hook, apps::App},
    system::{Scratch, disk},
    verify::Keys,
};

/// The largest file whose digest a variable may hold.
const DIGESTED_LIMIT: u64 = 64 << 20;

/// Whether a revision is named as `deploy candidate` names its own.
pub(crate) fn is_candidate_name(name: &RevisionName) -> bool {
    let suffix = name.as_str().split_once("--r").map_or("", |(_, suffix)| suffix);
    let is_id =
        |part: &str, digits| part.len() == digits && part.bytes().all(|it| it.is_ascii_hexdigit());
    matches!(Vec::from_iter(suffix.split('-'))[..], [commit, set, ..] if is_id(commit, 7) && is_id(set, 8))
}

pub(crate) struct CandidateRequest {
    /// By default, the head of the main branch.
    pub(crate) commit: Option<Commit>,
    pub(crate) indexes: Vec<Tag>,
    /// Tells a second revision of the same commit and indexes from the first.
    pub(crate) attempt: u32,
}

#[derive(Serialize)]
pub(crate) struct Candidate {
    pub(crate) revision: RevisionName,
    pub(crate) code_commit: Commit,
    pub(crate) manifest_set: Sha256,
    pub(crate) image: String,
    pub(crate) indexes: Vec<Tag>,
    /// It has been promoted since it was made, so it was left alone.
    pub(crate) has_traffic: bool,
}

impl Deployer<'_> {
    pub(crate) async fn candidate(
        &self,
        request: &CandidateRequest,
        keys: &Keys,
    ) -> Result<Candidate> {
        let (control, hooks) = (&self.control, &self.control.settings.hooks);
        let missing = "this command needs [deploy.hooks.image] in lexops.toml";
        let hook = hooks.image.as_ref().ok_or(DeployError::Usage(missing.to_owned()))?;
        let indexes = self.one_each(&request.indexes)?;
        let code = self.fleet.code().await.gate(Gate::Sources)?;
        let commit = request.commit.as_ref().map_or_else(|| code.tip(), Ok)?;
        code.require("commit", commit).gate(Gate::Sources)?;
        control.serving(&control.routable().await?)?;
        self.require_checks(commit).await?;
        let mut env = control.settings.candidate.env.clone();
        for (name, path) in &control.settings.variables.file_digests {
            let file = code.read(commit, path, DIGESTED_LIMIT).await.about(name)?;
            env.insert(name.clone(), Sha256::of(&file).to_string());
        }

        let folder = Scratch::new(&self.work)?;
        let downloads = hook.mentions("indexes").then(|| folder.path());
        let manifest_set = self.manifest_set(&indexes, keys, downloads).await?;
        let attempt =
            if request.attempt > 1 { format!("-{}", request.attempt) } else { String::new() };
        let name: RevisionName =
            format!("{}--r{commit:.7}-{manifest_set:.8}{attempt}", control.app.name()).parse()?;

        // Its name follows from what it runs, so a rerun finds it, and builds nothing.
        let app = control.settled().await?;
        let found = control.app.revision(&name).await?;
        let tags = Vec::from_iter(indexes.values().map(IndexId::tag));
        let image = match &found {
            Some(revision) => revision.image().to_owned(),
            None => self.build_image(hook, (commit, manifest_set), &tags, folder.path()).await?,
        };
        let build = Build { code_commit: commit.clone(), manifest_set, image };
        if let Some(revision) = &found {
            let hint =
                format!("`--attempt {}` makes one with today's settings", request.attempt + 1);
            control
                .check_build(revision, &build)
                .and(control.check_settings(revision, &env))
                .or_hint(hint)?;
        }

        let has_traffic = app.weight(&name) > 0;
        if !has_traffic {
            control.make_room(&name).await?;
            let try_out = async {
                control.create(&name, &build, &env).await?;
                control.activate(&name).await?;
                let running = control.running(&name, &build).await?;
                self.try_out("smoke", &hooks.smoke, &control.values(&running, &build)).await
            };
            control.borrow(&name, try_out).await?;
        }
        let Build { code_commit, image, .. } = build;
        Ok(Candidate {
            revision: name,
            code_commit,
            manifest_set,
            image,
            indexes: tags,
            has_traffic,
        })
    }

    fn one_each(&self, tags: &[Tag]) -> Result<BTreeMap<PublisherId, IndexId>> {
        let index = |tag: &Tag| {
            let problem = || format!("{tag} is not of the form index-<publisher>-<ticket>");
            IndexId::from_tag(tag.as_str()).ok_or_else(|| DeployError::Usage(problem()))
        };
        let ids = tags.iter().map(index).collect::<Result<Vec<_>, _>>()?;
        let mut named = Vec::from_iter(ids.iter().map(|id| &id.publisher));
        let mut enabled = Vec::from_iter(self.fleet.enabled().map(|publisher| &publisher.id));
        named.sort();
        enabled.sort();
        if named != enabled {
            let (enabled, named) = (listed(enabled), listed(named));
            let problem =
                format!("--index must name one release each of {enabled}, and names {named}");
            return Err(DeployError::Usage(problem).into());
        }
        Ok(ids.into_iter().map(|id| (id.publisher.clone(), id)).collect())
    }

    /// Verifies each release, and gives the id of the manifests that the application will mount.
    async fn manifest_set(
        &self,
        indexes: &BTreeMap<PublisherId, IndexId>,
        keys: &Keys,
        downloads: Option<&Path>,
    ) -> Result<Sha256> {
        let read_back = self.transaction.read_back(keys);
        let (mut manifests, mut all) = (BTreeMap::new(), BTreeMap::<AssetName, Sha256>::new());
        for (publisher, id) in indexes {
            let repository = &self.fleet.publisher(publisher)?.corpus_repo;
            let release = read_back.reader.find(repository, &id.tag()).await?;
            let verified = read_back.verify_into(repository, release, downloads).await?;
            let assets = &verified.contents.assets;
            for (name, measure) in assets {
                let first = all.entry(name.clone()).or_insert(measure.sha256);
                same(
                    format_args!("the digest of {name}, which the indexes share"),
                    &*first,
                    &measure.sha256,
                )
                .about(id.tag())?;
            }
            let names = id.names();
            for name in [names.signed_index.manifest, names.signed_report.manifest] {
                manifests.insert(name.clone(), assets[&name].sha256);
            }
        }
        let lines: String = manifests.iter().map(|(name, id)| format!("{id}  {name}\n")).collect();
        Ok(Sha256::of(lines.as_bytes()))
    }

    async fn build_image(
        &self,
        hook: &Hook,
        (commit, manifest_set): (&Commit, Sha256),
        tags: &[Tag],
        indexes: &Path,
    ) -> Result<String> {
        let (code, output) = (Scratch::new(&self.work)?, Scratch::new(&self.work)?);
        self.fleet.git.checkout(&self.fleet.settings.code, commit, code.path()).await?;
        let out = output.join("image");
        let values = vec![
            ("code", code.path().into()),
            ("code_commit", commit.as_str().into()),
            ("manifest_set", manifest_set.to_string().into()),
            ("index_tags", Vec::from_iter(tags.iter().map(Tag::as_str)).join(" ").into()),
            ("indexes", indexes.into()),
            ("out", out.clone().into()),
        ];
        self.announce("image");
        self.hooks.run("image", hook, values, &[0]).await?;
        if !out.exists() {
            return Err(DeployError::NoOutput { hook: "image", what: "name".to_owned() }.into());
        }
        let image = text::decode(&disk::read(&out, 4096)?)?.trim().to_owned();
        // A tag could come to mean another image between the evaluation and the promotion.
        let is_pinned = image.split_once("@sha256:").is_some_and(|(name, digest)| {
            !name.is_empty()
                && name.chars().all(|c| c.is_ascii_graphic())
                && digest.parse::<Sha256>().is_ok()
        });
        match is_pinned {
            true => Ok(image),
            false => Err(Mismatch::new(
                "what the image hook wrote",
                "NAME@sha256:DIGEST",
                format!("{image:?}"),
            )
            .into()),
        }
    }
}

impl Control {
    /// The one revision that has all the traffic.
    fn serving(&self, app: &App) -> Result<RevisionName> {
        let mut names = app.routes().into_iter().filter_map(|route| route.revision_name);
        let serving = names.find(|name| app.weight(name) == 100);
        serving.ok_or_else(|| self.other_traffic(app, "all of it on one revision".to_owned()))
    }

    async fn create(
        &self,
        name: &RevisionName,
        build: &Build,
        env: &BTreeMap<String, String>,
    ) -> Result<()> {
        let input = Creation {
            app: self.app.id.clone(),
            revision: name.clone(),
            image: build.image.clone(),
        };
        self.job().ensure("create", &Create { control: self, build, env }, &input).await.map(drop)
    }
}

struct Create<'a> {
    control: &'a Control,
    build: &'a Build,
    /// The variables to set, beside those that name the build.
    env: &'a BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
struct Creation {
    app: ResourceId,
    revision: RevisionName,
    image: String,
}

impl Create<'_> {
    fn template(&self, mut template: Value, name: &RevisionName) -> Value {
        let (settings, build) = (&self.control.settings, self.build);
        let (wanted, names) = (&settings.candidate, &settings.variables);
        template["revisionSuffix"] = name.as_str().split_once("--").map(|(_, it)| it).into();
        if let Some(replicas) = wanted.replicas {
            template["scale"]["minReplicas"] = replicas.into();
            template["scale"]["maxReplicas"] = replicas.into();
        }
        let container = &mut template["containers"][0];
        container["image"] = build.image.clone().into();
        for (key, value) in [("cpu", json!(wanted.cpu)), ("memory", json!(wanted.memory))] {
            if !value.is_null() {
                container["resources"][key] = value;
            }
        }
        let mut set = self.env.clone();
        set.extend(names.image.clone().map(|name| (name, build.image.clone())));
        set.insert(names.code_commit.clone(), build.code_commit.to_string());
        set.insert(names.manifest_set.clone(), build.manifest_set.to_string());
        let mut env = container["env"].as_array().cloned().unwrap_or_default();
        env.retain(|entry| entry["name"].as_str().is_none_or(|name| !set.contains_key(name)));
        env.extend(set.iter().map(|(name, value)| json!({ "name": name, "value": value })));
        container["env"] = env.into();
        template
    }
}

#[async_trait]
impl Effect for Create<'_> {
    const ID: &'static str = "apps.candidate.v1";
    type Input = Creation;
    type Receipt = Made;

    async fn lookup(&self, input: &Creation) -> Result<Option<Made>> {
        self.control.settled().await?;
        Ok(self.control.app.revision(&input.revision).await?.map(|_| Made {}))
    }

    async fn perform(&self, input: &Creation) -> Result<Made> {
        let (control, name) = (self.control, &input.revision);
        let app = control.routable().await?;
        let serving = control.revision(&control.serving(&app)?).await?;
        if !serving.container().is_object() {
            return Err(Mismatch::new("its containers", "at least one", "none"))
                .about(&serving.name);
        }
        // In one request, or a table that says "the latest revision" would send it everything.
        let properties = json!({
            "configuration": traffic(&app, &serving.name, name),
            "template": self.template(serving.properties.template.clone(), name),
        });
        control.patch(&format!("creating {name}"), properties, || self.lookup(input)).await
    }

    fn describe(&self, input: &Creation) -> String {
        format!("created {}", input.revision)
    }
}
