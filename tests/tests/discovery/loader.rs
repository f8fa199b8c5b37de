//! A program gets the driver through the shim that the loader would have given it.

use std::path::Path;

use cushim_tests::host::{Host, client};
use cushim_tests::{Cc, Simulated, libdir, shim};

/// Two drivers that can both work, and a third that the shim would fall back on.
fn host() -> Host {
    let host =
        Host::empty().file("/proc/driver/nvidia/params", "").driver("/usr/lib64", "550.54.15");
    host.driver("/a", "575.57.08").driver("/b", "595.45.04")
}

/// Checks that the program of `build` gets `version`, linked against the driver or the shim.
#[track_caller]
fn check(host: Host, version: &str, build: impl Fn(&Path) -> Cc) {
    for library in [Simulated::newest().build(), shim()] {
        // A copy in the host, so that `$ORIGIN` is there.
        let program = build(&library).flag(finding_the_shim()).program();
        std::fs::copy(program, host.vacant("/bin/program")).unwrap();
        assert_eq!(host.ask_with(&host.path("/bin/program"), "version"), version, "{library:?}");
    }
}

fn finding_the_shim() -> String {
    format!("-Wl,-rpath,{}", libdir().display())
}

#[test]
fn entries_of_the_library_path_mean_what_they_mean_to_the_loader() {
    let linked = |library: &Path| client().flag(library);
    let here = || host().link("/libcuda.so.1", "b/libcuda.so.1");
    for (host, path, version) in [
        (host(), "a:b", "12090"),
        (host(), "gone;./b//;a", "13020"),
        (here(), "gone::a", "13020"),
        (here(), "gone:", "13020"),
        (host(), "$ORIGIN/../b:a", "13020"),
        (host(), "${ORIGIN}/../b:a", "13020"),
    ] {
        check(host.variable("LD_LIBRARY_PATH", path), version, linked);
    }
    // What `$LIB` stands for depends on the distribution.
    let multiarch = format!("/c/lib/{}-linux-gnu", cushim_tests::host::arch());
    let host =
        ["/c/lib", "/c/lib64", &multiarch].iter().fold(host(), |it, to| it.driver(to, "590.48.01"));
    check(host.variable("LD_LIBRARY_PATH", "c/$LIB:a"), "13010", linked);
}

#[test]
fn a_programs_own_search_path_counts() {
    let with = |tag: &'static str| {
        move |library: &Path| client().flag(library).flag("-Wl,-rpath,$ORIGIN/../b").flag(tag)
    };
    check(host(), "13020", with("-Wl,--enable-new-dtags"));
    check(host().library_path("/a"), "12090", with("-Wl,--enable-new-dtags"));
    check(host().library_path("/a"), "13020", with("-Wl,--disable-new-dtags"));
}

#[test]
fn so_does_that_of_a_library_that_needs_the_driver() {
    check(host(), "13020", |library| {
        let module = Cc::source("").flag(library).flag("-Wl,-rpath,b").flag(finding_the_shim());
        client().link(module.library("libmodule.so")).flag("-Wl,-rpath,a")
    });
}

#[test]
fn the_library_path_is_the_one_that_the_program_started_with() {
    let steps = format!("unset=LD_LIBRARY_PATH load={} version", shim().display());
    assert_eq!(host().library_path("/b").ask_with(&client().program(), &steps), "13020");
}
