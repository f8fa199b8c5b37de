/* Runs the `main` of a shared library. */
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv) {
    void *library = dlopen(argv[argc - 1], RTLD_NOW);
    if (!library) {
        fprintf(stderr, "%s\n", dlerror());
        return 127;
    }
    return ((int (*)(void))dlsym(library, "main"))();
}
