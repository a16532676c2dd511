//! `init` and `schemas`.

use std::path::{Path, PathBuf};

use clap::Args;
use serde_json::json;

use super::{Output, Session, output::command_line};
use crate::{
    disk,
    documents::{Repository, json::pretty},
    error::Result,
    setup::{
        self,
        example::{self, ExampleOptions},
    },
};

#[derive(Args)]
pub(super) struct Init {
    /// Publish to this repository's GitHub Releases
    #[arg(long, value_name = "OWNER/REPO", conflicts_with = "example")]
    github: Option<Repository>,
    /// Make a working fleet in this new folder: repositories, a ticket and two built indexes
    #[arg(long, value_name = "DIR")]
    example: Option<PathBuf>,
    /// Pad each of the example's indexes to about this size
    #[arg(long, value_name = "N", requires = "example", value_parser = clap::value_parser!(u32).range(..=4096))]
    index_mib: Option<u32>,
    /// Make the example's benchmark fail its gate
    #[arg(long, requires = "example")]
    quarantine: bool,
}

impl Init {
    pub(super) async fn run(self, session: &Session) -> Result<Output> {
        let Some(folder) = self.example else {
            let created = setup::init(Path::new("."), self.github.as_ref())?;
            let output = Output::new(json!({ "created": created }));
            if created.is_empty() {
                return Ok(output.line("lexops.toml exists already, so nothing was changed."));
            }
            return Ok(output
                .lines(created.iter().map(|file| format!("Created {file}")))
                .line("The key is ignored by git; keep a copy of it somewhere safe. Readers need trust-roots.json.")
                .lines(self.github.map(|_| "Enable release immutability in the repository's settings, set GH_TOKEN, and run `lexops doctor`."))
                .line("Next: lexops publish files DIR --tag v1.0.0"));
        };
        let options =
            ExampleOptions { index_mib: self.index_mib.unwrap_or(0), quarantine: self.quarantine };
        let example = example::create(&folder, options, &session.runtime).await?;
        Ok(Output::new(&example)
            .line(format_args!("Made an example fleet with the publishers alpha and beta, and the ticket {:.12}.", example.ticket_id))
            .line("Next:")
            .line(format_args!("  cd {}", command_line([&folder])))
            .line("  lexops stage upload --publisher alpha --db build/index-alpha.db --vectors build/index-alpha.vectors")
            .line("  lexops publish index --publisher alpha"))
    }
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
