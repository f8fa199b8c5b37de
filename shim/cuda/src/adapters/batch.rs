//! Batches of copies and of prefetches.
//!
//! A driver checks a batch's attributes first, and then enqueues its items in turn until one fails.
//! Those before that one still run, so a loop of single calls does the same.

use core::{iter, ptr};

use cushim_abi::{Route, Symbol};

use super::memory::{device_of, without_device_error};
use super::stream::{LEGACY_STREAM, explicit, require_no_capture};
use super::{INVALID, REFUSED, array, once_initialized, put};
use crate::driver;
use crate::sys::*;

pub(super) unsafe extern "C" fn cuMemcpy3DBatchAsync_v2<const PER_THREAD: bool>(
    count: usize,
    copies: *mut CUDA_MEMCPY3D_BATCH_OP,
    flags: u64,
    stream: CUstream,
) -> CUresult {
    // Unlike the first variant, it takes no null stream in either mode.
    if stream.is_null() {
        return INVALID;
    }
    // SAFETY: the caller's, and a pointer to a temporary for the failing index.
    unsafe { call::cuMemcpy3DBatchAsync::<PER_THREAD>(count, copies, &mut 0, flags, stream) }
}

pub(super) unsafe extern "C" fn cuMemcpy3DWithAttributesAsync<const PER_THREAD: bool>(
    copy: *mut CUDA_MEMCPY3D_BATCH_OP,
    flags: u64,
    stream: CUstream,
) -> CUresult {
    // SAFETY: the caller's.
    unsafe {
        call::cuMemcpy3DBatchAsync_v2::<PER_THREAD>(1, copy, flags, explicit::<PER_THREAD>(stream))
    }
}

pub(super) unsafe extern "C" fn cuMemcpyWithAttributesAsync<const PER_THREAD: bool>(
    mut to: CUdeviceptr,
    mut from: CUdeviceptr,
    mut size: usize,
    attributes: *mut CUmemcpyAttributes,
    stream: CUstream,
) -> CUresult {
    let (batch, stream) =
        (call::cuMemcpyBatchAsync_v2::<PER_THREAD>, explicit::<PER_THREAD>(stream));
    // SAFETY: the caller's, and arrays of one.
    unsafe { batch(&mut to, &mut from, &mut size, 1, attributes, &mut 0, 1, stream) }
}

pub(super) unsafe extern "C" fn cuMemcpyBatchAsync_v2<const PER_THREAD: bool>(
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
    let older = call::cuMemcpyBatchAsync::<PER_THREAD>;
    // SAFETY: the caller's, and a pointer to a temporary for the failing index.
    unsafe { older(to, from, sizes, count, attributes, starts, run_count, &mut 0, stream) }
}

pub(super) unsafe extern "C" fn cuMemcpyBatchAsync<const PER_THREAD: bool>(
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
    if stream.is_null() && !PER_THREAD {
        return INVALID;
    }
    // SAFETY: the caller's.
    unsafe {
        let arrays = (array(to, count), array(from, count), array(sizes, count));
        let runs = Runs::new(attributes, starts, run_count, count)
            .filter(|runs| stream != LEGACY_STREAM && runs.values.iter().all(is_valid));
        let ((Some(to), Some(from), Some(sizes)), Some(runs)) = (arrays, runs) else {
            put(failed, usize::MAX);
            return once_initialized(INVALID);
        };
        // Only a wait for the copy itself could free the source by the time the call returns.
        if runs
            .values
            .iter()
            .any(|it| it.srcAccessOrder == CU_MEMCPY_SRC_ACCESS_ORDER_DURING_API_CALL)
        {
            return REFUSED;
        }
        attempt!(require_no_capture::<PER_THREAD>(stream));

        let mut is_drained = false;
        let copies = to.iter().zip(from).zip(sizes).zip(runs.each());
        for (index, (((&to, &from), &size), attributes)) in copies.enumerate() {
            put(failed, index);
            if to == 0 || from == 0 || size == 0 {
                return INVALID;
            }
            // A single copy may read pageable memory at once, ahead of the work in the stream.
            let is_ordered = attributes.srcAccessOrder == CU_MEMCPY_SRC_ACCESS_ORDER_STREAM;
            if is_ordered && !is_drained && is_pageable(from) {
                attempt!(call::cuStreamSynchronize::<PER_THREAD>(stream));
                is_drained = true;
            }
            attempt!(call::cuMemcpyAsync::<PER_THREAD>(to, from, size, stream));
        }
        put(failed, usize::MAX);
    }
    CUDA_SUCCESS
}

fn is_valid(attributes: &CUmemcpyAttributes) -> bool {
    let orders = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM..=CU_MEMCPY_SRC_ACCESS_ORDER_ANY;
    orders.contains(&attributes.srcAccessOrder)
        && attributes.flags <= CU_MEMCPY_FLAG_PREFER_OVERLAP_WITH_COMPUTE
}

/// Whether `address` is outside all that the driver has allocated or registered.
fn is_pageable(address: CUdeviceptr) -> bool {
    let (mut kind, query): (CUmemorytype, _) = (0, CU_POINTER_ATTRIBUTE_MEMORY_TYPE);
    let answer = ptr::from_mut(&mut kind).cast();
    // SAFETY: the answer has the query's type, and the driver does not follow `address`.
    unsafe { call::cuPointerGetAttribute(answer, query, address) != CUDA_SUCCESS }
}

pub(super) unsafe extern "C" fn cuMemPrefetchBatchAsync<const PER_THREAD: bool>(
    ranges: *mut CUdeviceptr,
    sizes: *mut usize,
    count: usize,
    locations: *mut CUmemLocation,
    starts: *mut usize,
    run_count: usize,
    flags: u64,
    stream: CUstream,
) -> CUresult {
    if stream == LEGACY_STREAM || (stream.is_null() && !PER_THREAD) {
        return INVALID;
    }
    // SAFETY: the caller's, and pointers to locals.
    unsafe {
        let runs = Runs::new(locations, starts, run_count, count);
        let (Some(ranges), Some(sizes), Some(runs), 0) =
            (array(ranges, count), array(sizes, count), runs, flags)
        else {
            return once_initialized(INVALID);
        };
        for &location in runs.values {
            attempt!(without_device_error(match device_of(location) {
                Ok(device @ 0..) => call::cuDeviceGet(&mut 0, device),
                Ok(_host) => CUDA_SUCCESS,
                Err(REFUSED) if has_locations() => CUDA_SUCCESS,
                Err(error) => error,
            }));
        }
        attempt!(require_no_capture::<PER_THREAD>(stream));

        for ((&start, &size), &location) in ranges.iter().zip(sizes).zip(runs.each()) {
            attempt!(call::cuMemPrefetchAsync_v2::<PER_THREAD>(start, size, location, 0, stream));
        }
    }
    CUDA_SUCCESS
}

/// Whether a single prefetch takes every location, NUMA nodes included.
fn has_locations() -> bool {
    driver::get().is_ok_and(|it| it.route(Symbol::cuMemPrefetchAsync_v2) == Route::Native)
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
        // SAFETY: the caller's.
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
