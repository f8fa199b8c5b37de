//! Runs the C compiler over a toolkit's headers.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail};
use xshell::{Cmd, Shell, TempDir, cmd};

/// What the headers need of other projects. With these a build machine needs no GL, EGL or VDPAU,
/// and its own headers cannot change a table. `cudaProfiler.h` is not in the runtime wheels.
const FOREIGN: &[(&str, &str)] = &[
    ("stdlib.h", "typedef __SIZE_TYPE__ size_t;"),
    (
        "stdint.h",
        "typedef __INT8_TYPE__ int8_t; typedef __UINT8_TYPE__ uint8_t;
         typedef __INT16_TYPE__ int16_t; typedef __UINT16_TYPE__ uint16_t;
         typedef __INT32_TYPE__ int32_t; typedef __UINT32_TYPE__ uint32_t;
         typedef __INT64_TYPE__ int64_t; typedef __UINT64_TYPE__ uint64_t;
         typedef __INTPTR_TYPE__ intptr_t; typedef __UINTPTR_TYPE__ uintptr_t;",
    ),
    ("GL/gl.h", "typedef unsigned int GLuint, GLenum;"),
    ("EGL/egl.h", "typedef int EGLint;"),
    ("EGL/eglext.h", "typedef void *EGLImageKHR, *EGLStreamKHR, *EGLSyncKHR;"),
    (
        "vdpau/vdpau.h",
        "typedef unsigned int VdpDevice, VdpVideoSurface, VdpOutputSurface;
         typedef int VdpGetProcAddress(VdpDevice, unsigned int, void **);",
    ),
    ("cudaProfiler.h", "typedef int CUoutput_mode;"),
];

/// Stands in for the toolkit's directory in the preprocessor's output.
const TOOLKIT: &str = "toolkit/";

/// The ways in which the headers can be compiled.
#[derive(Clone, Copy, Debug)]
pub(super) enum View {
    Legacy,
    PerThread,
    /// Declares every variant under its own name.
    Internal,
}

pub(super) struct Compiler {
    sh: Shell,
    _scratch: TempDir,
}

/// An object-like macro of the toolkit.
#[derive(Debug)]
pub(super) struct Macro {
    pub(super) header: String,
    pub(super) expansion: String,
}

impl Compiler {
    pub(super) fn new(headers: &Path) -> Result<Compiler> {
        let sh = Shell::new()?;
        let scratch = sh.create_temp_dir()?;
        sh.change_dir(scratch.path());
        for (name, text) in FOREIGN {
            sh.write_file(format!("foreign/{name}"), format!("#pragma once\n{text}\n"))?;
        }
        // Line markers then name the same short path, whatever characters the real one has.
        std::os::unix::fs::symlink(headers, scratch.path().join(TOOLKIT.trim_end_matches('/')))?;
        Ok(Compiler { sh, _scratch: scratch })
    }

    /// `source` after preprocessing, with line markers.
    pub(super) fn preprocess(&self, source: &str, view: View) -> Result<String> {
        read(self.cc(source, view).arg("-E"))
    }

    /// The macros that the toolkit's headers leave defined after `source`, fully expanded.
    pub(super) fn macros(&self, source: &str, view: View) -> Result<BTreeMap<String, Macro>> {
        let definitions = read(self.cc(source, view).args(["-E", "-dD"]))?;
        let mut headers = BTreeMap::new();
        let mut header = None;
        for line in definitions.lines() {
            match line.split_whitespace().collect::<Vec<_>>()[..] {
                ["#", _, file, ..] => header = toolkit_header(file.trim_matches('"')),
                ["#define", name, _, ..] if !name.contains('(') && !name.starts_with('_') => {
                    headers.extend(header.map(|header| (name, header)));
                }
                ["#undef", name] => drop(headers.remove(name)),
                _ => {}
            }
        }

        let uses: String = headers.keys().map(|name| format!("@ {name}\n")).collect();
        let expanded = read(self.cc(&format!("{source}{uses}"), view).args(["-E", "-P"]))?;
        let expansions = expanded.lines().filter_map(|line| line.strip_prefix('@'));
        let macros = headers.into_iter().zip(expansions).map(|((name, header), expansion)| {
            let expansion = expansion.split_whitespace().collect::<Vec<_>>().join(" ");
            (name.to_owned(), Macro { header: header.to_owned(), expansion })
        });
        Ok(macros.collect())
    }

    /// What the program `source` prints.
    pub(super) fn run(&self, source: &str, view: View) -> Result<String> {
        read(self.cc(source, view).args(["-o", "probe"]))?;
        read(self.sh.cmd(self.sh.current_dir().join("probe")))
    }

    fn cc(&self, source: &str, view: View) -> Cmd<'_> {
        let defines: &[&str] = match view {
            View::Legacy => &[],
            View::PerThread => &["-DCUDA_API_PER_THREAD_DEFAULT_STREAM"],
            // The second keeps out enumerators that only NVIDIA's builds see.
            View::Internal => {
                &["-D__CUDA_API_VERSION_INTERNAL", "-D__CUDA_API_VERSION_INTERNAL_ODR"]
            }
        };
        // lang-c knows only the attribute form of an alignment in a struct.
        let alignas = "-D_Alignas(bytes)=__attribute__((aligned(bytes)))";
        cmd!(self.sh, "cc -std=gnu11 -w -Iforeign -I{TOOLKIT} {alignas} {defines...} -x c -")
            .stdin(source)
    }
}

/// The header's name, if the file of a line marker belongs to the toolkit.
pub(super) fn toolkit_header(file: &str) -> Option<&str> {
    file.strip_prefix(TOOLKIT)
}

fn read(command: Cmd<'_>) -> Result<String> {
    let output = command.quiet().ignore_status().output().context("a C compiler is needed")?;
    if !output.status.success() {
        let complaint = String::from_utf8_lossy(&output.stderr).replace(TOOLKIT, "");
        bail!("the headers do not compile:\n{}", complaint.trim_end());
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
