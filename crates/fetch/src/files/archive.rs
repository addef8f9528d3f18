//! Files as a gzipped tar archive.

use std::cell::Cell;
use std::io::{self, Read, Write};

use flate2::Compression;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;
use tar::EntryType;

use super::{ENTRY_BYTES, Entry, Error, Files, MOST_MEBIBYTES, Spool, clean};

/// Limits a long name or an extended header, which the `tar` crate reads into memory whole.
const LARGEST_HEADER: u64 = 1 << 20;

/// A reader that fails once it has read more bytes than the shared counter allows.
struct LimitedReader<'a, R>(R, &'a Cell<u64>);

impl<R: Read> Read for LimitedReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        let left = self.1.get().checked_sub(count as u64);
        self.1.set(
            left.ok_or_else(|| io::Error::other("a header is larger than the limit of 1 MiB"))?,
        );
        Ok(count)
    }
}

impl Files {
    /// Devices and pipes are left out.
    pub fn unpack(packed: impl Read, spool: &mut Spool) -> Result<Self, Error> {
        // Bound the whole decompressed stream, since headers do not count toward the limit on file sizes.
        let stream = MultiGzDecoder::new(packed).take(2 * (MOST_MEBIBYTES << 20));
        let (left, mut files) = (Cell::new(LARGEST_HEADER), Self::default());
        let mut archive = tar::Archive::new(LimitedReader(stream, &left));
        let result = archive.entries()?.try_for_each(|entry| {
            let mut entry = entry?;
            left.set(u64::MAX);
            files.add_entry(&mut entry, spool)?;
            io::copy(&mut entry, &mut io::sink())?;
            left.set(LARGEST_HEADER);
            Ok::<_, Error>(())
        });
        let mut rest = archive.into_inner().0;
        // Read to the end, so that the gzip checksum is verified.
        let result = result.and_then(|()| Ok(io::copy(&mut rest, &mut io::sink())?));
        if rest.limit() == 0 { Err(Error::TooLarge) } else { result.map(|_| files) }
    }

    fn add_entry(
        &mut self,
        entry: &mut tar::Entry<'_, impl Read>,
        spool: &mut Spool,
    ) -> Result<(), Error> {
        let path = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        let target =
            String::from_utf8_lossy(&entry.link_name_bytes().unwrap_or_default()).into_owned();
        spool.meter.charge(ENTRY_BYTES + path.len() + target.len())?;
        match entry.header().entry_type() {
            _ if path.ends_with('/') => Ok(()),
            EntryType::Symlink => self.link(&path, &target),
            // A hard link's target is an earlier entry, relative to the archive's root.
            EntryType::Link => match clean(&target).and_then(|it| self.entries.get(&it)).cloned() {
                Some(earlier) => self.add(&path, earlier),
                None => self.link(&path, &format!("/{target}")),
            },
            _ if entry.size() > self.room() => Err(Error::TooLarge),
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                let is_executable = entry.header().mode().is_ok_and(|mode| mode & 0o111 != 0);
                let size = entry.size();
                self.insert(&path, spool.keep(entry, size, is_executable)?)
            }
            _ => Ok(()),
        }
    }

    /// The same files always give the same bytes.
    pub fn pack(&self, sink: impl Write) -> io::Result<()> {
        let mut archive = tar::Builder::new(GzEncoder::new(sink, Compression::new(2)));
        for (path, entry) in &self.entries {
            let mut header = tar::Header::new_gnu();
            header.set_uid(0);
            header.set_gid(0);
            match entry {
                Entry::File(file) => {
                    header.set_entry_type(EntryType::Regular);
                    header.set_size(file.size());
                    header.set_mode(if file.is_executable { 0o755 } else { 0o644 });
                    archive.append_data(&mut header, path, file.reader())?;
                }
                Entry::Link(target) => {
                    header.set_entry_type(EntryType::Symlink);
                    header.set_size(0);
                    header.set_mode(0o777);
                    archive.append_link(&mut header, path, target)?;
                }
            }
        }
        archive.into_inner()?.finish().map(drop)
    }
}

#[cfg(test)]
mod tests {
    use pawl_base::memory::Meter;
    use proptest::prelude::*;

    use super::super::File;
    use super::*;
    use crate::scratch::Scratch;

    fn unpack(packed: &[u8], meter: &Meter) -> Result<Files, Error> {
        Files::unpack(packed, &mut Spool::new(&Scratch(std::env::temp_dir()), meter))
    }

    fn pack(files: &Files) -> Vec<u8> {
        let mut packed = Vec::new();
        files.pack(&mut packed).map(|()| packed).unwrap()
    }

    /// Headers without content, each with a name, a type, a size and a link's target.
    fn headers(entries: &[(&str, EntryType, u64, &str)], zeros: usize) -> Result<Files, Error> {
        let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
        for (name, kind, size, target) in entries {
            let mut header = tar::Header::new_gnu();
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.set_link_name_literal(target).unwrap();
            header.set_entry_type(*kind);
            header.set_size(*size);
            header.set_cksum();
            packed.write_all(header.as_bytes()).unwrap();
        }
        packed.write_all(&vec![0; zeros]).unwrap();
        unpack(&packed.finish().unwrap(), &Meter::unlimited())
    }

    proptest! {
        #[test]
        fn packed_files_come_back_and_a_cut_archive_is_refused(
            content in prop::collection::btree_map("[aé ]{1,70}(/[b.]{3,70}){0,3}", any::<(Vec<u8>, bool)>(), 0..6),
            target in r"/?(\.\./|a{1,70}/){0,3}b",
            cut: prop::sample::Index,
        ) {
            let mut files = Files::default();
            for (path, (data, is_executable)) in content.clone() {
                let mut file = File::plain(data);
                file.is_executable = is_executable;
                files.insert(&path, file).unwrap();
            }
            files.link("link", &target).unwrap();
            let (packed, meter) = (pack(&files), Meter::unlimited());
            let unpacked = unpack(&packed, &meter).unwrap();
            let read = |(path, file): (&str, &File)| (path.to_owned(), (file.read(&meter).unwrap(), file.is_executable));
            prop_assert!(unpacked.under("").map(read).eq(content));
            prop_assert!(matches!(&unpacked.entries["link"], Entry::Link(found) if *found == target));
            prop_assert!(unpack(&packed[..cut.index(packed.len())], &meter).is_err());
        }
    }

    #[test]
    fn an_archive_gives_only_files_that_stay_inside_and_fit() {
        use EntryType::{GNULongName, Link, Regular, Symlink, XHeader};
        let linked =
            [("./a/../b", Regular, 0, ""), ("soft", Symlink, 0, "b"), ("d/hard", Link, 0, "./b")];
        let files = headers(&linked, 0).unwrap();
        assert!(["b", "soft", "d/hard"].iter().all(|path| files.get(path).unwrap().is_some()));
        assert!(headers(&[("hard", Link, 0, "../b")], 0).unwrap().get("hard").is_err());
        assert!(matches!(headers(&[("a/../../b", Regular, 0, "")], 0), Err(Error::Outside(_))));
        assert!(matches!(headers(&[("a", Regular, 1 << 40, "")], 0), Err(Error::TooLarge)));
        for kind in [GNULongName, XHeader] {
            let error = headers(&[("a", kind, 1 << 32, "")], 2 << 20).unwrap_err();
            assert!(error.to_string().ends_with("a header is larger than the limit of 1 MiB"));
        }
    }

    #[test]
    fn large_files_stay_on_disk() {
        let mut files = Files::default();
        for byte in 0..3 {
            files.insert(&byte.to_string(), File::plain(vec![byte; 5 << 20])).unwrap();
        }
        let (packed, meter) = (pack(&files), Meter::unlimited());
        let unpacked = unpack(&packed, &meter).unwrap();
        assert_eq!(meter.charged() >> 20, 5);
        assert_eq!(pack(&unpacked), packed);
    }
}
