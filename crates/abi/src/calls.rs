//! The entry points that an adapter calls.

use crate::Symbol;

const MOST: usize = 16;

/// A list that is held in place. A slice would be a pointer, for the loader to relocate at each start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Calls([Option<Symbol>; MOST]);

impl Calls {
    pub(crate) const fn of(symbols: &[Symbol]) -> Calls {
        let mut list = [None; MOST];
        let mut index = 0;
        while index < symbols.len() {
            list[index] = Some(symbols[index]);
            index += 1;
        }
        Calls(list)
    }

    pub fn iter(self) -> impl Iterator<Item = Symbol> + Clone {
        self.0.into_iter().map_while(|symbol| symbol)
    }
}
