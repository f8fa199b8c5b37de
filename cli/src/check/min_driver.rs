//! The driver that `cuda-shim run` asks for on a program's behalf.

use std::ffi::{OsStr, c_int, c_uint, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr;

use cushim_fatbin::Gpu;
use cushim_locate::{Host, Search, companions};
use cushim_version::ApiVersion;
use libloading::Library;

use crate::check::Mode;
use crate::check::report::Oldest;
use crate::compilers;
use cushim_inspect::Uses as Facts;

/// The oldest driver that `program` and the libraries that it links need on this host: the value
/// for `CUDA_SHIM_MIN_DRIVER`. `None` if they show no need, as for a script or an unreadable file.
pub fn min_driver(program: &Path, mode: Mode) -> Option<ApiVersion> {
    let mut files = Vec::new();
    for (_, library) in cushim_inspect::Loader::of_this_process().closure_of(program)?.files() {
        let Ok(file) = std::fs::File::open(&library.path) else { continue };
        files.extend(cushim_elf::Elf::read(&file).ok().and_then(|elf| Facts::linked(&elf).ok()));
    }
    let kernels_need = |gpus: &[Gpu]| {
        let bounds = files.iter().filter_map(|it| it.kernels.oldest_driver(mode, gpus));
        bounds.map(|bound| bound.driver).max()
    };
    let at_least = files.iter().filter_map(|facts| Oldest::of(facts, mode, &[]).driver).max();

    // A GPU that has no cubin needs a driver as new as the PTX.
    let at_most = kernels_need(&compilers::gpus()).filter(|it| it.0 > 0);
    let gpus = at_most.filter(|_| at_most > at_least).and_then(gpus_if_older_than);
    at_least.max(gpus.and_then(|gpus| kernels_need(&gpus)).filter(|it| it.0 > 0))
}

/// This host's GPUs, if its usual driver is older than `version`. Asking wakes them, which takes time.
fn gpus_if_older_than(version: ApiVersion) -> Option<Vec<Gpu>> {
    let host = Host::current();
    let mut search = Search::new(&host);
    let (candidate, driver) = search.choose().filter(|it| it.1.offers() < Some(version))?;
    let all = companions::all(&host, &candidate.path, driver);
    let nvml = all.iter().find(|it| it.name == companions::NVML.as_bytes())?;
    ask_nvml(OsStr::from_bytes(&nvml.path))
}

fn ask_nvml(path: &OsStr) -> Option<Vec<Gpu>> {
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
