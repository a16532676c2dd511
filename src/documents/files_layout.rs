//! What lexops adds to a release of files, for those who write it and those who check it.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{
    Approval, Approved, AssetName, Channel, Commit, Manifest, Measure, PublicKey, Repository,
    Sha256, Signature, SignedNames, Sources, Tag, Tree, checksums,
    dsse::{Envelope, STATEMENT_TYPE},
    json, model_signature, sources,
};
use crate::error::Result;

const PREDICATE_TYPE: &str = "https://slsa.dev/provenance/v1";
/// `docs/formats.md` defines its parameters.
const BUILD_TYPE: &str = "urn:lexops:publish-files:v1";
/// cosign refuses a statement with more.
const MAX_SUBJECTS: usize = 1024;

/// Where `fetch` leaves what it knows of a release, inside the release's folder.
pub(crate) const EVIDENCE: &str = ".evidence";
/// Where downloads wait, also inside the folder, so that the last step is a rename.
pub(crate) const WAITING: &str = ".lexops-fetch";

/// Assets, by their names.
pub(crate) type Payload = BTreeMap<AssetName, Measure>;

pub(crate) struct FilesNames {
    pub(crate) checksums: AssetName,
    pub(crate) provenance: AssetName,
    /// The provenance again, as a Sigstore bundle.
    pub(crate) sigstore: AssetName,
    pub(crate) tree: AssetName,
    pub(crate) model: AssetName,
    pub(crate) approvals: AssetName,
    pub(crate) signed: SignedNames,
}

impl FilesNames {
    pub(crate) const CHECKSUMS: &str = "SHA256SUMS";
    pub(crate) const TREE: &str = "release.tree.json";
    pub(crate) const APPROVALS: &str = "release.approvals.jsonl";
    /// How many assets lexops adds to every release. The tree, `model.sig` and the approvals may come on top.
    pub(crate) const ALWAYS: usize = 5;

    pub(crate) fn new() -> Self {
        let [checksums, provenance, sigstore, tree, model, approvals] = [
            Self::CHECKSUMS,
            "release.intoto.jsonl",
            "release.sigstore.json",
            Self::TREE,
            "model.sig",
            Self::APPROVALS,
        ]
        .map(|name| name.parse().expect("it is an asset name"));
        let signed = SignedNames::of("release");
        Self { checksums, provenance, sigstore, tree, model, approvals, signed }
    }

    /// Those that [`Place::derive`] makes.
    pub(crate) fn derived() -> [AssetName; 4] {
        let Self { checksums, tree, model, approvals, .. } = Self::new();
        [checksums, tree, model, approvals]
    }

    /// The small signed documents, which every reader needs whole. The others grow with the tree.
    pub(crate) fn documents() -> [AssetName; 3] {
        let Self { provenance, signed, .. } = Self::new();
        [provenance, signed.manifest, signed.signature]
    }

    /// What lexops may put at the top of a fetched folder, beside the files of the tree. The
    /// approvals take their name only in a release that has some.
    pub(crate) fn reserved(has_own_checksums: bool, is_model: bool) -> Vec<String> {
        let Self { checksums, provenance, sigstore, tree, model, signed, .. } = Self::new();
        let optional = [(!has_own_checksums).then_some(checksums), is_model.then_some(model)];
        let always = [provenance, signed.manifest, signed.signature, sigstore, tree];
        let assets = optional.into_iter().flatten().chain(always).map(|name| name.to_string());
        [EVIDENCE, WAITING].map(str::to_owned).into_iter().chain(assets).collect()
    }
}

/// The subjects of the provenance: the files, or if they are too many, the checksums that list them.
pub(crate) fn subjects(tree: &Tree, checksums: &Measure) -> Value {
    let subject = |name: &str, sha256| json!({ "name": name, "digest": { "sha256": sha256 } });
    match tree.files() {
        files if files.len() > MAX_SUBJECTS => {
            json!([subject(FilesNames::CHECKSUMS, checksums.sha256)])
        }
        files => files.into_iter().map(|file| subject(file.path.as_str(), file.sha256)).collect(),
    }
}

/// Where a release of files belongs, and what it holds. These are its manifest's sources.
#[derive(Clone, Debug)]
pub(crate) struct Place {
    pub(crate) repository: Repository,
    pub(crate) tag: Tag,
    pub(crate) channel: Channel,
    /// Only a release from before signed channels has this.
    pub(crate) link: Option<Link>,
    /// The head of a checkout that had changes, or was not at the tag, under `--allow-dirty`.
    pub(crate) dirty_checkout: Option<Commit>,
    /// The [pin](Tree::pin) of its files. A release from before trees has none, and no Sigstore bundle.
    pub(crate) pin: Option<Sha256>,
    /// The signature in `model.sig`. That file is too large for the claim, and follows from this.
    pub(crate) model_signature: Option<Signature>,
    /// Their asset follows from these too, so that the manifest alone shows who has approved.
    pub(crate) approvals: Vec<Approval>,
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
    /// Whether the repository is one of GitHub's, and not only a name at another host.
    pub(crate) is_on_github: bool,
}

impl Builder {
    const LOCAL: &str = "urn:lexops:builder:local";

    pub(crate) fn of(statement: &Value) -> Self {
        let text = |path| statement.pointer(path).and_then(Value::as_str).map(str::to_owned);
        Self {
            workflow: text("/predicate/runDetails/builder/id").filter(|id| id != Self::LOCAL),
            run: text("/predicate/runDetails/metadata/invocationId"),
            is_on_github: text("/predicate/buildDefinition/resolvedDependencies/0/uri").is_some(),
        }
    }
}

impl Place {
    pub(crate) fn sources(&self) -> Sources {
        let link = self.link.as_ref();
        let approvals = self.approvals.iter().map(|it| format!("{}:{}", it.key, it.signature));
        sources([
            ("approvals", Some(Vec::from_iter(approvals).join(" ")).filter(|it| !it.is_empty())),
            ("behind", link.and_then(|it| it.behind.as_ref()).map(Tag::to_string)),
            ("channel", Some(self.channel.to_string())),
            ("dirty_checkout", self.dirty_checkout.as_ref().map(Commit::to_string)),
            ("model_signature", self.model_signature.as_ref().map(Signature::to_string)),
            ("order", link.is_none().then(|| "channel".to_owned())),
            ("pin", self.pin.map(|pin| pin.to_string())),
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
            pin: optional("pin").map(|pin| pin.parse()).transpose()?,
            model_signature: optional("model_signature")
                .map(|it| Signature::parse(it.as_bytes()))
                .transpose()?,
            approvals: approvals_in(manifest)?,
        })
    }

    /// Whether the release with these `assets` has more to its tree than their names.
    pub(crate) fn has_tree_document(&self, assets: &Payload) -> bool {
        self.pin.is_some() && assets.contains_key(&FilesNames::new().tree)
    }

    /// The names of the assets that describe the others. A reader gets them whichever files it asks for.
    pub(crate) fn added(&self, assets: &Payload) -> Vec<AssetName> {
        let FilesNames { checksums, sigstore, tree, model, approvals, .. } = FilesNames::new();
        let optional = [
            self.pin.map(|_| sigstore),
            self.has_tree_document(assets).then_some(tree),
            self.model_signature.as_ref().map(|_| model),
            self.approvals.first().map(|_| approvals),
        ];
        optional.into_iter().flatten().chain([checksums]).chain(FilesNames::documents()).collect()
    }

    /// Makes `SHA256SUMS`, the tree's document, `model.sig` or the file of approvals. Nothing for
    /// another name, or for one that this release does not get from lexops.
    pub(crate) fn derive(&self, name: &AssetName, tree: &Tree, key: &PublicKey) -> Option<Vec<u8>> {
        let names = FilesNames::new();
        match &self.model_signature {
            _ if *name == names.checksums => {
                tree.own_checksums().is_none().then(|| checksums::write(tree))
            }
            _ if *name == names.tree && self.pin.is_some() => {
                (!tree.is_flat()).then(|| tree.to_bytes())
            }
            _ if *name == names.approvals && !self.approvals.is_empty() => {
                Some(self.approvals.iter().flat_map(json::compact).collect())
            }
            Some(signature) if *name == names.model => {
                let statement = model_signature::statement(self, tree);
                Some(Envelope::new(statement, signature.to_der()).to_bundle(key))
            }
            _ => None,
        }
    }

    /// The in-toto statement of SLSA provenance, version 1.
    pub(crate) fn provenance(&self, subjects: &Value, commit: &Commit, by: &Builder) -> Value {
        let Self { repository, tag, channel, .. } = self;
        let commit = self.dirty_checkout.as_ref().unwrap_or(commit);
        let mut source = json!({ "digest": { "gitCommit": commit } });
        match by.is_on_github {
            true => source["uri"] = format!("pkg:github/{repository}@{commit}").into(),
            false => source["name"] = repository.as_str().into(),
        }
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
            "subject": subjects,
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

/// The approvals that a manifest holds, each taken to be of the release that the manifest describes.
pub(crate) fn approvals_in(manifest: &Manifest) -> Result<Vec<Approval>> {
    let Some(entries) = manifest.sources.get("approvals") else { return Ok(Vec::new()) };
    let approved = Approved {
        repository: manifest.source("release_repository")?,
        tag: manifest.source("release_tag")?,
        commit: manifest.code_commit.parse()?,
        pin: manifest.source("pin")?,
    };
    let read = |entry: &str| {
        let (key, signature) = entry.split_once(':').unwrap_or((entry, ""));
        Ok(approved.by(key.parse()?, Signature::parse(signature.as_bytes())?))
    };
    entries.split(' ').map(read).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every reader makes these again, so other bytes would have it refuse the releases that exist.
    #[test]
    fn what_follows_from_a_tree_keeps_its_bytes() {
        let mut tree = Tree::flat(&[("tool".parse().unwrap(), Measure::of(b"tool"))].into());
        tree.groups[0].files[0].executable = true;
        tree.empty_folders.push("logs".parse().unwrap());
        let point = [
            "6b17d1f2e12c4247f8bce6e563a440f277037d812deb33a0f4a13945d898c296",
            "4fe342e2fe1a7f9b8ee7eb4a7c0f9e162bce33576b315ececbb6406837bf51f5",
        ]
        .map(|it| hex::decode(it).unwrap());
        let key = PublicKey::from_coordinates(&point[0], &point[1]).unwrap();
        let place = Place {
            repository: "me/tool".parse().unwrap(),
            tag: "v1".parse().unwrap(),
            channel: "stable".parse().unwrap(),
            link: None,
            dirty_checkout: None,
            pin: Some(tree.pin()),
            model_signature: Some(Signature::from_raw(&[1; 64]).unwrap()),
            approvals: Vec::new(),
        };
        let FilesNames { checksums, tree: document, model, .. } = FilesNames::new();
        let digests = [checksums, document, model]
            .map(|name| format!("{:.16}", Sha256::of(&place.derive(&name, &tree, &key).unwrap())));
        let found = format!("{:.16} {}", tree.pin(), digests.join(" "));
        assert_eq!(found, "d15695df8f1b1238 911e18528fbabba7 9af574d373eb01bf 76cb120dfec3de46");

        let (repository, tag) = (place.repository.clone(), place.tag.clone());
        let approved = Approved { repository, tag, commit: Commit::null(), pin: tree.pin() };
        let approval = approved.by(key.fingerprint(), Signature::from_raw(&[2; 64]).unwrap());
        let place = Place { approvals: vec![approval], ..place };
        let [_, _, model, approvals] = FilesNames::derived()
            .map(|name| Sha256::of(&place.derive(&name, &tree, &key).unwrap()));
        assert_eq!(
            format!("{:.16} {model:.16} {approvals:.16}", approved.digest()),
            "7f280bf369eca64d 279749b217da3ff7 cb1b93690f62a7aa"
        );
    }
}
