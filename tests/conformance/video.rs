//! Debian's FFmpeg, and the real video and OptiX libraries of 535, laid out as on NixOS.

use std::process::Command;

use cushim_dev::debian;
use cushim_tests::host::Host;
use cushim_tests::{Cc, Finish};

use crate::guide::Script;
use crate::install::moved_install;

const ENCODE: &str = "ffmpeg -v verbose -f lavfi -i color -frames 1 -c:v h264_nvenc -f null -";

/// What FFmpeg says once NVENC itself has answered. With no GPU it stops soon after.
const REACHED: &str = "Loaded Nvenc version 12.1";

fn nixos() -> Host {
    let directory = debian::whole_driver(535).unwrap();
    let host = Host::new(&debian::release(&directory).unwrap(), "NVIDIA A10");
    host.link("/run/opengl-driver/lib", directory).path_variable("HOME", "/home")
}

fn log_of(host: &Host, line: &str) -> String {
    let mut shell = Command::new("sh");
    shell.args(["-c", line]).env("SHIM", moved_install().join("bin/cuda-shim"));
    let run = host.prepare(shell.env_remove("LD_LIBRARY_PATH")).finish();
    run.stdout + &run.stderr
}

#[test]
fn ffmpeg_reaches_nvenc_under_run() {
    let host = nixos();
    assert!(log_of(&host, ENCODE).contains("Cannot load libcuda.so.1"));
    for run in ["run", "run --direct"] {
        let log = log_of(&host, &format!("$SHIM {run} -- {ENCODE}"));
        assert!(log.contains(REACHED), "{run}: {log}");
    }
}

#[test]
fn patched_ffmpeg_reaches_nvenc_and_fails_as_ever_without_it() {
    let libraries = tempfile::tempdir().unwrap();
    let patch = r#"cp /usr/lib/*/libav{codec,util}.so.?? . && "$SHIM" patch . --use-shim"#;
    Script::new(libraries.path(), patch).env("SHIM", moved_install().join("bin/cuda-shim")).run();
    let line = format!("LD_LIBRARY_PATH={} {ENCODE}", libraries.path().display());
    let log = log_of(&nixos(), &line);
    assert!(log.contains(REACHED), "{log}");

    let compute_only = Host::empty().link("/usr/lib64", debian::driver(535, "x86_64").unwrap());
    let log = log_of(&compute_only, &line);
    assert!(log.contains("Cannot load libnvidia-encode.so.1"), "{log}");
}

#[test]
fn optix_and_what_it_opens_are_found_by_name() {
    let source = r#"#include <dlfcn.h>
        #include <stdio.h>
        int main(int count, char **args) {
            void *optix = dlopen("libnvoptix.so.1", RTLD_NOW);
            printf("%d %d", optix && dlsym(optix, "optixQueryFunctionTable"), !!dlopen(args[1], RTLD_NOW));
        }"#;
    let release = debian::release(&debian::whole_driver(535).unwrap()).unwrap();
    let line = format!("./opener libnvidia-rtcore.so.{release}");
    let host = nixos().copy("/opener", Cc::source(source).program());
    assert_eq!(log_of(&host, &line), "0 0");
    assert_eq!(log_of(&host, &format!("$SHIM run -- {line}")), "1 1");
    let patched = format!("$SHIM patch opener --use-shim > /dev/null; {line}");
    assert_eq!(log_of(&host, &patched), "1 1");
}
