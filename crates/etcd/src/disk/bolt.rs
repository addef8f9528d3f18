//! bbolt's file format: two meta pages, and a B+tree for each bucket.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use super::{Error, damaged};

const MAGIC: u32 = 0xED0C_DAED;
/// The size of a page header: page number, flags, element count and overflow page count.
const HEADER: usize = 16;
const ELEMENT: usize = 16;
/// The size of a bucket header: root page and sequence. If the root is 0, the bucket's only page follows inline.
const BUCKET: usize = 16;
const BRANCH: u16 = 1;
const LEAF: u16 = 2;
const FREE_LIST: u16 = 16;
const NO_FREE_LIST: u64 = u64::MAX;
const DEEPEST: usize = 64;

type Visitor<'a> = &'a mut dyn FnMut(&[u8], &[u8]) -> Result<(), Error>;

pub(super) struct Bolt {
    file: File,
    meta: Meta,
    /// Which pages have been read. A tree that reaches a page twice is damaged, and may contain a cycle.
    is_seen: Vec<bool>,
    /// Each bucket's name and header.
    buckets: Vec<(Vec<u8>, Vec<u8>)>,
}

#[derive(Clone, Copy)]
struct Meta {
    page_size: u64,
    root: u64,
    free_list: u64,
    pages: u64,
    transaction: u64,
}

enum Element<'a> {
    Child { first_key: &'a [u8], page: u64 },
    Entry { key: &'a [u8], value: &'a [u8] },
}

/// Whether a file that begins with these bytes is meant to be a database.
pub fn begins_like_database(head: &[u8]) -> bool {
    field(head, HEADER).is_ok_and(|magic| u32::from_le_bytes(magic) == MAGIC)
}

impl Bolt {
    pub(super) fn open(file: File) -> Result<Self, Error> {
        // A crash can leave one meta page half written. The other then holds the previous transaction.
        let first = Meta::read(&file, 0);
        let sizes = (12..=16).map(|bits| 1 << bits);
        let second =
            sizes.into_iter().find_map(|at| Meta::read(&file, at).filter(|it| it.page_size == at));
        let Some(meta) = first.into_iter().chain(second).max_by_key(|meta| meta.transaction) else {
            return damaged("the database has no valid meta page");
        };
        let length = file.metadata()?.len();
        if meta.pages.checked_mul(meta.page_size).is_none_or(|needed| needed > length) {
            return damaged("the database is cut short");
        }
        let is_seen = vec![false; meta.pages as usize];
        let (mut bolt, mut buckets) =
            (Self { file, meta, is_seen, buckets: Vec::new() }, Vec::new());
        let root = bolt.claim(meta.root)?;
        bolt.walk(&root, 0, &mut Vec::new(), &mut |name, header| {
            buckets.push((name.to_vec(), header.to_vec()));
            Ok(())
        })?;
        Ok(Self { buckets, ..bolt })
    }

    /// Reads the file sequentially to warm the page cache, since scattered reads are slow on a network volume.
    pub(super) fn read_ahead(&self) -> io::Result<()> {
        let (mut piece, mut at) = (vec![0; 1 << 20], 0);
        while let count @ 1.. = self.file.read_at(&mut piece, at)? {
            at += count as u64;
        }
        Ok(())
    }

    pub(super) fn buckets(&self) -> Vec<Vec<u8>> {
        self.buckets.iter().map(|(name, _)| name.clone()).collect()
    }

    /// In the order of the keys. A bucket can be read only once.
    pub(super) fn visit(&mut self, bucket: &[u8], visitor: Visitor) -> Result<(), Error> {
        let root = self.root_of(bucket)?;
        self.walk(&root, 0, &mut Vec::new(), visitor)
    }

    pub(super) fn last_key(&mut self, bucket: &[u8]) -> Result<Option<Vec<u8>>, Error> {
        let mut page = self.root_of(bucket)?;
        loop {
            page = match elements(&page)?.last() {
                Some(Element::Child { page, .. }) => self.claim(*page)?,
                Some(Element::Entry { key, .. }) => return Ok(Some(key.to_vec())),
                None => return Ok(None),
            };
        }
    }

    /// Checks that no page in use is on the free list. Call it after visiting all buckets.
    pub(super) fn check_free_pages(&mut self) -> Result<(), Error> {
        if self.meta.free_list == NO_FREE_LIST {
            return Ok(());
        }
        let page = self.claim(self.meta.free_list)?;
        let (skipped, count) = match u16::from_le_bytes(field(&page, 10)?) {
            u16::MAX => (1, u64::from_le_bytes(field(&page, HEADER)?) as usize),
            count => (0, count.into()),
        };
        for at in (0..count).map(|index| HEADER + 8 * (skipped + index)) {
            let free = u64::from_le_bytes(field(&page, at)?);
            if u16::from_le_bytes(field(&page, 8)?) != FREE_LIST
                || self.is_seen.get(free as usize) != Some(&false)
            {
                return damaged("the database's list of free pages is wrong");
            }
        }
        Ok(())
    }

    fn root_of(&mut self, bucket: &[u8]) -> Result<Vec<u8>, Error> {
        let Some((_, header)) = self.buckets.iter().find(|(name, _)| name == bucket) else {
            return damaged(format!("the database has no bucket {}", bucket.escape_ascii()));
        };
        match u64::from_le_bytes(field(header, 0)?) {
            0 => Ok(slice(header, BUCKET, header.len().saturating_sub(BUCKET))?.to_vec()),
            root => self.claim(root),
        }
    }

    fn walk(
        &mut self,
        page: &[u8],
        depth: usize,
        last: &mut Vec<u8>,
        visitor: Visitor,
    ) -> Result<(), Error> {
        for element in elements(page)? {
            match element {
                Element::Child { first_key, page } if first_key > &last[..] && depth < DEEPEST => {
                    let child = self.claim(page)?;
                    self.walk(&child, depth + 1, last, visitor)?;
                }
                Element::Entry { key, value } if key > &last[..] => {
                    key.clone_into(last);
                    visitor(key, value)?;
                }
                _ => return damaged("the database's keys are out of order"),
            }
        }
        Ok(())
    }

    /// Reads a page and its overflow pages, and marks them as seen.
    fn claim(&mut self, number: u64) -> Result<Vec<u8>, Error> {
        let Meta { page_size, pages, .. } = self.meta;
        let wrong = || damaged(format!("page {number} of the database is garbled"));
        if !(2..pages).contains(&number) {
            return wrong();
        }
        let mut page = vec![0; page_size as usize];
        self.file.read_exact_at(&mut page, number * page_size)?;
        let further = u32::from_le_bytes(field(&page, 12)?) as usize;
        let span = self.is_seen.get_mut(number as usize..=number as usize + further);
        match span.filter(|span| !span.contains(&true)) {
            Some(span) if page.starts_with(&number.to_le_bytes()) => span.fill(true),
            _ => return wrong(),
        }
        page.resize(page.len() * (1 + further), 0);
        self.file.read_exact_at(&mut page[page_size as usize..], (number + 1) * page_size)?;
        Ok(page)
    }
}

impl Meta {
    fn read(file: &File, at: u64) -> Option<Self> {
        let mut meta = [0; 64];
        file.read_exact_at(&mut meta, at + HEADER as u64).ok()?;
        let (small, large) = (
            |at| field(&meta, at).map(u32::from_le_bytes).ok(),
            |at| field(&meta, at).map(u64::from_le_bytes).ok(),
        );
        let page_size = small(8)?.into();
        let is_valid = small(0)? == MAGIC && large(56)? == fnv(&meta[..56]) && page_size >= 512;
        is_valid.then_some(Self {
            page_size,
            root: large(16)?,
            free_list: large(32)?,
            pages: large(40)?,
            transaction: large(48)?,
        })
    }
}

fn elements(page: &[u8]) -> Result<Vec<Element<'_>>, Error> {
    let [flags, count] = [field(page, 8)?, field(page, 10)?].map(u16::from_le_bytes);
    if flags != LEAF && (flags != BRANCH || count == 0) {
        return damaged("a page of the database is of no known kind");
    }
    let read = |at: usize| {
        let word = |index: usize| {
            Ok::<_, Error>(u32::from_le_bytes(field(page, at + 4 * index)?) as usize)
        };
        Ok(match flags {
            BRANCH => Element::Child {
                first_key: slice(page, at + word(0)?, word(1)?)?,
                page: u64::from_le_bytes(field(page, at + 8)?),
            },
            _ => Element::Entry {
                key: slice(page, at + word(1)?, word(2)?)?,
                value: slice(page, at + word(1)? + word(2)?, word(3)?)?,
            },
        })
    };
    (0..usize::from(count)).map(|index| read(HEADER + index * ELEMENT)).collect()
}

fn slice(page: &[u8], at: usize, length: usize) -> Result<&[u8], Error> {
    page.get(at..at + length)
        .map_or_else(|| damaged("an entry of the database leaves its page"), Ok)
}

fn field<const N: usize>(page: &[u8], at: usize) -> Result<[u8; N], Error> {
    Ok(slice(page, at, N)?.try_into().unwrap_or([0; N]))
}

/// FNV-1a.
fn fnv(bytes: &[u8]) -> u64 {
    let step = |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3);
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, step)
}
