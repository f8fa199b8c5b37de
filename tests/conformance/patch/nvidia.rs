//! NVIDIA's own libraries, patched and then loaded.

use std::process::Command;

use cushim_dev::download::Wheel;
use cushim_dev::nvidia;
use cushim_tests::patching::{Form, Lab, long_name};
use cushim_tests::shim;

use super::{STRIPPERS, aarch64_lab, lab};

const DRIVER: &str = "595.45.04";

/// Prints the status and the result of `FUNCTION`.
const CLIENT: &str = r#"
#include <stdio.h>
int FUNCTION(int *);
int main(void) {
    int version = 0, status = FUNCTION(&version);
    return printf("%d %d", status, version) < 0;
}"#;

/// Grows `lib/<library>` twice. After each edit, and each strip of it, a client gets `expected`.
fn check(lab: &Lab, library: &str, function: &str, strippers: &[&str], expected: &str) {
    let installed = format!("lib/{library}");
    lab.copy(library, &installed);
    lab.compile(
        "client",
        CLIENT,
        &[&format!("-DFUNCTION={function}"), &installed, "-Wl,-rpath,$ORIGIN/lib"],
    );
    let original = lab.readelf(library);
    for length in [100, 300] {
        let runpath = long_name("/absent", length) + ":$ORIGIN";
        lab.patch([library, "--set-runpath", &runpath, "--add-needed", "libm.so.6"]);
        lab.readelf(library).assert_same_program(&original);
        lab.copy(library, &installed);
        assert_eq!(lab.load("client", Form::Pie).stdout, expected);
        for stripper in strippers {
            lab.tool(stripper, [library, "-o", &installed]);
            assert_eq!(lab.load("client", Form::Pie).stdout, expected, "{stripper}");
        }
    }
}

#[test]
fn cudart_with_segments_aligned_to_two_mebibytes() {
    let lab = lab();
    let library = "libcudart.so.11.0";
    lab.copy(nvidia::runtime("11.8".parse().unwrap()).unwrap().join("lib").join(library), library);
    assert!(lab.readelf(library).loads.iter().all(|load| load.alignment == 2 << 20));
    // Only its new search path leads it to the driver.
    lab.copy(nvidia::driver(DRIVER).unwrap().join("libcuda.so.1"), "lib/libcuda.so.1");
    check(&lab, library, "cudaDriverGetVersion", STRIPPERS, "0 13020");
}

#[test]
fn cudart_for_aarch64() {
    let lab = aarch64_lab();
    let wheel = Wheel { arch: "aarch64", ..Wheel::new("nvidia-cuda-runtime-cu12==12.9.79") };
    let library = "libcudart.so.12";
    lab.copy(wheel.unpacked().unwrap().join("nvidia/cuda_runtime/lib").join(library), library);
    check(
        &lab,
        library,
        "cudaRuntimeGetVersion",
        &["aarch64-linux-gnu-strip", "llvm-strip"],
        "0 12090",
    );
}

/// llvm-strip breaks this library even as NVIDIA ships it.
#[test]
fn the_driver() {
    let lab = lab();
    lab.copy(nvidia::driver(DRIVER).unwrap().join("libcuda.so.1"), "libcuda.so.1");
    check(&lab, "libcuda.so.1", "cuDriverGetVersion", &["strip"], "0 13020");
}

#[test]
fn use_shim_takes_clients_from_the_stub_to_the_driver() {
    let lab = lab();
    let runtime = nvidia::runtime("13.2".parse().unwrap()).unwrap().join("lib");
    lab.copy(nvidia::stub().unwrap(), "cuda/stubs/libcuda.so.1");
    lab.copy(runtime.join("libcudart.so.13"), "cuda/libcudart.so.13");
    lab.copy(runtime.join("libcudart_static.a"), "cuda/libcudart_static.a");
    let clients = [
        ("cuDriverGetVersion", "cuda/stubs/libcuda.so.1"),
        ("cudaDriverGetVersion", "cuda/libcudart.so.13"),
        ("cudaDriverGetVersion", "cuda/libcudart_static.a"),
    ];
    let driver = nvidia::driver(DRIVER).unwrap();
    let run = || {
        let mut client = Command::new(lab.path("client"));
        lab.run(client.env_clear().env("CUDA_SHIM_DRIVER", &driver)).stdout
    };
    for (function, library) in clients {
        let rpath = "-Wl,-rpath,$ORIGIN/cuda/stubs:$ORIGIN/cuda";
        let define = format!("-DFUNCTION={function}");
        lab.compile("client", CLIENT, &[&define, library, rpath, "-s", "-l:libstdc++.so.6"]);
        assert_ne!(run(), "0 13020", "{library}");
        lab.patch([
            "client",
            "--use-shim",
            "--lib-dir",
            shim().parent().unwrap().to_str().unwrap(),
        ]);
        assert_eq!(run(), "0 13020", "{library}");
        assert!(!lab.holds("client", "cuda/stubs"));
    }
}
