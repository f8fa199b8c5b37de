//! `cuda-shim run` and the library on a real driver, in places that lack what most hosts have.

use cushim_dev::debian;
use cushim_tests::{Cc, stand_in};

use crate::guide::Script;
use crate::install::moved_install;
use crate::python;

/// Runs `script` with `$SHIM`, `$DRIVER` and `$PROGRAM`, which is linked to the driver's name and
/// prints its version.
fn output(wrapper: &[&str], script: &str) -> String {
    let source = r#"#include "client.h"
        int main(void) { int version; OK(cuDriverGetVersion(&version)); printf("%d\n", version); }"#;
    let directory = tempfile::tempdir().unwrap();
    Script::under(wrapper, directory.path(), script)
        .env("SHIM", moved_install().join("bin/cuda-shim"))
        .env("DRIVER", debian::driver(535, "x86_64").unwrap())
        .env("PROGRAM", Cc::source(source).flag(stand_in()).program())
        .env("HOME", directory.path())
        .run()
}

const BOTH_WAYS: &str = r#"
    export CUDA_SHIM_DRIVER=$DRIVER
    "$SHIM" run -- "$PROGRAM"
    "$SHIM" run --direct -- "$PROGRAM""#;

#[test]
fn without_proc() {
    let script = format!("mount -t tmpfs none /proc\n{BOTH_WAYS}");
    assert_eq!(output(&["unshare", "--mount"], &script), "12020\n12020\n");
}

#[test]
fn with_a_colon_in_home() {
    let script = format!("mkdir a:b; export HOME=$PWD/a:b TMPDIR=$PWD\n{BOTH_WAYS}");
    assert_eq!(output(&[], &script), "12020\n12020\n");
}

/// The driver is at a path that exists only to those who go through the C library.
#[test]
fn under_fakechroot() {
    let script = r#"
        cp "$PROGRAM" program
        "$SHIM" patch program --use-shim > /dev/null
        mkdir -p run/opengl-driver/lib
        cp -L "$DRIVER/libcuda.so.1" run/opengl-driver/lib
        FAKECHROOT_EXCLUDE_PATH=/proc:/lib:/lib64:/usr:${SHIM%/bin/*} fakechroot chroot . /program"#;
    assert_eq!(output(&[], script), "12020\n");
}

/// This release takes `NAME_v2` wherever `dlsym` finds it, and calls it with `NAME`'s arguments.
#[test]
fn numba_sees_what_it_sees_bare() {
    let site = python::packages(&["numba==0.60.0"]);
    let script = format!(
        r#"export PYTHONPATH={site:?}
        ask='from numba import cuda; from numba.cuda.cudadrv.driver import driver
print(cuda.is_available(), *(driver._find_api(it).__name__ for it in ["cuCtxGetDevice", "cuMemAlloc"]))'
        LD_LIBRARY_PATH=$DRIVER python3 -c "$ask"
        CUDA_SHIM_DRIVER=$DRIVER "$SHIM" run -- python3 -c "$ask"
        CUDA_SHIM_DRIVER=/nonexistent "$SHIM" run -- python3 -c "${{ask%%, \**}})" 2> /dev/null"#
    );
    let bare = "False cuCtxGetDevice cuMemAlloc_v2\n";
    assert_eq!(output(&[], &script), format!("{bare}{bare}False\n"));
}
