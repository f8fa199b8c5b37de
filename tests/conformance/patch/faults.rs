//! A kill or a full disk at every system call of a run, and a disk that is nearly full.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::process::Command;

use cushim_tests::patching::Form;

use super::{CLI, lab};
use crate::guide::Script;

const LINKS: [&str; 2] = ["tree/one", "tree/two"];

#[test]
fn each_name_has_the_old_file_or_the_new_one() {
    let lab = lab();
    lab.write("large.c", "const char large[200000] = {1};");
    lab.subject("old", Form::Shared, &["large.c"]);
    let traced = |option: &str| {
        fs::remove_dir_all(lab.path("tree")).ok();
        lab.copy("old", LINKS[0]);
        fs::hard_link(lab.path(LINKS[0]), lab.path(LINKS[1])).unwrap();
        let mut strace = Command::new("strace");
        strace.args(["-o", "trace", "-e", option]).arg(&*CLI);
        lab.run(strace.args(["patch", "tree", "--set-runpath", "/a"]))
    };
    assert_eq!(traced("trace=%file,%desc").code, Some(0));
    let (old, new) = (lab.read("old"), lab.read(LINKS[0]));
    assert_ne!(old, new);

    // Each call from the creation of the new file on, as its name and its count so far.
    let trace = String::from_utf8_lossy(&lab.read("trace")).into_owned();
    let mut counts = BTreeMap::new();
    let numbered = trace.lines().filter_map(|line| {
        let name = line.split_once('(')?.0;
        let count = counts.entry(name).and_modify(|count| *count += 1).or_insert(1);
        Some((line, name, *count))
    });
    let calls: Vec<_> = numbered.skip_while(|(line, ..)| !line.contains("O_TMPFILE")).collect();
    assert!(calls.iter().any(|(_, name, _)| name.starts_with("rename")), "{trace}");

    for &(line, name, count) in &calls {
        let killed = traced(&format!("inject={name}:signal=KILL:when={count}"));
        assert_eq!(killed.code, None, "{line}");
        assert!(LINKS.iter().all(|it| [&old, &new].contains(&&lab.read(it))), "{line}");
        // Only between linking and renaming does the new file have another name.
        let entries = fs::read_dir(lab.path("tree")).unwrap().count();
        assert!(entries == 2 || name == "linkat" || name.starts_with("rename"), "{line}");
        assert_eq!(lab.try_patch(["tree", "--set-runpath", "/a"]).code, Some(0), "{line}");
        assert!(LINKS.iter().all(|it| lab.read(it) == new), "{line}");
        assert_eq!(fs::read_dir(lab.path("tree")).unwrap().count(), 2, "{line}");

        if ["pwrite", "copy_file_range", "link", "rename"].iter().any(|it| name.starts_with(it)) {
            let failed = traced(&format!("inject={name}:error=ENOSPC:when={count}+"));
            assert_eq!(failed.code, Some(2), "{line}");
            assert!(failed.stderr.contains("No space left"), "{line}: {failed:?}");
            assert!(LINKS.iter().all(|it| [&old, &new].contains(&&lab.read(it))), "{line}");
            assert_eq!(fs::read_dir(lab.path("tree")).unwrap().count(), 2, "{line}");
        }
    }

    // A file system that has no nameless files, such as NFS.
    let (_, open, count) = calls[0];
    assert_eq!(traced(&format!("inject={open}:error=EOPNOTSUPP:when={count}")).code, Some(0));
    assert!(LINKS.iter().all(|it| lab.read(it) == new));
    assert_eq!(fs::metadata(lab.path(LINKS[0])).unwrap().nlink(), 2);
}

#[test]
fn a_tree_of_large_files_needs_room_for_one_more() {
    let lab = lab();
    lab.write("large.c", "const char large[40 << 20] = {1};");
    lab.subject("old", Form::Shared, &["large.c"]);
    let script = r#"
        mkdir tree
        mount -t tmpfs -o size=$((9 * 41))m none tree
        for name in {1..8}; do cp --sparse=never old "tree/$name"; done
        "$SHIM" patch tree --set-runpath /a > /dev/null
        readelf --dynamic tree/* | grep -c 'runpath: \[/a\]'"#;
    let script = Script::under(&["unshare", "--mount"], &lab.path(""), script).env("SHIM", &*CLI);
    assert_eq!(script.run(), "8\n");
}
