//! The `CUDA_SHIM_*` variables that steer discovery.

use cushim_tests::host::{Host, MODULE, simulated, stub};
use cushim_tests::{shim, stand_in};
use insta::assert_snapshot;

use crate::check;

fn with_compat(host: Host) -> Host {
    let host = host.driver("/usr/lib64", MODULE).driver("/usr/local/cuda/compat", "590.48.01");
    host.driver("/conda/cuda-compat", "595.45.04").path_variable("CONDA_PREFIX", "/conda")
}

#[test]
fn the_minimum_is_a_preference_among_those_that_can_work() {
    let asking = |host, minimum| with_compat(host).variable("CUDA_SHIM_MIN_DRIVER", minimum);
    check(asking(Host::h100(), ""), "/usr/lib64/libcuda.so.1");
    check(asking(Host::h100(), "13.0"), "/usr/lib64/libcuda.so.1");
    check(asking(Host::h100(), "13.1"), "/usr/local/cuda/compat/libcuda.so.1");
    check(asking(Host::h100(), "13.2"), "/conda/cuda-compat/libcuda.so.1");
    check(asking(Host::h100(), "14.0"), "/usr/lib64/libcuda.so.1");
    check(asking(Host::new(MODULE, "NVIDIA GeForce RTX 4090"), "13.2"), "/usr/lib64/libcuda.so.1");
    check(asking(Host::empty(), "13.2"), "/conda/cuda-compat/libcuda.so.1");
}

#[test]
fn the_override_is_a_file_or_a_directory_and_need_not_fit() {
    let host = |path| {
        let host = with_compat(Host::h100()).driver("/old", "575.57.08");
        let host = host.copy("/bare/libcuda.so.550.54.15", simulated("550.54.15").build());
        host.link("/other.so", "old/libcuda.so.1").path_variable("CUDA_SHIM_DRIVER", path)
    };
    check(host("/old"), "/old/libcuda.so.1");
    check(host("/old/"), "/old/libcuda.so.1");
    check(host("/bare"), "/bare/libcuda.so.550.54.15");
    check(host("/other.so"), "/other.so");
    // A bare name is a file here, where `dlopen` would search for it.
    check(host("/old").variable("CUDA_SHIM_DRIVER", "other.so"), "/other.so");
}

#[test]
fn an_unusable_override_means_no_driver() {
    let reason = |path| {
        let host = with_compat(Host::h100()).copy("/stubs/libcuda.so", stub());
        let host = host.copy("/shim.so", shim()).copy("/stand-in/libcuda.so.1", stand_in());
        host.path_variable("CUDA_SHIM_DRIVER", path).ask("driver")
    };
    assert_snapshot!(["/gone", "/dev", "/stubs", "/shim.so", "/stand-in"].map(reason).join("\n"), @r"
    => CUDA_SHIM_DRIVER=/gone gives no driver; skipped /gone (no such file); `cuda-shim doctor` says what to do
    => CUDA_SHIM_DRIVER=/dev gives no driver; `cuda-shim doctor` says what to do
    => CUDA_SHIM_DRIVER=/stubs gives no driver; skipped /stubs/libcuda.so (the toolkit's stub); `cuda-shim doctor` says what to do
    => CUDA_SHIM_DRIVER=/shim.so gives no driver; skipped /shim.so (a copy of the shim); `cuda-shim doctor` says what to do
    => CUDA_SHIM_DRIVER=/stand-in gives no driver; skipped /stand-in/libcuda.so.1 (a copy of the shim); `cuda-shim doctor` says what to do
    ");
}

#[test]
fn links_below_the_root_stay_below_it() {
    let host = Host::h100().driver("/nix/store/driver/lib", MODULE);
    let host = host.link("/run/opengl-driver", "/nix/store/driver");
    check(host, "/nix/store/driver/lib/libcuda.so.1");

    let host = Host::h100()
        .driver("/current", MODULE)
        .link("/etc/alternatives/cuda", "/current/libcuda.so.1");
    let host = host.link("/usr/lib64/libcuda.so.1", "/etc/alternatives/cuda");
    check(host, "/current/libcuda.so.580.178.04");
}

#[test]
fn a_malformed_value_gets_one_line() {
    let with = |name, value| {
        let host = Host::h100().driver("/a", MODULE).path_variable("CUDA_SHIM_DRIVER", "/a");
        host.variable(name, value).ask("version")
    };
    let all = [
        with("CUDA_SHIM_MIN_DRIVER", "13\n.0"),
        with("CUDA_SHIM_LOG", "yes"),
        with("CUDA_SHIM_ROOT", "a/libcuda.so.1"),
    ];
    assert_snapshot!(all.join("\n"), @r#"
    cuda-shim: ignoring CUDA_SHIM_MIN_DRIVER="13\n.0": expected a CUDA version such as 12.2
    13000
    cuda-shim: ignoring CUDA_SHIM_LOG="yes": expected 0 or 1
    13000
    cuda-shim: ignoring CUDA_SHIM_ROOT="a/libcuda.so.1": expected a directory
    13000
    "#);
}

#[test]
fn the_log_tells_the_choice() {
    let host = with_compat(Host::h100()).file("/a/libcuda.so.1", "");
    let host = host.library("/usr/lib64/libnvidia-ml.so.1", MODULE).cache(&["/a/libcuda.so.1"]);
    assert_snapshot!(host.variable("CUDA_SHIM_LOG", "1").ask("loaded=libnvidia"), @r"
    cuda-shim: kernel module: 580.178.04
    cuda-shim: candidate /a/libcuda.so.1 (ld.so.cache): skipped, an empty file
    cuda-shim: candidate /usr/lib64/libcuda.so.1 (known directory): 580.178.04, the kernel module's own release
    cuda-shim: using /usr/lib64/libcuda.so.1
    cuda-shim: companion /usr/lib64/libnvidia-ml.so.580.178.04: loaded with the driver
    1 loaded
    ");
}
