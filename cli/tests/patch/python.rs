//! Recipes that reach Python code.

use std::process::Command;

use cushim_tests::patching::Lab;
use insta::assert_snapshot;

use crate::{lab, shown};

const RECIPE: &str = r#"
    format = 2
    package = "My.Package"

    [[import]]
    files = ["pkg/__init__.py", "single.py"]
    libraries = ["libouter.so", "libinner.so"]
    optional = ["libabsent.so"]

    [[import.variable]]
    names = ["KIT_HOME", "KIT_PATH"]
    value = "{toolkit}"
    needs = ["include/a.h", "include/b.h"]

    [[import]]
    files = ["pkg/__init__.py"]
    versions = ">=2.1, <3"

    [[import.variable]]
    names = ["KIT_TOOL"]
    value = "{toolkit}/bin/tool"
"#;

const ARGUMENTS: &str =
    "p/site --recipe recipe.toml --strict --lib-dir p/lib --toolkit p/a --toolkit p/b";

fn site(version: &str) -> Lab {
    let lab = lab();
    lab.write("recipe.toml", RECIPE);
    let module = "\"\"\"Doc.\"\"\"\nfrom __future__ import annotations\nimport ctypes\nlib = ctypes.CDLL('libouter.so.1')\n";
    lab.write("p/site/pkg/__init__.py", module);
    lab.write("p/site/single.py", module);
    lab.write(&format!("p/site/my_package-{version}.dist-info/RECORD"), "");
    lab.library("p/lib/libinner.so.1", "int inner() { return 7; }", &[]);
    lab.library(
        "p/lib/libouter.so.1",
        "int inner(); int outer() { return inner(); }",
        &["p/lib/libinner.so.1"],
    );
    for file in ["p/a/include/a.h", "p/b/include/b.h", "p/b/bin/tool"] {
        lab.write(file, "");
    }
    // Python takes these without a look at their source, and Nix makes them so.
    lab.tool(
        "python3",
        ["-m", "compileall", "-q", "--invalidation-mode", "unchecked-hash", "p/site"],
    );
    lab
}

fn patch(lab: &Lab, more: &[&str]) {
    lab.patch(Vec::from_iter(ARGUMENTS.split(' ').chain(more.iter().copied())));
}

#[track_caller]
fn python(lab: &Lab, site: &str, variables: &[(&str, &str)], code: &str) -> String {
    let mut python = Command::new("python3");
    python.args(["-B", "-c", &format!("import os, subprocess\n{code}")]);
    let ended = lab.run(python.env("PYTHONPATH", lab.path(site)).envs(variables.iter().copied()));
    assert_eq!((ended.code, &*ended.stderr), (Some(0), ""));
    ended.stdout.trim_end().to_owned()
}

#[test]
fn an_import_loads_the_pins_and_finds_the_toolkit() {
    let lab = site("2.9.0rc1+cu128");
    assert_snapshot!(shown(&lab, &format!("{ARGUMENTS} --check")), @r"
    would patch p/site/pkg/__init__.py
      IMPORT: + _cuda_shim_init.py
    would patch p/site/single.py
      IMPORT: + _cuda_shim_single.py
    would patch 2 files; 0 unchanged, 0 skipped
    exit 1
    ");
    patch(&lab, &[]);
    for module in ["pkg", "single"] {
        let code = format!(
            "import {module} as m; print(m.lib.outer(), m.__doc__, sorted(os.listdir(os.environ['KIT_HOME'] + '/include')))"
        );
        assert_eq!(python(&lab, "p/site", &[], &code), "7 Doc. ['a.h', 'b.h']");
    }
    assert_eq!(
        python(&lab, "p/site", &[], "import pkg; print(os.getenv('KIT_TOOL'))"),
        "/LAB/p/b/bin/tool"
    );
}

#[test]
fn a_release_out_of_range_is_left_out() {
    let lab = site("2.0");
    patch(&lab, &[]);
    assert_eq!(python(&lab, "p/site", &[], "import pkg; print(os.getenv('KIT_TOOL'))"), "None");
}

#[test]
fn the_users_variable_wins_and_none_leaks() {
    let lab = site("2.1");
    patch(&lab, &[]);
    let both = "import pkg; print(os.getenv('KIT_HOME'), os.getenv('KIT_PATH'))";
    assert_eq!(python(&lab, "p/site", &[("KIT_PATH", "mine")], both), "None mine");
    let code = "import pkg
for env in None, os.environ.copy(): print(b'KIT_' in subprocess.check_output('env', env=env))
os.environ['KIT_TOOL'] = 'late'; print(subprocess.check_output(['printenv', 'KIT_TOOL']))
os.environ.pop('KIT_HOME'); print('KIT_HOME' in os.environ)";
    assert_eq!(python(&lab, "p/site", &[], code), "False\nFalse\nb'late\\n'\nFalse");
}

#[test]
fn a_relative_prefix_moves() {
    let lab = site("2.1");
    patch(&lab, &["--relative"]);
    lab.tool("mv", ["p", "q"]);
    let code = "import pkg; print(pkg.lib.outer(), os.getenv('KIT_TOOL'), os.path.exists(os.environ['KIT_HOME'] + '/include/b.h'))";
    assert_eq!(python(&lab, "q/site", &[], code), "7 /LAB/q/b/bin/tool True");
}

#[test]
fn a_relative_pin_keeps_symbol_versions() {
    let lab = lab();
    lab.write("map", "V1 { global: *; };");
    lab.library("p/lib/libdep.so.1", "int dep() { return 7; }", &["-Wl,--version-script=map"]);
    lab.compile("p/bin/app", "int dep(); int main() { return dep(); }", &["p/lib/libdep.so.1"]);
    lab.write("r.toml", "format = 1\n[[pin]]\nfiles = ['bin/app']\nlibraries = ['libdep.so']");
    lab.patch(["p/bin", "--recipe", "r.toml", "--lib-dir", "p/lib", "--relative"]);
    lab.tool("mv", ["p", "q"]);
    assert_eq!(lab.run(&mut Command::new(lab.path("q/bin/app"))).code, Some(7));
}

#[test]
fn what_is_missing_is_named_and_auto_passes_over_what_is_absent() {
    let lab = site("2.1");
    assert_snapshot!(shown(&lab, "p/site --recipe recipe.toml --strict --lib-dir p/lib --toolkit p/a"), @r"
    error: no --toolkit holds bin/tool, include/b.h; nothing was changed
    exit 2
    ");
    assert_snapshot!(shown(&lab, "p/site --recipe auto"), @r"
    patched 0 files; 0 unchanged, 0 skipped
    exit 0
    ");
    lab.write("recipe.toml", RECIPE.replace("format = 2", "format = 1"));
    assert_snapshot!(shown(&lab, ARGUMENTS), @r"
    error: recipe.toml, line 3: this needs `format = 2` at the top of the recipe
    exit 2
    ");
}
