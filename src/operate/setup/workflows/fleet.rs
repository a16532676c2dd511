//! The text of the nightly workflow, the migration's, and the one for each corpus repository.

use super::{
    render::{S3_LOGIN, login_permission, named, when},
    yaml::{Yaml, fill},
};
use crate::{
    config::{FleetWorkflows, WorkflowSettings},
    documents::PublisherId,
    error::Result,
    fleet::night::INGEST_WORKFLOW,
};

const TOKENS: [&str; 3] = [
    "LEXOPS_JOB_TOKEN: ${{ github.token }}",
    "LEXOPS_APP_ID: ${{ vars.LEXOPS_APP_ID }}",
    "LEXOPS_APP_KEY: ${{ secrets.LEXOPS_APP_KEY }}",
];

const FAN_OUT: [&str; 5] = [
    "if [[ -z $FORCE_INDEX_PUBLISHER ]]; then",
    "  # After exit code 1 the other publishers have been started all the same.",
    "  lexops fleet dispatch || (($? == 1))",
    "  exec lexops fleet collect",
    "fi",
];

pub(super) fn nightly(settings: &WorkflowSettings, fleet: &FleetWorkflows) -> Result<String> {
    let section = &settings.section;
    let mut values = values(settings, &section.files.nightly, &section.nightly.environment)?;
    values.extend([
        ("schedule", Yaml::text(&settings.section.nightly.schedule)?),
        ("fan_out", when(fleet.fan_out, FAN_OUT)),
    ]);
    Ok(fill(include_str!("../../../../manifests/workflows/nightly-fleet.yml"), &values))
}

pub(super) fn ingest(settings: &WorkflowSettings, fleet: &FleetWorkflows) -> Result<String> {
    let mut values = values(settings, INGEST_WORKFLOW, &settings.section.nightly.environment)?;
    values.extend([
        ("ops", Yaml::text(fleet.ops.as_str())?),
        ("checkout_token", Yaml::secret_or_own_token(settings.section.fleet_token())?),
    ]);
    Ok(fill(include_str!("../../../../manifests/workflows/fleet-ingest.yml"), &values))
}

pub(super) fn migration(settings: &WorkflowSettings, environment: &str) -> Result<String> {
    let mut values = values(settings, &settings.section.files.migration, environment)?;
    let publishers = Yaml::list(settings.publishers.iter().map(PublisherId::as_str))?;
    values.push(("publishers", publishers));
    Ok(fill(include_str!("../../../../manifests/workflows/migrate-fleet.yml"), &values))
}

fn values(
    settings: &WorkflowSettings,
    file: &str,
    environment: &str,
) -> Result<Vec<(&'static str, Yaml)>> {
    let section = &settings.section;
    let granted = section.nightly.secrets.iter().map(|name| (name.as_str(), name.as_str()));
    let env = [
        Yaml::secrets([("GH_TOKEN", section.fleet_token())].into_iter().chain(granted))?,
        Yaml::lines(TOKENS),
        // The account's name is part of the configuration. No blob is read.
        Yaml::lines(settings.store.variables.iter().copied()),
    ];
    let mut values = named(settings, file)?;
    values.extend([
        ("environment", Yaml::text(environment)?),
        ("setup", Yaml::steps(&section.nightly.setup)?),
        ("fleet_env", Yaml::join(env)),
        // A job that queues tickets reads which indexes are public.
        ("releases_login", when(settings.releases_in_bucket, S3_LOGIN)),
        ("releases_permission", login_permission(false, settings.releases_in_bucket)),
    ]);
    Ok(values)
}
