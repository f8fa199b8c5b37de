//! Walks a `DT_GNU_HASH` table, whether it is in a file or in memory.

/// No real chain comes near this, and a damaged one may never end.
const MAX_CHAIN: u32 = 4096;

/// The hash of a symbol's name.
pub const fn hash(mut name: &[u8]) -> u32 {
    let mut hash: u32 = 5381;
    while let [byte, rest @ ..] = name {
        hash = hash.wrapping_mul(33).wrapping_add(*byte as u32);
        name = rest;
    }
    hash
}

/// The first result of `accept`, which is shown the index of each symbol with the hash of `name`.
///
/// `word` gives the table's 32-bit words by their position. In a sound table it is asked only for
/// words that the loader would read.
#[inline]
pub fn find<T>(
    name: &[u8],
    word: impl Fn(u64) -> Option<u32>,
    mut accept: impl FnMut(u32) -> Option<T>,
) -> Option<T> {
    let hash = hash(name);
    let (bucket_count, first_symbol, bloom_words) = (word(0)?, word(1)?, word(2)?);
    let buckets = 4 + 2 * u64::from(bloom_words);
    let chains = buckets + u64::from(bucket_count);

    let start = word(buckets + u64::from(hash.checked_rem(bucket_count)?))?;
    if start == 0 {
        return None;
    }
    for index in start..start.saturating_add(MAX_CHAIN) {
        let link = word(chains + u64::from(index.checked_sub(first_symbol)?))?;
        if link | 1 == hash | 1
            && let Some(found) = accept(index)
        {
            return Some(found);
        }
        if link & 1 == 1 {
            break;
        }
    }
    None
}
