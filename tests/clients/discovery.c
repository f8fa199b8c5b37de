/* Reports what discovery did. Each argument is a step, which prints one line:
 *
 *   driver       the driver's path, or why there is none
 *   version      what cuDriverGetVersion gives
 *   open=NAME    the file that the loader gives for NAME
 *   library=NAME what cushim_load_library gives
 *   loaded=TEXT  how many loaded files have TEXT in their paths
 *
 * These print nothing: load=PATH, unset=VARIABLE, and compile, which loads a module.
 * It takes the shim's functions from the global scope, so it may be linked against any library.
 */
#include "client.h"

#include <dlfcn.h>
#include <link.h>

static void *function(const char *name) {
    void *address = dlsym(RTLD_DEFAULT, name);
    ASSERT(address);
    return address;
}
#define CALL(name, ...) ((__typeof__(&name))function(#name))(__VA_ARGS__)

static void print_driver(void) {
    const char *path;
    if (CALL(cushim_driver_path, &path) == CUSHIM_OK) {
        printf("=> %s\n", path);
    } else {
        ASSERT_EQ(CALL(cuInit, 0), CUDA_ERROR_NO_DEVICE);
        printf("=> %s\n", CALL(cushim_driver_error));
    }
}

static void print_file(const char *name) {
    struct link_map *library = dlopen(name, RTLD_LAZY);
    Dl_info driver;
    /* What has the driver's name may be a front for it. */
    if (library && dladdr(dlsym(library, "cuDeviceGet"), &driver)) puts(driver.dli_fname);
    else puts(library ? library->l_name : "not found");
}

static int matches;

static int count_match(struct dl_phdr_info *object, size_t size, void *text) {
    matches += strstr(object->dlpi_name, text) != NULL;
    return 0;
}

int main(int argc, char **argv) {
    for (int index = 1; index < argc; index++) {
        char *value = argv[index];
        const char *step = strsep(&value, "=");
        if (!strcmp(step, "driver")) {
            print_driver();
        } else if (!strcmp(step, "version")) {
            int version;
            OK(CALL(cuDriverGetVersion, &version));
            printf("%d\n", version);
        } else if (!strcmp(step, "open")) {
            print_file(value);
        } else if (!strcmp(step, "loaded")) {
            matches = 0;
            dl_iterate_phdr(count_match, value);
            printf("%d loaded\n", matches);
        } else if (!strcmp(step, "library")) {
            printf("%s: %d\n", value, CALL(cushim_load_library, value));
        } else if (!strcmp(step, "compile")) {
            CALL(cuModuleLoadData, &(CUmodule){0}, "");
        } else if (!strcmp(step, "load")) {
            ASSERT(dlopen(value, RTLD_LAZY | RTLD_GLOBAL));
        } else {
            ASSERT(!strcmp(step, "unset") && !unsetenv(value));
        }
    }
}
