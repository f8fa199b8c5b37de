# A recipe pins a library that the package only opens by name.
{
  stdenv,
  withCudaShimRecipe,
}:

let
  plugin = stdenv.mkDerivation {
    name = "plugin";
    buildCommand = ''
      mkdir -p $out/lib
      echo 'int plugin;' | $CC -xc -shared -Wl,-soname,libplugin.so.1 -o $out/lib/libplugin.so.1 -
    '';
  };

  recipe = builtins.toFile "recipe.toml" ''
    format = 1

    [[pin]]
    files = ["bin/opener"]
    libraries = ["libplugin.so"]
  '';

  opener = stdenv.mkDerivation {
    name = "cuda-shim-check-recipe";
    dontUnpack = true;
    installPhase = ''
      mkdir -p $out/bin
      $CC -xc -o $out/bin/opener - <<END
      #include <dlfcn.h>
      int main(void) { return !dlopen("libplugin.so.1", RTLD_NOW); }
      END
      if $out/bin/opener; then exit 1; fi
    '';
    doInstallCheck = true;
    installCheckPhase = "$out/bin/opener";
  };
in
withCudaShimRecipe {
  inherit recipe;
  libraries = [ plugin ];
} opener
