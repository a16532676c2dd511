//! Progress on standard error: bars on a terminal, and a line now and then elsewhere.

use std::{
    io::{self, IsTerminal, Write},
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use anstyle::{AnsiColor, Style};
use indicatif::{HumanBytes, MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use tracing_subscriber::filter::LevelFilter;

use super::output::printable;
use crate::{
    services::secret::{redact, redact_lookalikes},
    system::{Meter, Reporter},
};

/// Less than this is over before a bar could be seen.
const WORTH_A_BAR: u64 = 1 << 20;
const LINE_EVERY: Duration = Duration::from_secs(10);
const BAR: &str =
    "{msg:32!} {wide_bar:.cyan/dim} {bytes:>10}/{total_bytes:<10} {bytes_per_sec:>12} {eta:>3}";

pub(super) struct Terminal {
    quiet: bool,
    verbose: bool,
    bars: Option<MultiProgress>,
}

impl Terminal {
    pub(super) fn new(quiet: bool, verbose: bool) -> Self {
        Self {
            quiet,
            verbose,
            bars: (!quiet && std::io::stderr().is_terminal()).then(MultiProgress::new),
        }
    }

    /// Prints the `tracing` events of the HTTP and Azure libraries as steps.
    pub(super) fn show_library_events(self: Arc<Self>) {
        let events = tracing_subscriber::fmt().with_max_level(LevelFilter::DEBUG).without_time();
        events.with_writer(move || EventWriter(self.clone())).init();
    }

    pub(super) fn clear(&self) {
        if let Some(bars) = &self.bars {
            let _ = bars.clear();
        }
    }

    fn print(&self, line: &str) {
        let print = || drop(writeln!(anstream::stderr(), "{line}"));
        self.bars.as_ref().map_or_else(print, |bars| bars.suspend(print));
    }
}

/// Is given one whole event at each write.
struct EventWriter(Arc<Terminal>);

impl Write for EventWriter {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        // A library knows of credentials that lexops does not, such as a signed URL's query.
        self.0.step(&redact_lookalikes(&redact(String::from_utf8_lossy(event).trim())));
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Reporter for Terminal {
    fn step(&self, message: &str) {
        if !self.quiet {
            let dim = Style::new().dimmed();
            self.print(&format!("{dim}  {}{dim:#}", printable(message)));
        }
    }

    fn detail(&self, message: &str) {
        if self.verbose {
            self.step(message);
        }
    }

    fn warn(&self, message: &str) {
        let style = AnsiColor::Yellow.on_default().bold();
        self.print(&format!("{style}warning:{style:#} {}", printable(message)));
    }

    fn meter(&self, label: &str, total: u64) -> Meter {
        if self.quiet || total < WORTH_A_BAR {
            return Meter::default();
        }
        let label = printable(label);
        if let Some(bars) = &self.bars {
            let style = ProgressStyle::with_template(BAR)
                .expect("the template is valid")
                .progress_chars("━╸─");
            let bar = bars.add(
                ProgressBar::new(total)
                    .with_style(style)
                    .with_message(label)
                    .with_finish(ProgressFinish::AndClear),
            );
            return Meter::new(move |bytes| bar.inc(bytes));
        }
        let state = Mutex::new((0, Instant::now()));
        Meter::new(move |bytes| {
            let (done, last_line) = &mut *state.lock().unwrap();
            *done += bytes;
            if last_line.elapsed() >= LINE_EVERY {
                *last_line = Instant::now();
                let _ = writeln!(
                    std::io::stderr(),
                    "  {label}: {} of {}",
                    HumanBytes(*done),
                    HumanBytes(total)
                );
            }
        })
    }
}
