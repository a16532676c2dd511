//! One publisher's night: verify, ingest, verify again, the anomaly gate, commit and push.

use super::{
    NightError, some_of,
    workspace::{OrFail, Setback, Workspace, read, read_document},
};
use crate::{
    documents::{
        Commit, CorpusManifest, Document, Publisher, Sha256,
        lex::night::{CorpusCounts, Outcome, Record},
    },
    error::Result,
    services::WorkingCopy,
};

/// The share of its works, in percent, that a corpus must keep from one commit to the next.
const KEPT_PERCENT: u128 = 95;

#[derive(Clone, Copy)]
pub(super) enum UpdateFrom<'a> {
    Publisher,
    /// A forced run only verifies what is committed.
    Nobody,
    /// The publisher was ingested on another machine, with this result.
    Report(&'a Record),
}

pub(super) struct Ingested<'a> {
    pub(super) record: Record,
    /// Of what the repository holds now.
    pub(super) counts: CorpusCounts,
    /// Nothing unless the publisher is healthy.
    pub(super) corpus: Option<Corpus<'a>>,
}

/// A corpus that has been verified, and whose clone holds the bytes of its commit.
pub(super) struct Corpus<'a> {
    pub(super) publisher: &'a Publisher,
    pub(super) commit: Commit,
    pub(super) manifest_sha256: Option<Sha256>,
}

impl<'a> Corpus<'a> {
    pub(super) fn new(publisher: &'a Publisher, copy: &WorkingCopy, commit: Commit) -> Self {
        let manifest = read(copy, CorpusManifest::PATH, CorpusManifest::LIMIT).ok().flatten();
        Self { publisher, commit, manifest_sha256: manifest.as_deref().map(Sha256::of) }
    }
}

impl Workspace<'_> {
    pub(super) async fn ingest<'p>(
        &self,
        publisher: &'p Publisher,
        source: UpdateFrom<'_>,
    ) -> Ingested<'p> {
        let record = Record::of_publisher(&publisher.id, self.run, Outcome::RanNoChange);
        let mut ingested = Ingested { record, counts: CorpusCounts::default(), corpus: None };
        match self.try_ingest(publisher, source, &mut ingested).await {
            Ok(corpus) => ingested.corpus = corpus,
            Err(setback) => self.nightly.fail(&mut ingested.record, setback),
        }
        if let UpdateFrom::Report(report) = source
            && (ingested.record.is_healthy() || !report.is_healthy())
        {
            ingested.record = report.clone();
        }
        ingested
    }

    async fn try_ingest<'p>(
        &self,
        publisher: &'p Publisher,
        source: UpdateFrom<'_>,
        Ingested { record, counts, .. }: &mut Ingested<'_>,
    ) -> Result<Option<Corpus<'p>>, Setback> {
        let copy = self.clone_corpus(publisher).await?;
        *counts = count(&copy).or_fail(Outcome::FailedBaseIntegrity, "count")?;
        if matches!(source, UpdateFrom::Report(report) if !report.is_healthy()) {
            return Ok(None);
        }
        self.verify(publisher, Outcome::FailedBaseIntegrity).await?;
        if !matches!(source, UpdateFrom::Publisher) {
            (record.works, record.polled) = (Some(Some(counts.works)), Some(false));
            return Ok(Some(Corpus::new(publisher, &copy, copy.base.clone())));
        }

        let settings = &self.nightly.settings;
        self.poll(publisher, &settings.hooks.ingest).await?;
        // From here on, the gates and the deriver see the bytes that git will hold.
        let changes = copy.stage(&settings.corpus_paths).await.or_fail(Outcome::Failed, "stage")?;
        if !changes.dropped.is_empty() {
            let dropped = some_of(&changes.dropped);
            record.warnings.push(format!("dropped, as outside `nightly.corpus_paths`: {dropped}"));
        }
        let after = count(&copy);
        record.works = Some(after.as_ref().ok().map(|after| after.works));
        self.verify(publisher, Outcome::FailedIntegrity).await?;
        let after = after.or_fail(Outcome::FailedIntegrity, "count")?;
        if after.versions < counts.versions {
            let (before, after) = (counts.versions, after.versions);
            record.warnings.push(format!("versions fell from {before} to {after}"));
        }
        anomaly_gate(counts.works, after.works).or_fail(Outcome::FailedAnomaly, "anomaly")?;

        let mut commit = copy.base.clone();
        if !changes.staged.is_empty() {
            let message = format!("nightly ingest {}", self.run);
            commit = self.commit(&copy, &message).await.or_fail(Outcome::Failed, "commit")?;
            self.push(&copy, &commit).await?;
            (record.outcome, *counts) = (Outcome::RanCommitted, after);
        }
        Ok(Some(Corpus::new(publisher, &copy, commit)))
    }
}

pub(super) fn count(copy: &WorkingCopy) -> Result<CorpusCounts> {
    Ok(read_document(copy, CorpusManifest::PATH)?.unwrap_or_default())
}

fn anomaly_gate(before: u64, after: u64) -> Result<(), NightError> {
    let least = (u128::from(before) * KEPT_PERCENT / 100) as u64;
    if after < least { Err(NightError::Anomaly { before, after, least }) } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_gate_rounds_down_and_never_minds_growth() {
        for (before, least) in [(100, 95), (1399, 1329), (2, 1)] {
            assert!(
                anomaly_gate(before, least).is_ok() && anomaly_gate(before, least - 1).is_err()
            );
        }
        assert!(anomaly_gate(0, 0).is_ok() && anomaly_gate(1, u64::MAX).is_ok());
        assert!(anomaly_gate(u64::MAX, 1).is_err());
    }
}
