//! Where the loader finds the driver, so does the shim.

use cushim_tests::host::{Host, MODULE};
use cushim_tests::{Cc, foreign_arch};

#[test]
fn with_open_denied_and_openat_allowed() {
    if foreign_arch().is_some() || cfg!(not(target_arch = "x86_64")) {
        return eprintln!("not run: only x86_64 has the system call `open`");
    }
    let filter = r#"#include "client.h"
        #include <errno.h>
        #include <linux/filter.h>
        #include <linux/seccomp.h>
        #include <sys/prctl.h>
        #include <sys/syscall.h>
        #include <unistd.h>
        int main(int count, char **arguments) {
            struct sock_filter rules[] = {
                BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
                BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_open, 0, 1),
                BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EPERM),
                BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
            };
            OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
            OK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, rules}));
            ASSERT_EQ(syscall(SYS_open, "/", 0), -1);
            return execv(arguments[1], arguments + 1);
        }"#;
    let client = cushim_tests::host::client().link(cushim_tests::shim()).program();
    let host = Host::h100().driver("/usr/lib64", MODULE);
    let steps = format!("{} driver", client.display());
    assert_eq!(host.ask_with(&Cc::source(filter).program(), &steps), "=> /usr/lib64/libcuda.so.1");
}
