//! A whole process that makes one call, wherever the driver is.

use std::env::join_paths;
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::Result;
use cushim_dev::{nvidia, target_dir};
use cushim_tests::{command, shim, stand_in};

use super::calls::{DRIVER, client};
use super::measure::{cost, instructions, medians, print_table, small_memory};

const CROWD: usize = 100_000;

pub(crate) fn run() -> Result<()> {
    let directory = nvidia::driver(DRIVER)?;
    let crowded = tempfile::tempdir_in(target_dir())?;
    for index in 0..CROWD {
        File::create(crowded.path().join(format!("library-{index}.so")))?;
    }

    let call = client("cuDriverGetVersion(OUT)", 0, "");
    let direct = call.clone().link(directory.join("libcuda.so.1")).program();
    let linked = call.link(shim()).program();
    let on_path = ("LD_LIBRARY_PATH", directory.as_path());
    let stand_in_first = join_paths([&stand_in().with_file_name(""), &directory])?;
    let case = |name, program: &PathBuf, variables: &[(&'static str, &Path)]| {
        let variables: Vec<_> =
            variables.iter().map(|&(it, value)| (it, value.to_owned())).collect();
        (name, program.clone(), variables)
    };
    let cases = [
        case("linked with `-lcuda`", &direct, &[on_path]),
        case("shim, driver on the path", &linked, &[on_path]),
        case("the same, kernels off", &linked, &[on_path, ("CUDA_SHIM_KERNELS", "off".as_ref())]),
        case("shim, driver off the path", &linked, &[("CUDA_SHIM_DRIVER", &directory)]),
        case("stand-in", &direct, &[("LD_LIBRARY_PATH", stand_in_first.as_ref())]),
        case("no driver", &linked, &[]),
        case(
            "no driver, 100,000 files on the path",
            &linked,
            &[("LD_LIBRARY_PATH", crowded.path())],
        ),
    ];
    let commands = cases.each_ref().map(|(_, program, variables)| {
        move || {
            let mut command = command(program);
            // The loader takes 500 instructions over each variable, so every case has this one.
            command.arg("1").env("CUDA_SHIM_KERNELS", "on").envs(variables.iter().cloned());
            command
        }
    });
    let times = medians(101, &commands, |it| Ok(cost(&mut it(), &[0])?.time.as_secs_f64()))?;
    let costs = times.into_iter().zip(medians(11, &commands, |it| small_memory(&it()))?);
    let counts = commands.iter().map(|it| instructions(&it())).collect::<Result<Vec<_>>>()?;
    let rows =
        cases.iter().zip(costs).zip(&counts).map(|(((name, ..), (time, memory)), &count)| {
            [
                name.to_string(),
                count.to_string(),
                format!("{:.3}", count as f64 / counts[0] as f64),
                format!("{:.1}", time * 1e3),
                format!("{:.1} MB", memory as f64 / 1e6),
            ]
        });
    print_table("Start-up", ["", "instructions", "ratio", "ms", "peak memory"], rows);
    Ok(())
}
