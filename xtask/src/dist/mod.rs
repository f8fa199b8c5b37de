//! `cargo xtask dist`: the one install routine, which Nix, Debian and RPM all call.

mod compile;
mod layout;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::CommandFactory;
use clap_complete::{Generator, Shell};
use cuda_shim::Outcome;
use cuda_shim::text::printable;
use cushim_dev::root;
use cushim_tables::header;

use self::compile::Settings;
use self::layout::{Layout, Tree};

/// Build the libraries and the command, and install them with their headers, data and manuals.
///
/// It downloads nothing, and the same source and toolchain give the same bytes in any directory.
/// Cargo's own variables apply, such as CARGO_TARGET_DIR, RUSTFLAGS and CARGO_PROFILE_RELEASE_DEBUG.
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Where the install will be used.
    #[arg(long, value_name = "DIR")]
    prefix: PathBuf,
    /// Write the files below this directory instead of `/`, to make a package of them.
    #[arg(long, value_name = "DIR")]
    destdir: Option<PathBuf>,
    /// The libraries' directory, absolute or relative to the prefix.
    #[arg(long, value_name = "DIR", default_value = "lib")]
    libdir: PathBuf,
    /// Build for this Rust target, such as aarch64-unknown-linux-gnu.
    #[arg(long, value_name = "TRIPLE", value_parser = compile::parse_target)]
    target: Option<String>,
    /// Look for the driver here too, right after LD_LIBRARY_PATH. It may be repeated.
    #[arg(long, value_name = "DIR", value_parser = compile::parse_driver_dir)]
    driver_dir: Vec<String>,
    /// Link against the glibc in this tree, so as to run on systems as old as that one.
    #[arg(long, value_name = "DIR", value_parser = compile::parse_sysroot)]
    sysroot: Option<String>,
}

pub(crate) fn run(args: Args) -> Result<Outcome> {
    let layout = Layout::new(&args.prefix, &args.libdir, args.destdir.as_deref())?;
    let products = compile::products(&Settings {
        target: args.target.as_deref(),
        driver_dirs: &args.driver_dir,
        sysroot: args.sysroot.as_deref(),
        libdir_from_bindir: &layout.libdir_from_bindir,
    })?;

    layout.prefix.executable("bin/cuda-shim", &products.command)?;
    for (library, contents) in &products.libraries {
        layout.libdir.executable(&library.path, contents)?;
        layout.libdir.unversioned_link(&library.path)?;
    }
    install_development_files(&layout)?;
    install_data(&layout.prefix, "symbols", "json")?;
    install_data(&layout.prefix, "patches", "toml")?;
    install_manuals(&layout.prefix)?;

    eprintln!("Installed in {}", printable(layout.prefix.path()));
    Ok(Outcome::Fine)
}

fn install_development_files(layout: &Layout) -> Result<()> {
    let Layout { prefix, libdir, .. } = layout;
    let newest = cushim_tables::newest()?;
    prefix.file("include/cuda_shim.h", read(&root().join("shim/include/cuda_shim.h"))?)?;
    prefix.file("include/cuda-shim/cuda.h", header::render(&newest))?;
    prefix.file("include/cuda-shim/cudaTypedefs.h", header::render_typedefs(&newest))?;

    let (pc_prefix, pc_libdir) = layout.for_pkg_config();
    let values = [
        ("@VERSION@", env!("CARGO_PKG_VERSION")),
        ("@TOOLKIT@", &newest.ctk.to_string()),
        ("@PREFIX_FROM_LIBDIR@", &layout.prefix_from_libdir),
        ("@PC_PREFIX@", &pc_prefix),
        ("@PC_LIBDIR@", &pc_libdir),
    ];
    for (directory, name) in [
        ("pkgconfig", "cuda-shim.pc"),
        ("pkgconfig", "cuda-shim-headers.pc"),
        ("cmake/CudaShim", "CudaShimConfig.cmake"),
        ("cmake/CudaShim", "CudaShimConfigVersion.cmake"),
    ] {
        let template = read(&root().join(format!("packaging/templates/{name}.in")))?;
        let text = values.iter().fold(template, |text, (key, value)| text.replace(key, value));
        libdir.file(&format!("{directory}/{name}"), text)?;
    }
    Ok(())
}

fn install_data(prefix: &Tree, directory: &str, extension: &str) -> Result<()> {
    for entry in fs::read_dir(root().join(directory))? {
        let (name, path) = entry.map(|it| (it.file_name(), it.path()))?;
        if path.extension().is_some_and(|it| it == extension) {
            prefix
                .file(&format!("share/cuda-shim/{directory}/{}", name.display()), read(&path)?)?;
        }
    }
    Ok(())
}

/// Both the man pages and the completions come from the command's own definition.
fn install_manuals(prefix: &Tree) -> Result<()> {
    let mut cli = cuda_shim::Cli::command().bin_name("cuda-shim").disable_help_subcommand(true);
    cli.build();

    for command in [&cli].into_iter().chain(cli.get_subcommands()) {
        let source = concat!("cuda-shim ", env!("CARGO_PKG_VERSION"));
        let page = clap_mangen::Man::new(command.clone()).source(source);
        let mut text = Vec::new();
        page.render(&mut text)?;
        prefix.file(&format!("share/man/man1/{}", page.get_filename()), text)?;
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
        prefix.file(path, String::from_utf8(text)?.replace("cuda__subcmd__shim", "cuda__shim"))?;
    }
    Ok(())
}

fn read(path: &Path) -> Result<String> {
    fs::read_to_string(path).with_context(|| format!("cannot read {}", printable(path)))
}
