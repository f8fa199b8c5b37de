//! The driver that `run` asks for.

use std::process::Command;

use cushim_inspect::Mode;
use cushim_tests::Simulated;
use cushim_tests::fatbin::{cubin, fatbin, in_section, ptx};
use cushim_tests::patching::Lab;

use crate::runtime::static_cudart;
use crate::{CLI, DRIVER, lab, link};

/// The variable that `run` starts `app` with, which need not be able to load.
fn needs(lab: &Lab, mode: Mode) -> Option<String> {
    lab.library(
        "spy.so",
        r#"char *getenv(); int puts(), fflush(), strcmp(); void _exit();
        extern char *program_invocation_name;
        __attribute__((constructor)) static void spy() {
            if (strcmp(program_invocation_name, "./app")) return;
            if (getenv("CUDA_SHIM_MIN_DRIVER")) puts(getenv("CUDA_SHIM_MIN_DRIVER"));
            fflush(0), _exit(0);
        }"#,
        &["-w"],
    );
    lab.copy(CLI, "prefix/bin/cuda-shim");
    lab.copy(cushim_tests::shim(), "prefix/lib/libcuda_shim.so.1");
    lab.copy(cushim_tests::stand_in(), "prefix/lib/cuda-shim/libcuda.so.1");
    let mut run = Command::new(lab.path("prefix/bin/cuda-shim"));
    run.arg("run")
        .args((mode == Mode::Bare).then_some("--direct"))
        .args(["--", "./app"])
        .env_clear();
    run.env("LD_PRELOAD", lab.path("spy.so")).env("XDG_CACHE_HOME", lab.path("cache"));
    run.env("CUDA_SHIM_DRIVER", Simulated::newest().build());
    lab.run(&mut run).stdout.lines().next().map(String::from)
}

#[test]
fn only_what_the_shim_cannot_adapt_counts() {
    let lab = lab();
    link(&lab, "app", &["cuEventElapsedTime_v2", "cuKernelGetName"], "", &[DRIVER]);
    assert_eq!(needs(&lab, Mode::WithShim).unwrap(), "12.3");
    assert_eq!(needs(&lab, Mode::Bare).unwrap(), "12.8");
}

#[test]
fn libraries_count_as_the_loader_finds_them() {
    let lab = lab();
    link(&lab, "lib/libb.so", &[], &static_cudart(&["__cudaGetProcAddress"]), &[]);
    link(&lab, "lib/liba.so", &[], "", &["lib/libb.so"]);
    // An RPATH is inherited, and a RUNPATH is not.
    for (tags, expected) in [("--disable-new-dtags", Some("13.0")), ("--enable-new-dtags", None)] {
        let flags = ["lib/liba.so", &format!("-Wl,{tags},-rpath,$ORIGIN/lib")];
        lab.compile(
            "app",
            "int main() {}",
            &[&["-Wl,--no-as-needed,-rpath-link,lib"], &flags[..]].concat(),
        );
        assert_eq!(needs(&lab, Mode::WithShim).as_deref(), expected);
        assert_eq!(lab.run(&mut Command::new(lab.path("app"))).code == Some(0), expected.is_some());
    }
}

#[test]
fn what_cannot_be_read_needs_nothing() {
    let lab = lab();
    assert_eq!(needs(&lab, Mode::WithShim), None);
    lab.write("app", "#!/bin/sh");
    assert_eq!(needs(&lab, Mode::WithShim), None);
}

#[test]
fn ptx_counts_only_for_a_gpu_that_has_no_cubin() {
    let lab = lab();
    let kernels = in_section(".nv_fatbin", &fatbin([cubin("80", 8), ptx("80", [9, 2])]));
    let main =
        r#"char *getenv(); int puts(); int main() { puts(getenv("CUDA_SHIM_MIN_DRIVER")); }"#;
    lab.compile("app", &(kernels + main), &["-w"]);
    let nvml = r#"
        int creat();
        int nvmlInit_v2() { creat("asked", 0600); return 0; }
        int nvmlShutdown() { return 0; }
        int nvmlDeviceGetCount_v2(int *count) { *count = 1; return 0; }
        int nvmlDeviceGetHandleByIndex_v2() { return 0; }
        int nvmlDeviceGetCudaComputeCapability(void *device, int *major, int *minor) {
            *major = MAJOR, *minor = 0;
            return 0;
        }"#;
    for (release, major, expected) in
        [("580.1.1", 8, "asked\n13.0\n"), ("580.1.1", 9, "asked\n13.2\n"), ("595.1.1", 9, "13.0\n")]
    {
        let driver = format!("{release}/libcuda.so.{release}");
        lab.copy(Simulated::new("13.0").build(), &driver);
        lab.library(
            &format!("{release}/libnvidia-ml.so.1"),
            nvml,
            &["-w", &format!("-DMAJOR={major}")],
        );
        let mut run = Command::new(CLI);
        run.args(["run", "--direct", "--", "./app"])
            .env_clear()
            .env("XDG_RUNTIME_DIR", lab.path(""));
        run.env("CUDA_SHIM_ROOT", lab.path("")).env("CUDA_SHIM_DRIVER", lab.path(driver));
        let ended = lab.run(&mut run);
        let asked = if std::fs::remove_file(lab.path("asked")).is_ok() { "asked\n" } else { "" };
        assert_eq!(format!("{asked}{}", ended.stdout), expected, "{}", ended.stderr);
    }
}

#[test]
fn an_nvml_that_crashes_or_hangs_does_not_keep_the_program_from_starting() {
    let lab = lab();
    let kernels = in_section(".nv_fatbin", &fatbin([cubin("80", 8), ptx("80", [9, 2])]));
    lab.compile("app", &(kernels + "int main() { return 5; }"), &[]);
    lab.copy(Simulated::new("13.0").build(), "driver/libcuda.so.580.1.1");
    for fault in ["abort", "pause"] {
        let source =
            format!("void {fault}(); __attribute__((constructor)) void fault() {{ {fault}(); }}");
        lab.library("driver/libnvidia-ml.so.1", &source, &["-w"]);
        let mut run = Command::new(CLI);
        run.args(["run", "--direct", "--", "./app"])
            .env_clear()
            .env("XDG_CACHE_HOME", lab.path("cache"));
        run.env("CUDA_SHIM_ROOT", lab.path("")).env("CUDA_SHIM_DRIVER", lab.path("driver"));
        assert_eq!(lab.run(&mut run).code, Some(5));
    }
}
