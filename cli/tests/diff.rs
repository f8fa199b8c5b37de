//! `cuda-shim diff`.

use std::process::Command;

use cushim_tests::{Finish, Finished};
use insta::assert_snapshot;
use serde_json::{Value, json};

fn diff(args: &str) -> Finished {
    Command::new(env!("CARGO_BIN_EXE_cuda-shim")).arg("diff").args(args.split(' ')).finish()
}

/// The change called `name` in the list `list`, or null.
fn change(toolkits: &str, list: &str, name: &str) -> Value {
    let changes: Value = serde_json::from_str(&diff(&format!("{toolkits} --json")).stdout).unwrap();
    let mut list = changes[list].as_array().unwrap().iter();
    list.find(|change| change["name"] == name).cloned().unwrap_or_default()
}

#[test]
fn a_major_release() {
    assert_snapshot!(diff("12.9 13.0").stdout);
}

#[test]
fn as_json() {
    assert_snapshot!(format!("{:#}", change("12.9 13.0", "header_names", "cuCtxCreate")), @r#"
    {
      "name": "cuCtxCreate",
      "old": {
        "symbol": "cuCtxCreate_v2",
        "prototype": "CUresult cuCtxCreate_v2(CUcontext *pctx, unsigned int flags, CUdevice dev)",
        "adapter": null
      },
      "new": {
        "symbol": "cuCtxCreate_v4",
        "prototype": "CUresult cuCtxCreate_v4(CUcontext *pctx, CUctxCreateParams *ctxCreateParams, unsigned int flags, CUdevice dev)",
        "adapter": {
          "oldest_driver": "3.2",
          "refuses": "a CIG context"
        }
      }
    }
    "#);
    assert_snapshot!(format!("{:#}", change("12.9 13.0", "types", "struct CUdevSmResource_st")), @r#"
    {
      "name": "struct CUdevSmResource_st",
      "old": {
        "kind": "struct",
        "size": 4,
        "align": 4
      },
      "new": {
        "kind": "struct",
        "size": 12,
        "align": 4
      },
      "members": [
        {
          "name": "minSmPartitionSize",
          "old": null,
          "new": {
            "type": "unsigned int",
            "offset": 4
          }
        },
        {
          "name": "smCoscheduledAlignment",
          "old": null,
          "new": {
            "type": "unsigned int",
            "offset": 8
          }
        }
      ]
    }
    "#);
    let prefetch = change("12.9 13.0", "per_thread_header_names", "cuMemPrefetchAsync");
    assert_eq!(prefetch["new"]["symbol"], "cuMemPrefetchAsync_v2_ptsz");
    assert_eq!(change("12.9 13.0", "header_names", "cuMemAlloc"), json!(null));
}

#[test]
fn backwards_and_nowhere() {
    let removed = change("13.0 12.9", "entry_points", "cuCtxGetDevice_v2");
    assert_eq!((&removed["old"]["symbol"], &removed["new"]), (&removed["name"], &json!(null)));
    assert_eq!(diff("13.0 13.0").stdout, "Toolkit 13.0 to 13.0: no changes\n");

    let Finished { status, stderr, .. } = diff("12.7 13.0");
    assert_eq!(status.code(), Some(2));
    assert!(stderr.contains("no table for toolkit 12.7"), "{stderr}");
}
