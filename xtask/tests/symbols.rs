//! `cargo xtask symbols` on a made-up toolkit. The conformance ring has the real ones.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use cushim_dev::download::Wheel;
use cushim_tests::{Finish, Finished};
use tempfile::TempDir;

const HEADERS: [(&str, &str); 2] = [
    ("cuda.h", include_str!("toolkit/cuda.h")),
    ("cudaTypedefs.h", include_str!("toolkit/cudaTypedefs.h")),
];

struct Toolkit(TempDir);

impl Toolkit {
    /// The made-up toolkit, with each `from` in its headers replaced by `to`.
    fn new(from: &str, to: &str) -> Toolkit {
        let toolkit = Toolkit(TempDir::with_prefix("a \"toolkit\" ").unwrap());
        fs::create_dir_all(toolkit.path("targets/x86_64-linux/include")).unwrap();
        for (name, text) in HEADERS {
            let path = toolkit.path("targets/x86_64-linux/include").join(name);
            fs::write(path, text.replace(from, to)).unwrap();
        }
        toolkit
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn run(&self, from: &Path, flags: &[&str]) -> Finished {
        let mut xtask = Command::new(env!("CARGO_BIN_EXE_xtask"));
        xtask.arg("symbols").arg("--from").arg(from).arg("--out").arg(self.path("out.json"));
        xtask.args(flags).finish()
    }

    fn table(&self, from: &str) -> String {
        let run = self.run(&self.path(from), &["--ctk", "14.1"]);
        assert!(run.status.success(), "{run:?}");
        fs::read_to_string(self.path("out.json")).unwrap()
    }
}

#[test]
fn a_toolkit_from_the_future_needs_no_code() {
    insta::assert_snapshot!(Toolkit::new("", "").table(""));
}

#[test]
fn every_kind_of_source_gives_the_same_table() {
    let toolkit = Toolkit::new("\n", "\r\n");
    let mut wheel = zip::ZipWriter::new(File::create(toolkit.path("a.whl")).unwrap());
    for (name, text) in HEADERS {
        wheel
            .start_file(format!("nvidia/include/{name}"), zip::write::SimpleFileOptions::default())
            .unwrap();
        wheel.write_all(text.as_bytes()).unwrap();
    }
    wheel.finish().unwrap();
    Command::new("tar")
        .args(["-czf", "a.tar.gz", "targets"])
        .current_dir(toolkit.path(""))
        .succeed();

    let expected = Toolkit::new("", "").table("");
    for source in ["", "targets/x86_64-linux/include", "a.whl", "a.tar.gz"] {
        assert_eq!(toolkit.table(source), expected, "{source}");
    }
}

#[test]
fn check_compares_and_writes_nothing() {
    let toolkit = Toolkit::new("", "");
    let check = || toolkit.run(&toolkit.path(""), &["--check"]).status.code();
    assert_eq!(check(), Some(1));
    assert!(!toolkit.path("out.json").exists());
    toolkit.table("");
    assert_eq!(check(), Some(0));
    fs::write(toolkit.path("out.json"), "{}").unwrap();
    assert_eq!(check(), Some(1));
}

#[test]
fn bad_headers_are_refused_and_the_old_table_stays() {
    let cases = [
        ("14010", "14020", "that of toolkit 14.2, but --ctk says 14.1"),
        ("#define CUDA_VERSION 14010", "", "linux/cuda.h"),
        (
            "cuLand(void);",
            "cuLand(void) oops;",
            "cuda.h:39: cannot parse this declaration: CUresult cuLand",
        ),
        ("#include <stdint.h>", "#include <missing.h>", "missing.h: No such file"),
        ("CUresult cuLand", "float cuLand", "cuLand does not return CUresult"),
        ("cuLand(void)", "cuLand(int, ...)", "cuLand: its parameters are not a fixed list"),
        ("v9000)(float speed)", "v9000)(void)", "cuFly has 1 parameters, but its typedef"),
        ("CUresult cuFly_v2(CUplan plan, CUpilot);", "", "is left for PFN_cuFly_v14000"),
    ];
    for (from, to, complaint) in cases {
        let toolkit = Toolkit::new(from, to);
        fs::write(toolkit.path("out.json"), "old").unwrap();
        let run = toolkit.run(&toolkit.path(""), &["--ctk", "14.1"]);
        assert!(run.status.code() == Some(2) && run.stderr.contains(complaint), "{run:?}");
        assert_eq!(fs::read_to_string(toolkit.path("out.json")).unwrap(), "old");
    }
}

#[test]
fn bad_sources_are_refused() {
    let toolkit = Toolkit::new("14010", "11020");
    fs::create_dir(toolkit.path("empty")).unwrap();
    fs::write(toolkit.path("text"), "no archive").unwrap();
    let cases = [
        ("", "toolkit 11.2 is older than 11.3"),
        ("empty", "it holds no cuda.h"),
        ("text", "not a directory, a wheel or a tar archive"),
        ("missing", "No such file"),
    ];
    for (source, complaint) in cases {
        let run = toolkit.run(&toolkit.path(source), &[]);
        assert!(run.status.code() == Some(2) && run.stderr.contains(complaint), "{run:?}");
        assert!(!toolkit.path("out.json").exists());
    }
}

#[test]
fn a_cached_wheel_with_the_wrong_checksum_is_refused() {
    let cache = TempDir::new().unwrap();
    let pin = cushim_dev::nvidia::pin("13.2".parse().unwrap()).unwrap();
    let Wheel { requirement, arch, .. } = pin.wheel();
    let entry =
        cache.path().join(format!("cuda-shim/wheels/{}-{arch}", requirement.replace("==", "-")));
    fs::create_dir_all(&entry).unwrap();
    fs::write(entry.join("a.whl"), "tampered with").unwrap();
    fs::write(format!("{}.complete", entry.display()), "").unwrap();

    let mut xtask = Command::new(env!("CARGO_BIN_EXE_xtask"));
    let run = xtask
        .args(["symbols", "--ctk", "13.2", "--check"])
        .env("XDG_CACHE_HOME", cache.path())
        .finish();
    assert!(run.status.code() == Some(2) && run.stderr.contains("wrong checksum"), "{run:?}");
}
