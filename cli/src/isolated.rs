//! Runs a step that loads the driver in a child process, where it may crash or hang.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::os::fd::AsFd;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::install;

/// This command, started again with other arguments.
pub(crate) struct Isolated {
    child: Child,
    lines: Receiver<String>,
    deadline: Instant,
}

pub(crate) enum Event {
    Line(String),
    Ended(ExitStatus),
    TimedOut,
}

impl Isolated {
    pub(crate) fn start(
        arguments: &[&OsStr],
        stderr: Stdio,
        time_limit: Duration,
    ) -> Result<Isolated> {
        let mut command = Command::new(install::executable()?);
        command.args(arguments).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(stderr);
        let mut child = command.spawn().context("cannot start a child process")?;
        let output = BufReader::new(child.stdout.take().context("the child has no pipe")?);
        let (sender, lines) = mpsc::channel();
        thread::Builder::new().spawn(move || {
            output.lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
        })?;
        Ok(Isolated { child, lines, deadline: Instant::now() + time_limit })
    }

    pub(crate) fn next_event(&mut self) -> io::Result<Event> {
        Ok(match self.lines.recv_timeout(self.deadline.saturating_duration_since(Instant::now())) {
            Ok(line) => Event::Line(line),
            Err(RecvTimeoutError::Disconnected) => Event::Ended(self.child.wait()?),
            Err(RecvTimeoutError::Timeout) => Event::TimedOut,
        })
    }
}

impl Drop for Isolated {
    /// A process that is stuck in the kernel module does not die, so it is waited for only briefly.
    /// One that is left would be a child of the program that `run` becomes.
    fn drop(&mut self) {
        _ = self.child.kill();
        let give_up = Instant::now() + Duration::from_secs(1);
        while self.child.try_wait().is_ok_and(|status| status.is_none()) && Instant::now() < give_up
        {
            thread::sleep(Duration::from_millis(1));
        }
    }
}

/// The child's end. From now on, what the driver prints goes to stderr, clear of the messages.
pub(crate) fn pipe_to_parent() -> io::Result<File> {
    let parent = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    rustix::stdio::dup2_stdout(io::stderr())?;
    Ok(parent)
}
