//! No module imports, however indirectly, one that imports it. Binding is the exception: an adapter
//! calls through the slots, and a slot is bound to an adapter.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use proc_macro2::{TokenStream, TokenTree};
use walkdir::WalkDir;

/// From the root of a crate: a module, or something in one.
type ItemPath = Vec<String>;

/// The paths that each file of a crate names, by its module.
struct Crate(BTreeMap<ItemPath, Vec<ItemPath>>);

impl Crate {
    /// Takes each file's path below `src`, and its text.
    fn parse<'a>(files: impl IntoIterator<Item = (&'a str, &'a str)>) -> Crate {
        let texts: BTreeMap<_, _> =
            files.into_iter().map(|(path, text)| (module_of(path), text)).collect();
        let named_by = |module: &ItemPath, text: &str| {
            let is_child = |name: &str| texts.contains_key(&[module, &[name.into()][..]].concat());
            let mut paths = Vec::new();
            scan(text.parse().expect("Rust source"), module, &is_child, &mut paths);
            paths
        };
        Crate(texts.iter().map(|(module, text)| (module.clone(), named_by(module, text))).collect())
    }

    /// The module that defines `path`, which is not one that only passes it on.
    fn home<'a>(&'a self, path: &'a [String]) -> &'a [String] {
        let length = (0..=path.len()).rfind(|&length| self.0.contains_key(&path[..length]));
        let (module, rest) = path.split_at(length.expect("a crate has a root"));
        let is_origin = |origin: &&ItemPath| {
            !rest.is_empty() && origin.last() == rest.first() && origin.len() > module.len() + 1
        };
        self.0[module].iter().find(is_origin).map_or(module, |origin| self.home(origin))
    }

    fn reached_from<'a>(&'a self, start: &'a [String]) -> BTreeSet<&'a [String]> {
        let (mut reached, mut pending) = (BTreeSet::new(), vec![start]);
        while let Some(module) = pending.pop() {
            let imported = self.0[module].iter().map(|path| self.home(path));
            pending.extend(imported.filter(|&other| other != module && reached.insert(other)));
        }
        reached
    }

    /// The members of each circle.
    fn circles(&self) -> BTreeSet<Vec<String>> {
        let circle_of = |module: &ItemPath| {
            let mut members = self.reached_from(module);
            members.retain(|other| self.reached_from(other).contains(&module[..]));
            members.iter().map(|member| format!("::{}", member.join("::"))).collect::<Vec<_>>()
        };
        self.0.keys().map(circle_of).filter(|members| !members.is_empty()).collect()
    }
}

fn module_of(file: &str) -> ItemPath {
    let parts = file.trim_end_matches(".rs").split('/');
    parts.filter(|part| !["lib", "main", "mod"].contains(part)).map(str::to_owned).collect()
}

/// Collects the paths within the crate, from macros too. Unit tests are left out.
fn scan(
    tokens: TokenStream,
    module: &[String],
    is_child: &dyn Fn(&str) -> bool,
    paths: &mut Vec<ItemPath>,
) {
    let tokens: Vec<_> = tokens.into_iter().collect();
    for (index, token) in tokens.iter().enumerate() {
        let (before, after) = (&tokens[..index], &tokens[index + 1..]);
        match token {
            TokenTree::Group(_) if ends_with(before, ["mod", "tests"]) => {}
            TokenTree::Group(body) if index > 1 && ends_with(&before[..index - 1], ["mod"]) => {
                let inner = [module, &[before[index - 1].to_string()]].concat();
                scan(body.stream(), &inner, is_child, paths);
            }
            // `follow` has been in this list of imports.
            _ if ends_with(before, [":", ":"]) => {}
            TokenTree::Group(group) => scan(group.stream(), module, is_child, paths),
            // An exported macro's `$crate` is for the crates that call it.
            _ if ends_with(before, ["$"]) || !after.get(..2).is_some_and(is_separator) => {}
            TokenTree::Ident(name) => {
                let name = name.to_string();
                if ["crate", "super", "self"].contains(&&*name) || is_child(&name) {
                    follow(&tokens[index..], module.to_vec(), paths);
                }
            }
            _ => {}
        }
    }
}

/// Collects the path, or the tree of imports, that `tokens` start with.
fn follow(tokens: &[TokenTree], mut path: ItemPath, paths: &mut Vec<ItemPath>) {
    match tokens.first() {
        Some(TokenTree::Group(list)) => {
            let list: Vec<_> = list.stream().into_iter().collect();
            let items = list.split(|token| token.to_string() == ",");
            for item in items.filter(|item| !item.is_empty()) {
                follow(item, path.clone(), paths);
            }
            return;
        }
        Some(TokenTree::Ident(name)) if name == "crate" => path.clear(),
        Some(TokenTree::Ident(name)) if name == "super" => _ = path.pop(),
        Some(TokenTree::Ident(name)) if name != "self" => path.push(name.to_string()),
        _ => {}
    }
    match tokens.get(1..3) {
        Some(next) if is_separator(next) => follow(&tokens[3..], path, paths),
        _ => paths.push(path),
    }
}

fn is_separator(tokens: &[TokenTree]) -> bool {
    ends_with(tokens, [":", ":"])
}

fn ends_with<const N: usize>(tokens: &[TokenTree], words: [&str; N]) -> bool {
    let is_word = |(token, word): (&TokenTree, &str)| {
        !matches!(token, TokenTree::Group(_)) && token.to_string() == word
    };
    tokens.last_chunk::<N>().is_some_and(|last| last.iter().zip(words).all(is_word))
}

fn read_crate(source: &Path) -> Crate {
    let paths = WalkDir::new(source).into_iter().map(|entry| entry.unwrap().into_path());
    let files: Vec<_> = paths
        .filter(|path| path.extension().is_some_and(|extension| extension == "rs"))
        // The command has both a library and a `main`, which only calls it.
        .filter(|path| !path.ends_with("main.rs") || !source.join("lib.rs").exists())
        .map(|path| (fs::read_to_string(&path).unwrap(), path))
        .collect();
    Crate::parse(
        files.iter().map(|(text, path)| {
            (path.strip_prefix(source).unwrap().to_str().unwrap(), text.as_str())
        }),
    )
}

#[test]
fn a_circle_is_found_through_any_spelling() {
    let circles = |second: &str| {
        let files = [
            ("lib.rs", "mod first; mod second; pub use crate::first::Item;"),
            ("first.rs", "use crate::second::{self, Other};"),
            ("second/mod.rs", second),
            ("second/inner.rs", "use super::super::first::*;"),
        ];
        Crate::parse(files).circles().len()
    };
    for second in [
        "use crate::{first::Item, Unrelated};",
        "use crate::Item;",
        "fn f() { call!(super::first::f) }",
        "mod inner; fn f() { inner::f() }",
    ] {
        assert_eq!(circles(second), 1, "{second}");
    }
    for second in [
        "mod inner;",
        "mod inline { use super::*; }",
        "mod tests { use crate::Item; }",
        "// crate::first",
    ] {
        assert_eq!(circles(second), 0, "{second}");
    }
}

#[test]
fn binding_is_the_only_circle() {
    let root = cushim_dev::root();
    let is_binding = |module: &String| {
        ["::bind", "::slots"].contains(&module.as_str()) || module.starts_with("::adapters")
    };
    let mut crates_with_binding = Vec::new();
    for top in ["cli", "crates", "shim", "tests", "xtask"] {
        let entries = WalkDir::new(root.join(top)).max_depth(2).sort_by_file_name().into_iter();
        for source in entries.map(Result::unwrap).filter(|entry| entry.file_name() == "src") {
            let name = source.path().strip_prefix(root).unwrap().display().to_string();
            for members in read_crate(source.path()).circles() {
                assert!(members.iter().all(is_binding), "{name} has a circle: {members:?}");
                crates_with_binding.push(name.clone());
            }
        }
    }
    assert_eq!(crates_with_binding, ["shim/cuda/src", "shim/nvml/src"]);
}
