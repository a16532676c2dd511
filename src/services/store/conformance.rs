//! What every store must do. Each back end runs this unchanged.

use std::sync::Arc;

use futures::future::join_all;

use super::*;
use crate::system::SystemClock;

/// Runs both suites on one store, of which `connect` gives a new client each time. The store must
/// be empty, and is left so.
pub(crate) async fn run(connect: &dyn Fn() -> Arc<dyn Records>, store: &dyn Staging) {
    assert_eq!(store.list("").await.unwrap(), [], "the suite needs an empty store");
    records(connect).await;
    staging(store).await;
    for file in store.list("").await.unwrap() {
        done(store.delete(&file.name, &file.version).await);
    }
}

async fn records(connect: &dyn Fn() -> Arc<dyn Records>) {
    swaps_are_conditional(&*connect()).await;
    names_are_by_prefix_and_in_order(&*connect()).await;
    racing_writers_lose_no_update(connect).await;
}

async fn staging(store: &dyn Staging) {
    an_upload_is_invisible_until_committed(store).await;
    downloads_resume_and_keep_to_one_version(store).await;
    relabelling_and_deleting_are_conditional(store).await;
}

fn done<T>(outcome: Result<Conditional<T>>) -> T {
    match outcome.unwrap() {
        Conditional::Done(value) => value,
        Conditional::Stale => panic!("the condition should have held"),
    }
}

#[track_caller]
fn stale<T>(outcome: Result<Conditional<T>>) {
    assert!(matches!(outcome.unwrap(), Conditional::Stale));
}

async fn swaps_are_conditional(store: &dyn Records) {
    let name = "a/v1.0+b@c.json";
    assert_eq!(store.read(name, 10).await.unwrap(), None);
    assert_eq!(store.version(name).await.unwrap(), None);
    let first = done(store.swap(name, None, "one".into()).await);
    stale(store.swap(name, None, "two".into()).await);
    stale(store.swap("absent", Some(&first), "two".into()).await);
    let version = done(store.swap(name, Some(&first), "one".into()).await);
    assert_ne!(first, version, "the same bytes still make a new version");
    stale(store.swap(name, Some(&first), "three".into()).await);
    assert_eq!(store.version(name).await.unwrap().as_ref(), Some(&version));
    assert_eq!(store.read(name, 3).await.unwrap(), Some(Record { bytes: b"one".into(), version }));
    assert_eq!(store.read(name, 2).await.unwrap_err().code(), "DOCUMENT_TOO_LARGE");
}

async fn names_are_by_prefix_and_in_order(store: &dyn Records) {
    assert!(store.names("list/").await.unwrap().is_empty());
    for name in ["list/c", "list/a/deep", "list/b", "list/e", "list/d", "listing", "list_"] {
        done(store.swap(name, None, "xy".into()).await);
    }
    let names = store.names("list/").await.unwrap();
    assert_eq!(names, ["list/a/deep", "list/b", "list/c", "list/d", "list/e"]);
}

async fn racing_writers_lose_no_update(connect: &dyn Fn() -> Arc<dyn Records>) {
    done(connect().swap("counter", None, "".into()).await);
    join_all((0..5).map(|_| async {
        let (store, mut wins) = (connect(), 0);
        while wins < 5 {
            let Record { mut bytes, version } = store.read("counter", 100).await.unwrap().unwrap();
            bytes.push(b'|');
            let swapped = store.swap("counter", Some(&version), bytes.into()).await.unwrap();
            wins += u32::from(swapped != Conditional::Stale);
        }
    }))
    .await;
    assert_eq!(connect().read("counter", 100).await.unwrap().unwrap().bytes.len(), 25);
}

fn labels(value: &str) -> Labels {
    Labels {
        content_type: format!("application/{value}"),
        metadata: [(format!("key_{value}"), value.to_owned())].into(),
    }
}

async fn send(store: &dyn Staging, name: &str, bytes: &[u8]) -> Sent {
    let (file, retry) =
        (tempfile::NamedTempFile::new().unwrap(), Retry::quick(Arc::new(SystemClock)));
    std::fs::write(&file, bytes).unwrap();
    store.send(name, file.path(), &retry, &Meter::default()).await.unwrap()
}

async fn upload(
    store: &dyn Staging,
    name: &str,
    seen: Option<&Version>,
    bytes: &[u8],
) -> StagedFile {
    done(store.commit(name, seen, &send(store, name, bytes).await, &labels("a")).await);
    store.head(name).await.unwrap().unwrap()
}

async fn an_upload_is_invisible_until_committed(store: &dyn Staging) {
    let sent = send(store, "staged/x", b"bytes").await;
    assert_eq!(sent.measure, Measure::of(b"bytes"));
    assert_eq!(store.head("staged/x").await.unwrap(), None);
    assert_eq!(store.list("staged/").await.unwrap(), []);

    let lost = Sent { parts: vec![Sha256::of(b"never sent")], ..sent };
    let error = store.commit("staged/x", None, &lost, &labels("a")).await.unwrap_err();
    assert!(error.retry_after().is_some(), "sending it again would help: {error}");
    done(store.commit("staged/x", None, &sent, &labels("a")).await);
    let listed = store.list("staged/").await.unwrap().remove(0);
    assert_eq!(store.head("staged/x").await.unwrap().as_ref(), Some(&listed));
    assert_eq!((listed.size, listed.labels, listed.lacks), (5, labels("a"), None));
    stale(store.commit("staged/x", None, &send(store, "staged/x", b"x").await, &labels("a")).await);
}

async fn downloads_resume_and_keep_to_one_version(store: &dyn Staging) {
    // Two of its parts are equal.
    let bytes = Vec::from_iter((0..9_000_001u32).map(|at| (at % (4 << 20) % 251) as u8));
    let file = upload(store, "large", None, &bytes).await;
    for already in [0, 1000, bytes.len()] {
        let sink = Sink::discard();
        sink.write(&bytes[..already]).unwrap();
        done(store.download(&file, &sink).await);
        assert_eq!(sink.measure(), Measure::of(&bytes));
    }
    let changed = upload(store, "large", Some(&file.version), b"x").await;
    stale(store.download(&file, &Sink::discard()).await);
    done(store.delete("large", &changed.version).await);
    stale(store.download(&file, &Sink::discard()).await);
}

async fn relabelling_and_deleting_are_conditional(store: &dyn Staging) {
    let before = upload(store, "labelled", None, b"bytes").await.version;
    done(store.relabel("labelled", &before, &labels("b")).await);
    stale(store.relabel("labelled", &before, &labels("c")).await);
    let (after, sink) = (store.head("labelled").await.unwrap().unwrap(), Sink::memory(9));
    done(store.download(&after, &sink).await);
    assert_eq!((&after.labels, sink.into_bytes()), (&labels("b"), b"bytes".into()));

    stale(store.delete("labelled", &before).await);
    done(store.delete("labelled", &after.version).await);
    assert_eq!(store.head("labelled").await.unwrap(), None);
    stale(store.delete("labelled", &after.version).await);
}
