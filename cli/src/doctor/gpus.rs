//! NVIDIA's GPUs, as the kernel module and the PCI bus know them.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use cushim_locate::Host;
use serde::Serialize;

use cushim_inspect::text::printable;
use cushim_inspect::text::printable_bytes;

const DEVICES: &str = "/sys/bus/pci/devices";

#[derive(Debug, Serialize)]
pub(super) struct Gpu {
    pub(super) address: String,
    /// Only the kernel module knows it.
    pub(super) model: Option<String>,
    pub(super) geforce: bool,
    /// The kernel driver that has claimed it, such as `nvidia`, `nouveau` or `vfio-pci`.
    pub(super) bound_to: Option<String>,
}

/// In the order of their addresses.
pub(super) fn list(host: &Host) -> Vec<Gpu> {
    let driven = host.gpus().iter().map(|gpu| Gpu {
        address: printable_bytes(&gpu.address),
        model: Some(printable_bytes(&gpu.model)),
        geforce: gpu.is_geforce(),
        bound_to: Some("nvidia".into()),
    });
    let by_address = on_the_bus(host).chain(driven).map(|gpu| (gpu.address.clone(), gpu));
    by_address.collect::<BTreeMap<_, _>>().into_values().collect()
}

fn on_the_bus(host: &Host) -> impl Iterator<Item = Gpu> {
    let devices = fs::read_dir(OsStr::from_bytes(&host.locate(DEVICES)));
    devices.into_iter().flatten().flatten().filter_map(|device| {
        let address = printable(device.file_name());
        let starts = |file, prefix: &[u8]| {
            let text = host.text(format!("{DEVICES}/{address}/{file}").as_bytes());
            text.is_some_and(|text| text.starts_with(prefix))
        };
        // Class 3 is display controllers, which leaves out a card's audio and USB functions.
        let is_gpu = starts("vendor", b"0x10de") && starts("class", b"0x03");
        let driver = fs::read_link(device.path().join("driver")).unwrap_or_default();
        let bound_to = driver.file_name().map(printable);
        is_gpu.then_some(Gpu { address, model: None, geforce: false, bound_to })
    })
}
