//! `board`.

use std::{io::Write, path::PathBuf};

use clap::{Args, Subcommand};
use serde_json::json;

use super::{Output, Session};
use crate::{
    documents::Repository,
    error::{Context, Result},
    operate::board::{Board, Server},
    system::disk,
};

#[derive(Subcommand)]
pub(super) enum Command {
    /// Show the board in a browser and keep it up to date, until you press Ctrl-C
    Serve {
        /// The address to listen on. There is no login, so anyone who reaches it sees the page
        #[arg(long, value_name = "HOST", default_value = "127.0.0.1")]
        host: String,
        /// The port to listen on; 0 takes any that is free
        #[arg(long, value_name = "N", default_value_t = 8642)]
        port: u16,
        /// While the page is open, do what `board record` does, at most once a minute
        #[arg(long)]
        record_events: bool,
        #[command(flatten)]
        view: View,
    },
    /// Write the board as one HTML file that needs no server
    Export {
        /// The file to write
        #[arg(long, value_name = "FILE", default_value = "board.html")]
        out: PathBuf,
        #[command(flatten)]
        view: View,
    },
    /// Add a line about the project's present state to .lexops/state/board/events.jsonl
    Record(Place),
}

#[derive(Args)]
pub(super) struct View {
    /// Show the paths of this machine, which are hidden so that the page can be shared
    #[arg(long)]
    show_local_paths: bool,
    #[command(flatten)]
    place: Place,
}

#[derive(Args)]
pub(super) struct Place {
    /// Also show the lanes of this GitHub repository: its queued issues and its pull requests
    #[arg(long, value_name = "OWNER/REPO")]
    repo: Option<Repository>,
}

impl Command {
    pub(super) async fn run(self, session: &Session) -> Result<Output> {
        let project = session.project_or_github()?;
        if !project.is_configured {
            let (Self::Serve { view: View { place, .. }, .. }
            | Self::Export { view: View { place, .. }, .. }
            | Self::Record(place)) = &self;
            project
                .lanes_repository(place.repo.as_ref())
                .await
                .about("there is no lexops.toml here, and so nothing to show")?;
        }
        let board = |view: View| {
            Board::new((project, &session.runtime), view.place.repo, view.show_local_paths)
        };
        match self {
            Self::Serve { view, host, port, record_events } => {
                let server = Server::bind(board(view), &host, port, record_events).await?;
                let url = server.url();
                let line = if session.json {
                    json!({ "url": url }).to_string()
                } else {
                    format!("The board is at {url}")
                };
                writeln!(std::io::stdout(), "{line}")?;
                match server.run().await {}
            }
            Self::Export { view, out } => {
                disk::require_replaceable(&out, "a board that lexops wrote", Board::is_export)?;
                let board = board(view);
                disk::write(&out, board.page(&board.read().await?, false).as_bytes())?;
                Ok(Output::new(json!({ "file": out }))
                    .line(format_args!("Wrote {}", out.display())))
            }
            Self::Record(place) => {
                let board = board(View { place, show_local_paths: false });
                let events = board.record(&board.read().await?)?;
                Ok(Output::new(json!({ "events": events })).line(format_args!(
                    "Recorded the present state. Events that are kept: {events}"
                )))
            }
        }
    }
}
