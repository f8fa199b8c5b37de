//! Builds what `dist` installs.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::{env, str};

use anyhow::{Context, Result, ensure};
use cuda_shim::text::printable;
use cushim_dev::build::{LIBRARIES, cargo_in};
use cushim_dev::{root, target_dir};
use serde::Deserialize;
use xshell::Shell;

pub(super) struct Settings<'a> {
    pub(super) target: Option<&'a str>,
    pub(super) driver_dirs: &'a [String],
    pub(super) libdir_from_bindir: &'a str,
}

/// The contents of the built files.
pub(super) struct Products {
    pub(super) command: Vec<u8>,
    /// In the order of [`LIBRARIES`].
    pub(super) libraries: Vec<Vec<u8>>,
}

pub(super) fn products(settings: &Settings<'_>) -> Result<Products> {
    // The settings are compiled in. A directory of its own keeps them from the tests' builds, and
    // the lock keeps another `dist` from replacing the products before they are read.
    let directory = target_dir().join("dist");
    fs::create_dir_all(&directory).with_context(|| {
        format!("cannot create {}; set CARGO_TARGET_DIR", printable(&directory))
    })?;
    let lock = File::create(directory.join("dist.lock"))?;
    lock.lock()?;

    let libraries = build(settings, "library", &LIBRARIES.map(|library| library.package))?;
    let command = build(settings, "release", &["cuda-shim"])?.remove(0);
    Ok(Products { command, libraries })
}

pub(super) fn parse_target(triple: &str) -> Result<String> {
    let is_supported = ["x86_64-", "aarch64-"].iter().any(|arch| triple.starts_with(arch));
    ensure!(
        is_supported && triple.ends_with("-linux-gnu"),
        "the targets are x86_64-unknown-linux-gnu and aarch64-unknown-linux-gnu"
    );
    Ok(triple.to_owned())
}

pub(super) fn parse_driver_dir(directory: &str) -> Result<String> {
    // A relative one would let whoever chooses the working directory choose the driver.
    ensure!(directory.starts_with('/'), "it must be an absolute path");
    ensure!(
        !directory.contains(':'),
        "it must hold no colon; repeat the option for each directory"
    );
    Ok(directory.to_owned())
}

/// A line of cargo's JSON output about a crate that it has built.
#[derive(Deserialize)]
struct Artifact {
    target: Target,
    filenames: Vec<PathBuf>,
}

#[derive(Deserialize)]
struct Target {
    name: String,
}

/// Builds `packages` and reads the product of each. Cargo says where those are, since the user's
/// configuration has a say in it.
fn build(settings: &Settings<'_>, profile: &str, packages: &[&str]) -> Result<Vec<Vec<u8>>> {
    let sh = Shell::new()?;
    let mut cargo = Command::from(
        cargo_in(&sh, "build", &target_dir().join("dist"))
            .args(["--frozen", "--message-format=json-render-diagnostics", "--profile", profile])
            .args(packages.iter().flat_map(|package| ["--package", package]))
            .env("CUDA_SHIM_LIBDIR_FROM_BINDIR", settings.libdir_from_bindir),
    );
    if !settings.driver_dirs.is_empty() {
        cargo.env("CUDA_SHIM_DRIVER_DIRS", settings.driver_dirs.join(":"));
    }
    if let Some(triple) = settings.target {
        cross_compile(&mut cargo, triple);
    }
    add_rustflags(&mut cargo, &path_remappings());

    let output = cargo.stderr(Stdio::inherit()).output().context("cannot run cargo")?;
    ensure!(output.status.success(), "cargo cannot build {}", packages.join(" and "));
    let messages = str::from_utf8(&output.stdout)?.lines();
    let artifacts: Vec<Artifact> = messages.flat_map(serde_json::from_str).collect();
    let read = |package: &&str| {
        // A program comes after the library of the same name.
        let artifact = artifacts.iter().rfind(|it| it.target.name.replace('_', "-") == *package);
        let file = artifact.and_then(|it| it.filenames.first());
        Ok(fs::read(file.with_context(|| format!("cargo names no product of {package}"))?)?)
    };
    packages.iter().map(read).collect()
}

fn cross_compile(cargo: &mut Command, triple: &str) {
    cargo.args(["--target", triple]);
    let arch = triple.split('-').next().unwrap_or(triple);
    if arch != env::consts::ARCH {
        // Cargo's default is the host's `cc`. A linker that is set for the triple wins over this.
        let key = format!("target.'cfg(target_arch = {arch:?})'.linker");
        cargo.arg(format!("--config={key}='{arch}-linux-gnu-gcc'"));
    }
}

/// Keeps this machine's directories out of panic messages and debug information.
fn path_remappings() -> Vec<String> {
    let cargo_home = env::var_os("CARGO_HOME").map(PathBuf::from);
    let cargo_home = cargo_home.or_else(|| Some(env::home_dir()?.join(".cargo")));
    // Where they nest, the last one that matches counts.
    [(Some(root().to_owned()), "."), (cargo_home, "cargo"), (Some(target_dir()), "target")]
        .into_iter()
        .filter_map(|(from, to)| Some(format!("--remap-path-prefix={}={to}", from?.display())))
        .collect()
}

/// Cargo takes its flags from one source only, so these must join the one that the user uses.
fn add_rustflags(cargo: &mut Command, flags: &[String]) {
    let encoded = env::var("CARGO_ENCODED_RUSTFLAGS").map(|it| (it, '\x1f'));
    if let Ok((theirs, separator)) = encoded.or(env::var("RUSTFLAGS").map(|it| (it, ' '))) {
        let theirs = theirs.split(separator).map(str::trim).filter(|flag| !flag.is_empty());
        let all: Vec<_> = flags.iter().map(String::as_str).chain(theirs).collect();
        cargo.env("CARGO_ENCODED_RUSTFLAGS", all.join("\x1f"));
    } else {
        let flags = toml::Value::from(flags.to_vec());
        cargo.arg(format!("--config=target.'cfg(all())'.rustflags={flags}"));
    }
}
