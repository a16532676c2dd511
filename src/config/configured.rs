//! The conformance suites, on the back ends of the project in the current folder. These may be real
//! services, so only `scripts/check-services` runs them.

use std::sync::Arc;

use super::{Project, Runtime, variable};
use crate::{
    services::{Checkout, releases::conformance::Suite, signer, store},
    system::{Silent, SystemClock},
    verify::RootSource,
};

fn project() -> Project {
    let path = |name| variable(name).map(Into::into);
    let attestation_root = RootSource {
        file: path("LEXOPS_ATTESTATION_ROOT"),
        tuf_root: path("LEXOPS_TUF_ROOT"),
        trust_domain: None,
    };
    let (clock, reporter) = (Arc::new(SystemClock), Arc::new(Silent));
    let runtime = Runtime { clock, reporter, shutdown: Arc::default(), attestation_root };
    Project::find(".".as_ref(), &runtime).unwrap()
}

#[tokio::test]
#[ignore = "scripts/check-services runs it"]
async fn the_release_host_conforms() {
    let project = project();
    let Ok(forge) = project.forge() else { return println!("A bucket has no drafts to try.") };
    let checkout = Checkout::around(&project.root).expect("the project is in a git checkout");
    let suite = Suite {
        repository: project.repository(None).unwrap(),
        commit: checkout.head().await.unwrap().expect("the checkout has a commit"),
        prefix: variable("LEXOPS_SCRATCH_PREFIX").expect("LEXOPS_SCRATCH_PREFIX is set"),
        retry: project.retry.clone(),
        ..Suite::on(&*forge.host)
    };
    suite.run().await;
}

#[tokio::test]
#[ignore = "scripts/check-services runs it"]
async fn the_blob_store_conforms() {
    let project = project();
    let is_s3 = project.blobs_bucket.is_some();
    let lacks = store::conformance::Lacks { new_versions: is_s3, refusing_absent: is_s3 };
    match project.blobs.zip(project.staging) {
        Some((records, staging)) => {
            store::conformance::run(&|| records.clone(), &*staging, lacks).await
        }
        None => println!("The project has no blob store."),
    }
}

#[tokio::test]
#[ignore = "scripts/check-services runs it"]
async fn the_signer_conforms() {
    signer::conformance::run(&*project().signing().signer).await;
}
