//! The driver and the GPUs that images are loaded for.

use alloc::vec::Vec;
use core::mem::transmute;

use cushim_abi::Symbol;
use cushim_dispatch::{Address, RacyOnce, keeping_errno};
use cushim_fatbin::plan::{Abilities, Request};
use cushim_fatbin::{Gpu, Kind};
use cushim_locate::process;

use crate::driver;
use crate::sys::*;

static GPUS: RacyOnce<Vec<Gpu>> = RacyOnce::new();

/// `None` for a driver whose images are left alone.
#[inline]
pub(super) fn request(is_linking: bool) -> Option<Request> {
    static LOADING: RacyOnce<Option<Request>> = RacyOnce::new();
    let loading = LOADING.get_or_init(|| {
        let abilities = Abilities::of(driver::get()?.version())?;
        let is_set = |name| process::variable(name).is_some_and(|value| value.as_bytes() == b"1");
        let only = match (is_set(c"CUDA_FORCE_PTX_JIT"), is_set(c"CUDA_DISABLE_PTX_JIT")) {
            (true, _) => Some(Kind::Ptx),
            (false, true) => Some(Kind::Cubin),
            (false, false) => None,
        };
        Some(Request { abilities, is_linking: false, only })
    });
    loading.map(|request| Request { is_linking, ..request })
}

/// Each kind of GPU that the process sees, if the driver has been asked.
#[inline]
pub(super) fn known_gpus() -> Option<&'static [Gpu]> {
    GPUS.get().map(Vec::as_slice)
}

/// The same, asking if need be. `None` before `cuInit`, when the load fails anyway.
pub(super) fn gpus() -> Option<&'static [Gpu]> {
    known_gpus().or_else(|| {
        let gpus = keeping_errno(ask_for_gpus)?;
        Some(GPUS.get_or_init(|| gpus).as_slice())
    })
}

#[cold]
fn ask_for_gpus() -> Option<Vec<Gpu>> {
    let export = |symbol| driver::get()?.export(symbol);
    let succeeds = |result| (result == CUDA_SUCCESS).then_some(());
    let mut gpus = Vec::new();
    // SAFETY: each function has the prototype of its name, and each pointer is to a local.
    unsafe {
        let get_count =
            transmute::<Address, prototype::cuDeviceGetCount>(export(Symbol::cuDeviceGetCount)?);
        let get = transmute::<Address, prototype::cuDeviceGet>(export(Symbol::cuDeviceGet)?);
        let get_attribute = transmute::<Address, prototype::cuDeviceGetAttribute>(export(
            Symbol::cuDeviceGetAttribute,
        )?);
        let mut count = 0;
        succeeds(get_count(&mut count))?;
        for ordinal in 0..count {
            let (mut device, mut major, mut minor) = (0, 0, 0);
            succeeds(get(&mut device, ordinal))?;
            succeeds(get_attribute(
                &mut major,
                CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                device,
            ))?;
            succeeds(get_attribute(
                &mut minor,
                CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
                device,
            ))?;
            let gpu = Gpu::new(major.wrapping_mul(10).wrapping_add(minor).cast_unsigned())?;
            if !gpus.contains(&gpu) {
                gpus.try_reserve(1).ok()?;
                gpus.push(gpu);
            }
        }
    }
    Some(gpus)
}
