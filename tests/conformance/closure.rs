//! The model of the loader, against `ld.so --list`.

use std::path::{Path, PathBuf};
use std::process::Command;

use cushim_inspect::{Loader, Places};
use cushim_tests::Finish;

use crate::nvcc::lab;

const LOADER: &str = "/lib64/ld-linux-x86-64.so.2";

/// Compares the files, in the order of loading, and gives their number.
#[track_caller]
fn check(program: &Path, library_path: &[PathBuf]) -> usize {
    let mut list = Command::new(LOADER);
    list.env_clear().env("LD_LIBRARY_PATH", std::env::join_paths(library_path).unwrap());
    let listing = list.arg("--list").arg(program).succeed();
    let paths =
        listing.lines().filter_map(|line| line.split_whitespace().find(|it| it.contains('/')));
    // The loader lists itself out of order.
    let real = |paths: Vec<PathBuf>| -> Vec<_> {
        let files = paths.into_iter().map(|path| path.canonicalize().unwrap());
        files.filter(|file| !file.ends_with("ld-linux-x86-64.so.2")).collect()
    };
    let theirs = real(paths.map(PathBuf::from).collect());

    let mut loader = Loader::new(Places { library_path: library_path.to_vec(), root: None });
    let closure = loader.closure_of(program).unwrap();
    assert_eq!(real(closure.files().skip(1).map(|(_, it)| it.path.clone()).collect()), theirs);
    theirs.len()
}

#[test]
fn a_real_program_with_many_libraries() {
    assert!(check("/usr/bin/ffmpeg".as_ref(), &[]) > 100);
}

#[test]
fn inherited_paths_tokens_and_precedence() {
    let lab = lab();
    let platform = lab.tool(LOADER, ["--list-diagnostics"]);
    let platform = platform.lines().find_map(|it| it.strip_prefix("dl_platform=")).unwrap();
    let platform = format!("by-platform/{}", platform.trim_matches('"'));
    for directory in ["inherited", "variable", "own", "by-lib/lib/x86_64-linux-gnu", &platform] {
        lab.library(&format!("{directory}/libleaf.so"), "int leaf;", &[]);
    }
    let link = "-Wl,--no-as-needed,-rpath-link,own";
    for own in [
        "-Wl,-O1",
        "-Wl,--enable-new-dtags,-rpath,$ORIGIN/../own",
        "-Wl,--disable-new-dtags,-rpath,$ORIGIN/../own",
        "-Wl,--enable-new-dtags,-rpath,$ORIGIN/../by-lib/$LIB",
        "-Wl,--disable-new-dtags,-rpath,${ORIGIN}/../by-platform/${PLATFORM}",
    ] {
        lab.library("inherited/libmiddle.so", "int middle;", &[link, "own/libleaf.so", own]);
        let inherited = "-Wl,--disable-new-dtags,-rpath,$ORIGIN/inherited";
        lab.compile("program", "int main(void) {}", &[link, "inherited/libmiddle.so", inherited]);
        for library_path in [&[][..], &[lab.path("variable")]] {
            assert_eq!(check(&lab.path("program"), library_path), 3, "{own}");
        }
    }
}
