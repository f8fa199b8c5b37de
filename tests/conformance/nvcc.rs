//! NVIDIA's compilers, for the tests of `check` and `gencode`.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use cushim_dev::download::{Wheel, cached, conda_packages};
use cushim_dev::{build, root};
use cushim_tests::Finish;
use cushim_tests::patching::Lab;
use walkdir::WalkDir;

pub(crate) static CLI: LazyLock<PathBuf> = LazyLock::new(|| build::cli(false).unwrap());

/// The rows of `symbols/compilers.toml`, by toolkit.
pub(crate) static ROWS: LazyLock<BTreeMap<String, BTreeMap<String, String>>> =
    LazyLock::new(|| {
        toml::from_str(&fs::read_to_string(root().join("symbols/compilers.toml")).unwrap()).unwrap()
    });

/// A scratch directory that holds `kernel.cu`, a program with one kernel.
pub(crate) fn lab() -> Lab {
    let lab = Lab::new(&*CLI);
    lab.write(
        "kernel.cu",
        "__global__ void add(float *x) { x[threadIdx.x] += 1; }
         int main() { add<<<1, 1>>>(0); return cudaDeviceSynchronize(); }",
    );
    lab
}

/// A program from the compiler wheel of `ctk`. Before 13.0 that holds only `ptxas`.
pub(crate) fn tool(ctk: &str, name: &str) -> PathBuf {
    from_wheel(&ROWS[ctk]["wheel"], name)
}

pub(crate) fn from_wheel(requirement: &str, name: &str) -> PathBuf {
    let files = WalkDir::new(Wheel::new(requirement).unpacked().unwrap()).into_iter().flatten();
    let mut paths = files.map(|entry| entry.into_path());
    paths.find(|path| path.ends_with(name)).unwrap_or_else(|| panic!("{requirement} has no {name}"))
}

/// An nvcc that has all it takes to build a program.
pub(crate) struct Nvcc {
    pub(crate) ctk: &'static str,
    pub(crate) prefix: PathBuf,
}

impl Nvcc {
    pub(crate) fn twelve() -> Nvcc {
        let packages = [
            "cuda-nvcc-tools=12.9.86",
            "cuda-nvcc-dev_linux-64=12.9.86",
            "cuda-nvvm-tools=12.9.86",
            "cuda-nvvm-dev_linux-64=12.9.86",
            "cuda-crt-tools=12.9.86",
            "cuda-crt-dev_linux-64=12.9.86",
            "cuda-cudart-dev_linux-64=12.9",
            "cuda-cudart-static_linux-64=12.9",
        ];
        Nvcc { ctk: "12.9", prefix: conda_packages(&packages).unwrap() }
    }

    pub(crate) fn thirteen() -> Nvcc {
        let merged = cached("nvcc-13.2.86", |directory| {
            for name in ["cuda-nvcc", "nvvm", "cuda-crt", "cuda-runtime"] {
                let wheel = Wheel::new(&format!("nvidia-{name}==13.2.86")).unpacked()?;
                let mut link = Command::new("cp");
                link.arg("-al").arg(wheel.join("nvidia/cu13/.")).arg(directory);
                link.succeed();
            }
            Ok(())
        });
        Nvcc { ctk: "13.2", prefix: merged.unwrap() }
    }

    /// Compiles `kernel.cu` to `output`, with `flags`, which are split at spaces.
    pub(crate) fn compile(&self, lab: &Lab, output: &str, flags: &str) {
        self.link(lab, output, &format!("kernel.cu {flags}"));
    }

    /// The same for any inputs.
    pub(crate) fn link(&self, lab: &Lab, output: &str, flags: &str) {
        let libraries = format!("-L{}", self.prefix.join("lib").display());
        let common = ["-Wno-deprecated-gpu-targets", &libraries, "-o", output];
        run(lab, &self.prefix.join("bin/nvcc"), common.into_iter().chain(flags.split_whitespace()));
    }
}

/// Runs a program that must succeed in silence, and gives its output.
#[track_caller]
pub(crate) fn run<'a>(
    lab: &Lab,
    program: &Path,
    args: impl IntoIterator<Item = &'a str>,
) -> String {
    lab.tool(program.to_str().unwrap(), args)
}
