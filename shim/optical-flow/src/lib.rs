//! The forwarder to `libnvidia-opticalflow.so.1`.

#![cfg_attr(panic = "abort", no_std)]
#![allow(non_snake_case)]

const NV_OF_ERR_OF_NOT_AVAILABLE: u32 = 1;

cushim_forwarder::forwarder! {
    soname = c"libnvidia-opticalflow.so.1",
    missing = NV_OF_ERR_OF_NOT_AVAILABLE,
    functions = [
        NvOFAPICreateInstanceCuda NvOFAPICreateInstanceVk NvOFGetMaxSupportedApiVersion
    ]
}
