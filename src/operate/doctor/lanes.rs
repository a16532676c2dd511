//! What would keep work from reaching a lane.

use jiff::civil::Date;

use super::{Check, Verdict, github::unchecked, today};
use crate::{
    config::{Acting, DISPATCH_TOKEN, Project, variable},
    documents::Repository,
    error::{Result, listed},
    lanes::{LaneSettings, Trusted},
    operate::setup::{self, workflows},
    services::{Secret, issues::Tracker},
};

const EXPIRY: &str = "DISPATCH_TOKEN_EXPIRES_AT";
const WARNING_DAYS: i32 = 14;
const INIT: &str = "lexops lanes init --apply";

pub(super) async fn local(project: &Project, settings: &LaneSettings) -> Vec<Check> {
    let files = || {
        workflows::check(&workflows::plan_for_lanes(project)?)?;
        setup::lanes::seed_documents(project, true)
    };
    let mut checks = vec![match files() {
        Ok(missing) if missing.is_empty() => Check::pass(
            "lane_files",
            format!("they are current for: {}", listed(settings.lane.keys())),
        ),
        Ok(missing) => {
            Check::fail("lane_files", format!("these are missing: {}", listed(missing)), INIT)
        }
        Err(error) => Check::error("lane_files", Verdict::Fail, &error.with_hint(INIT)),
    }];
    let warnings = workflows::warnings(project).unwrap_or_default();
    checks.extend(
        warnings
            .iter()
            .map(|it| Check::warn("lane_settings", it, "change lexops.toml, if that is not meant")),
    );
    let hooks = project.hook_runner();
    for (id, lane) in settings.lane.iter().filter(|(_, lane)| !lane.command.is_empty()) {
        checks.push(match hooks.locate("lane", &lane.hook()) {
            Ok(Some(path)) => Check::pass("lane_command", format!("{id} runs {}", path.display())),
            _ => Check::warn(
                "lane_command",
                format!("the program of {id} is not here: {}", lane.command[0]),
                "only the lane's runner needs it",
            ),
        });
    }
    checks.push(match project.github.token_of_gh().await {
        Some(_) => Check::pass("gh_login", "gh is logged in"),
        None => Check::warn(
            "gh_login",
            "gh is missing, or is not logged in",
            "on a runner, run `gh auth login` and `gh auth setup-git`",
        ),
    });
    checks
}

pub(super) async fn on_github(project: &Project, repository: Option<&Repository>) -> Vec<Check> {
    let start = async {
        let (settings, tracker) =
            (project.lane_settings()?, project.lanes(repository, Acting::Anyone).await?.tracker);
        let is_organizations = tracker.access().await?.owner().is_none();
        Result::<_>::Ok((settings, tracker, is_organizations))
    };
    let (settings, tracker, is_organizations) = match start.await {
        Ok(found) => found,
        Err(error) => return vec![Check::error("lane_access", Verdict::Fail, &error)],
    };
    let mut checks = vec![labels(&tracker, settings).await];
    let logins = [
        (DISPATCH_TOKEN, variable(DISPATCH_TOKEN).map(Secret::new)),
        ("gh", project.github.token_of_gh().await),
    ];
    for (name, token) in logins {
        checks.push(
            login(name, token.map(|it| project.tracker(tracker.repository.clone(), it)), settings)
                .await,
        );
    }
    checks.push(match tracker.secret_names(is_organizations).await {
        Ok(names) if names.iter().any(|it| it == DISPATCH_TOKEN) => {
            Check::pass("dispatch_secret", format!("{DISPATCH_TOKEN} is set"))
        }
        Ok(_) => Check::fail(
            "dispatch_secret",
            format!("{DISPATCH_TOKEN} is not set"),
            &format!("gh secret set {DISPATCH_TOKEN}"),
        ),
        Err(error) => unchecked("dispatch_secret", &error),
    });

    let variables = tracker.variables(is_organizations).await;
    let value = |name: &str| match &variables {
        Ok(all) => Ok(all
            .iter()
            .find(|(it, _)| it.eq_ignore_ascii_case(name))
            .map(|(_, value)| value.trim().to_owned())),
        Err(error) => Err(error.clone()),
    };
    checks.push(match variable(EXPIRY).map_or_else(|| value(EXPIRY), |it| Ok(Some(it))) {
        Ok(date) => expiry(date.as_deref(), today(project)),
        Err(error) => unchecked("token_expiry", &error),
    });
    if settings.lane.values().any(|lane| !lane.command.is_empty()) {
        let name = &settings.runner_enabled_var;
        checks.push(match value(name) {
            Ok(Some(value)) if value.eq_ignore_ascii_case("true") => {
                Check::pass("runner_variable", format!("{name} is true"))
            }
            Ok(_) => Check::warn(
                "runner_variable",
                format!("{name} is not true, so no runner takes work"),
                "set it once the runners are logged in",
            ),
            Err(error) => unchecked("runner_variable", &error),
        });
        checks.extend(runners(&tracker, settings).await);
    }
    checks
}

async fn labels(tracker: &Tracker, settings: &LaneSettings) -> Check {
    match tracker.labels().await.map(|existing| settings.labels.missing(settings, existing)) {
        Ok(missing) if missing.is_empty() => {
            Check::pass("lane_labels", format!("{} has them all", tracker.repository))
        }
        Ok(missing) => Check::fail(
            "lane_labels",
            format!("{} lacks {}", tracker.repository, listed(missing.iter().map(|it| &it.0))),
            INIT,
        ),
        Err(error) => unchecked("lane_labels", &error),
    }
}

async fn login(name: &str, tracker: Option<Tracker>, settings: &LaneSettings) -> Check {
    let Some(tracker) = tracker else {
        return Check::warn(
            "trusted_login",
            format!("this machine has no token of {name} to ask about"),
            "its user must be a trusted author",
        );
    };
    let check = async {
        let access = tracker.access().await?;
        Trusted::require(settings, &access)?;
        Ok(format!("{name} acts as {}, who is trusted", access.viewer))
    };
    Check::of("trusted_login", check.await)
}

async fn runners(tracker: &Tracker, settings: &LaneSettings) -> Vec<Check> {
    const NAME: &str = "runner_labels";
    let runners = match tracker.runner_labels().await {
        Ok(runners) => runners,
        Err(error) => return vec![unchecked(NAME, &error)],
    };
    let local = settings.lane.iter().filter(|(_, lane)| !lane.command.is_empty());
    local
        .map(|(id, lane)| {
            let fits = |has: &Vec<String>| {
                lane.runner_labels
                    .iter()
                    .all(|it| has.iter().any(|has| has.eq_ignore_ascii_case(it)))
            };
            let labels = listed(&lane.runner_labels);
            match runners.iter().any(fits) {
                true => Check::pass(NAME, format!("a runner has the labels of {id}: {labels}")),
                false => Check::warn(
                    NAME,
                    format!("no runner of the repository has the labels of {id}: {labels}"),
                    "add them to one, unless the organization has such a runner",
                ),
            }
        })
        .collect()
}

fn expiry(value: Option<&str>, today: Date) -> Check {
    const NAME: &str = "token_expiry";
    let set = format!("set the variable {EXPIRY} to YYYY-MM-DD, or to never");
    let renew = format!("put a new token in {DISPATCH_TOKEN}, and {set}");
    let Some(value) = value.filter(|it| !it.is_empty()) else {
        return Check::warn(NAME, format!("{EXPIRY} is not set"), &set);
    };
    match value
        .parse::<Date>()
        .ok()
        .filter(|date| date.to_string() == value)
        .map(|date| (date - today).get_days())
    {
        _ if value.eq_ignore_ascii_case("never") => {
            Check::pass(NAME, "the dispatch token never expires")
        }
        // It is not shown, since someone may have put the token itself there.
        None => Check::fail(NAME, format!("{EXPIRY} is no date"), &set),
        Some(..0) => Check::fail(NAME, format!("the dispatch token expired on {value}"), &renew),
        Some(..=WARNING_DAYS) => {
            Check::warn(NAME, format!("the dispatch token expires on {value}"), &renew)
        }
        Some(_) => Check::pass(NAME, format!("the dispatch token lasts until {value}")),
    }
}
