//! The commands of docs/nix.md, in Nix's sandbox, with ci/nixpkgs in place of nixpkgs.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{env, fs};

use cushim_dev::{debian, download, root};

use crate::guide::{Script, checkout, code, commands, fetch_crates, kept, scratch};

/// A checkout that is locked to the stand-in, and whose package is built.
fn flake() -> &'static Path {
    static FLAKE: LazyLock<PathBuf> = LazyLock::new(|| {
        fetch_crates();
        // Nix leaves its store read-only.
        Script::new(&kept("nix-root"), "chmod -R u+w .").run();
        scratch("nix-root");

        let flake = checkout("flake");
        // The first command fails if the committed lock does not fit flake.nix.
        let lock = r#"
            nix flake metadata --no-update-lock-file
            nix flake lock --override-input nixpkgs "path:$STAND_IN""#;
        nix(&flake, lock);
        let output = nix(&flake, &commands("nix", "The package"));
        assert_eq!(output, concat!("cuda-shim ", env!("CARGO_PKG_VERSION"), "\n"));
        flake
    });
    &FLAKE
}

/// Runs a script with no network, which takes root, and with a store of its own.
#[track_caller]
fn nix(directory: &Path, script: &str) -> String {
    let linters = download::conda_packages(&["statix=0.5.8", "deadnix=1.3.1"]).unwrap();
    let rust = Script::new(root(), "rustc --print sysroot").run();
    let cargo_home = env::var_os("CARGO_HOME").map(PathBuf::from);
    let crates =
        cargo_home.unwrap_or(env::home_dir().unwrap().join(".cargo")).join("registry/cache");
    let config = format!(
        "experimental-features = nix-command flakes
         store = {store}
         build-users-group =
         substituters =
         flake-registry =
         max-jobs = 2
         sandbox = true
         sandbox-fallback = false
         sandbox-paths = /usr /bin /lib /lib64 /etc/alternatives /rust={rust} /crates={crates} \
                         /target={target}",
        store = kept("nix-root").display(),
        rust = rust.trim_end(),
        crates = crates.display(),
        target = kept("nix-target").display(),
    );
    let script = format!("PATH=$PATH:$LINTERS/bin\n{script}");
    Script::under(&["unshare", "--net"], directory, &script)
        .env("NIX_CONFIG", config)
        .env("XDG_CACHE_HOME", kept("nix-root").join("cache"))
        .env("LINTERS", linters)
        .env("STAND_IN", root().join("ci/nixpkgs"))
        .env("CUDA_SHIM_DRIVER", "/nonexistent")
        .run()
}

#[test]
fn the_example_runs_and_its_closure_is_the_shim_alone() {
    let output = nix(flake(), &commands("nix", "The hook"));
    assert_eq!(output, "driver 0.0: CUDA_ERROR_NO_DEVICE\n");

    let closure = nix(flake(), "nix path-info --recursive .#example | cut -d- -f2- | sort");
    assert_eq!(closure, concat!("cuda-shim-", env!("CARGO_PKG_VERSION"), "-lib\ndevices-1.0\n"));
    let size = nix(flake(), "nix path-info --closure-size .#example | cut -f2");
    assert!(size.trim().parse::<u32>().unwrap() < 2_000_000, "{size}");
}

#[test]
fn without_the_hook_the_example_keeps_the_stub() {
    let build = r#"
        ! nix build --no-link --impure --expr "
            (builtins.getFlake \"git+file://$PWD\").packages.x86_64-linux.example.overrideAttrs
                (_: { dontUseCudaShim = true; })" 2>&1"#;
    let output = nix(flake(), build);
    assert!(output.contains("is not allowed to refer to"), "{output}");
}

#[test]
fn the_checks_the_rebuild_the_shell_and_the_linters_pass() {
    let output = nix(flake(), &commands("nix", "Checks and the development shell"));
    assert!(output.starts_with("cargo 1."), "{output}");
}

#[test]
fn the_aarch64_package_evaluates() {
    let output = nix(flake(), "nix eval --raw .#packages.aarch64-linux.cuda-shim.buildPhase");
    assert!(output.contains("--target aarch64-unknown-linux-gnu"), "{output}");
}

#[test]
fn driver_directories_reach_the_build() {
    let evaluate = r#"
        nix eval --raw --impure --expr "
            let
              flake = builtins.getFlake \"git+file://$PWD\";
              inherit (flake.inputs.nixpkgs.legacyPackages.x86_64-linux) callPackage;
            in (callPackage ./nix/package.nix { driverDirs = [ \"/opt/compat\" ]; }).buildPhase""#;
    assert!(nix(flake(), evaluate).contains("'--driver-dir=/opt/compat'"));
}

#[test]
fn a_program_of_the_store_reaches_a_real_driver() {
    let driver = debian::driver(535, "x86_64").unwrap();
    let output = nix(flake(), &format!("CUDA_SHIM_DRIVER={driver:?} nix run .#example"));
    assert_eq!(output, "driver 12.2: CUDA_ERROR_NO_DEVICE\n");
}

#[test]
fn another_flake_can_use_the_overlay() {
    let consumer = scratch("consumer-flake");
    let text = code("nix", "The hook", "nix")
        .replace("/path/to/cuda-shim", flake().to_str().unwrap())
        .replace("./package.nix", "./nix/package.nix");
    fs::write(consumer.join("flake.nix"), text).unwrap();
    let run = format!(
        r#"cp -r {:?}/* . && nix run path:. --override-input nixpkgs "path:$STAND_IN""#,
        root().join("examples")
    );
    assert_eq!(nix(&consumer, &run), "driver 0.0: CUDA_ERROR_NO_DEVICE\n");
}
