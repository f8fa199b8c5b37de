//! `calls.c` for cudarc. With the feature `direct` it links the driver instead, as a baseline.

use std::process::ExitCode;
use std::time::Instant;

#[cfg(not(feature = "direct"))]
use cudarc::driver::sys::cuDriverGetVersion;

#[cfg(feature = "direct")]
#[link(name = "cuda")]
unsafe extern "C" {
    fn cuDriverGetVersion(version: *mut i32) -> u32;
}

fn main() -> ExitCode {
    let count: u64 = std::env::args().nth(1).unwrap().parse().unwrap();
    let mut version = 0;
    // SAFETY: the pointer is to a local of the right type.
    let mut call = || unsafe { cuDriverGetVersion(&mut version) } as u32;
    if count > 1 {
        let start = Instant::now();
        (0..count).for_each(|_| _ = call());
        println!("{}", start.elapsed().as_nanos() as f64 / count as f64);
    }
    ExitCode::from(u8::from(call() != 0))
}
