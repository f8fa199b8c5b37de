# tests/conformance/nix.rs lets the sandbox see the host's /usr, its Rust toolchain as /rust, its
# downloaded crates as /crates, and a cargo target directory as /target.
{
  system,
  overlays ? [ ],
}:

let
  lib = import ./lib.nix;
  pkgs = builtins.foldl' (previous: overlay: previous // overlay pkgs previous) base overlays;

  mkDerivation =
    attrs:
    derivation (
      removeAttrs attrs [
        "meta"
        "passthru"
      ]
      // {
        inherit system;
        name = attrs.name or "${attrs.pname}-${attrs.version}";
        outputs = attrs.outputs or [ "out" ];
        buildInputs = map lib.getDev (attrs.buildInputs or [ ]);
        libraryInputs = map lib.getLib (attrs.buildInputs or [ ]);
        builder = "/usr/bin/bash";
        args = [ ./builder.sh ];
      }
    )
    // attrs.passthru or { }
    // {
      meta = attrs.meta or { };
      overrideAttrs = change: mkDerivation (attrs // change attrs);
    };

  runCommand =
    name: attrs: buildCommand:
    mkDerivation (attrs // { inherit name buildCommand; });

  hostTool = directory: name: runCommand name { } "mkdir -p $out/bin; ln -s ${directory}/${name} $out/bin";

  base = {
    inherit lib runCommand;
    buildPackages = pkgs;
    targetPackages = pkgs;

    extend =
      overlay:
      import ./. {
        inherit system;
        overlays = overlays ++ [ overlay ];
      };

    callPackage =
      path: overrides:
      import path (builtins.intersectAttrs (builtins.functionArgs (import path)) pkgs // overrides);

    stdenv = {
      inherit mkDerivation;
      cc.cc = hostTool "/usr/bin" "cc";
      hostPlatform.rust.rustcTarget = builtins.replaceStrings [ "-linux" ] [ "-unknown-linux-gnu" ] system;
    };

    makeSetupHook =
      {
        name,
        substitutions ? { },
        meta ? { },
      }:
      script:
      runCommand name (substitutions // { inherit meta; }) ''
        install -D ${script} $out/nix-support/setup-hook
        for key in ${toString (builtins.attrNames substitutions)}; do
          sed -i "s|@$key@|''${!key}|g" $out/nix-support/setup-hook
        done
      '';

    mkShell =
      { packages }:
      mkDerivation {
        name = "shell";
        outputs = [ "out" ];
        nativeBuildInputs = packages;
        PATH = builtins.concatStringsSep ":" (map (it: "${it}/bin") packages);
      };

    versionCheckHook = pkgs.makeSetupHook { name = "version-check-hook"; } (
      builtins.toFile "hook.sh" ''
        versionCheck() { "$out/bin/$pname" --version | grep -F "$version"; }
        preInstallCheckHooks+=(versionCheck)
      ''
    );

    rustPlatform.buildRustPackage = pkgs.callPackage ./build-rust-package.nix { };
    rustc = hostTool "/rust/bin" "rustc" // {
      unwrapped = pkgs.rustc;
    };
  }
  // lib.genAttrs [ "cargo" "clippy" "rustfmt" ] (hostTool "/rust/bin")
  // lib.genAttrs [ "cmake" "nixfmt-tree" "pkg-config" "python3" "shellcheck" ] (hostTool "/usr/bin");
in
pkgs
