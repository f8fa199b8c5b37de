use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    cuda_shim::exit_code(cuda_shim::Cli::parse().run())
}
