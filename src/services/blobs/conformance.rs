//! What every blob store must do. Each back end runs this unchanged.

use std::sync::Arc;

use futures::future::join_all;

use super::*;
use crate::documents::Measure;

/// `connect` gives a new client of one store each time. The store must be empty, and is left so.
pub(crate) async fn run(connect: &dyn Fn() -> Arc<dyn BlobStore>) {
    let store = &*connect();
    assert_eq!(store.list("").await.unwrap(), [], "the suite needs an empty store");
    absence_is_an_answer(store).await;
    writes_are_conditional(store).await;
    deletes_are_conditional(store).await;
    lists_are_by_prefix_and_in_order(store).await;
    blocks_are_invisible_until_committed(store).await;
    downloads_resume_and_keep_to_one_version(store).await;
    relabelling_keeps_the_bytes(store).await;
    racing_writers_lose_no_update(connect).await;
    for blob in store.list("").await.unwrap() {
        done(store.delete(&blob.name, &blob.etag).await);
    }
}

fn done<T>(outcome: Result<Conditional<T>>) -> T {
    match outcome.unwrap() {
        Conditional::Done(value) => value,
        Conditional::Stale => panic!("the condition should have held"),
    }
}

async fn create(store: &dyn BlobStore, name: &str, bytes: &'static str) -> ETag {
    done(store.put(name, bytes.into(), &Condition::Absent).await)
}

fn labels(value: &str) -> Labels {
    Labels {
        content_type: format!("application/{value}"),
        metadata: [(format!("key_{value}"), value.to_owned())].into(),
    }
}

async fn upload(store: &dyn BlobStore, name: &str, blocks: &[&[u8]]) -> BlobInfo {
    let ids: Vec<_> = blocks.iter().map(|block| Sha256::of(block)).collect();
    for (id, block) in ids.iter().zip(blocks) {
        store.put_block(name, id, Bytes::copy_from_slice(block)).await.unwrap();
    }
    done(store.commit_blocks(name, &ids, &labels("a"), &Condition::Absent).await);
    store.head(name).await.unwrap().unwrap()
}

async fn absence_is_an_answer(store: &dyn BlobStore) {
    let etag = "0x1".parse().unwrap();
    assert_eq!(store.head("absent").await.unwrap(), None);
    assert_eq!(store.read("absent", 10).await.unwrap(), None);
    assert_eq!(store.list("absent/").await.unwrap(), []);
    assert!(store.pending_blocks("absent").await.unwrap().is_empty());
    assert_eq!(store.delete("absent", &etag).await.unwrap(), Conditional::Stale);
    assert_eq!(
        store.put("absent", "x".into(), &Condition::Unchanged(etag)).await.unwrap(),
        Conditional::Stale
    );
}

async fn writes_are_conditional(store: &dyn BlobStore) {
    let name = "a/v1.0+b@c.json";
    let first = create(store, name, "one").await;
    assert_eq!(
        store.put(name, "two".into(), &Condition::Absent).await.unwrap(),
        Conditional::Stale
    );
    let second = done(store.put(name, "one".into(), &Condition::Unchanged(first.clone())).await);
    assert_ne!(first, second, "the same bytes still make a new version");
    assert_eq!(
        store.put(name, "three".into(), &Condition::Unchanged(first)).await.unwrap(),
        Conditional::Stale
    );
    assert_eq!(
        store.read(name, 3).await.unwrap(),
        Some(Blob { bytes: b"one".to_vec(), etag: second })
    );
    assert_eq!(store.read(name, 2).await.unwrap_err().code(), "DOCUMENT_TOO_LARGE");
}

async fn deletes_are_conditional(store: &dyn BlobStore) {
    let first = create(store, "doomed", "one").await;
    let second =
        done(store.put("doomed", "two".into(), &Condition::Unchanged(first.clone())).await);
    assert_eq!(store.delete("doomed", &first).await.unwrap(), Conditional::Stale);
    done(store.delete("doomed", &second).await);
    assert_eq!(store.head("doomed").await.unwrap(), None);
}

async fn lists_are_by_prefix_and_in_order(store: &dyn BlobStore) {
    for name in ["list/c", "list/a/deep", "list/b", "list/e", "list/d", "listing", "list_"] {
        create(store, name, "xy").await;
    }
    let listed = store.list("list/").await.unwrap();
    let names: Vec<_> = listed.iter().map(|blob| blob.name.as_str()).collect();
    assert_eq!(names, ["list/a/deep", "list/b", "list/c", "list/d", "list/e"]);
    assert_eq!(
        store.head("list/b").await.unwrap().as_ref(),
        Some(&listed[1]),
        "both spell an ETag alike"
    );
}

async fn blocks_are_invisible_until_committed(store: &dyn BlobStore) {
    let [a, b, never_sent] = [b"a", b"b", b"c"].map(|block| Sha256::of(block));
    store.put_block("blocks/x", &a, "a".into()).await.unwrap();
    store.put_block("blocks/x", &b, "b".into()).await.unwrap();
    assert_eq!(store.head("blocks/x").await.unwrap(), None);
    assert_eq!(store.list("blocks/").await.unwrap(), []);
    assert_eq!(store.pending_blocks("blocks/x").await.unwrap(), [a, b].into());

    let error = store
        .commit_blocks("blocks/x", &[a, never_sent], &labels("a"), &Condition::Absent)
        .await
        .unwrap_err();
    assert!(error.retry_after().is_some(), "sending the blocks again would help: {error}");
    let etag =
        done(store.commit_blocks("blocks/x", &[b, a, b], &labels("a"), &Condition::Absent).await);
    assert_eq!(
        store.read("blocks/x", 9).await.unwrap(),
        Some(Blob { bytes: b"bab".to_vec(), etag })
    );
    let listed = store.list("blocks/").await.unwrap().remove(0);
    assert_eq!((listed.size, listed.labels, listed.is_block_blob), (3, labels("a"), true));
    assert!(store.pending_blocks("blocks/x").await.unwrap().is_empty());

    store.put_block("blocks/x", &a, "a".into()).await.unwrap();
    assert_eq!(
        store.commit_blocks("blocks/x", &[a], &labels("a"), &Condition::Absent).await.unwrap(),
        Conditional::Stale
    );
}

async fn downloads_resume_and_keep_to_one_version(store: &dyn BlobStore) {
    let bytes: Vec<u8> = (0..9_000_001u32).map(|index| (index % 251) as u8).collect();
    let blob = upload(store, "large", &bytes.chunks(4 << 20).collect::<Vec<_>>()).await;
    for already in [0, 1000, bytes.len()] {
        let sink = Sink::discard();
        sink.write(&bytes[..already]).unwrap();
        done(store.download(&blob, &sink).await);
        assert_eq!(sink.measure(), Measure::of(&bytes));
    }
    let changed =
        done(store.put("large", "x".into(), &Condition::Unchanged(blob.etag.clone())).await);
    assert_eq!(store.download(&blob, &Sink::discard()).await.unwrap(), Conditional::Stale);
    done(store.delete("large", &changed).await);
    assert_eq!(store.download(&blob, &Sink::discard()).await.unwrap(), Conditional::Stale);
}

async fn relabelling_keeps_the_bytes(store: &dyn BlobStore) {
    let before = upload(store, "labelled", &[b"bytes"]).await;
    done(store.relabel("labelled", &before.etag, &labels("b")).await);
    assert_eq!(
        store.relabel("labelled", &before.etag, &labels("c")).await.unwrap(),
        Conditional::Stale
    );
    assert_eq!(store.head("labelled").await.unwrap().unwrap().labels, labels("b"));
    assert_eq!(store.read("labelled", 9).await.unwrap().unwrap().bytes, b"bytes");
}

async fn racing_writers_lose_no_update(connect: &dyn Fn() -> Arc<dyn BlobStore>) {
    create(&*connect(), "counter", "").await;
    join_all((0..5).map(|_| async {
        let store = connect();
        let mut wins = 0;
        while wins < 5 {
            let Blob { mut bytes, etag } = store.read("counter", 100).await.unwrap().unwrap();
            bytes.push(b'|');
            if store.put("counter", bytes.into(), &Condition::Unchanged(etag)).await.unwrap()
                != Conditional::Stale
            {
                wins += 1;
            }
        }
    }))
    .await;
    assert_eq!(connect().head("counter").await.unwrap().unwrap().size, 25);
}
