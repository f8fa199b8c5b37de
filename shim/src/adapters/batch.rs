//! Batches of copies and of prefetches.
//!
//! A driver checks a whole batch before it enqueues any of it. So where a batch becomes single
//! calls, they are all checked first too.

use core::ffi::c_void;
use core::ptr;

use cushim_abi::{Route, Symbol};

use super::memory::device_of;
use super::{REFUSED, array, invalid, put};
use crate::driver;
use crate::sys::*;

pub(super) unsafe extern "C" fn cuMemcpy3DBatchAsync_v2<const PER_THREAD: bool>(
    count: usize,
    copies: *mut CUDA_MEMCPY3D_BATCH_OP,
    flags: u64,
    stream: CUstream,
) -> CUresult {
    // SAFETY: the caller's, and a pointer to a temporary for the failing index.
    unsafe { call::cuMemcpy3DBatchAsync::<PER_THREAD>(count, copies, &mut 0, flags, stream) }
}

pub(super) unsafe extern "C" fn cuMemcpy3DWithAttributesAsync<const PER_THREAD: bool>(
    copy: *mut CUDA_MEMCPY3D_BATCH_OP,
    flags: u64,
    stream: CUstream,
) -> CUresult {
    // SAFETY: the caller's.
    unsafe { call::cuMemcpy3DBatchAsync_v2::<PER_THREAD>(1, copy, flags, stream) }
}

pub(super) unsafe extern "C" fn cuMemcpyWithAttributesAsync<const PER_THREAD: bool>(
    mut to: CUdeviceptr,
    mut from: CUdeviceptr,
    mut size: usize,
    attributes: *mut CUmemcpyAttributes,
    stream: CUstream,
) -> CUresult {
    let batch = call::cuMemcpyBatchAsync_v2::<PER_THREAD>;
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
    // SAFETY: the caller's.
    unsafe {
        let arrays = (array(to, count), array(from, count), array(sizes, count));
        let runs = Runs::new(attributes, starts, run_count, count);
        let ((Some(to), Some(from), Some(sizes)), Some(runs)) = (arrays, runs) else {
            put(failed, usize::MAX);
            return invalid();
        };
        let copies = to.iter().zip(from).zip(sizes).zip(runs.each());
        attempt!(require_plain_stream::<PER_THREAD>(stream));

        let mut must_wait = false;
        for (index, (((&to, &from), &size), attributes)) in copies.clone().enumerate() {
            let order = attributes.srcAccessOrder;
            if order == CU_MEMCPY_SRC_ACCESS_ORDER_DURING_API_CALL {
                return REFUSED;
            }
            let is_valid = attributes.flags <= CU_MEMCPY_FLAG_PREFER_OVERLAP_WITH_COMPUTE
                && matches!(
                    order,
                    CU_MEMCPY_SRC_ACCESS_ORDER_STREAM | CU_MEMCPY_SRC_ACCESS_ORDER_ANY
                );
            let source = Memory::at(from, size);
            if !is_valid || source == Memory::Invalid || Memory::at(to, size) == Memory::Invalid {
                put(failed, index);
                return invalid();
            }
            // A single copy may read pageable memory at once, ahead of the work in the stream.
            must_wait |= source == Memory::Pageable && order == CU_MEMCPY_SRC_ACCESS_ORDER_STREAM;
        }

        if must_wait {
            attempt!(call::cuStreamSynchronize::<PER_THREAD>(stream));
        }
        put(failed, usize::MAX);
        for (index, (((&to, &from), &size), _)) in copies.enumerate() {
            let result = call::cuMemcpyAsync::<PER_THREAD>(to, from, size, stream);
            if result != CUDA_SUCCESS {
                put(failed, index);
                return result;
            }
        }
    }
    CUDA_SUCCESS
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
    // SAFETY: the caller's, and pointers to locals.
    unsafe {
        let runs = Runs::new(locations, starts, run_count, count);
        let (Some(ranges), Some(sizes), Some(runs), 0) =
            (array(ranges, count), array(sizes, count), runs, flags)
        else {
            return invalid();
        };
        for &location in runs.values {
            match device_of(location) {
                Ok(device @ 0..) => attempt!(call::cuDeviceGet(&mut 0, device)),
                Err(REFUSED) if has_locations() => {}
                Err(error) => return error,
                Ok(_host) => {}
            }
        }
        attempt!(require_plain_stream::<PER_THREAD>(stream));

        let prefetches = ranges.iter().zip(sizes).zip(runs.each());
        for ((&start, &size), _) in prefetches.clone() {
            // A query that changes nothing, and fails for the ranges that a prefetch fails for.
            let (mut answer, query) = (0_i32, CU_MEM_RANGE_ATTRIBUTE_READ_MOSTLY);
            let answer = (&raw mut answer).cast();
            match call::cuMemRangeGetAttribute(answer, size_of::<i32>(), query, start, size) {
                CUDA_SUCCESS => {}
                _ if Memory::at(start, size) == Memory::Pageable => return REFUSED,
                error => return error,
            }
        }
        for ((&start, &size), &location) in prefetches {
            attempt!(call::cuMemPrefetchAsync_v2::<PER_THREAD>(start, size, location, 0, stream));
        }
    }
    CUDA_SUCCESS
}

/// Whether a single prefetch takes every location, NUMA nodes included.
fn has_locations() -> bool {
    driver::get().is_ok_and(|it| it.route(Symbol::cuMemPrefetchAsync_v2) == Route::Native)
}

/// A batch may not go to the legacy stream. In a capture it is not a chain of single nodes.
///
/// # Safety
///
/// `stream` is a handle that the driver may be given.
unsafe fn require_plain_stream<const PER_THREAD: bool>(stream: CUstream) -> CUresult {
    /// `CU_STREAM_LEGACY`.
    const LEGACY: CUstream = ptr::without_provenance_mut(1);

    if stream == LEGACY || (stream.is_null() && !PER_THREAD) {
        return invalid();
    }
    let mut status = CU_STREAM_CAPTURE_STATUS_NONE;
    // SAFETY: the caller's, and a pointer to a local.
    attempt!(unsafe { call::cuStreamIsCapturing::<PER_THREAD>(stream, &mut status) });
    if status == CU_STREAM_CAPTURE_STATUS_NONE { CUDA_SUCCESS } else { REFUSED }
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
        self.values
            .iter()
            .zip(lengths)
            .flat_map(|(value, length)| core::iter::repeat_n(value, length))
    }
}

/// What the driver knows of a range of addresses.
#[derive(Clone, Copy, PartialEq)]
enum Memory {
    /// Inside one of its allocations or registrations.
    Known,
    /// Not the driver's, so the host's.
    Pageable,
    /// Null, empty, or running out of its allocation.
    Invalid,
}

impl Memory {
    fn at(start: CUdeviceptr, size: usize) -> Memory {
        let (mut kind, mut base, mut length): (CUmemorytype, CUdeviceptr, usize) = (0, 0, 0);
        let mut queries = [
            CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
            CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
            CU_POINTER_ATTRIBUTE_RANGE_SIZE,
        ];
        let mut answers: [*mut c_void; 3] =
            [(&raw mut kind).cast(), (&raw mut base).cast(), (&raw mut length).cast()];
        // SAFETY: each answer has its query's type. The driver does not follow `start`, and leaves
        // `kind` zero for an address that it does not know.
        unsafe {
            call::cuPointerGetAttributes(3, queries.as_mut_ptr(), answers.as_mut_ptr(), start)
        };

        let room = base.saturating_add(length as u64).checked_sub(start).filter(|_| base <= start);
        match room {
            _ if start == 0 || size == 0 => Memory::Invalid,
            _ if kind == 0 => Memory::Pageable,
            Some(room) if room < size as u64 => Memory::Invalid,
            _ => Memory::Known,
        }
    }
}
