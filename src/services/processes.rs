//! The processes of this machine.

use std::{collections::BTreeSet, ffi::OsString};

use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

/// As they were when it was made.
pub(crate) struct Processes(System);

impl Processes {
    /// Nothing where they cannot be listed.
    pub(crate) fn now() -> Option<Self> {
        let wanted = ProcessRefreshKind::nothing()
            .without_tasks()
            .with_cmd(UpdateKind::Always)
            .with_environ(UpdateKind::Always);
        let mut system = System::new().ok()?;
        system.refresh_processes_specifics(ProcessesToUpdate::All, true, wanted);
        system.process(Pid::from_u32(std::process::id())).is_some().then_some(Self(system))
    }

    fn alive(&self) -> impl Iterator<Item = &sysinfo::Process> {
        self.0.processes().values().filter(|it| it.status() != ProcessStatus::Zombie)
    }

    /// Each with its id and its arguments.
    pub(crate) fn commands(&self) -> impl Iterator<Item = (u32, &[OsString])> {
        self.alive().map(|it| (it.pid().as_u32(), it.cmd()))
    }

    /// Those whose environment has `NAME=VALUE`, and all their descendants. Leaving a process group
    /// does not hide one, and neither does clearing its environment.
    pub(crate) fn family(&self, mark: &str) -> BTreeSet<Pid> {
        let mut family = BTreeSet::new();
        loop {
            let is_kin = |it: &&sysinfo::Process| {
                it.environ().iter().any(|it| it == mark)
                    || it.parent().is_some_and(|it| family.contains(&it))
            };
            let found = BTreeSet::from_iter(self.alive().filter(is_kin).map(|it| it.pid()));
            if found == family {
                return family;
            }
            family = found;
        }
    }

    pub(crate) fn kill_family(&self, mark: &str) {
        self.family(mark)
            .into_iter()
            .filter_map(|id| self.0.process(id))
            .for_each(|it| _ = it.kill());
    }
}
