//! The tables against NVIDIA's headers, and against what its real libraries answer.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use cushim_abi::Symbol;
use cushim_dev::{build, nvidia};
use cushim_tables::{Api, committed, toolkits};
use cushim_tests::{Cc, Finish, command, shim};
use goblin::elf::Elf;

#[test]
fn the_committed_tables_are_what_the_headers_give() {
    for api in Api::ALL {
        let pinned = nvidia::pins_in(api.directory()).unwrap().into_keys();
        assert!(pinned.eq(api.toolkits()), "a table or a pin of {api} is missing");
    }
    let sh = xshell::Shell::new().unwrap();
    let xtask = build::cargo(&sh, "run").args(["--quiet", "--package", "xtask", "--"]);
    let mut check = Command::from(xtask.args(["symbols", "--all", "--check"]));
    check.finish_without_time_limit().stdout_of_success();
}

pub(crate) fn oracle_program() -> std::path::PathBuf {
    let mut entries = BTreeSet::new();
    for entry in toolkits().flat_map(|ctk| committed(ctk).unwrap().entry_points) {
        let flags = if entry.stream == cushim_tables::Stream::Legacy { 1 } else { 2 };
        let introduced = Symbol::named(&entry.symbol).unwrap().introduced();
        let (symbol, base, since) = (entry.symbol, entry.base, entry.since.0);
        entries.insert(format!("{{{symbol:?}, {base:?}, {since}, {flags}, {}}},", introduced.0));
    }
    let entries: String = entries.into_iter().collect();
    let source = format!("#define ENTRIES {entries}\n{}", include_str!("../clients/oracle.c"));
    Cc::source(source).flag("-O1").link(shim()).program()
}

/// Runs one of the checks of `oracle.c` on each real driver, and gives what it printed.
fn oracle(check: &str) -> Vec<String> {
    let program = oracle_program();
    let run = |(release, _)| {
        let mut command = command(&program);
        command.arg(check).env("CUDA_SHIM_DRIVER", nvidia::driver(release).unwrap());
        if check == "supplied" {
            command.env("CUDA_SHIM_MAX_DRIVER", "11.2");
        }
        command.succeed()
    };
    nvidia::DRIVERS.map(run).into()
}

#[test]
fn every_entry_is_what_the_real_drivers_select() {
    // These have a typedef but no export.
    assert_eq!(oracle("entries"), ["absent: cuEventCreateFromEGLSync\n"; 3]);
}

#[test]
fn up_to_its_version_the_driver_answers() {
    assert_eq!(oracle("passed_on"), [""; 3]);
}

#[test]
fn what_the_library_supplies_is_what_the_driver_would_say() {
    assert_eq!(oracle("supplied"), [""; 3]);
}

#[test]
fn above_its_version_the_tables_answer() {
    assert_eq!(oracle("above"), [""; 3]);
}

#[test]
fn every_export_of_the_real_drivers_is_known_and_dated_right() {
    for (release, version) in nvidia::DRIVERS {
        let bytes = fs::read(nvidia::driver(release).unwrap().join("libcuda.so.1")).unwrap();
        let elf = Elf::parse(&bytes).unwrap();
        let defined = elf.dynsyms.iter().filter(|it| it.st_shndx != 0);
        let names = defined.map(|it| &elf.dynstrtab[it.st_name]);
        let exports: BTreeSet<_> =
            names.filter(|it| it.starts_with("cu") && !it.starts_with("cudbg")).collect();

        let expected = Symbol::all().filter(|it| it.introduced() <= version).map(Symbol::name);
        let expected: BTreeSet<_> = expected.collect();
        let differences: Vec<_> = exports.symmetric_difference(&expected).collect();
        assert_eq!(differences, [&"cuEventCreateFromEGLSync"], "driver {release}");
    }
}
