//! The forwarder to `libnvidia-encode.so.1`.

#![cfg_attr(panic = "abort", no_std)]
#![allow(non_snake_case)]

const NV_ENC_ERR_NO_ENCODE_DEVICE: u32 = 1;

cushim_forwarder::forwarder! {
    soname = c"libnvidia-encode.so.1",
    missing = NV_ENC_ERR_NO_ENCODE_DEVICE,
    functions = [
        NvEncodeAPICreateInstance NvEncodeAPIGetMaxSupportedVersion
    ]
}
