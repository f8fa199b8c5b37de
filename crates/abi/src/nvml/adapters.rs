//! The catalogue of NVML's adapters. The library's build fails unless it implements each of them,
//! and the tables of `docs/nvml.md` are generated from it.

use super::symbol::{Symbol, Symbol as S};
use crate::adapters::Proof;

/// A function that the library can perform through older ones.
#[derive(Debug, PartialEq, Eq)]
pub struct Adapter {
    pub symbol: Symbol,
    /// All that it calls.
    pub through: &'static [Symbol],
    /// The arguments that it answers with `NVML_ERROR_FUNCTION_NOT_FOUND`, in words; empty if none.
    pub refuses: &'static str,
    /// What a caller should know of its results, in words; empty if nothing.
    pub note: &'static str,
    pub proof: Proof,
}

const ENTRY_SIZE: &str = "an entry is 24 bytes";

pub static ADAPTERS: &[Adapter] = &[
    // Process lists.
    adapt(
        S::nvmlDeviceGetComputeRunningProcesses_v3,
        &[S::nvmlDeviceGetComputeRunningProcesses_v2],
    )
    .noting(ENTRY_SIZE),
    adapt(
        S::nvmlDeviceGetGraphicsRunningProcesses_v3,
        &[S::nvmlDeviceGetGraphicsRunningProcesses_v2],
    )
    .noting(ENTRY_SIZE),
    adapt(
        S::nvmlDeviceGetMPSComputeRunningProcesses_v3,
        &[S::nvmlDeviceGetMPSComputeRunningProcesses_v2],
    )
    .noting(ENTRY_SIZE),
    // New names.
    adapt(
        S::nvmlDeviceGetCurrentClocksEventReasons,
        &[S::nvmlDeviceGetCurrentClocksThrottleReasons],
    ),
    adapt(
        S::nvmlDeviceGetSupportedClocksEventReasons,
        &[S::nvmlDeviceGetSupportedClocksThrottleReasons],
    ),
    adapt(S::nvmlDeviceGetDriverModel_v2, &[S::nvmlDeviceGetDriverModel]),
    adapt(S::nvmlGetExcludedDeviceCount, &[S::nvmlGetBlacklistDeviceCount]),
    adapt(S::nvmlGetExcludedDeviceInfoByIndex, &[S::nvmlGetBlacklistDeviceInfoByIndex]),
    // Arguments that have moved into a struct.
    adapt(S::nvmlDeviceGetTemperatureV, &[S::nvmlDeviceGetTemperature])
        .refusing("any version but `nvmlTemperature_v1`; any sensor but `NVML_TEMPERATURE_GPU`"),
    adapt(S::nvmlDeviceSetPowerManagementLimit_v2, &[S::nvmlDeviceSetPowerManagementLimit])
        .refusing("any version but `nvmlPowerValue_v2`; any scope but `NVML_POWER_SCOPE_GPU`")
        .simulated(),
];

/// The variants that have no exact adapter, by the reason.
pub static NOT_ADAPTED: &[(&[Symbol], &str)] = &[
    (
        &[S::nvmlDeviceGetMPSComputeRunningProcesses_v2],
        "The old call does not say which MIG instance a process runs in.",
    ),
    (
        &[S::nvmlDeviceGetMemoryInfo_v2],
        "The old call counts the driver's reserved memory as used, and no older call says how much \
         that is.",
    ),
    (
        &[S::nvmlDeviceGetGpuInstancePossiblePlacements_v2],
        "The old call has the same prototype, but cannot be asked for the count alone.",
    ),
    (
        &[S::nvmlDeviceGetGridLicensableFeatures_v4, S::nvmlVgpuInstanceGetLicenseInfo_v2],
        "The old call has the same prototype, but fills an older struct, without the licence's \
         expiry or state.",
    ),
    (
        &[
            S::nvmlDeviceGetAccountingStats_v2,
            S::nvmlDeviceGetGpuFabricInfo_v4,
            S::nvmlDeviceGetGpuFabricInfo_v5,
            S::nvmlDeviceGetNvLinkInfo_v3,
            S::nvmlDeviceGetRemappedRows_v2,
            S::nvmlEventSetWait_v3,
            S::nvmlSystemGetConfComputeSettings_v2,
        ],
        "Its result has fields that no older call reports.",
    ),
    (
        &[
            S::nvmlDeviceGetVgpuSchedulerLog_v2,
            S::nvmlDeviceGetVgpuSchedulerState_v2,
            S::nvmlDeviceSetVgpuSchedulerState_v2,
            S::nvmlGpuInstanceGetVgpuSchedulerLog_v2,
            S::nvmlGpuInstanceGetVgpuSchedulerState_v2,
            S::nvmlGpuInstanceSetVgpuSchedulerState_v2,
        ],
        "The old call has a switch for adaptive round robin that the new one lacks, and no header \
         says how the two correspond.",
    ),
    (
        &[
            S::nvmlDeviceGetFanControlPolicy_v2,
            S::nvmlDeviceSetDefaultFanSpeed_v2,
            S::nvmlDeviceSetFanSpeed_v2,
            S::nvmlDeviceGetAdaptiveTgpModeInfo_v1,
            S::nvmlDeviceGetBBXTimeData_v1,
            S::nvmlDeviceGetBankRemapperStatus_v1,
            S::nvmlDeviceGetGpuUptime_v1,
            S::nvmlDeviceGetHostname_v1,
            S::nvmlDeviceGetMemoryLimits_v1,
            S::nvmlDeviceGetNvLinkTelemetrySamples_v1,
            S::nvmlDeviceGetNvlinkNvlePrivateInfo_v1,
            S::nvmlDeviceGetNvlinkRemapTableInfo_v1,
            S::nvmlDeviceGetPowerMizerMode_v1,
            S::nvmlDeviceGetUnrepairableMemoryFlag_v1,
            S::nvmlDeviceLockNvlinkRemapTable_v1,
            S::nvmlDevicePerfMetricsGetSamples_v1,
            S::nvmlDeviceReadPRMCounters_v1,
            S::nvmlDeviceReadWritePRM_v1,
            S::nvmlDeviceSetAdaptiveTgpMode_v1,
            S::nvmlDeviceSetHostname_v1,
            S::nvmlDeviceSetMemoryLimits_v1,
            S::nvmlDeviceSetNvlinkBwModeAsync_v1,
            S::nvmlDeviceSetNvlinkNvleReady_v1,
            S::nvmlDeviceSetPowerMizerMode_v1,
            S::nvmlDeviceSetRusdSettings_v1,
            S::nvmlDeviceSetupNvlinkNvleEncryptionKey_v1,
            S::nvmlDeviceWorkloadPowerProfileUpdateProfiles_v1,
            S::nvmlEventSetGetContextCount_v1,
            S::nvmlEventSetGetContextData_v1,
            S::nvmlEventSetGetContextInfo_v1,
            S::nvmlEventSetGetGpuOperationalEventContextLegacyXid_v1,
            S::nvmlEventSetRegisterGpuOperationalEvents_v1,
            S::nvmlSystemGetCPER_v1,
        ],
        FIRST_OF_ITS_NAME,
    ),
];

const FIRST_OF_ITS_NAME: &str = "Despite its suffix, it has no older variant.";

const fn adapt(symbol: Symbol, through: &'static [Symbol]) -> Adapter {
    Adapter { symbol, through, refuses: "", note: "", proof: Proof::Gpu }
}

impl Adapter {
    const fn refusing(self, refuses: &'static str) -> Adapter {
        Adapter { refuses, ..self }
    }

    const fn noting(self, note: &'static str) -> Adapter {
        Adapter { note, ..self }
    }

    const fn simulated(self) -> Adapter {
        Adapter { proof: Proof::Simulation, ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::OLDEST_DRIVER;

    #[test]
    fn every_variant_newer_than_11_0_has_one_decision() {
        let variants = Symbol::all().filter(|symbol| symbol.name() != symbol.base());
        for symbol in variants.filter(|symbol| symbol.introduced() > OLDEST_DRIVER) {
            let adapters = ADAPTERS.iter().filter(|adapter| adapter.symbol == symbol).count();
            let reasons = NOT_ADAPTED.iter().filter(|(group, _)| group.contains(&symbol)).count();
            assert_eq!(adapters + reasons, 1, "{symbol} belongs in ADAPTERS or in NOT_ADAPTED");
        }
    }

    #[test]
    fn what_is_said_to_be_first_is() {
        for (group, reason) in NOT_ADAPTED {
            for symbol in *group {
                let first = Symbol::variants(symbol.base().as_bytes()).next();
                assert_eq!(first == Some(*symbol), *reason == FIRST_OF_ITS_NAME, "{symbol}");
            }
        }
    }
}
