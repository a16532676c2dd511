//! The release host: access, settings, branch rules, the token and the attestation root.

use super::{Check, Verdict, today};
use crate::{
    config::Project,
    destinations::Forge,
    documents::Repository,
    fleet::Fleet,
    services::{ServiceError, github::Protection, releases::Immutability},
    verify::{Authority, VerifyError},
};

/// GitHub has added an authority every five to eight months.
const ROOT_DAYS: i32 = 180;
/// Past either of these, a person's token should give way to an App.
const TOKEN_PUBLISHERS: usize = 3;
const TOKEN_DAYS: i32 = 90;

pub(super) async fn attestation_root(project: &Project, offline: bool) -> Check {
    const NAME: &str = "attestation_root";
    if offline && project.attestation_root.file.is_none() {
        return Check::pass(NAME, "it is refreshed from GitHub whenever it is needed");
    }
    let newest = match async { project.forge()?.host.authority().await }.await {
        Ok(Authority::GitHub(root)) if !root.is_refreshed() => root.newest_authority(),
        Ok(_) => return Check::pass(NAME, "it is the newest that GitHub has published"),
        Err(error) => return Check::error(NAME, Verdict::Fail, &error),
    };
    let Some(start) = newest.map(|start| jiff::tz::Offset::UTC.to_datetime(start).date()) else {
        return Check::warn(NAME, "its authorities have no dates", VerifyError::NEWER_ROOT);
    };
    let age = (today(project) - start).get_days();
    let detail = format!("its newest authority starts {start}, {age} days ago");
    match age > ROOT_DAYS {
        true => Check::warn(NAME, detail, VerifyError::NEWER_ROOT),
        false => Check::pass(NAME, detail),
    }
}

pub(super) fn token(project: &Project, fleet: Option<&Fleet>) -> Check {
    const NAME: &str = "token";
    const USE_AN_APP: &str = "use a GitHub App instead: set LEXOPS_APP_ID and LEXOPS_APP_KEY";
    let credentials = &project.github.credentials;
    if credentials.is_anonymous() {
        let hint = "set GH_TOKEN, or LEXOPS_APP_ID and LEXOPS_APP_KEY";
        return Check::fail(NAME, "there is no credential for GitHub", hint);
    }
    if !credentials.is_personal() {
        return Check::pass(NAME, "it is an App's, and expires by itself");
    }
    let publishers = fleet.map_or(0, |fleet| fleet.enabled().count());
    let days = project.token_since().map(|since| (today(project) - since).get_days());
    match days {
        _ if publishers >= TOKEN_PUBLISHERS => Check::warn(
            NAME,
            format!("a personal token serves {publishers} publishers"),
            USE_AN_APP,
        ),
        Some(days @ TOKEN_DAYS..) => {
            Check::warn(NAME, format!("a personal token has served {days} days"), USE_AN_APP)
        }
        Some(days) => Check::pass(NAME, format!("a personal token has served {days} days")),
        None => Check::warn(
            NAME,
            "it is a personal token, and nothing says how long it has served",
            "set `github.token_since` in lexops.toml to the day on which it was made",
        ),
    }
}

/// Every repository that releases go to.
pub(super) async fn repositories(project: &Project, fleet: Option<&Fleet>) -> Vec<Check> {
    let Ok(forge) = project.forge() else { return Vec::new() };
    let corpora = fleet.iter().flat_map(|fleet| fleet.enabled()).map(|it| it.corpus_repo.clone());
    let datasets =
        fleet.filter(|_| project.releases_datasets()).map(|it| it.settings.articles.clone());
    let evidence = fleet.filter(|_| project.evaluation().is_ok()).map(|it| it.settings.ops.clone());
    let mut repositories = Vec::new();
    for repository in
        project.repository(None).into_iter().chain(corpora).chain(datasets).chain(evidence)
    {
        repositories.extend((!repositories.contains(&repository)).then_some(repository));
    }
    let mut checks = Vec::new();
    for repository in repositories {
        let access = match forge.host.can_push(&repository).await {
            Ok(true) => Check::pass("push_access", format!("releases can be made in {repository}")),
            Ok(false) => Check::fail(
                "push_access",
                format!("this credential cannot make releases in {repository}"),
                "use a token that may write the repository's contents",
            ),
            Err(error) => {
                checks.push(Check::error("push_access", Verdict::Fail, &error));
                continue;
            }
        };
        checks.extend([access, immutability(forge, &repository).await]);
        if project.releases_on_github() {
            let readable = forge.require_attestations(&repository).await;
            let detail = format!("those of {repository} can be read");
            checks.push(Check::of("attestations", readable.map(|()| detail)));
        }
    }
    checks
}

async fn immutability(forge: &Forge, repository: &Repository) -> Check {
    const NAME: &str = "immutability";
    match forge.host.immutability(repository).await {
        Ok(Immutability::Enabled) => Check::pass(NAME, format!("it is enabled in {repository}")),
        Ok(Immutability::Disabled) => Check::fail(
            NAME,
            format!("it is not enabled in {repository}"),
            "enable release immutability in the repository's settings",
        ),
        Err(error) => unchecked(NAME, &error),
    }
}

/// G3 to G5 mean something only if these branches cannot be rewritten.
pub(super) async fn branches(project: &Project, fleet: &Fleet) -> Vec<Check> {
    const NAME: &str = "branch_rules";
    let settings = &fleet.settings;
    let Some(github) = fleet.git.hosted_on() else {
        let detail = "the repositories are not on GitHub, so their rules cannot be read";
        return vec![Check::warn(NAME, detail, "forbid force-pushes and deletion where they are")];
    };
    let sources = [&settings.ops, &settings.code, &settings.articles];
    let mains = sources.into_iter().chain(fleet.enabled().map(|publisher| &publisher.corpus_repo));
    let all = mains.map(|repository| (repository, &settings.main_branch));
    let mut checks = Vec::new();
    for (repository, branch) in all.chain([(&settings.ops, &settings.status_branch)]) {
        let allowed = match project.retry.run(|| github.protection(repository, branch)).await {
            Ok(Protection { blocks_force_push, blocks_deletion }) => {
                [(blocks_force_push, "force-pushed"), (blocks_deletion, "deleted")]
                    .into_iter()
                    .filter_map(|(is_blocked, what)| (!is_blocked).then_some(what))
                    .collect::<Vec<_>>()
            }
            Err(error) => {
                checks.push(unchecked(NAME, &error));
                continue;
            }
        };
        checks.push(match allowed.join(" or ").as_str() {
            "" => Check::pass(NAME, format!("{branch} of {repository} is safe from rewriting")),
            what => Check::fail(
                NAME,
                format!("{branch} of {repository} can be {what}"),
                "add a ruleset that blocks force pushes and restricts deletions",
            ),
        });
    }
    checks
}

/// A setting that this credential may not read is unknown, and not wrong.
pub(super) fn unchecked(name: &'static str, error: &crate::Error) -> Check {
    let verdict = if ServiceError::is_denial(error) { Verdict::Warn } else { Verdict::Fail };
    Check::error(name, verdict, error)
}
