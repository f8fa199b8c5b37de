# Given the libraries, the hook applies a shipped recipe by itself.
{
  stdenv,
  cudaShimHook,
  python3,
}:

let
  libraries = stdenv.mkDerivation {
    name = "libraries";
    buildCommand = "mkdir -p $out/lib";
  };
in
stdenv.mkDerivation {
  name = "cuda-shim-check-python";
  dontUnpack = true;
  nativeBuildInputs = [
    cudaShimHook
    python3
  ];
  cudaShimLibraries = [ libraries ];

  # The file by which the recipe for nvidia-ml-py knows its package.
  installPhase = ''
    mkdir -p $out/site
    echo 'maps = open("/proc/self/maps").read()' > $out/site/pynvml.py
  '';

  doInstallCheck = true;
  installCheckPhase = ''
    PYTHONPATH=$out/site python3 -B -c 'import pynvml; print(pynvml.maps)' > maps
    grep -F _shim.so.1 maps
  '';
}
