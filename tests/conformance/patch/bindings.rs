//! The `cuda-bindings` recipe, on NVIDIA's wheels.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use cushim_dev::download::Wheel;
use cushim_dev::nvidia;
use cushim_tests::patching::{Ended, Lab};
use cushim_tests::{libdir, shim};
use walkdir::WalkDir;

use super::lab;

const IMPORT_EVERY_MODULE: &str = r#"
import importlib, pathlib
for path in sorted(pathlib.Path("site/cuda").rglob("*.so")):
    importlib.import_module(".".join([*path.parts[1:-1], path.name.split(".")[0]]))
"#;

/// Calls into each library. To compile anything, NVRTC loads its builtins.
const USE_THE_TOOLKIT: &str = r#"
from cuda.bindings import cufile, nvjitlink, nvrtc, nvvm, runtime
source = b'extern "C" __global__ void kernel(float *x) { x[threadIdx.x] = sinf(*x); }'
_, program = nvrtc.nvrtcCreateProgram(source, b"kernel.cu", 0, [], [])
assert nvrtc.nvrtcCompileProgram(program, 1, [b"-arch=sm_90"]) == (0,)
cubin = b" " * nvrtc.nvrtcGetCUBINSize(program)[1]
nvrtc.nvrtcGetCUBIN(program, cubin)
assert cubin.startswith(b"\x7fELF") and b".text.kernel" in cubin
from cuda.bindings import nvfatbin
print(nvrtc.nvrtcVersion()[1:], nvjitlink.version(), nvfatbin.version(), runtime.getLocalRuntimeVersion()[1])
assert nvvm.version() >= (2, 0) and cufile.get_version() > 1000
"#;

const USE_THE_DRIVER: &str = r#"
from cuda.bindings import driver, nvml
print(driver.cuDriverGetVersion()[1], nvml.system_get_cuda_driver_version())
"#;

/// conda-forge's driver comes without NVML, so this stands beside it.
const NVML_DOUBLE: &str = "int nvmlSystemGetCudaDriverVersion(int *it) { *it = 42; return 0; }";

const PRINT_MAPS: &str = r#"print(open("/proc/self/maps").read())"#;

const PINNED: [&str; 7] = [
    "libcudart.so",
    "libcufile.so",
    "libnvJitLink.so",
    "libnvfatbin.so",
    "libnvrtc-builtins.so",
    "libnvrtc.so",
    "libnvvm.so",
];

#[test]
fn release_12_9() {
    let toolkit = [
        "nvidia-cuda-nvcc-cu12==12.9.86",
        "nvidia-cuda-nvrtc-cu12==12.9.86",
        "nvidia-cuda-runtime-cu12==12.9.79",
        "nvidia-cufile-cu12==1.14.1.1",
        "nvidia-nvfatbin-cu12==12.9.82",
        "nvidia-nvjitlink-cu12==12.9.86",
    ];
    check("12.9.11", &toolkit, "(12, 9) (12, 9) (12, 9) 12090");
}

#[test]
fn release_13_2() {
    let toolkit = [
        "nvidia-cuda-nvrtc==13.2.86",
        "nvidia-cuda-runtime==13.2.86",
        "nvidia-cufile==1.17.1.22",
        "nvidia-nvfatbin==13.2.86",
        "nvidia-nvjitlink==13.2.86",
        "nvidia-nvvm==13.2.86",
    ];
    check("13.2.0", &toolkit, "(13, 2) (13, 2) (13, 2) 13020");
}

#[test]
fn release_13_5() {
    let toolkit = [
        "nvidia-cuda-nvrtc==13.5.79",
        "nvidia-cuda-runtime==13.5.76",
        "nvidia-cufile==1.20.1.14",
        "nvidia-nvfatbin==13.5.76",
        "nvidia-nvjitlink==13.5.79",
        "nvidia-nvvm==13.5.79",
    ];
    check("13.5.1", &toolkit, "(13, 5) (13, 5) (13, 5) 13050");
}

fn check(release: &str, toolkit: &[&str], versions: &str) {
    let lab = lab();
    for wheel in [&format!("cuda-bindings=={release}"), "cuda-pathfinder==1.10.2", "numpy==2.3.5"] {
        let contents = Wheel::new(wheel).unpacked().unwrap().join(".");
        lab.tool("cp", [Path::new("-r"), &contents, Path::new("site")]);
    }
    let unpatched = python(&lab, USE_THE_TOOLKIT, &[]);
    assert!(unpatched.stderr.contains("libnvrtc.so"), "this host has NVRTC: {unpatched:?}");

    let lib_dirs = lib_dirs(toolkit);
    let flags = lib_dirs.iter().flat_map(|directory| [Path::new("--lib-dir"), directory]);
    lab.patch(
        ["site", "--recipe", "cuda-bindings", "--strict"].map(Path::new).into_iter().chain(flags),
    );

    // With no driver, and with a decoy for each library where the loader looks first.
    lab.compile("empty", "", &["-shared"]);
    for library in PINNED {
        for version in ["", ".0", ".4", ".12", ".13", ".12.9", ".13.2", ".13.5"] {
            lab.copy("empty", format!("decoys/{library}{version}"));
        }
    }
    let decoys = lab.path("decoys");
    for environment in [&[][..], &[("LD_LIBRARY_PATH", &*decoys)]] {
        let script = [IMPORT_EVERY_MODULE, USE_THE_TOOLKIT, PRINT_MAPS].concat();
        let ended = python(&lab, &script, environment);
        assert_eq!(ended.stdout.lines().next(), Some(versions), "{}", ended.stderr);
        for library in PINNED {
            let files = mapped(&ended, library);
            let is_pinned = |file: &Path| lib_dirs.iter().any(|it| file.parent() == Some(it));
            assert!(matches!(files[..], [file] if is_pinned(file)), "{library}: {files:?}");
        }
        assert_eq!(mapped(&ended, "libcuda_shim.so"), [shim().canonicalize().unwrap()]);
    }

    lab.copy(nvidia::driver("595.45.04").unwrap().join("libcuda.so.1"), "driver/libcuda.so.1");
    lab.library("driver/libnvidia-ml.so.1", NVML_DOUBLE, &[]);
    let script = [USE_THE_DRIVER, PRINT_MAPS].concat();
    let ended = python(&lab, &script, &[("CUDA_SHIM_DRIVER", &lab.path("driver"))]);
    assert_eq!(ended.stdout.lines().next(), Some("13020 42"), "{}", ended.stderr);
    assert_eq!(mapped(&ended, "libcuda.so"), [Path::new("/LAB/driver/libcuda.so.1")]);
}

/// Each directory of the wheels that holds a library, and the shim's.
fn lib_dirs(wheels: &[&str]) -> BTreeSet<PathBuf> {
    let roots = wheels.iter().map(|wheel| Wheel::new(wheel).unpacked().unwrap());
    let files = roots.flat_map(WalkDir::new).map(|entry| entry.unwrap().into_path());
    let libraries = files.filter(|file| PINNED.iter().any(|name| is_named(file, name)));
    let directories = libraries.map(|file| file.parent().unwrap().canonicalize().unwrap());
    directories.chain([libdir().to_owned()]).collect()
}

/// Runs `script` with nothing but `site` and `environment`.
fn python(lab: &Lab, script: &str, environment: &[(&str, &Path)]) -> Ended {
    let interpreter = lab.tool("python3", ["-c", "import sys; print(sys.executable, end='')"]);
    let script = format!("import sys; sys.path.append('site')\n{script}");
    let mut python = Command::new(interpreter);
    lab.run(python.args(["-I", "-S", "-c", &script]).env_clear().envs(environment.iter().copied()))
}

/// The distinct files called `library` in the maps that a script printed.
fn mapped<'a>(ended: &'a Ended, library: &str) -> Vec<&'a Path> {
    let files = ended.stdout.lines().filter_map(|line| Some(Path::new(&line[line.find('/')?..])));
    let distinct: BTreeSet<_> = files.filter(|file| is_named(file, library)).collect();
    distinct.into_iter().collect()
}

fn is_named(file: &Path, library: &str) -> bool {
    file.file_name().is_some_and(|name| name.to_string_lossy().starts_with(library))
}
