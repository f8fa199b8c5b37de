/* Usage: images FILE TIMES. It loads the image in FILE that many times.
 * With DRIVER, this is instead a driver 12.2 with one sm_90 GPU, which takes any image. */
#include <stdio.h>
#include <stdlib.h>

#ifdef DRIVER
int cuInit(unsigned flags) { return 0; }
int cuDriverGetVersion(int *version) { return *version = 12020, 0; }
int cuDeviceGetCount(int *count) { return *count = 1, 0; }
int cuDeviceGet(int *device, int ordinal) { return *device = ordinal, 0; }
int cuDeviceGetAttribute(int *value, int attribute, int device) { return *value = attribute == 75 ? 9 : 0, 0; }
int cuModuleLoadData(void **module, const void *image) { return *module = (void *)image, 0; }
#else
int cuInit(unsigned flags), cuModuleLoadData(void **module, const void *image);

int main(int argc, char **argv) {
    FILE *file = fopen(argv[1], "r");
    fseek(file, 0, SEEK_END);
    size_t size = ftell(file);
    void *image = malloc(size), *loaded;
    rewind(file);
    if (fread(image, 1, size, file) != size || cuInit(0)) return 1;

    long times = atol(argv[2]);
    for (long time = 0; time < times; time++) if (cuModuleLoadData(&loaded, image)) return 1;
    /* A single load is the one that must be adapted. */
    return (loaded != image) != (times == 1);
}
#endif
