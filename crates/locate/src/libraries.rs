//! The libraries that come with the driver: what a search can be asked to find.

/// A library of the driver that programs link or open by name.
#[derive(Debug, PartialEq, Eq)]
pub struct DriverLibrary {
    pub soname: &'static str,
    /// The name without a version, which the linker looks for and some programs open.
    pub link_name: &'static str,
    /// The word in `NVIDIA_DRIVER_CAPABILITIES` that brings it into a container.
    pub capability: &'static str,
    pub purpose: &'static str,
    /// The shim's library that a patched file depends on in its place.
    pub shim_soname: &'static str,
    /// What it opens beside itself as it runs. A name that ends in a dot takes its release.
    pub(crate) opens: &'static [&'static str],
}

pub static CUDA: DriverLibrary = DriverLibrary {
    soname: "libcuda.so.1",
    link_name: "libcuda.so",
    capability: "compute",
    purpose: "CUDA",
    shim_soname: "libcuda_shim.so.1",
    opens: &[],
};

pub static NVML: DriverLibrary = DriverLibrary {
    soname: "libnvidia-ml.so.1",
    link_name: "libnvidia-ml.so",
    capability: "utility",
    purpose: "NVML",
    shim_soname: "libnvml_shim.so.1",
    opens: &[],
};

pub static NVCUVID: DriverLibrary = DriverLibrary {
    soname: "libnvcuvid.so.1",
    link_name: "libnvcuvid.so",
    capability: "video",
    purpose: "video decoding",
    shim_soname: "libnvcuvid_shim.so.1",
    opens: &[],
};

pub static ENCODE: DriverLibrary = DriverLibrary {
    soname: "libnvidia-encode.so.1",
    link_name: "libnvidia-encode.so",
    capability: "video",
    purpose: "video encoding",
    shim_soname: "libnvidia-encode_shim.so.1",
    opens: &[],
};

pub static OPTICAL_FLOW: DriverLibrary = DriverLibrary {
    soname: "libnvidia-opticalflow.so.1",
    link_name: "libnvidia-opticalflow.so",
    capability: "video",
    purpose: "optical flow",
    shim_soname: "libnvidia-opticalflow_shim.so.1",
    opens: &[],
};

pub static OPTIX: DriverLibrary = DriverLibrary {
    soname: "libnvoptix.so.1",
    link_name: "libnvoptix.so",
    capability: "graphics",
    purpose: "OptiX",
    shim_soname: "libnvoptix_shim.so.1",
    opens: &[
        "libnvidia-rtcore.so.",
        "libnvidia-gpucomp.so.",
        "libnvidia-ptxjitcompiler.so.1",
        "nvoptix.bin",
    ],
};

/// All but [`CUDA`]. These have no forward compatibility: they belong to the kernel module's
/// release, whichever `libcuda` is in use.
pub static REST: [&DriverLibrary; 5] = [&NVML, &NVCUVID, &ENCODE, &OPTICAL_FLOW, &OPTIX];

/// NVML's stub prints this, and the real library does not hold it.
pub const NVML_STUB_WARNING: &str = "You should always run with libnvidia-ml.so";

/// The driver's other libraries, by their names up to `.so`. A `*` at the end is any ending.
const INTERNAL: &str = "libcudadebugger libnvcuextend libdxcore libnvrm_* \
    libnvidia-allocator libnvidia-api libnvidia-cbl libnvidia-cfg libnvidia-compiler* \
    libnvidia-eglcore libnvidia-fatbinaryloader libnvidia-fbc libnvidia-glcore libnvidia-glsi \
    libnvidia-glvkspirv libnvidia-gpucomp libnvidia-ifr libnvidia-ngx libnvidia-nvvm* \
    libnvidia-opencl libnvidia-pkcs11* libnvidia-present libnvidia-ptxjitcompiler \
    libnvidia-rtcore libnvidia-sandboxutils libnvidia-tileiras libnvidia-tls libnvidia-vksc-core \
    libEGL_nvidia libGLESv1_CM_nvidia libGLESv2_nvidia libGLX_nvidia libglxserver_nvidia \
    libvdpau_nvidia";

impl DriverLibrary {
    /// The library that has this soname or file name, such as `libnvidia-ml.so.1`,
    /// `libnvidia-ml.so` or `libnvidia-ml.so.535.104.05`.
    pub fn named(name: &[u8]) -> Option<&'static DriverLibrary> {
        [&CUDA].into_iter().chain(REST).find(|library| library.has_name(name))
    }

    pub(crate) fn has_name(&self, name: &[u8]) -> bool {
        name.strip_prefix(self.link_name.as_bytes()).is_some_and(is_version_suffix)
    }
}

pub(crate) fn is_shim_soname(name: &[u8]) -> bool {
    [&CUDA].into_iter().chain(REST).any(|library| library.shim_soname.as_bytes() == name)
}

/// Whether a library with this soname or file name is installed by NVIDIA's driver.
pub fn is_part_of_driver(name: &[u8]) -> bool {
    let stem_length = name.iter().position(|&byte| byte == b'.').unwrap_or(name.len());
    let (stem, rest) = name.split_at(stem_length);
    let is_internal = INTERNAL.split(' ').any(|pattern| match pattern.strip_suffix('*') {
        Some(start) => stem.starts_with(start.as_bytes()),
        None => stem == pattern.as_bytes(),
    });
    let is_library = rest.strip_prefix(b".so").is_some_and(is_version_suffix);
    (is_internal && is_library) || DriverLibrary::named(name).is_some()
}

/// Whether `suffix` may follow `.so`: nothing, or a dot and then digits and dots.
fn is_version_suffix(suffix: &[u8]) -> bool {
    match suffix {
        [] => true,
        [b'.', version @ ..] => {
            !version.is_empty() && version.iter().all(|&byte| byte == b'.' || byte.is_ascii_digit())
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_library_has_three_kinds_of_name() {
        for name in ["libnvidia-ml.so", "libnvidia-ml.so.1", "libnvidia-ml.so.535.104.05"] {
            assert_eq!(DriverLibrary::named(name.as_bytes()), Some(&NVML), "{name}");
        }
        for name in ["libnvidia-ml", "libnvidia-ml.so.", "libnvidia-ml.so1", "libcuda.so.1.bak"] {
            assert_eq!(DriverLibrary::named(name.as_bytes()), None, "{name}");
        }
    }

    #[test]
    fn the_toolkit_is_no_part_of_the_driver() {
        for name in ["libnvoptix.so.1", "libnvidia-rtcore.so.535.261.03", "libnvidia-nvvm70.so.4"] {
            assert!(is_part_of_driver(name.as_bytes()), "{name}");
        }
        for name in ["libcudart.so.12", "libnvvm.so.4", "libnvidia-container.so.1", "libdxcore"] {
            assert!(!is_part_of_driver(name.as_bytes()), "{name}");
        }
    }
}
