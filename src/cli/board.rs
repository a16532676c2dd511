//! `board`.

use std::{io::Write, path::PathBuf};

use clap::Subcommand;
use serde_json::json;

use super::{
    Output, Session,
    lanes::{Place, View},
};
use crate::{
    error::{Context, Result},
    operate::board::{Board, Server},
    system::disk,
};

#[derive(Subcommand)]
pub(super) enum Command {
    /// Show the fleet and the lanes in a browser, until Ctrl-C
    Serve {
        #[command(flatten)]
        view: View,
        /// The address to listen on. There is no login, so anyone who reaches it sees the page
        #[arg(long, value_name = "HOST", default_value = "127.0.0.1")]
        host: String,
        /// The port; 0 takes any that is free
        #[arg(long, value_name = "N", default_value_t = 8642)]
        port: u16,
        /// Record a snapshot while the page is open, at most once a minute
        #[arg(long)]
        record_events: bool,
    },
    /// Write the same page as one file that needs nothing else
    Export {
        #[command(flatten)]
        view: View,
        /// The file
        #[arg(long, value_name = "FILE", default_value = "board.html")]
        out: PathBuf,
    },
    /// Append one redacted snapshot to .lexops/state/board/events.jsonl
    Record(Place),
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
        let board = |view: View| Board::new(project, view.place.repo, view.show_local_paths);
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
                Ok(Output::new(json!({ "events": events }))
                    .line(format_args!("Recorded a snapshot. Events that are kept: {events}")))
            }
        }
    }
}
