//! Any text either is refused as a table, or survives being written and read again.

#![no_main]

use cushim_tables::Table;

libfuzzer_sys::fuzz_target!(|json: &str| {
    let Ok(table) = Table::from_json(json) else { return };
    assert_eq!(Table::from_json(&table.to_json()).unwrap(), table);
    table.types.iter().for_each(|ty| _ = table.resolve(&ty.name));
    table.entry_points.iter().for_each(|entry| _ = entry.prototype());
});
