//! Makes the signed documents of a release of files again, and compares the bytes.

use std::path::Path;

use super::sign;
use crate::{
    documents::{Contents, Document, FilesNames, Time, Tree},
    error::Result,
    system::disk,
    transaction::{
        AttestedRelease,
        reproduce::{Comparison, PublishedSignatures, Verdict, compare},
    },
    verify::files_bundle::FilesBundle,
};

/// `folder` holds the release, verified.
pub(crate) async fn reproduce(
    release: &AttestedRelease,
    bundle: &FilesBundle,
    folder: &Path,
) -> Result<Vec<Comparison>> {
    let (names, published) = (FilesNames::new(), &release.contents.assets);
    let read = || disk::read(&folder.join(names.tree.as_str()), Tree::LIMIT);
    let tree = bundle.tree(bundle.has_tree_document().then(read).transpose()?.as_deref())?;
    let mut contents = Contents {
        assets: sign::described(&bundle.place, &tree, &bundle.key),
        ..Contents::default()
    };

    // Opening the tree has required that these are what follows from it.
    let derived = bundle.added().into_iter().filter(|name| !tree.assets().contains_key(name));
    let same = |name| {
        Some(Comparison::new(
            &name,
            Verdict::Same,
            format!("all {} bytes", contents.assets.get(&name)?.size),
        ))
    };
    let mut comparisons = Vec::from_iter(derived.filter_map(same));

    let signed = [Some(&names.provenance), bundle.place.pin.map(|_| &names.sigstore)];
    contents
        .assets
        .extend(signed.into_iter().flatten().map(|name| (name.clone(), published[name])));
    let time: Time = release.bundle.pointer.published_at()?;
    let origin = (time, &release.tagged.commit);
    sign::add_manifest(&PublishedSignatures(release), &mut contents, &bundle.place, origin).await?;
    let taken = "the time and the channel, which only the manifest records";
    comparisons.extend([
        compare(&names.signed.manifest, &contents, release)?,
        Comparison::new("taken", Verdict::NotChecked, taken),
        Comparison::new("build", Verdict::NotChecked, "whether the commit builds these files"),
    ]);
    Ok(comparisons)
}
