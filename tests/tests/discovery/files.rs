//! Files that are not drivers, and paths that are hard to handle.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::process::Command;

use cushim_tests::host::{Host, MODULE, simulated};
use cushim_tests::{Cc, Finish, shim, stand_in};
use insta::assert_snapshot;

use crate::check;

const FIRST: &str = "/usr/lib/wsl/lib/libcuda.so.1";

/// Checks that whatever `spoil` puts at `FIRST` is skipped for `reason`, and a later driver used.
#[track_caller]
fn skips(reason: &str, spoil: impl FnOnce(Host) -> Host) {
    let verdicts = spoil(Host::h100().driver("/usr/lib64", MODULE)).verdicts();
    assert!(verdicts.starts_with(&format!("{FIRST} (WSL): skipped, {reason}")), "{verdicts}");
    assert!(verdicts.ends_with("=> /usr/lib64/libcuda.so.1"), "{verdicts}");
}

fn driver_bytes() -> Vec<u8> {
    fs::read(simulated(MODULE).build()).unwrap()
}

fn driver_with(offset: usize, bytes: &[u8]) -> Vec<u8> {
    let mut driver = driver_bytes();
    driver[offset..][..bytes.len()].copy_from_slice(bytes);
    driver
}

fn fifo(host: Host, path: &str) -> Host {
    Command::new("mkfifo").arg(host.vacant(path)).succeed();
    host
}

/// A sparse file of 64 GB that starts with `start`.
fn huge(host: Host, path: &str, start: &[u8]) -> Host {
    let host = host.file(path, start);
    File::options().write(true).open(host.path(path)).unwrap().set_len(64 << 30).unwrap();
    host
}

#[test]
fn damaged_files_are_skipped_each_for_its_reason() {
    skips("an empty file", |host| host.file(FIRST, ""));
    for length in [10, 100, 5000, 50_000] {
        skips("a truncated file", |host| host.file(FIRST, &driver_bytes()[..length]));
    }
    skips("a dangling link", |host| host.link(FIRST, "libcuda.so.999.1"));
    skips("a dangling link", |host| host.link(FIRST, "libcuda.so.1"));
    skips("the wrong architecture (32-bit)", |host| host.file(FIRST, driver_with(4, &[1])));
    skips("the wrong architecture", |host| host.file(FIRST, driver_with(18, &[21, 0])));
    skips("not a shared library", |host| host.file(FIRST, "INPUT(libcuda.so.1)"));
    skips("not a shared library", |host| host.file(FIRST, driver_with(56, &[0xff, 0xff])));
    skips("not a shared library", |host| host.copy(FIRST, Cc::source("").object()));
}

#[test]
fn files_of_other_kinds_are_not_even_opened() {
    skips("not a regular file", |host| fifo(host, FIRST));
    skips("not a regular file", |host| host.file(format!("{FIRST}/file"), ""));
    skips("not a regular file", |host| host.link(FIRST, "/dev/zero"));
    let elsewhere = tempfile::tempdir().unwrap();
    let socket = elsewhere.path().join("socket");
    let _listener = UnixListener::bind(&socket).unwrap();
    skips("not a regular file", |host| host.link(FIRST, socket));
    skips("not a shared library", |host| huge(host, FIRST, b""));
}

#[test]
fn libraries_that_are_not_drivers_are_skipped() {
    let library = |source, flag| Cc::source(source).flag(flag).library("libcuda.so.1");
    let stub = "int cuInit(unsigned flags) { return 34; }";
    for flag in ["-O0", "-O2", "-nostdlib"] {
        skips("the toolkit's stub", |host| host.copy(FIRST, library(stub, flag)));
    }
    let client = "int cuInit(unsigned); int call(void) { return cuInit(0); }";
    skips("not a driver", |host| host.copy(FIRST, library(client, "-Wl,--hash-style=sysv")));
    skips("a copy of the shim", |host| host.copy(FIRST, shim()));
    skips("a copy of the shim", |host| host.copy(FIRST, stand_in()));
}

#[test]
fn a_driver_that_the_loader_refuses_gives_way() {
    let gone = Cc::source("").library("libgone.so");
    let driver = simulated(MODULE).flag(gone).build();
    skips("the loader refused it: libgone.so", |host| host.copy(FIRST, driver));
}

#[test]
fn the_hosts_own_files_may_be_anything() {
    let files = [
        "/etc/ld.so.cache",
        "/sys/module/nvidia/version",
        "/proc/driver/nvidia/gpus/0000:01:00.0/information",
        "/usr/lib64/libnvidia-ptxjitcompiler.so.1",
        "/usr/lib64/libnvidia-ml.so.1",
    ];
    let spoilers: [fn(Host, &str) -> Host; 5] = [
        fifo,
        |host, path| host.link(path, "/dev/zero"),
        |host, path| host.link(path, path),
        |host, path| huge(host, path, b"glibc-ld.so.cache1.1\xff\xff\xff\xff"),
        |host, path| host.file(path, b"glibc-ld.so.cache1.1\xff\xff\xff\xff"),
    ];
    for spoil in spoilers {
        for file in files {
            let host = spoil(Host::h100().driver("/usr/lib64", "595.45.04"), file);
            check(host, "/usr/lib64/libcuda.so.1");
        }
    }
}

#[test]
fn a_search_that_finds_only_the_shim_ends_with_a_reason() {
    let program = cushim_tests::host::client().flag(stand_in()).program();
    let host =
        Host::h100().copy("/a/libcuda.so.1", stand_in()).copy("/usr/lib64/libcuda.so.1", shim());
    assert_snapshot!(host.library_path("/a").ask_with(&program, "driver"), @"=> no driver was found; skipped /a/libcuda.so.1 (a copy of the shim); skipped /usr/lib64/libcuda.so.1 (a copy of the shim); `cuda-shim doctor` says what to do");
}

#[test]
fn odd_paths_work_and_stay_text_in_the_log() {
    let directory = Path::new(OsStr::from_bytes(b"/a b\"'\n\x1b\xff$HOME"));
    let host = Host::h100().driver(directory, MODULE).library_path(directory);
    assert_eq!(host.ask("version"), "13000");
    assert!(host.verdicts().starts_with(r#"/a b\"\'\n\x1b\xff$HOME/libcuda.so.1 ("#));

    let host = Host::h100().driver("/a:b;c", MODULE).variable("CUDA_SHIM_DRIVER", "a:b;c");
    check(host, "/a:b;c/libcuda.so.1");
}

#[test]
fn a_path_that_the_loader_would_expand_is_refused() {
    let host = Host::h100().driver("/$LIB", MODULE).path_variable("CUDA_SHIM_DRIVER", "/$LIB");
    assert_snapshot!(host.ask("driver"), @"=> CUDA_SHIM_DRIVER=/$LIB gives no driver; skipped /$LIB/libcuda.so.1 (the loader would expand the $ in its path); `cuda-shim doctor` says what to do");
}
