//! A fuzz target for each parser of this crate. None may panic, and each says what else must hold.
//!
//! `scripts/fuzz` runs them under libFuzzer. The test here runs them on damaged copies of their
//! seeds, so that they keep working.

use std::{ffi::OsString, fmt::Debug, io::Write, path::Component, str::FromStr, sync::LazyLock};

use serde::Serialize;
use serde_json::Value;

use crate::{
    config::{ConfigFile, KeySource},
    dataset,
    documents::{
        Canonical, Numbers, StoredClaim,
        bucket::{BucketLayout, BucketRelease},
        json,
        lex::{IndexId, IndexNames, evaluation, night, origins},
        *,
    },
    services::{Hook, git::TreeEntry, github::Reply},
    system::Silent,
    verify::{
        Attested, Authority,
        attestation::{AttestationRoot, embedded},
        channels,
    },
};

pub fn article(bytes: &[u8]) {
    dataset::fuzz::article(bytes);
}

pub fn attestation(bytes: &[u8]) {
    static ROOT: LazyLock<AttestationRoot> = LazyLock::new(AttestationRoot::built_in);
    let _ = AttestationRoot::parse(bytes);
    let _ = Authority::GitHub(ROOT.clone()).open(bytes);
    if let Ok(key) = embedded::claimed_key(bytes) {
        assert!(embedded::is_statement(bytes));
        let _ = Authority::Embedded(key).open(bytes);
    }
    // No fuzzer can sign, so the statement inside is also parsed by itself.
    if let Ok(attested) = Attested::parse(bytes) {
        assert_eq!(Attested::parse(&attested.to_payload()).unwrap().assets, attested.assets);
    }
}

pub fn config(bytes: &[u8]) {
    let _ = ConfigFile::parse(bytes);
    let template = String::from_utf8_lossy(bytes).into_owned();
    let hook = Hook { command: vec![template.clone()], timeout_seconds: 1, env: Vec::new() };
    let filled = hook.arguments(&vec![("index", "{index}".into())]);
    assert_eq!(filled, [OsString::from(template)]);
}

/// A document that is written again must read as the same one.
pub fn document(bytes: &[u8]) {
    fn survives<T: Document + Serialize>(bytes: &[u8], write: fn(&T) -> Vec<u8>) {
        let Ok(document) = T::parse(bytes) else { return };
        let written = write(&document);
        if written.len() as u64 <= T::LIMIT {
            assert_eq!(json::pretty(&T::parse(&written).unwrap()), json::pretty(&document));
        }
    }
    survives(bytes, Manifest::to_bytes);
    survives(bytes, Pointer::to_bytes);
    survives(bytes, Receipt::to_bytes);
    survives(bytes, Ticket::to_bytes);
    survives::<BenchmarkReport>(bytes, json::pretty);
    survives::<DatasetSchema>(bytes, json::pretty);
    survives::<TrustRoots>(bytes, json::pretty);
    survives::<channels::Metadata>(bytes, json::pretty);
    survives::<channels::RootFacts>(bytes, json::pretty);
    survives::<key_change::KeyChange>(bytes, json::pretty);
    let _ = Approval::parse_all(bytes);
    let _ = (BucketLayout::parse(bytes), BucketRelease::parse(bytes));
    let _ = channels::Root::parse(1, &String::from_utf8_lossy(bytes));
    if let Ok(targets) = sigstore_tuf::Metadata::from_slice(bytes) {
        let _ = channels::format::read_targets(targets.signed()).map(|it| it.pointers().count());
    }
    survives::<dsse::Envelope>(bytes, json::pretty);
    survives::<night::Record>(bytes, json::pretty);
    survives::<night::Turn>(bytes, json::pretty);
    let _ = (night::Kpi::parse(bytes), Catalog::parse(bytes).map(|catalog| catalog.counts()));
    let _ = (evaluation::Report::parse(bytes), evaluation::Cases::parse(bytes));
    let _ = (evaluation::Review::parse(bytes), evaluation::Admission::parse(bytes));
    let _ = (evaluation::BrowserEvidence::parse(bytes), evaluation::ReviewRoots::parse(bytes));
    let _ = origins::Origins::from_notes(&String::from_utf8_lossy(bytes));
    let _ = (CorpusManifest::parse(bytes), Generation::parse(bytes), Registry::parse(bytes));
    let _ = (ModelManifest::parse(bytes), TicketDraft::parse(bytes), StoredClaim::parse(bytes));
}

pub fn flow(bytes: &[u8]) {
    crate::flow::fuzz(bytes);
}

pub fn issue(bytes: &[u8]) {
    crate::lanes::fuzz(&String::from_utf8_lossy(bytes));
}

/// It accepts nothing that `serde_json` reads otherwise, and each spelling keeps the value.
pub fn json(bytes: &[u8]) {
    let read = |bytes: &[u8]| serde_json::from_slice::<Value>(bytes).unwrap();
    let Ok(value) = json::value(bytes, Numbers::Any) else { return };
    assert_eq!(value, read(bytes));
    assert_eq!(value, read(&lex_json::strict(&value)));
    if let Ok(canonical) = Canonical::parse(str::from_utf8(bytes).unwrap()) {
        assert_eq!(value, read(canonical.as_str().as_bytes()));
        assert!(Canonical::parse(canonical.as_str()).unwrap() == canonical);
    }
}

pub fn jsonl(bytes: &[u8]) {
    dataset::fuzz::jsonl(bytes);
}

pub fn key(bytes: &[u8]) {
    if let Ok(signature) = Signature::parse(bytes) {
        assert_eq!(Signature::parse(&signature.to_bytes()).unwrap(), signature);
    }
    if let Ok(source) = KeySource::parse("a key", &String::from_utf8_lossy(bytes)) {
        let written = source.to_string();
        assert_eq!(KeySource::parse("a key", &written).unwrap().to_string(), written);
    }
    let (x, y) = bytes.split_at(bytes.len() / 2);
    let keys = [
        PrivateKey::from_pem(bytes).ok().map(|key| key.public_key()),
        PublicKey::from_pem(&String::from_utf8_lossy(bytes)).ok(),
        PublicKey::from_coordinates(x, y),
    ];
    for key in keys.into_iter().flatten() {
        assert_eq!(PublicKey::from_pem(&key.to_pem()).unwrap(), key);
    }
}

/// A name has one spelling, and one that becomes a path stays under its folder.
pub fn name(bytes: &[u8]) {
    fn read<T: FromStr + ToString + Debug>(text: &str) -> Option<T> {
        text.parse().ok().inspect(|name: &T| assert_eq!(name.to_string(), text))
    }
    let Ok(text) = str::from_utf8(bytes) else { return };
    let _ = (read::<Commit>(text), read::<ETag>(text), read::<Sha256>(text), read::<Time>(text));
    let _ = read::<PublisherId>(text).map(|publisher| IndexNames::of(&publisher));
    let asset =
        read::<AssetName>(text).inspect(|name| drop(IndexNames::publisher_of(name.as_str())));
    let paths = [
        asset.map(|name| name.to_string()),
        read::<Repository>(text).map(|it| it.to_string()),
        read::<Tag>(text).map(|it| it.to_string()),
        ManifestPath::normalize(text).ok().map(|it| it.to_string()),
    ];
    for path in paths.into_iter().flatten() {
        let mut parts = std::path::Path::new(&path).components();
        assert!(parts.all(|part| matches!(part, Component::Normal(_))) && !path.contains('\\'));
    }
    if let Some(id) = IndexId::from_tag(text) {
        assert_eq!(id.tag().as_str(), text);
    }
}

/// The parts of services' answers that no library reads for us.
pub fn reply(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    assert!(Reply::next_link(&text).is_none() || text.contains("next"));
    assert!(TreeEntry::parse(&text).is_none_or(|entry| text.ends_with(&entry.path)));
}

pub fn stamp(bytes: &[u8]) {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    if let Err(error) = crate::fleet::stamp::verify(file.path(), &Default::default(), &Silent) {
        assert!(error.code().starts_with("STAMP_"), "{error}");
    }
}

/// A tree that parses stays in its folder, gives each path to one thing, and unpacks to no more than its assets hold.
pub fn tree(bytes: &[u8]) {
    let flat = Tree::flat(&[("a".parse().unwrap(), Measure::of(b"a"))].into());
    let _ = checksums::check(bytes, &flat);
    let Ok(tree) = Tree::parse(bytes) else { return };
    let (files, folders) = (tree.files(), tree.folders());
    let paths = Vec::from_iter(files.iter().map(|file| file.path.as_str()).chain(folders));
    for path in &paths {
        assert!(
            std::path::Path::new(path).components().all(|it| matches!(it, Component::Normal(_)))
        );
        assert!(
            !path.contains(['\\', ':'])
                && !path.split('/').any(|it| it.eq_ignore_ascii_case(".git"))
        );
    }
    let distinct =
        std::collections::BTreeSet::from_iter(paths.iter().map(|path| path.to_lowercase()));
    assert_eq!(distinct.len(), paths.len());
    let of_assets: u64 = tree.assets().values().map(|asset| asset.size).sum();
    assert_eq!(files.iter().map(|file| file.size).sum::<u64>(), of_assets);
    assert_eq!(Tree::parse(&tree.to_bytes()).unwrap().pin(), tree.pin());
    if tree.own_checksums().is_none() && !files.is_empty() {
        checksums::check(&checksums::write(&tree), &tree).unwrap();
    }
}

#[cfg(test)]
#[test]
fn every_target_survives_damaged_copies_of_its_seeds() {
    type Target = fn(&[u8]);
    let targets: [(&str, Target); 13] = [
        ("article", article),
        ("attestation", attestation),
        ("config", config),
        ("document", document),
        ("flow", flow),
        ("issue", issue),
        ("json", json),
        ("jsonl", jsonl),
        ("key", key),
        ("name", name),
        ("reply", reply),
        ("stamp", stamp),
        ("tree", tree),
    ];
    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("fuzz");
    assert_eq!(fs_err::read_dir(folder.join("targets")).unwrap().count(), targets.len());
    for (name, target) in targets {
        for entry in fs_err::read_dir(folder.join("seeds").join(name)).unwrap() {
            let (seed, mut chance) =
                (fs_err::read(entry.unwrap().path()).unwrap(), fastrand::Rng::with_seed(0));
            target(&seed);
            for _ in 0..100 {
                let (mut bytes, [to, from]) =
                    (seed.clone(), [(); 2].map(|()| chance.usize(..seed.len())));
                match chance.u8(..4) {
                    0 => bytes.truncate(to),
                    1 => bytes[to] = chance.u8(..),
                    2 => bytes[to] = seed[from],
                    _ => drop(bytes.splice(to..to, seed[from..].iter().copied().take(20))),
                }
                target(&bytes);
            }
        }
    }
}
