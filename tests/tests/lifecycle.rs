//! Whenever and however a process first calls the shim, it gets one driver, with no hang.
//!
//! The scenes are in `tests/clients/lifecycle.c`. Secure mode needs root, so it is in conformance.
//! To hunt for a race, repeat each scene more often: `CUSHIM_TEST_ROUNDS=1000`.

use std::path::PathBuf;

use cushim_tests::host::{Host, MODULE, simulated};
use cushim_tests::{Cc, Simulated, command, shim, stand_in};

/// A constructor that calls `function`.
fn calling(function: &str) -> String {
    format!(
        "void {function}(void);\n__attribute__((constructor)) static void go(void) {{ {function}(); }}"
    )
}

/// A host with `driver`, and with a second driver that must stay out.
fn host_with(driver: Simulated) -> Host {
    let announced = |driver: Simulated| driver.source(&calling("driver_loading")).build();
    let other = announced(simulated("595.45.04"));
    let host = Host::h100().install("/usr/lib64/libcuda.so.1", MODULE, announced(driver));
    host.install("/usr/local/cuda/compat/libcuda.so.1", "595.45.04", other)
        .library("/usr/lib64/libnvidia-ptxjitcompiler.so.1", MODULE)
}

fn host() -> Host {
    host_with(simulated(MODULE))
}

fn sonames_both_ways() -> [[PathBuf; 2]; 2] {
    [[shim(), stand_in()], [stand_in(), shim()]]
}

/// Acts out `scene` in a program that is linked against `libraries`.
#[track_caller]
fn check(host: &Host, scene: &str, libraries: &[PathBuf]) {
    let scenes = Cc::file("tests/clients/lifecycle.c").library("libscenes.so");
    let main = Cc::source("int finish(void); int main(void) { return finish(); }");
    let program = libraries.iter().chain([&scenes]).fold(main, Cc::link).program();
    let rounds = std::env::var("CUSHIM_TEST_ROUNDS").map_or(10, |it| it.parse().unwrap());
    for _ in 0..rounds {
        let run = host.run(command(&program).env("LIFECYCLE", scene));
        assert!(run.status.success() && run.stderr.is_empty(), "{libraries:?}: {run:?}");
        assert_eq!(run.stdout, "1 driver\n", "{libraries:?}");
    }
}

#[track_caller]
fn check_each_soname(host: &Host, scene: &str) {
    for library in [shim(), stand_in()] {
        check(host, scene, &[library]);
    }
}

#[test]
fn a_first_call_from_another_librarys_constructor() {
    check_each_soname(&host(), "call");
}

#[test]
fn a_first_call_from_a_constructor_while_a_thread_is_in_its_own() {
    let plugin = Cc::source(calling("plugin_loading")).library("libplugin.so");
    check_each_soname(&host().variable("PLUGIN", plugin), "plugin");
}

#[test]
fn sixty_four_threads_in_their_first_call() {
    check_each_soname(&host(), "threads");
}

#[test]
fn fork_before_during_and_after() {
    check_each_soname(&host(), "fork_before_during_and_after");
}

#[test]
fn dlclose_and_reload() {
    for library in [shim(), stand_in()] {
        check(&host().variable("FIRST", library), "reload", &[]);
    }
}

#[test]
fn both_sonames() {
    for [first, second] in sonames_both_ways() {
        let host = host().variable("FIRST", &first).variable("SECOND", &second);
        check(&host, "one_after_the_other", &[]);
        check(&host, "both_at_once", &[]);
        check(&host, "threads", &[first, second]);
    }
}

#[test]
fn a_driver_that_calls_back_in() {
    for driver in [simulated(MODULE), simulated(MODULE).not_symbolic()] {
        for [first, second] in sonames_both_ways() {
            check(
                &host_with(driver.clone()).variable("SECOND", second),
                "driver_calls_back",
                &[first],
            );
        }
    }
}
