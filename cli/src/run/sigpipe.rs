//! Hands the program the disposition of `SIGPIPE` that this command was started with.
//!
//! Rust ignores the signal before `main` and resets it before `exec`. systemd starts services with
//! it ignored, so such a program would die under `run` where it survives without.

use std::mem::MaybeUninit;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering};

static WAS_IGNORED: AtomicBool = AtomicBool::new(false);

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = remember;

extern "C" fn remember() {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: this only reads the action, and zeros are a valid one should it fail.
    let handler = unsafe {
        libc::sigaction(libc::SIGPIPE, ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction
    };
    WAS_IGNORED.store(handler == libc::SIG_IGN, Ordering::Relaxed);
}

pub(super) fn pass_on(command: &mut Command) {
    if WAS_IGNORED.load(Ordering::Relaxed) {
        // SAFETY: `signal` may be called at any point, and ignoring a signal runs no code.
        unsafe {
            command.pre_exec(|| {
                libc::signal(libc::SIGPIPE, libc::SIG_IGN);
                Ok(())
            })
        };
    }
}
