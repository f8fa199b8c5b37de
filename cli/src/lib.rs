//! The `cuda-shim` command. Each subcommand is one module with an `Args` and a `run`.

mod check;
mod diff;
mod doctor;
mod gencode;
mod header;
mod install;
mod isolated;
/// `cargo xtask patch` is this command.
pub mod patch;
mod run;
mod symbol;

use std::io;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

/// The missing loader for NVIDIA's CUDA driver.
#[derive(Debug, Parser)]
#[command(
    name = "cuda-shim",
    version,
    after_help = "Exit status: 0 fine, 1 a finding, 2 bad usage or input."
)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    Doctor(doctor::Args),
    Check(check::Args),
    Run(run::Args),
    Patch(patch::Args),
    Symbol(symbol::Args),
    Diff(diff::Args),
    Header(header::Args),
    Gencode(gencode::Args),
}

impl Cli {
    pub fn run(self) -> Result<Outcome> {
        match self.command {
            Command::Doctor(args) => doctor::run(args),
            Command::Check(args) => check::run(args),
            Command::Run(args) => run::run(args),
            Command::Patch(args) => patch::run(args),
            Command::Symbol(args) => symbol::run(args),
            Command::Diff(args) => diff::run(args),
            Command::Header(args) => header::run(args),
            Command::Gencode(args) => gencode::run(args),
        }
    }
}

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
            eprintln!("error: {error:#}");
            ExitCode::from(2)
        }
    }
}

fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|e| e.kind() == io::ErrorKind::BrokenPipe)
}
