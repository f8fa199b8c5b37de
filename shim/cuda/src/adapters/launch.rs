//! Functions and launches.

use core::ffi::c_void;

use super::{INVALID, REFUSED, array};
use crate::sys::*;

pub(super) unsafe fn cuLaunchKernelEx(
    call: impl row::cuLaunchKernelEx,
    config: *const CUlaunchConfig,
    function: CUfunction,
    params: *mut *mut c_void,
    extra: *mut *mut c_void,
) -> CUresult {
    // SAFETY: `config` is null or valid, and the rest is passed on.
    unsafe {
        match config.as_ref() {
            Some(config) if config.numAttrs == 0 => {
                launch(call, config, function, params, extra, false)
            }
            Some(config) => launch_with_attributes(call, config, function, params, extra),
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
unsafe fn launch_with_attributes(
    call: impl row::cuLaunchKernelEx,
    config: &CUlaunchConfig,
    function: CUfunction,
    params: *mut *mut c_void,
    extra: *mut *mut c_void,
) -> CUresult {
    // SAFETY: `config` holds that many attributes. An attribute's `id` says which member of its
    // value is set.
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
        launch(call, config, function, params, extra, is_cooperative)
    }
}

/// # Safety
///
/// As for `cuLaunchKernelEx`.
#[inline(always)]
unsafe fn launch(
    call: impl row::cuLaunchKernelEx,
    config: &CUlaunchConfig,
    function: CUfunction,
    params: *mut *mut c_void,
    extra: *mut *mut c_void,
    is_cooperative: bool,
) -> CUresult {
    let (gx, gy, gz) = (config.gridDimX, config.gridDimY, config.gridDimZ);
    let (bx, by, bz) = (config.blockDimX, config.blockDimY, config.blockDimZ);
    let (shared, stream) = (config.sharedMemBytes, config.hStream);
    // SAFETY: the older calls take the same function, stream and parameters.
    unsafe {
        if !is_cooperative {
            call.cuLaunchKernel(function, gx, gy, gz, bx, by, bz, shared, stream, params, extra)
        } else if extra.is_null() {
            call.cuLaunchCooperativeKernel(function, gx, gy, gz, bx, by, bz, shared, stream, params)
        } else {
            REFUSED
        }
    }
}

pub(super) unsafe fn cuLaunchHostFunc_v2(
    call: impl row::cuLaunchHostFunc_v2,
    stream: CUstream,
    function: CUhostFn,
    data: *mut c_void,
    mode: CUhostTaskSyncMode,
) -> CUresult {
    match mode {
        // SAFETY: the older calls ask no more of these arguments than this entry point does.
        CU_HOST_TASK_BLOCKING => unsafe { call.cuLaunchHostFunc(stream, function, data) },
        CU_HOST_TASK_SPINWAIT => REFUSED,
        _ => INVALID,
    }
}

pub(super) unsafe fn cuFuncGetParamCount(
    call: impl row::cuFuncGetParamCount,
    function: CUfunction,
    count: *mut usize,
) -> CUresult {
    // SAFETY: `count` is null or valid, and the handle is passed on. The rest are locals.
    unsafe {
        count_params(function, count, |index| {
            call.cuFuncGetParamInfo(function, index, &mut 0, &mut 0)
        })
    }
}

pub(super) unsafe fn cuKernelGetParamCount(
    call: impl row::cuKernelGetParamCount,
    kernel: CUkernel,
    count: *mut usize,
) -> CUresult {
    // SAFETY: `count` is null or valid, and the handle is passed on. The rest are locals.
    unsafe {
        count_params(kernel, count, |index| {
            call.cuKernelGetParamInfo(kernel, index, &mut 0, &mut 0)
        })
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
                // SAFETY: it is not null, so it is valid.
                unsafe { count.write(index) };
                return CUDA_SUCCESS;
            }
            result => attempt!(result),
        }
    }
    REFUSED
}
