//! Functions and launches.

use core::ffi::c_void;

use super::{INVALID, REFUSED, array};
use crate::sys::*;

pub(super) unsafe extern "C" fn cuLaunchKernelEx<const PER_THREAD: bool>(
    config: *const CUlaunchConfig,
    function: CUfunction,
    params: *mut *mut c_void,
    extra: *mut *mut c_void,
) -> CUresult {
    // SAFETY: the caller's.
    unsafe {
        match config.as_ref() {
            Some(it) if it.numAttrs == 0 => {
                launch::<PER_THREAD>(it, function, params, extra, false)
            }
            Some(it) => launch_with_attributes::<PER_THREAD>(it, function, params, extra),
            None => INVALID,
        }
    }
}

/// Kept apart so that a launch with no attributes does not pay for its registers.
///
/// # Safety
///
/// As for `cuLaunchKernelEx`.
#[inline(never)]
unsafe fn launch_with_attributes<const PER_THREAD: bool>(
    config: &CUlaunchConfig,
    function: CUfunction,
    params: *mut *mut c_void,
    extra: *mut *mut c_void,
) -> CUresult {
    // SAFETY: the caller's. An attribute's `id` says which member of its value is set.
    unsafe {
        let Some(attributes) = array(config.attrs, config.numAttrs as usize) else {
            return INVALID;
        };
        let mut is_cooperative = false;
        for attribute in attributes {
            match attribute.id {
                CU_LAUNCH_ATTRIBUTE_IGNORE => {}
                CU_LAUNCH_ATTRIBUTE_COOPERATIVE => {
                    is_cooperative = attribute.value.cooperative != 0
                }
                _ => return REFUSED,
            }
        }
        launch::<PER_THREAD>(config, function, params, extra, is_cooperative)
    }
}

/// # Safety
///
/// As for `cuLaunchKernelEx`.
#[inline(always)]
unsafe fn launch<const PER_THREAD: bool>(
    config: &CUlaunchConfig,
    function: CUfunction,
    params: *mut *mut c_void,
    extra: *mut *mut c_void,
    is_cooperative: bool,
) -> CUresult {
    let (gx, gy, gz) = (config.gridDimX, config.gridDimY, config.gridDimZ);
    let (bx, by, bz) = (config.blockDimX, config.blockDimY, config.blockDimZ);
    let (shared, stream) = (config.sharedMemBytes, config.hStream);
    let plain = call::cuLaunchKernel::<PER_THREAD>;
    let cooperative = call::cuLaunchCooperativeKernel::<PER_THREAD>;
    // SAFETY: the caller's.
    unsafe {
        if !is_cooperative {
            plain(function, gx, gy, gz, bx, by, bz, shared, stream, params, extra)
        } else if extra.is_null() {
            cooperative(function, gx, gy, gz, bx, by, bz, shared, stream, params)
        } else {
            REFUSED
        }
    }
}

pub(super) unsafe extern "C" fn cuLaunchHostFunc_v2<const PER_THREAD: bool>(
    stream: CUstream,
    function: CUhostFn,
    data: *mut c_void,
    mode: CUhostTaskSyncMode,
) -> CUresult {
    match mode {
        // SAFETY: the caller's.
        CU_HOST_TASK_BLOCKING => unsafe {
            call::cuLaunchHostFunc::<PER_THREAD>(stream, function, data)
        },
        CU_HOST_TASK_SPINWAIT => REFUSED,
        _ => INVALID,
    }
}

pub(super) unsafe extern "C" fn cuFuncGetParamCount(
    function: CUfunction,
    count: *mut usize,
) -> CUresult {
    // SAFETY: the caller's, and pointers to temporaries.
    unsafe {
        count_params(function, count, |it| call::cuFuncGetParamInfo(function, it, &mut 0, &mut 0))
    }
}

pub(super) unsafe extern "C" fn cuKernelGetParamCount(
    kernel: CUkernel,
    count: *mut usize,
) -> CUresult {
    // SAFETY: the caller's, and pointers to temporaries.
    unsafe {
        count_params(kernel, count, |it| call::cuKernelGetParamInfo(kernel, it, &mut 0, &mut 0))
    }
}

/// The count is the first index that `describe` calls an invalid value.
///
/// # Safety
///
/// `count` is null or valid.
unsafe fn count_params(
    handle: *mut c_void,
    count: *mut usize,
    describe: impl Fn(usize) -> CUresult,
) -> CUresult {
    /// A kernel's parameters take less than this many bytes.
    const MAX_PARAMS: usize = 1 << 15;

    if handle.is_null() || count.is_null() {
        return INVALID;
    }
    for index in 0..MAX_PARAMS {
        match describe(index) {
            INVALID => {
                // SAFETY: the caller's.
                unsafe { count.write(index) };
                return CUDA_SUCCESS;
            }
            result => attempt!(result),
        }
    }
    REFUSED
}
