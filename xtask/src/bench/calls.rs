//! The cost of a call and of start-up. The call is `cuDriverGetVersion`, which NVIDIA's real
//! library answers at once without a GPU. Adapters run on a driver whose functions only return.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use cushim_abi::{Symbol, oldest_driver};
use cushim_dev::{debian, nvidia, target_dir};
use cushim_tests::{Cc, Finish, command, libdir, shim, stand_in};
use xshell::{Shell, cmd};

use super::measure::{cost, instructions, medians, print_table};

pub(super) const DRIVER: &str = "595.45.04";
const CUDARC: &str = "0.19.10";
const COUNTED_CALLS: u64 = 20_000;
const TIMED_CALLS: u64 = 5_000_000;

/// The adapters that only rearrange their arguments, with arguments that they accept.
const ADAPTED: &[(Symbol, &str)] = &[
    (Symbol::cuCtxCreate_v3, "OUT, 0, 0, 0, 0"),
    (Symbol::cuCtxCreate_v4, "OUT, 0, 0, 0"),
    (Symbol::cuCtxGetDevice_v2, "OUT, 0"),
    (Symbol::cuCtxSynchronize_v2, "0"),
    (Symbol::cuEventElapsedTime_v2, "OUT, OUT, OUT"),
    (Symbol::cuEventRecordWithFlags, "OUT, 0, 0"),
    (Symbol::cuStreamGetCaptureInfo_v2, "0, OUT, OUT, 0, 0, 0"),
    (Symbol::cuStreamGetCaptureInfo_v3, "0, OUT, OUT, OUT, OUT, 0, OUT"),
    (Symbol::cuStreamUpdateCaptureDependencies_v2, "0, OUT, 0, 1, 0"),
    (Symbol::cuLaunchHostFunc_v2, "0, OUT, 0, 0"),
    (Symbol::cuLaunchKernelEx, "&config, OUT, OUT, 0"),
    (Symbol::cuMemAdvise_v2, "1, 1, CU_MEM_ADVISE_SET_ACCESSED_BY, device"),
    (Symbol::cuMemPrefetchAsync_v2, "1, 1, host, 0, 0"),
    (Symbol::cuMemGetMemPool, "OUT, &device, CU_MEM_ALLOCATION_TYPE_PINNED"),
    (Symbol::cuMemcpyBatchAsync_v2, "OUT, OUT, OUT, 1, OUT, OUT, 1, OUT"),
    (Symbol::cuMemcpy3DBatchAsync_v2, "1, OUT, 0, OUT"),
    (Symbol::cuGraphAddDependencies_v2, "OUT, OUT, OUT, 0, 1"),
    (Symbol::cuGraphGetEdges_v2, "OUT, OUT, OUT, 0, OUT"),
    (Symbol::cuGraphNodeGetDependencies_v2, "OUT, OUT, 0, OUT"),
    (Symbol::cuGraphAddKernelNode_v2, "OUT, OUT, 0, 0, &kernel"),
    (Symbol::cuGraphKernelNodeGetParams_v2, "OUT, OUT"),
    (Symbol::cuGraphAddNode_v2, "OUT, OUT, 0, 0, 0, &node"),
    (Symbol::cuGraphAddNode_v3, "OUT, OUT, 0, 0, 0, &node"),
    (Symbol::cuGraphInstantiateWithFlags, "OUT, OUT, 0"),
    (Symbol::cuGraphExecUpdate_v2, "OUT, OUT, OUT"),
];

/// A program that makes one call over and over.
struct Client {
    name: &'static str,
    program: PathBuf,
    variables: Vec<(&'static str, PathBuf)>,
    /// The index of the client that makes the same call with the driver linked directly.
    baseline: usize,
}

pub(crate) fn run() -> Result<()> {
    let directory = nvidia::driver(DRIVER)?;
    let clients = clients(&directory)?;
    let per_call = clients.iter().map(Client::instructions_per_call).collect::<Result<Vec<_>>>()?;
    let start_up = clients.iter().map(|it| instructions(&it.command(1)));
    let start_up = start_up.collect::<Result<Vec<_>>>()?;
    let nanoseconds =
        medians(9, &clients, |it| Ok(it.command(TIMED_CALLS).succeed().trim().parse::<f64>()?))?;
    let start_times = medians(101, &clients, |it| Ok(cost(&mut it.command(1), &[0])?.time))?;

    let rows = clients.iter().enumerate().map(|(index, Client { name, baseline, .. })| {
        [
            name.to_string(),
            format!("{:+}", per_call[index] - per_call[*baseline]),
            format!("{:.2}", nanoseconds[index]),
            start_up[index].to_string(),
            format!("{:.3}", start_up[index] as f64 / start_up[*baseline] as f64),
            format!("{:.2}", start_times[index].as_secs_f64() * 1e3),
        ]
    });
    let header = ["", "instructions a call", "ns a call", "start-up instructions", "ratio", "ms"];
    print_table(&format!("Calls and start-up, on driver {DRIVER}"), header, rows);

    let empty = Cc::source("int main(void) { return 0; }");
    let no_driver = client("cuInit(0)", 100, "").link(shim()).program();
    let extra =
        instructions(command(&no_driver).arg("1"))? - instructions(&command(&empty.program()))?;
    println!("\nWith no driver, start-up takes {extra} instructions more than an empty program.");

    nvml()?;
    adapters()
}

fn clients(directory: &Path) -> Result<Vec<Client>> {
    let (driver, idle) = (directory.join("libcuda.so.1"), idle_driver());
    let current = client("cuDriverGetVersion(OUT)", 0, "");
    let elapsed = client("cuEventElapsedTime_v2(OUT, OUT, OUT)", 0, "");
    let by_pointer = |set_up| client("pointer(OUT)", 0, set_up);
    let dlsym = r#"pointer = dlsym(dlopen("libcuda.so.1", RTLD_LAZY), "cuDriverGetVersion")"#;
    let get = r#"cuGetProcAddress("cuDriverGetVersion", (void **)&pointer, 12000, 0)"#;

    let on_path = vec![("LD_LIBRARY_PATH", directory.to_owned())];
    let of =
        |name, program, baseline| Client { name, program, variables: on_path.clone(), baseline };
    let stand_in_first =
        format!("{}:{}", stand_in().with_file_name("").display(), directory.display());
    Ok(vec![
        of("linked with `-lcuda`", current.clone().link(&driver).program(), 0),
        of("a `dlsym` table", by_pointer(dlsym).program(), 0),
        of("**shim, native**", current.clone().link(shim()).program(), 0),
        Client {
            variables: vec![("LD_LIBRARY_PATH", stand_in_first.into())],
            ..of("stand-in, native", current.link(&driver).program(), 0)
        },
        of("`cuGetProcAddress`, `-lcuda`", by_pointer(get).link(&driver).program(), 4),
        of("**`cuGetProcAddress`, shim**", by_pointer(get).link(shim()).program(), 4),
        Client {
            name: "idle driver, `-lcuda`",
            program: elapsed.clone().link(&idle).program(),
            variables: Vec::new(),
            baseline: 6,
        },
        Client {
            name: "**idle driver, shim, adapted**",
            program: elapsed.link(shim()).program(),
            variables: vec![("CUDA_SHIM_DRIVER", idle), ("CUDA_SHIM_MAX_DRIVER", "12.2".into())],
            baseline: 6,
        },
        of("Rust, linked with `-lcuda`", cudarc(directory, true)?, 8),
        of("cudarc, dynamic loading", cudarc(directory, false)?, 8),
    ])
}

/// On Debian's real NVML 550.
fn nvml() -> Result<()> {
    let directory = debian::driver(550, "x86_64")?;
    let call = client("nvmlDeviceGetCount_v2(OUT)", 1, "int nvmlDeviceGetCount_v2(void *)");
    let count = |library: PathBuf| {
        let variables = vec![("CUDA_SHIM_DRIVER", directory.clone())];
        let program = call.clone().link(library).program();
        Client { name: "", program, variables, baseline: 0 }.instructions_per_call()
    };
    let extra =
        count(libdir().join("libnvml_shim.so.1"))? - count(directory.join("libnvidia-ml.so.1"))?;
    println!("\nA call of NVML takes {extra} instructions more through the shim.");
    Ok(())
}

fn idle_driver() -> PathBuf {
    let functions = Symbol::all().map(|it| format!("int {it}(void) {{ return 0; }}\n"));
    Cc::source(functions.collect::<String>()).flag("-O2").library("libcuda.so.1")
}

/// Each adapter against a direct call with the same arguments.
fn adapters() -> Result<()> {
    let driver = idle_driver();
    let mut rows = Vec::new();
    for &(symbol, arguments) in ADAPTED {
        let cc = client(&format!("{symbol}({arguments})"), 0, "");
        let count = |library: &Path, cap: String| {
            let variables =
                vec![("CUDA_SHIM_DRIVER", driver.clone()), ("CUDA_SHIM_MAX_DRIVER", cap.into())];
            let program = cc.clone().link(library).program();
            Client { name: "", program, variables, baseline: 0 }.instructions_per_call()
        };
        let direct = count(&driver, String::new())?;
        let before = Symbol::all().map(Symbol::introduced).filter(|&it| it < symbol.introduced());
        let newest = before.max().unwrap_or(oldest_driver(symbol));
        rows.push([
            format!("`{symbol}`"),
            format!("{:+}", count(&shim(), newest.to_string())? - direct),
        ]);
    }
    print_table("Adapters that rearrange arguments", ["", "instructions a call"], rows);
    Ok(())
}

pub(super) fn client(call: &str, expected: u32, set_up: &str) -> Cc {
    let macros =
        format!("#define CALL {call}\n#define EXPECTED {expected}\n#define SET_UP {set_up}\n");
    Cc::source(macros + include_str!("clients/calls.c")).flag("-O2")
}

fn cudarc(driver_directory: &Path, is_direct: bool) -> Result<PathBuf> {
    let sh = Shell::new()?;
    sh.change_dir(sh.create_dir(target_dir().join("bench/cudarc"))?);
    sh.write_file("src/main.rs", include_str!("clients/cudarc.rs"))?;
    sh.write_file(
        "Cargo.toml",
        format!(
            r#"package = {{ name = "client", edition = "2024" }}
               workspace = {{}}
               features.direct = []
               profile.release.lto = true
               [dependencies.cudarc]
               version = "={CUDARC}"
               default-features = false
               features = ["std", "driver", "dynamic-loading", "cuda-13020"]"#
        ),
    )?;
    let features: &[&str] = if is_direct { &["--features", "direct"] } else { &[] };
    cmd!(
        sh,
        "cargo rustc --quiet --release --target-dir target {features...} -- -L {driver_directory}"
    )
    .quiet()
    .run()?;
    let program = sh.current_dir().join(if is_direct { "direct" } else { "dynamic" });
    sh.copy_file("target/release/client", &program)?;
    Ok(program)
}

impl Client {
    fn command(&self, calls: u64) -> Command {
        let mut command = command(&self.program);
        command.arg(calls.to_string()).envs(self.variables.iter().cloned());
        command
    }

    /// The difference between two runs leaves start-up out.
    fn instructions_per_call(&self) -> Result<i64> {
        let [once, twice] = [1, 2].map(|times| instructions(&self.command(times * COUNTED_CALLS)));
        Ok(((twice? - once?) as f64 / COUNTED_CALLS as f64).round() as i64)
    }
}
