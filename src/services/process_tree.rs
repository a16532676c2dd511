//! A program with all that it starts, none of which may outlive lexops.

use std::{io, process::ExitStatus, time::Duration};

use process_wrap::tokio::{ChildWrapper, CommandWrap};
use tokio::process::Command;

/// Kills them all on drop, which is also what a signal or a lost claim causes.
pub(crate) struct ProcessTree {
    pub(super) program: Box<dyn ChildWrapper>,
    /// Leads the program's process group, and kills the group if lexops dies without dropping this.
    watchdog: Option<Box<dyn ChildWrapper>>,
}

impl ProcessTree {
    #[cfg(unix)]
    pub(crate) fn spawn(mut command: Command) -> io::Result<Self> {
        use std::process::Stdio;
        // Only lexops can write to this pipe, so the read ends when lexops does.
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", "trap '' HUP INT TERM; read -r _; kill -s KILL 0"]).env_clear();
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        let leader = process_wrap::tokio::ProcessGroup::leader();
        let watchdog = CommandWrap::from(shell).wrap(leader).spawn()?;
        let group = watchdog.id().and_then(|id| id.try_into().ok());
        command.process_group(group.expect("a process that was not waited for has an id"));
        Ok(Self { program: CommandWrap::from(command).spawn()?, watchdog: Some(watchdog) })
    }

    /// Windows ends a job's processes when its last handle is closed.
    #[cfg(windows)]
    pub(crate) fn spawn(command: Command) -> io::Result<Self> {
        use process_wrap::tokio::{JobObject, KillOnDrop};
        let program = CommandWrap::from(command).wrap(KillOnDrop).wrap(JobObject).spawn()?;
        Ok(Self { program, watchdog: None })
    }

    /// Nothing when it runs out of time. What the program left running is not waited for.
    pub(crate) async fn wait(&mut self, limit: Duration) -> io::Result<Option<ExitStatus>> {
        tokio::time::timeout(limit, self.program.inner_mut().wait()).await.ok().transpose()
    }
}

impl Drop for ProcessTree {
    fn drop(&mut self) {
        // The program may have left the group.
        for child in self.watchdog.iter_mut().chain([&mut self.program]) {
            let _ = child.start_kill();
        }
    }
}
