//! The messages of Git's receive-pack service, and the pack that goes with them.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};

use flate2::Compression;
use flate2::write::ZlibEncoder;
use gix_hash::Kind::Sha1;

use super::object::{Id, Kind};
use super::protocol::{Error, FLUSH, Listing, next_packet, printable};

const LONGEST_PACKET: usize = 65_516;

/// Sets a reference, provided that the server still has it at `old`.
pub(super) struct Command<'a> {
    pub reference: &'a str,
    pub old: Option<Id>,
    pub new: Id,
    pub objects: &'a [(Kind, Vec<u8>)],
    pub options: &'a BTreeMap<String, String>,
}

impl Command<'_> {
    pub(super) fn encode(&self, listing: &Listing) -> io::Result<Vec<u8>> {
        let has_options = !self.options.is_empty();
        if has_options && !listing.can("push-options") {
            return Err(io::Error::other("the server takes no push options"));
        }
        let wishes =
            [("side-band-64k", listing.can("side-band-64k")), ("push-options", has_options)];
        let wishes =
            String::from_iter(wishes.iter().filter(|it| it.1).map(|it| format!(" {}", it.0)));
        let (old, mut request) = (self.old.unwrap_or(Id::null(Sha1)), Vec::new());
        packet(
            &mut request,
            &format!("{old} {} {}\0 report-status{wishes}", self.new, self.reference),
        )?;
        request.extend(FLUSH);
        if has_options {
            for (name, value) in self.options {
                packet(&mut request, &format!("{name}={value}"))?;
            }
            request.extend(FLUSH);
        }
        request.extend(pack(self.objects)?);
        Ok(request)
    }
}

fn packet(request: &mut Vec<u8>, text: &str) -> io::Result<()> {
    if text.len() > LONGEST_PACKET || text.contains('\n') {
        return Err(io::Error::other("a push option is too long or has a line break"));
    }
    write!(request, "{:04x}{text}", text.len() + 4)
}

/// Without deltas, since a commit changes a few small files.
fn pack(objects: &[(Kind, Vec<u8>)]) -> io::Result<Vec<u8>> {
    let mut pack = [*b"PACK", 2u32.to_be_bytes(), (objects.len() as u32).to_be_bytes()].concat();
    for (kind, content) in objects {
        let code = match kind {
            Kind::Commit => 1,
            Kind::Tree => 2,
            Kind::Blob => 3,
            Kind::Tag => 4,
        };
        let (mut byte, mut rest) = (code << 4 | (content.len() & 0x0f) as u8, content.len() >> 4);
        while rest > 0 {
            pack.push(byte | 0x80);
            (byte, rest) = ((rest & 0x7f) as u8, rest >> 7);
        }
        pack.push(byte);
        let mut encoder = ZlibEncoder::new(&mut pack, Compression::default());
        encoder.write_all(content)?;
        encoder.finish()?;
    }
    let mut hasher = gix_hash::hasher(Sha1);
    hasher.update(&pack);
    pack.extend(hasher.try_finalize().map_err(io::Error::other)?.as_bytes());
    Ok(pack)
}

/// Fails unless the server reports that it has set the reference. The error quotes what its hooks printed.
pub(super) fn check_report(listing: &Listing, mut answer: impl Read) -> Result<(), Error> {
    let (mut report, mut said, mut line) = (Vec::new(), Vec::new(), Vec::new());
    if listing.can("side-band-64k") {
        while next_packet(&mut answer, &mut line)? {
            match line.split_first() {
                Some((1, data)) => report.extend(data),
                Some((3, complaint)) => return Err(Error::Said(printable(complaint))),
                _ => said.extend(line.iter().skip(1)),
            }
        }
    } else {
        answer.read_to_end(&mut report)?;
    }
    let mut report = &report[..];
    while next_packet(&mut report, &mut line)? {
        let why = match line.splitn(3, |it| *it == b' ').collect::<Vec<_>>()[..] {
            [b"ok", ..] => return Ok(()),
            [b"ng", _, why] => why,
            _ => continue,
        };
        return Err(Error::Said(printable(&[why.trim_ascii(), &b". "[..], &said].concat())));
    }
    Err(Error::Foreign)
}
