//! Maintainers' tasks: `cargo xtask --help`. Each task is one module.

mod bench;
mod conformance;
mod demo;
mod dist;
mod docs;
mod licenses;
mod symbols;

use std::process::ExitCode;

use clap::Parser;

#[derive(Debug, Parser)]
#[command(name = "cargo xtask", about = "Maintainers' tasks for cuda-shim")]
enum Task {
    Symbols(symbols::Args),
    Patch(cuda_shim::patch::Args),
    Dist(dist::Args),
    Demo(demo::Args),
    Conformance(conformance::Args),
    Bench(bench::Args),
    Docs(docs::Args),
    Licenses(licenses::Args),
}

fn main() -> ExitCode {
    cuda_shim::exit_code(match Task::parse() {
        Task::Symbols(args) => symbols::run(args),
        Task::Patch(args) => cuda_shim::patch::run(args),
        Task::Dist(args) => dist::run(args),
        Task::Demo(args) => demo::run(args),
        Task::Conformance(args) => conformance::run(args),
        Task::Bench(args) => bench::run(args),
        Task::Docs(args) => docs::run(args),
        Task::Licenses(args) => licenses::run(args),
    })
}
