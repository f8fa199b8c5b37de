//! Each way to link, with a real consumer, against an install that has been moved.

use std::path::{Path, PathBuf};

use cushim_dev::{nvidia, root};
use cushim_tests::Simulated;
use cushim_version::ToolkitVersion;

use super::{binaries, moved_install};
use crate::guide::{Script, commands, scratch};

/// Runs a section of the guide beside a copy of the examples. Returns that place, and the output.
fn follow(heading: &str, prepare: impl FnOnce(Script) -> Script) -> (PathBuf, String) {
    let directory = scratch(&format!("linking-{}", heading.replace(' ', "-")));
    Script::new(root(), r#"cp -r examples "$COPY""#).env("COPY", &directory).run();
    let script = Script::new(&directory, &commands("linking", heading))
        .env("PREFIX", moved_install())
        .env("CUDA_SHIM_DRIVER", Simulated::new("12.2").build());
    let output = prepare(script).run();
    (directory, output)
}

/// The example must reach the driver, and `user`, the file that calls it, must do so by the shim.
#[track_caller]
fn check((directory, output): (PathBuf, String), user: &str) {
    assert!(output.ends_with("driver 12.2: 1 device(s)\n"), "{output}");
    assert_eq!(cuda_libraries(&directory.join(user)), ["libcuda_shim.so.1"]);
}

fn cuda_libraries(file: &Path) -> Vec<String> {
    binaries::needed(file).into_iter().filter(|name| name.starts_with("libcuda")).collect()
}

#[test]
fn pkg_config() {
    check(follow("pkg-config", |it| it), "examples/devices/libdevices.so");
}

#[test]
fn cmake_package() {
    check(follow("CMake", |it| it), "build/libdevices.so");
}

#[test]
fn cmake_cuda_driver_target() {
    // As much of NVIDIA's toolkit as FindCUDAToolkit asks for, with the stub to tempt it.
    let toolkit = scratch("toolkit");
    let assemble = r#"
        mkdir -p bin lib64/stubs
        echo 'CUDA Version 13.2.86' > version.txt
        ln -s "$RUNTIME/include" include
        ln -s "$RUNTIME/lib/libcudart.so.13" lib64/libcudart.so
        ln -s "$STUB" lib64/stubs/libcuda.so
        echo "set(CUDAToolkit_ROOT \"$PWD\")" > toolchain.cmake
        cmake -S "$EXAMPLE" -B as-usual --toolchain "$PWD/toolchain.cmake"
        cmake --build as-usual --target devices"#;
    Script::new(&toolkit, assemble)
        .env("RUNTIME", nvidia::runtime(ToolkitVersion::new(13, 2)).unwrap())
        .env("STUB", nvidia::stub().unwrap())
        .env("EXAMPLE", root().join("examples/devices/toolkit"))
        .run();
    assert_eq!(cuda_libraries(&toolkit.join("as-usual/libdevices.so")), ["libcuda.so.1"]);

    let heading = "A CMake project that you cannot change";
    let with_toolkit = |it: Script| it.env("CMAKE_TOOLCHAIN_FILE", toolkit.join("toolchain.cmake"));
    check(follow(heading, with_toolkit), "build/libdevices.so");
}

#[test]
fn nvml_by_pkg_config_and_by_both_cmake_targets() {
    let script = r#"
        echo '#include <nvml.h>
              int main(void) { return nvmlInit() != NVML_ERROR_DRIVER_NOT_LOADED; }' > main.c
        cc main.c $(PKG_CONFIG_PATH=$PREFIX/lib/pkgconfig pkg-config --cflags --libs nvml-shim cuda-shim-headers) \
            -Wl,-rpath,"$PREFIX/lib" -o plain
        mkdir -p toolkit/bin toolkit/lib64
        echo 'CUDA Version 13.2.86' > toolkit/version.txt
        ln -s "$RUNTIME/include" toolkit/include
        ln -s "$RUNTIME/lib/libcudart.so.13" toolkit/lib64/libcudart.so
        echo 'cmake_minimum_required(VERSION 3.19)
              project(p C)
              find_package(CudaShim REQUIRED)
              find_package(CUDAToolkit REQUIRED)
              add_executable(ours main.c)
              target_link_libraries(ours CudaShim::nvml CudaShim::headers)
              add_executable(theirs main.c)
              target_link_libraries(theirs CUDA::nvml CudaShim::headers)' > CMakeLists.txt
        cmake . -DCMAKE_PREFIX_PATH="$PREFIX" -DCUDAToolkit_ROOT="$PWD/toolkit" \
            -DCUDA_nvml_LIBRARY="$PREFIX/lib/libnvml_shim.so"
        cmake --build .
        for program in plain ours theirs; do ./$program; done"#;
    let directory = scratch("linking-nvml");
    Script::new(&directory, script)
        .env("PREFIX", moved_install())
        .env("RUNTIME", nvidia::runtime(ToolkitVersion::new(13, 2)).unwrap())
        .env("CUDA_SHIM_DRIVER", "/nonexistent")
        .run();
    for program in ["plain", "ours", "theirs"] {
        assert_eq!(binaries::needed(&directory.join(program))[0], "libnvml_shim.so.1", "{program}");
    }
}

#[test]
fn a_generated_header() {
    check(follow("Building with no toolkit", |it| it), "devices");
}

#[test]
fn the_control_api() {
    let (_, output) = follow("The control API", |it| it);
    let driver = Simulated::new("12.2").build();
    insta::assert_snapshot!(output.replace(driver.to_str().unwrap(), "DRIVER"), @r"
    driver 12020 at DRIVER
    cuCtxCreate_v4: adapted
    cuMemcpyAsync at 12.0: success
    ");
}

#[test]
fn the_cmake_package_serves_its_own_and_older_versions() {
    let version = env!("CARGO_PKG_VERSION");
    let script = r#"
        printf 'cmake_minimum_required(VERSION 3.19)\nproject(p NONE)\n' > CMakeLists.txt
        echo "find_package(CudaShim $REQUEST QUIET)" >> CMakeLists.txt
        echo 'message(STATUS "found: ${CudaShim_FOUND}")' >> CMakeLists.txt
        cmake -S . -B build -DCMAKE_PREFIX_PATH="$PREFIX""#;
    for (request, found) in [
        ("0.0.1", 1),
        (&format!("{version} EXACT"), 1),
        (&format!("0...{version}"), 1),
        (&format!("0...<{version}"), 0),
        ("0.0.1 EXACT", 0),
        ("999", 0),
    ] {
        let cmake = Script::new(&scratch("cmake-versions"), script).env("REQUEST", request);
        let output = cmake.env("PREFIX", moved_install()).run();
        assert!(output.contains(&format!("found: {found}")), "{request}: {output}");
    }
}
