//! What would stop a publication, found before one is started. Nothing here changes a service,
//! except for a scratch key in a bucket.

mod bucket;
mod github;
mod keys;
mod lanes;
mod legacy;
mod private;

use std::fmt;

use serde::Serialize;

use super::status::PointerStatus;
use crate::{
    config::{FILE_NAME, Project},
    documents::{Repository, Time},
    error::{Error, Result},
    services::{Records, git},
};

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Verdict {
    Pass,
    /// It needs a look, or could not be checked.
    Warn,
    Fail,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Pass => "pass",
            Self::Warn => "WARN",
            Self::Fail => "FAIL",
        })
    }
}

#[derive(Serialize)]
pub(crate) struct Check {
    /// A stable name. Some checks occur once for each repository, branch or hook.
    pub(crate) name: &'static str,
    pub(crate) verdict: Verdict,
    pub(crate) detail: String,
    pub(crate) hint: Option<String>,
    /// The error behind it, if there was one.
    pub(crate) code: Option<&'static str>,
}

impl Check {
    fn pass(name: &'static str, detail: impl ToString) -> Self {
        Self { name, verdict: Verdict::Pass, detail: detail.to_string(), hint: None, code: None }
    }

    fn warn(name: &'static str, detail: impl ToString, hint: &str) -> Self {
        Self { verdict: Verdict::Warn, hint: Some(hint.to_owned()), ..Self::pass(name, detail) }
    }

    fn fail(name: &'static str, detail: impl ToString, hint: &str) -> Self {
        Self { verdict: Verdict::Fail, ..Self::warn(name, detail, hint) }
    }

    fn error(name: &'static str, verdict: Verdict, error: &Error) -> Self {
        let (hint, code) = (error.hint().map(str::to_owned), Some(error.code()));
        Self { name, verdict, detail: error.to_string(), hint, code }
    }

    /// Passes with the detail, or fails with the error.
    fn of(name: &'static str, result: Result<String>) -> Self {
        result.map_or_else(
            |error| Self::error(name, Verdict::Fail, &error),
            |it| Self::pass(name, it),
        )
    }
}

pub(crate) async fn examine(project: &Project, offline: bool) -> Vec<Check> {
    let mut checks = vec![Check::of("configuration", configuration(project))];
    let fleet = project.optional_fleet().ok().flatten();
    if fleet.is_some() || project.releases_on_github() {
        checks.push(Check::of("git", git::version().await));
    }
    checks.extend(hooks(project));
    if project.signs() {
        checks.push(private::check(project).await);
    }
    if project.releases_on_github() {
        checks.push(github::attestation_root(project, offline).await);
        checks.push(github::token(project, fleet));
    }
    if let Some(settings) = project.optional_lanes() {
        checks.extend(lanes::local(project, settings).await);
    }
    if offline || !project.signs() {
        return checks;
    }

    checks.extend(keys::signing(project).await);
    checks.extend(bucket::check(project).await);
    if let Some(records) = &project.own_records() {
        checks.extend(pointers(project, &**records).await);
    }
    checks.extend(github::repositories(project, fleet).await);
    if let Some(fleet) = fleet {
        checks.extend(github::branches(project, fleet).await);
    }
    if project.has_deployment() {
        checks.push(Check::of("app", app(project).await));
    }
    checks.extend(legacy::check(project, fleet).await);
    checks
}

/// Whether the repository has what its lanes need. Much of this takes an administrator's token.
pub(crate) async fn examine_lanes(
    project: &Project,
    repository: Option<&Repository>,
) -> Vec<Check> {
    lanes::on_github(project, repository).await
}

fn configuration(project: &Project) -> Result<String> {
    let path = project.root.join(FILE_NAME);
    Ok(match project.optional_fleet()? {
        Some(fleet) => {
            format!("{}; enabled publishers: {}", path.display(), fleet.enabled().count())
        }
        None => path.display().to_string(),
    })
}

/// That the store answers, and that each pointer in it names a release which verifies.
async fn pointers(project: &Project, records: &dyn Records) -> Vec<Check> {
    let mut pointers = match PointerStatus::read_all(project).await {
        Ok(pointers) => pointers,
        Err(error) => return vec![Check::error("blobs", Verdict::Fail, &error)],
    };
    PointerStatus::verify_all(project, &mut pointers).await;
    let check = |pointer: &PointerStatus| {
        let named = pointer.tag.as_ref().map_or("no release".to_owned(), ToString::to_string);
        let said = format!("{} names {named}", pointer.name);
        match (&pointer.problem, pointer.verified) {
            (None, _) => match pointer.alteration() {
                Some(it) => Check::fail("current", it.what, &format!("run `{}`", it.repair)),
                None => Check::pass("current", format!("{said}, and verifies")),
            },
            (Some(error), Some(_)) => Check {
                code: Some(error.code()),
                ..Check::fail(
                    "current",
                    format!("{said}, and does not verify: {error}"),
                    &pointer.remedy(),
                )
            },
            (Some(error), None) => Check {
                detail: format!("{said}, which could not be checked: {error}"),
                ..Check::error("current", Verdict::Warn, error)
            },
        }
    };
    let answers = format!("{} answers; current releases: {}", records.location(), pointers.len());
    let mut checks = Vec::from_iter(
        [Check::pass("blobs", answers)].into_iter().chain(pointers.iter().map(check)),
    );
    pointers.dedup_by(|one, other| one.repository == other.repository);
    for pointer in &pointers {
        checks.extend(channels(project, pointer).await);
    }
    checks
}

/// That the signed channels of a pointer have not expired, and that the configured key signs them.
async fn channels(project: &Project, pointer: &PointerStatus) -> Option<Check> {
    const NAME: &str = "channels";
    let ((repository, expires), now) =
        (pointer.repository.as_ref().zip(pointer.expires)?, Time::floor(project.retry.clock.now()));
    let renew = format!("run `lexops channel renew{}`", project.repo_flag(repository));
    let is_ours =
        async { project.maintainer(repository, project.keys().await?, None).check(None).await };
    Some(match (is_ours.await, pointer.expiry_warning(now)) {
        (Err(error), _) => Check::error(NAME, Verdict::Fail, &error),
        (Ok(_), Some(warning)) if expires < now => Check::fail(NAME, warning, &renew),
        (Ok(_), Some(warning)) => Check::warn(NAME, warning, &renew),
        (Ok(_), None) => {
            Check::pass(NAME, format!("those of {repository} are signed until {expires}"))
        }
    })
}

async fn app(project: &Project) -> Result<String> {
    let control = project.control()?;
    control.require_rest(&control.routable().await?, None).await?;
    Ok(format!("{} can have several revisions, and none is left running", control.app.name()))
}

fn hooks(project: &Project) -> Vec<Check> {
    let hooks = project.hook_runner();
    let check = |(section, name, hook)| match hooks.locate(name, hook) {
        Ok(Some(path)) => Check::pass("hook", format!("{section}.{name} runs {}", path.display())),
        Ok(None) => Check::warn(
            "hook",
            format!("the program of the {name} hook exists only during a run"),
            match section {
                "files.checks" => "`lexops publish files --dry-run` runs the checks",
                "index.hooks" => "`lexops publish index --dry-run` gets as far as the smoke hook",
                _ => "the first item of `command` is the program alone, with no argument",
            },
        ),
        // Only builders run this one.
        Err(error) if (section, name) == ("index.hooks", "build") => {
            Check::error("hook", Verdict::Warn, &error)
        }
        Err(error) => Check::error("hook", Verdict::Fail, &error),
    };
    let own_build = Project::own_build_hook();
    let mut all = project.hooks();
    if let Ok(Some(hook)) = &own_build {
        all.retain(|&(section, name, _)| (section, name) != ("index.hooks", "build"));
        all.push(("index.hooks", "build", hook));
    }
    let unreadable = own_build.as_ref().err().map(|it| Check::error("hook", Verdict::Fail, it));
    all.into_iter().map(check).chain(unreadable).collect()
}

fn today(project: &Project) -> jiff::civil::Date {
    jiff::tz::Offset::UTC.to_datetime(project.retry.clock.now()).date()
}
