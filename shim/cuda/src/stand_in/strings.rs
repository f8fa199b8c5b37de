//! Finds the names of entry points among a file's constants.

use cushim_abi::Symbol;

const WORDS: usize = Symbol::COUNT.div_ceil(64);

/// Each name starts with `cu` and a capital.
const PREFIX_LENGTH: usize = 3;

#[derive(Default)]
pub(super) struct SymbolSet([u64; WORDS]);

impl SymbolSet {
    pub(super) fn contains(&self, symbol: Symbol) -> bool {
        self.0[symbol.index() / 64] >> (symbol.index() % 64) & 1 == 1
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = Symbol> {
        let words = self.0.iter().enumerate().filter(|(_, word)| **word != 0);
        let indexes = words.flat_map(|(position, _)| 64 * position..64 * (position + 1));
        indexes.filter_map(Symbol::from_index).filter(|&symbol| self.contains(symbol))
    }

    pub(super) fn add_all(&mut self, other: &SymbolSet) {
        for (ours, theirs) in self.0.iter_mut().zip(other.0) {
            *ours |= theirs;
        }
    }

    /// Adds each name in `bytes`. Rust and Go put nothing between their strings, so a name need not
    /// stand alone, and the longest that fits is taken.
    pub(super) fn add_those_in(&mut self, bytes: &[u8]) {
        let mut position = 1;
        // `u` is the rarer of the two letters.
        while let Some(offset) = bytes.get(position..).and_then(|rest| find(b'u', rest)) {
            position += offset + 1;
            if let text @ [b'c', b'u', b'A'..=b'Z', ..] = &bytes[position - 2..]
                && let Some(symbol) = longest_at_start(text)
            {
                self.0[symbol.index() / 64] |= 1 << (symbol.index() % 64);
            }
        }
    }
}

/// Whether it can be reached by adding something like `_v2` or `_ptsz` to another name.
pub(super) fn has_suffix(symbol: Symbol) -> bool {
    symbol.name().len() != symbol.base().len()
}

fn find(byte: u8, bytes: &[u8]) -> Option<usize> {
    // SAFETY: the pointer and the length are those of a slice.
    let found = unsafe { libc::memchr(bytes.as_ptr().cast(), byte.into(), bytes.len()) };
    (!found.is_null()).then(|| found.addr() - bytes.as_ptr().addr())
}

fn longest_at_start(mut text: &[u8]) -> Option<Symbol> {
    while text.len() >= PREFIX_LENGTH {
        let symbol = last_up_to(text)?;
        let name = symbol.name().as_bytes();
        if text.starts_with(name) {
            return Some(symbol);
        }
        // A name that starts `text` sorts before this one, and so starts this one too.
        text = &text[..name.iter().zip(text).take_while(|(ours, theirs)| ours == theirs).count()];
    }
    None
}

/// The last symbol whose name does not sort after `text`.
fn last_up_to(text: &[u8]) -> Option<Symbol> {
    let (mut low, mut high) = (0, Symbol::COUNT);
    while low < high {
        let middle = low.midpoint(high);
        if Symbol::from_index(middle)?.c_name().to_bytes() <= text {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    Symbol::from_index(low.checked_sub(1)?)
}
