//! What the tests of lexops talk to, all on loopback: fakes of GitHub, Key Vault, Entra and ARM,
//! as awkward as the real services, and real Azurite, MinIO and SeaweedFS behind a front that counts
//! and misbehaves. Keys are also kept in real Vault and SoftHSM, and in ministack's KMS.

mod arm;
mod daemon;
mod entra;
pub mod github;
mod key_homes;
mod pki;
mod s3;
mod server;
pub mod shared;
mod sigstore;
mod storage;
mod vault;

use std::{path::PathBuf, sync::LazyLock};

pub use arm::{Arm, ArmState};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
pub use entra::Entra;
pub use github::GitHub;
pub use key_homes::{Kms, SoftHsm, Transit};
pub use pki::ca_file;
pub use s3::S3;
pub use server::{Fault, Logged, Server};
pub use sigstore::attestation_root;
pub use storage::{SavedBlobs, Storage};
pub use vault::Vault;

/// The peers run here, so that tests can be synchronous or have a runtime of their own.
static RUNTIME: LazyLock<tokio::runtime::Runtime> = LazyLock::new(|| {
    tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap()
});

fn block_on<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> T {
    futures::executor::block_on(RUNTIME.spawn(work)).unwrap()
}

/// A place for what is needed as long as this process lives. `scripts/test` clears them all.
pub fn kept(name: &str) -> PathBuf {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../../target/tmp/peers");
    std::fs::create_dir_all(folder).unwrap();
    std::fs::canonicalize(folder).unwrap().join(format!("{}-{name}", random_hex(8)))
}

fn keep(name: &str, text: &str) -> PathBuf {
    let path = kept(name);
    std::fs::write(&path, text).unwrap();
    path
}

fn random_hex(bytes: usize) -> String {
    let mut random = vec![0; bytes];
    aws_lc_rs::rand::fill(&mut random).unwrap();
    hex::encode(random)
}

fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}

/// With a signature that is only random, since the fakes know what they issued.
fn jwt(claims: &serde_json::Value) -> String {
    [r#"{"typ":"JWT","alg":"RS256"}"#.to_owned(), claims.to_string(), random_hex(16)]
        .map(|part| URL_SAFE_NO_PAD.encode(part))
        .join(".")
}
