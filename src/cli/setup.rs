//! `init` and `schemas`.

use std::path::{Path, PathBuf};

use clap::Args;
use serde_json::json;

use super::{
    Output, Session,
    help::{INDEXES, RARE},
    output::command_line,
};
use crate::{
    documents::{Repository, json::pretty},
    error::Result,
    operate::setup::{
        self, Home,
        example::{self, ExampleOptions},
        private,
        workflows::{self, Workflow},
    },
    services::s3::BucketUrl,
    system::disk,
};

#[derive(Args)]
pub(super) struct Init {
    /// Publish to this repository's GitHub Releases, and write a workflow that does
    #[arg(long, value_name = "OWNER/REPO", conflicts_with = "example")]
    github: Option<Repository>,
    /// Where that workflow gets lexops: its repository at a commit. A released lexops knows its own
    #[arg(long, value_name = "OWNER/REPO@COMMIT", requires = "github", value_parser = action)]
    action: Option<String>,
    /// Keep releases, channels and staging in this bucket, which needs Object Lock. For a server other than AWS, set AWS_ENDPOINT_URL
    #[arg(long, value_name = "s3://BUCKET/PREFIX", conflicts_with_all = ["example", "github", "new_store"])]
    s3: Option<BucketUrl>,
    /// Start afresh although .lexops/store is missing; the earlier releases are forgotten
    #[arg(long, conflicts_with_all = ["example", "github"], help_heading = RARE)]
    new_store: bool,
    /// Make an example search service in this new folder, with two built indexes
    #[arg(long, value_name = "DIR", help_heading = INDEXES)]
    example: Option<PathBuf>,
    /// Pad each of the example's indexes to about this many MiB
    #[arg(long, value_name = "N", requires = "example", value_parser = clap::value_parser!(u32).range(..=4096), help_heading = INDEXES)]
    index_mib: Option<u32>,
    /// Make the example's benchmark fail, so that its indexes are quarantined
    #[arg(long, requires = "example", help_heading = INDEXES)]
    quarantine: bool,
}

fn action(text: &str) -> Result<String, &'static str> {
    let expected = "expected OWNER/REPO@COMMIT, with all 40 digits";
    workflows::is_pinned(text).then(|| text.to_owned()).ok_or(expected)
}

impl Init {
    pub(super) async fn run(self, session: &Session) -> Result<Output> {
        let Some(folder) = self.example else {
            let action = self.action.as_deref().or(option_env!("LEXOPS_ACTION"));
            let home = match (&self.github, &self.s3) {
                (Some(repository), _) => Home::GitHub { repository, action },
                (None, Some(url)) => Home::S3(url),
                (None, None) => Home::Embedded,
            };
            return project(session, home, self.new_store).await;
        };
        let options =
            ExampleOptions { index_mib: self.index_mib.unwrap_or(0), quarantine: self.quarantine };
        let example = example::create(&folder, options, &session.runtime).await?;
        Ok(Output::new(&example)
            .line(format_args!("Made an example fleet with the publishers alpha and beta, and the ticket {:.12}.", example.ticket_id))
            .line("Next:")
            .line(format_args!("  cd {}", command_line([&folder])))
            .line("  lexops stage upload --publisher alpha --db build/index-alpha.db --vectors build/index-alpha.vectors")
            .line("  lexops publish index --publisher alpha")
            .line("Or let a flow lead, with a person's sign-offs:")
            .line("  lexops flow compile")
            .line(format_args!("  lexops flow run --input publisher=alpha --input queue_commit={}", example.queue_commit)))
    }
}

async fn project(session: &Session, home: Home<'_>, new_store: bool) -> Result<Output> {
    let mut created =
        Vec::from_iter(setup::init(Path::new("."), home)?.into_iter().map(str::to_owned));
    let (is_new, mut notes) = (!created.is_empty(), Vec::new());
    // Also after a run that was cut short before this.
    if matches!(home, Home::GitHub { .. })
        && session.project()?.workflows()?.section.release.is_some()
    {
        let project = session.project()?;
        for workflow in workflows::plan(project)?.into_iter().filter(Workflow::is_wanted) {
            if workflow.create()? {
                created.push(workflow.file);
            } else if workflow.is_foreign() {
                notes.push(format!(
                    "Kept your {}; `lexops workflows write --force` replaces it.",
                    workflow.file
                ));
            }
        }
        workflows::warnings(project)?.iter().for_each(|it| session.runtime.reporter.warn(it));
    }
    let output = Output::new(json!({ "created": created }))
        .lines(created.iter().map(|file| format!("Created {file}")));
    let project = session.project()?;
    let has_named_store = setup::name_store(project, new_store)?;
    private::protect(project).await?;
    let exposed = private::exposed(project).await?;
    let warning = exposed.first().map(|file| {
        format!("Git would commit {file}, which is private. `lexops doctor` says what to do.")
    });
    if !is_new {
        let state = match has_named_store {
            true => "lexops.toml now names the store in this folder; commit it.",
            false => "lexops.toml exists already, and was left as it is.",
        };
        let is_elsewhere = matches!(home, Home::S3(url) if project.bucket_releases().is_none_or(|it| it.bucket.url != *url));
        let unused = is_elsewhere.then_some(
            "It does not publish to that bucket. To do so, set `kind = \"s3\"` and `url` under [releases], and `kind = \"s3\"` under [blobs].",
        );
        return Ok(output.line(state).lines(unused).lines(warning));
    }
    if setup::has_changed_keys(&project.root) {
        notes.push("The keys here were rotated or revoked before. lexops.toml names the first; `lexops key rotate` goes on to the next.".to_owned());
    }
    Ok(output
        .line(warning.as_deref().unwrap_or("Git ignores the signing key, so keep a copy of it somewhere safe.\nGive trust-roots.json to those who will verify your releases."))
        .lines(notes)
        .lines(match home {
            Home::Embedded => &[][..],
            Home::GitHub { .. } => &[
                "Enable release immutability in the repository's settings, set GH_TOKEN, and run `lexops doctor`.",
                "For the workflow, put the key's text in the secret LEXOPS_SIGNING_KEY of the environment `release`.",
            ],
            Home::S3(_) => &["The bucket must exist, with Object Lock. Set AWS_PROFILE or the access keys, and run `lexops doctor`."],
        })
        .line("Next: lexops publish files DIR --tag v1.0.0"))
}

#[derive(Args)]
pub(super) struct Schemas {
    /// The folder to write them to
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

impl Schemas {
    pub(super) fn run(self) -> Result<Output> {
        let mut written = Vec::new();
        for (stem, schema) in setup::schemas::all() {
            let path = self.out.join(format!("{stem}.schema.json"));
            disk::write(&path, &pretty(&schema))?;
            written.push(path.display().to_string());
        }
        Ok(Output::new(json!({ "written": written })).lines(written))
    }
}
