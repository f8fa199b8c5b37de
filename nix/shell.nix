{
  mkShell,
  cargo,
  clippy,
  cmake,
  pkg-config,
  rustc,
  rustfmt,
  shellcheck,
}:

mkShell {
  packages = [
    cargo
    clippy
    cmake
    pkg-config
    rustc
    rustfmt
    shellcheck
  ];
}
