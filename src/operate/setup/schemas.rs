//! The JSON Schema of every document, generated from its type.

use schemars::{Schema, schema_for};

use crate::{
    config::ConfigFile,
    documents::{
        Approval, BenchmarkReport, Claim, CorpusManifest, DatasetSchema, Generation, Manifest,
        ModelManifest, Pointer, Receipt, Registry, Ticket, Tree, TrustRoots,
        bucket::{BucketLayout, BucketRelease},
        lex::night::{Kpi, Record, Turn},
    },
    flow::Program,
    lanes::WorkResult,
};

/// Each schema under the stem of its file in `schemas/`.
pub(crate) fn all() -> Vec<(&'static str, Schema)> {
    vec![
        ("approval", schema_for!(Approval)),
        ("benchmark-report", schema_for!(BenchmarkReport)),
        ("bucket", schema_for!(BucketLayout)),
        ("bucket-release", schema_for!(BucketRelease)),
        ("claim", schema_for!(Claim)),
        ("corpus-manifest", schema_for!(CorpusManifest)),
        ("dataset-schema", schema_for!(DatasetSchema)),
        ("flow", schema_for!(Program)),
        ("generation", schema_for!(Generation)),
        ("kpi", schema_for!(Kpi)),
        ("lane-result", schema_for!(WorkResult)),
        ("lexops-toml", schema_for!(ConfigFile)),
        ("manifest", schema_for!(Manifest)),
        ("model-manifest", schema_for!(ModelManifest)),
        ("pointer", schema_for!(Pointer)),
        ("publishers", schema_for!(Registry)),
        ("receipt", schema_for!(Receipt)),
        ("status-record", schema_for!(Record)),
        ("ticket", schema_for!(Ticket)),
        ("tree", schema_for!(Tree)),
        ("trust-roots", schema_for!(TrustRoots)),
        ("turn", schema_for!(Turn)),
    ]
}
