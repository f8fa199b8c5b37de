//! `cuda-shim header`. The conformance suite compares its output with NVIDIA's.

use std::process::Command;

use cushim_tests::Finish;
use cushim_tests::patching::Lab;

const CLI: &str = env!("CARGO_BIN_EXE_cuda-shim");
const PER_THREAD: &str = "-DCUDA_API_PER_THREAD_DEFAULT_STREAM";

/// A directory with the two headers of `ctk`.
fn lab(ctk: &str) -> Lab {
    let lab = Lab::new(CLI);
    lab.write("cuda.h", lab.tool(CLI, ["header", "--ctk", ctk]));
    lab.write("cudaTypedefs.h", lab.tool(CLI, ["header", "--ctk", ctk, "--typedefs"]));
    lab
}

#[test]
fn every_toolkit_compiles_without_a_warning() {
    for ctk in cushim_tables::toolkits() {
        let version = ctk.api().0;
        let source =
            format!("#include <cudaTypedefs.h>\nchar it[CUDA_VERSION == {version} ? 1 : -1];\n");
        let flags =
            ["-I.", "-fsyntax-only", "-std=c99", "-pedantic", "-Wall", "-Wextra", PER_THREAD];
        lab(&ctk.to_string()).compile("none", &source, &flags);
    }
}

#[test]
fn a_name_compiles_to_the_toolkits_variant() {
    let check = |ctk, mode, name: &str, symbol: &str| {
        let lab = lab(ctk);
        let source =
            format!("#pragma GCC visibility push(hidden)\n#include <cuda.h>\nvoid *it = {name};");
        lab.library("liba.so", &source, &["-I.", mode]);
        let imports = lab.tool("nm", ["--dynamic", "--undefined-only", "liba.so"]);
        assert!(imports.contains(&format!(" {symbol}\n")), "{ctk} {mode}: {imports}");
    };
    check("12.9", "-DLEGACY", "cuCtxCreate", "cuCtxCreate_v2");
    check("13.0", "-DLEGACY", "cuCtxCreate", "cuCtxCreate_v4");
    check("13.0", PER_THREAD, "cuMemcpyHtoD", "cuMemcpyHtoD_v2_ptds");
    check("13.0", "-D__CUDA_API_VERSION_INTERNAL", "cuCtxCreate", "cuCtxCreate");
}

#[test]
fn per_thread_mode_is_the_default_of_get_proc_address() {
    let lab = lab("13.0");
    let source = r#"
        #include <cuda.h>
        int main(void) {
            return 10 * cuGetProcAddress("", 0, 0, CU_GET_PROC_ADDRESS_DEFAULT, 0)
                + cuGetProcAddress("", 0, 0, CU_GET_PROC_ADDRESS_LEGACY_STREAM, 0);
        }
        #undef cuGetProcAddress_v2
        CUresult cuGetProcAddress_v2(const char *name, void **out, int version, cuuint64_t flags,
                                     CUdriverProcAddressQueryResult *status) {
            return flags;
        }"#;
    for (mode, flags) in [("-DLEGACY", 1), (PER_THREAD, 21)] {
        lab.compile("app", source, &["-I.", mode]);
        assert_eq!(lab.run(&mut Command::new(lab.path("app"))).code, Some(flags));
    }
}

#[test]
fn an_unknown_toolkit_is_refused() {
    let finished = Command::new(CLI).args(["header", "--ctk", "12.7"]).finish();
    assert_eq!((finished.status.code(), &*finished.stdout), (Some(2), ""));
    assert!(finished.stderr.contains("the toolkits are 11.7, 11.8"), "{}", finished.stderr);
}
