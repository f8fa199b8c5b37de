//! Builds C programs and libraries, and keeps them for as long as their inputs stay the same.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use cushim_dev::{download, root, target_dir};
use cushim_version::ToolkitVersion;
use sha2::{Digest, Sha256};

use crate::{Finish, Finished};

/// One run of the C compiler. The source may include `cuda_shim.h`, `client.h`, and `cuda.h`,
/// which is generated from the newest table unless another is asked for. Errors panic.
#[derive(Clone, Debug, Default)]
pub struct Cc {
    source: String,
    include: Option<PathBuf>,
    arguments: Vec<OsString>,
}

impl Cc {
    pub fn source(source: impl Into<String>) -> Cc {
        Cc { source: source.into(), ..Cc::default() }
    }

    /// A file of the checkout, such as `tests/clients/control.c`.
    pub fn file(path: &str) -> Cc {
        Cc::source(format!("#line 1 {path:?}\n{}", read(&root().join(path))))
    }

    pub fn flag(mut self, flag: impl Into<OsString>) -> Cc {
        self.arguments.push(flag.into());
        self
    }

    /// Uses the `cuda.h` that is generated from this toolkit's table.
    pub fn toolkit(self, ctk: ToolkitVersion) -> Cc {
        self.headers(generated_header(ctk))
    }

    /// Uses the `cuda.h` in this directory.
    pub fn headers(self, directory: PathBuf) -> Cc {
        Cc { include: Some(directory), ..self }
    }

    /// Depends on a shared library, even if nothing of it is used, with a RUNPATH that finds it.
    pub fn link(self, library: impl AsRef<Path>) -> Cc {
        let library = library.as_ref();
        let directory = library.parent().expect("a library's path has a directory");
        self.flag(library).flag("-Xlinker").flag("-rpath").flag("-Xlinker").flag(directory)
    }

    /// Links a program. Its symbols are visible to the simulated driver.
    pub fn program(self) -> PathBuf {
        self.flag("-rdynamic").build("program")
    }

    /// Links a shared library, alone in its directory, with `soname` for its file name too.
    pub fn library(self, soname: &str) -> PathBuf {
        self.flag("-shared").flag(format!("-Wl,-soname,{soname}")).build(soname)
    }

    pub fn object(self) -> PathBuf {
        self.flag("-c").build("object.o")
    }

    fn build(self, name: &str) -> PathBuf {
        static NEWEST: LazyLock<PathBuf> = LazyLock::new(|| generated_header(cushim_abi::NEWEST));
        let compiler =
            crate::foreign_arch().map_or("cc".to_owned(), |arch| format!("{arch}-linux-gnu-gcc"));
        let (ours, clients) = (root().join("shim/include"), root().join("tests/clients"));

        let mut cc = Command::new(compiler);
        cc.args(["-std=gnu11", "-g", "-fPIC", "-pthread", "-Wall", "-Werror", "source.c"]);
        for directory in [self.include.as_ref().unwrap_or_else(|| &NEWEST), &ours, &clients] {
            cc.arg("-I").arg(directory);
        }
        cc.args(["-Wl,--no-as-needed,--enable-new-dtags", "-o", name]).args(&self.arguments);

        let mut key = Sha256::new_with_prefix(format!("{cc:?}{}", self.source));
        let headers = [&ours, &clients].into_iter().flat_map(|directory| headers_in(directory));
        for input in headers.chain(self.arguments.iter().map(PathBuf::from)) {
            let modified =
                fs::metadata(&input).ok().filter(|it| it.is_file()).map(|it| it.modified());
            key.update(input.as_os_str().as_bytes());
            key.update(format!("{modified:?}"));
        }

        let directory = cached(key, |directory| {
            fs::write(directory.join("source.c"), &self.source)?;
            let Finished { status, stderr, .. } = cc.current_dir(directory).finish();
            anyhow::ensure!(status.success(), "{stderr}");
            Ok(fs::remove_file(directory.join("source.c"))?)
        });
        directory.join(name)
    }
}

/// Any of these may be included, so each counts as an input.
fn headers_in(directory: &Path) -> BTreeSet<PathBuf> {
    let entries = fs::read_dir(directory).expect("a directory of the checkout");
    let paths = entries.map(|entry| entry.expect("a readable directory").path());
    paths.filter(|path| path.extension().is_some_and(|extension| extension == "h")).collect()
}

fn generated_header(ctk: ToolkitVersion) -> PathBuf {
    let table = cushim_tables::committed(ctk).expect("a committed toolkit");
    let header = cushim_tables::header::render(&table);
    cached(Sha256::new_with_prefix(&header), |it| Ok(fs::write(it.join("cuda.h"), &header)?))
}

fn cached(key: Sha256, fill: impl FnOnce(&Path) -> anyhow::Result<()>) -> PathBuf {
    let key = format!("{:.20x}", key.finalize());
    download::cached_in(&target_dir().join("c"), &key, fill)
        .unwrap_or_else(|error| panic!("cannot build C code: {error:#}"))
}

fn read(path: &Path) -> String {
    fs::read_to_string(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}
