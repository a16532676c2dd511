//! What every store must do. Each back end runs this, and names what its server does not do.

use std::sync::Arc;

use futures::future::join_all;

use super::*;
use crate::system::SystemClock;

/// What a server may lack. lexops relies on neither.
#[derive(Clone, Copy, Default)]
pub(crate) struct Lacks {
    /// A new version when the same bytes are written again. No S3 server has that.
    pub(crate) new_versions: bool,
    /// Refusing to replace a record that is absent. MinIO creates it, and lexops deletes none that
    /// it replaces.
    pub(crate) refusing_absent: bool,
}

/// Runs both suites on one store, of which `connect` gives a new client each time. The store must
/// be empty, and is left so.
pub(crate) async fn run(connect: &dyn Fn() -> Arc<dyn Records>, store: &dyn Staging, lacks: Lacks) {
    assert_eq!(store.list("").await.unwrap(), [], "the suite needs an empty store");
    records(connect, "", lacks).await;
    for name in connect().names(CHANNELS_PREFIX).await.unwrap() {
        done(connect().remove(&name, &connect().version(&name).await.unwrap().unwrap()).await);
    }
    staging(store).await;
    for file in store.list("").await.unwrap() {
        done(store.delete(&file.name, &file.version).await);
    }
}

/// The suite of [`Records`] alone, on names that start with `prefix`.
pub(crate) async fn records(connect: &dyn Fn() -> Arc<dyn Records>, prefix: &str, lacks: Lacks) {
    swaps_are_conditional(&*connect(), prefix, lacks).await;
    names_are_by_prefix_and_in_order(&*connect(), prefix).await;
    a_batch_stops_at_a_failed_condition_and_can_be_repeated(
        &*connect(),
        &format!("{CHANNELS_PREFIX}acme/tool{}/targets/", prefix.len()),
    )
    .await;
    racing_writers_lose_no_update(connect, &format!("{prefix}counter")).await;
}

async fn staging(store: &dyn Staging) {
    an_upload_is_invisible_until_committed(store).await;
    a_commit_whose_parts_are_gone_can_be_tried_again(store).await;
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

async fn swaps_are_conditional(store: &dyn Records, prefix: &str, lacks: Lacks) {
    let name = &format!("{prefix}a/.b/c.lock/v1.0+b@c.json");
    assert_eq!(store.read(name, 10).await.unwrap(), None);
    assert_eq!(store.version(name).await.unwrap(), None);
    let first = done(store.swap(name, None, "one".into()).await);
    stale(store.swap(name, None, "two".into()).await);
    if !lacks.refusing_absent {
        stale(store.swap(&format!("{prefix}absent"), Some(&first), "two".into()).await);
    }
    let again = done(store.swap(name, Some(&first), "one".into()).await);
    assert!(first != again || lacks.new_versions, "the same bytes still make a new version");
    let version = done(store.swap(name, Some(&again), "two".into()).await);
    stale(store.swap(name, Some(&first), "three".into()).await);
    assert_eq!(store.version(name).await.unwrap().as_ref(), Some(&version));
    let record = Some(Record { bytes: b"two".into(), version: version.clone() });
    assert_eq!(store.read(name, 3).await.unwrap(), record);
    assert_eq!(store.read_along(name, 3).await.unwrap(), record);
    assert_eq!(store.read(name, 2).await.unwrap_err().code(), "DOCUMENT_TOO_LARGE");
    assert_eq!(store.names(&format!("{prefix}a/")).await.unwrap(), [name.as_str()]);

    stale(store.remove(name, &first).await);
    done(store.remove(name, &version).await);
    assert_eq!(store.read(name, 3).await.unwrap(), None);
    stale(store.remove(name, &version).await);
}

async fn names_are_by_prefix_and_in_order(store: &dyn Records, prefix: &str) {
    let list = format!("{prefix}list");
    assert!(store.names(&format!("{list}/")).await.unwrap().is_empty());
    for end in ["/c", "/a/deep", "/b", "/e", "/d", "ing", "_"] {
        done(store.swap(&format!("{list}{end}"), None, "xy".into()).await);
    }
    let names = store.names(&format!("{list}/")).await.unwrap();
    assert_eq!(names, ["a/deep", "b", "c", "d", "e"].map(|end| format!("{list}/{end}")));
}

async fn a_batch_stops_at_a_failed_condition_and_can_be_repeated(
    store: &dyn Records,
    prefix: &str,
) {
    let [old, new, head, late] =
        ["old", "new", "head", "late"].map(|it| format!("{prefix}batch/{it}"));
    let write = |name: &str, seen: Option<&Version>, bytes: &'static str| Write {
        name: name.to_owned(),
        seen: seen.cloned(),
        bytes: bytes.into(),
    };
    let names = async || store.names(&format!("{prefix}batch/")).await.unwrap();
    done(store.swap(&old, None, "0".into()).await);
    let first = done(store.swap(&head, None, "1".into()).await);

    let writes = vec![write(&old, None, "other bytes"), write(&head, Some(&first), "2")];
    stale(store.apply(&Batch { writes, obsolete: vec![old.clone()] }).await);
    let writes = vec![write(&new, None, "x"), write(&head, Some(&first), "2")];
    let batch = Batch { writes, obsolete: vec![old, late.clone()] };
    done(store.apply(&batch).await);
    done(store.apply(&batch).await);
    assert_eq!(names().await, [&*head, &*new]);

    let writes = vec![write(&head, Some(&first), "3"), write(&late, None, "x")];
    stale(store.apply(&Batch { writes, obsolete: vec![new.clone()] }).await);
    assert_eq!(names().await, [&*head, &*new]);
    assert_eq!(store.read(&head, 1).await.unwrap().unwrap().bytes, b"2");
}

async fn racing_writers_lose_no_update(connect: &dyn Fn() -> Arc<dyn Records>, name: &str) {
    done(connect().swap(name, None, "".into()).await);
    join_all((0..5).map(|_| async {
        let (store, mut wins) = (connect(), 0);
        while wins < 5 {
            let Record { mut bytes, version } = store.read(name, 100).await.unwrap().unwrap();
            bytes.push(b'|');
            let swapped = store.swap(name, Some(&version), bytes.into()).await.unwrap();
            wins += u32::from(swapped != Conditional::Stale);
        }
    }))
    .await;
    assert_eq!(connect().read(name, 100).await.unwrap().unwrap().bytes.len(), 25);
}

fn labels(value: &str) -> Labels {
    Labels {
        content_type: format!("application/{value}"),
        metadata: [(format!("key_{value}"), value.to_owned())].into(),
    }
}

async fn send(store: &dyn Staging, name: &str, bytes: &[u8]) -> Sent {
    let (body, retry) = (Body::Memory(bytes.to_vec().into()), Retry::quick(Arc::new(SystemClock)));
    store.send(name, (&body, &labels("a")), &retry, &Meter::default()).await.unwrap()
}

async fn upload(
    store: &dyn Staging,
    name: &str,
    seen: Option<&Version>,
    bytes: &[u8],
) -> StagedFile {
    done(store.commit(name, seen, &send(store, name, bytes).await).await);
    store.head(name).await.unwrap().unwrap()
}

async fn an_upload_is_invisible_until_committed(store: &dyn Staging) {
    let sent = send(store, "staged/x", b"bytes").await;
    assert_eq!(sent.measure, Measure::of(b"bytes"));
    assert_eq!(store.head("staged/x").await.unwrap(), None);
    assert_eq!(store.list("staged/").await.unwrap(), []);

    done(store.commit("staged/x", None, &sent).await);
    let listed = store.list("staged/").await.unwrap().remove(0);
    assert_eq!(store.head("staged/x").await.unwrap().as_ref(), Some(&listed));
    assert_eq!((listed.size, listed.labels, listed.lacks), (5, labels("a"), None));
    stale(store.commit("staged/x", None, &send(store, "staged/x", b"x").await).await);
}

async fn a_commit_whose_parts_are_gone_can_be_tried_again(store: &dyn Staging) {
    let overtaken = send(store, "rivals", &vec![1; 9 << 20]).await;
    let winner = upload(store, "rivals", None, &vec![2; 9 << 20]).await;
    let error = store.commit("rivals", Some(&winner.version), &overtaken).await.unwrap_err();
    assert!(error.retry_after().is_some(), "sending it again would help: {error}");
    assert_eq!(store.head("rivals").await.unwrap(), Some(winner));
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
