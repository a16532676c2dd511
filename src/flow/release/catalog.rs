//! The terms of the operators of `@lexops/release`. A change here makes every artifact drift.

use std::sync::LazyLock;

use crate::flow::{
    catalog::{Binding, Catalog},
    predicate::Predicate,
    program::{AUTONOMY, Authority, Facet, FacetKind, HUMAN, Operator, PROVIDER, StateEffect},
    values::Id,
};

pub(super) const ADMIT: &str = "ticket.admit";
pub(super) const STAGE: &str = "index.stage";
pub(super) const PUBLISH: &str = "release.publish";
pub(super) const REQUEST: &str = "release.request";
pub(super) const SWAP: &str = "pointer.swap";
pub(super) const CLEANUP: &str = "staging.cleanup";

pub(super) const PUBLISH_FILES: &str = "files.publish";
pub(super) const STAGE_FILES: &str = "files.stage";
pub(super) const PUBLISH_STAGED: &str = "staged.publish";
pub(super) const CLEAN_STAGED: &str = "staged.cleanup";
pub(super) const OF_FILES: [&str; 4] = [PUBLISH_FILES, STAGE_FILES, PUBLISH_STAGED, CLEAN_STAGED];

pub(super) const BLOBS: &str = "blobs.write";
pub(super) const RELEASES: &str = "releases.write";
pub(super) const SIGNER: &str = "signer.sign";
pub(super) const WORKFLOWS: &str = "workflows.start";

const PUBLICATION: [&str; 6] =
    ["blob.seal", "github.asset", "github.delete", "github.draft", "github.publish", "github.tag"];

pub(in crate::flow) static CATALOG: LazyLock<Catalog> = LazyLock::new(|| Catalog {
    module: "@lexops/release",
    bindings: of_index().into_iter().chain(of_files()).collect(),
});

fn of_index() -> [Binding; 6] {
    let is = Predicate::is;
    let (staged, unreleased) = (is("staging", "staged"), is("release", "none"));
    let mut admit = binding(ADMIT, [Predicate::unset("ticket")], ("ticket", "admitted"), &[], &[]);
    admit.operator.authority = Authority::default();
    admit.sets.insert(Id::known("ticket"), "admitted".to_owned());

    let empty = [is("ticket", "admitted"), is("staging", "empty"), unreleased.clone()];
    let mut stage = binding(STAGE, empty, ("staging", "staged"), &[BLOBS], &["blob.stage"]);
    stage.output = Some(Id::known("build"));

    let ready = [staged.clone(), unreleased.clone()];
    let mut publish =
        binding(PUBLISH, ready, ("release", "verified"), &[BLOBS, RELEASES, SIGNER], &PUBLICATION);
    publish.sets.insert(Id::known("release"), "verified".to_owned());

    let unasked = [staged.clone(), unreleased, Predicate::unset("request")];
    let mut request =
        binding(REQUEST, unasked, ("request", "sent"), &[WORKFLOWS], &["github.dispatch"]);
    request.operator.authority.all_of.push(Id::known(HUMAN));
    request.facets.push(facet("request", &["sent"]));
    request.sets.insert(Id::known("request"), "sent".to_owned());
    request.settled_by = Some(is("release", "verified"));

    let behind = [is("release", "verified"), is("pointer", "behind")];
    let swap = binding(SWAP, behind, ("pointer", "current"), &[BLOBS], &["blob.pointer"]);
    let cleanup = binding(
        CLEANUP,
        [is("pointer", "current"), staged],
        ("staging", "empty"),
        &[BLOBS],
        &["blob.delete"],
    );
    [admit, stage, publish, request, swap, cleanup]
}

/// Here `release=verified` also means that the channels list the release.
fn of_files() -> [Binding; 4] {
    let (is, build) = (Predicate::is, Some(Id::known("build")));
    let (staged, unreleased) = (is("staging", "staged"), is("release", "none"));
    let (released, effects) =
        (("release", "verified"), [&["blob.pointer"], &PUBLICATION[..]].concat());
    let publish =
        binding(PUBLISH_FILES, [unreleased.clone()], released, &[RELEASES, SIGNER], &effects);
    let empty = [is("staging", "empty"), unreleased.clone()];
    let stage = binding(STAGE_FILES, empty, ("staging", "staged"), &[BLOBS], &["blob.stage"]);
    let done = [is("release", "verified"), staged.clone()];
    [
        Binding { output: build.clone(), ..publish },
        Binding { output: build, ..stage },
        binding(
            PUBLISH_STAGED,
            [staged, unreleased],
            released,
            &[BLOBS, RELEASES, SIGNER],
            &effects,
        ),
        binding(CLEAN_STAGED, done, ("staging", "empty"), &[BLOBS], &["blob.delete"]),
    ]
    .map(|binding| Binding {
        facets: vec![
            facet("release", &["none", "verified"]),
            facet("staging", &["empty", "staged"]),
        ],
        inputs: vec![Id::known("tag")],
        ..binding
    })
}

/// Every list is given in sorted order, as it stands in a program.
fn binding<const N: usize>(
    name: &str,
    precondition: [Predicate; N],
    (subject, value): (&str, &str),
    capabilities: &[&str],
    effects: &[&str],
) -> Binding {
    let (id, ids) =
        (Id::known(name), |names: &[&str]| Vec::from_iter(names.iter().copied().map(Id::known)));
    let mut precondition = Predicate::All(precondition.into());
    precondition.sort();
    Binding {
        version: 1,
        operator: Operator {
            capabilities: ids(capabilities),
            authority: Authority { any_of: ids(&[AUTONOMY, HUMAN]), all_of: ids(&[PROVIDER]) },
            effects: ids(effects),
            verifier: Some(Id::known(&format!("{subject}.{value}"))),
            recovery: Some(id.clone()),
            state_effect: StateEffect::Native(id.clone()),
            binding: None,
            description: None,
            id,
        },
        precondition,
        postcondition: Predicate::is(subject, value),
        facets: vec![
            facet("pointer", &["behind", "current"]),
            facet("release", &["none", "verified"]),
            facet("staging", &["empty", "staged"]),
            facet("ticket", &["admitted"]),
        ],
        sets: Default::default(),
        inputs: ids(&["publisher", "queue_commit"]),
        output: None,
        settled_by: None,
    }
}

fn facet(id: &str, values: &[&str]) -> Facet {
    let values = values.iter().map(ToString::to_string).collect();
    Facet { id: Id::known(id), kind: FacetKind::Enum, values, description: None }
}
