//! A real server in a process of its own, which never outlives the tests.

use std::{
    io::{self, BufRead, BufReader, Read},
    path::Path,
    process::{Child, Command, Stdio},
};

/// A shell, which kills the server when its standard input closes: on a drop, or when this process ends.
pub(crate) struct Daemon(Child);

impl Daemon {
    /// Waits for a line of its output that holds `ready`, and gives the rest of that line. Nothing if
    /// the server fails first.
    pub(crate) fn start(
        program: &Path,
        ready: &str,
        configure: impl FnOnce(&mut Command) -> &mut Command,
    ) -> Option<(Self, String)> {
        let mut shell = Command::new("sh");
        shell.args(["-c", r#"{ "$0" "$@" 2>&1 || echo failed; } & read -r _; pkill -9 -P $!"#]);
        configure(shell.arg(program))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        let mut daemon = Self(shell.spawn().unwrap());
        let mut output = BufReader::new(daemon.0.stdout.take().unwrap());
        let mut lines =
            output.by_ref().lines().map(Result::unwrap).take_while(|line| line != "failed");
        let rest = lines.find_map(|line| Some(line.split_once(ready)?.1.to_owned()))?;
        // A full pipe would stop the server.
        std::thread::spawn(move || io::copy(&mut output, &mut io::sink()));
        Some((daemon, rest))
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        // Waiting closes its standard input first.
        let _ = self.0.wait();
    }
}
