//! Functions that the compiler calls by their C names, made of two of libc's.
//!
//! The loader takes some 800 instructions over each import at every start, which is more than these
//! are likely to spend in a process's life.

use core::ffi::{c_char, c_int};
use core::ptr;

/// # Safety
///
/// `string` is a C string.
pub unsafe extern "C" fn strlen(string: *const c_char) -> usize {
    // SAFETY: it reads no further than the NUL.
    unsafe { libc::strnlen(string, isize::MAX as usize) }
}

/// # Safety
///
/// `size` bytes can be written at `start`.
pub unsafe extern "C" fn memset(start: *mut u8, byte: c_int, size: usize) -> *mut u8 {
    let mut filled = size.min(8);
    // SAFETY: no write goes further than `size`, and each copy is of what is filled already.
    unsafe {
        // The compiler may make plain writes into a call of this very function.
        (0..filled).for_each(|at| start.add(at).write_volatile(byte as u8));
        while filled < size {
            let more = filled.min(size - filled);
            ptr::copy(start, start.add(filled), more);
            filled += more;
        }
    }
    start
}

/// Zero if the two are equal.
///
/// # Safety
///
/// `size` bytes can be read at each.
pub unsafe extern "C" fn bcmp(left: *const u8, right: *const u8, size: usize) -> c_int {
    const WORD: usize = size_of::<usize>();
    let word = |at| {
        // SAFETY: `at` is a word or more before the end.
        let [left, right] =
            [left, right].map(|it| unsafe { it.add(at).cast::<usize>().read_unaligned() });
        left != right
    };
    // SAFETY: `at` is before the end.
    let byte = |at| unsafe { *left.add(at) != *right.add(at) };
    let differs = match size.checked_sub(WORD) {
        Some(last) => word(last) || (0..last).step_by(WORD).any(word),
        None => (0..size).any(byte),
    };
    differs.into()
}

/// Gives a library these, and `memcpy`, for its own use.
#[doc(hidden)]
#[macro_export]
macro_rules! builtins {
    () => {
        $crate::builtins!(memcpy: $crate::jump_to_import!("memmove"));
        $crate::builtins!(strlen: $crate::jump!(), sym $crate::builtins::strlen);
        $crate::builtins!(memset: $crate::jump!(), sym $crate::builtins::memset);
        $crate::builtins!(bcmp: $crate::jump!(), sym $crate::builtins::bcmp);
    };
    ($name:ident: $body:expr $(, sym $function:path)?) => {
        core::arch::global_asm!(
            concat!(".pushsection .text.cushim_", stringify!($name), ", \"ax\""),
            ".balign 4",
            concat!(".weak ", stringify!($name)),
            concat!(".hidden ", stringify!($name)),
            concat!(stringify!($name), ":"),
            $body,
            ".popsection",
            $(sym $function)?
        );
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memset_fills_its_range_and_no_more() {
        for size in 0..300 {
            let mut bytes = [1_u8; 302];
            let start = bytes[1..].as_mut_ptr();
            // SAFETY: there are 301 bytes from `start`.
            assert_eq!(unsafe { memset(start, 0x1ab, size) }, start);
            let expected = |at| if (1..=size).contains(&at) { 0xab } else { 1 };
            assert_eq!(bytes, core::array::from_fn(expected), "{size}");
        }
    }

    #[test]
    fn bcmp_sees_a_difference_anywhere_in_its_range_and_nowhere_else() {
        let left = [7_u8; 42];
        for (size, changed) in (0..=40).flat_map(|size| (0..42).map(move |at| (size, at))) {
            let mut right = left;
            right[changed] = 8;
            // SAFETY: each has 41 bytes from there.
            let differs = unsafe { bcmp(left[1..].as_ptr(), right[1..].as_ptr(), size) } != 0;
            assert_eq!(differs, (1..=size).contains(&changed), "{size}, {changed}");
        }
    }

    #[test]
    fn strlen_counts_up_to_the_nul() {
        // SAFETY: they are C strings.
        assert_eq!([c"", c"cuInit"].map(|it| unsafe { strlen(it.as_ptr()) }), [0, 6]);
    }
}
