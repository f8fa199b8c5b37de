/* Compares the tables, and the library's cuGetProcAddress, with a real driver's. It prints each
 * disagreement. ENTRIES holds every entry of every table. */
#define __CUDA_API_VERSION_INTERNAL
#include "client.h"

#include <dlfcn.h>

static const struct entry {
    const char *symbol, *base;
    int since, flags, introduced;
} entries[] = {ENTRIES};
#define EACH(it) for (const struct entry *it = entries; it < (&entries)[1]; it++)

static void *driver;
static int driver_version;
static __typeof__(&cuGetProcAddress) real_first;
static __typeof__(&cuGetProcAddress_v2) real_second;

/* Everything that both forms give, untouched outputs included. */
struct answer {
    void *function, *first_function;
    CUresult result, first_result;
    long status;
};

static struct answer ask(int is_real, const char *name, int version, int flags) {
    struct answer it = {&driver, &driver};
    CUdriverProcAddressQueryResult status = 77;
    /* Driver 470 has only the first form. */
    if (real_second) it.result = (is_real ? real_second : cuGetProcAddress_v2)(name, &it.function, version, flags, &status);
    it.first_result = (is_real ? real_first : cuGetProcAddress)(name, &it.first_function, version, flags);
    it.status = status;
    return it;
}

/* An entry is selected at its `since`, and not before. */
static void check_entries(void) {
    EACH(it) {
        if (it->introduced > driver_version) continue;
        void *export = dlsym(driver, it->symbol);
        if (!export) printf("absent: %s\n", it->symbol);
        else if (ask(1, it->base, it->since, it->flags).function != export) printf("late: %s\n", it->symbol);
        else if (ask(1, it->base, it->since - 1, it->flags).function == export) printf("early: %s\n", it->symbol);
    }
}

/* Those that take a kernel image. */
static int is_wrapped(const char *name) {
    const char *starts[] = {"cuModuleLoad", "cuLibraryLoad", "cuLibraryUnload", "cuLinkAdd"};
    for (int i = 0; i < 4; i++) if (!strncmp(name, starts[i], strlen(starts[i]))) return 1;
    return 0;
}

/* Every symbol and base name, at every version up to the one that the library reports. */
static void compare_all(void) {
    int limit;
    OK(cuDriverGetVersion(&limit));
    EACH(it) {
        if (limit < driver_version && it->introduced > limit) continue;
        /* The library answers for these with its own. */
        if (!strcmp(it->base, "cuGetProcAddress") || is_wrapped(it->base)) continue;
        if (limit < driver_version && !strcmp(it->base, "cuDriverGetVersion")) continue;
        for (int version = 0; version <= limit; version += version % 1000 < 90 ? 10 : 910) {
            for (int flags = 0; flags <= 4; flags++) {
                for (int is_base = 0; is_base < 2; is_base++) {
                    const char *name = is_base ? it->base : it->symbol;
                    struct answer real = ask(1, name, version, flags), ours = ask(0, name, version, flags);
                    if (!memcmp(&real, &ours, sizeof real)) continue;
                    printf("%s at %d with flags %d: status %ld, not %ld\n", name, version, flags, ours.status, real.status);
                    goto next;
                }
            }
        }
    next:;
    }
}

static void check_above(void) {
    ASSERT(ask(0, "cuDeviceGet", 13050, 0).function == dlsym(driver, "cuDeviceGet"));
    ASSERT_EQ(ask(0, "cuDeviceGet", 13050, 0).result, 0);
    ASSERT_EQ(ask(0, "cuDeviceGet", 99000, 0).result, ask(1, "cuDeviceGet", 99000, 0).result);

    EACH(it) {
        if (it->since <= driver_version) continue;
        cushim_route route;
        OK(cushim_route_of(it->symbol, &route));
        struct answer ours = ask(0, it->base, it->since, it->flags);
        void *resolved = NULL;
        cushim_resolve(it->base, it->since, it->flags - 1, &resolved);
        ASSERT(ours.result == 0 && ours.function == resolved);
        ASSERT_EQ(ours.status, route == CUSHIM_ROUTE_UNAVAILABLE);
        /* Never an older variant, whose prototype may differ. */
        ASSERT(!resolved || resolved != ask(1, it->base, driver_version, it->flags).function);
    }

    /* At 13.0 this name means the form that takes a context. */
    void *function = ask(0, "cuCtxGetDevice", 13000, 0).function;
    ASSERT(function && function != dlsym(driver, "cuCtxGetDevice"));
}

int main(int argc, char **argv) {
    const char *path;
    OK(cushim_driver_path(&path));
    driver = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    real_first = dlsym(driver, "cuGetProcAddress");
    real_second = dlsym(driver, "cuGetProcAddress_v2");
    OK(((__typeof__(&cuDriverGetVersion))dlsym(driver, "cuDriverGetVersion"))(&driver_version));
    ASSERT(real_second != cuGetProcAddress_v2);

    if (!strcmp(argv[1], "entries")) check_entries();
    else if (!strcmp(argv[1], "above")) check_above();
    else compare_all();
    return 0;
}
