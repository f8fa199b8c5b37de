//! Which driver can load a file's kernels on which GPU.

use std::collections::BTreeSet;

use cushim_fatbin::{Compression, Entry, Fatbin, Gpu, Kind};
use cushim_version::ApiVersion;

use crate::check::finding::{Finding, Topic, Verdict};
use crate::check::floor::{Bound, Cause, Floor, Mode, NEVER};
use crate::compilers::{self, ABI_8_TOOLKIT, ZSTD_DRIVER};
use crate::target::Driver;
use crate::text::list;
use crate::uses::{Kernels, with_code};

const ANY: ApiVersion = ApiVersion(0);

impl Kernels {
    /// The oldest driver that loads them on each of `gpus`, or on any one GPU if there are none.
    pub fn oldest_driver(&self, _mode: Mode, gpus: &[Gpu]) -> Option<Bound> {
        let oldest = |&gpu: &Gpu| OnGpu::new(self, gpu).oldest();
        if gpus.is_empty() {
            self.built_for().iter().filter_map(oldest).min()
        } else {
            gpus.iter().filter_map(oldest).max()
        }
    }

    pub fn findings(&self, driver: Option<Driver>, gpus: &[Gpu]) -> Vec<Finding> {
        if gpus.is_empty() {
            return self.on_any_gpu(driver).into_iter().collect();
        }
        let findings = gpus.iter().flat_map(|&gpu| {
            let on_gpu = OnGpu::new(self, gpu);
            [on_gpu.lacks_code(self), on_gpu.needs_driver(driver)]
        });
        findings.flatten().collect()
    }

    /// A warning that names the GPUs on which `driver` cannot be trusted to load them.
    pub fn left_behind(&self, driver: Driver) -> Option<Finding> {
        if self.is_empty() {
            return None;
        }
        let is_driven =
            |gpu: &Gpu| compilers::first_driver_for((*gpu).into()) <= Some(driver.offers);
        let gpus = compilers::gpus().into_iter().filter(|gpu| !gpu.is_tegra()).filter(is_driven);
        let judge = |gpu| Some((gpu, OnGpu::new(self, gpu).needs_driver(Some(driver))?));
        let behind: Vec<_> = gpus.filter_map(judge).collect();
        let (why, gpus) = (&behind.first()?.1.message, list(behind.iter().map(|(gpu, _)| gpu)));
        let message = format!("{why}; pass --gpu for a verdict on {gpus}");
        Some(Finding::new(Topic::Kernels, Verdict::Runs, message))
    }

    /// With no GPU named, the kernels pass if they load on one.
    fn on_any_gpu(&self, driver: Option<Driver>) -> Option<Finding> {
        let judge = |gpu| OnGpu::new(self, gpu).needs_driver(driver);
        self.built_for().into_iter().map(judge).min_by_key(|it| it.as_ref().map(|it| it.verdict))?
    }

    fn built_for(&self) -> BTreeSet<Gpu> {
        let entries = with_code(&self.fatbins).flat_map(|(fatbin, _)| &fatbin.entries);
        entries.filter(|it| it.kind != Kind::Index).map(|entry| entry.arch.gpu).collect()
    }
}

/// The fatbins that have code, as one GPU sees them.
struct OnGpu {
    gpu: Gpu,
    /// For each kind of fatbin that has an entry for this GPU: its floor, and how many there are.
    floors: Vec<(Floor, usize)>,
    total: usize,
}

impl OnGpu {
    fn new(kernels: &Kernels, gpu: Gpu) -> OnGpu {
        let best = |fatbin: &Fatbin| {
            fatbin.entries.iter().filter_map(|entry| entry_floor(entry, gpu)).reduce(Floor::or)
        };
        let sources: Option<Vec<_>> =
            with_code(&kernels.relocatable).map(|it| best(it.0)).collect();
        let relinked = sources.and_then(|floors| floors.into_iter().reduce(Floor::and));
        let floors = with_code(&kernels.fatbins).filter_map(|(fatbin, count)| {
            let is_linked = fatbin.entries.iter().all(|entry| entry.kind == Kind::Cubin);
            Some((best(fatbin).or(relinked.filter(|_| is_linked))?, count))
        });
        let total = with_code(&kernels.fatbins).map(|(_, count)| count).sum();
        OnGpu { gpu, floors: floors.collect(), total }
    }

    fn oldest(&self) -> Option<Bound> {
        self.floors.iter().map(|(floor, _)| floor.oldest()).max()
    }

    /// A library may keep a fatbin for each GPU and choose at run time, so only a file in which
    /// none suits is sure to fail.
    fn lacks_code(&self, kernels: &Kernels) -> Option<Finding> {
        let OnGpu { gpu, total, .. } = *self;
        let (verdict, message) = match total - self.floors.iter().map(|it| it.1).sum::<usize>() {
            0 => return None,
            lacking if lacking == total => {
                let archs: BTreeSet<_> = kernels.entries().map(|entry| entry.arch).collect();
                let message = format!(
                    "no kernel that {gpu} can load, only code for {}; rebuild with the flags \
                     from `cuda-shim gencode --gpu {gpu}`",
                    list(archs)
                );
                (Verdict::WillNotRun, message)
            }
            lacking => (
                Verdict::Unknown,
                format!("{lacking} of {total} fatbins have no code for {gpu}, and fail if used"),
            ),
        };
        Some(Finding::new(Topic::Kernels, verdict, message))
    }

    fn needs_driver(&self, driver: Option<Driver>) -> Option<Finding> {
        let verdicts =
            self.floors.iter().map(|&(floor, count)| (floor.verdict(driver), floor, count));
        let (worst, floor, _) = verdicts.clone().max_by_key(|it| (it.0, it.1.oldest()))?;
        let affected: usize = verdicts.clone().filter(|it| it.0 == worst).map(|it| it.2).sum();
        let (verdict, subject) = match worst {
            Verdict::Runs => return None,
            _ if verdicts.clone().all(|it| it.0 == worst) => (worst, "kernels".to_owned()),
            _ => (Verdict::Unknown, format!("{affected} of {} fatbins", self.total)),
        };
        let message = format!("{subject} on {}: {}", self.gpu, floor.explain(driver));
        Some(Finding::new(Topic::Kernels, verdict, message))
    }
}

/// The floor of `entry` on `gpu`, or `None` if no driver can load it there.
fn entry_floor(entry: &Entry, gpu: Gpu) -> Option<Floor> {
    let Entry { kind, arch, version, .. } = *entry;
    let form = match kind {
        Kind::Cubin if arch.cubin_suits(gpu) => cubin_floor(entry, gpu),
        Kind::Ptx if arch.ptx_suits(gpu) => match compilers::first_driver_for_ptx(version) {
            None => {
                let newest = compilers::newest().api();
                let next = ApiVersion::new(newest.major(), newest.minor() + 1);
                Floor::between(next, NEVER, Cause::Ptx(version))
            }
            driver => Floor::at(driver, Cause::Ptx(version)),
        },
        Kind::LtoIr if arch.ptx_suits(gpu) => Floor::at(None, Cause::Form(kind)),
        Kind::TileIr | Kind::Other(_) => Floor::at(None, Cause::Form(kind)),
        Kind::Cubin | Kind::Ptx | Kind::LtoIr | Kind::Index => return None,
    };
    // A driver that knows the GPU may be older than the suffix.
    let [plain, suffixed] = [arch.gpu.into(), arch].map(compilers::first_driver_for);
    let known = Floor::between(plain.unwrap_or(ANY), suffixed.unwrap_or(NEVER), Cause::Arch(arch));
    let compression = match entry.compression {
        Compression::None | Compression::Lz4 => None,
        Compression::Zstd => Some(Floor::at(Some(ZSTD_DRIVER), Cause::Zstd)),
        Compression::Other => Some(Floor::at(None, Cause::OtherCompression)),
    };
    let concatenation = (entry.concatenated)
        .then(|| Floor::between(ANY, compilers::CONCAT_TOOLKIT.api(), Cause::Concatenation));
    Some(compression.into_iter().chain(concatenation).fold(form.and(known), Floor::and))
}

fn cubin_floor(entry: &Entry, gpu: Gpu) -> Floor {
    let built_for = entry.arch.gpu;
    if built_for != gpu && (built_for.is_tegra() || gpu.is_tegra()) {
        return Floor::at(None, Cause::Tegra(entry.arch, gpu));
    }
    let certain = match entry.version.minor {
        ..=7 => ANY,
        // These GPUs have had ABI 8 from their first toolkit.
        8 if built_for.major() >= 10 => ANY,
        8 => ABI_8_TOOLKIT.api(),
        _ => NEVER,
    };
    Floor::between(ANY, certain, Cause::CubinAbi(entry.version.minor))
}
