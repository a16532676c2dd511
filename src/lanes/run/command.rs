//! A lane's command: its environment, its time limit, and the end of everything that it started.

use std::time::Duration;

use super::{Desk, Runner, WorkResult, report::Ending};
use crate::{
    error::Result,
    lanes::{
        Delivery, Lane, LaneError, Lanes,
        lease::{HOLDER_VARIABLE, Lease},
    },
    services::{Hook, Hooks, process_tree::ProcessTree, processes::Processes, secret},
    system::disk,
};

/// With these, a command could write to the job's summary, or steer its later steps.
const JOB_FILES: [&str; 5] =
    ["GITHUB_ENV", "GITHUB_OUTPUT", "GITHUB_PATH", "GITHUB_STATE", "GITHUB_STEP_SUMMARY"];
/// The names under which a fleet's token is usually kept.
const FLEET_TOKENS: [&str; 2] = ["LEXOPS_TOKEN", "LEX_OPS_TOKEN"];
const AZURE: [&str; 7] =
    ["ACTIONS_ID_TOKEN_", "ARM_", "AZURE_", "IDENTITY_", "LEXOPS_AZURE_", "LEXOPS_SAS_", "MSI_"];

pub(super) struct Job<'a> {
    pub(super) runner: &'a Runner,
    pub(super) lane: &'a Lane,
    pub(super) desk: &'a Desk,
    /// What people are told to read.
    pub(super) log: &'a str,
    pub(super) lease: &'a Lease,
    pub(super) signing_variables: &'a [&'static str],
    pub(super) variables: Vec<(&'static str, String)>,
}

impl Job<'_> {
    /// The runner user's own logins do the work, so that it bears their name.
    fn withholds(&self, name: &str) -> bool {
        let name = name.to_ascii_uppercase();
        if AZURE.iter().any(|start| name.starts_with(start)) {
            return self.lane.delivers != Delivery::Artifact;
        }
        let mut withheld = secret::VARIABLES
            .iter()
            .chain(self.signing_variables)
            .chain(&FLEET_TOKENS)
            .chain(&JOB_FILES);
        withheld.any(|it| *it == name) || name.eq_ignore_ascii_case(&self.runner.token_variable)
    }
}

/// Kills every process that has this in its environment, or descends from one that has.
struct Family(String);

impl Drop for Family {
    fn drop(&mut self) {
        Processes::now().inspect(|processes| processes.kill_family(&self.0));
    }
}

impl Lanes<'_> {
    pub(super) async fn execute(&self, job: Job<'_>, prompt: &str) -> Result<Ending> {
        let Job { runner, lane, desk, lease, .. } = job;
        let hooks =
            Hooks { root: self.root.clone(), reporter: self.tracker.retry.reporter.clone() };
        let arguments = lane.hook().arguments(&hooks.values(Vec::new())?);
        let not_started =
            |problem: String| LaneError::NotStarted { lane: runner.lane.clone(), problem };
        let program = hooks.locate("lane", &lane.hook()).ok().flatten();
        let program = program.ok_or_else(|| {
            not_started(format!("there is no program {}", arguments[0].display()))
        })?;

        let _ = std::fs::remove_file(desk.result());
        // A file, so that a command which reads none of it holds nothing up.
        disk::write(&desk.file("prompt.md"), prompt.as_bytes())?;
        let (prompt, log) = (
            fs_err::File::open(desk.file("prompt.md"))?,
            fs_err::File::create(desk.file(Desk::LOG))?,
        );
        let mut command = tokio::process::Command::new(program);
        command
            .args(&arguments[1..])
            .args(&runner.extra_flags)
            .current_dir(desk.checkout())
            .env_clear()
            .envs(std::env::vars_os().filter(|(name, _)| !job.withholds(&name.to_string_lossy())))
            .envs(job.variables.iter().cloned())
            .env("LEXOPS_LANE_RESULT", desk.result())
            .env(HOLDER_VARIABLE, &lease.holder_id)
            .stdin(prompt.into_file())
            .stdout(log.try_clone()?.into_file())
            .stderr(log.into_file());
        let mut tree =
            ProcessTree::spawn(command).map_err(|error| not_started(error.to_string()))?;
        // It is dropped first, while each process still has its parent.
        let family = Family(format!("{HOLDER_VARIABLE}={}", lease.holder_id));
        let ended = tree.wait(Duration::from_mins(lane.max_minutes.into())).await?;
        drop((family, tree));

        let result =
            desk.result().try_exists()?.then(|| disk::read_document::<WorkResult>(&desk.result()));
        Ok(Ending::of(job.log, ended.ok_or(lane.max_minutes), result))
    }
}

impl Lane {
    /// Its command takes the placeholders of every hook.
    pub(crate) fn hook(&self) -> Hook {
        Hook {
            command: self.command.clone(),
            timeout_seconds: u64::from(self.max_minutes) * 60,
            env: Vec::new(),
        }
    }
}
