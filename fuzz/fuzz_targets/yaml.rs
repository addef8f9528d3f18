//! Any bytes either read as YAML or give an error, and what is written reads back.
#![no_main]

use pawl_yaml::{Scalars, documents, for_each_at_depth, to_json, to_string};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = for_each_at_depth(bytes, 2, Scalars::AsWritten, |_, _| {});
    for value in documents(bytes).flatten() {
        let written = to_string(&value);
        if let Err(error) = to_json(written.as_bytes()) {
            panic!("cannot read back {written:?}: {error}");
        }
    }
});
