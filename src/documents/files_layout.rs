//! What lexops adds to a release of files, for those who write it and those who check it.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{
    AssetName, Channel, Commit, Manifest, Measure, Repository, Sha256, SignedNames, Sources, Tag,
    dsse::STATEMENT_TYPE, sources,
};
use crate::error::Result;

const PREDICATE_TYPE: &str = "https://slsa.dev/provenance/v1";
/// `docs/formats.md` defines its parameters.
const BUILD_TYPE: &str = "urn:lexops:publish-files:v1";

/// The files of the published folder.
pub(crate) type Payload = BTreeMap<AssetName, Measure>;

pub(crate) struct FilesNames {
    pub(crate) checksums: AssetName,
    pub(crate) provenance: AssetName,
    pub(crate) signed: SignedNames,
}

impl FilesNames {
    pub(crate) fn new() -> Self {
        let [checksums, provenance] = ["SHA256SUMS", "release.intoto.jsonl"]
            .map(|name| name.parse().expect("it is an asset name"));
        Self { checksums, provenance, signed: SignedNames::of("release") }
    }

    pub(crate) fn all(self) -> [AssetName; 4] {
        [self.checksums, self.provenance, self.signed.manifest, self.signed.signature]
    }
}

/// As `sha256sum` writes them. No asset name needs its escapes.
pub(crate) fn checksums(payload: &Payload) -> Vec<u8> {
    let lines = payload.iter().map(|(name, measure)| format!("{}  {name}\n", measure.sha256));
    lines.collect::<String>().into_bytes()
}

/// Where a release of files belongs. These are its manifest's sources.
#[derive(Clone, Debug)]
pub(crate) struct Place {
    pub(crate) repository: Repository,
    pub(crate) tag: Tag,
    pub(crate) channel: Channel,
    /// Only a release from before signed channels has this.
    pub(crate) link: Option<Link>,
    /// The head of a checkout that had changes, or was not at the tag, under `--allow-dirty`.
    pub(crate) dirty_checkout: Option<Commit>,
}

/// Where a release stood in its channel, as manifests said before the channels themselves did.
#[derive(Clone, Debug)]
pub(crate) struct Link {
    /// False when it follows no pointer: it is `behind`, or was published with no blob store.
    pub(crate) has_pointer: bool,
    /// The release that the channel named before.
    pub(crate) previous_release: Option<Tag>,
    /// The digest of the pointer that named it, or of one that a person chose to replace.
    pub(crate) previous_pointer: Option<Sha256>,
    /// For a backport: the higher version that the channel had, and kept.
    pub(crate) behind: Option<Tag>,
}

/// Who ran the publication, by its own account.
#[derive(Clone, Debug, Default)]
pub(crate) struct Builder {
    /// The URL of a workflow at a ref. Nothing outside GitHub Actions.
    pub(crate) workflow: Option<String>,
    /// The URL of that workflow's run.
    pub(crate) run: Option<String>,
}

impl Builder {
    const LOCAL: &str = "urn:lexops:builder:local";

    pub(crate) fn of(statement: &Value) -> Self {
        let text = |path| statement.pointer(path).and_then(Value::as_str).map(str::to_owned);
        Self {
            workflow: text("/predicate/runDetails/builder/id").filter(|id| id != Self::LOCAL),
            run: text("/predicate/runDetails/metadata/invocationId"),
        }
    }
}

impl Place {
    pub(crate) fn sources(&self) -> Sources {
        let link = self.link.as_ref();
        sources([
            ("behind", link.and_then(|it| it.behind.as_ref()).map(Tag::to_string)),
            ("channel", Some(self.channel.to_string())),
            ("dirty_checkout", self.dirty_checkout.as_ref().map(Commit::to_string)),
            ("order", link.is_none().then(|| "channel".to_owned())),
            ("pointer", link.filter(|it| !it.has_pointer).map(|_| "none".to_owned())),
            ("previous_pointer_sha256", link.and_then(|it| Some(it.previous_pointer?.to_string()))),
            (
                "previous_release",
                link.and_then(|it| it.previous_release.as_ref()).map(Tag::to_string),
            ),
            ("release_repository", Some(self.repository.to_string())),
            ("release_tag", Some(self.tag.to_string())),
        ])
    }

    pub(crate) fn read(manifest: &Manifest) -> Result<Self> {
        let optional = |key| manifest.sources.get(key);
        let link = Link {
            has_pointer: optional("pointer").is_none_or(|pointer| pointer != "none"),
            previous_release: optional("previous_release").map(|tag| tag.parse()).transpose()?,
            previous_pointer: optional("previous_pointer_sha256")
                .map(|digest| digest.parse())
                .transpose()?,
            behind: optional("behind").map(|tag| tag.parse()).transpose()?,
        };
        Ok(Self {
            repository: manifest.source("release_repository")?,
            tag: manifest.source("release_tag")?,
            channel: manifest.source("channel")?,
            link: optional("order").is_none().then_some(link),
            dirty_checkout: optional("dirty_checkout").map(|head| head.parse()).transpose()?,
        })
    }

    /// The in-toto statement of SLSA provenance, version 1.
    pub(crate) fn provenance(&self, payload: &Payload, commit: &Commit, by: &Builder) -> Value {
        let Self { repository, tag, channel, .. } = self;
        let subjects = payload
            .iter()
            .map(|(name, file)| json!({ "name": name, "digest": { "sha256": file.sha256 } }));
        let commit = self.dirty_checkout.as_ref().unwrap_or(commit);
        let mut source = json!({
            "uri": format!("pkg:github/{repository}@{commit}"),
            "digest": { "gitCommit": commit },
        });
        if self.dirty_checkout.is_some() {
            source["annotations"] = json!({ "dirty": true });
        }
        let mut run =
            json!({ "builder": { "id": by.workflow.as_deref().unwrap_or(Builder::LOCAL) } });
        if let Some(url) = &by.run {
            run["metadata"] = json!({ "invocationId": url });
        }
        json!({
            "_type": STATEMENT_TYPE,
            "subject": Vec::from_iter(subjects),
            "predicateType": PREDICATE_TYPE,
            "predicate": {
                "buildDefinition": {
                    "buildType": BUILD_TYPE,
                    "externalParameters": { "repository": repository, "tag": tag, "channel": channel },
                    "resolvedDependencies": Vec::from_iter((!commit.is_null()).then_some(source)),
                },
                "runDetails": run,
            },
        })
    }
}
