//! Mistakes in how a file is linked.

use insta::assert_snapshot;

use crate::{DRIVER, SHIM, check, json, lab, link, shown};

#[test]
fn a_missing_link_is_not_blamed_on_the_driver() {
    let lab = lab();
    link(&lab, "liba.so", &["cuTensorMapEncodeTiled"], "", &[]);
    assert_snapshot!(shown(&lab, "liba.so --driver 13.2"), @r"
    liba.so: fails bare, runs with the shim
      problem    the link is missing: it imports cuTensorMapEncodeTiled but does not link libcuda, so it fails on every driver; link it with -lcuda_shim or -lcuda
      bare       driver 12.0 (release 525) or newer, set by cuTensorMapEncodeTiled
      with shim  driver 12.0 (release 525) or newer, set by cuTensorMapEncodeTiled
      fix        cuda-shim patch --use-shim liba.so
    exit 1
    ");
    check(&lab, "liba.so", "runs-with-shim", "the link is missing");
}

#[test]
fn a_dependency_can_supply_the_link() {
    let lab = lab();
    link(&lab, "lib/libb.so", &[], "", &[DRIVER]);
    link(&lab, "liba.so", &["cuCtxCreate_v4"], "", &["lib/libb.so", "-Wl,-rpath,$ORIGIN/lib"]);
    check(&lab, "liba.so --driver 13.0", "runs", "relies on a dependency");
    check(&lab, "liba.so --driver 12.2", "runs-with-shim", "needs driver 12.5");
    link(&lab, "lib/libb.so", &[], "", &[SHIM]);
    check(&lab, "liba.so --driver 12.2", "runs", "relies on a dependency");
}

#[test]
fn a_hard_dependency_gets_a_warning() {
    let lab = lab();
    for (library, topic) in [(DRIVER, Some("hard-dependency")), (SHIM, None)] {
        link(&lab, "app", &["cuInit"], "", &[library]);
        assert_eq!(json(&lab, "app")["files"][0]["findings"][0]["topic"].as_str(), topic);
    }
}

#[test]
fn search_paths() {
    let lab = lab();
    lab.library("stubs/libcuda.so.1", "", &[]);
    let case = |library, flag: &str, verdict, phrase| {
        link(&lab, "liba.so", &["cuInit"], "", &[library, &format!("-Wl,{flag}")]);
        check(&lab, "liba.so", verdict, phrase);
    };
    case(DRIVER, "-rpath,/absent/cuda/lib64/stubs", "runs", "a stub may be loaded");
    case(DRIVER, "-rpath,$ORIGIN:$ORIGIN/stubs", "runs-with-shim", "is loaded in place");
    case(DRIVER, "-rpath,/absent/driver:$ORIGIN/stubs", "runs", "a stub may be loaded");
    case(DRIVER, "-rpath,$ORIGIN/driver:$ORIGIN/stubs", "runs", "a stub may be loaded");
    case(SHIM, "-rpath,$ORIGIN/stubs", "runs", "stub directory $ORIGIN/stubs");

    case(DRIVER, "--disable-new-dtags,-rpath,/opt/lib", "runs", "in /opt/lib can defeat");
    case(DRIVER, "--disable-new-dtags,-rpath,$ORIGIN/driver", "runs", "DT_RPATH");
    case(DRIVER, "--disable-new-dtags,-rpath,$ORIGIN", "runs", "");
    case(DRIVER, "-rpath,/opt/lib", "runs", "");
    case(SHIM, "--disable-new-dtags,-rpath,/opt/lib", "runs", "");
}

#[test]
fn the_printed_command_is_the_cure() {
    let lab = lab();
    link(&lab, "it's mine/libé.so", &["cuCtxCreate_v4"], "", &[]);
    lab.library(SHIM, "", &[]);
    let report = json(&lab, ". --driver 12.2");
    let fix = report["files"][0]["fix"].as_str().unwrap().replacen("cuda-shim", "\"$0\"", 1);
    lab.tool("sh", ["-c", &format!("{fix} --lib-dir shim"), crate::CLI]);
    assert_eq!(json(&lab, ". --driver 12.2")["verdict"], "runs");
}
