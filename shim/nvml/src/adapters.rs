//! New functions performed through older ones. `cushim_abi::nvml::ADAPTERS` lists them.
//!
//! # Safety
//!
//! An adapter asks of its caller what the function of its name asks: each pointer is null or valid
//! for what the documentation says.

use cushim_abi::nvml::Symbol;
use cushim_dispatch::Address;

use crate::sys::*;

const REFUSED: nvmlReturn_t = NVML_ERROR_FUNCTION_NOT_FOUND;

/// `NVML_POWER_SCOPE_GPU`.
const WHOLE_GPU: nvmlPowerScopeType_t = 0;

/// The adapter of each symbol in the catalogue.
pub(crate) fn address(symbol: Symbol) -> Option<Address> {
    include!(concat!(env!("OUT_DIR"), "/adapters.rs"))
}

/// Defines adapters whose older function has the same parameters, and does the same with them.
macro_rules! same_call {
    ($($new:ident($($param:ident: $ty:ty),*) = $old:ident;)*) => {$(
        unsafe fn $new(call: impl row::$new, $($param: $ty),*) -> nvmlReturn_t {
            // SAFETY: the older function asks the same of each argument.
            unsafe { call.$old($($param),*) }
        }
    )*};
}

type Device = nvmlDevice_t;
type Processes = *mut nvmlProcessInfo_t;
type Model = *mut nvmlDriverModel_t;

// One header had 32-byte entries under the `_v3` names. Every other, and `_v2`, has 24.
const _: () = assert!(size_of::<nvmlProcessInfo_t>() == 24);

same_call! {
    nvmlDeviceGetComputeRunningProcesses_v3(device: Device, count: *mut u32, list: Processes)
        = nvmlDeviceGetComputeRunningProcesses_v2;
    nvmlDeviceGetGraphicsRunningProcesses_v3(device: Device, count: *mut u32, list: Processes)
        = nvmlDeviceGetGraphicsRunningProcesses_v2;
    nvmlDeviceGetMPSComputeRunningProcesses_v3(device: Device, count: *mut u32, list: Processes)
        = nvmlDeviceGetMPSComputeRunningProcesses_v2;
    nvmlDeviceGetCurrentClocksEventReasons(device: Device, reasons: *mut u64)
        = nvmlDeviceGetCurrentClocksThrottleReasons;
    nvmlDeviceGetSupportedClocksEventReasons(device: Device, reasons: *mut u64)
        = nvmlDeviceGetSupportedClocksThrottleReasons;
    nvmlDeviceGetDriverModel_v2(device: Device, current: Model, pending: Model)
        = nvmlDeviceGetDriverModel;
    nvmlGetExcludedDeviceCount(count: *mut u32) = nvmlGetBlacklistDeviceCount;
    nvmlGetExcludedDeviceInfoByIndex(index: u32, info: *mut nvmlExcludedDeviceInfo_t)
        = nvmlGetBlacklistDeviceInfoByIndex;
}

/// What a versioned struct has in its first field.
const fn version_of<T>(number: u32) -> u32 {
    size_of::<T>() as u32 | number << 24
}

unsafe fn nvmlDeviceGetTemperatureV(
    call: impl row::nvmlDeviceGetTemperatureV,
    device: Device,
    query: *mut nvmlTemperature_t,
) -> nvmlReturn_t {
    // SAFETY: `query` is null or valid. The older call writes an `int`, and refuses a null.
    unsafe {
        if query.is_null() {
            return call.nvmlDeviceGetTemperature(device, NVML_TEMPERATURE_GPU, query.cast());
        }
        if (*query).version != version_of::<nvmlTemperature_v1_t>(1)
            || (*query).sensorType != NVML_TEMPERATURE_GPU
        {
            return REFUSED;
        }
        let degrees = (&raw mut (*query).temperature).cast();
        call.nvmlDeviceGetTemperature(device, NVML_TEMPERATURE_GPU, degrees)
    }
}

unsafe fn nvmlDeviceSetPowerManagementLimit_v2(
    call: impl row::nvmlDeviceSetPowerManagementLimit_v2,
    device: Device,
    limit: *mut nvmlPowerValue_v2_t,
) -> nvmlReturn_t {
    const VERSION: u32 = version_of::<nvmlPowerValue_v2_t>(2);
    // SAFETY: `limit` is null or valid, and the handle is passed on.
    unsafe {
        match limit.as_ref() {
            None => NVML_ERROR_INVALID_ARGUMENT,
            Some(&nvmlPowerValue_v2_t {
                version: VERSION,
                powerScope: WHOLE_GPU,
                powerValueMw,
            }) => call.nvmlDeviceSetPowerManagementLimit(device, powerValueMw),
            Some(_) => REFUSED,
        }
    }
}
