//! The settings of deployments and of evaluations.

use std::sync::Arc;

use super::{
    ConfigError, ConfigFile, Project, azure, endpoint, fleet::WORK, load::as_configuration,
};
use crate::{
    error::{Context, Result},
    fleet::{
        deploy::{Control, Deployer, EvaluationSettings},
        evaluation::Evaluations,
    },
    services::{apps::ContainerApp, azure::Arm, http},
};

impl ConfigFile {
    pub(super) fn validate_deployment(&self) -> Result<(), String> {
        if let Some(deploy) = &self.deploy {
            if deploy.keep_inactive.is_some_and(|kept| !(1..100).contains(&kept)) {
                return Err("`deploy.keep_inactive` must be from 1 to 99".to_owned());
            }
            if deploy.patience_seconds > 86_400 || deploy.poll_ms > 600_000 {
                return Err(
                    "`deploy.patience_seconds` may be a day, and `poll_ms` ten minutes".to_owned()
                );
            }
            if !deploy.attestation_path.starts_with('/') {
                return Err("`deploy.attestation_path` must start with a slash".to_owned());
            }
            for (key, url) in [
                ("deploy.revision_url", &deploy.revision_url),
                ("deploy.public_url", &deploy.public_url),
            ] {
                endpoint(key, &url.replace("{host}", "host")).map_err(|error| error.to_string())?;
            }
        }
        let Some(evaluation) = &self.evaluation else { return Ok(()) };
        let variables = self.deploy.as_ref().map(|deploy| &deploy.variables);
        if !variables.is_some_and(|it| it.model_endpoint.is_some() && it.model_deployment.is_some())
        {
            return Err(
                "[evaluation] needs `model_endpoint` and `model_deployment` in [deploy.variables]"
                    .to_owned(),
            );
        }
        if !evaluation.name.is_free() {
            return Err(format!(
                "`evaluation.name` is `{}`, which another kind of release uses",
                evaluation.name
            ));
        }
        evaluation.files.validate().map_err(|error| format!("in [evaluation.files], {error}"))
    }
}

impl Project {
    pub(crate) fn has_deployment(&self) -> bool {
        self.file.deploy.is_some()
    }

    pub(crate) fn control(&self) -> Result<Control> {
        let settings =
            self.file.deploy.clone().ok_or(ConfigError::Missing("a [deploy] section"))?;
        let subscription =
            azure::name("AZURE_SUBSCRIPTION_ID", "deploy.subscription", &settings.subscription)?;
        let id = format!(
            "/subscriptions/{subscription}/resourceGroups/{}/providers/Microsoft.App/containerApps/{}",
            settings.resource_group, settings.app
        );
        let base = endpoint("deploy.management_url", &settings.management_url)?;
        let arm = Arm {
            scope: format!("{}/.default", http::origin(&base)),
            base,
            login: self.login.clone(),
            http: self.http.clone(),
            retry: self.retry.clone(),
            poll: settings.poll(),
        };
        Ok(Control {
            app: ContainerApp { arm, id: id.parse().about("[deploy]").map_err(as_configuration)? },
            settings: Arc::new(settings),
            effects: self.effects.clone(),
            shutdown: self.shutdown.clone(),
        })
    }

    pub(crate) fn deployer(&self) -> Result<Deployer<'_>> {
        Ok(Deployer {
            control: self.control()?,
            transaction: self.transaction(self.records(&self.fleet()?.settings.ops)),
            fleet: self.fleet()?,
            hooks: self.hook_runner(),
            github: self.releases_on_github().then(|| self.github.clone()),
            run_id: super::variable("GITHUB_RUN_ID"),
            work: self.root.join(WORK),
        })
    }

    pub(crate) fn evaluation(&self) -> Result<&EvaluationSettings> {
        Ok(self.file.evaluation.as_ref().ok_or(ConfigError::Missing("an [evaluation] section"))?)
    }

    pub(crate) async fn evaluations(&self) -> Result<Evaluations<'_>> {
        Ok(Evaluations {
            forge: self.forge()?,
            settings: self.evaluation()?,
            deployer: self.deployer()?,
            signing: self.signing(),
            identity: self.run_identity()?,
            keys: self.keys().await?,
        })
    }
}
