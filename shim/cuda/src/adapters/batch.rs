//! Batches of copies and of prefetches.
//!
//! A driver checks a batch's attributes first, and then enqueues its items in turn until one fails.
//! Those before that one still run, so a loop of single calls does the same.

use core::{iter, ptr};

use cushim_abi::{Route, Symbol};

use super::memory::{device_of, without_device_error};
use super::stream::{LEGACY_STREAM, beside_captures, explicit, require_no_capture};
use super::{INVALID, REFUSED, array, once_initialized, put};
use crate::driver;
use crate::sys::*;

pub(super) unsafe fn cuMemcpy3DBatchAsync_v2(
    call: impl row::cuMemcpy3DBatchAsync_v2,
    count: usize,
    copies: *mut CUDA_MEMCPY3D_BATCH_OP,
    flags: u64,
    stream: CUstream,
) -> CUresult {
    // Unlike the first variant, it takes no null stream in either mode.
    if stream.is_null() {
        return INVALID;
    }
    // SAFETY: the older calls ask no more of these arguments than this entry point does. The rest
    // are locals.
    unsafe { call.cuMemcpy3DBatchAsync(count, copies, &mut 0, flags, stream) }
}

pub(super) unsafe fn cuMemcpy3DWithAttributesAsync(
    call: impl row::cuMemcpy3DWithAttributesAsync,
    copy: *mut CUDA_MEMCPY3D_BATCH_OP,
    flags: u64,
    stream: CUstream,
) -> CUresult {
    // SAFETY: the older calls ask no more of these arguments than this entry point does.
    unsafe { call.cuMemcpy3DBatchAsync_v2(1, copy, flags, explicit(call, stream)) }
}

pub(super) unsafe fn cuMemcpyWithAttributesAsync(
    call: impl row::cuMemcpyWithAttributesAsync,
    mut to: CUdeviceptr,
    mut from: CUdeviceptr,
    mut size: usize,
    attributes: *mut CUmemcpyAttributes,
    stream: CUstream,
) -> CUresult {
    let stream = explicit(call, stream);
    // SAFETY: the older calls ask no more of these arguments than this entry point does. The rest
    // are locals.
    unsafe {
        call.cuMemcpyBatchAsync_v2(&mut to, &mut from, &mut size, 1, attributes, &mut 0, 1, stream)
    }
}

pub(super) unsafe fn cuMemcpyBatchAsync_v2(
    call: impl row::cuMemcpyBatchAsync_v2,
    to: *mut CUdeviceptr,
    from: *mut CUdeviceptr,
    sizes: *mut usize,
    count: usize,
    attributes: *mut CUmemcpyAttributes,
    starts: *mut usize,
    run_count: usize,
    stream: CUstream,
) -> CUresult {
    // Unlike the first variant, it takes no null stream in either mode.
    if stream.is_null() {
        return INVALID;
    }
    // SAFETY: the older calls ask no more of these arguments than this entry point does. The rest
    // are locals.
    unsafe {
        call.cuMemcpyBatchAsync(
            to, from, sizes, count, attributes, starts, run_count, &mut 0, stream,
        )
    }
}

pub(super) unsafe fn cuMemcpyBatchAsync(
    call: impl row::cuMemcpyBatchAsync,
    to: *mut CUdeviceptr,
    from: *mut CUdeviceptr,
    sizes: *mut usize,
    count: usize,
    attributes: *mut CUmemcpyAttributes,
    starts: *mut usize,
    run_count: usize,
    failed: *mut usize,
    stream: CUstream,
) -> CUresult {
    if stream.is_null() && !call.is_per_thread() {
        return INVALID;
    }
    // SAFETY: each array is null or has the stated length, and `failed` is null or valid.
    unsafe {
        let arrays = (array(to, count), array(from, count), array(sizes, count));
        let runs = Runs::new(attributes, starts, run_count, count)
            .filter(|runs| stream != LEGACY_STREAM && runs.values.iter().all(is_valid));
        let ((Some(to), Some(from), Some(sizes)), Some(runs)) = (arrays, runs) else {
            put(failed, usize::MAX);
            return once_initialized(call, INVALID);
        };
        attempt!(require_no_capture(call, stream));

        let copies = to.iter().zip(from).zip(sizes).zip(runs.each());
        let copies = copies.map(|(((&to, &from), &size), attributes)| SingleCopy {
            to,
            from,
            size,
            order: attributes.srcAccessOrder,
        });
        let mut is_source_lent = false;
        let result = copy_each(call, copies, stream, failed, &mut is_source_lent);
        // Such a source is the caller's again once the call returns, also with an error.
        let waited = if is_source_lent { wait(call, stream) } else { CUDA_SUCCESS };
        attempt!(result);
        waited
    }
}

struct SingleCopy {
    to: CUdeviceptr,
    from: CUdeviceptr,
    size: usize,
    order: CUmemcpySrcAccessOrder,
}

/// Sets `is_source_lent` once it has enqueued a copy whose source is valid only during the call.
///
/// # Safety
///
/// The copies and `stream` may be given to the driver, and `failed` is null or valid.
unsafe fn copy_each(
    call: impl row::cuMemcpyBatchAsync,
    copies: impl Iterator<Item = SingleCopy>,
    stream: CUstream,
    failed: *mut usize,
    is_source_lent: &mut bool,
) -> CUresult {
    let mut is_drained = false;
    // SAFETY: each call gets only what this function's conditions cover.
    unsafe {
        for (index, SingleCopy { to, from, size, order }) in copies.enumerate() {
            put(failed, index);
            if to == 0 || from == 0 || size == 0 {
                return INVALID;
            }
            // A single copy may read pageable memory at once, ahead of the work in the stream.
            let is_ordered = order == CU_MEMCPY_SRC_ACCESS_ORDER_STREAM;
            if is_ordered && !is_drained && is_pageable(call, from) {
                attempt!(wait(call, stream));
                is_drained = true;
            }
            attempt!(call.cuMemcpyAsync(to, from, size, stream));
            *is_source_lent |= order == CU_MEMCPY_SRC_ACCESS_ORDER_DURING_API_CALL;
        }
        put(failed, usize::MAX);
    }
    CUDA_SUCCESS
}

/// # Safety
///
/// `stream` is a handle that the driver may be given.
unsafe fn wait(call: impl row::cuMemcpyBatchAsync, stream: CUstream) -> CUresult {
    // SAFETY: the driver may be given `stream`.
    beside_captures(call, || unsafe { call.cuStreamSynchronize(stream) })
}

fn is_valid(attributes: &CUmemcpyAttributes) -> bool {
    let orders = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM..=CU_MEMCPY_SRC_ACCESS_ORDER_ANY;
    orders.contains(&attributes.srcAccessOrder)
        && attributes.flags <= CU_MEMCPY_FLAG_PREFER_OVERLAP_WITH_COMPUTE
}

/// Whether `address` is outside all that the driver has allocated or registered.
fn is_pageable(call: impl calls::cuPointerGetAttribute, address: CUdeviceptr) -> bool {
    let (mut kind, query): (CUmemorytype, _) = (0, CU_POINTER_ATTRIBUTE_MEMORY_TYPE);
    let answer = ptr::from_mut(&mut kind).cast();
    // SAFETY: the answer has the query's type, and the driver does not follow `address`.
    unsafe { call.cuPointerGetAttribute(answer, query, address) != CUDA_SUCCESS }
}

pub(super) unsafe fn cuMemPrefetchBatchAsync(
    call: impl row::cuMemPrefetchBatchAsync,
    ranges: *mut CUdeviceptr,
    sizes: *mut usize,
    count: usize,
    locations: *mut CUmemLocation,
    starts: *mut usize,
    run_count: usize,
    flags: u64,
    stream: CUstream,
) -> CUresult {
    if stream == LEGACY_STREAM || (stream.is_null() && !call.is_per_thread()) {
        return INVALID;
    }
    // SAFETY: each array is null or has the stated length. The rest are locals.
    unsafe {
        let runs = Runs::new(locations, starts, run_count, count);
        let (Some(ranges), Some(sizes), Some(runs), 0) =
            (array(ranges, count), array(sizes, count), runs, flags)
        else {
            return once_initialized(call, INVALID);
        };
        for &location in runs.values {
            attempt!(without_device_error(match device_of(call, location) {
                Ok(device @ 0..) => call.cuDeviceGet(&mut 0, device),
                Ok(_host) => CUDA_SUCCESS,
                Err(REFUSED) if has_locations() => CUDA_SUCCESS,
                Err(error) => error,
            }));
        }
        attempt!(require_no_capture(call, stream));

        for ((&start, &size), &location) in ranges.iter().zip(sizes).zip(runs.each()) {
            attempt!(call.cuMemPrefetchAsync_v2(start, size, location, 0, stream));
        }
    }
    CUDA_SUCCESS
}

/// Whether a single prefetch takes every location, NUMA nodes included.
fn has_locations() -> bool {
    driver::get().is_some_and(|driver| driver.route(Symbol::cuMemPrefetchAsync_v2) == Route::Native)
}

/// Values that each apply to a run of a batch's items, from its start to the next one's.
struct Runs<'a, T> {
    values: &'a [T],
    starts: &'a [usize],
    item_count: usize,
}

impl<'a, T> Runs<'a, T> {
    /// `None` unless the runs cover the items, and none is empty.
    ///
    /// # Safety
    ///
    /// `values` and `starts` are null, or valid for `count` items.
    unsafe fn new(
        values: *const T,
        starts: *const usize,
        count: usize,
        item_count: usize,
    ) -> Option<Self> {
        // SAFETY: both are null or valid for `count` items.
        let (values, starts) = unsafe { (array(values, count)?, array(starts, count)?) };
        let is_valid = *starts.first()? == 0
            && *starts.last()? < item_count
            && starts.is_sorted_by(|a, b| a < b);
        is_valid.then_some(Runs { values, starts, item_count })
    }

    /// The value of each item in turn.
    fn each(&self) -> impl Iterator<Item = &'a T> + Clone {
        let ends = self.starts.iter().skip(1).chain([&self.item_count]);
        let lengths = self.starts.iter().zip(ends).map(|(start, end)| end - start);
        self.values.iter().zip(lengths).flat_map(|(value, length)| iter::repeat_n(value, length))
    }
}
