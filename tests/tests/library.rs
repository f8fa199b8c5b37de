//! The library as a program sees it: routes, variables, the control API and `cuGetProcAddress`.

use std::path::{Path, PathBuf};
use std::process::Command;

use cushim_abi::Symbol;
use cushim_tests::{Cc, Finish, Simulated, command, saxpy, shim, stand_in};
use cushim_version::ToolkitVersion;

const NO_DRIVER: &str = "/nonexistent";

/// A program whose `main` is `statements`, on `driver`.
fn client(driver: impl AsRef<Path>, statements: &str) -> Command {
    let mut command = command(&program(statements, &shim()));
    command.env("CUDA_SHIM_DRIVER", driver.as_ref());
    command
}

fn program(statements: &str, library: &Path) -> PathBuf {
    let prelude = "#define __CUDA_API_VERSION_INTERNAL
        #include \"client.h\"
        #include <dlfcn.h>
        #include <errno.h>
        void *function; CUdriverProcAddressQueryResult status; cushim_route route;
        const char *text; int number; CUcontext context;
        void *native(const char *name) {
            const char *path; OK(cushim_driver_path(&path));
            return dlsym(dlopen(path, RTLD_LAZY | RTLD_NOLOAD), name);
        }
        void *find(const char *name, int version, int flags) {
            OK(cuGetProcAddress_v2(name, &function, version, flags, &status));
            ASSERT((function != NULL) == (status == 0));
            void *first = NULL;
            ASSERT_EQ(cuGetProcAddress(name, &first, version, flags), function ? 0 : 500);
            ASSERT(first == function);
            return function;
        }";
    Cc::source(format!("{prelude}\nint main(void) {{ {statements} }}")).link(library).program()
}

#[test]
fn one_program_runs_on_every_driver() {
    let program = saxpy::example().toolkit(ToolkitVersion::new(13, 2)).program();
    let drivers = ["11.2", "12.2", "13.2"].map(|it| (it, saxpy::simulated_driver(it)));
    let mut transcript = String::new();
    for (name, driver) in [("none", NO_DRIVER.into())].into_iter().chain(drivers) {
        let run = saxpy::run(&program, &driver);
        assert!(run.status.success(), "{run:?}");
        transcript += &format!("== {name}\n");
        for (symbol, route) in saxpy::routes(&run.stderr) {
            if route != "native" || symbol.starts_with("cuCtxCreate") {
                transcript += &format!("{symbol}: {route}\n");
            }
        }
        transcript += &run.stdout;
    }
    insta::assert_snapshot!(transcript);
}

#[test]
fn with_no_driver() {
    client(
        NO_DRIVER,
        r#"ASSERT_EQ(cuInit(0), 100);
        number = 7; OK(cuDriverGetVersion(&number)); ASSERT_EQ(number, 0);
        ASSERT_EQ(cuDriverGetVersion(NULL), 1);
        OK(cuGetErrorName(801, &text)); ASSERT(!strcmp(text, "CUDA_ERROR_NOT_SUPPORTED"));
        OK(cuGetErrorString(2, &text)); ASSERT(!strcmp(text, "out of memory"));
        OK(cuGetErrorString(100, &text)); ASSERT(strstr(text, "doctor"));
        ASSERT_EQ(cuGetErrorName(12345, &text), 1); ASSERT(!text);
        ASSERT_EQ(cuGetErrorString(0, NULL), 1);

        ASSERT(strstr(cushim_driver_error(), "/nonexistent"));
        ASSERT_EQ(cushim_driver_path(&text), CUSHIM_ERROR_NO_DRIVER); ASSERT(!text);
        ASSERT_EQ(cushim_driver_version(&number), CUSHIM_ERROR_NO_DRIVER);
        ASSERT_EQ(cushim_route_of("cuInit", &route), CUSHIM_ERROR_NO_DRIVER);
        ASSERT_EQ(cushim_resolve("cuInit", 12000, 0, &function), CUSHIM_ERROR_NO_DRIVER);"#,
    )
    .succeed();
}

#[test]
fn the_control_api() {
    let driver = Simulated::new("12.2").build();
    let path = client(
        &driver,
        r#"ASSERT_EQ(cushim_abi_version(), CUSHIM_ABI_VERSION);
        ASSERT(!cushim_driver_error());
        OK(cushim_driver_version(&number)); ASSERT_EQ(number, 12020);
        OK(cushim_route_of("cuCtxCreate_v3", &route)); ASSERT_EQ(route, CUSHIM_ROUTE_NATIVE);
        OK(cushim_route_of("cuCtxCreate_v4", &route)); ASSERT_EQ(route, CUSHIM_ROUTE_ADAPTED);
        OK(cushim_route_of("cuKernelGetName", &route)); ASSERT_EQ(route, CUSHIM_ROUTE_UNAVAILABLE);
        ASSERT_EQ(cushim_route_of("cuNothing", &route), CUSHIM_ERROR_UNKNOWN_SYMBOL);

        OK(cushim_resolve("cuCtxCreate", 13000, CUSHIM_STREAM_LEGACY, &function));
        OK(((__typeof__(&cuCtxCreate_v4))function)(&context, NULL, 0, 0)); ASSERT_EQ(context, 0xc3);
        OK(cushim_resolve("cuMemcpy", 12000, CUSHIM_STREAM_PER_THREAD, &function));
        ASSERT_EQ(cushim_resolve("cuKernelGetName", 13000, 0, &function), CUSHIM_ERROR_UNAVAILABLE);
        ASSERT_EQ(cushim_resolve("cuKernelGetName", 12000, 0, &function), CUSHIM_ERROR_UNKNOWN_SYMBOL);
        ASSERT_EQ(cushim_resolve("cuInit", 99000, 0, &function), CUSHIM_ERROR_INVALID_ARGUMENT);
        ASSERT_EQ(cushim_resolve("cuInit", 12000, 2, &function), CUSHIM_ERROR_INVALID_ARGUMENT);
        ASSERT(function == native("cuMemcpy_ptds"));

        ASSERT_EQ(cushim_resolve(NULL, 12000, 0, &function), CUSHIM_ERROR_INVALID_ARGUMENT);
        ASSERT_EQ(cushim_resolve("cuInit", 12000, 0, NULL), CUSHIM_ERROR_INVALID_ARGUMENT);
        ASSERT_EQ(cushim_route_of(NULL, &route), CUSHIM_ERROR_INVALID_ARGUMENT);
        ASSERT_EQ(cushim_route_of("cuInit", NULL), CUSHIM_ERROR_INVALID_ARGUMENT);
        ASSERT_EQ(cushim_driver_path(NULL), CUSHIM_ERROR_INVALID_ARGUMENT);
        ASSERT_EQ(cushim_driver_version(NULL), CUSHIM_ERROR_INVALID_ARGUMENT);
        ASSERT(strstr(cushim_result_string(CUSHIM_ERROR_NO_DRIVER), "no driver"));
        ASSERT(cushim_result_string(99));

        OK(cushim_driver_path(&text)); printf("%s", text);"#,
    )
    .succeed();
    assert_eq!(Path::new(&path), driver);
}

#[test]
fn presence_is_looked_up_and_never_deduced_from_the_version() {
    let driver = Simulated::new("13.2").without(Symbol::cuCtxCreate_v4).build();
    client(driver, "OK(cuCtxCreate_v4(&context, NULL, 0, 0)); ASSERT_EQ(context, 0xc3);").succeed();
}

#[test]
fn a_forwarded_call_is_all_that_happens() {
    let output = client(
        Simulated::new("12.2").build(),
        r#"ASSERT(!dlerror());
        ASSERT(!dlopen("libnothing.so", RTLD_NOW));
        printf("start\n"); errno = 77;
        OK(cuInit(0));
        ASSERT_EQ(cuKernelGetName(NULL, NULL), 801);
        ASSERT_EQ(errno, 77);
        ASSERT(strstr(dlerror(), "libnothing.so"));"#,
    )
    .env("SIMULATED_RECORD", "calls")
    .succeed();
    assert_eq!(output, "start\n  -> cuInit(0)\n");
}

#[test]
fn a_provider_without_a_gnu_hash_table_or_with_indirect_functions_works() {
    let indirect = "static int chosen(void) { return 42; }
        static void *choose(void) { return chosen; }
        int cuProfilerStop(void) __attribute__((ifunc(\"choose\")));";
    let driver = Simulated::new("12.2").without(Symbol::cuProfilerStop).source(indirect);
    for driver in [driver.clone(), driver.flag("-Wl,--hash-style=sysv")] {
        let statements = "int cuProfilerStop(void); ASSERT_EQ(cuProfilerStop(), 42);
            OK(cuCtxCreate_v4(&context, NULL, 0, 0)); ASSERT_EQ(context, 0xc3); ASSERT(!dlerror());";
        client(driver.build(), statements).succeed();
    }
}

#[test]
fn the_cap_hides_what_is_newer() {
    let statements = r#"OK(cuDriverGetVersion(&number));
        OK(cuCtxCreate_v4(&context, NULL, 0, 0));
        printf("%d %p %d", number, context, cuKernelGetName(NULL, NULL));
        OK(((__typeof__(&cuDriverGetVersion))find("cuDriverGetVersion", 11000, 0))(&number));
        printf(" %d", number);"#;
    let run = |cap| {
        client(Simulated::new("13.2").build(), statements).env("CUDA_SHIM_MAX_DRIVER", cap).finish()
    };
    assert_eq!(run("11.2").stdout, "11020 0xc2 801 11020");
    assert_eq!(run("12.2").stdout, "12020 0xc3 801 12020");
    assert_eq!(run("14.0").stdout, "13020 0xc4 0 13020");

    let malformed = run("twelve\n");
    assert_eq!(malformed.stdout, "13020 0xc4 0 13020");
    assert_eq!(
        malformed.stderr,
        "cuda-shim: ignoring CUDA_SHIM_MAX_DRIVER=\"twelve\\n\": expected a CUDA version such as 12.2\n"
    );
}

/// The same answers whether the driver has both forms, only the first, or neither.
#[test]
fn get_proc_address_on_every_generation() {
    let statements = r#"ASSERT(find("cuCtxCreate", 11000, 0) == native("cuCtxCreate_v2"));
        ASSERT(find("cuMemcpyHtoD", 13000, 2) == native("cuMemcpyHtoD_v2_ptds"));
        ASSERT(find("cuDeviceGet", 13050, 2) == native("cuDeviceGet"));
        ASSERT(!find("cuNothing", 11000, 0) && status == 1);
        ASSERT(!find("cuCtxCreate_v2", 13000, 0) && status == 1);
        ASSERT(!find("cuMemcpyHtoD", 6000, 2) && status == 2);
        ASSERT(!find("cuKernelGetName", 13000, 0) && status == 1);
        ASSERT_EQ(cuGetProcAddress_v2("cuInit", &function, 13000, 4, &status), 1);
        ASSERT_EQ(cuGetProcAddress_v2("cuInit", NULL, 13000, 0, &status), 1);
        OK(cuGetProcAddress_v2("cuInit", &function, 13000, 0, NULL));

        OK(((__typeof__(&cuCtxCreate_v4))find("cuCtxCreate", 13000, 0))(&context, NULL, 0, 0));
        ASSERT(context);

        /* A caller that keeps to the pointer that it got still reaches the adapters. */
        __typeof__(&cuGetProcAddress) first = find("cuGetProcAddress", 11030, 0);
        __typeof__(&cuGetProcAddress_v2) second = find("cuGetProcAddress", 12000, 0);
        void *adapter = find("cuCtxGetDevice", 13000, 0);
        ASSERT(adapter != native("cuCtxGetDevice"));
        OK(first("cuCtxGetDevice", &function, 13000, 0)); ASSERT(function == adapter);
        OK(second("cuCtxGetDevice", &function, 13000, 0, &status)); ASSERT(function == adapter);"#;
    for version in ["11.0", "11.7", "12.2"] {
        client(Simulated::new(version).build(), statements).succeed();
    }
}

#[test]
fn beyond_the_tables_the_driver_answers() {
    let statements = r#"ASSERT(find("cuCtxCreate", 99000, 0) == native("cuCtxCreate_v3"));"#;
    client(Simulated::new("12.2").build(), statements).succeed();
}

/// Such a provider's `cuGetProcAddress` hands out the library's own exports.
#[test]
fn a_provider_that_is_not_symbolic_makes_no_loop() {
    let statements = r#"__typeof__(&cuGetProcAddress_v2) get = find("cuGetProcAddress", 12000, 0);
        OK(get("cuCtxCreate", &function, 11040, 0, &status));
        OK(((__typeof__(&cuCtxCreate_v3))function)(&context, NULL, 0, 0, 0)); ASSERT_EQ(context, 0xc3);
        OK(((__typeof__(&cuCtxCreate_v4))find("cuCtxCreate", 13000, 0))(&context, NULL, 0, 0));"#;
    for library in [shim(), stand_in()] {
        let driver = Simulated::new("12.2").not_symbolic().build();
        command(&program(statements, &library)).env("CUDA_SHIM_DRIVER", driver).succeed();
    }
}
