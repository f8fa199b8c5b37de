//! The route of a kernel image: one pure function of its headers, the driver and the GPU.

use core::fmt;

use cushim_version::ApiVersion;

use crate::{Compression, Entry, Gpu, Kind, Role, Suffix, Version};

/// The first driver that reads zstd in a fatbin, according to NVIDIA.
pub const ZSTD_DRIVER: ApiVersion = ApiVersion::new(12, 4);

/// That of the first toolkit whose nvcc has `--concat`.
pub const CONCAT_DRIVER: ApiVersion = ApiVersion::new(13, 4);

/// The last minor version of each major version of the driver that is known here.
const DRIVERS: [(u32, u32); 3] = [(11, 8), (12, 9), (13, 5)];

/// A toolkit's major version is this much above that of its PTX.
const PTX_MAJOR_OFFSET: u32 = 4;

/// What a driver reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Abilities {
    pub driver: ApiVersion,
    /// The newest version of PTX that it compiles.
    pub ptx: Version,
}

/// What the driver is asked to do with an image.
#[derive(Clone, Copy, Debug)]
pub struct Request {
    pub abilities: Abilities,
    /// Whether the image is relocatable code, to be linked with more.
    pub is_linking: bool,
    /// The one kind that `CUDA_FORCE_PTX_JIT` or `CUDA_DISABLE_PTX_JIT` leaves.
    pub only: Option<Kind>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    /// The driver can load this entry as it is.
    Native(Entry),
    /// The driver gets a copy of this entry: unpacked, and of its own version of PTX at most.
    Adapted(Entry, Reason),
    Unavailable(Obstacle),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    NewerPtx(Version),
    Zstd,
    Concatenated,
    /// The driver would take a cubin that is too new for it, where it can compile the PTX.
    NewerCubin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    NoCode,
    /// It has an entry of a kind, a compression or a major version of PTX that is not known here.
    NotUnderstood,
    DeviceRuntime,
}

impl Abilities {
    /// `None` for a driver that is not known here, whose images are left alone.
    pub fn of(driver: ApiVersion) -> Option<Abilities> {
        let (major, minor) = (driver.major(), driver.minor());
        DRIVERS.iter().find(|&&(known, last)| known == major && minor <= last)?;
        // 12.6 brought no new version.
        let minor = if major == 12 && minor >= 6 { minor - 1 } else { minor };
        let ptx = Version { major: (major - PTX_MAJOR_OFFSET) as u16, minor: minor as u16 };
        Some(Abilities { driver, ptx })
    }

    /// Those of every known driver, oldest first.
    pub fn all() -> impl Iterator<Item = Abilities> {
        let versions = |(major, last)| (0..=last).map(move |minor| ApiVersion::new(major, minor));
        DRIVERS.into_iter().flat_map(versions).filter_map(Abilities::of)
    }

    /// Whether a fatbin of such entries is native on every GPU that it has code for.
    #[inline(always)]
    pub fn suffice_for(self, entry: &Entry) -> bool {
        self.lack(entry).is_none() && !self.predate_abi_of(entry)
    }

    /// What `entry` is in a copy.
    pub fn adapted(self, entry: Entry) -> Entry {
        let version =
            if entry.kind == Kind::Ptx { entry.version.min(self.ptx) } else { entry.version };
        Entry { version, compression: Compression::None, concatenated: false, ..entry }
    }

    /// What keeps the driver from reading `entry`.
    #[inline(always)]
    fn lack(self, entry: &Entry) -> Option<Reason> {
        if entry.kind == Kind::Ptx && entry.version > self.ptx {
            Some(Reason::NewerPtx(entry.version))
        } else if entry.concatenated && self.driver < CONCAT_DRIVER {
            Some(Reason::Concatenated)
        } else if entry.compression == Compression::Zstd && self.driver < ZSTD_DRIVER {
            Some(Reason::Zstd)
        } else {
            None
        }
    }

    /// Toolkit 13 brought ABI 8 to the GPUs before Blackwell.
    #[inline(always)]
    fn predate_abi_of(self, entry: &Entry) -> bool {
        self.driver < ApiVersion::new(13, 0)
            && entry.kind == Kind::Cubin
            && entry.version.minor >= 8
            && entry.arch.gpu.number() < 100
    }
}

/// The route on `gpu` of the fatbin that has these entries.
#[inline]
pub fn route(entries: impl Iterator<Item = Entry>, request: Request, gpu: Gpu) -> Route {
    let abilities = request.abilities;
    let (mut cubin, mut ptx) = (None, None);
    let mut newest_ptx = Version { major: 0, minor: 0 };
    let mut is_understood = true;
    for entry in entries {
        let best = match entry.kind {
            Kind::Cubin => &mut cubin,
            Kind::Ptx => {
                newest_ptx = newest_ptx.max(entry.version);
                &mut ptx
            }
            Kind::Index => continue,
            Kind::LtoIr if !request.is_linking => continue,
            Kind::LtoIr | Kind::TileIr | Kind::Other(_) => {
                is_understood = false;
                continue;
            }
        };
        if request.can_use(&entry, gpu) {
            let rank = rank(&entry, abilities, gpu);
            if best.is_none_or(|(best_rank, _)| rank > best_rank) {
                *best = Some((rank, entry));
            }
        }
    }
    let [mut cubin, ptx] = [cubin, ptx].map(|best| best.map(|(_, entry)| entry));

    // A cubin does not say which toolkit made it, but the PTX beside it does. A driver loads those
    // of its own major version, and links none that is newer than itself.
    let is_toolkit_newer = if request.is_linking {
        newest_ptx > abilities.ptx
    } else {
        newest_ptx.major > abilities.ptx.major
    };
    let is_too_new = |cubin: &mut Entry| is_toolkit_newer || abilities.predate_abi_of(cubin);
    let passes_over_cubin = ptx.is_some() && cubin.take_if(is_too_new).is_some();
    let [cubin_lack, ptx_lack] = [cubin, ptx].map(|entry| Some((entry?, abilities.lack(&entry?))));
    let (entry, reason) = match (cubin_lack, ptx_lack) {
        (Some((cubin, None)), _) => return Route::Native(cubin),
        (_, Some((ptx, None))) if passes_over_cubin => (ptx, Reason::NewerCubin),
        (_, Some((ptx, None))) => return Route::Native(ptx),
        (Some((entry, Some(reason))), _) | (None, Some((entry, Some(reason)))) => (entry, reason),
        (None, None) if is_understood => return Route::Unavailable(Obstacle::NoCode),
        (None, None) => return Route::Unavailable(Obstacle::NotUnderstood),
    };
    // Nobody has read what a later major version of PTX changes.
    let is_known =
        u32::from(entry.version.major) + PTX_MAJOR_OFFSET <= DRIVERS[DRIVERS.len() - 1].0;
    if is_understood && is_known && entry.compression != Compression::Other {
        Route::Adapted(entry, reason)
    } else {
        Route::Unavailable(Obstacle::NotUnderstood)
    }
}

/// Of the entries of one kind, those come first that need no copy, and then the closest to the GPU.
#[inline(always)]
fn rank(entry: &Entry, abilities: Abilities, gpu: Gpu) -> u32 {
    let suffix = match entry.arch.suffix {
        Suffix::None => 0,
        Suffix::Family => 1,
        Suffix::Specific => 2,
    };
    let is_native = abilities.lack(entry).is_none();
    let is_same_line = entry.kind == Kind::Ptx || entry.arch.gpu.is_tegra() == gpu.is_tegra();
    u32::from(is_native) << 21
        | u32::from(is_same_line) << 20
        | u32::from(entry.arch.gpu.number()) << 2
        | suffix
}

/// Why the units of an `nvcc -rdc` build need copies before the driver can link them, if they do.
/// The copies leave out the device runtime.
pub fn link(units: impl Iterator<Item = (Route, Role)>) -> Result<Option<Reason>, Obstacle> {
    let (mut reason, mut calls_runtime) = (None, false);
    for (route, role) in units {
        calls_runtime |= role == Role::CallsDeviceRuntime;
        match route {
            _ if role == Role::DeviceRuntime => {}
            Route::Native(_) => {}
            Route::Adapted(_, why) => reason = reason.or(Some(why)),
            Route::Unavailable(obstacle) => return Err(obstacle),
        }
    }
    if reason.is_some() && calls_runtime { Err(Obstacle::DeviceRuntime) } else { Ok(reason) }
}

impl Request {
    #[inline(always)]
    fn can_use(self, entry: &Entry, gpu: Gpu) -> bool {
        let suits = match entry.kind {
            Kind::Cubin => entry.arch.cubin_suits(gpu),
            _ => entry.arch.ptx_suits(gpu),
        };
        suits && self.only.is_none_or(|kind| kind == entry.kind)
    }
}

impl Route {
    /// The entry that the driver ends up with.
    pub fn entry(self) -> Option<Entry> {
        match self {
            Route::Native(entry) | Route::Adapted(entry, _) => Some(entry),
            Route::Unavailable(_) => None,
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Reason::NewerPtx(version) => write!(f, "PTX {version} is newer than the driver's"),
            Reason::Zstd => f.write_str("the driver cannot unpack zstd"),
            Reason::Concatenated => f.write_str("the driver cannot split concatenated entries"),
            Reason::NewerCubin => f.write_str("its cubin is newer than the driver"),
        }
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Obstacle::NoCode => "it has no code for this GPU",
            Obstacle::NotUnderstood => "it has an entry that the shim does not understand",
            Obstacle::DeviceRuntime => "it calls cudadevrt, which this driver cannot link",
        })
    }
}

#[cfg(test)]
mod tests;
