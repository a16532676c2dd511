//! The text of each workflow, from its template under `manifests/workflows`.

use super::yaml::{Yaml, fill};
use crate::{
    config::{
        ConfigError, EvaluatedApp, ReleaseWorkflow, StagedWorkflow, WorkflowFiles, WorkflowSettings,
    },
    documents::{ManifestPath, PublisherId},
    error::Result,
};

const LOGIN: [&str; 3] = [
    "LEXOPS_AZURE_LOGIN: oidc",
    "AZURE_CLIENT_ID: ${{ vars.AZURE_CLIENT_ID }}",
    "AZURE_TENANT_ID: ${{ vars.AZURE_TENANT_ID }}",
];

const AZURE_CLI: &str = "\
- uses: azure/login@a457da9ea143d694b1b9c7c869ebb04ebe844ef5 # v2.3.0
  with:
    client-id: ${{ vars.AZURE_CLIENT_ID }}
    tenant-id: ${{ vars.AZURE_TENANT_ID }}
    subscription-id: ${{ vars.AZURE_SUBSCRIPTION_ID }}
    environment: <<cloud>>
    audience: <<audience>>
- name: Get the hooks' token while the login's assertion lasts
  env:
    SCOPE: <<scope>>
  run: az account get-access-token --scope \"$SCOPE\" --output none";

// No package is installed by name: whoever held that name would run beside the signing key.
const NO_INSTALL: [&str; 6] = [
    "- name: Find lexops",
    "  run: |",
    "    if ! command -v lexops; then",
    "      echo '::error::Set workflows.install in lexops.toml, and run: lexops workflows write'",
    "      exit 2",
    "    fi",
];

pub(super) fn header(settings: &WorkflowSettings) -> String {
    let folder = settings.section.subfolder.as_ref().map(|it| format!("{it}/")).unwrap_or_default();
    format!("# Generated from {folder}lexops.toml. Change that, and run `lexops workflows write`.")
}

pub(super) fn index(settings: &WorkflowSettings) -> Result<String> {
    let section = &settings.section;
    let mut values = named(settings, &section.files.index)?;
    values.extend([
        ("publishers", Yaml::list(settings.publishers.iter().map(PublisherId::as_str))?),
        ("environment", Yaml::text(&settings.index_environment)?),
        ("token", Yaml::secret(section.fleet_token())?),
        ("setup", Yaml::steps(&section.index.setup)?),
        (
            "blobs_permission",
            when(settings.store.azure_login, ["id-token: write # to log in to Azure"]),
        ),
        ("blobs_login", when(settings.store.azure_login, LOGIN)),
    ]);
    Ok(fill(include_str!("../../../../manifests/workflows/publish-prebuilt-index.yml"), &values))
}

pub(super) fn release(settings: &WorkflowSettings, release: &ReleaseWorkflow) -> Result<String> {
    if release.build.is_empty() || release.tags.is_empty() {
        let problem =
            "`workflows.release` needs at least one step in `build` and one pattern in `tags`";
        return Err(ConfigError::Invalid(problem.to_owned()).into());
    }
    let section = &settings.section;
    let runners = if release.runners.is_empty() {
        std::slice::from_ref(&section.runner)
    } else {
        &release.runners
    };
    let mut values = publishing(settings, &section.files.release, &release.environment)?;
    values.extend([
        ("tags", Yaml::list(&release.tags)?),
        ("runners", Yaml::list(runners)?),
        ("downloads", Yaml::downloads("assets", runners.len())),
        ("build", Yaml::steps(&release.build)?),
        ("setup", Yaml::steps(&release.setup)?),
        ("folder", Yaml::text(release.folder.as_str())?),
    ]);
    Ok(fill(include_str!("../../../../manifests/workflows/release.yml"), &values))
}

pub(super) fn staged(settings: &WorkflowSettings, staged: &StagedWorkflow) -> Result<String> {
    if !settings.has_staging {
        let problem =
            "`workflows.staged` needs a blob store to stage in, and `blobs.kind` is `none`";
        return Err(ConfigError::Invalid(problem.to_owned()).into());
    }
    let mut values = publishing(settings, &settings.section.files.staged, &staged.environment)?;
    values.push(("setup", Yaml::steps(&staged.setup)?));
    Ok(fill(include_str!("../../../../manifests/workflows/publish-staged.yml"), &values))
}

/// It runs at least three times in the channels' life, so that two runs in a row may fail.
pub(super) fn renewal(settings: &WorkflowSettings, days: u32) -> Result<String> {
    let schedule = match days {
        ..3 => "23 */6 * * *",
        3..21 => "23 4 * * *",
        _ => "23 4 * * 1",
    };
    let section = &settings.section;
    let mut values = publishing(settings, &section.files.renewal, &section.renewal.environment)?;
    values.push(("schedule", Yaml::text(schedule)?));
    Ok(fill(include_str!("../../../../manifests/workflows/renew-channels.yml"), &values))
}

/// What a job needs that signs a release of files, or their channels.
fn publishing(
    settings: &WorkflowSettings,
    file: &str,
    environment: &str,
) -> Result<Vec<(&'static str, Yaml)>> {
    let token = settings.section.token_secret.as_deref().map(Yaml::secret).transpose()?;
    let repository = if settings.names_repository {
        "flags=()"
    } else {
        r#"flags=(--repo "$GITHUB_REPOSITORY")"#
    };
    let mut values = named(settings, file)?;
    values.extend([
        ("environment", Yaml::text(environment)?),
        ("token", token.unwrap_or_else(|| Yaml::lines(["${{ github.token }}"]))),
        ("flags", Yaml::lines([repository])),
        ("login_permission", login_permission(settings)),
    ]);
    Ok(values)
}

pub(super) fn evaluation(settings: &WorkflowSettings, app: &EvaluatedApp) -> Result<String> {
    let (section, own) = (&settings.section, &settings.section.evaluation);
    let tokens = match &own.code_token_secret {
        Some(secret) => Yaml::join([
            Yaml::secrets([("GH_TOKEN", secret.as_str())].into_iter())?,
            Yaml::lines(["LEXOPS_JOB_TOKEN: ${{ github.token }}"]),
        ]),
        None => Yaml::lines(["GH_TOKEN: ${{ github.token }}"]),
    };
    let login = [
        ("cloud", Yaml::name(app.cloud)?),
        ("audience", Yaml::text(&app.audience)?),
        ("scope", Yaml::text(&format!("{}/.default", app.management_url))?),
    ];
    let azure_cli = if own.azure_cli { Yaml::filled(AZURE_CLI, &login) } else { Yaml::default() };
    let mut values = named(settings, &section.files.evaluation)?;
    values.extend([
        ("group", Yaml::text(&format!("revisions-{}", app.name))?),
        ("environment", Yaml::text(&settings.index_environment)?),
        ("administration_token", Yaml::secret(section.fleet_token())?),
        ("tokens", tokens),
        ("setup", Yaml::steps(&own.setup)?),
        ("azure_cli", azure_cli),
        ("azure_login", Yaml::lines(LOGIN)),
    ]);
    Ok(fill(include_str!("../../../../manifests/workflows/publish-evaluation.yml"), &values))
}

/// What every workflow has, with the name that follows from its `file`.
pub(super) fn named(settings: &WorkflowSettings, file: &str) -> Result<Vec<(&'static str, Yaml)>> {
    let mut values = shared(settings)?;
    values.push(("name", Yaml::text(WorkflowFiles::stem(file).unwrap_or_default())?));
    Ok(values)
}

pub(super) fn shared(settings: &WorkflowSettings) -> Result<Vec<(&'static str, Yaml)>> {
    let section = &settings.section;
    let install = section.install.as_ref().map(|step| Yaml::steps([step])).transpose()?;
    let subfolder = section.subfolder.as_ref().map(ManifestPath::as_str);
    Ok(vec![
        ("header", Yaml::comment(&header(settings))?),
        ("runner", Yaml::text(&section.runner)?),
        ("install", install.unwrap_or_else(|| Yaml::lines(NO_INSTALL))),
        ("working_directory", Yaml::entry("working-directory", subfolder)?),
        ("login", when(uses_azure(settings), LOGIN)),
        ("blobs", Yaml::lines(settings.store.variables.iter().copied())),
        ("key", Yaml::lines(settings.signer.variables.iter().copied())),
    ])
}

fn login_permission(settings: &WorkflowSettings) -> Yaml {
    Yaml::lines(match (uses_azure(settings), settings.signer.aws_login) {
        (true, true) => Some("id-token: write # to log in to Azure and to AWS"),
        (true, false) => Some("id-token: write # to log in to Azure"),
        (false, true) => Some("id-token: write # to log in to AWS"),
        (false, false) => None,
    })
}

fn uses_azure(settings: &WorkflowSettings) -> bool {
    settings.store.azure_login || settings.signer.azure_login
}

pub(super) fn when(applies: bool, lines: impl IntoIterator<Item = &'static str>) -> Yaml {
    if applies { Yaml::lines(lines) } else { Yaml::default() }
}
