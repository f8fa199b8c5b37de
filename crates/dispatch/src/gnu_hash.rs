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
    accept: impl FnMut(u32) -> Option<T>,
) -> Option<T> {
    find_hashed(hash(name), word, accept)
}

/// Like [`find`], for a name whose hash is known.
#[inline]
pub fn find_hashed<T>(
    hash: u32,
    word: impl Fn(u64) -> Option<u32>,
    mut accept: impl FnMut(u32) -> Option<T>,
) -> Option<T> {
    let Layout { bucket_count, first_symbol, buckets, chains } = Layout::of(&word)?;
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

/// Shows `visit` the index and the hash of each symbol in a sound table.
#[inline]
pub fn each(word: impl Fn(u64) -> Option<u32>, mut visit: impl FnMut(u32, u32)) -> Option<()> {
    let Layout { bucket_count, first_symbol, buckets, chains } = Layout::of(&word)?;
    for bucket in 0..bucket_count {
        let mut index = word(buckets + u64::from(bucket))?;
        while index != 0 {
            let link = word(chains + u64::from(index - first_symbol))?;
            // The lowest bit marks the end of a chain. The bucket tells what it was in the hash.
            visit(index, if (link | 1) % bucket_count == bucket { link | 1 } else { link & !1 });
            index = if link & 1 == 0 { index + 1 } else { 0 };
        }
    }
    Some(())
}

/// How many dynamic symbols the object of a sound table has.
pub fn symbol_count(word: impl Fn(u64) -> Option<u32>) -> Option<u32> {
    let Layout { first_symbol, buckets, chains, .. } = Layout::of(&word)?;
    let mut index = (buckets..chains).rev().filter_map(&word).find(|&start| start != 0)?;
    while word(chains + u64::from(index - first_symbol))? & 1 == 0 {
        index += 1;
    }
    Some(index + 1)
}

struct Layout {
    bucket_count: u32,
    first_symbol: u32,
    /// The positions of the two arrays.
    buckets: u64,
    chains: u64,
}

impl Layout {
    #[inline]
    fn of(word: &impl Fn(u64) -> Option<u32>) -> Option<Layout> {
        let (bucket_count, first_symbol, bloom_words) = (word(0)?, word(1)?, word(2)?);
        let buckets = 4 + 2 * u64::from(bloom_words);
        Some(Layout {
            bucket_count,
            first_symbol,
            buckets,
            chains: buckets + u64::from(bucket_count),
        })
    }
}
