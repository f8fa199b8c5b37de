//! How a command ends, and the exit status that says so.

use std::fmt;
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;

/// How a command that could do its job ended. An `Err` in its place is bad usage or input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Fine,
    /// No usable driver, will not run, would change.
    Finding,
}

/// Reports an error, if there is one, and gives the process's exit status.
pub fn exit_code(result: Result<Outcome>) -> ExitCode {
    match result {
        Ok(Outcome::Fine) => ExitCode::SUCCESS,
        Ok(Outcome::Finding) => ExitCode::from(1),
        // The reader has gone, as after `| head`. A shell reports death by SIGPIPE this way.
        Err(error) if is_broken_pipe(&error) => ExitCode::from(141),
        Err(error) => {
            complain(format_args!("error: {error:#}"));
            ExitCode::from(2)
        }
    }
}

/// Writes a line to stderr. Unlike `eprintln!`, it leaves the exit status alone if the disk is full.
pub(crate) fn complain(line: fmt::Arguments<'_>) {
    _ = writeln!(io::stderr(), "{line}");
}

fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|e| e.kind() == io::ErrorKind::BrokenPipe)
}
