//! Compresses and encrypts a full snapshot piece by piece, and undoes that. `age` and `gzip` can undo it too.

use std::io::{self, BufRead, Read, Write};
use std::sync::Arc;

use anyhow::Result;
use flate2::Compression;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;
use parking_lot::Mutex;
use pawl_agent_protocol::{Entry, Packing};

use super::cipher::{Cipher, Encrypting};

/// Level 1 would make incompressible values, such as Secrets that are encrypted at rest, 5% larger.
const LEVEL: Compression = Compression::new(2);

pub(super) struct Packer {
    writer: GzEncoder<Encrypting<Output>>,
    output: Output,
}

/// A shared buffer, since age's writer gives no access to its inner writer until it is finished.
#[derive(Clone, Default)]
struct Output(Arc<Mutex<Vec<u8>>>);

impl Packer {
    pub(super) fn new(cipher: &Cipher) -> Result<Self> {
        let output = Output::default();
        Ok(Self { writer: GzEncoder::new(cipher.encrypt(output.clone())?, LEVEL), output })
    }

    /// Returns the packed bytes that are ready.
    pub(super) fn pack(&mut self, piece: &[u8]) -> io::Result<Vec<u8>> {
        self.writer.write_all(piece).map(|()| self.output.take())
    }

    /// Returns the remaining packed bytes.
    pub(super) fn finish(self) -> io::Result<Vec<u8>> {
        Ok(self.writer.finish()?.finish()?.take())
    }
}

impl Output {
    fn take(&self) -> Vec<u8> {
        std::mem::take(&mut self.0.lock())
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(super) fn unpack<'a>(
    cipher: &Cipher,
    entry: &Entry,
    stored: impl BufRead + 'a,
) -> Result<Box<dyn Read + 'a>> {
    let plain = cipher.decrypt(entry, stored)?;
    Ok(match entry.packing {
        Packing::Bare => plain,
        // `MultiGzDecoder` reads to the end of its input, so age verifies its last chunk.
        Packing::Compressed | Packing::Encrypted(_) => Box::new(MultiGzDecoder::new(plain)),
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::backup::cipher::WrongKey;

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(48))]

        #[test]
        fn what_is_packed_comes_back_and_what_is_cut_or_changed_gives_nothing_else(
            body in prop::collection::vec(any::<u8>(), 0..3000),
            piece in 1..900usize,
            (is_encrypted, at) in any::<(bool, prop::sample::Index)>(),
        ) {
            let cipher = if is_encrypted { Cipher::of(&[&Cipher::new_identity()]) } else { Cipher::None };
            let name = "0001-00c0ffee/full-0000000000000000001-20300102T030405.000Z.db";
            let entry = Entry { packing: cipher.packing(), ..Entry::parse(name, 0).unwrap() };
            let mut packer = Packer::new(&cipher).unwrap();
            let mut stored: Vec<_> = body.chunks(piece).flat_map(|it| packer.pack(it).unwrap()).collect();
            stored.extend(packer.finish().unwrap());
            let read = |stored: &[u8]| {
                let mut found = Vec::new();
                unpack(&cipher, &entry, stored)?.read_to_end(&mut found)?;
                anyhow::Ok(found)
            };
            prop_assert_eq!(&read(&stored).unwrap(), &body);
            prop_assert!(read(&stored[..at.index(stored.len())]).is_err());
            *at.get_mut(&mut stored) ^= 1;
            match read(&stored) {
                Ok(found) => prop_assert!(found == body && !is_encrypted),
                Err(error) => prop_assert!(!error.is::<WrongKey>()),
            }
        }
    }
}
