//! What the library needs in place of `std`.

use core::alloc::{GlobalAlloc, Layout};
use core::panic::PanicInfo;

struct Malloc;

#[global_allocator]
static ALLOCATOR: Malloc = Malloc;

/// What `malloc` guarantees on both architectures.
const MALLOC_ALIGN: usize = 16;

// SAFETY: `malloc` and `aligned_alloc` return null or a fresh block of that size and alignment,
// and `free` takes either's.
unsafe impl GlobalAlloc for Malloc {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: neither has a precondition that a `Layout` does not meet.
        unsafe {
            // Other allocators than glibc's align a small block only to its size.
            if layout.align() <= MALLOC_ALIGN.min(layout.size()) {
                libc::malloc(layout.size()).cast()
            } else {
                libc::aligned_alloc(layout.align(), layout.pad_to_align().size()).cast()
            }
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, _: Layout) {
        // SAFETY: the caller passes a block from `alloc`.
        unsafe { libc::free(block.cast()) }
    }
}

/// Reached only by a bug, or when `malloc` fails while the driver is being looked for.
#[panic_handler]
fn panic(_: &PanicInfo<'_>) -> ! {
    let message = b"cuda-shim: out of memory, or an internal error\n";
    // SAFETY: the pointer and the length describe `message`.
    unsafe {
        libc::write(libc::STDERR_FILENO, message.as_ptr().cast(), message.len());
        libc::abort()
    }
}

#[link(name = "c")]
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
