# A package can link against the shim, with no toolkit and no hook.
{
  stdenv,
  cuda-shim,
  pkg-config,
}:

stdenv.mkDerivation {
  name = "cuda-shim-check-link";
  src = ../../examples/devices;

  strictDeps = true;
  nativeBuildInputs = [ pkg-config ];
  buildInputs = [ cuda-shim ];
  makeFlags = [ "PREFIX=${placeholder "out"}" ];

  doInstallCheck = true;
  installCheckPhase = ''
    test "$($out/bin/devices)" = "driver 0.0: CUDA_ERROR_NO_DEVICE"
  '';
}
