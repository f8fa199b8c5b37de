//! Maintainers' tasks: `cargo xtask --help`. Each task is one module.

use std::process::ExitCode;

use clap::Parser;

#[derive(Debug, Parser)]
#[command(name = "cargo xtask", about = "Maintainers' tasks for cuda-shim")]
enum Task {
    Patch(cuda_shim::patch::Args),
}

fn main() -> ExitCode {
    cuda_shim::exit_code(match Task::parse() {
        Task::Patch(args) => cuda_shim::patch::run(args),
    })
}
