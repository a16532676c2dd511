//! Signed channels: those who change them, those who follow them, and those who lie to either.

mod clients;
mod earlier;
mod github;
mod keys;
mod maintaining;
mod refusals;
mod slips;
mod updates;

use std::ops::{Deref, DerefMut};

use serde_json::Value;

use crate::support::{Ran, Sandbox, text};

/// The timestamp of the project's channels, in its store.
const TIMESTAMP: &str = "tuf/local/project/metadata/timestamp.json";

/// A project that keeps a mirror beside itself, and a reader who pinned its first key.
pub struct Followed(Sandbox);

impl Deref for Followed {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.0
    }
}

impl DerefMut for Followed {
    fn deref_mut(&mut self) -> &mut Sandbox {
        &mut self.0
    }
}

impl Followed {
    /// With these tags published and mirrored. The reader has fetched nothing yet.
    pub fn new(tags: &[&str]) -> Self {
        let project = Self(Sandbox::new());
        project.ok("init");
        project.sh("mkdir ../reader; cp trust-roots.json ../reader/pinned.json");
        tags.iter().for_each(|tag| drop(project.publish(tag)));
        if !tags.is_empty() {
            project.mirror();
        }
        project
    }

    /// A release has a file that says its tag, one that never changes, and one that only it has.
    pub fn build(&self, line: &str) -> String {
        let tag = line.split(' ').next().unwrap();
        let folder = format!("dist/{tag}");
        self.write(&format!("{folder}/tool"), tag);
        self.write(&format!("{folder}/licence"), "the same in every release");
        self.write(&format!("{folder}/only-{}", tag.replace('/', "-")), tag);
        format!("publish files {folder} --tag {line}")
    }

    #[track_caller]
    pub fn publish(&self, line: &str) -> Value {
        self.ok(&self.build(line))
    }

    #[track_caller]
    pub fn mirror(&self) -> Value {
        self.ok("mirror ../mirror")
    }

    /// The reader's command line. It runs outside the project, and so with no configuration.
    pub fn reading(&self, from: &str, flags: &str) -> String {
        format!("-C ../reader fetch --from {from} --trust-roots pinned.json --out app {flags}")
    }

    /// Updates the reader's folder from the mirror, and gives the tag that it then holds.
    #[track_caller]
    pub fn update(&self) -> String {
        let tag = text(&self.ok(&self.reading("../mirror", ""))["tag"]).to_owned();
        self.ok(&format!("-C ../reader verify app --trust-roots pinned.json --tag {tag}"));
        assert_eq!(self.text("../reader/app/tool"), tag);
        tag
    }

    /// Every file of the reader's folder, with its digest.
    pub fn readers_folder(&self) -> String {
        self.sh("cd ../reader; find . -type f -exec sha256sum {} + | sort; find . -type d | sort")
    }

    /// Requires that the reader refuses a source, and that nothing in its folder changes.
    #[track_caller]
    pub fn refuses(&self, from: &str, code: &str) -> Ran {
        let before = self.readers_folder();
        let ran = self.fails(&self.reading(from, ""), 1, code);
        assert_eq!(self.readers_folder(), before);
        ran
    }

    /// Another project with the same key, as a thief of that key or a sister project would have.
    pub fn with_same_key(&self, repository: &str) -> Self {
        let other = Self(Sandbox::new());
        other.sh(&format!(
            "cp -R {}/.lexops {0}/lexops.toml {0}/trust-roots.json .",
            self.path("").display()
        ));
        other.configure("repository", &format!("{repository:?}"));
        other
    }

    pub fn mirror_path(&self) -> String {
        self.path("../mirror").display().to_string()
    }
}
