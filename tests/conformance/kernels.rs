//! What the shim hands to an old driver, judged by the tools of that driver's own toolkit.

use std::fs;
use std::path::PathBuf;

use cushim_dev::download::conda_packages;
use cushim_tests::kernels::Loading;
use cushim_tests::patching::Lab;
use goblin::elf::Elf;

use crate::nvcc::{Nvcc, lab, run, tool};

const DRIVERS: [&str; 2] = ["12.2", "11.8"];

fn cuobjdump(toolkit: &str) -> PathBuf {
    if toolkit == "11.8" {
        return cushim_dev::debian::cuobjdump_11_8().unwrap();
    }
    conda_packages(&[&format!("cuda-cuobjdump={toolkit}")]).unwrap().join("bin/cuobjdump")
}

fn dump(lab: &Lab, toolkit: &str, fatbin: &[u8], flags: &[&str]) -> String {
    // That release refuses many a file that ends where its PTX does, nvcc's own included.
    let padding: &[u8] = if toolkit == "12.2" { &[0; 8] } else { &[] };
    lab.write("image.fatbin", [fatbin, padding].concat());
    run(lab, &cuobjdump(toolkit), flags.iter().copied().chain(["image.fatbin"]))
}

/// Writes the first PTX module of a fatbin to `output`, as that cuobjdump unpacks it.
fn extract(lab: &Lab, toolkit: &str, fatbin: &[u8], output: &str) {
    let listing = dump(lab, toolkit, fatbin, &["--extract-ptx", "all"]);
    let name = listing.split_whitespace().find(|word| word.ends_with(".ptx")).expect(&listing);
    fs::rename(lab.path(name), lab.path(output)).unwrap();
}

fn assemble(lab: &Lab, toolkit: &str, ptx: &str) -> Vec<u8> {
    // A cubin names the file that it was made from.
    lab.copy(lab.path(ptx), "input.ptx");
    run(lab, &tool(toolkit, "ptxas"), ["-w", "-arch=sm_90", "input.ptx", "-o", "output.cubin"]);
    lab.read("output.cubin")
}

fn check(lab: &Lab, fatbin: &[u8]) {
    extract(lab, "13.2", fatbin, "original.ptx");
    let expected = assemble(lab, "13.5", "original.ptx");
    for driver in DRIVERS {
        let loaded = Loading::on(driver).load("ModuleData", &[fatbin]);
        assert_eq!(loaded.calls.trim_end(), "ModuleData copy, 0", "{}", loaded.log);
        extract(lab, driver, &loaded.copy, "lowered.ptx");
        assert_ne!(lab.read("lowered.ptx"), lab.read("original.ptx"));
        assemble(lab, driver, "lowered.ptx");
        assert!(assemble(lab, "13.5", "lowered.ptx") == expected, "the cubins differ on {driver}");
    }
}

#[test]
fn our_programs_kernels_suit_old_compilers_and_mean_the_same() {
    let lab = lab();
    lab.write("kernel.cu", include_str!("../gpu/kernels/features.cu"));
    for (nvcc, compression) in
        [(Nvcc::thirteen(), "default"), (Nvcc::thirteen(), "speed"), (Nvcc::twelve(), "size")]
    {
        let flags = "-fatbin -gencode=arch=compute_75,code=compute_75";
        nvcc.compile(&lab, "out", &format!("{flags} --compress-mode={compression}"));
        check(&lab, &lab.read("out"));
    }
}

#[test]
fn so_do_those_of_llama_cpp() {
    let prefix = conda_packages(&["llama.cpp=7880=cuda129_heccb243_0"]).unwrap();
    let bytes = fs::read(prefix.join("lib/libggml-cuda.so")).unwrap();
    let elf = Elf::parse(&bytes).unwrap();
    let section =
        elf.section_headers.iter().find(|it| &elf.shdr_strtab[it.sh_name] == ".nv_fatbin");
    let mut rest = &bytes[section.unwrap().file_range().unwrap()];
    let mut fatbins = Vec::new();
    while let Some(size) = rest.first_chunk().and_then(cushim_fatbin::fatbin_size) {
        fatbins.push(&rest[..size as usize]);
        rest = &rest[(size as usize).next_multiple_of(8).min(rest.len())..];
    }
    fatbins.sort_by_key(|fatbin| fatbin.len());
    assert!(fatbins.len() > 100, "{} fatbins", fatbins.len());

    // Its cubins are sound, and only their compression is too new. A driver takes them first.
    let lab = lab();
    for fatbin in fatbins.iter().step_by(8).skip(1).take(8) {
        for driver in DRIVERS {
            let loaded = Loading::on(driver).with("GPUS", "86").load("ModuleData", &[fatbin]);
            assert_eq!(loaded.calls.trim_end(), "ModuleData copy, 0", "{}", loaded.log);
            let listing = dump(&lab, driver, &loaded.copy, &["--all-fatbin"]);
            assert!(listing.contains("arch = sm_") && !listing.contains("compressed"), "{listing}");
            if listing.contains("Fatbin ptx") {
                extract(&lab, driver, &loaded.copy, "lowered.ptx");
                assemble(&lab, driver, "lowered.ptx");
            } else {
                dump(&lab, driver, &loaded.copy, &["--dump-elf-symbols"]);
            }
        }
    }
}
