use crate::{
    documents::{Commit, PublisherId, Tag},
    error::{Code, Diagnosis, Diagnostic},
};

#[derive(Debug, thiserror::Error)]
pub(crate) enum FleetError {
    #[error("there is no publisher `{id}`; the registry has: {known}")]
    UnknownPublisher { id: PublisherId, known: String },
    #[error(
        "{name} names {current}, whose {role} {theirs} is not an ancestor of this ticket's, {ours}"
    )]
    NotAfter { name: String, current: String, role: &'static str, theirs: Commit, ours: Commit },
    #[error("the benchmark hook exited with {exit} and wrote no report")]
    NoReport { exit: i32 },
    #[error("the release's notes do not say which repository holds its {what}")]
    NoOrigin { what: &'static str, flag: &'static str },
    #[error("{tag} is public without {missing}, and a public release never changes")]
    Incomplete { tag: Tag, missing: String },
    #[error("the admission is valid until {until}, and a run waits for at most {seconds} s")]
    AdmissionLive { until: jiff::Timestamp, seconds: u32 },
    #[error("the draft of {0} holds no signed evidence yet")]
    NotPrepared(Tag),
    #[error("{0} is public already")]
    AlreadyPublic(Tag),
    #[error("{0}")]
    Setting(String),
    #[error("{what}: {candidates}")]
    Ambiguous { what: &'static str, candidates: String },
}

impl Diagnostic for FleetError {
    fn diagnose(&self) -> Diagnosis {
        match self {
            Self::UnknownPublisher { .. } => Code::PUBLISHER_UNKNOWN.into(),
            Self::NotAfter { .. } => Code::POINTER_AHEAD.hint("a pointer never moves back; `lexops ticket list` shows what can still be published"),
            Self::NoReport { .. } => Code::REPORT_MISSING.hint("the hook must write its report to the path that {report} stands for"),
            Self::NoOrigin { flag, .. } => Code::ORIGIN_UNKNOWN.hint(format!("name it with {flag} OWNER/REPO")),
            Self::Incomplete { .. } => Code::RELEASE_INCOMPLETE.hint("if it is not immutable, delete it and run this again; otherwise publish the next articles commit"),
            Self::AdmissionLive { .. } => Code::ADMISSION_LIVE.hint("whoever read it could call the candidate; run the same command again nearer that time"),
            Self::NotPrepared(_) => Code::NOT_PREPARED.hint("run the same command with --phase prepare first"),
            Self::AlreadyPublic(_) => Code::RELEASE_PUBLIC.hint("a public release never changes; a new report gives a new tag"),
            Self::Setting(_) => Code::CONFIG_INVALID.into(),
            Self::Ambiguous { .. } => Code::TAG_NEEDED.hint("name one with --tag"),
        }
    }
}
