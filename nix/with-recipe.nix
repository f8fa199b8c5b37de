{ lib, buildPackages }:

# Rebuilds `package` with its libraries pinned as a recipe says.
{
  # The name of a shipped recipe, or the path of a recipe file.
  recipe,
  # The packages that hold the recipe's libraries. The first that has one wins.
  libraries ? [ ],
  # Whether it is an error that none of them has one.
  strict ? true,
}:

package:

package.overrideAttrs (previous: {
  nativeBuildInputs = previous.nativeBuildInputs or [ ] ++ [ buildPackages.cudaShimHook ];

  cudaShimFlags =
    previous.cudaShimFlags or [ ]
    ++ [ "--recipe=${recipe}" ]
    ++ map (library: "--lib-dir=${lib.getLib library}/lib") libraries
    ++ lib.optional strict "--strict";
})
