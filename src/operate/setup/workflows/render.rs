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

/// A job logs in to AWS by its role. A server that has no roles takes access keys, which come first.
pub(super) const S3_LOGIN: [&str; 3] = [
    "AWS_ROLE_ARN: ${{ vars.AWS_ROLE_ARN }}",
    "AWS_ACCESS_KEY_ID: ${{ secrets.AWS_ACCESS_KEY_ID }}",
    "AWS_SECRET_ACCESS_KEY: ${{ secrets.AWS_SECRET_ACCESS_KEY }}",
];

/// What a job that publishes files has for the sake of GitHub's releases.
const TO_PUBLISH: [&str; 2] = [
    "contents: write # to make the release, and to keep its claim and the channels",
    "attestations: read # to check GitHub's attestation of it",
];
const TO_RENEW: [&str; 2] = [
    "contents: write # to commit to the branch of the channels",
    "attestations: read # to verify the releases from before signed channels",
];
const TO_PUBLISH_STAGED: [&str; 2] = ["contents: write # to make the release", TO_PUBLISH[1]];
const UNREAD_SETTING: [&str; 2] = [
    "# The job's own token cannot read the immutability setting. If the release turns out not to be",
    "# locked, lexops makes it a draft again; turn the setting on, and rerun this job.",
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
        ("blobs_permission", login_permission(settings.store.azure_login, uses_s3(settings))),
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
    let mut values =
        publishing(settings, &section.files.release, &release.environment, TO_PUBLISH)?;
    let look = include_str!("../../../../manifests/workflows/release.look.yml");
    // In a bucket lexops makes no tag, so none of its own can start the workflow.
    let is_tagged_by_lexops = !settings.releases_in_bucket;
    let look = Yaml::filled(look, &values);
    values.extend([
        ("look", if is_tagged_by_lexops { look } else { Yaml::default() }),
        (
            "needs_look",
            when(
                is_tagged_by_lexops,
                ["needs: look", "if: needs.look.outputs.is_public != 'true'"],
            ),
        ),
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
    let mut values = publishing(
        settings,
        &settings.section.files.staged,
        &staged.environment,
        TO_PUBLISH_STAGED,
    )?;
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
    let mut values =
        publishing(settings, &section.files.renewal, &section.renewal.environment, TO_RENEW)?;
    values.push(("schedule", Yaml::text(schedule)?));
    Ok(fill(include_str!("../../../../manifests/workflows/renew-channels.yml"), &values))
}

/// What a job needs that signs a release of files, or their channels.
fn publishing(
    settings: &WorkflowSettings,
    file: &str,
    environment: &str,
    permissions: [&'static str; 2],
) -> Result<Vec<(&'static str, Yaml)>> {
    let on_github = !settings.releases_in_bucket;
    let token = match settings.section.token_secret.as_deref() {
        _ if !on_github => Yaml::default(),
        Some(secret) => Yaml::secret(secret)?,
        None => Yaml::lines(["${{ github.token }}"]),
    };
    let permissions = if on_github {
        &permissions[..]
    } else {
        &["contents: read # to check this repository out"]
    };
    let repository = if settings.names_repository {
        "flags=()"
    } else {
        r#"flags=(--repo "$GITHUB_REPOSITORY")"#
    };
    let mut values = named(settings, file)?;
    values.extend([
        ("environment", Yaml::text(environment)?),
        ("token", token),
        ("admin_token", when(on_github, ["${{ secrets.LEXOPS_ADMIN_TOKEN }}"])),
        ("unread_setting", when(on_github, UNREAD_SETTING)),
        ("assume", Yaml::lines([if on_github { " --assume-immutable" } else { "" }])),
        ("permissions", Yaml::lines(permissions.iter().copied())),
        ("flags", Yaml::lines([repository])),
        (
            "login_permission",
            login_permission(uses_azure(settings), uses_s3(settings) || settings.signer.aws_login),
        ),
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
    let s3_login = if uses_s3(settings) { &S3_LOGIN[..] } else { &[] };
    Ok(vec![
        ("header", Yaml::comment(&header(settings))?),
        ("runner", Yaml::text(&section.runner)?),
        ("install", install.unwrap_or_else(|| Yaml::lines(NO_INSTALL))),
        ("working_directory", Yaml::entry("working-directory", subfolder)?),
        ("login", when(uses_azure(settings), LOGIN)),
        ("blobs", Yaml::lines(settings.store.variables.iter().chain(s3_login).copied())),
        (
            "key",
            Yaml::lines(
                settings.signer.variables.iter().filter(|it| !s3_login.contains(it)).copied(),
            ),
        ),
    ])
}

pub(super) fn login_permission(to_azure: bool, to_aws: bool) -> Yaml {
    Yaml::lines(match (to_azure, to_aws) {
        (true, true) => Some("id-token: write # to log in to Azure and to AWS"),
        (true, false) => Some("id-token: write # to log in to Azure"),
        (false, true) => Some("id-token: write # to log in to AWS"),
        (false, false) => None,
    })
}

fn uses_s3(settings: &WorkflowSettings) -> bool {
    settings.store.aws_login || settings.releases_in_bucket
}

fn uses_azure(settings: &WorkflowSettings) -> bool {
    settings.store.azure_login || settings.signer.azure_login
}

pub(super) fn when(applies: bool, lines: impl IntoIterator<Item = &'static str>) -> Yaml {
    if applies { Yaml::lines(lines) } else { Yaml::default() }
}
