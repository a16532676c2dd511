//! Real MinIO and real SeaweedFS, on loopback, with all that would call home turned off.

use std::{
    path::PathBuf,
    sync::{Arc, OnceLock},
};

use tempfile::TempDir;

use super::S3;
use crate::{daemon::Daemon, shared};

pub(super) struct Running {
    pub(super) url: String,
    _daemon: Daemon,
    pub(super) folder: TempDir,
    /// SeaweedFS leaves a socket for each of these ports.
    ports: Vec<u16>,
}

/// Neither server takes an open socket. These ports are below those that the system hands out, and
/// a server that finds one taken is started again.
fn on_some_ports(start: impl Fn(u16) -> Option<Running>) -> Arc<Running> {
    let first = || 20_000 + u16::from_str_radix(&crate::random_hex(2), 16).unwrap() % 1000 * 10;
    (0..5).find_map(|_| start(first())).expect("the server starts").into()
}

/// One serves all the tests of a process.
pub(super) fn shared_minio() -> Option<Arc<Running>> {
    static SHARED: OnceLock<Option<Arc<Running>>> = OnceLock::new();
    shared::installed("s3/bin/minio")?;
    SHARED.get_or_init(minio).clone()
}

pub(super) fn minio() -> Option<Arc<Running>> {
    let program = shared::installed("s3/bin/minio")?;
    let start = |port| {
        let (folder, address) = (tempfile::tempdir().unwrap(), format!("127.0.0.1:{port}"));
        let (daemon, _) = Daemon::start(&program, "API: http", |minio| {
            minio.args(["server", "--address", &address]).arg(folder.path().join("data"));
            minio.env("HOME", folder.path()).envs([
                ("MINIO_ROOT_USER", S3::KEY_ID),
                ("MINIO_ROOT_PASSWORD", S3::SECRET),
                ("MINIO_UPDATE", "off"),
                ("MINIO_BROWSER", "off"),
                ("MINIO_CALLHOME_ENABLE", "off"),
                ("MINIO_SCANNER_SPEED", "slowest"),
                // Otherwise it takes as many requests at once as the free memory suggests.
                ("MINIO_API_REQUESTS_MAX", "1000"),
            ])
        })?;
        Some(Running {
            url: format!("http://{address}"),
            _daemon: daemon,
            folder,
            ports: Vec::new(),
        })
    };
    Some(on_some_ports(start))
}

pub(super) fn seaweedfs() -> Option<Arc<Running>> {
    let program = shared::installed("s3/bin/weed")?;
    let start = |first: u16| {
        let folder = tempfile::tempdir().unwrap();
        let identities = serde_json::json!({ "identities": [{
            "name": "tests",
            "credentials": [{ "accessKey": S3::KEY_ID, "secretKey": S3::SECRET }],
            "actions": ["Admin", "Read", "Write", "List", "Tagging"],
        }]});
        std::fs::write(folder.path().join("s3.json"), identities.to_string()).unwrap();
        let parts = ["s3", "master", "volume", "filer"];
        let flags =
            parts.iter().flat_map(|part| [format!("-{part}.port"), format!("-{part}.port.grpc")]);
        let (daemon, _) = Daemon::start(&program, "Start Seaweed S3 API Server", |weed| {
            weed.current_dir(folder.path()).args(["server", "-dir=.", "-s3", "-s3.config=s3.json"]);
            weed.args(["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"]);
            weed.args(["-master.volumeSizeLimitMB=64", "-volume.max=100", "-s3.port.iceberg=0"]);
            weed.args(flags.zip(first..).map(|(flag, port)| format!("{flag}={port}")))
        })?;
        let (url, ports) = (format!("http://127.0.0.1:{first}"), (first..first + 8).collect());
        Some(Running { url, _daemon: daemon, folder, ports })
    };
    Some(on_some_ports(start))
}

impl Drop for Running {
    fn drop(&mut self) {
        let is_ours = |path: &PathBuf| {
            let name = path.file_name().unwrap().to_string_lossy();
            let has_port = self.ports.iter().any(|port| name.ends_with(&format!("-{port}.sock")));
            name.starts_with("seaweedfs-") && has_port
        };
        for socket in
            std::fs::read_dir("/tmp").unwrap().flatten().map(|it| it.path()).filter(is_ours)
        {
            let _ = std::fs::remove_file(socket);
        }
    }
}
