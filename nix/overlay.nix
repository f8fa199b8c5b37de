final: _prev: {
  cuda-shim = final.callPackage ./package.nix { };
  cudaShimHook = final.callPackage ./hook.nix { };
  withCudaShimRecipe = final.callPackage ./with-recipe.nix { };
}
