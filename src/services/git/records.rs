//! Records in the git repository that holds the releases, for a project with no other store.
//!
//! Each claim is a ref of its own, which has no history. The signed channels are the files of one
//! branch, so that a reader needs no git, and each change to them is one commit. A push with a lease
//! is the compare-and-swap, and the commit that a ref holds is the version of all that is in it.

use std::{collections::BTreeSet, sync::Mutex};

use async_trait::async_trait;
use bytes::Bytes;

use super::{Git, GitCommand, init_bare};
use crate::{
    documents::{Commit, DocumentError, Repository, Time},
    error::{Context, Result},
    services::{
        Conditional, Records, ServiceError, Version,
        store::{Batch, CHANNELS_PREFIX, Record, Write},
    },
    system::Scratch,
};

pub(crate) const CHANNELS_BRANCH: &str = "lexops-channels";
const BRANCH_REF: &str = "refs/heads/lexops-channels";
const REFS: &str = "refs/lexops/records/";
/// The one file of a record that has its own ref.
const FILE: &str = "value.json";
/// What git refuses in a ref's name, and how it is written there.
const ESCAPES: [[&str; 2]; 3] = [["/.", "/%2E"], ["..", ".%2E"], [".lock/", "%2Elock/"]];

pub(crate) struct GitRecords {
    git: Git,
    repository: Repository,
    /// An operation takes the copy out, and puts it back when it has ended well. So one that was cut
    /// short leaves no lock of git's in the way of the next.
    idle: Mutex<Option<Copy>>,
}

/// A local repository, with what has been fetched into it.
struct Copy {
    folder: Scratch,
    /// The refs that start with one of these are as they were at the last read.
    fetched: BTreeSet<String>,
}

/// One operation's use of a copy.
struct Work<'a> {
    records: &'a GitRecords,
    copy: Copy,
}

/// The ref that holds a record, and the record's path in it.
fn place(name: &str) -> (String, &str) {
    if name.starts_with(CHANNELS_PREFIX) {
        return (BRANCH_REF.to_owned(), name);
    }
    (ESCAPES.iter().fold(format!("{REFS}{name}"), |it, [from, to]| it.replace(from, to)), FILE)
}

impl GitRecords {
    pub(crate) fn new(git: Git, repository: Repository) -> Self {
        Self { git, repository, idle: Mutex::default() }
    }

    async fn begin(&self) -> Result<Work<'_>> {
        let idle = self.idle.lock().unwrap().take();
        if let Some(copy) = idle {
            return Ok(Work { records: self, copy });
        }
        let folder = Scratch::temporary()?;
        init_bare(folder.path(), "unborn").await?;
        Ok(Work { records: self, copy: Copy { folder, fetched: BTreeSet::new() } })
    }

    async fn read_as(&self, name: &str, limit: u64, is_fresh: bool) -> Result<Option<Record>> {
        let (mut work, (reference, path)) = (self.begin().await?, place(name));
        if is_fresh || !work.has_fetched(&reference) {
            work.fetch(&reference).await?;
        }
        let (tip, mut files) = work.files(&reference, &[path]).await?;
        match work.end(tip.zip(files.remove(0))) {
            Some((_, bytes)) if bytes.len() as u64 > limit => {
                Err(DocumentError::TooLarge { limit }).about(name)
            }
            found => {
                Ok(found.map(|(tip, bytes)| Record { bytes, version: Version(tip.to_string()) }))
            }
        }
    }
}

#[async_trait]
impl Records for GitRecords {
    fn location(&self) -> String {
        format!("the refs of {}", self.repository)
    }

    async fn names(&self, prefix: &str) -> Result<Vec<String>> {
        let (mut work, (reference, _)) = (self.begin().await?, place(prefix));
        work.fetch(&reference).await?;
        let listing = match (reference == BRANCH_REF, work.tip(BRANCH_REF).await?) {
            (true, None) => String::new(),
            (true, Some(tip)) => {
                work.git().args(["ls-tree", "-r", "--name-only", tip.as_str()]).text().await?
            }
            (false, _) => {
                work.git()
                    .args(["for-each-ref", "--format=%(refname:lstrip=3)", REFS])
                    .text()
                    .await?
            }
        };
        let mut names = Vec::from_iter(listing.lines().map(|name| name.replace("%2E", ".")));
        names.retain(|name| name.starts_with(prefix));
        names.sort();
        Ok(work.end(names))
    }

    async fn read(&self, name: &str, limit: u64) -> Result<Option<Record>> {
        self.read_as(name, limit, true).await
    }

    async fn read_along(&self, name: &str, limit: u64) -> Result<Option<Record>> {
        self.read_as(name, limit, false).await
    }

    async fn version(&self, name: &str) -> Result<Option<Version>> {
        Ok(self.read(name, u64::MAX).await?.map(|record| record.version))
    }

    async fn swap(
        &self,
        name: &str,
        seen: Option<&Version>,
        bytes: Bytes,
    ) -> Result<Conditional<Version>> {
        let (mut work, (reference, path)) = (self.begin().await?, place(name));
        let swapped = if reference == BRANCH_REF {
            let write = Write { name: name.to_owned(), seen: seen.cloned(), bytes };
            work.change_branch(&Batch { writes: vec![write], obsolete: Vec::new() }, false).await?
        } else {
            let commit = work.commit(None, (&[(path.to_owned(), bytes.into())], &[]), name).await?;
            work.push(&reference, seen.map(|it| &*it.0), Some(&commit)).await?.then_some(commit)
        };
        Ok(work.end(swapped.map(|commit| Version(commit.to_string())).into()))
    }

    async fn remove(&self, name: &str, seen: &Version) -> Result<Conditional<()>> {
        if self.version(name).await?.as_ref() != Some(seen) {
            return Ok(Conditional::Stale);
        }
        let (mut work, (reference, _)) = (self.begin().await?, place(name));
        let next = match reference == BRANCH_REF {
            true => {
                Some(work.commit(Some(&seen.0.parse()?), (&[], &[name.to_owned()]), name).await?)
            }
            false => None,
        };
        let is_done = work.push(&reference, Some(&seen.0), next.as_ref()).await?;
        Ok(work.end(is_done.then_some(()).into()))
    }

    // A ruleset may cover the branch and not the claims, and only a real push meets it.
    async fn check_channels_writable(&self) -> Result<()> {
        self.apply(&Batch::default()).await.map(drop)
    }

    async fn apply(&self, batch: &Batch) -> Result<Conditional<()>> {
        let mut names = batch.writes.iter().map(|it| &it.name).chain(&batch.obsolete);
        assert!(names.all(|name| name.starts_with(CHANNELS_PREFIX)), "only channels are batched");
        let mut work = self.begin().await?;
        let changed = work.change_branch(batch, true).await?;
        Ok(work.end(changed.map(drop).into()))
    }
}

impl Work<'_> {
    fn end<T>(mut self, outcome: T) -> T {
        let idle = &mut *self.records.idle.lock().unwrap();
        if idle.is_some() {
            // Another operation ran meanwhile, and may have read something newer.
            self.copy.fetched.clear();
        }
        *idle = Some(self.copy);
        outcome
    }

    fn git(&self) -> GitCommand {
        let action = format!("reading the records in {}", self.records.repository);
        GitCommand::in_repository(self.copy.folder.path()).about(action)
    }

    async fn remote(&self, args: &[&str], refspec: &str) -> Result<GitCommand> {
        self.records.git.toward(&self.records.repository, self.git(), args, refspec).await
    }

    fn has_fetched(&self, reference: &str) -> bool {
        self.copy.fetched.iter().any(|start| reference.starts_with(start))
    }

    /// Brings every ref that starts with `start` up to date. A pattern, unlike a name, may match none.
    async fn fetch(&mut self, start: &str) -> Result<()> {
        let (args, refspec) =
            (["fetch", "--quiet", "--no-tags", "--prune"], format!("+{start}*:{start}*"));
        if start == BRANCH_REF && !self.has_fetched(BRANCH_REF) {
            // Its history is not needed. But with a depth, git fails if nothing matches.
            let shallow = self.remote(&[&args[..], &["--depth=1"]].concat(), &refspec).await?;
            if let Err(error) = shallow.run().await {
                let list =
                    self.remote(&["ls-remote", "--heads", "--exit-code"], BRANCH_REF).await?;
                list.run_unless(Some(2)).await?.map_or(Ok(()), |_| Err(error))?;
            }
        } else {
            self.remote(&args, &refspec).await?.run().await?;
        }
        self.copy.fetched.insert(start.to_owned());
        Ok(())
    }

    async fn tip(&self, reference: &str) -> Result<Option<Commit>> {
        self.git().resolve(reference).await
    }

    /// What a ref holds here, and each of these files in that commit.
    async fn files(
        &self,
        reference: &str,
        paths: &[&str],
    ) -> Result<(Option<Commit>, Vec<Option<Vec<u8>>>)> {
        let wanted = String::from_iter(paths.iter().map(|path| format!("{reference}:{path}\n")));
        let batch = self.git().args(["cat-file", "--batch=%(objectname) %(objectsize)"]);
        let output = batch.input(format!("{reference}\n{wanted}").into()).run().await?;
        // Each answer is the line `ID SIZE`, the bytes and a newline, or else the line `NAME missing`.
        let mut rest = &output[..];
        let mut objects = std::iter::from_fn(|| {
            let (line, after) = rest.split_at(memchr::memchr(b'\n', rest)? + 1);
            let (id, size) = str::from_utf8(line).ok()?.trim_end().rsplit_once(' ')?;
            let size = size.parse::<usize>().ok();
            rest = after.get(size.map_or(0, |size| size + 1)..)?;
            Some(size.map(|size| (id, after[..size].to_vec())))
        });
        let tip = objects.next().flatten().map(|(id, _)| id.parse()).transpose()?;
        Ok((tip, paths.iter().map(|_| Some(objects.next()??.1)).collect()))
    }

    /// The message ends in a random word, so that the same bytes still make a new version.
    async fn commit(
        &self,
        parent: Option<&Commit>,
        change: (&[(String, Vec<u8>)], &[String]),
        subject: &str,
    ) -> Result<Commit> {
        let clock = &self.records.git.retry.clock;
        let message = format!("{subject}\n\n{}", clock.random_hex(8));
        self.git().import(parent, change, &message, Time::floor(clock.now())).await
    }

    /// Sets a ref at the remote, or deletes it. False if it no longer holds `from`.
    async fn push(
        &mut self,
        reference: &str,
        from: Option<&str>,
        to: Option<&Commit>,
    ) -> Result<bool> {
        let lease = format!("--force-with-lease={reference}:{}", from.unwrap_or_default());
        let refspec = format!("{}:{reference}", to.map_or("", Commit::as_str));
        let push = self.remote(&["push", "--quiet", "--no-verify", &lease], &refspec).await?;
        let action = format!("writing {reference} in {}", self.records.repository);
        let Err(error) = push.about(action).run().await else {
            let update = to.map_or(["-d", reference], |commit| [reference, commit.as_str()]);
            return self.git().args(["update-ref"]).args(update).run().await.map(|_| true);
        };
        // Hosts word a lost race in many ways, so the ref itself is asked.
        self.fetch(reference).await?;
        match self.tip(reference).await? {
            now if now.as_ref() == to => Ok(true),
            now if now.as_ref().map(Commit::as_str) != from => Ok(false),
            _ if ServiceError::is_denial(&error) => Err(error.with_hint(format!(
                "the token needs Contents write, and no rule may stop it from pushing to the branch \
                 {CHANNELS_BRANCH} or under refs/lexops/"
            ))),
            _ => Err(error),
        }
    }

    /// Makes a batch one commit on the branch, and gives that. Nothing if a condition fails.
    async fn change_branch(&mut self, batch: &Batch, may_repeat: bool) -> Result<Option<Commit>> {
        let paths = Vec::from_iter(batch.writes.iter().map(|write| &*write.name));
        let mut is_fresh = false;
        loop {
            if !self.has_fetched(BRANCH_REF) {
                is_fresh = self.fetch(BRANCH_REF).await.map(|()| true)?;
            }
            let (tip, found) = self.files(BRANCH_REF, &paths).await?;
            let (mut files, mut holds) = (Vec::new(), true);
            for (Write { name, seen, bytes }, found) in batch.writes.iter().zip(found) {
                if !may_repeat || found.as_deref() != Some(bytes) {
                    let version = found.and(tip.as_ref()).map(Commit::as_str);
                    holds &= version == seen.as_ref().map(|it| &*it.0);
                    files.push((name.clone(), bytes.to_vec()));
                }
            }
            match (holds, is_fresh) {
                (false, true) => return Ok(None),
                (false, false) => self.fetch(BRANCH_REF).await?,
                (true, _) => {
                    let is_trial = files.is_empty() && batch.obsolete.is_empty();
                    let subject = if is_trial {
                        "Check that the channels can be written"
                    } else {
                        "Sign the channels"
                    };
                    let commit =
                        self.commit(tip.as_ref(), (&files, &batch.obsolete), subject).await?;
                    if self
                        .push(BRANCH_REF, tip.as_ref().map(Commit::as_str), Some(&commit))
                        .await?
                    {
                        return Ok(Some(commit));
                    }
                }
            }
            is_fresh = true;
        }
    }
}

#[tokio::test]
async fn the_refs_and_the_branch_conform_through_real_git_over_http() {
    use std::sync::Arc;

    use crate::{
        services::{
            GitHub, Http, Retry, Secret,
            github::{Credential, Credentials},
            retrying::Retrying,
            store::conformance,
        },
        system::{Silent, SystemClock},
    };
    let fake = lexops_peers::GitHub::start(Default::default());
    let token = Credential::Token(Secret::new(lexops_peers::GitHub::OWNER_TOKEN));
    let (api, credentials) = (fake.api_url().parse().unwrap(), Credentials::new(token, None));
    let github = Arc::new(GitHub::new(api, credentials, Http::for_peers(), Arc::new(Silent)));
    let git = Git {
        url: format!("{}/{{owner}}/{{name}}.git", github.web_origin()),
        base: ".".into(),
        github: Some(github),
        retry: Retry::quick(Arc::new(SystemClock)),
    };
    let connect = || -> Arc<dyn Records> {
        let inner = GitRecords::new(git.clone(), "me/tool".parse().unwrap());
        Arc::new(Retrying { inner, retry: git.retry.clone() })
    };
    conformance::records(&connect, "", Default::default()).await;
    conformance::records(&connect, CHANNELS_PREFIX, Default::default()).await;
}
