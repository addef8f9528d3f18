//! File contents. Most of a large source stays on disk, and only what a build reads is loaded into memory.

use std::fs;
use std::io::{self, Cursor, Read, Seek};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use pawl_base::memory::Meter;

use crate::scratch::Scratch;

/// How much of one source stays in memory.
const IN_MEMORY_BYTES: u64 = 8 << 20;

/// Clones share the content.
#[derive(Clone, Debug)]
pub struct File {
    content: Content,
    pub(crate) is_executable: bool,
}

#[derive(Clone, Debug)]
enum Content {
    Memory(Bytes),
    Disk(Section),
}

#[derive(Clone, Debug)]
struct Section {
    file: Arc<fs::File>,
    start: u64,
    size: u64,
}

impl File {
    pub fn plain(data: impl Into<Bytes>) -> Self {
        Self { content: Content::Memory(data.into()), is_executable: false }
    }

    /// The file stays readable after its path is removed.
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = fs::File::open(path)?;
        let section = Section { size: file.metadata()?.len(), file: file.into(), start: 0 };
        Ok(Self { content: Content::Disk(section), is_executable: false })
    }

    pub fn size(&self) -> u64 {
        match &self.content {
            Content::Memory(data) => data.len() as u64,
            Content::Disk(section) => section.size,
        }
    }

    pub(crate) fn size_in_memory(&self) -> usize {
        if let Content::Memory(data) = &self.content { data.len() } else { 0 }
    }

    pub fn reader(&self) -> Box<dyn Read> {
        match &self.content {
            Content::Memory(data) => Box::new(Cursor::new(data.clone())),
            Content::Disk(section) => Box::new(section.clone()),
        }
    }

    /// Returns a copy of the content, and charges it to `meter`.
    pub fn read(&self, meter: &Meter) -> io::Result<Vec<u8>> {
        meter.charge(self.size() as usize)?;
        let mut data = vec![0; self.size() as usize];
        self.reader().read_exact(&mut data).map(|()| data)
    }
}

impl Read for Section {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let most = buffer.len().min(self.size as usize);
        let count = self.file.read_at(&mut buffer[..most], self.start)?;
        (self.start, self.size) = (self.start + count as u64, self.size - count as u64);
        Ok(count)
    }
}

/// Stores the files of one source: in memory up to [`IN_MEMORY_BYTES`], and the rest in one unlinked temporary file.
pub struct Spool<'a> {
    pub meter: &'a Meter,
    scratch: &'a Scratch,
    in_memory: u64,
    disk: Option<Arc<fs::File>>,
}

impl<'a> Spool<'a> {
    pub fn new(scratch: &'a Scratch, meter: &'a Meter) -> Self {
        Self { meter, scratch, in_memory: 0, disk: None }
    }

    /// Takes exactly `size` bytes from `reader`.
    pub fn keep(&mut self, reader: impl Read, size: u64, is_executable: bool) -> io::Result<File> {
        let mut reader = reader.take(size);
        if self.in_memory + size <= IN_MEMORY_BYTES {
            self.meter.charge(size as usize)?;
            self.in_memory += size;
            let mut data = vec![0; size as usize];
            reader.read_exact(&mut data)?;
            return Ok(File { is_executable, ..File::plain(data) });
        }
        let file = match &self.disk {
            Some(file) => file.clone(),
            None => self.disk.insert(self.scratch.file()?.into_file().into()).clone(),
        };
        let start = (&*file).stream_position()?;
        if io::copy(&mut reader, &mut &*file)? < size {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(File { content: Content::Disk(Section { file, start, size }), is_executable })
    }
}
