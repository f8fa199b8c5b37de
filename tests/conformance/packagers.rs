//! The tasks of docs/packagers.md, on a real driver that is off the loader's path.

use cushim_dev::{debian, nvidia, root};

use crate::guide::{Script, commands, scratch};
use crate::install::moved_install;
use crate::nvcc::Nvcc;

fn follow(heading: &str, driver: &std::path::Path) -> String {
    let directory = scratch(&format!("packagers-{}", heading.replace(' ', "-")));
    let script = format!(
        "cp -r {:?} .; PATH=$PREFIX/bin:$TOOLKIT/bin:$PATH\n{}",
        root().join("examples"),
        commands("packagers", heading)
    );
    Script::new(&directory, &script)
        .env("PREFIX", moved_install())
        .env("TOOLKIT", Nvcc::thirteen().prefix)
        .env("CUDA_SHIM_DRIVER", driver)
        .run()
}

#[test]
fn a_c_program() {
    let output =
        follow("A C program that links the driver", &debian::driver(470, "x86_64").unwrap());
    assert_eq!(output, "driver 11.4: CUDA_ERROR_NO_DEVICE\n");
}

#[test]
fn a_cudart_program() {
    let output = follow("A cudart program", &nvidia::driver("590.48.01").unwrap());
    assert!(output.contains("add: runs"), "{output}");
    assert!(output.ends_with("driver 13010: no CUDA-capable device is detected\n"), "{output}");
}

#[test]
fn a_prebuilt_tree() {
    let output = follow("A prebuilt tree", &debian::driver(470, "x86_64").unwrap());
    assert!(output.contains("libuct_cuda.so"), "{output}");
}

#[test]
fn a_python_package() {
    let output = follow("A Python package", &debian::driver(535, "x86_64").unwrap());
    assert!(output.ends_with("\n12020\n"), "{output}");
}
