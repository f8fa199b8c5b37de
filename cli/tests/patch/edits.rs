//! What each flag does to dependencies and search paths.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use cushim_tests::patching::{DEPENDENCY, FIRST_HOME, FORMS, Form};
use insta::assert_snapshot;

use crate::{lab, shown, transcript};

#[test]
fn search_paths() {
    let lab = lab();
    let check = |before: &str, args: &str, after: &str| {
        for (dtags, tag) in [("enable", "RUNPATH"), ("disable", "RPATH")] {
            lab.library("lib.so", "", &[&format!("-Wl,--{dtags}-new-dtags,-rpath,{before}")]);
            lab.patch(args.split(' ').chain(["lib.so"]));
            let expected = (!after.is_empty()).then(|| (tag.to_owned(), after.to_owned()));
            assert_eq!(lab.readelf("lib.so").search_path, expected, "{before} {args}");
        }
    };
    check("$ORIGIN/../lib", "--add-runpath /a --add-runpath /b", "$ORIGIN/../lib:/a:/b");
    check("/a:${ORIGIN}", "--add-runpath /a/ --add-runpath $ORIGIN", "/a:${ORIGIN}");
    check("$ORIGIN:", "--add-runpath /a", "$ORIGIN:/a");
    check("/a", "--set-runpath :/b::$ORIGIN:/b:", "/b:$ORIGIN");
    check("/a:/b//:/c", "--remove-runpath /b", "/a:/c");
    check("/a:/b", "--remove-runpath /b --add-runpath /c --remove-runpath /a", "/c");
    check("/a", "--remove-runpath /a", "");
    check("/a", "--set-runpath=", "");
    check("/a:", "--remove-runpath /absent", "/a:");
}

#[test]
fn dependencies() {
    let lab = lab();
    lab.library("liba.so", "", &[]);
    lab.library("libb.so", "", &[]);
    let check = |args: &str, after: &[&str]| {
        lab.library("lib.so", "", &["-nostdlib", "-Wl,--no-as-needed", "liba.so", "libb.so"]);
        lab.patch(args.split(' ').chain(["lib.so"]));
        assert_eq!(lab.readelf("lib.so").needed, after, "{args}");
    };
    check("--add-needed libc.so --add-needed libc.so", &["liba.so", "libb.so", "libc.so"]);
    check("--add-needed liba.so --add-needed lib.so", &["liba.so", "libb.so"]);
    check("--replace-needed liba.so libz.so.1", &["libz.so.1", "libb.so"]);
    check("--replace-needed liba.so libb.so", &["libb.so"]);
    check("--replace-needed absent.so libz.so", &["liba.so", "libb.so"]);
}

#[test]
fn a_version_requirement_follows_its_library() {
    let lab = lab();
    lab.subject("subject", Form::Pie, &["-Wl,-rpath,$ORIGIN"]);
    lab.dependency("libother.so.2");
    lab.patch(["subject", "--replace-needed", DEPENDENCY, "libother.so.2"]);
    assert_eq!(lab.load("subject", Form::Pie).stdout, "/LAB/libother.so.2\n");
    assert!(!lab.holds("subject", DEPENDENCY));
}

#[test]
fn the_old_path_is_erased_but_a_symbol_in_its_tail_is_not() {
    const OLD: &str = "/nix/store/0123456789abcdfghijklmnpqrsvwxyz-stubs/lib";
    let lab = lab();
    for form in FORMS {
        for new in ["$ORIGIN/first/lib", &format!("$ORIGIN/first/lib:{}", "/x".repeat(50))] {
            lab.subject("subject", form, &["-s", &format!("-Wl,-rpath,{OLD}")]);
            assert!(!lab.holds("subject", "\0lib\0"), "the linker did not share the tail");
            let original = lab.readelf("subject");
            lab.patch(["subject", "--set-runpath", new]);
            lab.readelf("subject").assert_same_program(&original);
            lab.assert_runs("subject", form, FIRST_HOME);
            assert!(!lab.holds("subject", "stubs") && !lab.holds("subject", "0123456789abcdfg"));
        }
    }
}

#[test]
fn no_copy_of_a_path_outlives_a_later_edit() {
    let lab = lab();
    lab.subject("subject", Form::Shared, &["-Wl,-rpath,/linked"]);
    lab.patch(["subject", "--add-needed", "libm.so.6"]);
    lab.patch(["subject", "--add-runpath", "/added"]);
    lab.tool("strip", ["subject"]);
    lab.patch(["subject", "--set-runpath", "$ORIGIN/first/lib:/a/longer/one"]);
    assert!(!lab.holds("subject", "/linked") && !lab.holds("subject", "/added"));
    lab.assert_runs("subject", Form::Shared, FIRST_HOME);
}

#[test]
fn check_reports_and_changes_nothing() {
    let lab = lab();
    lab.subject("subject", Form::Pie, &["-Wl,--enable-new-dtags,-rpath,/old"]);
    let args = "subject --set-runpath /new --replace-needed libdep.so libp.so --add-needed libq.so";
    let before = lab.read("subject");
    assert_snapshot!(shown(&lab, &format!("{args} --check")), @"
    would patch subject
      NEEDED: libdep.so -> libp.so
      NEEDED: + libq.so
      RUNPATH: /old -> /new
    would patch 1 file; 0 unchanged, 0 skipped
    exit 1
    ");
    assert_eq!(lab.read("subject"), before);
    assert_snapshot!(shown(&lab, args), @"
    patched subject
      NEEDED: libdep.so -> libp.so
      NEEDED: + libq.so
      RUNPATH: /old -> /new
    patched 1 file; 0 unchanged, 0 skipped
    exit 0
    ");

    let after = lab.read("subject");
    assert_snapshot!(shown(&lab, &format!("{args} --check")), @"
    would patch 0 files; 1 unchanged, 0 skipped
    exit 0
    ");
    assert_snapshot!(shown(&lab, args), @"
    patched 0 files; 1 unchanged, 0 skipped
    exit 0
    ");
    assert_eq!(lab.read("subject"), after);
}

#[test]
fn odd_names_work_and_are_printed_as_text() {
    let lab = lab();
    let odd = OsStr::from_bytes(b"a b'\"\n\x1b\xff");
    let file = OsStr::from_bytes(b"c:d\t\xfe");
    lab.subject("subject", Form::Pie, &[]);
    lab.copy("subject", file);
    lab.copy(format!("{FIRST_HOME}/{DEPENDENCY}"), lab.path(odd).join(DEPENDENCY));
    let ended = lab.try_patch([file, "--add-runpath".as_ref(), lab.path(odd).as_os_str()]);
    assert_snapshot!(transcript(ended), @r#"
    patched c:d\x09\xfe
      RUNPATH: (none) -> /LAB/a b'"\x0a\x1b\xff
    patched 1 file; 0 unchanged, 0 skipped
    exit 0
    "#);
    assert_eq!(lab.load(file, Form::Pie).code, Some(0));
}

#[test]
fn bad_usage() {
    let lab = lab();
    lab.library("lib.so", "", &[]);
    let before = lab.read("lib.so");
    let messages = [
        "lib.so",
        "lib.so --add-runpath /a:/b",
        "lib.so --add-needed=",
        "lib.so --add-runpath /a --remove-runpath /a/",
        "lib.so --replace-needed b c --replace-needed a b",
        "lib.so --add-runpath /a --lib-dir .",
        "lib.so --use-shim --strict",
        "lib.so --use-shim --lib-dir absent",
        "lib.so absent --add-runpath /a",
        "lib.so /dev/null --add-runpath /a",
    ]
    .map(|args| {
        let ended = lab.try_patch(args.split(' '));
        assert_eq!((ended.code, &*ended.stdout), (Some(2), ""), "{args}");
        ended.stderr.split("\nUsage").next().unwrap().to_owned()
    });
    assert_snapshot!(messages.concat(), @r"
    error: the following required arguments were not provided:
      <--set-runpath <A:B>|--remove-runpath <DIR>|--add-runpath <DIR>|--replace-needed <OLD> <NEW>|--add-needed <LIB>|--use-shim|--recipe <auto|NAME|FILE>>
    error: --add-runpath /a:/b: a directory in a search path cannot hold a colon; for several directories, repeat the flag
    error: --add-needed was given an empty value
    error: /a is both added and removed; to reorder a search path, use --set-runpath
    error: b is both wanted and replaced; name only the final library
    error: the following required arguments were not provided:
      <--use-shim|--recipe <auto|NAME|FILE>>
    error: the following required arguments were not provided:
      --recipe <auto|NAME|FILE>
    error: --lib-dir absent: No such file or directory (os error 2)
    error: cannot read absent: No such file or directory (os error 2)
    error: cannot read /dev/null: it is neither a regular file nor a directory
    ");
    assert_eq!(lab.read("lib.so"), before);
}
