//! The ABI, hardening and size of installed binaries.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use cushim_abi::Symbol;
use cushim_dev::build::LIBRARIES;
use cushim_dev::generated::{self, Mode};
use cushim_dev::root;
use goblin::elf::dynamic::{DF_BIND_NOW, DF_TEXTREL};
use goblin::elf::program_header::{PT_GNU_RELRO, PT_GNU_STACK, PT_LOAD};
use goblin::elf::{Elf, Sym, header};

use crate::guide::Script;

const MOST_BYTES: usize = 600_000;

const ABI_LIST: &str = "shim/exports.txt";

const ABI_PREAMBLE: &str = "\
# The sonames, and what each of them exports. No line may ever be removed.
# `cargo xtask conformance install::binaries` adds new ones.
";

#[test]
fn the_abi_hardening_and_size_hold() {
    check(super::moved_install(), "x86_64");
}

/// Checks the libraries and the command of an install.
pub(crate) fn check(prefix: &Path, arch: &str) {
    let (machine, landing_pad) = match arch {
        "x86_64" => (header::EM_X86_64, [0xf3, 0x0f, 0x1e, 0xfa]), // endbr64
        _ => (header::EM_AARCH64, [0x5f, 0x24, 0x03, 0xd5]),       // bti c
    };
    let command = fs::read(prefix.join("bin/cuda-shim")).unwrap();
    check_hardening(&Elf::parse(&command).unwrap(), machine);

    let mut abis = Vec::new();
    for library in LIBRARIES.iter() {
        let path = prefix.join("lib").join(&library.path);
        let bytes = fs::read(&path).unwrap();
        let elf = Elf::parse(&bytes).unwrap();
        check_hardening(&elf, machine);
        check_landing_pads(&elf, &bytes, landing_pad);
        check_footprint(&path, arch);
        let exports: BTreeSet<_> = exports(&elf).map(|(name, _)| name.to_owned()).collect();
        abis.push((format!("SONAME {}", elf.soname.unwrap()), exports));
    }
    let (sonames, exports): (Vec<_>, Vec<_>) = abis.into_iter().unzip();
    assert_eq!(exports[0], exports[1], "the two libraries export different names");
    check_abi(sonames.iter().chain(&exports[0]).map(String::as_str).collect());
}

fn check_abi(lines: BTreeSet<&str>) {
    let path = root().join(ABI_LIST);
    let committed = fs::read_to_string(&path).unwrap();
    let vanished: Vec<_> =
        committed.lines().filter(|it| !it.starts_with('#') && !lines.contains(it)).collect();
    assert!(vanished.is_empty(), "{ABI_LIST} promises what the libraries lack: {vanished:?}");

    let list = lines.iter().fold(ABI_PREAMBLE.to_owned(), |list, line| list + line + "\n");
    let was_complete = generated::sync(&path, list, Mode::Write).unwrap();
    assert!(was_complete, "the libraries have new exports, which are now in {ABI_LIST}; commit it");
}

fn check_hardening(elf: &Elf<'_>, machine: u16) {
    assert_eq!((elf.header.e_machine, elf.header.e_type), (machine, header::ET_DYN));
    let segments = |kind| elf.program_headers.iter().filter(move |it| it.p_type == kind);
    assert!(segments(PT_GNU_STACK).next().is_some_and(|stack| !stack.is_executable()));
    assert!(!segments(PT_LOAD).any(|it| it.is_write() && it.is_executable()));

    let dynamic = &elf.dynamic.as_ref().unwrap().info;
    assert!(!dynamic.textrel && dynamic.flags & DF_TEXTREL == 0, "text relocations");
    assert!(segments(PT_GNU_RELRO).count() == 1 && dynamic.flags & DF_BIND_NOW != 0, "no RELRO");
    assert!(elf.runpaths.is_empty() && elf.rpaths.is_empty());
}

/// Indirect branches land on each export, and on its lazy stub.
fn check_landing_pads(elf: &Elf<'_>, bytes: &[u8], landing_pad: [u8; 4]) {
    const LAZY_STUB_SIZE: usize = 16;
    let stubs = elf.syms.iter().find(|it| elf.strtab[it.st_name].contains("lazy_stubs")).unwrap();
    let stubs = (0..Symbol::COUNT).map(|index| stubs.st_value as usize + index * LAZY_STUB_SIZE);
    let trampolines = exports(elf).filter(|(name, _)| Symbol::named(name).is_some());
    let addresses: Vec<_> = trampolines.map(|(_, it)| it.st_value as usize).chain(stubs).collect();
    assert_eq!(addresses.len(), 2 * Symbol::COUNT);

    let code = elf.program_headers.iter().find(|it| it.is_executable()).unwrap();
    for address in addresses {
        let offset = address - code.vm_range().start + code.file_range().start;
        assert_eq!(bytes[offset..][..4], landing_pad, "at {address:#x}");
    }
}

fn check_footprint(library: &Path, arch: &str) {
    // glibc has had the `dl` functions in libc itself since 2.34.
    let has_libdl = newest_glibc(library) < (2, 34);
    for name in needed(library) {
        let is_libc = name == "libc.so.6" || (name == "libdl.so.2" && has_libdl);
        assert!(is_libc || name.starts_with("ld-linux"), "{library:?} needs {name}");
    }

    let directory = tempfile::tempdir().unwrap();
    let strip = format!(r#"{arch}-linux-gnu-strip -o stripped "$LIBRARY""#);
    Script::new(directory.path(), &strip).env("LIBRARY", library).run();
    let size = fs::read(directory.path().join("stripped")).unwrap().len();
    assert!(size < MOST_BYTES, "{library:?} has {size} bytes when stripped");
}

fn exports<'a>(elf: &'a Elf<'_>) -> impl Iterator<Item = (&'a str, Sym)> {
    let defined = elf.dynsyms.iter().filter(|it| it.st_shndx != 0 && it.st_name != 0);
    defined.map(|it| (&elf.dynstrtab[it.st_name], it))
}

pub(crate) fn needed(file: &Path) -> Vec<String> {
    let bytes = fs::read(file).unwrap();
    Elf::parse(&bytes).unwrap().libraries.iter().map(|&name| name.to_owned()).collect()
}

/// The newest of the symbol versions that the file needs of glibc.
pub(crate) fn newest_glibc(file: &Path) -> (u32, u32) {
    let bytes = fs::read(file).unwrap();
    let elf = Elf::parse(&bytes).unwrap();
    let mut versions = Vec::new();
    for library in elf.verneed.as_ref().unwrap() {
        for version in library.iter() {
            let Some(number) = elf.dynstrtab[version.vna_name].strip_prefix("GLIBC_") else {
                continue;
            };
            let mut parts = number.split('.').map(|it| it.parse().unwrap());
            versions.push((parts.next().unwrap(), parts.next().unwrap()));
        }
    }
    versions.into_iter().max().unwrap()
}
