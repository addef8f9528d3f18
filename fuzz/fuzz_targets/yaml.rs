//! Any bytes either read as YAML or give an error, the same by both routes, and what is written reads back.
#![no_main]

use pawl_yaml::{Scalars, documents, for_each_at_depth, to_json, to_string};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = for_each_at_depth(bytes, 2, Scalars::AsWritten, |_, _| {});
    let mut streamed = None;
    let outcome = for_each_at_depth(bytes, 0, Scalars::Typed, |_, value| streamed = Some(value));
    assert_eq!(
        to_json(bytes).map_err(|error| error.to_string()),
        outcome.map(|()| streamed.unwrap_or_default()).map_err(|error| error.to_string())
    );
    for value in documents(bytes).flatten() {
        let written = to_string(&value);
        if let Err(error) = to_json(written.as_bytes()) {
            panic!("cannot read back {written:?}: {error}");
        }
    }
});
