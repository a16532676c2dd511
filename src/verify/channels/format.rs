//! What the files of the TUF repository hold. `docs/formats.md` describes them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sigstore_tuf::canonical_json;

use super::ChannelError;
use crate::{
    documents::{
        Channel, Channels, Document, Measure, PublicKey, Repository, Sha256, Signature, Tag, Time,
        channels::{Listed, Step},
        constant, json,
    },
    error::{Context, Result},
};

pub(crate) const TIMESTAMP: &str = "timestamp.json";
/// Of a timestamp or a snapshot.
pub(crate) const SMALL_LIMIT: u64 = 64 << 10;
/// python-tuf and tuf-js take no more.
pub(crate) const ROOT_LIMIT: u64 = 512_000;
pub(crate) const TARGETS_LIMIT: u64 = 32 << 20;
/// python-tuf and tuf-js follow no more than this at a time.
pub(crate) const MAX_ROOTS: usize = 256;
/// So many versions stay beside the newest, for readers who have begun with one.
pub(crate) const VERSIONS_KEPT: u64 = 8;

/// The member of a root's or the targets' `signed` that is lexops' own.
pub(super) const EXTENSION: &str = "x-lexops";
const MANIFEST_TARGET: [&str; 2] = ["releases/", "/release.manifest.json"];

constant!(JournalSchema = "lexops-channels/1");

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Journal {
    #[serde(rename = "schema")]
    _schema: JournalSchema,
    repository: Repository,
    steps: Vec<Step>,
}

impl Document for Journal {
    const NAME: &str = "list of the channels' steps";
    const SCHEMAS: &[&str] = &["lexops-channels/1"];
    const LIMIT: u64 = TARGETS_LIMIT;
}

pub(crate) fn numbered(number: u64, role: &str) -> String {
    format!("{number}.{role}.json")
}

/// Reads a name that [`numbered`] made.
pub(crate) fn parse_numbered(name: &str) -> Option<(u64, &str)> {
    let (number, role) = name.strip_suffix(".json")?.split_once('.')?;
    Some((number.parse::<u32>().ok()?.into(), role))
}

pub(crate) fn pointer_target(channel: &Channel) -> String {
    format!("channels/{channel}.json")
}

pub(crate) fn manifest_target(tag: &Tag) -> String {
    MANIFEST_TARGET.join(tag.as_str())
}

/// Where a target with this digest lies. Clients put the digest before the last part of its name.
pub(crate) fn target_path(target: &str, sha256: Sha256) -> String {
    let (folder, name) = target.rsplit_once('/').expect("every target is in a folder");
    format!("targets/{folder}/{sha256}.{name}")
}

/// The path and the bytes of each channel's pointer.
pub(crate) fn pointer_files(channels: &Channels) -> BTreeMap<String, Vec<u8>> {
    let pointers = channels.pointers().map(|(channel, pointer)| (channel, pointer.to_bytes()));
    let file = |(channel, bytes): (_, Vec<u8>)| {
        (target_path(&pointer_target(channel), Sha256::of(&bytes)), bytes)
    };
    pointers.map(file).collect()
}

/// The `signed` member of one file.
pub(crate) struct Unsigned(pub(super) Value);

impl Unsigned {
    pub(super) fn new(
        role: &str,
        version: u64,
        expires: impl Serialize,
        mut members: Value,
    ) -> Self {
        (members["_type"], members["spec_version"]) = (role.into(), "1.0.31".into());
        (members["version"], members["expires"]) = (version.into(), json!(expires));
        Self(members)
    }

    pub(crate) fn targets(version: u64, expires: Time, channels: &Channels) -> Self {
        let mut targets = serde_json::Map::new();
        for (channel, pointer) in channels.pointers() {
            targets.insert(pointer_target(channel), measured(Measure::of(&pointer.to_bytes())));
        }
        for (tag, Listed { manifest, facts }) in &channels.releases {
            targets.entry(manifest_target(tag)).or_insert(measured(*manifest))["custom"] =
                json!(facts);
        }
        let Channels { repository, steps, .. } = channels;
        let journal =
            json!({ "schema": JournalSchema::Only, "repository": repository, "steps": steps });
        let mut members = json!({ EXTENSION: journal });
        members["targets"] = targets.into();
        Self::new("targets", version, expires, members)
    }

    /// A snapshot or a timestamp, which names the `text` of one other role at the same version.
    pub(crate) fn naming(
        role: &str,
        version: u64,
        expires: Time,
        (other, text): (&str, &str),
    ) -> Self {
        let mut file = measured(Measure::of(text.as_bytes()));
        file["version"] = version.into();
        Self::new(role, version, expires, json!({ "meta": { format!("{other}.json"): file } }))
    }

    /// What a key signs.
    pub(crate) fn canonical(&self) -> Vec<u8> {
        canonical(&self.0)
    }

    /// The whole file.
    pub(crate) fn signed_by(self, signatures: &[(&PublicKey, Signature)]) -> String {
        let entry = |(key, signature): &(&PublicKey, Signature)| json!({ "keyid": tuf_key(key).0, "sig": hex::encode(signature.to_der()) });
        let signatures = Value::from_iter(signatures.iter().map(entry));
        format!("{{\"signatures\":{signatures},\"signed\":{}}}\n", self.0)
    }
}

fn canonical(value: &Value) -> Vec<u8> {
    canonical_json::to_canonical_bytes(value).expect("it holds no fractions")
}

fn measured(Measure { size, sha256 }: Measure) -> Value {
    json!({ "length": size, "hashes": { "sha256": sha256 } })
}

/// A key as TUF writes it, after its id. Some clients require that the id is the digest of this form.
pub(super) fn tuf_key(key: &PublicKey) -> (String, Value) {
    let public = key.to_pem() + "\n";
    let key = json!({ "keytype": "ecdsa", "scheme": "ecdsa-sha2-nistp256", "keyval": { "public": public } });
    (Sha256::of(&canonical(&key)).to_string(), key)
}

pub(super) fn extension<T: Document>(members: &BTreeMap<String, Value>) -> Result<T> {
    T::parse(members.get(EXTENSION).unwrap_or(&Value::Null).to_string().as_bytes())
}

/// The pointers are left out, since they follow from the rest.
pub(crate) fn read_targets(targets: &sigstore_tuf::Targets) -> Result<Channels> {
    let Journal { repository, steps, .. } = extension(&targets.extra)?;
    let mut releases = BTreeMap::new();
    for (target, file) in &targets.targets {
        let [before, after] = MANIFEST_TARGET;
        let Some(tag) = target.strip_prefix(before).and_then(|it| it.strip_suffix(after)) else {
            continue;
        };
        let sha256 = file.hashes.get("sha256").map_or("", String::as_str).parse().about(target)?;
        let facts = json::typed("listed release", file.custom.clone().unwrap_or_default());
        let manifest = Measure { size: file.length, sha256 };
        releases.insert(tag.parse()?, Listed { manifest, facts: facts.about(target)? });
    }
    let named = || steps.iter().flat_map(|step| step.current.iter().chain([&step.tag]));
    if let Some(tag) = named().find(|tag| !releases.contains_key(*tag)) {
        return Err(ChannelError::Unnamed(manifest_target(tag)).into());
    }
    Ok(Channels { repository, releases, steps })
}
