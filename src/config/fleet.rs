//! The settings of a fleet and of its index releases.

use std::path::Path;

use super::{
    ConfigError, Project,
    load::{self, as_configuration},
    variable,
};
use crate::{
    documents::{PublisherId, Registry, Tag},
    error::{Context, Result},
    fleet::{
        ActionsRun, Fleet, FleetSettings, RunIdentity,
        articles::Datasets,
        index::{IndexSettings, Indexes, ModelSettings, PublisherSettings, staging::Handoffs},
        ticket::ShortTag,
    },
    services::Hook,
    system::disk,
    transaction::TransactionError,
};

pub(super) const ENVIRONMENT: &str = "production";
pub(super) const WORK: &str = ".lexops/state/work";

impl Project {
    pub(crate) fn fleet(&self) -> Result<&Fleet> {
        Ok(self.optional_fleet()?.ok_or(ConfigError::Missing("a [fleet] section"))?)
    }

    /// Completes the tag of an index that has a short ticket id. Any other tag stays as it is.
    pub(crate) async fn whole_tag(&self, tag: Tag) -> Result<Tag> {
        let Some(short) = ShortTag::of(&tag) else { return Ok(tag) };
        let Some(fleet) = self.optional_fleet()? else { return Ok(tag) };
        Ok(short.complete(fleet).await?.unwrap_or(tag))
    }

    pub(crate) fn optional_fleet(&self) -> Result<Option<&Fleet>> {
        let Some(section) = &self.file.fleet else { return Ok(None) };
        if let Some(fleet) = self.fleet.get() {
            return Ok(Some(fleet));
        }
        let path =
            self.root.join(section.registry.as_deref().unwrap_or(Path::new("publishers.json")));
        let registry: Registry = disk::read_document(&path).map_err(as_configuration)?;
        if let Some(id) = self
            .file
            .publishers
            .keys()
            .find(|id| !registry.publishers.iter().any(|known| known.id == **id))
        {
            return Err(ConfigError::Invalid(format!(
                "lexops.toml has [publishers.{id}], which {} does not list",
                path.display()
            ))
            .into());
        }
        let scopes = self
            .file
            .publishers
            .iter()
            .filter_map(|(id, section)| Some((id.clone(), section.scope.clone()?)));
        let settings = FleetSettings {
            registry,
            ops: section.ops_repository.clone(),
            code: section.code_repository.clone(),
            articles: section.articles_repository.clone(),
            main_branch: section.main_branch.clone(),
            status_branch: section.status_branch.clone(),
            deriver_path: section.deriver_path.clone(),
            scopes: scopes.collect(),
            runtime_guard: self.file.index.as_ref().map(|index| index.runtime_guard.clone()),
        };
        Ok(Some(self.fleet.get_or_init(|| Fleet::new(settings, self.git()))))
    }

    pub(crate) fn indexes(&self) -> Result<Indexes<'_>> {
        let fleet = self.fleet()?;
        Ok(Indexes {
            transaction: self.transaction(self.require_blobs()?),
            store: self.staging.clone().ok_or(TransactionError::NoStore)?,
            settings: self.index_settings(fleet)?,
            signing: self.signing(),
            trust: self.trust(),
            identity: self.run_identity()?,
            hooks: self.hook_runner(),
            http: self.http.clone(),
            handoffs: self.handoffs(),
            work: self.root.join(WORK),
            fleet,
        })
    }

    pub(crate) fn datasets(&self) -> Result<Datasets<'_>> {
        let fleet = self.fleet()?;
        Ok(Datasets {
            transaction: self.transaction(self.dataset_records(&fleet.settings.articles)),
            fleet,
            // A fleet that signs nothing may have no trust roots.
            trust: self.trust_file().is_none_or(|path| path.exists()).then(|| self.trust()),
            work: self.root.join(WORK),
        })
    }

    pub(crate) fn hooks(&self) -> Vec<(&'static str, &str, &Hook)> {
        self.file.hooks().collect()
    }

    /// Not under `state/`, which may be thrown away: nothing at a remote could bring the pins back.
    pub(crate) fn handoffs(&self) -> Handoffs {
        Handoffs(self.root.join(".lexops/store/handoffs"))
    }

    fn index_settings(&self, fleet: &Fleet) -> Result<IndexSettings> {
        let index = self.file.index.as_ref().ok_or(ConfigError::Missing("an [index] section"))?;
        let publisher = |id: &PublisherId| {
            let own = self.file.publishers.get(id).cloned().unwrap_or_default();
            PublisherSettings {
                companions: [index.companions.clone(), own.companions].concat(),
                baseline: index.baseline.clone().into_iter().chain(own.baseline).collect(),
                legacy_pointer: own.legacy_pointer_sha256,
            }
        };
        let registered = fleet.settings.registry.publishers.iter();
        Ok(IndexSettings {
            runtime_guard: index.runtime_guard.clone(),
            earlier_guards: index.earlier_runtime_guards.clone(),
            model: index.model.as_ref().map(|model| ModelSettings {
                manifest: model.manifest.clone(),
                url: model.url.clone(),
                remote_names: model.remote_names.clone(),
            }),
            benchmark: index.hooks.benchmark.clone(),
            smoke: index.hooks.smoke.clone(),
            build: Self::own_build_hook()?.or_else(|| index.hooks.build.clone()),
            workflow_file: self.file.workflows.files.index.clone(),
            publishers: registered.map(|it| (it.id.clone(), publisher(&it.id))).collect(),
        })
    }

    /// The hook with which this machine's builder replaces `index.hooks.build`.
    pub(crate) fn own_build_hook() -> Result<Option<Hook>> {
        let read = |path: String| load::read_hook(path.as_ref()).about("LEXOPS_BUILD_HOOK");
        variable("LEXOPS_BUILD_HOOK").map(read).transpose()
    }

    /// The deployment environment in which a job must run to publish an index.
    pub(super) fn environment(&self) -> Option<&str> {
        let configured = self.file.fleet.as_ref().and_then(|fleet| fleet.environment.as_deref());
        configured.or((!self.has_embedded_host()).then_some(ENVIRONMENT))
    }

    pub(super) fn run_identity(&self) -> Result<RunIdentity> {
        let actions = self
            .environment()
            .filter(|_| variable("GITHUB_ACTIONS").as_deref() == Some("true"))
            .map(|environment| ActionsRun {
                repository: variable("GITHUB_REPOSITORY").unwrap_or_default(),
                sha: variable("GITHUB_SHA").unwrap_or_default(),
                environment: environment.to_owned(),
                checkout: self.root.clone(),
                oidc: super::azure::oidc(&self.http),
            });
        let workflow_commit = variable("WORKFLOW_COMMIT").map(|commit| commit.parse()).transpose();
        Ok(RunIdentity {
            actions,
            workflow_commit: workflow_commit.about("WORKFLOW_COMMIT").map_err(as_configuration)?,
            run_id: variable("GITHUB_RUN_ID"),
        })
    }
}
