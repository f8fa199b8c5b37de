# A package whose build links against the toolkit's stub. The hook leaves no trace of that.
{
  lib,
  stdenv,
  runCommand,
  cuda-shim,
  cudaShimHook,
}:

let
  # In a real package this is NVIDIA's stub, which is unfree. Any `libcuda.so.1` links the same.
  stubs = runCommand "cuda-stubs" { } ''
    mkdir -p $out/lib
    cp ${lib.getLib cuda-shim}/lib/cuda-shim/libcuda.so* $out/lib
  '';
in
stdenv.mkDerivation {
  pname = "devices";
  version = "1.0";
  src = ../devices;

  strictDeps = true;
  nativeBuildInputs = [ cudaShimHook ];

  makeFlags = [
    "PREFIX=${placeholder "out"}"
    "CUDA_CFLAGS=-I${lib.getDev cuda-shim}/include/cuda-shim"
    "CUDA_LIBS=-Wl,-L${stubs}/lib,-lcuda,-rpath,${stubs}/lib"
  ];

  disallowedReferences = [ stubs ];

  meta.mainProgram = "devices";
}
