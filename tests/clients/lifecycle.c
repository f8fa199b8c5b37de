/* A library whose constructor acts out the scene that LIFECYCLE names.
 *
 * It does not depend on the shim. Linked after the shim it is set up before it, so its calls are
 * the first, and find no driver loaded yet.
 */
#include "client.h"

#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/wait.h>
#include <unistd.h>

#pragma weak cuInit
#pragma weak cuDriverGetVersion

enum { THREADS = 64, VERSION = 13000 };

static _Atomic int drivers;
static void (*while_driver_loads)(void);

/* Each driver's constructor calls this. */
void driver_loading(void) {
    drivers++;
    if (while_driver_loads) while_driver_loads();
}

static void call(void) {
    int version = 0;
    OK(cuInit(0));
    OK(cuDriverGetVersion(&version));
    ASSERT_EQ(version, VERSION);
}

static void call_in(void *library) {
    ASSERT(library);
    __typeof__(&cuDriverGetVersion) get_version = dlsym(library, "cuDriverGetVersion");
    int version = 0;
    OK(get_version(&version));
    ASSERT_EQ(version, VERSION);
}

static pthread_barrier_t start;

static void *call_on_thread(void *barrier) {
    if (barrier) pthread_barrier_wait(barrier);
    call();
    return NULL;
}

static void threads(void) {
    pthread_t threads[THREADS];
    pthread_attr_t small_stack;
    OK(pthread_attr_init(&small_stack));
    OK(pthread_attr_setstacksize(&small_stack, 128 * 1024));
    OK(pthread_barrier_init(&start, NULL, THREADS));
    for (int i = 0; i < THREADS; i++) {
        OK(pthread_create(&threads[i], &small_stack, call_on_thread, &start));
    }
    for (int i = 0; i < THREADS; i++) OK(pthread_join(threads[i], NULL));
}

static void call_in_child(void) {
    int status;
    pid_t child = fork();
    if (child == 0) {
        call();
        _exit(drivers == 1 ? 0 : 1);
    }
    ASSERT_EQ(waitpid(child, &status, 0), child);
    OK(status);
}

static sem_t loading, forked;

static void wait_for_fork(void) {
    OK(sem_post(&loading));
    OK(sem_wait(&forked));
}

static void fork_before_during_and_after(void) {
    call_in_child();

    pthread_t first;
    OK(sem_init(&loading, 0, 0) | sem_init(&forked, 0, 0));
    while_driver_loads = wait_for_fork;
    OK(pthread_create(&first, NULL, call_on_thread, NULL));
    OK(sem_wait(&loading));
    call_in_child();
    OK(sem_post(&forked));
    OK(pthread_join(first, NULL));

    call_in_child();
}

static pthread_t rival;

/* The plugin's constructor calls this, holding the loader's lock, for which the rival then waits. */
void plugin_loading(void) {
    OK(pthread_create(&rival, NULL, call_on_thread, NULL));
    usleep(20 * 1000);
    call();
}

static void plugin(void) {
    ASSERT(dlopen(getenv("PLUGIN"), RTLD_NOW));
    OK(pthread_join(rival, NULL));
}

static void *open_and_call(void *variable) {
    void *library = dlopen(getenv(variable), RTLD_NOW);
    call_in(library);
    return library;
}

static void reload(void) {
    void *library = open_and_call("FIRST");
    __typeof__(&cuInit) kept = dlsym(library, "cuInit");
    OK(dlclose(library));
    OK(kept(0));
    OK(dlclose(open_and_call("FIRST")));
}

static void one_after_the_other(void) {
    open_and_call("FIRST");
    /* A second search would now end at another driver. */
    OK(setenv("CUDA_SHIM_MIN_DRIVER", "13.2", 1));
    open_and_call("SECOND");
    call_in(dlopen("libcuda.so.1", RTLD_NOW));
}

static void both_at_once(void) {
    pthread_t other;
    OK(pthread_create(&other, NULL, open_and_call, "SECOND"));
    open_and_call("FIRST");
    OK(pthread_join(other, NULL));
}

static void come_back_in(void) {
    call();
    call_in(dlopen("libcuda.so.1", RTLD_NOW));
    open_and_call("SECOND");
}

static void driver_calls_back(void) {
    while_driver_loads = come_back_in;
    call();
}

__attribute__((constructor)) static void act(void) {
#define SCENE(name) {#name, name}
    static const struct {
        const char *name;
        void (*act)(void);
    } scenes[] = {
        SCENE(call),   SCENE(threads),      SCENE(fork_before_during_and_after), SCENE(plugin),
        SCENE(reload), SCENE(both_at_once), SCENE(one_after_the_other), SCENE(driver_calls_back),
    };
    ASSERT_EQ(drivers, 0);
    for (size_t i = 0; i < sizeof scenes / sizeof *scenes; i++) {
        if (!strcmp(scenes[i].name, getenv("LIFECYCLE"))) scenes[i].act();
    }
}

int finish(void) {
    printf("%d driver\n", drivers);
    return 0;
}
