//! The Azurite process that the tests share.

use std::{
    sync::{Arc, LazyLock, Mutex},
    time::{Duration, Instant},
};

use base64::{Engine, engine::general_purpose::STANDARD};

use super::{ACCOUNT_KEY, Storage};
use crate::{daemon::Daemon, keep, pki::TLS, shared};

pub(super) struct Azurite {
    _daemon: Daemon,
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
        let started = Daemon::start(program, "listens on ", |azurite| {
            azurite
                .args(["--blobHost", "127.0.0.1", "--blobPort", "0", "--inMemoryPersistence"])
                .args([
                    "--silent",
                    "--disableTelemetry",
                    "--skipApiVersionCheck",
                    "--oauth",
                    "basic",
                ])
                .arg("--cert")
                .arg(&FILES[0])
                .arg("--key")
                .arg(&FILES[1])
                .env("AZURITE_ACCOUNTS", accounts)
        });
        let (_daemon, url) = started.expect("Azurite did not start");
        Self { _daemon, url, started: Instant::now() }
    }
}
