//! The statement in `model.sig`, as OpenSSF Model Signing (OMS) 1.0 has it.

use serde::Serialize;
use serde_json::{Value, json};

use super::{FilesNames, Hasher, ManifestPath, Place, Sha256, Tree, dsse::STATEMENT_TYPE};

/// A verifier passes over these at the top of the folder, and refuses a statement that lists them.
const ALWAYS_IGNORED: [&str; 3] = [".gitattributes", ".github", ".gitignore"];

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Statement<'a> {
    #[serde(rename = "_type")]
    kind: &'static str,
    subject: Value,
    predicate_type: &'static str,
    predicate: Predicate<'a>,
}

#[derive(Serialize)]
struct Predicate<'a> {
    serialization: Value,
    resources: Vec<Resource<'a>>,
}

#[derive(Serialize)]
struct Resource<'a> {
    name: &'a ManifestPath,
    algorithm: &'static str,
    digest: Sha256,
}

/// A reader makes these bytes again and compares them, so they must never change.
pub(crate) fn statement(place: &Place, tree: &Tree) -> Vec<u8> {
    let (mut root, mut resources) = (Hasher::new(), Vec::new());
    for file in tree.files() {
        if !file.path.as_str().split('/').take(1).any(|top| ALWAYS_IGNORED.contains(&top)) {
            root.update(file.sha256.as_bytes());
            resources.push(Resource { name: &file.path, algorithm: "sha256", digest: file.sha256 });
        }
    }
    let mut ignored = FilesNames::reserved(tree.own_checksums().is_some(), true);
    ignored.extend(place.approvals.first().map(|_| FilesNames::APPROVALS.to_owned()));
    let statement = Statement {
        kind: STATEMENT_TYPE,
        subject: json!([{ "digest": { "sha256": root.finish() }, "name": place.repository.name() }]),
        predicate_type: "https://model_signing/signature/v1.0",
        predicate: Predicate {
            serialization: json!({
                "allow_symlinks": false,
                "hash_type": "sha256",
                "ignore_paths": ignored,
                "method": "files",
            }),
            resources,
        },
    };
    serde_json::to_vec(&statement).expect("a statement has only string keys")
}
