//! `board`.

mod browser;
mod server;

use std::{
    io::{BufRead, BufReader},
    process::Child,
};

use crate::support::Sandbox;

/// It is killed when dropped.
struct Served {
    child: Child,
    /// `127.0.0.1:PORT`.
    address: String,
}

impl Served {
    fn start(sandbox: &Sandbox, flags: &str) -> Self {
        let (mut child, mut line) =
            (sandbox.spawn(&format!("board serve --port 0 {flags}")), String::new());
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        let address = line
            .trim()
            .strip_prefix("The board is at http://")
            .unwrap()
            .trim_end_matches('/')
            .to_owned();
        Self { child, address }
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
