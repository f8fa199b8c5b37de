//! Any bytes either are a recipe whose patterns can be matched, or are refused in one line of text.

#![no_main]

use cushim_patch::recipe::Recipe;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| match Recipe::parse("recipe", bytes) {
    Ok(recipe) => {
        for pin in &recipe.pins {
            pin.matches("/site/cuda/bindings/_internal/nvrtc.abi3.so".as_ref());
            assert!(pin.libraries.iter().all(|library| !library.name.contains('/')));
        }
    }
    Err(error) => assert!(!error.to_string().contains(char::is_control)),
});
