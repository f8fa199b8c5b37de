//! Detects NVIDIA's runtime, cudart, in a file that may be stripped.

use std::ffi::OsStr;
use std::ops::ControlFlow;

use cushim_elf::{Elf, Result};
use cushim_version::ApiVersion;
use goblin::elf::program_header::PT_TLS;
use memchr::memmem;

use crate::constants;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cudart {
    pub linkage: Linkage,
    /// The oldest driver that it accepts. From CUDA 11 on, that is the first of its major version.
    /// `None` if the file does not tell.
    pub needs: Option<ApiVersion>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Linkage {
    /// The file depends on `libcudart.so`.
    Shared,
    /// The runtime's code is in the file.
    Static,
    /// The file is `libcudart.so`.
    Itself,
}

/// A string that every cudart holds, and nothing else has a use for.
const SIGNATURE: &str = "/cudart.shm.";

/// cudart holds no version string, but it does hold the names of its own functions and errors.
/// These arrived with a major version, newest first.
const MARKERS: [(&str, ApiVersion); 3] = [
    ("__cudaGetProcAddress\0", ApiVersion::new(13, 0)),
    ("cudaErrorCdpVersionMismatch\0", ApiVersion::new(12, 0)),
    ("cudaErrorUnsupportedPtxVersion\0", ApiVersion::new(11, 0)),
];

/// The runtime that `elf` uses; of two, the one that needs the newer driver.
///
/// For most files this reads nothing beyond the headers.
pub fn find(elf: &Elf) -> Result<Option<Cudart>> {
    if let Some(needs) = elf.soname.as_deref().and_then(from_soname) {
        return Ok(Some(Cudart { linkage: Linkage::Itself, needs }));
    }
    let shared = elf.needed.iter().filter_map(|name| from_soname(name)).max();
    let shared = shared.map(|needs| Cudart { linkage: Linkage::Shared, needs });
    let suspect = has_page_aligned_tls(elf)
        || (shared.is_none() && !elf.sections_named(".nvFatBinSegment")?.is_empty());
    let linked = if suspect { find_static(elf)? } else { None };
    Ok(shared.into_iter().chain(linked).max_by_key(|cudart| cudart.needs))
}

/// cudart aligns its thread-local data to a page, which little else does.
fn has_page_aligned_tls(elf: &Elf) -> bool {
    elf.segment(PT_TLS).is_some_and(|tls| tls.p_align >= 4096)
}

fn find_static(elf: &Elf) -> Result<Option<Cudart>> {
    let signature = memmem::Finder::new(SIGNATURE);
    let markers = MARKERS.map(|(text, version)| (memmem::Finder::new(text), version));
    let (mut signed, mut needs) = (false, None);
    constants::scan(elf, |block| {
        signed = signed || signature.find(block).is_some();
        let mut newer = markers.iter().take_while(|(_, version)| Some(*version) > needs);
        if let Some((_, version)) = newer.find(|(marker, _)| marker.find(block).is_some()) {
            needs = Some(*version);
        }
        if signed && needs == Some(MARKERS[0].1) {
            return ControlFlow::Break(());
        }
        ControlFlow::Continue(())
    })?;
    Ok(signed.then_some(Cudart { linkage: Linkage::Static, needs }))
}

/// What the runtime of this name needs, if the name is cudart's. Wheels add a hash to it.
pub(crate) fn from_soname(name: &OsStr) -> Option<Option<ApiVersion>> {
    let name = name.to_str()?.rsplit('/').next()?;
    let (hash, version) = name.strip_prefix("libcudart")?.split_once(".so")?;
    if !(hash.is_empty() || hash.starts_with(['-', '.'])) {
        return None;
    }
    let mut numbers = version.split('.').skip(1).map(|number| number.parse().ok());
    Some(match (numbers.next().flatten(), numbers.next().flatten()) {
        (Some(major @ 11..100), _) => Some(ApiVersion::new(major, 0)),
        (Some(major @ 1..11), Some(minor @ 0..100)) => Some(ApiVersion::new(major, minor)),
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sonames() {
        let check = |name: &str, expected: Option<Option<u32>>| {
            assert_eq!(from_soname(name.as_ref()), expected.map(|it| it.map(ApiVersion)), "{name}");
        };
        check("libcudart.so.13", Some(Some(13000)));
        check("libcudart.so.11.0", Some(Some(11000)));
        check("libcudart.so.10.2", Some(Some(10020)));
        check("libcudart-9335f6a2.so.12.4.127", Some(Some(12000)));
        check("libcudart.41118559.so.12", Some(Some(12000)));
        check("/opt/cuda/libcudart.so.12", Some(Some(12000)));
        check("libcudart.so", Some(None));
        check("libcudart.so.4294967295", Some(None));
        check("libcudart_helper.so.12", None);
        check("libcuda.so.1", None);
    }
}
