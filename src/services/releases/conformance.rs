//! What every release host must do. Each back end runs this unchanged.

use std::sync::{Arc, Mutex};

use super::*;
use crate::{services::Retry, system::SystemClock};

pub(crate) struct Suite<'a> {
    pub(crate) host: &'a dyn ReleaseHost,
    /// It must have immutability enabled.
    pub(crate) repository: Repository,
    /// A commit of the repository.
    pub(crate) commit: Commit,
    /// Starts each tag. The suite spends tags, so each run on one repository needs another.
    pub(crate) prefix: String,
    pub(crate) retry: Retry,
    /// The drafts that it has made, and deletes at its end.
    pub(crate) drafts: Mutex<Vec<u64>>,
}

fn upload(name: &str, bytes: &'static str) -> Upload {
    Upload {
        staged: None,
        name: name.parse().unwrap(),
        measure: Measure::of(bytes.as_bytes()),
        body: Body::Memory(bytes.into()),
    }
}

fn shown<'a>(tag: &'a Tag, listing: &'a Listing) -> Shown<'a> {
    Shown { tag, listing, needs_target: true }
}

impl<'a> Suite<'a> {
    /// For a new host that has every repository and commit.
    pub(crate) fn on(host: &'a dyn ReleaseHost) -> Self {
        Self {
            host,
            repository: "conformance/releases".parse().unwrap(),
            commit: "1".repeat(40).parse().unwrap(),
            prefix: String::new(),
            retry: Retry::quick(Arc::new(SystemClock)),
            drafts: Mutex::default(),
        }
    }

    pub(crate) async fn run(&self) {
        let Self { host, repository, .. } = self;
        assert_eq!(host.immutability(repository).await.unwrap(), Immutability::Enabled);
        assert!(host.can_push(repository).await.unwrap());
        assert!(host.attests(repository).await.unwrap());
        self.a_tag_is_made_once().await;
        self.drafts_share_a_tag_and_are_found_only_by_id().await;
        self.an_asset_name_is_taken_until_it_is_deleted().await;
        self.changed_bytes_are_never_finished().await;
        self.publishing_locks_attests_and_spends_the_tag().await;
        let drafts = self.drafts.lock().unwrap().clone();
        for id in drafts {
            host.delete_release(repository, id).await.unwrap();
        }
    }

    fn tag(&self, name: &str) -> Tag {
        format!("{}{name}", self.prefix).parse().unwrap()
    }

    fn listing(&self) -> Listing {
        Listing {
            target: self.commit.clone(),
            title: "Title".into(),
            notes: "Notes\né".into(),
            prerelease: false,
            latest: false,
            branch: None,
        }
    }

    async fn draft(&self, name: &str) -> Release {
        let (tag, listing) = (self.tag(name), self.listing());
        let draft = self.host.create_draft(&self.repository, shown(&tag, &listing)).await.unwrap();
        self.drafts.lock().unwrap().push(draft.id);
        draft
    }

    async fn upload(&self, release: &Release, upload: Upload) -> Option<Asset> {
        match self
            .host
            .upload(&self.repository, release.id, &upload, &Meter::default())
            .await
            .unwrap()
        {
            Conditional::Done(asset) => Some(asset),
            Conditional::Stale => None,
        }
    }

    async fn a_tag_is_made_once(&self) {
        let Self { host, repository, retry, .. } = self;
        let (name, commit) = (self.tag("group/v1+a"), self.listing().target);
        assert_eq!(host.tag(repository, &name).await.unwrap(), None);
        assert_eq!(
            host.create_tag(repository, &name, &commit).await.unwrap(),
            Conditional::Done(())
        );
        assert_eq!(host.create_tag(repository, &name, &commit).await.unwrap(), Conditional::Stale);
        let found = retry.until_visible("", || host.tag(repository, &name)).await.unwrap();
        assert_eq!(found, Some(TagRef { object: commit.clone(), commit }));
        assert_eq!(
            host.tag(repository, &self.tag("group/v1")).await.unwrap(),
            None,
            "a prefix is no match"
        );
    }

    async fn drafts_share_a_tag_and_are_found_only_by_id(&self) {
        let Self { host, repository, retry, .. } = self;
        let mut drafts = Vec::new();
        for _ in 0..5 {
            drafts.push(self.draft("drafts").await);
        }
        let first = &drafts[0];
        assert!(first.draft && !first.immutable);
        assert_eq!(
            (&*first.tag, &*first.title, &*first.notes),
            (self.tag("drafts").as_str(), "Title", "Notes\né")
        );
        assert_eq!(host.release(repository, first.id).await.unwrap().as_ref(), Some(first));
        assert_eq!(host.public_release(repository, &self.tag("drafts")).await.unwrap(), None);
        assert_eq!(
            host.tag(repository, &self.tag("drafts")).await.unwrap(),
            None,
            "a draft makes no tag"
        );
        let all_listed = || async {
            let listed = host.releases(repository).await?;
            Ok((listed.iter().filter(|it| it.tag == first.tag).count() == 5).then_some(()))
        };
        assert!(retry.until_visible("", all_listed).await.unwrap().is_some());

        for _ in 0..2 {
            host.delete_release(repository, first.id).await.unwrap();
        }
        assert_eq!(host.release(repository, first.id).await.unwrap(), None);
        assert_eq!(host.assets(repository, first.id).await.unwrap(), None);
        assert_eq!(self.upload(first, upload("late", "x")).await, None);
        let published = host
            .publish(repository, first.id, shown(&self.tag("drafts"), &self.listing()))
            .await
            .unwrap();
        assert!(matches!(published, Publication::Rejected(_)));
    }

    async fn an_asset_name_is_taken_until_it_is_deleted(&self) {
        let Self { host, repository, .. } = self;
        let draft = self.draft("assets").await;
        let asset = self.upload(&draft, upload("a+b@c.txt", "first")).await.unwrap();
        assert_eq!(
            (&*asset.name, asset.size, asset.sha256),
            ("a+b@c.txt", 5, Some(Sha256::of(b"first")))
        );
        assert!(asset.is_finished());
        assert_eq!(self.upload(&draft, upload("a+b@c.txt", "other")).await, None);
        for already in ["", "fi", "first"] {
            let sink = Sink::memory(5);
            sink.write(already.as_bytes()).unwrap();
            host.download(repository, &asset, &sink).await.unwrap();
            assert_eq!(sink.into_bytes(), b"first");
        }

        for _ in 0..2 {
            assert_eq!(
                host.delete_asset(repository, asset.id).await.unwrap(),
                Conditional::Done(())
            );
        }
        let mut uploaded = Vec::new();
        for name in ["a+b@c.txt", "b", "c", "d", "e"] {
            uploaded.push(self.upload(&draft, upload(name, "second")).await.unwrap());
        }
        assert_ne!(uploaded[0].id, asset.id, "an id is never used again");
        assert_eq!(host.assets(repository, draft.id).await.unwrap(), Some(uploaded));
    }

    async fn changed_bytes_are_never_finished(&self) {
        let draft = self.draft("changed").await;
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "after!").unwrap();
        let changed = Upload { body: Body::file(file.path().to_owned()), ..upload("a", "before") };
        let error = self
            .host
            .upload(&self.repository, draft.id, &changed, &Meter::default())
            .await
            .unwrap_err();
        assert_eq!(error.code(), "FILE_CHANGED");
        let assets = self.host.assets(&self.repository, draft.id).await.unwrap().unwrap();
        assert!(!assets.iter().any(Asset::is_finished));
    }

    async fn publishing_locks_attests_and_spends_the_tag(&self) {
        let Self { host, repository, retry, .. } = self;
        let (name, listing) = (self.tag("v1"), Listing { notes: "Final".into(), ..self.listing() });
        let (draft, rival) = (self.draft("v1").await, self.draft("v1").await);
        let asset = self.upload(&draft, upload("a", "bytes")).await.unwrap();
        let _ = host.create_tag(repository, &name, &self.commit).await.unwrap();
        let untargeted = Shown { needs_target: false, ..shown(&name, &listing) };
        assert_eq!(
            host.publish(repository, draft.id, untargeted).await.unwrap(),
            Publication::Accepted
        );

        let public = retry
            .until_visible("", || host.public_release(repository, &name))
            .await
            .unwrap()
            .unwrap();
        assert_eq!(
            (public.id, public.draft, public.immutable, &*public.notes),
            (draft.id, false, true, "Final")
        );
        let tagged =
            retry.until_visible("", || host.tag(repository, &name)).await.unwrap().unwrap();
        assert_eq!(tagged.commit, listing.target);
        assert_eq!(self.upload(&draft, upload("late", "x")).await, None);
        assert_eq!(host.delete_asset(repository, asset.id).await.unwrap(), Conditional::Stale);
        assert_eq!(
            host.unpublish(repository, draft.id, shown(&name, &listing)).await.unwrap(),
            Conditional::Stale
        );
        host.make_latest(repository, draft.id).await.unwrap();
        assert!(host.latest(repository).await.unwrap().is_none_or(|latest| latest.id == draft.id));
        assert!(matches!(
            host.publish(repository, rival.id, shown(&name, &listing)).await.unwrap(),
            Publication::Rejected(_)
        ));

        let attested =
            || async { Ok(host.attestations(repository, &name, &tagged.object).await?.pop()) };
        let attestation = retry.until_visible("", attested).await.unwrap().unwrap();
        let attested = host.authority().await.unwrap().open(&attestation).unwrap();
        attested.require_release(repository, name.as_str()).unwrap();
        attested.require_assets([("a", Sha256::of(b"bytes"))]).unwrap();
        attested.require_repository_id(host.repository_id(repository).await.unwrap()).unwrap();
        assert_eq!(attested.tag_object, tagged.object);

        host.delete_release(repository, draft.id).await.unwrap();
        assert_eq!(
            host.publish(repository, rival.id, shown(&name, &listing)).await.unwrap(),
            Publication::TagSpent
        );
    }
}
