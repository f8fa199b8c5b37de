//! The forwarder to `libnvcuvid.so.1`.

#![cfg_attr(panic = "abort", no_std)]
#![allow(non_snake_case)]

const CUDA_ERROR_NO_DEVICE: u32 = 100;

cushim_forwarder::forwarder! {
    soname = c"libnvcuvid.so.1",
    missing = CUDA_ERROR_NO_DEVICE,
    functions = [
        cuvidConvertYUVToRGB cuvidConvertYUVToRGBArray cuvidCreateDecoder cuvidCreateVideoParser
        cuvidCreateVideoSource cuvidCreateVideoSourceW cuvidCtxLock cuvidCtxLockCreate
        cuvidCtxLockDestroy cuvidCtxUnlock cuvidDecodePicture cuvidDestroyDecoder
        cuvidDestroyVideoParser cuvidDestroyVideoSource cuvidGetDecodeStatus cuvidGetDecoderCaps
        cuvidGetSourceAudioFormat cuvidGetSourceVideoFormat cuvidGetVideoSourceState
        cuvidMapVideoFrame cuvidMapVideoFrame64 cuvidParseVideoData cuvidPrivateOp
        cuvidReconfigureDecoder cuvidSetVideoSourceState cuvidUnmapVideoFrame cuvidUnmapVideoFrame64
    ]
}
