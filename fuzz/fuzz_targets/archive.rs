//! Any archive either loads and renders or gives an error.
//!
//! Checksums stop nearly every change to a real archive, so the input is also tried as a bare tar
//! file, and as a list of files: each begins with a line of `==> ` and its path.
#![no_main]

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use pawl_chart::{Capabilities, Chart, Offline, RenderOptions, Values};

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::none());
    encoder.write_all(bytes).and_then(|()| encoder.finish()).expect("a vector takes any write")
}

fn tar(listing: &str) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for (path, content) in listing.split("==> ").filter_map(|file| file.split_once('\n')) {
        let mut header = tar::Header::new_old();
        // Set as bytes, because the builder would refuse the paths that matter most.
        header.as_old_mut().name.iter_mut().zip(path.bytes()).for_each(|(slot, byte)| *slot = byte);
        header.set_size(content.len() as u64);
        header.set_cksum();
        builder.append(&header, content.as_bytes()).expect("a vector takes any write");
    }
    builder.into_inner().expect("a vector takes any write")
}

fn render(archive: &[u8]) -> Result<(), pawl_chart::Error> {
    let chart = Chart::from_archive(archive)?;
    let options = RenderOptions {
        release_name: "fuzz",
        namespace: "default",
        revision: 1,
        is_upgrade: false,
        values: &Values::default(),
        capabilities: &Capabilities::default(),
        skip_schema_validation: false,
        version_override: None,
    };
    chart.render(&options, &Offline).map(drop)
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for archive in [bytes.to_vec(), gzip(bytes), gzip(&tar(&String::from_utf8_lossy(bytes)))] {
        if let Err(error) = render(&archive) {
            assert!(!error.to_string().is_empty());
        }
    }
});
