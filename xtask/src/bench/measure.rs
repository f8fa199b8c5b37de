//! What the benchmarks share: clocks, counters and tables.

use std::mem::MaybeUninit;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, io};

use anyhow::{Context, Result, ensure};

/// What one run of a command cost.
#[derive(Clone, Copy, Debug)]
pub(super) struct Cost {
    pub(super) time: Duration,
    /// The peak resident set, in bytes. Linux never reports less than this process's own at the
    /// time of the fork, so keep that small.
    pub(super) memory: u64,
}

/// Runs `command`, which must exit with one of `statuses`, and discards its stdout.
pub(super) fn cost(command: &mut Command, statuses: &[i32]) -> Result<Cost> {
    let start = Instant::now();
    let child = command.stdout(Stdio::null()).spawn();
    let pid = child.with_context(|| format!("cannot run {command:?}"))?.id().cast_signed();
    let (mut status, mut usage) = (0, MaybeUninit::uninit());
    // SAFETY: both pointers are to locals, and `usage` is filled when the call succeeds.
    let usage = unsafe {
        ensure!(
            libc::wait4(pid, &mut status, 0, usage.as_mut_ptr()) == pid,
            io::Error::last_os_error()
        );
        usage.assume_init()
    };
    let time = start.elapsed();
    let is_expected = libc::WIFEXITED(status) && statuses.contains(&libc::WEXITSTATUS(status));
    ensure!(is_expected, "{command:?} ended with wait status {status:#x}");
    Ok(Cost { time, memory: usage.ru_maxrss.cast_unsigned() * 1024 })
}

/// The peak resident set of a program that is smaller than this one, by GNU time.
pub(super) fn small_memory(command: &Command) -> Result<u64> {
    let output = under("/usr/bin/time", &["--format=%M"], command).output()?;
    ensure!(output.status.success(), "{command:?} failed");
    Ok(str::from_utf8(&output.stderr)?.trim().parse::<u64>()? * 1024)
}

fn under(tool: &str, flags: &[&str], command: &Command) -> Command {
    let mut tool = Command::new(tool);
    tool.args(flags).arg(command.get_program()).args(command.get_args()).env_clear();
    tool.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    tool
}

/// The median seconds of a command that changes nothing, and that run's peak memory in bytes. One
/// run before them fills the page cache.
pub(super) fn warm(command: &mut Command, statuses: &[i32]) -> Result<(f64, u64)> {
    cost(command, statuses)?;
    let sample = |(): &()| cost(command, statuses).map(|it| (it.time.as_secs_f64(), it.memory));
    Ok(medians(5, &[()], sample)?[0])
}

/// The median for each contender. They take turns, so that a busy moment slows all alike.
pub(super) fn medians<C, T: PartialOrd + Copy>(
    rounds: usize,
    contenders: &[C],
    mut sample: impl FnMut(&C) -> Result<T>,
) -> Result<Vec<T>> {
    let mut samples = vec![Vec::new(); contenders.len()];
    for _ in 0..rounds {
        for (contender, samples) in contenders.iter().zip(&mut samples) {
            samples.push(sample(contender)?);
        }
    }
    Ok(samples.into_iter().map(median).collect())
}

pub(super) fn median<T: PartialOrd + Copy>(mut samples: Vec<T>) -> T {
    samples.sort_by(|a, b| a.partial_cmp(b).expect("a measurement is a number"));
    samples[samples.len() / 2]
}

/// How many instructions `command` executes in user space, by callgrind.
pub(super) fn instructions(command: &Command) -> Result<u64> {
    let profile = tempfile::NamedTempFile::new()?;
    let output = format!("--callgrind-out-file={}", profile.path().display());
    cost(&mut under("valgrind", &["--quiet", "--tool=callgrind", &output], command), &[0])?;

    let profile = fs::read_to_string(profile.path())?;
    let total = profile.lines().find_map(|line| line.strip_prefix("summary: "));
    Ok(total.context("callgrind wrote no summary")?.trim().parse()?)
}

pub(super) fn print_table<const N: usize>(
    title: &str,
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) {
    println!("\n### {title}\n\n| {} |\n|{}", header.join(" | "), "---|".repeat(N));
    rows.into_iter().for_each(|row| println!("| {} |", row.join(" | ")));
}
