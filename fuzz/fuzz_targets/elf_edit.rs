//! Any bytes either are refused, or take two rounds of edits and then read back as asked.

#![no_main]

use std::ffi::OsStr;

use cushim_elf::{Edit, Elf, Result};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(elf) = Elf::read(&bytes) else { return };
    _ = elf.imports(|_| true);
    _ = elf.sections_named(".nv_fatbin");

    // The padding of the file's identification chooses the edits, so that seeds are plain files.
    let Ok(once) = edited(&elf, bytes[14]) else { return };
    _ = edited(&Elf::read(&once).unwrap(), bytes[15]);
});

fn edited(elf: &Elf, choice: u8) -> Result<Vec<u8>> {
    let edit = chosen(elf, choice)?;
    let plan = edit.plan()?;
    let source = plan.as_ref().map_or(elf.source(), |plan| plan);
    let mut bytes = vec![0; source.size().unwrap() as usize];
    source.fill_at(&mut bytes, 0).unwrap();

    let result = Elf::read(&bytes).unwrap();
    assert_eq!(chosen(&result, choice).unwrap().changes(), []);
    assert_eq!((result.machine, &result.soname), (elf.machine, &elf.soname));
    if let Ok(imports) = elf.imports(|_| true) {
        assert_eq!(result.imports(|_| true).unwrap(), imports);
    }
    Ok(bytes)
}

fn chosen<'a>(elf: &'a Elf<'a>, choice: u8) -> Result<Edit<'a>> {
    let mut edit = Edit::new(elf)?;
    let directory = "/d".repeat(1 + usize::from(choice >> 4) * 7);
    match choice & 3 {
        0 => edit.set_directories([OsStr::new(&directory)]),
        1 => edit.add_directory(directory.as_ref()),
        2 => edit.remove_directories(|_| true),
        _ => {}
    }
    if choice & 4 != 0 {
        edit.replace_needed(|it| it == "libc.so.6", "libc-by-another-name.so".as_ref());
    }
    if choice & 8 != 0 {
        (0..7).for_each(|n| edit.add_needed(format!("lib{n}.so").as_ref()));
    }
    Ok(edit)
}
