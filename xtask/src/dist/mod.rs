//! `cargo xtask dist`: the one install routine, which Nix, Debian, RPM and pip all call.

mod compile;
mod layout;
mod wheel;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::CommandFactory;
use clap_complete::{Generator, Shell};
use cuda_shim::Outcome;
use cushim_dev::root;
use cushim_inspect::text::printable;
use cushim_tables::{Api, header};

use self::compile::Settings;
use self::layout::{Directories, Layout, Tree};
use crate::licenses;

/// Build the libraries and the command, and install them with their headers, data and manuals.
///
/// The same source and toolchain give the same bytes in any directory. Cargo's own variables apply,
/// such as CARGO_TARGET_DIR and RUSTFLAGS. Only --wheel downloads anything.
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Where the install will be used.
    #[arg(long, value_name = "DIR", required_unless_present = "wheel", conflicts_with = "wheel")]
    prefix: Option<PathBuf>,
    /// Write a Python wheel into this directory instead, and print its path.
    ///
    /// Without --sysroot, micromamba fetches the glibc of manylinux_2_28 to link against.
    #[arg(long, value_name = "DIR")]
    wheel: Option<PathBuf>,
    #[command(flatten)]
    directories: Directories,
    /// Build for this Rust target, such as aarch64-unknown-linux-gnu.
    #[arg(long, value_name = "TRIPLE", value_parser = compile::parse_target)]
    target: Option<String>,
    /// Look for the driver here too, right after LD_LIBRARY_PATH. It may be repeated.
    #[arg(long, value_name = "DIR", value_parser = compile::parse_driver_dir)]
    driver_dir: Vec<String>,
    /// Link against the glibc in this tree, so as to run on systems as old as that one.
    #[arg(long, value_name = "DIR", value_parser = compile::parse_sysroot)]
    sysroot: Option<String>,
    /// Add debug information that names the sources where they are, for debug packages.
    #[arg(long)]
    debug_info: bool,
}

pub(crate) fn run(mut args: Args) -> Result<Outcome> {
    if let Some(directory) = args.wheel.take() {
        fs::create_dir_all(&directory)
            .with_context(|| format!("cannot create {}", printable(&directory)))?;
        let arch = compile::arch(args.target.as_deref());
        if args.sysroot.is_none() {
            args.sysroot = wheel::sysroot(arch)?;
        }
        let prefix = tempfile::tempdir()?;
        install(prefix.path(), &args)?;
        println!("{}", printable(wheel::pack(prefix.path(), arch, &directory)?));
    } else if let Some(prefix) = &args.prefix {
        let layout = install(prefix, &args)?;
        eprintln!("Installed in {}", printable(layout.prefix.path()));
    }
    Ok(Outcome::Fine)
}

fn install(prefix: &Path, args: &Args) -> Result<Layout> {
    let layout = Layout::new(prefix, &args.directories)?;
    let products = compile::products(&Settings {
        target: args.target.as_deref(),
        driver_dirs: &args.driver_dir,
        sysroot: args.sysroot.as_deref(),
        libdir_from_bindir: &layout.libdir_from_bindir,
        debug_info: args.debug_info,
    })?;
    let notices = licenses::notices(compile::arch(args.target.as_deref()), &products.sources)?;

    layout.prefix.executable("bin/cuda-shim", &products.command)?;
    for (library, contents) in &products.libraries {
        layout.libdir.executable(&library.path, contents)?;
        layout.libdir.unversioned_link(&library.path)?;
    }
    install_development_files(&layout)?;
    for api in [Api::Cuda, Api::Nvml] {
        install_data(&layout.prefix, api.directory(), "json")?;
    }
    install_data(&layout.prefix, "patches", "toml")?;
    install_manuals(&layout)?;
    layout.prefix.file("share/doc/cuda-shim/third-party-licenses.txt", notices)?;
    Ok(layout)
}

fn install_development_files(layout: &Layout) -> Result<()> {
    let Layout { dev_prefix, dev_libdir, spellings, .. } = layout;
    let cuda = Api::Cuda.newest()?;
    dev_prefix.file("include/cuda_shim.h", read(&root().join("shim/include/cuda_shim.h"))?)?;
    dev_prefix.file("include/cuda-shim/cuda.h", header::render(&cuda))?;
    dev_prefix.file("include/cuda-shim/cudaTypedefs.h", header::render_typedefs(&cuda))?;
    dev_prefix.file("include/cuda-shim/nvml.h", header::render(&Api::Nvml.newest()?))?;

    let values = [
        ("@VERSION@", env!("CARGO_PKG_VERSION")),
        ("@TOOLKIT@", &cuda.ctk.to_string()),
        ("@CMAKE_PREFIX@", &spellings.cmake_prefix),
        ("@CMAKE_LIBDIR@", &spellings.cmake_libdir),
        ("@PC_PREFIX@", &spellings.pkg_config_prefix),
        ("@PC_LIBDIR@", &spellings.pkg_config_libdir),
    ];
    for (directory, name) in [
        ("pkgconfig", "cuda-shim.pc"),
        ("pkgconfig", "cuda-shim-headers.pc"),
        ("pkgconfig", "nvml-shim.pc"),
        ("cmake/CudaShim", "CudaShimConfig.cmake"),
        ("cmake/CudaShim", "CudaShimConfigVersion.cmake"),
    ] {
        let template = read(&root().join(format!("packaging/templates/{name}.in")))?;
        let text = values.iter().fold(template, |text, (key, value)| text.replace(key, value));
        dev_libdir.file(&format!("{directory}/{name}"), text)?;
    }
    Ok(())
}

fn install_data(prefix: &Tree, directory: &str, extension: &str) -> Result<()> {
    for entry in fs::read_dir(root().join(directory))? {
        let entry = entry?;
        if entry.path().extension() == Some(extension.as_ref()) {
            let installed = format!("share/cuda-shim/{directory}/{}", entry.file_name().display());
            prefix.file(&installed, read(&entry.path())?)?;
        }
    }
    Ok(())
}

/// Both the man pages and the completions come from the command's own definition.
fn install_manuals(layout: &Layout) -> Result<()> {
    let mut cli = cuda_shim::Cli::command().bin_name("cuda-shim").disable_help_subcommand(true);
    cli.build();

    for command in [&cli].into_iter().chain(cli.get_subcommands()) {
        let source = concat!("cuda-shim ", env!("CARGO_PKG_VERSION"));
        let page = clap_mangen::Man::new(command.clone()).source(source);
        let mut text = Vec::new();
        page.render(&mut text)?;
        layout.mandir.file(&format!("man1/{}", page.get_filename()), text)?;
    }

    for (shell, path) in [
        (Shell::Bash, "share/bash-completion/completions/cuda-shim"),
        (Shell::Fish, "share/fish/vendor_completions.d/cuda-shim.fish"),
        (Shell::Zsh, "share/zsh/site-functions/_cuda-shim"),
    ] {
        let mut text = Vec::new();
        shell.generate(&cli, &mut text);
        // For bash, clap_complete 4.6 spells the command's hyphen in two ways, and then completes
        // no subcommand's options.
        let text = String::from_utf8(text)?.replace("cuda__subcmd__shim", "cuda__shim");
        layout.prefix.file(path, text)?;
    }
    Ok(())
}

fn read(path: &Path) -> Result<String> {
    fs::read_to_string(path).with_context(|| format!("cannot read {}", printable(path)))
}
