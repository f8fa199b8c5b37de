/* Uses each part of a file that a careless edit damages, and prints where its dependency is. */
#include <stdio.h>
#include <string.h>

const char *dependency_path(void);

__attribute__((section(".nv_fatbin"))) const char kernels[] = "kernels";

/* A linker stores this name as the tail of a search path that ends in "/lib". */
int lib = 7;

static __thread int per_thread = 11;
static volatile char zeros[300000];
static int constructed;

__attribute__((constructor)) static void construct(void) { constructed = 1; }

int main(void) {
    for (size_t i = 0; i < sizeof zeros; i++) {
        if (zeros[i]++) return 1;
    }
    if (!constructed || lib != 7 || per_thread != 11 || strcmp(kernels, "kernels")) return 2;
    return puts(dependency_path()) < 0;
}
