//! Hides the library's own system calls from the program.

/// Runs `work` and then puts `errno` back, since the program did not ask for that work.
pub fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: the location is this thread's, and valid for as long as the thread.
    unsafe {
        let errno = libc::__errno_location();
        let saved = *errno;
        let result = work();
        *errno = saved;
        result
    }
}
