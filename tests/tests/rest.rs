//! NVML, video and OptiX, on made-up hosts.

use std::collections::BTreeSet;
use std::fs;

use cushim_abi::nvml::{ADAPTERS, Symbol};
use cushim_tests::host::{Host, MODULE, client};
use cushim_tests::{Cc, command, libdir, shim};
use goblin::elf::Elf;
use insta::assert_snapshot;

const NIXOS: &str = "/run/opengl-driver/lib";

/// A host whose `library`, off the loader's path, is built from `source`.
fn with_library(host: Host, library: &str, source: &str) -> Host {
    host.install(
        format!("{NIXOS}/{library}"),
        MODULE,
        Cc::source(source).flag("-w").library(library),
    )
}

/// Prints the value of each expression, in a program that is linked to `library` of the shim's.
fn values(host: &Host, library: &str, expressions: &[&str]) -> String {
    let prints: String = expressions
        .iter()
        .map(|expression| format!(r#"printf("%d ", (int)({expression}));"#))
        .collect();
    let source = format!(
        "#include <dlfcn.h>\nchar *nvmlErrorString(); int main() {{ int words[3] = {{0}}; {prints} }}"
    );
    let program = Cc::source(source).flag("-w").flag("-Wl,-z,now").link(libdir().join(library));
    let program = if library.contains("nvml") { program } else { program.link(shim()) };
    host.run(&mut command(&program.program())).stdout_of_success().trim_end().to_owned()
}

fn nvml_values(host: &Host, expressions: &[&str]) -> String {
    values(host, "libnvml_shim.so.1", expressions)
}

#[test]
fn nvml_exports_every_name_and_no_other() {
    let bytes = fs::read(libdir().join("libnvml_shim.so.1")).unwrap();
    let elf = Elf::parse(&bytes).unwrap();
    let defined = elf.dynsyms.iter().filter(|symbol| symbol.st_shndx != 0 && symbol.st_name != 0);
    let exports: BTreeSet<_> = defined.map(|symbol| &elf.dynstrtab[symbol.st_name]).collect();
    assert_eq!(exports, Symbol::all().map(Symbol::name).collect());
}

#[test]
fn every_function_of_nvml_reaches_its_namesake() {
    let functions = Symbol::all().map(|symbol| {
        format!("int {symbol}(int a, int b) {{ return a + b * {}; }}", symbol.index())
    });
    let host = with_library(Host::h100(), "libnvidia-ml.so.1", &functions.collect::<String>());
    let calls: Vec<_> = Symbol::all().map(|symbol| format!("(long){symbol}(1, 2)")).collect();
    let expected: Vec<_> =
        Symbol::all().map(|symbol| (1 + 2 * symbol.index()).to_string()).collect();
    assert_eq!(
        nvml_values(&host, &Vec::from_iter(calls.iter().map(String::as_str))),
        expected.join(" ")
    );
}

#[test]
fn with_no_driver_or_only_a_stub_nvml_says_so() {
    let warning = format!(
        "const char warning[] = {:?}; int nvmlInit_v2() {{ return 77; }}",
        "You should always run with libnvidia-ml.so"
    );
    let stub = Cc::source(warning).library("libnvidia-ml.so.1");
    for host in [Host::empty(), Host::h100().copy("/usr/lib64/libnvidia-ml.so.1", stub)] {
        let calls = [
            "nvmlInit_v2()",
            "nvmlShutdown()",
            r#"strcmp(nvmlErrorString(9), "driver not loaded")"#,
            "!nvmlErrorString(-1)",
        ];
        assert_eq!(nvml_values(&host, &calls), "9 9 0 0");
    }
}

#[test]
fn what_the_hosts_nvml_lacks_is_adapted_or_not_found() {
    let older: BTreeSet<_> = ADAPTERS.iter().flat_map(|adapter| adapter.through).collect();
    let functions = older.iter().map(|symbol| match symbol.name() {
        "nvmlDeviceGetTemperature" => {
            format!("int {symbol}(long d, int sensor, int *t) {{ *t = 40 + d; return 0; }}")
        }
        // Some take one argument, and then `b` is any number.
        _ => format!("int {symbol}(int a, int b) {{ return 1000 * a + (b & 255); }}"),
    });
    let host = with_library(Host::h100(), "libnvidia-ml.so.1", &functions.collect::<String>());
    for adapter in ADAPTERS.iter().filter(|adapter| adapter.refuses.is_empty()) {
        let value = nvml_values(&host, &[&format!("{}(3, 4) / 1000", adapter.symbol)]);
        assert_eq!(value, "3", "{adapter:?}");
    }
    let calls = [
        "nvmlDeviceGetGpuFabricInfo(0, 0)",
        "nvmlDeviceGetTemperatureV(2L, words)",
        "words[0] = 0x100000c, nvmlDeviceGetTemperatureV(2L, words), words[2]",
        "words[1] = 1, nvmlDeviceGetTemperatureV(2L, words)",
        "words[0] = 0x200000c, nvmlDeviceSetPowerManagementLimit_v2(2L, words)",
        "words[1] = 0, nvmlDeviceSetPowerManagementLimit_v2(2L, words)",
    ];
    assert_eq!(nvml_values(&host, &calls), "13 13 42 13 13 2042");
}

#[test]
fn by_name_nvml_is_exactly_the_hosts() {
    let host = with_library(Host::h100(), "libnvidia-ml.so.1", "int nvmlInit_v2() { return 5; }");
    for name in ["libnvidia-ml.so.1", "libnvidia-ml.so"] {
        let find = |function| format!("dlsym(dlopen({name:?}, RTLD_NOW), {function:?})");
        let calls = [
            format!("((int (*)()){})()", find("nvmlInit_v2")),
            format!("!{}", find("nvmlShutdown")),
        ];
        assert_eq!(nvml_values(&host, &calls.each_ref().map(String::as_str)), "5 1");
    }
}

#[test]
fn a_forwarder_reaches_the_hosts_library_or_gives_an_error() {
    for (name, function, missing) in [
        ("nvcuvid", "cuvidGetDecoderCaps", "100"),
        ("nvidia-encode", "NvEncodeAPICreateInstance", "1"),
        ("nvidia-opticalflow", "NvOFAPICreateInstanceCuda", "1"),
        ("nvoptix", "optixQueryFunctionTable", "7804"),
    ] {
        let (library, forwarder) = (format!("lib{name}.so.1"), format!("lib{name}_shim.so.1"));
        let calls = [format!("!!dlopen({library:?}, RTLD_NOW)"), format!("{function}(20)")];
        let calls = calls.each_ref().map(String::as_str);
        let host = with_library(
            Host::h100(),
            &library,
            &format!("int {function}(int a) {{ return a + 1; }}"),
        );
        assert_eq!(values(&host, &forwarder, &calls), "1 21");
        assert_eq!(values(&Host::h100(), &forwarder, &calls), format!("0 {missing}"));
    }
}

#[test]
fn a_library_comes_when_asked_for_in_the_modules_release_with_what_it_needs() {
    let cuvid = Cc::source("").library("libnvcuvid.so.1");
    let host = Host::h100().driver(NIXOS, MODULE).driver("/usr/local/cuda/compat", "595.45.04");
    let host = host
        .variable("CUDA_SHIM_MIN_DRIVER", "13.2")
        .library("/usr/local/cuda/compat/libnvidia-encode.so.1", "595.45.04")
        .install(format!("{NIXOS}/libnvcuvid.so.1"), MODULE, &cuvid)
        .install(
            format!("{NIXOS}/libnvidia-encode.so.1"),
            MODULE,
            Cc::source("").flag(cuvid).library("libnvidia-encode.so.1"),
        )
        .library(&format!("{NIXOS}/libnvoptix.so.1"), MODULE)
        .library(&format!("{NIXOS}/libnvidia-rtcore.so.1"), MODULE)
        .library(&format!("{NIXOS}/libother.so.1"), MODULE);
    let steps = "loaded=libnv library=libnvidia-encode.so.1 open=libnvidia-encode.so.1 loaded=libnv \
                 library=libnvoptix.so.1 loaded=rtcore library=libnvidia-opticalflow.so.1 library=libother.so.1 loaded=other";
    assert_snapshot!(host.ask_with(&client().link(shim()).program(), steps), @r"
    0 loaded
    libnvidia-encode.so.1: 0
    /run/opengl-driver/lib/libnvidia-encode.so.1
    2 loaded
    libnvoptix.so.1: 0
    1 loaded
    libnvidia-opticalflow.so.1: 2
    libother.so.1: 1
    0 loaded
    ");
}
