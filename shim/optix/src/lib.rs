//! The forwarder to `libnvoptix.so.1`.

#![cfg_attr(panic = "abort", no_std)]
#![allow(non_snake_case)]

const OPTIX_ERROR_LIBRARY_NOT_FOUND: u32 = 7804;

cushim_forwarder::forwarder! {
    soname = c"libnvoptix.so.1",
    missing = OPTIX_ERROR_LIBRARY_NOT_FOUND,
    functions = [
        optixQueryFunctionTable rtGetSymbolTable
    ]
}
