//! Every export reaches its namesake, and only the expected names are exported.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use cushim_abi::Symbol;
use cushim_tables::declare;
use cushim_tests::{Cc, Finish, Simulated, command, params, shim, stand_in};
use goblin::elf::Elf;

/// A program that calls each of `symbols` twice, with arguments that are all different bytes.
fn caller(symbols: impl Iterator<Item = Symbol>) -> Cc {
    let (mut declarations, mut calls) = (String::new(), String::new());
    for symbol in symbols {
        let params = params(symbol);
        let types: Vec<_> = params.iter().map(|(ty, _)| ty.as_str()).collect();
        let types = if types.is_empty() { "void".to_owned() } else { types.join(", ") };
        declarations += &format!("CUresult {symbol}({types});\n");

        let names: Vec<_> = params.iter().map(|(_, name)| name.as_str()).collect();
        let locals = params.iter().map(|(ty, name)| {
            format!("{}; fill((void *)&{name}, sizeof {name});", declare(ty, name))
        });
        let locals: String = locals.collect();
        calls += &format!("{{ {locals} printf(\"%d\\n\", {symbol}({})); }}\n", names.join(", "));
    }
    Cc::source(format!(
        "#define __CUDA_API_VERSION_INTERNAL
         #include \"client.h\"
         {declarations}
         static void fill(unsigned char *bytes, size_t size) {{
             static unsigned state = 1;
             while (size--) *bytes++ = (state = state * 1103515245 + 12345) >> 16;
         }}
         int main(void) {{ for (int round = 0; round < 2; round++) {{ {calls} }} }}"
    ))
}

#[test]
fn every_export_reaches_its_namesake_with_its_arguments() {
    // `cuGetProcAddress` is not a plain jump, and has tests of its own.
    let symbols = Symbol::all().filter(|symbol| symbol.base() != "cuGetProcAddress");
    let driver = Simulated::newest().build();
    let run = |library: &Path| {
        let program = caller(symbols.clone()).link(library).program();
        // Logging makes the first call run much code that would clobber unsaved registers.
        // These pointers lead to no kernel image.
        let variables =
            [("SIMULATED_RECORD", "bytes"), ("CUDA_SHIM_LOG", "1"), ("CUDA_SHIM_KERNELS", "off")];
        let run = command(&program).envs(variables).env("CUDA_SHIM_DRIVER", &driver).finish();
        assert!(run.status.success(), "{run:?}");
        run.stdout
    };

    let direct = run(&driver);
    let reached = direct.lines().filter_map(|line| line.strip_prefix("  -> ")?.split('(').next());
    assert!(reached.eq(symbols.clone().chain(symbols.clone()).map(Symbol::name)));
    for library in [shim(), stand_in()] {
        let through = run(&library);
        assert_eq!(through.lines().count(), direct.lines().count());
        through
            .lines()
            .zip(direct.lines())
            .for_each(|(through, direct)| assert_eq!(through, direct));
    }
}

#[test]
fn an_unavailable_entry_point_refuses_and_touches_nothing() {
    let is_lost = |&symbol: &Symbol| cushim_abi::oldest_driver(symbol) > cushim_abi::OLDEST_DRIVER;
    let program = caller(Symbol::all().filter(is_lost)).link(shim()).program();
    let output = command(&program)
        .env("CUDA_SHIM_DRIVER", Simulated::new("11.0").build())
        .env("SIMULATED_RECORD", "bytes")
        .succeed();
    assert_eq!(output, "801\n".repeat(2 * Symbol::all().filter(is_lost).count()));
}

#[test]
fn with_no_driver_the_rest_is_not_initialized() {
    let answering = ["cuInit", "cuDriverGetVersion", "cuGetErrorName", "cuGetErrorString"];
    let symbols = Symbol::all().filter(|symbol| {
        !answering.contains(&symbol.name()) && symbol.base() != "cuGetProcAddress"
    });
    let program = caller(symbols.clone()).link(shim()).flag("-Wl,-z,now").program();
    let output = command(&program).env("CUDA_SHIM_DRIVER", "/nonexistent").succeed();
    assert_eq!(output, "3\n".repeat(2 * symbols.count()));
}

/// cuda-bindings, and so numba, gets even `cuInit` this way.
#[test]
fn with_no_driver_get_proc_address_hands_out_what_the_exports_do() {
    let source = r#"#include "client.h"
        int (*find(const char *name, int version))() {
            void *function;
            OK(cuGetProcAddress(name, &function, version, 0, NULL));
            return function;
        }
        int main(void) {
            int version = 7;
            ASSERT_EQ(find("cuInit", 2000)(0), 100);
            OK(find("cuDriverGetVersion", 2020)(&version));
            ASSERT_EQ(version, 0);
            ASSERT_EQ(find("cuCtxCreate", 13000)(), 3);
            ASSERT(!find("cuNothing", 13000));
        }"#;
    for library in [shim(), stand_in()] {
        let program = Cc::source(source).link(library).program();
        command(&program).env("CUDA_SHIM_DRIVER", "/nonexistent").succeed();
    }
}

#[test]
fn the_exports_are_the_entry_points_and_the_control_api() {
    let header = fs::read_to_string(cushim_dev::root().join("shim/include/cuda_shim.h")).unwrap();
    let before_parentheses = header.split('(').filter_map(|it| it.rsplit([' ', '*']).next());
    let control = before_parentheses.filter(|name| name.starts_with("cushim_"));
    let expected: BTreeSet<_> = control.chain(Symbol::all().map(|it| it.name())).collect();

    for (library, soname) in [(shim(), "libcuda_shim.so.1"), (stand_in(), "libcuda.so.1")] {
        let bytes = fs::read(library).unwrap();
        let elf = Elf::parse(&bytes).unwrap();
        let defined = elf.dynsyms.iter().filter(|it| it.st_shndx != 0 && it.st_name != 0);
        let exports: BTreeSet<_> = defined.map(|it| &elf.dynstrtab[it.st_name]).collect();
        assert_eq!(exports, expected);
        assert_eq!(elf.soname, Some(soname));
    }
}
