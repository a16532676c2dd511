//! The Azurite process that the tests share.

use std::{
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
    sync::{Arc, LazyLock, Mutex},
    time::{Duration, Instant},
};

use base64::{Engine, engine::general_purpose::STANDARD};

use super::{ACCOUNT_KEY, Storage};
use crate::{keep, pki::TLS, shared};

pub(super) struct Azurite {
    /// A shell, which kills it when its standard input closes: on a drop, or when this process ends.
    shell: Child,
    pub(super) url: String,
    started: Instant,
}

impl Azurite {
    /// Ten minutes after its start Azurite collects its garbage, in quadratic time, and answers
    /// nobody meanwhile. After a sweep that takes minutes. So none is kept until then.
    const SERVES_FOR: Duration = Duration::from_secs(120);

    pub(super) fn shared() -> Option<Arc<Self>> {
        static NEWEST: Mutex<Option<Arc<Azurite>>> = Mutex::new(None);
        let program = shared::installed("azurite/node_modules/.bin/azurite-blob")?;
        let mut newest = NEWEST.lock().unwrap();
        newest.take_if(|azurite| azurite.started.elapsed() > Self::SERVES_FOR);
        Some(newest.get_or_insert_with(|| Self::start(&program).into()).clone())
    }

    fn start(program: &std::path::Path) -> Self {
        static FILES: LazyLock<[std::path::PathBuf; 2]> = LazyLock::new(|| {
            [
                keep("azurite.pem", &TLS.certificate.pem()),
                keep("azurite.key", &TLS.key.serialize_pem()),
            ]
        });
        let accounts = format!("{}:{}", Storage::ACCOUNT, STANDARD.encode(ACCOUNT_KEY));
        let mut shell = Command::new("sh")
            .args(["-c", r#"{ "$0" "$@" || echo failed; } & read -r _; pkill -9 -P $!"#])
            .arg(program)
            .args([
                "--blobHost",
                "127.0.0.1",
                "--blobPort",
                "0",
                "--inMemoryPersistence",
                "--silent",
            ])
            .args(["--disableTelemetry", "--skipApiVersionCheck", "--oauth", "basic", "--cert"])
            .arg(&FILES[0])
            .arg("--key")
            .arg(&FILES[1])
            .env("AZURITE_ACCOUNTS", accounts)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let lines = BufReader::new(shell.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
        let mut lines = lines.take_while(|line| line != "failed");
        let url = lines.find_map(|line| Some(line.split_once("listens on ")?.1.to_owned()));
        Self { shell, url: url.expect("Azurite did not start"), started: Instant::now() }
    }
}

impl Drop for Azurite {
    fn drop(&mut self) {
        // Waiting closes its standard input first.
        let _ = self.shell.wait();
    }
}
