//! The cross-build, under qemu.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs};

use cushim_dev::download::{self, Wheel};
use cushim_dev::{build, root, target_dir};
use cushim_tests::{Cc, Finish, Simulated, command};
use xshell::Shell;

use crate::guide::{Script, commands, scratch};
use crate::install::binaries;

/// The install. It is built with the oldest Rust that the workspace allows, which proves that too.
fn prefix() -> &'static Path {
    static PREFIX: LazyLock<PathBuf> = LazyLock::new(|| {
        let packages =
            ["rust", "rust-std-aarch64-unknown-linux-gnu", "rust-std-x86_64-unknown-linux-gnu"]
                .map(|name| format!("{name}={}", env!("CARGO_PKG_RUST_VERSION")));
        let rust = download::conda_packages(&packages.each_ref().map(String::as_str)).unwrap();

        // The xtask itself need not be compiled again by that Rust.
        let shortcut = r#"
            cargo build --quiet --package xtask
            cargo() { CARGO=$RUST/bin/cargo RUSTC=$RUST/bin/rustc "$XTASK" "${@:2}"; }"#;
        let prefix = scratch("aarch64");
        Script::new(root(), &format!("{shortcut}\n{}", commands("packaging", "aarch64")))
            .env("RUST", rust)
            .env("XTASK", target_dir().join("debug/xtask"))
            .env("WORK", &prefix)
            .run();
        prefix
    });
    &PREFIX
}

/// Runs tests whose C code is cross-compiled, and run against the install.
#[track_caller]
fn check_under_qemu(tests: &mut Command) {
    tests.env("CUSHIM_TEST_ARCH", "aarch64").env("CUSHIM_TEST_LIBDIR", prefix().join("lib"));
    let stdout = tests.finish_without_time_limit().stdout_of_success();
    assert!(stdout.contains("... ok"), "{stdout}");
}

#[test]
fn the_abi_hardening_and_size_hold() {
    binaries::check(prefix(), "aarch64");
}

#[test]
fn the_command_runs() {
    let script = "qemu-aarch64 -L /usr/aarch64-linux-gnu bin/cuda-shim header --ctk 12.4";
    assert!(Script::new(prefix(), script).run().contains("#define CUDA_VERSION 12040"));
}

#[test]
fn the_end_to_end_tests_pass() {
    let sh = Shell::new().unwrap();
    let mut tests = build::cargo(&sh, "test").args(["--workspace", "--no-fail-fast"]);
    for entry in fs::read_dir(root().join("tests/tests")).unwrap() {
        let path = entry.unwrap().path();
        if path.extension().is_some_and(|it| it == "rs") || path.join("main.rs").exists() {
            tests = tests.arg("--test").arg(path.file_stem().unwrap());
        }
    }
    check_under_qemu(&mut tests.into());
}

#[test]
fn the_real_driver_535_is_served() {
    check_under_qemu(Command::new(env::current_exe().unwrap()).arg("old_drivers::"));
}

#[test]
fn nvidias_cudart_finds_the_driver() {
    let inner = ["--ignored", "--exact", "aarch64::cudart_under_qemu"];
    check_under_qemu(Command::new(env::current_exe().unwrap()).args(inner));
}

#[test]
#[ignore = "nvidias_cudart_finds_the_driver runs it, with the harness set to aarch64"]
fn cudart_under_qemu() {
    let wheel = Wheel { arch: "aarch64", ..Wheel::new("nvidia-cuda-runtime==13.2.86") };
    let cudart = wheel.unpacked().unwrap().join("nvidia/cu13/lib/libcudart.so.13");
    let source = r#"#include <stdio.h>
        int cudaGetDeviceCount(int *count);
        int main(void) { int count; printf("result %d\n", cudaGetDeviceCount(&count)); }"#;
    // cudart goes on through the driver's private tables, which cannot be simulated.
    let no_tables = r#"#include "client.h"
        ON(cuGetExportTable)(const void **table, const CUuuid *id) {
            puts("asked for a private table");
            return CUDA_ERROR_NO_DEVICE;
        }"#;
    let driver = Simulated::new("13.2").source(no_tables).build();
    let run = |client: Cc| {
        command(&client.link(&cudart).program()).env("CUDA_SHIM_DRIVER", &driver).succeed()
    };

    assert_eq!(run(Cc::source(source)), "result 35\n", "cudart has found a driver by itself");
    let direct = run(Cc::source(source).link(&driver));
    assert!(direct.starts_with("asked for a private table\n"), "{direct}");
    for library in [cushim_tests::shim(), cushim_tests::stand_in()] {
        assert_eq!(run(Cc::source(source).link(library)), direct);
    }
}
