//! `cuda-shim symbol`.

use std::process::Command;

use cushim_tests::{Finish, Finished};

fn symbol(name: &str) -> Finished {
    Command::new(env!("CARGO_BIN_EXE_cuda-shim")).args(["symbol", name]).finish()
}

#[test]
fn variants_and_routes() {
    let names = [
        "cuCtxCreate",
        "cuMemPrefetchAsync_v2_ptsz",
        "cuDeviceGetUuid",
        "cuKernelGetName",
        "cuEGLApiInit",
    ];
    let transcript = names.map(|name| {
        let run = symbol(name);
        assert!(run.status.success(), "{run:?}");
        // A new toolkit should not change this test.
        format!(
            "$ {name}\n{}",
            run.stdout.replace(&format!("to {}", cushim_abi::NEWEST), "to NEWEST")
        )
    });
    insta::assert_snapshot!(transcript.join("\n"));
}

#[test]
fn an_unknown_name_gets_a_hint() {
    for (name, hint) in
        [("cuctxcreat", "did you mean cuCtxCreate?"), ("cudaMallocHost", "the runtime")]
    {
        let run = symbol(name);
        assert_eq!(run.status.code(), Some(2));
        assert!(run.stderr.contains(name) && run.stderr.contains(hint), "{run:?}");
    }
}
