//! A release of files as lexops published it before signed channels: its manifest says where it
//! stands, and a pointer names it.

use async_trait::async_trait;

use super::{
    fixture::{Build, Fixture},
    signer::KEYS,
};
use crate::{
    documents::{
        AssetName, Commit, Contents, FilesNames, Listing, Place, Pointer, Time, Tree, checksums,
        files_layout::Link,
    },
    error::{Gate, Result},
    files::{self, Maintainer, default_channel},
    services::Body,
    transaction::{Checked, Options, Preview, Publishable, SignedRelease, Subject},
    verify::{Bundle, Keys},
};

pub(super) const BUILD: Build = Build { release: 0, is_rebuilt: false };

pub(super) async fn publish(
    maintainer: &Maintainer<'_>,
    fixture: &Fixture,
    subject: &Subject,
) -> Result<()> {
    let (transaction, commit) = (&maintainer.transaction, Commit::null());
    let release = Earlier { maintainer, fixture, subject, commit };
    let bundle = transaction.publish(&release, &Options::default()).await?.bundle.clone();
    let name = Pointer::record_name(&bundle.channel);
    let _ = transaction.records.swap(&name, None, bundle.pointer.to_bytes().into()).await?;
    transaction.mark_done(subject).await
}

struct Earlier<'a> {
    maintainer: &'a Maintainer<'a>,
    fixture: &'a Fixture,
    subject: &'a Subject,
    commit: Commit,
}

#[async_trait]
impl Publishable for Earlier<'_> {
    fn subject(&self) -> &Subject {
        self.subject
    }

    fn target(&self) -> &Commit {
        &self.commit
    }

    async fn check_inputs(&self) -> Result<Vec<Gate>> {
        Ok(Vec::new())
    }

    async fn preview(&self) -> Result<Preview> {
        unreachable!("there is no dry run")
    }

    async fn assemble(&self, _: &str) -> Result<Contents> {
        let (Subject { repository, tag, .. }, channel) =
            (self.subject.clone(), default_channel(false));
        let link = Some(Link {
            has_pointer: true,
            previous_release: None,
            previous_pointer: None,
            behind: None,
        });
        let place = Place {
            repository,
            tag,
            channel,
            link,
            dirty_checkout: None,
            pin: None,
            model_signature: None,
            approvals: Vec::new(),
        };
        let (key, origin) = (
            self.maintainer.signing.check(&KEYS).await?,
            (Time::floor(Default::default()), &self.commit),
        );
        let tree = Tree::flat(&self.fixture.pins(BUILD).into());
        let mut contents = files::sign(&key, &place, &tree, origin, &Default::default()).await?;
        contents.add_document(FilesNames::new().checksums, checksums::write(&tree));
        Ok(contents)
    }

    async fn verify_contents(&self, contents: &Contents) -> Result<Checked> {
        Checked::signed(self, contents).await
    }

    async fn body(&self, name: &AssetName, _: &Contents) -> Result<Body> {
        Ok(Body::file(self.fixture.folder(BUILD).join(name.as_str())))
    }
}

#[async_trait]
impl SignedRelease for Earlier<'_> {
    fn keys(&self) -> &Keys {
        &KEYS
    }

    async fn compare(&self, _: &Bundle) -> Result<()> {
        Ok(())
    }

    fn listing(&self, bundle: &Bundle) -> Result<Listing> {
        let (target, title) = (bundle.commit.clone(), bundle.tag.to_string());
        Ok(Listing {
            target,
            title,
            notes: String::new(),
            prerelease: false,
            latest: true,
            branch: None,
        })
    }
}
