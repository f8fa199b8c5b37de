{
  lib,
  makeSetupHook,
  cuda-shim,
  targetPackages,
}:

makeSetupHook {
  name = "cuda-shim-hook";

  substitutions = {
    command = lib.getExe cuda-shim;
    # A hook is a native input, so the patched files run on what is, from here, the target platform.
    libdir = "${lib.getLib (targetPackages.cuda-shim or cuda-shim)}/lib";
  };

  meta = {
    description = "Setup hook that makes a package's CUDA binaries use cuda-shim";
    inherit (cuda-shim.meta) license platforms;
  };
} ./hook.sh
