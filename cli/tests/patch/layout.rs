//! Edits that need more room than the file has.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};

use cushim_tests::patching::{FIRST_HOME, FORMS, Form, Lab, check_growth, sequences};
use insta::assert_snapshot;

use crate::{lab, patch_under, shown};

/// `ulimit -d` caps the heap and every private mapping.
const IN_24_MB: &str = "ulimit -d 24000";

#[test]
fn strip_keeps_a_file_that_grew_twice() {
    let lab = lab();
    FORMS.into_iter().for_each(|form| check_growth(&lab, form, &[], &["strip"]));
}

#[test]
fn segments_aligned_to_two_mebibytes() {
    let lab = lab();
    for form in FORMS {
        check_growth(&lab, form, &["-Wl,-z,max-page-size=0x200000,-z,noseparate-code"], &["strip"]);
        assert!(lab.readelf("subject").loads.iter().all(|load| load.alignment == 2 << 20));
    }
}

#[test]
fn random_sequences_of_edits() {
    sequences::check(&lab(), 0..12, &[], &["strip"]);
}

#[test]
fn the_dynamic_section_moves_only_when_it_is_full() {
    let lab = lab();
    // One entry of room comes from dropping `DT_RELACOUNT`, which is only a hint.
    for (spare, added, moves) in [(5, 1, false), (1, 0, false), (1, 1, true)] {
        lab.subject("subject", Form::Pie, &[&format!("-Wl,--spare-dynamic-tags={spare}")]);
        let before = lab.readelf("subject").sections[".dynamic"];
        let home = lab.absolute(FIRST_HOME);
        let edits = ["subject", "--add-runpath", &home, "--add-needed", "libm.so.6"];
        let report = lab.patch(&edits[..3 + 2 * added]);
        let after = lab.readelf("subject");
        assert_eq!(after.sections[".dynamic"] != before, moves);
        assert_eq!(report.contains("_DYNAMIC"), moves);
        assert_eq!(after.loads.last().unwrap().flags, if moves { "RW" } else { "R" });
        lab.assert_runs("subject", Form::Pie, FIRST_HOME);
    }
}

#[test]
fn a_file_without_section_headers() {
    let lab = lab();
    for form in FORMS {
        for options in ["gnu", "gnu,--build-id=none", "sysv,--build-id=none"] {
            lab.subject("subject", form, &[&format!("-Wl,-rpath,/x/lib,--hash-style={options}")]);
            overwrite(&lab, "subject", E_SHOFF, &[0; 8]);
            overwrite(&lab, "subject", E_SHNUM, &[0; 4]);
            lab.patch(["subject", "--set-runpath", "/a/longer/directory"]);
            lab.patch(["subject", "--add-runpath", &lab.absolute(FIRST_HOME)]);
            lab.assert_runs("subject", form, FIRST_HOME);
            assert!(!lab.holds("subject", "/x/"));
        }
    }
}

#[test]
fn a_patched_library_can_be_linked_against() {
    let lab = lab();
    lab.dependency(&format!("{FIRST_HOME}/libdep.so"));
    lab.patch([FIRST_HOME, "--add-runpath", "/a/directory", "--add-needed", "libm.so.6"]);
    lab.subject("subject", Form::Pie, &["-Wl,-rpath,$ORIGIN/first/lib"]);
    lab.assert_runs("subject", Form::Pie, FIRST_HOME);
}

#[test]
fn growing_again_reuses_the_added_segment() {
    let lab = lab();
    lab.subject("subject", Form::Shared, &[]);
    lab.patch(["subject", "--set-runpath", "/a"]);
    let size = lab.read("subject").len();
    for length in 2..20 {
        lab.patch(["subject", "--set-runpath", &"/a".repeat(length)]);
    }
    assert!(lab.read("subject").len() < size + 128);
}

#[test]
fn code_right_after_the_program_headers_is_not_moved() {
    let lab = lab();
    lab.write(
        "script",
        "SECTIONS { . = SIZEOF_HEADERS; .text : { *(.text*) } . = ALIGN(0x10000); }",
    );
    let flags = ["-nostdlib", "-Wl,-T,script,--build-id=none,-z,noseparate-code,-rpath,/long"];
    lab.library("libodd.so", "int odd(void) { return 1; }", &flags);
    let before = lab.read("libodd.so");
    assert_snapshot!(shown(&lab, "libodd.so --set-runpath /longer"), @"
    error: libodd.so: the edit needs another program header, but code or data follows the program headers; link the file with a search path at least as long as the new one, or with a stock script
    error: could not patch 1 file
    patched 0 files; 0 unchanged, 0 skipped
    exit 2
    ");
    assert_eq!(lab.read("libodd.so"), before);
    lab.patch(["libodd.so", "--set-runpath", "/fits"]);
}

#[test]
fn a_sparse_file_above_four_gibibytes() {
    const SIZE: u64 = 5 << 30;
    let lab = lab();
    lab.subject("subject", Form::Shared, &[]);
    overwrite(&lab, "subject", SIZE - 4, b"tail");
    let ended = patch_under(&lab, IN_24_MB, &["subject", "--set-runpath", "$ORIGIN/first/lib"]);
    assert_eq!(ended.code, Some(0), "{ended:?}");

    lab.assert_runs("subject", Form::Shared, FIRST_HOME);
    assert!(lab.readelf("subject").sections[".dynstr"][1] >= SIZE);
    assert!(fs::metadata(lab.path("subject")).unwrap().blocks() * 512 < 8 << 20);
    let mut tail = [0; 4];
    File::open(lab.path("subject")).unwrap().read_exact_at(&mut tail, SIZE - 4).unwrap();
    assert_eq!(&tail, b"tail");
}

#[test]
fn a_string_table_larger_than_the_memory() {
    let lab = lab();
    let stem = "x".repeat(100_000);
    let symbols = (0..330).map(|n| format!("--defsym={stem}{n}=1\n"));
    lab.write("symbols", symbols.collect::<String>());
    lab.subject("subject", Form::Shared, &["-s", "-Wl,-rpath,/old,@symbols"]);
    assert!(fs::metadata(lab.path("subject")).unwrap().len() > 32_000_000);
    let args = ["subject", "--set-runpath", "$ORIGIN/first/lib", "--use-shim"];
    let ended = patch_under(&lab, IN_24_MB, &args);
    assert_eq!(ended.code, Some(0), "{ended:?}");
    lab.assert_runs("subject", Form::Shared, FIRST_HOME);
}

#[test]
fn tables_are_found_even_if_their_section_headers_are_blank() {
    let lab = lab();
    lab.subject("subject", Form::Shared, &["-Wl,--build-id=none,--hash-style=gnu"]);
    let table = u64::from_le_bytes(lab.read("subject")[E_SHOFF as usize..].as_chunks().0[0]);
    overwrite(&lab, "subject", table, &[0; 4 * 64]);
    lab.patch(["subject", "--set-runpath", "$ORIGIN/first/lib"]);
    lab.assert_runs("subject", Form::Shared, FIRST_HOME);
}

/// As Go's linker writes them.
#[test]
fn section_headers_right_after_the_program_headers() {
    let lab = lab();
    lab.subject("subject", Form::Pie, &["-Wl,--section-start=.interp=0xe00"]);
    let bytes = lab.read("subject");
    let field = |offset: u64| u16::from_le_bytes(bytes[offset as usize..].as_chunks().0[0]) as u64;
    let table = u64::from_le_bytes(bytes[E_SHOFF as usize..].as_chunks().0[0]);
    let place = 64 + 56 * field(E_PHNUM);
    overwrite(&lab, "subject", place, &bytes[table as usize..]);
    overwrite(&lab, "subject", E_SHOFF, &place.to_le_bytes());
    let original = lab.readelf("subject");

    lab.patch(["subject", "--set-runpath", "/a"]);
    lab.patch(["subject", "--add-runpath", "$ORIGIN/first/lib"]);
    lab.readelf("subject").assert_same_program(&original);
    lab.assert_runs("subject", Form::Pie, FIRST_HOME);
}

pub(crate) const E_SHOFF: u64 = 40;
pub(crate) const E_PHNUM: u64 = 56;
const E_SHNUM: u64 = 60;

/// Through a scratch file, so that the file to be run is never open for writing in this process.
pub(crate) fn overwrite(lab: &Lab, name: &str, offset: u64, bytes: &[u8]) {
    lab.write("bytes", bytes);
    let (output, seek) = (format!("of={name}"), format!("seek={offset}"));
    lab.tool("dd", ["if=bytes", &output, &seek, "oflag=seek_bytes", "conv=notrunc", "status=none"]);
}
