//! `ld.so.cache`, which the library reads inside other people's processes.

#![no_main]

use cushim_locate::cache::Cache;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let cache = Cache::parse(bytes.to_vec());
    for name in ["libcuda.so.1", "libnvidia-nvvm70.so.4", "libc.so.6", ""] {
        for path in cache.lookup(name.as_bytes()) {
            assert!(path.starts_with(b"/") && !path.contains(&0));
        }
    }
});
