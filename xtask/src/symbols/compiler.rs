//! Runs the C compiler over a toolkit's headers.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use cushim_tables::{Api, FunctionMacro};
use xshell::{Cmd, Shell, TempDir, cmd};

use super::headers::Headers;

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
    /// What a program gets that sets no switch.
    Plain,
    PerThread,
    /// Declares every variant under its own name.
    Internal,
}

pub(super) struct Compiler {
    api: Api,
    sh: Shell,
    _scratch: TempDir,
}

/// A macro of the toolkit.
#[derive(Debug)]
pub(super) struct Macro {
    pub(super) header: String,
    pub(super) expansion: String,
}

impl Compiler {
    pub(super) fn new(headers: &Headers) -> Result<Compiler> {
        let sh = Shell::new()?;
        let scratch = sh.create_temp_dir()?;
        sh.change_dir(scratch.path());
        for (name, text) in FOREIGN {
            sh.write_file(format!("foreign/{name}"), format!("#pragma once\n{text}\n"))?;
        }
        // Line markers then name the same short path, whatever characters the real one has.
        let link = scratch.path().join(TOOLKIT.trim_end_matches('/'));
        std::os::unix::fs::symlink(&headers.directory, link)?;
        Ok(Compiler { api: headers.api, sh, _scratch: scratch })
    }

    /// `source` after preprocessing, with line markers.
    pub(super) fn preprocess(&self, source: &str, view: View) -> Result<String> {
        read(self.cc(source, view).arg("-E"))
    }

    /// The object-like macros that the toolkit's headers leave defined, fully expanded.
    pub(super) fn macros(&self, source: &str, view: View) -> Result<BTreeMap<String, Macro>> {
        let mut macros = self.definitions(source, view)?;
        macros.retain(|_, definition| !definition.expansion.starts_with('('));
        // cuda.h's empty ones are calling conventions, which the generated header has by itself.
        if self.api == Api::Cuda {
            macros.retain(|_, definition| !definition.expansion.trim().is_empty());
        }

        let uses: String = macros.keys().map(|name| format!("@ {name}\n")).collect();
        let expanded = read(self.cc(&format!("{source}{uses}"), view).args(["-E", "-P"]))?;
        let expansions = expanded.lines().filter_map(|line| line.strip_prefix('@'));
        for (definition, expansion) in macros.values_mut().zip(expansions) {
            definition.expansion = single_spaced(expansion);
        }
        Ok(macros)
    }

    /// The macros with parameters that the toolkit's headers leave defined.
    pub(super) fn function_macros(&self, source: &str) -> Result<Vec<FunctionMacro>> {
        let mut macros = Vec::new();
        for (name, Macro { expansion, .. }) in self.definitions(source, View::Plain)? {
            let parts = expansion.strip_prefix('(').and_then(|rest| rest.split_once(')'));
            if let Some((params, body)) = parts {
                let params = params.split_terminator(',').map(|param| param.trim().to_owned());
                let expands_to = single_spaced(body);
                macros.push(FunctionMacro { name, params: params.collect(), expands_to });
            }
        }
        Ok(macros)
    }

    /// Each public macro, with all that follows its name in its `#define`.
    fn definitions(&self, source: &str, view: View) -> Result<BTreeMap<String, Macro>> {
        let text = read(self.cc(source, view).args(["-E", "-dD"]))?;
        let mut macros = BTreeMap::new();
        let mut header = None;
        for line in text.lines() {
            if line.starts_with("# ") {
                header = line.split('"').nth(1).and_then(toolkit_header);
            } else if let Some(name) = line.strip_prefix("#undef ") {
                macros.remove(name.trim());
            } else if let (Some(rest), Some(header)) = (line.strip_prefix("#define "), header) {
                let (name, rest) = rest.split_at(rest.find([' ', '(']).unwrap_or(rest.len()));
                let definition = Macro { header: header.to_owned(), expansion: rest.to_owned() };
                macros.insert(name.to_owned(), definition);
            }
        }
        macros.retain(|name, _| !name.starts_with('_'));
        Ok(macros)
    }

    /// What the program `source` prints.
    pub(super) fn run(&self, source: &str, view: View) -> Result<String> {
        read(self.cc(source, view).args(["-o", "probe"]))?;
        read(self.sh.cmd(self.sh.current_dir().join("probe")))
    }

    fn cc(&self, source: &str, view: View) -> Cmd<'_> {
        let defines: &[&str] = match (self.api, view) {
            (Api::Cuda, View::PerThread) => &["-DCUDA_API_PER_THREAD_DEFAULT_STREAM"],
            // The second keeps out enumerators that only NVIDIA's builds see.
            (Api::Cuda, View::Internal) => {
                &["-D__CUDA_API_VERSION_INTERNAL", "-D__CUDA_API_VERSION_INTERNAL_ODR"]
            }
            (Api::Nvml, View::Internal) => &["-DNVML_NO_UNVERSIONED_FUNC_DEFS"],
            (_, View::Plain) | (Api::Nvml, View::PerThread) => &[],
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

fn single_spaced(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn read(command: Cmd<'_>) -> Result<String> {
    let output = command.quiet().ignore_status().output().context("a C compiler is needed")?;
    if !output.status.success() {
        let complaint = String::from_utf8_lossy(&output.stderr).replace(TOOLKIT, "");
        bail!("the headers do not compile:\n{}", complaint.trim_end());
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
