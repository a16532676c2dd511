//! Compares a published index with its ticket, and with one that the reviewer built.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use serde_json::json;

use crate::{
    documents::{Measure, Receipt, difference::Difference},
    error::{Context, Result},
    fleet::{
        stamp::{self, Expected, Stamp},
        ticket::Order,
    },
    system::{Meter, Reporter, disk},
    transaction::reproduce::{Comparison, Verdict},
};

/// The rows of a stamp that differ between two honest builds.
const OF_ONE_BUILD: [&str; 4] = ["built_at", "public_key", "signature", "vector_file"];

/// What the reviewer built from the ticket.
pub(crate) struct Rebuilt {
    pub(crate) index: Option<PathBuf>,
    pub(crate) vectors: Option<PathBuf>,
}

pub(super) async fn compare(
    order: &Order,
    receipt: &Receipt,
    folder: &Path,
    rebuilt: &Rebuilt,
    reporter: &Arc<dyn Reporter>,
) -> Result<Vec<Comparison>> {
    let verify = |path: PathBuf, expected: Expected| {
        let reporter = reporter.clone();
        disk::blocking(move || stamp::verify(&path, &expected, &*reporter))
    };
    let published = folder.join(order.id().names().index.as_str());
    let bound = verify(published.clone(), Expected::from_ticket(&order.ticket, &order.entry)).await;
    let bound = bound.map(|_| "it names the ticket's sources, and the rows have its digest".into());

    let index = match &rebuilt.index {
        None => unchecked("index", "whether the sources build it; build one, and add --index"),
        Some(path) if measure(path).await? == receipt.staging.index.measure() => {
            Comparison::new("index", Verdict::Same, "every byte")
        }
        Some(path) => {
            let ours = verify(path.clone(), Expected::default()).await.about("--index")?;
            by_stamps(&ours, &Stamp::read(&published)?)
        }
    };
    let vectors = match &rebuilt.vectors {
        None => unchecked("vectors", "the same; add --vectors"),
        Some(path) => {
            let (ours, theirs) = (measure(path).await?, receipt.staging.vectors.measure());
            judge("vectors", Difference::all(&json!(ours), &json!(theirs)), "every byte")
        }
    };
    Ok(vec![Comparison::of("stamp", bound)?, index, vectors])
}

fn by_stamps(ours: &Stamp, theirs: &Stamp) -> Comparison {
    let mut differences = Difference::all(&json!(ours), &json!(theirs));
    differences.retain(|difference| !OF_ONE_BUILD.contains(&difference.field.as_str()));
    let same = "the content digest and the stamp, but not every byte; the digest leaves out the \
        search tables";
    judge("index", differences, same)
}

fn judge(name: &str, differences: Vec<Difference>, if_same: &str) -> Comparison {
    match differences.is_empty() {
        true => Comparison::new(name, Verdict::Same, if_same),
        false => {
            Comparison { differences, ..Comparison::new(name, Verdict::Differs, "from yours") }
        }
    }
}

fn unchecked(name: &str, detail: &str) -> Comparison {
    Comparison::new(name, Verdict::NotChecked, detail)
}

async fn measure(path: &Path) -> Result<Measure> {
    let path = path.to_owned();
    disk::blocking(move || disk::measure(&path, &Meter::default())).await
}
