//! The pins that `stage upload` leaves on its machine, so that nobody has to type them there.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Pins;
use crate::{
    documents::{Commit, Document, PublisherId, Sha256, constant, json},
    error::{Context, Result},
    system::disk,
};

const KEPT: usize = 32;
constant!(HandoffSchema = "lexops-handoff/1");

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Handoff {
    pub(crate) ticket_id: Sha256,
    pub(crate) queue_commit: Commit,
    pub(crate) pins: Pins,
}

#[derive(Default, Serialize, Deserialize)]
struct HandoffFile {
    schema: HandoffSchema,
    /// The latest upload first.
    staged: Vec<Handoff>,
}

impl Document for HandoffFile {
    const NAME: &str = "hand-off file";
    const SCHEMAS: &[&str] = &["lexops-handoff/1"];
}

/// A folder with one file for each publisher.
pub(crate) struct Handoffs(pub(crate) PathBuf);

impl Handoffs {
    /// The latest upload first.
    pub(crate) fn read(&self, publisher: &PublisherId) -> Result<Vec<Handoff>> {
        let path = self.path(publisher);
        if !path.try_exists()? {
            return Ok(Vec::new());
        }
        let file: HandoffFile = disk::read_document(&path)
            .or_hint("delete that file, and run `lexops stage upload` again")?;
        Ok(file.staged)
    }

    pub(crate) fn record(&self, publisher: &PublisherId, latest: Handoff) -> Result<()> {
        let _lock = disk::Lock::take(&self.path(publisher).with_extension("lock"))?;
        let mut staged = self.read(publisher)?;
        staged.retain(|earlier| earlier.ticket_id != latest.ticket_id);
        staged.insert(0, latest);
        staged.truncate(KEPT);
        disk::write(
            &self.path(publisher),
            &json::pretty(&HandoffFile { staged, ..Default::default() }),
        )
    }

    fn path(&self, publisher: &PublisherId) -> PathBuf {
        self.0.join(format!("{publisher}.json"))
    }
}
