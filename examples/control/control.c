/* Asks the shim which driver it chose, and what that driver can do. */
#include <cuda_shim.h>
#include <stdio.h>

int main(void) {
    const char *path;
    int version;
    if (cushim_driver_path(&path) != CUSHIM_OK || cushim_driver_version(&version) != CUSHIM_OK) {
        printf("no driver: %s\n", cushim_driver_error());
        return 0;
    }
    printf("driver %d at %s\n", version, path);

    static const char *const routes[] = {"native", "adapted", "unavailable"};
    cushim_route route;
    if (cushim_route_of("cuCtxCreate_v4", &route) == CUSHIM_OK) {
        printf("cuCtxCreate_v4: %s\n", routes[route]);
    }

    void *function;
    cushim_result found = cushim_resolve("cuMemcpyAsync", 12000, CUSHIM_STREAM_PER_THREAD, &function);
    printf("cuMemcpyAsync at 12.0: %s\n", cushim_result_string(found));
    return 0;
}
