//! Reads recipes, which say which files of a package get which libraries pinned.

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use serde::Deserialize;
use toml::Spanned;

use crate::text::printable;

/// The contents of `patches/`, by name.
pub const SHIPPED: [(&str, &str); 1] =
    [("cuda-bindings", include_str!("../../../patches/cuda-bindings.toml"))];

/// The newest format. Every earlier one must stay readable: packagers keep recipes for years.
const FORMAT: i64 = 1;

const MOST_BYTES: u64 = 64 << 10;
const MOST_PATTERNS: usize = 1024;
const MOST_PATTERN_BYTES: usize = 512;

#[derive(Debug)]
pub struct Recipe {
    /// What messages call it.
    pub name: String,
    pub pins: Vec<Pin>,
}

#[derive(Debug)]
pub struct Pin {
    files: GlobSet,
    libraries: Vec<String>,
    pub shim: bool,
}

impl Recipe {
    /// The shipped recipe of this name, or else the file.
    pub fn load(name_or_file: &Path) -> Result<Recipe> {
        let name = printable(name_or_file);
        if let Some((_, text)) = SHIPPED.iter().find(|(shipped, _)| *shipped == name) {
            return Recipe::parse(&name, text.as_bytes());
        }
        let mut bytes = Vec::new();
        File::open(name_or_file)
            .and_then(|file| file.take(MOST_BYTES + 1).read_to_end(&mut bytes))
            .with_context(|| {
                let shipped = SHIPPED.map(|(name, _)| name).join(", ");
                format!("{name} is neither a shipped recipe ({shipped}) nor a readable file")
            })?;
        Recipe::parse(&name, &bytes)
    }

    pub fn parse(name: &str, bytes: &[u8]) -> Result<Recipe> {
        ensure!(bytes.len() as u64 <= MOST_BYTES, "{name}: over the limit of {MOST_BYTES} bytes");
        let pins = parse_pins(bytes).map_err(|Mistake { span, message }| {
            let line = 1 + bytes.iter().take(span.start).filter(|&&byte| byte == b'\n').count();
            anyhow!("{name}, line {line}: {}", printable(message))
        })?;
        if pins.is_empty() {
            bail!("{name}: a recipe needs at least one [[pin]]");
        }
        Ok(Recipe { name: name.to_owned(), pins })
    }
}

impl Pin {
    /// Whether one of the patterns matches the last components of `path`.
    pub fn matches(&self, path: &Path) -> bool {
        self.files.is_match(path)
    }

    pub fn libraries(&self) -> impl Iterator<Item = &str> {
        self.libraries.iter().map(String::as_str)
    }
}

/// Read first and alone, because a later format may have keys that this one lacks.
#[derive(Deserialize)]
struct Preamble {
    format: Option<Spanned<i64>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Document {
    format: Option<i64>,
    #[serde(default)]
    pin: Vec<Spanned<PinTable>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PinTable {
    files: Vec<Spanned<String>>,
    #[serde(default)]
    libraries: Vec<Spanned<String>>,
    #[serde(default)]
    shim: bool,
}

struct Mistake {
    span: Range<usize>,
    message: String,
}

fn mistake(span: Range<usize>, message: impl ToString) -> Mistake {
    Mistake { span, message: message.to_string() }
}

impl From<toml::de::Error> for Mistake {
    fn from(error: toml::de::Error) -> Self {
        mistake(error.span().unwrap_or_default(), error.message())
    }
}

fn parse_pins(bytes: &[u8]) -> Result<Vec<Pin>, Mistake> {
    let text = str::from_utf8(bytes).map_err(|error| {
        mistake(error.valid_up_to()..bytes.len(), "this is not UTF-8; save the recipe as UTF-8")
    })?;
    if let Some(format) = toml::from_str::<Preamble>(text)?.format
        && *format.get_ref() != FORMAT
    {
        let message = format!(
            "this cuda-shim reads format {FORMAT}, not {}; a later format needs a later release",
            format.get_ref()
        );
        return Err(mistake(format.span(), message));
    }
    let document: Document = toml::from_str(text)?;
    if document.format.is_none() {
        return Err(mistake(0..0, format!("a recipe starts with `format = {FORMAT}`")));
    }
    let mut patterns = document.pin.iter().flat_map(|pin| &pin.get_ref().files);
    if let Some(pattern) = patterns.nth(MOST_PATTERNS) {
        return Err(mistake(pattern.span(), format!("over the limit of {MOST_PATTERNS} patterns")));
    }
    document.pin.into_iter().map(parse_pin).collect()
}

fn parse_pin(table: Spanned<PinTable>) -> Result<Pin, Mistake> {
    let span = table.span();
    let PinTable { files, libraries, shim } = table.into_inner();
    if files.is_empty() || (libraries.is_empty() && !shim) {
        return Err(mistake(span, "a pin needs `files`, and `libraries` or `shim = true`"));
    }
    let mut set = GlobSetBuilder::new();
    for pattern in files {
        set.add(glob(pattern.get_ref()).map_err(|error| mistake(pattern.span(), error))?);
    }
    for name in &libraries {
        check_library(name.get_ref()).map_err(|error| mistake(name.span(), error))?;
    }
    Ok(Pin {
        files: set.build().map_err(|error| mistake(span, error.kind()))?,
        libraries: libraries.into_iter().map(Spanned::into_inner).collect(),
        shim,
    })
}

fn glob(pattern: &str) -> Result<globset::Glob> {
    ensure!(
        pattern.len() <= MOST_PATTERN_BYTES,
        "over the limit of {MOST_PATTERN_BYTES} bytes in a pattern"
    );
    ensure!(
        pattern.split('/').all(|component| !matches!(component, "" | "." | "..")),
        "`{pattern}` cannot match; write the end of a file's path, such as `pkg/_native.*.so`"
    );
    let glob = GlobBuilder::new(&format!("**/{pattern}")).literal_separator(true).build();
    glob.map_err(|error| anyhow!("`{pattern}`: {}", error.kind()))
}

fn check_library(name: &str) -> Result<()> {
    let is_plain = |it: char| it.is_ascii_alphanumeric() || "+-._".contains(it);
    ensure!(
        name.chars().all(is_plain) && (name.ends_with(".so") || name.contains(".so.")),
        "`{name}` is not a library's name; write `libnvrtc.so`, or `libnvrtc.so.13` for one version"
    );
    Ok(())
}
