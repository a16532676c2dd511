//! The settings of lanes: which repository, and whose token.

use std::sync::{Arc, LazyLock};

use super::{ConfigError, Project, variable};
use crate::{
    documents::Repository,
    error::{Code, Error, Result},
    lanes::{Intake, LaneId, LaneSettings, Lanes, Runner},
    services::{Checkout, Git, Secret, issues::Tracker},
};

pub(crate) const DISPATCH_TOKEN: &str = "DISPATCH_TOKEN";

/// Whose token a command uses.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Acting {
    /// Only that token's comments and labels start workflows and hosted agents.
    Dispatcher,
    /// The runner user's `gh` login, so that verdicts bear their name.
    Runner,
    /// Whoever the environment names, or else `gh`.
    Anyone,
}

fn secret(name: &str) -> Option<Secret> {
    variable(name).map(Secret::new)
}

impl Project {
    pub(crate) fn optional_lanes(&self) -> Option<&LaneSettings> {
        self.file.lanes.as_ref()
    }

    pub(crate) fn lane_settings(&self) -> Result<&LaneSettings> {
        let missing = || {
            Error::from(ConfigError::Missing("a [lanes] section"))
                .with_hint("`lexops lanes init --builders index --dry-run` shows one")
        };
        self.optional_lanes().ok_or_else(missing)
    }

    /// For a command that only looks, and can do that with no lanes at all.
    pub(crate) fn lane_settings_or_default(&self) -> &LaneSettings {
        static NONE: LazyLock<LaneSettings> = LazyLock::new(LaneSettings::default);
        self.optional_lanes().unwrap_or(&NONE)
    }

    pub(crate) async fn lanes(
        &self,
        repository: Option<&Repository>,
        acting: Acting,
    ) -> Result<Lanes<'_>> {
        let token = self.token_for(acting).await?;
        Ok(Lanes {
            tracker: self.tracker(self.lanes_repository(repository).await?, token),
            settings: self.lane_settings_or_default(),
            effects: &self.effects,
            root: self.root.clone(),
            signing_variables: self.file.signing.shared_variables(),
        })
    }

    pub(crate) async fn token_for(&self, acting: Acting) -> Result<Secret> {
        let in_environment =
            [DISPATCH_TOKEN, "GH_TOKEN", "GITHUB_TOKEN"].into_iter().find_map(secret);
        let (token, problem) = match (acting, in_environment) {
            (Acting::Dispatcher, _) => {
                (secret(DISPATCH_TOKEN), "a real dispatch needs DISPATCH_TOKEN")
            }
            (Acting::Anyone, Some(token)) => return Ok(token),
            (_, other) => {
                (self.github.token_of_gh().await.or(other), "there is no token for GitHub")
            }
        };
        let hint = match acting {
            Acting::Dispatcher => {
                "use a trusted person's token, with Contents read, and Issues and Pull requests write; or add --dry-run"
            }
            _ => "run `gh auth login`, or set GH_TOKEN",
        };
        token.ok_or_else(|| {
            Error::from(ConfigError::Invalid(problem.to_owned()))
                .recast(Code::TOKEN_MISSING.hint(hint))
        })
    }

    pub(crate) fn tracker(&self, repository: Repository, token: Secret) -> Tracker {
        Tracker {
            github: Arc::new(self.github.with_token(token)),
            repository,
            retry: self.retry.clone(),
        }
    }

    /// The job's own token, which only the gate uses.
    pub(crate) fn gate_tracker(&self, repository: &Repository) -> Option<Tracker> {
        secret("GITHUB_TOKEN").map(|token| self.tracker(repository.clone(), token))
    }

    /// `given`, or else the remote of the checkout, or else the configured one.
    pub(crate) async fn lanes_repository(&self, given: Option<&Repository>) -> Result<Repository> {
        // A project that merely lies inside somebody's checkout does not belong to that.
        let is_own = |checkout: &Checkout| {
            !self.is_configured || self.repository_root().is_ok_and(|root| root == checkout.root())
        };
        let remote = match Checkout::around(&self.root).filter(|it| given.is_none() && is_own(it)) {
            Some(checkout) => checkout.origin(&self.github.web_origin()).await?,
            None => None,
        };
        let configured = self
            .file
            .fleet
            .as_ref()
            .map(|fleet| &fleet.ops_repository)
            .or(self.file.repository.as_ref());
        let problem = "no repository is known: this is no checkout of one on GitHub, so add --repo OWNER/REPO";
        Ok(given
            .cloned()
            .or(remote)
            .or(configured.cloned())
            .ok_or(ConfigError::Invalid(problem.to_owned()))?)
    }

    /// `given`, or else `LEXOPS_MAX_WIP`, or else the configured cap.
    pub(crate) fn max_wip(&self, given: Option<u32>) -> Result<u32> {
        match (given, variable("LEXOPS_MAX_WIP")) {
            (None, Some(text)) => {
                Ok(text.parse().ok().filter(|&cap| cap > 0).ok_or_else(|| {
                    ConfigError::Invalid(format!(
                        "LEXOPS_MAX_WIP is {text:?}, not a whole number from 1"
                    ))
                })?)
            }
            _ => Ok(given.unwrap_or(self.lane_settings_or_default().max_wip)),
        }
    }

    pub(crate) fn intake(&self) -> Result<Intake<'_>> {
        Ok(Intake {
            fleet: self.optional_fleet()?,
            destination: self.destination(),
            reporter: &*self.retry.reporter,
        })
    }

    pub(crate) fn runner(&self, lane: LaneId, tracker: &Tracker) -> Result<Runner> {
        let flags = variable(&format!(
            "LANE_{}_EXTRA_FLAGS",
            lane.as_str().to_uppercase().replace('-', "_")
        ));
        Ok(Runner {
            git: Git { github: Some(tracker.github.clone()), ..self.git() },
            documents: self.repository_root()?,
            takes_audits: variable("LEXOPS_LOCAL_AUDIT_RUNNER_ENABLED")
                .is_some_and(|it| it.eq_ignore_ascii_case("true")),
            extra_flags: flags.unwrap_or_default().split_whitespace().map(str::to_owned).collect(),
            token_variable: self.file.workflows.fleet_token().to_owned(),
            lane,
        })
    }

    /// Lets the release host and git use a login, where the environment gave them no token.
    pub(crate) async fn adopt_login(&self, acting: Acting) {
        if self.github.credentials.is_anonymous()
            && let Ok(token) = self.token_for(acting).await
        {
            self.github.credentials.adopt(token);
        }
    }
}
