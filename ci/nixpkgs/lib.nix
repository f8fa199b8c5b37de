rec {
  genAttrs =
    names: valueOf:
    builtins.listToAttrs (
      map (name: {
        inherit name;
        value = valueOf name;
      }) names
    );
  escapeShellArgs = words: toString (map (word: "'${word}'") words);
  getDev = package: package.dev or package;
  getExe = package: "${package}/bin/${package.meta.mainProgram}";
  getLib = package: package.lib or package;
  importTOML = path: fromTOML (builtins.readFile path);
  licenses = genAttrs [ "asl20" "mit" ] (shortName: { inherit shortName; });
  optional = condition: item: if condition then [ item ] else [ ];

  fileset.unions = map toString;
  fileset.toSource =
    { root, fileset }:
    let
      contains = outer: inner: builtins.substring 0 (builtins.stringLength outer + 1) "${inner}/" == "${outer}/";
    in
    assert builtins.all builtins.pathExists fileset;
    builtins.path {
      name = "source";
      path = root;
      filter = path: _: builtins.any (kept: contains kept path || contains path kept) fileset;
    };
}
