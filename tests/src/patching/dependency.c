#define _GNU_SOURCE
#include <dlfcn.h>

const char *dependency_path(void) {
    static const char anchor;
    Dl_info info;
    return dladdr(&anchor, &info) ? info.dli_fname : "unknown";
}
