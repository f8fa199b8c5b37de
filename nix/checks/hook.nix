# The hook has the last word, even over a hook that is listed after it.
{
  callPackage,
  makeSetupHook,
  cuda-shim,
}:

let
  # Like autoPatchelfHook, it edits the search path after the other fixups.
  laterHook = makeSetupHook { name = "later-hook"; } (
    builtins.toFile "later-hook.sh" ''
      addStubDirectory() {
        cuda-shim patch --add-runpath /usr/local/cuda/lib64/stubs "$out/lib/devices/libdevices.so"
      }
      postFixupHooks+=(addStubDirectory)
    ''
  );
in
(callPackage ../../examples/nix/package.nix { }).overrideAttrs (previous: {
  nativeBuildInputs = previous.nativeBuildInputs ++ [
    cuda-shim
    laterHook
  ];

  doInstallCheck = true;
  installCheckPhase = ''
    $READELF --dynamic $out/lib/devices/libdevices.so > dynamic
    grep -F '[libcuda_shim.so.1]' dynamic
    if grep -F -e libcuda.so -e stubs dynamic; then exit 1; fi
    test "$($out/bin/devices)" = "driver 0.0: CUDA_ERROR_NO_DEVICE"
  '';
})
