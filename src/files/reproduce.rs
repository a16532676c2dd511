//! Makes the signed documents of a release of files again, and compares the bytes.

use crate::{
    documents::{Contents, FilesNames, Time, files_layout},
    error::Result,
    transaction::{
        AttestedRelease, Notary,
        reproduce::{Comparison, PublishedSignatures, Verdict, compare},
    },
    verify::files_bundle::FilesBundle,
};

pub(crate) async fn reproduce(
    release: &AttestedRelease,
    bundle: &FilesBundle,
) -> Result<Vec<Comparison>> {
    let (names, mut contents) = (FilesNames::new(), Contents::default());
    let mut files = release.contents.assets.clone();
    let added = FilesNames::new().all();
    files.retain(|name, _| !added.contains(name));
    let checksums = contents.add_document(names.checksums.clone(), files_layout::checksums(&files));
    files.insert(names.checksums.clone(), checksums);
    files.insert(names.provenance.clone(), release.contents.assets[&names.provenance]);

    let time: Time = release.bundle.pointer.published_at()?;
    let (origin, sources) = ((time, &release.tagged.commit), bundle.place.sources());
    PublishedSignatures(release)
        .sign_into(&mut contents, &names.signed, origin, sources, files)
        .await?;
    let taken = "the time and the channel, which only the manifest records";
    Ok(vec![
        compare(&names.checksums, &contents, release)?,
        compare(&names.signed.manifest, &contents, release)?,
        Comparison::new("taken", Verdict::NotChecked, taken),
        Comparison::new("build", Verdict::NotChecked, "whether the commit builds these files"),
    ])
}
