//! The generated `cuda.h` against NVIDIA's, for every toolkit.
//!
//! One list of constant expressions is compiled against each header, and the values must agree.
//! The list comes from the table, so the names in NVIDIA's header are checked to be on it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use cushim_dev::nvidia;
use cushim_tables::{Definition, Field, Stream, Table, header};
use cushim_tests::{Finish, Finished};
use tempfile::{NamedTempFile, TempDir};

use crate::nvcc::Nvcc;

const LEGACY: &str = "-DLEGACY";
const PER_THREAD: &str = "-DCUDA_API_PER_THREAD_DEFAULT_STREAM";
const INTERNAL: &str = "-D__CUDA_API_VERSION_INTERNAL";

#[test]
fn equal_as_c() -> Result<()> {
    check_all(&["gcc", "-xc"], &[LEGACY, PER_THREAD, INTERNAL])
}

#[test]
fn equal_as_cpp() -> Result<()> {
    check_all(&["g++", "-xc++"], &[LEGACY, PER_THREAD])
}

#[test]
fn equal_on_aarch64() -> Result<()> {
    check_all(&["aarch64-linux-gnu-gcc", "-xc"], &[LEGACY, PER_THREAD])
}

#[test]
fn the_comparison_sees_each_kind_of_mistake() -> Result<()> {
    let table = cushim_tables::newest()?;
    let good = header::render(&table);
    for (right, wrong, complaint) in [
        ("char bytes[16];", "char bytes[17];", "sizeof(CUuuid)"),
        (" __attribute__((aligned(128)))", "", "__alignof__(CUtensorMap)"),
        ("size_t Width;\n    size_t Height;", "size_t Height;\n    size_t Width;", "offsetof("),
        ("    size_t Width;", "    long Width;", "->Width)"),
        ("CUDA_ERROR_NO_DEVICE = 100", "CUDA_ERROR_NO_DEVICE = 99", "CUDA_ERROR_NO_DEVICE"),
        ("CU_IPC_HANDLE_SIZE 64", "CU_IPC_HANDLE_SIZE 64u", "CU_IPC_HANDLE_SIZE"),
        ("cuInit(unsigned int Flags)", "cuInit(int Flags)", "__typeof__(cuInit)"),
        ("cuCtxCreate cuCtxCreate_v4", "cuCtxCreate cuCtxSetFlags", "&cuCtxCreate"),
        ("#define CUDA_CB\n", "", "CUDA_CB"),
    ] {
        assert!(good.contains(right), "{right}");
        let pair = Pair::new(&table, &good.replace(right, wrong))?;
        let differences = pair.differences(&["gcc", "-xc"], LEGACY)?;
        assert!(differences.iter().any(|it| it.contains(complaint)), "{wrong}: {differences:?}");
    }
    Ok(())
}

/// C lets a typedef be repeated only with the same type.
#[test]
fn function_types_repeat_nvidias() -> Result<()> {
    for ctk in cushim_tables::toolkits() {
        let table = cushim_tables::committed(ctk)?;
        let pair = Pair::new(&table, &header::render(&table))?;
        let typedefs = header::render_typedefs(&table);
        let theirs = pair.nvidia.join("cudaTypedefs.h");
        let source = format!("#include {theirs:?}\n#undef CUDATYPEDEFS_H\n{typedefs}");
        let flags = ["-fsyntax-only", "-std=c11", INTERNAL, "-DCUDA_API_VERSION_INTERNAL"];
        compile(&["gcc", "-xc"], pair.generated.path(), &flags, &source)?;

        let (theirs, ours) =
            (fs::read_to_string(theirs)?, words(&typedefs).collect::<BTreeSet<_>>());
        let defined = theirs.lines().filter(|line| line.trim_start().starts_with("typedef"));
        for name in defined.flat_map(words).filter(|it| it.starts_with("PFN_") && it.contains("_v"))
        {
            assert!(ours.contains(name), "{ctk}: {name} is missing");
        }
    }
    Ok(())
}

#[test]
fn it_lives_beside_the_runtimes_headers() -> Result<()> {
    let table = cushim_tables::newest()?;
    let pair = Pair::new(&table, &header::render(&table))?;
    let runtime = format!("-I{}", Nvcc::thirteen().prefix.join("include").display());
    let uses = "CUstream same(cudaStream_t it) { return it; }
                CUuuid *also(cudaUUID_t *it) { return it; }
                PFN_cuInit_v2000 init = cuInit;";
    for compiler in [["gcc", "-xc"], ["g++", "-xc++"]] {
        for [first, second] in [["cuda.h", "cuda_runtime.h"], ["cuda_runtime.h", "cuda.h"]] {
            let source = format!(
                "#include <{first}>\n#include <{second}>\n#include <cudaTypedefs.h>\n{uses}"
            );
            let flags = ["-fsyntax-only", "-Wall", "-Werror", PER_THREAD, &runtime];
            compile(&compiler, pair.generated.path(), &flags, &source)?;
        }
    }
    Ok(())
}

fn check_all(compiler: &[&str], modes: &[&str]) -> Result<()> {
    for ctk in cushim_tables::toolkits() {
        let table = cushim_tables::committed(ctk)?;
        let pair = Pair::new(&table, &header::render(&table))?;
        for mode in modes {
            let differences = pair.differences(compiler, mode)?;
            assert!(differences.is_empty(), "{ctk} {compiler:?} {mode}: {differences:#?}");
        }
    }
    Ok(())
}

/// The include directories of one toolkit's two headers.
struct Pair<'a> {
    table: &'a Table,
    nvidia: PathBuf,
    generated: TempDir,
}

impl<'a> Pair<'a> {
    fn new(table: &'a Table, text: &str) -> Result<Self> {
        let generated = TempDir::new()?;
        fs::write(generated.path().join("cuda.h"), text)?;
        Ok(Pair { table, nvidia: nvidia::runtime(table.ctk)?.join("include"), generated })
    }

    fn differences(&self, compiler: &[&str], mode: &str) -> Result<Vec<String>> {
        let theirs = Names::of(compiler, &self.nvidia, mode)?;
        let ours = Names::of(compiler, self.generated.path(), mode)?;
        let mut differences = if mode == INTERNAL { Vec::new() } else { theirs.missing(&ours) };

        let probes = Probes::of(self.table, &theirs, mode);
        let theirs = probes.values(compiler, &self.nvidia, mode)?;
        let ours = probes.values(compiler, self.generated.path(), mode)?;
        for ((expression, table), (theirs, ours)) in probes.list.iter().zip(theirs.iter().zip(ours))
        {
            if *theirs != ours || table.as_ref().is_some_and(|table| table != theirs) {
                differences
                    .push(format!("{expression}: NVIDIA {theirs}, ours {ours}, table {table:?}"));
            }
        }
        Ok(differences)
    }
}

/// What the preprocessor leaves of a `cuda.h`.
#[derive(Default)]
struct Names {
    macros: BTreeSet<String>,
    identifiers: BTreeSet<String>,
    /// How many fields have each name: a union can lose a member and keep its size.
    fields: BTreeMap<String, usize>,
}

impl Names {
    fn of(compiler: &[&str], include: &Path, mode: &str) -> Result<Names> {
        let text = compile(compiler, include, &["-E", "-dD", mode], "#include <cuda.h>")?;
        let (mut names, mut code, mut inside) = (Names::default(), String::new(), false);
        for line in text.lines() {
            let mut words = words(line);
            match (line.starts_with('#'), words.next(), words.next()) {
                _ if line.starts_with("# ") => inside = line.contains("/cuda.h\""),
                _ if !inside => {}
                (true, Some("define"), Some(name)) => _ = names.macros.insert(name.into()),
                (true, Some("undef"), Some(name)) => _ = names.macros.remove(name),
                (true, ..) => {}
                (false, ..) => code.extend([line, " "]),
            }
        }
        // The last thing in either header is an inline function, whose locals are no interface.
        let code = code.split("static ").next().unwrap_or_default();
        let mut depth = -(code.matches("extern \"C\"").count() as isize);
        for statement in code.split(';') {
            // The tables do not keep the names of a callback's parameters.
            let is_callback =
                statement.trim_start().starts_with("typedef") && !statement.contains('{');
            let named = if is_callback { statement.split(')').next() } else { Some(statement) };
            names.identifiers.extend(named.into_iter().flat_map(words).map(str::to_owned));
            depth += statement.matches('{').count() as isize;
            depth -= statement.matches('}').count() as isize;
            let declarator = statement.rsplit('}').next().and_then(|it| it.split('[').next());
            if let Some(name) = declarator.and_then(|it| words(it).last()).filter(|_| depth > 0) {
                *names.fields.entry(name.into()).or_default() += 1;
            }
        }
        Ok(names)
    }

    fn missing(&self, from: &Names) -> Vec<String> {
        // Some of NVIDIA's macros map a function to itself. The probes cover every function.
        let macros = self.macros.difference(&from.macros);
        let macros = macros.filter(|it| !it.starts_with('_') && !from.identifiers.contains(*it));
        let identifiers = self.identifiers.difference(&from.identifiers);
        let fields =
            self.fields.iter().filter(|&(name, count)| from.fields.get(name) < Some(count));
        (macros.chain(identifiers).chain(fields.map(|(name, _)| name)))
            .filter(|name| {
                !["__attribute__", "deprecated", "sizeof", "alignas", "_Alignas"]
                    .contains(&name.as_str())
            })
            .map(|name| format!("{name} is missing"))
            .collect()
    }
}

/// Constant expressions, each with its value according to the table, where it has one.
#[derive(Default)]
struct Probes {
    preamble: String,
    list: Vec<(String, Option<String>)>,
}

impl Probes {
    /// All that the table has and that NVIDIA's header declares in this mode.
    fn of(table: &Table, nvidia: &Names, mode: &str) -> Probes {
        let mut probes = Probes::default();
        let is_declared =
            |name: &str| words(name).last().is_some_and(|it| nvidia.identifiers.contains(it));
        for ty in table.types.iter().filter(|ty| is_declared(&ty.name)) {
            probes.add_type(table, nvidia, &ty.name, &ty.definition);
        }
        for constant in table.constants.iter().filter(|it| nvidia.macros.contains(&it.name)) {
            let name = &constant.name;
            probes.list.push((name.clone(), constant.value.map(|value| value.to_string())));
            probes.same(name, &format!("__typeof__({})", constant.expands_to));
        }

        let stream = if mode == PER_THREAD { Stream::PerThread } else { Stream::Legacy };
        let symbols = table.entry_points.iter().map(|entry| &entry.symbol);
        for name in symbols.chain(table.header_names.keys()).collect::<BTreeSet<_>>() {
            let symbol = if mode == INTERNAL { name } else { table.header_name(name, stream) };
            let entry = table.entry_point(symbol).filter(|_| is_declared(symbol));
            let Some(entry) = entry else { continue };
            if mode == INTERNAL {
                probes.preamble += &format!("#undef {name}\n");
            }
            let is_wrapped = mode == PER_THREAD && entry.base == "cuGetProcAddress";
            probes.list.push((format!("&{name}"), (!is_wrapped).then(|| symbol.to_owned())));
            probes.same(name, &entry.prototype().replacen(symbol, "", 1));
        }
        probes
    }

    fn add_type(&mut self, table: &Table, nvidia: &Names, name: &str, definition: &Definition) {
        match definition {
            Definition::Alias { ty } => {
                self.same(name, ty);
                let is_opaque = ty.starts_with("struct") && !ty.contains('*');
                if !is_opaque || table.definition(ty).is_some() {
                    self.list.push((format!("sizeof({name})"), None));
                    self.list.push((format!("__alignof__({name})"), None));
                }
            }
            Definition::Enum { size, values } => {
                self.expect(format!("sizeof({name})"), size);
                let declared = values.iter().filter(|it| nvidia.identifiers.contains(&it.name));
                declared.for_each(|it| self.expect(it.name.clone(), it.value));
            }
            Definition::Struct(record) | Definition::Union(record) => {
                self.expect(format!("sizeof({name})"), record.size);
                self.expect(format!("__alignof__({name})"), record.align);
                self.add_fields(name, "", &record.fields);
            }
        }
    }

    fn add_fields(&mut self, record: &str, outer: &str, fields: &[Field]) {
        for field in fields {
            let Some(name) = &field.name else {
                self.add_fields(record, outer, &field.fields);
                continue;
            };
            let value = format!("(({record} *)0)->{outer}{name}");
            self.expect(format!("offsetof({record}, {outer}{name})"), field.offset);
            self.list.push((format!("sizeof({value})"), None));
            if field.fields.is_empty() {
                self.same(&value, &field.ty);
            } else {
                self.add_fields(record, &format!("{outer}{name}."), &field.fields);
            }
        }
    }

    fn same(&mut self, expression: &str, ty: &str) {
        self.expect(format!("SAME(__typeof__({expression}) *, __typeof__({ty}) *)"), 1);
    }

    fn expect(&mut self, expression: String, value: impl ToString) {
        self.list.push((expression, Some(value.to_string())));
    }

    /// Each value as the compiler writes it for the assembler: a number or a symbol.
    fn values(&self, compiler: &[&str], include: &Path, mode: &str) -> Result<Vec<String>> {
        let mut source = format!(
            "#include <stddef.h>\n#include <cuda.h>\n{}\
             #ifdef __cplusplus\n#define SAME __is_same\n\
             #else\n#define SAME __builtin_types_compatible_p\n#endif\n\
             long probes[] = {{\n",
            self.preamble
        );
        source.extend(self.list.iter().map(|(expression, _)| format!("(long)({expression}),\n")));
        let assembly = compile(compiler, include, &["-S", "-w", mode], &(source + "};"))?;
        let values: Vec<_> = (assembly.lines())
            .filter_map(|line| line.strip_prefix("\t.quad\t").or(line.strip_prefix("\t.xword\t")))
            .map(str::to_owned)
            .collect();
        assert_eq!(values.len(), self.list.len());
        assert!(values.len() > 3000, "only {} probes", values.len());
        Ok(values)
    }
}

fn compile(compiler: &[&str], include: &Path, flags: &[&str], source: &str) -> Result<String> {
    let file = NamedTempFile::new()?;
    fs::write(&file, source)?;
    let mut command = Command::new(compiler[0]);
    command.arg(compiler[1]).arg("-I").arg(include).args(flags).args(["-o", "-"]).arg(file.path());
    let Finished { status, stdout, stderr } = command.finish();
    ensure!(status.success(), "{command:?}: {stderr}");
    Ok(stdout)
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|it: char| !(it.is_ascii_alphanumeric() || it == '_'));
    words.filter(|word| word.starts_with(|it: char| !it.is_ascii_digit()))
}
