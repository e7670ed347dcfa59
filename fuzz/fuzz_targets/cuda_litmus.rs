#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| warpfence_fuzz::read_litmus("CUDA ", text));
