//! Asks NVML which GPUs the host has.

use std::ffi::{OsStr, c_int, c_uint, c_void};
use std::io::Write;
use std::process::Stdio;
use std::ptr;
use std::time::Duration;

use anyhow::Result;
use cushim_fatbin::Gpu;
use libloading::Library;

use crate::Outcome;
use crate::isolated::{self, Event, Isolated};

const TIME_LIMIT: Duration = Duration::from_secs(10);

/// `None` if the NVML at `path` fails, crashes or hangs.
pub(super) fn ask(path: &OsStr) -> Option<Vec<Gpu>> {
    let arguments = ["run".as_ref(), "--ask-nvml".as_ref(), "--".as_ref(), path];
    let mut child = Isolated::start(&arguments, Stdio::null(), TIME_LIMIT).ok()?;
    let Event::Line(line) = child.next_event().ok()? else { return None };
    line.split_whitespace().map(|number| Gpu::new(number.parse().ok()?)).collect()
}

/// The child's side.
pub(super) fn answer(path: &OsStr) -> Result<Outcome> {
    let mut parent = isolated::pipe_to_parent()?;
    let Some(gpus) = query(path) else { return Ok(Outcome::Finding) };
    let numbers: Vec<_> = gpus.iter().map(|gpu| gpu.number().to_string()).collect();
    writeln!(parent, "{}", numbers.join(" "))?;
    Ok(Outcome::Fine)
}

fn query(path: &OsStr) -> Option<Vec<Gpu>> {
    type Device = *mut c_void;
    type Call = unsafe extern "C" fn() -> c_int;
    type GetDevice = unsafe extern "C" fn(c_uint, *mut Device) -> c_int;
    type GetCount = unsafe extern "C" fn(*mut c_uint) -> c_int;
    type GetCapability = unsafe extern "C" fn(Device, *mut c_uint, *mut c_uint) -> c_int;

    // SAFETY: this is the NVML that belongs to the host's driver, these are the signatures that it
    // documents, and each pointer is to a live local. The library stays loaded, as it has threads.
    unsafe {
        let nvml = Box::leak(Box::new(Library::new(path).ok()?));
        let init = nvml.get::<Call>("nvmlInit_v2").ok()?;
        let shut_down = nvml.get::<Call>("nvmlShutdown").ok()?;
        let get_count = nvml.get::<GetCount>("nvmlDeviceGetCount_v2").ok()?;
        let get_device = nvml.get::<GetDevice>("nvmlDeviceGetHandleByIndex_v2").ok()?;
        let get_capability =
            nvml.get::<GetCapability>("nvmlDeviceGetCudaComputeCapability").ok()?;
        if init() != 0 {
            return None;
        }
        let mut count = 0;
        get_count(&mut count);
        let gpus = (0..count).filter_map(|index| {
            let (mut device, mut major, mut minor) = (ptr::null_mut(), 0, 0);
            let is_known = get_device(index, &mut device) == 0
                && get_capability(device, &mut major, &mut minor) == 0;
            Gpu::new(major * 10 + minor).filter(|_| is_known)
        });
        let gpus = gpus.collect();
        shut_down();
        Some(gpus)
    }
}
