//! `--use-shim` on a whole tree: it sees every user, and breaks none.

use std::process::Command;
use std::thread;

use cushim_tests::patching::Lab;
use cushim_tests::{Simulated, libdir};
use insta::assert_snapshot;

use crate::{lab, shown};

const DRIVER: &str = "stubs/libcuda.so.1";

fn with_shim() -> Lab {
    let lab = lab();
    for library in cushim_dev::build::LIBRARIES.iter() {
        lab.copy(libdir().join(&library.path), format!("prefix/lib/{}", library.path));
    }
    lab.library(DRIVER, "int cuInit() { return 34; }", &["-O2", "-nostdlib"]);
    lab
}

fn exit_code(lab: &Lab, program: &str) -> Option<i32> {
    let mut program = Command::new(lab.path(program));
    lab.run(program.env_clear().env("CUDA_SHIM_DRIVER", Simulated::new("12.2").build())).code
}

#[test]
fn each_way_of_reaching_the_driver_gets_its_library() {
    let lab = with_shim();
    let opening = |name: &str, section: &str| {
        format!(
            r#"void *dlopen(); __attribute__((section("{section}"))) const char name[] = "{name}";
            int main() {{ return !dlopen(name, 2); }}"#
        )
    };
    lab.compile("tree/cuda", &opening("libcuda.so.1", ".lrodata"), &["-w"]);
    lab.compile("tree/encode", &opening("libnvidia-encode.so.1", ".rodata"), &[]);
    lab.compile("tree/other", &opening("libz.so.1", ".rodata"), &[]);
    lab.library("tree/libnvoptix.so.1", &opening("libcuda.so.1", ".rodata"), &[]);
    lab.library("tree/libgo.so", "int nvmlInit_v2(); int f() { return nvmlInit_v2(); }", &[]);
    lab.library(
        "link/libnvidia-ml.so.1",
        r#"char *s = "You should always run with libnvidia-ml.so"; void nvmlInit_v2() {}"#,
        &[],
    );
    let flags = ["link/libnvidia-ml.so.1", "-Wl,-rpath,$ORIGIN/../link"];
    lab.compile("tree/nvml", "int nvmlInit_v2(); int main() { return nvmlInit_v2(); }", &flags);
    assert_snapshot!(shown(&lab, "tree --use-shim --lib-dir prefix/lib"), @r"
    patched tree/cuda
      NEEDED: + libcuda_shim.so.1
      RUNPATH: (none) -> /LAB/prefix/lib
    patched tree/encode
      NEEDED: + libcuda_shim.so.1
      NEEDED: + libnvidia-encode_shim.so.1
      RUNPATH: (none) -> /LAB/prefix/lib
    patched tree/libgo.so
      NEEDED: + libnvml_shim.so.1
      RUNPATH: (none) -> /LAB/prefix/lib
    patched tree/nvml
      NEEDED: libnvidia-ml.so.1 -> libnvml_shim.so.1
      RUNPATH: $ORIGIN/../link -> /LAB/prefix/lib
    patched 4 files; 2 unchanged, 0 skipped
    exit 0
    ");
    assert_eq!(exit_code(&lab, "tree/cuda"), Some(0));
    assert_eq!(exit_code(&lab, "tree/nvml"), Some(9));
    assert_snapshot!(shown(&lab, "tree/other --use-shim --lib-dir prefix/lib"), @r"
    warning: --use-shim found no file that links, imports or opens any of the driver
    patched 0 files; 1 unchanged, 0 skipped
    exit 0
    ");
}

#[test]
fn a_library_keeps_the_rpath_that_it_inherits_and_the_prefix_can_move() {
    let lab = with_shim();
    lab.library("prefix/app/lib/libhelper.so", "int helper() { return 7; }", &[]);
    let source = "int helper(), cuInit(); int k() { return helper() + cuInit(0); }";
    lab.library("prefix/app/lib/libk.so", source, &["prefix/app/lib/libhelper.so", DRIVER]);
    let flags = [
        "prefix/app/lib/libk.so",
        DRIVER,
        "-Wl,--disable-new-dtags,-rpath,$ORIGIN/../lib,--allow-shlib-undefined",
    ];
    lab.compile(
        "prefix/app/bin/app",
        "int k(), cuInit(); int main() { return k() + cuInit(0); }",
        &flags,
    );
    lab.tool("cp", ["-r", "prefix/app", "absolute"]);

    lab.patch(["absolute", "--use-shim", "--lib-dir", "prefix/lib"]);
    assert_eq!(exit_code(&lab, "absolute/bin/app"), Some(7));
    lab.patch(["prefix/app", "--use-shim", "--relative", "--lib-dir", "prefix/lib"]);
    lab.tool("mv", ["prefix", "moved"]);
    assert_eq!(exit_code(&lab, "moved/app/bin/app"), Some(7));
}

#[test]
fn no_directory_is_added_where_the_shim_is_reached_already() {
    let lab = with_shim();
    lab.compile(
        "prefix/bin/app",
        "int cuInit(); int main() { return cuInit(0); }",
        &[DRIVER, "-Wl,-rpath,$ORIGIN/../lib"],
    );
    assert!(!lab.patch(["prefix/bin", "--use-shim", "--lib-dir", "prefix/lib"]).contains("PATH"));
    assert_eq!(exit_code(&lab, "prefix/bin/app"), Some(0));
}

#[test]
fn runs_that_race_lose_no_edit() {
    let lab = lab();
    lab.compile("app", "int main() {}", &[]);
    for index in 0..40 {
        lab.copy("app", format!("tree/{index}"));
        lab.try_patch([&format!("tree/{index}"), "--set-runpath", &format!("/own-{index}-")]);
    }
    let directories = ["/one", "/two", "/three", "/four"];
    thread::scope(|scope| {
        for directory in directories {
            let (lab, arguments) = (&lab, ["tree", "--add-runpath", directory]);
            scope.spawn(move || assert_eq!(lab.try_patch(arguments).code, Some(0)));
        }
    });
    for directory in directories {
        assert_eq!(lab.try_patch(["tree", "--add-runpath", directory, "--check"]).code, Some(0));
    }
    for index in 0..40 {
        let dynamic = lab.tool("readelf", ["--dynamic", &format!("tree/{index}")]);
        assert!(dynamic.contains(&format!("[/own-{index}-:")), "{index}: {dynamic}");
    }
}

#[test]
fn a_file_gains_no_acl_and_keeps_its_build_id_in_the_first_page() {
    let lab = lab();
    lab.compile(
        "tree/app",
        "int main() {}",
        &["-Wl,--build-id=0x0123456789abcdef0123456789abcdef"],
    );
    // The owner, user 12345, the group, the mask and others.
    let entries = [(1_u16, u32::MAX), (2, 12345), (4, u32::MAX), (16, u32::MAX), (32, u32::MAX)];
    let entries =
        entries.map(|(tag, id)| [&tag.to_le_bytes()[..], &[7, 0], &id.to_le_bytes()].concat());
    let acl = [&[2, 0, 0, 0], &entries.concat()[..]].concat();
    let set = rustix::fs::setxattr(
        lab.path("tree"),
        "system.posix_acl_default",
        &acl,
        rustix::fs::XattrFlags::empty(),
    );
    lab.patch(["tree", "--add-runpath", &"/long".repeat(200)]);
    let id = b"\x01\x23\x45\x67\x89\xab\xcd\xef".repeat(2);
    assert!(lab.read("tree/app")[..4096].windows(id.len()).any(|window| window == id));
    match set {
        Ok(()) => assert!(
            rustix::fs::getxattr(lab.path("tree/app"), "system.posix_acl_access", &mut [0; 99])
                .is_err()
        ),
        Err(error) => eprintln!("not run in full: this file system takes no ACL ({error})"),
    }
}
