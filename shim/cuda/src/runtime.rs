//! What the library needs in place of `std`.

use core::alloc::{GlobalAlloc, Layout};
use core::cell::UnsafeCell;
use core::panic::PanicInfo;
use core::ptr;
use core::sync::atomic::{AtomicUsize, Ordering};

/// Finding the driver makes a hundred small allocations. They
/// come from a static arena, which is cheaper than `malloc` and leaves the program's heap alone.
struct Allocator {
    arena: UnsafeCell<[Block; ARENA_BLOCKS]>,
    used: AtomicUsize,
}

/// As aligned as anything that the library allocates.
type Block = u128;

const ARENA_BLOCKS: usize = 2048;

/// Anything larger goes to `malloc`, so that it is given back.
const MAX_ARENA_BYTES: usize = 4096;

#[global_allocator]
static ALLOCATOR: Allocator =
    Allocator { arena: UnsafeCell::new([0; ARENA_BLOCKS]), used: AtomicUsize::new(0) };

/// Sends all later allocations to `malloc`, since the arena never takes anything back.
pub(crate) fn close_arena() {
    ALLOCATOR.used.fetch_max(ARENA_BLOCKS, Ordering::Relaxed);
}

// SAFETY: `used` hands each block of the arena to one caller only.
unsafe impl Sync for Allocator {}

// SAFETY: both sources give fresh memory, in whole blocks and aligned as one, and `dealloc` frees
// only what is not in the arena.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let blocks = layout.size().div_ceil(size_of::<Block>());
        if layout.align() > align_of::<Block>() {
            return ptr::null_mut();
        }
        if layout.size() <= MAX_ARENA_BYTES {
            let first = self.used.fetch_add(blocks, Ordering::Relaxed);
            if first + blocks <= ARENA_BLOCKS {
                return self.arena.get().cast::<Block>().wrapping_add(first).cast();
            }
        }
        // SAFETY: it has no precondition.
        unsafe { libc::malloc(blocks * size_of::<Block>()).cast() }
    }

    unsafe fn dealloc(&self, memory: *mut u8, _: Layout) {
        let offset = memory.addr().wrapping_sub(self.arena.get().addr());
        if offset >= size_of_val(&self.arena) {
            // SAFETY: the caller passes what `alloc` gave, and this came from `malloc`.
            unsafe { libc::free(memory.cast()) }
        }
    }
}

/// Reached only by a bug, or when `malloc` fails while the driver is being looked for.
#[panic_handler]
fn panic(_: &PanicInfo<'_>) -> ! {
    cushim_locate::process::write_to_stderr(b"cuda-shim: out of memory, or an internal error\n");
    // SAFETY: the instruction ends the process.
    unsafe { core::arch::asm!(trap!(), options(noreturn)) }
}

// Before glibc 2.34, `dlopen` and its kin are in a library of their own.
#[link(name = "c")]
#[link(name = "dl")]
unsafe extern "C" {}

// The precompiled `alloc` has landing pads that name these two. Nothing unwinds through them, and
// defining them keeps libgcc_s out of the library's dependencies.
core::arch::global_asm!(
    ".pushsection .text.cushim_no_unwinding, \"ax\"",
    ".balign 4",
    ".weak rust_eh_personality, _Unwind_Resume",
    ".hidden rust_eh_personality, _Unwind_Resume",
    "rust_eh_personality:",
    "_Unwind_Resume:",
    trap!(),
    ".popsection",
);
