{
  lib,
  stdenv,
  callPackage,
  rustPlatform,
  rustc,
  versionCheckHook,
  # Further directories to look for the driver in, such as "${addDriverRunpath.driverLink}/lib".
  driverDirs ? [ ],
}:

rustPlatform.buildRustPackage {
  pname = "cuda-shim";
  inherit ((lib.importTOML ../Cargo.toml).workspace.package) version;

  outputs = [
    "out"
    "lib"
    "dev"
    "man"
  ];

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

  # `dist` builds the libraries with a cargo profile of their own, and lays out every output.
  buildPhase = ''
    runHook preBuild

    CARGO_BUILD_JOBS=$NIX_BUILD_CORES cargo xtask dist \
      --destdir staged \
      --prefix "$out" \
      --libdir "$lib/lib" \
      --dev-prefix "$dev" \
      --mandir "$man/share/man" \
      --target ${stdenv.hostPlatform.rust.rustcTarget} \
      ${lib.escapeShellArgs (map (directory: "--driver-dir=${directory}") driverDirs)}

    runHook postBuild
  '';

  # The other tests drive the host's compilers and loader. `passthru.tests` use the installed files.
  checkPhase = ''
    runHook preCheck

    cargo test --frozen --jobs "$NIX_BUILD_CORES" --lib \
      --package=cushim-{abi,fatbin,locate,tables,version}

    runHook postCheck
  '';

  installPhase = ''
    runHook preInstall

    for output in $(getAllOutputNames); do
      cp -a "staged''${!output}" "''${!output}"
    done

    runHook postInstall
  '';

  doInstallCheck = true;
  nativeInstallCheckInputs = [ versionCheckHook ];

  # Every package that uses the shim gets this one's closure.
  disallowedRequisites = [
    rustc.unwrapped
    stdenv.cc.cc
  ];

  passthru.tests = {
    hook = callPackage ./checks/hook.nix { };
    link = callPackage ./checks/link.nix { };
    python = callPackage ./checks/python.nix { };
    recipe = callPackage ./checks/recipe.nix { };
  };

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
      "nvml-shim"
    ];
    platforms = [
      "aarch64-linux"
      "x86_64-linux"
    ];
  };
}
