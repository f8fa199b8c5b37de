//! Managed memory, pools and multicast objects.

use core::ffi::c_void;
use core::mem;

use super::stream::beside_captures;
use super::{INVALID, REFUSED, once_initialized};
use crate::sys::*;

/// `CU_DEVICE_CPU`.
const CPU: CUdevice = -1;

/// How the old calls name `location`, or the error to return.
pub(super) fn device_of(
    call: impl calls::cuCtxGetCurrent,
    location: CUmemLocation,
) -> Result<CUdevice, CUresult> {
    // SAFETY: any bits are an `int`, and it counts only where the type says so.
    match (location.r#type, unsafe { location.anon.id }) {
        (CU_MEM_LOCATION_TYPE_DEVICE, device @ 0..) => Ok(device),
        // Passed on, -1 would mean the host.
        (CU_MEM_LOCATION_TYPE_DEVICE, _) => Err(once_initialized(call, CUDA_ERROR_INVALID_DEVICE)),
        (CU_MEM_LOCATION_TYPE_HOST, _) => Ok(CPU),
        (CU_MEM_LOCATION_TYPE_INVALID, _) => Err(INVALID),
        _ => Err(REFUSED),
    }
}

/// Most calls that take a location report a device that does not exist as an invalid value.
pub(super) fn without_device_error(result: CUresult) -> CUresult {
    if result == CUDA_ERROR_INVALID_DEVICE { INVALID } else { result }
}

pub(super) unsafe fn cuMemAdvise_v2(
    call: impl row::cuMemAdvise_v2,
    start: CUdeviceptr,
    size: usize,
    advice: CUmem_advise,
    location: CUmemLocation,
) -> CUresult {
    let ignores_location = matches!(
        advice,
        CU_MEM_ADVISE_SET_READ_MOSTLY
            | CU_MEM_ADVISE_UNSET_READ_MOSTLY
            | CU_MEM_ADVISE_UNSET_PREFERRED_LOCATION
    );
    let device = match location.r#type {
        CU_MEM_LOCATION_TYPE_DEVICE..=CU_MEM_LOCATION_TYPE_HOST_NUMA_CURRENT
            if ignores_location =>
        {
            Ok(CPU)
        }
        _ => device_of(call, location),
    };
    without_device_error(match device {
        Ok(device) => beside_captures(call, || {
            // SAFETY: the older call asks no more of these arguments than this entry point does.
            unsafe { call.cuMemAdvise(start, size, advice, device) }
        }),
        Err(error) => error,
    })
}

pub(super) unsafe fn cuMemPrefetchAsync_v2(
    call: impl row::cuMemPrefetchAsync_v2,
    start: CUdeviceptr,
    size: usize,
    location: CUmemLocation,
    flags: u32,
    stream: CUstream,
) -> CUresult {
    match device_of(call, location) {
        _ if flags != 0 => INVALID,
        // SAFETY: the older calls ask no more of these arguments than this entry point does.
        Ok(device) => unsafe { call.cuMemPrefetchAsync(start, size, device, stream) },
        Err(error) => error,
    }
}

pub(super) unsafe fn cuMemGetDefaultMemPool(
    call: impl row::cuMemGetDefaultMemPool,
    pool: *mut CUmemoryPool,
    location: *mut CUmemLocation,
    kind: CUmemAllocationType,
) -> CUresult {
    // SAFETY: `location` is null or valid, and `pool` is passed on.
    unsafe {
        on_device(call, location, kind, |device| call.cuDeviceGetDefaultMemPool(pool, device))
    }
}

pub(super) unsafe fn cuMemGetMemPool(
    call: impl row::cuMemGetMemPool,
    pool: *mut CUmemoryPool,
    location: *mut CUmemLocation,
    kind: CUmemAllocationType,
) -> CUresult {
    // SAFETY: `location` is null or valid, and `pool` is passed on.
    unsafe { on_device(call, location, kind, |device| call.cuDeviceGetMemPool(pool, device)) }
}

pub(super) unsafe fn cuMemSetMemPool(
    call: impl row::cuMemSetMemPool,
    location: *mut CUmemLocation,
    kind: CUmemAllocationType,
    pool: CUmemoryPool,
) -> CUresult {
    // SAFETY: `location` is null or valid, and `pool` is passed on.
    unsafe { on_device(call, location, kind, |device| call.cuDeviceSetMemPool(device, pool)) }
}

/// Runs `work` if the pool in question is a device's pinned one, the only kind the old calls know.
///
/// # Safety
///
/// `location` is null or valid.
unsafe fn on_device(
    call: impl calls::cuCtxGetCurrent,
    location: *const CUmemLocation,
    kind: CUmemAllocationType,
    work: impl FnOnce(CUdevice) -> CUresult,
) -> CUresult {
    // SAFETY: `location` is null or valid. A device's location has its `id` set.
    unsafe {
        match (location.as_ref(), kind) {
            (None, _) | (_, CU_MEM_ALLOCATION_TYPE_INVALID) => once_initialized(call, INVALID),
            (Some(location), CU_MEM_ALLOCATION_TYPE_PINNED)
                if location.r#type == CU_MEM_LOCATION_TYPE_DEVICE =>
            {
                without_device_error(work(location.anon.id))
            }
            _ => REFUSED,
        }
    }
}

pub(super) unsafe fn cuMulticastBindMem_v2(
    call: impl row::cuMulticastBindMem_v2,
    multicast: CUmemGenericAllocationHandle,
    device: CUdevice,
    offset: usize,
    memory: CUmemGenericAllocationHandle,
    memory_offset: usize,
    size: usize,
    flags: u64,
) -> CUresult {
    // SAFETY: the older calls ask no more of these arguments than this entry point does.
    unsafe {
        attempt!(require_on_device(call, memory, device));
        call.cuMulticastBindMem(multicast, offset, memory, memory_offset, size, flags)
    }
}

pub(super) unsafe fn cuMulticastBindAddr_v2(
    call: impl row::cuMulticastBindAddr_v2,
    multicast: CUmemGenericAllocationHandle,
    device: CUdevice,
    offset: usize,
    start: CUdeviceptr,
    size: usize,
    flags: u64,
) -> CUresult {
    let mut memory = 0;
    // SAFETY: the older calls ask no more of these arguments than this entry point does. The rest
    // are locals.
    unsafe {
        if start == 0 {
            return once_initialized(call, INVALID);
        }
        if call.cuMemRetainAllocationHandle(&mut memory, start as *mut c_void) != CUDA_SUCCESS {
            return once_initialized(call, REFUSED);
        }
        let placed = require_on_device(call, memory, device);
        attempt!(call.cuMemRelease(memory));
        attempt!(placed);
        call.cuMulticastBindAddr(multicast, offset, start, size, flags)
    }
}

/// The old calls bind for the device that holds the memory, so that must be the one asked for.
///
/// # Safety
///
/// `memory` is a handle that the driver may be given.
unsafe fn require_on_device(
    call: impl calls::cuMemGetAllocationPropertiesFromHandle,
    memory: CUmemGenericAllocationHandle,
    device: CUdevice,
) -> CUresult {
    // SAFETY: the driver may be given `memory`. Zero is valid for every field, and any bits are an
    // `int`.
    unsafe {
        let mut properties: CUmemAllocationProp = mem::zeroed();
        attempt!(call.cuMemGetAllocationPropertiesFromHandle(&mut properties, memory));
        let CUmemLocation { r#type, anon } = properties.location;
        if r#type == CU_MEM_LOCATION_TYPE_DEVICE && anon.id == device {
            CUDA_SUCCESS
        } else {
            REFUSED
        }
    }
}
