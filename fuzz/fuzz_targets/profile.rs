#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| drop(warpfence::machine::Profile::parse(text)));
