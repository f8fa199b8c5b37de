//! Fatbins.

use cushim_fatbin::{MAX_ENTRIES, MAX_HEADERS};
use cushim_tests::fatbin::{Entry, cubin, fatbin, in_section, ptx};
use insta::assert_snapshot;

use crate::{DRIVER, check, drop_sections, lab, link, run, shown};

#[track_caller]
fn case(fatbins: &[&[Entry]], args: &str, verdict: &str, phrase: &str) {
    let lab = lab();
    lab.write("k", fatbins.iter().flat_map(|it| fatbin(it.to_vec())).collect::<Vec<_>>());
    check(&lab, format!("k {args}").trim(), verdict, phrase);
}

#[test]
fn code_for_one_gpu_does_not_load_on_another() {
    let lab = lab();
    let bytes = fatbin([cubin("90a", 7), ptx("90a", [8, 8])]);
    link(&lab, "app", &[], &in_section(".nv_fatbin", &bytes), &[]);
    assert_snapshot!(shown(&lab, "app --gpu sm_100"), @r"
    app: will not run
      problem    no kernel that sm_100 can load, only code for sm_90a; rebuild with the flags from `cuda-shim gencode --ctk 13.5 --gpu sm_100`
      bare       driver 12.8 (release 570) or newer, set by an sm_100 GPU
      with shim  driver 12.8 (release 570) or newer, set by an sm_100 GPU
      kernels    cubin ABI 7: sm_90a
      kernels    PTX 8.8: sm_90a
    exit 1
    ");
    check(&lab, "app --gpu sm_90", "runs", "");
    check(&lab, "app --gpu 9.0 --gpu 8.0", "will-not-run", "no kernel that sm_80");
}

#[test]
fn architectures() {
    case(&[&[cubin("80", 7)]], "--gpu sm_86", "runs", "");
    case(&[&[cubin("86", 7)]], "--gpu sm_80", "will-not-run", "only code for sm_86");
    case(&[&[cubin("80", 7)]], "--gpu sm_90", "will-not-run", "no kernel");
    case(&[&[cubin("80", 7)]], "--gpu sm_87", "unknown", "Tegra");
    case(&[&[cubin("100f", 8)]], "--gpu sm_103 --driver 12.9", "runs", "");
    case(&[&[cubin("100f", 8)]], "--gpu sm_100 --driver 12.8", "unknown", "before 12.9");
    case(&[&[cubin("100f", 8)]], "--gpu sm_120", "will-not-run", "no kernel");
    case(
        &[&[ptx("80", [7, 0])]],
        "--gpu sm_100 --driver 12.2",
        "will-not-run",
        "needs driver 12.8",
    );
    case(&[&[cubin("70", 7)]], "--gpu V100 --driver R580", "runs", "");
    case(&[&[cubin("70", 7)]], "--gpu V100 --driver R590", "will-not-run", "580 is the last");
}

#[test]
fn ptx_needs_a_driver_of_its_own_age() {
    let usual: &[&[Entry]] = &[&[cubin("75", 8), ptx("75", [9, 2]).zstd()]];
    case(usual, "--driver 13.0 --gpu sm_75", "runs", "");
    case(usual, "--driver 13.0 --gpu sm_90", "runs-with-shim", "PTX 9.2 needs driver 13.2");
    case(usual, "--driver 13.2 --gpu sm_90", "runs", "");
    case(usual, "--driver 13.0", "runs", "pass --gpu for a verdict on sm_80, sm_86");
    case(usual, "", "runs", "on sm_80: PTX 9.2 needs driver 13.2");
    case(&[&[ptx("75", [8, 8])]], "--driver 12.8", "runs-with-shim", "needs driver 12.9");
    case(&[&[ptx("75", [8, 5])]], "--driver 12.5", "runs", "");
    case(&[&[ptx("75", [99, 0])]], "--driver 13.0", "will-not-run", "at least");
    case(&[&[ptx("75", [99, 0])]], "--driver 999", "unknown", "PTX 99.0");
}

#[test]
fn forms_of_code() {
    case(&[&[cubin("80", 8)]], "--driver 12.9", "unknown", "cubin ABI 8 is untested");
    case(&[&[cubin("80", 8)]], "--driver 13.0", "runs", "");
    case(&[&[cubin("100", 8)]], "--driver 12.8", "runs", "");
    case(&[&[cubin("80", 9)]], "--driver 13.2", "unknown", "cubin ABI 9");
    case(&[&[cubin("80", 7).zstd()]], "--driver 12.2", "runs-with-shim", "zstd");
    case(&[&[cubin("80", 7).zstd()]], "--driver 12.4", "runs", "");
    case(&[&[cubin("80", 7), ptx("80", [8, 0]).zstd()]], "--driver 12.2 --gpu 80", "runs", "");
    case(&[&[Entry { kind: 8, ..cubin("80", 7) }]], "--gpu 80", "unknown", "lto-ir");
    case(&[&[Entry { kind: 0x400, ..cubin("80", 7) }]], "--gpu 80", "unknown", "kind 1024");
}

#[test]
fn each_fatbin_loads_on_its_own() {
    let (ampere, hopper) = (&[cubin("80", 7)][..], &[cubin("90", 7)][..]);
    case(&[ampere, ampere, hopper], "--gpu sm_80", "unknown", "1 of 3 fatbins have no code");
    case(&[ampere, &[ptx("80", [9, 0])]], "--driver 12.2", "unknown", "1 of 2 fatbins on sm_80");

    let link_step = &[cubin("75", 7).without_code()][..];
    case(&[link_step, hopper, &[]], "--gpu sm_90", "runs", "");
    case(&[link_step, hopper], "--gpu sm_75", "will-not-run", "only code for sm_90;");
}

#[test]
fn separately_compiled_code_can_be_linked_anew() {
    let lab = lab();
    let source = in_section(".nv_fatbin", &fatbin([cubin("80", 7)]))
        + &in_section("__nv_relfatbin", &fatbin([cubin("80", 7), ptx("80", [8, 8])]));
    link(&lab, "app", &[], &source, &[]);
    check(&lab, "app --gpu sm_90 --driver 12.9", "runs", "");
    check(&lab, "app --gpu sm_90 --driver 12.8", "runs-with-shim", "PTX 8.8");
    // Nor does the driver link a cubin that is newer than itself.
    let unit = |code: &str| {
        let entries = [cubin("90", 7), ptx("90", [8, 8])];
        in_section("__nv_relfatbin", &fatbin(entries.map(|entry| entry.with_code(code))))
    };
    link(&lab, "app", &[], &unit(".entry k"), &[]);
    check(&lab, "app --gpu sm_90 --driver 12.8", "runs-with-shim", "PTX 8.8");
    link(&lab, "app", &[], &unit(".entry k .extern .func __cudaCDP2LaunchDeviceV2("), &[]);
    check(&lab, "app --gpu sm_90 --driver 12.8", "will-not-run", "calls cudadevrt");
    check(&lab, "app --gpu sm_90 --driver 12.9", "runs", "");
}

#[test]
fn a_fatbin_among_the_data_of_a_driver_api_program_is_found() {
    let lab = lab();
    let decoy = &fatbin([cubin("50", 7)])[..12];
    let bytes = [decoy, &[0xff; 5000], &fatbin([cubin("80", 7)])].concat();
    for section in [".rodata", ".data"] {
        link(&lab, "app", &["cuModuleLoadData"], &in_section(section, &bytes), &[DRIVER]);
        check(&lab, "app --gpu sm_90", "will-not-run", "only code for sm_80;");
    }
    drop_sections(&lab, "app");
    check(&lab, "app --gpu sm_90", "will-not-run", "only code for sm_80;");
}

#[test]
fn damage_is_named() {
    let lab = lab();
    let good = fatbin([cubin("80", 7)]);
    let case = |bytes: &[u8], phrase: &str| {
        lab.write("k", bytes);
        let ended = run(&lab, "k");
        assert_eq!((ended.code, &*ended.stdout), (Some(2), ""), "{ended:?}");
        assert!(
            ended.stderr.starts_with("error: k: ") && ended.stderr.contains(phrase),
            "{ended:?}"
        );
    };
    let with = |at: usize, field: &[u8]| [&good[..at], field, &good[at + field.len()..]].concat();
    case(&good[..12], "a header is cut short");
    case(&good[..50], "past the end of their section");
    case(&with(8, &[0xff; 8]), "past the end of their section");
    case(&with(20, &[0; 12]), "header is too short");
    case(&with(20, &[0xff; 4]), "header runs past its fatbin");
    case(&with(24, &[0xff; 8]), "at offset 0x50: an entry runs past its fatbin");
    case(&with(44, &[0xff; 4]), "architecture is out of range");
    case(&with(16, &[0, 1]), "a header is cut short");
    case(&[&good[..], &[0; 100], &[1; 16]].concat(), "no fatbin starts here");
    case(&fatbin(vec![cubin("80", 7); MAX_ENTRIES + 1]), "limit of 16384 distinct fatbin entries");
    case(&fatbin([]).repeat(MAX_HEADERS + 1), "limit of 1048576 fatbin headers");
}
