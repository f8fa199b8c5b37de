{
  lib,
  stdenv,
  rustPlatform,
  rustc,
  versionCheckHook,
}:

rustPlatform.buildRustPackage {
  pname = "cuda-shim";
  inherit ((lib.importTOML ../Cargo.toml).workspace.package) version;

  src = lib.fileset.toSource {
    root = ../.;
    fileset = lib.fileset.unions [
      ../.cargo
      ../Cargo.lock
      ../Cargo.toml
      ../cli
      ../crates
      ../packaging/templates
      ../patches
      ../shim
      ../symbols
      ../tests
      ../xtask
    ];
  };

  cargoLock.lockFile = ../Cargo.lock;

  # `dist` builds what it installs, the libraries with a cargo profile of their own.
  dontBuild = true;

  installPhase = ''
    runHook preInstall

    CARGO_BUILD_JOBS=$NIX_BUILD_CORES cargo xtask dist \
      --prefix "$out" \
      --target ${stdenv.hostPlatform.rust.rustcTarget}

    runHook postInstall
  '';

  # The test suite drives the host's compilers and loader. The flake's checks use the installed files.
  doCheck = false;

  doInstallCheck = true;
  nativeInstallCheckInputs = [ versionCheckHook ];

  # Every package that uses the shim gets this one's closure.
  disallowedRequisites = [
    rustc.unwrapped
    stdenv.cc.cc
  ];

  meta = {
    description = "Loader that lets one CUDA build run on any host's driver";
    license = with lib.licenses; [
      asl20
      mit
    ];
    mainProgram = "cuda-shim";
    pkgConfigModules = [
      "cuda-shim"
      "cuda-shim-headers"
    ];
    platforms = [
      "aarch64-linux"
      "x86_64-linux"
    ];
  };
}
