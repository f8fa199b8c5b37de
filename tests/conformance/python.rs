//! Real Python packages.

use std::path::PathBuf;

use cushim_dev::download;

use crate::guide::Script;

/// A directory for `PYTHONPATH`, with these packages and what they depend on. It is shared: copy
/// what you want to change.
pub(crate) fn packages(arguments: &[&str]) -> PathBuf {
    let words: Vec<_> = arguments.iter().map(|word| format!("'{word}'")).collect();
    let version = Script::new(".".as_ref(), "python3 --version").run();
    let name = format!("{version} {}", arguments.join(" "));
    let name = name.replace(|it: char| !it.is_alphanumeric() && it != '.', "-");
    let install = format!("python3 -m pip install --quiet --target . {}", words.join(" "));
    download::cached(&format!("python/{name}"), |directory| {
        Script::new(directory, &install).run();
        Ok(())
    })
    .unwrap()
}
