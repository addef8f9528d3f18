//! The messages of Git's upload-pack service, and what receive-pack shares with it, in the protocol version that every server speaks.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};

use pawl_base::truncate;

use super::object::Id;
use crate::download::USER_AGENT;

pub(super) const FLUSH: &[u8] = b"0000";
/// The capabilities to request if the server offers them. Azure DevOps requires multi_ack_detailed.
const CAPABILITIES: [&str; 5] =
    ["multi_ack_detailed", "side-band-64k", "ofs-delta", "no-progress", "shallow"];

/// The references and capabilities that a server advertises.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Listing {
    /// By full name. What an annotated tag points to is listed as `NAME^{}`.
    pub references: BTreeMap<String, Id>,
    capabilities: Vec<String>,
}

/// The program that a conversation is with.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Service {
    UploadPack,
    ReceivePack,
}

impl Service {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::UploadPack => "git-upload-pack",
            Self::ReceivePack => "git-receive-pack",
        }
    }

    /// Those of a request and of its answer.
    pub(super) fn media_types(self) -> (&'static str, &'static str) {
        match self {
            Self::UploadPack => {
                ("application/x-git-upload-pack-request", "application/x-git-upload-pack-result")
            }
            Self::ReceivePack => {
                ("application/x-git-receive-pack-request", "application/x-git-receive-pack-result")
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Depth {
    Tip,
    History,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    #[error("the answer is not Git's; is this the address of a repository?")]
    Foreign,
    #[error("the repository uses SHA-256, which pawl does not support")]
    Sha256,
    #[error("the server says: {0}")]
    Said(String),
    #[error("the answer is incomplete: {0}")]
    Read(#[from] io::Error),
}

impl Listing {
    pub(super) fn parse(mut bytes: &[u8]) -> Result<Self, Error> {
        let (mut listing, mut line) = (Self::default(), Vec::new());
        while next_packet(&mut bytes, &mut line)? {
            if line.starts_with(b"# service=") {
                bytes = bytes.strip_prefix(FLUSH).unwrap_or(bytes);
                continue;
            }
            let text = String::from_utf8_lossy(&line);
            let text = text.trim_end_matches('\n');
            let (reference, capabilities) = text.split_once('\0').unwrap_or((text, ""));
            listing.capabilities.extend(capabilities.split_whitespace().map(str::to_owned));
            match reference.split_once(' ').ok_or(Error::Foreign)? {
                _ if !capabilities.is_empty() && listing.can("object-format=sha256") => {
                    return Err(Error::Sha256);
                }
                ("version", "1") | ("shallow", _) | (_, "capabilities^{}") => {}
                (id, name) => {
                    let id = Id::from_hex(id.as_bytes()).map_err(|_| Error::Foreign)?;
                    listing.references.insert(name.to_owned(), id);
                }
            }
        }
        Ok(listing)
    }

    pub(crate) fn can(&self, capability: &str) -> bool {
        self.capabilities.iter().any(|offered| offered == capability)
    }

    /// Builds a request for `wants`. It has no `have` lines, since we keep no objects between fetches.
    pub(super) fn request(&self, wants: &[Id], depth: Depth) -> Vec<u8> {
        let packet = |text: &str| format!("{:04x}{text}\n", text.len() + 5);
        let mut wishes: String = CAPABILITIES
            .iter()
            .filter(|wish| self.can(wish))
            .map(|wish| format!(" {wish}"))
            .collect();
        if self.capabilities.iter().any(|offered| offered.starts_with("agent=")) {
            wishes += &format!(" agent={USER_AGENT}");
        }
        let want = |id| packet(&format!("want {id}{}", std::mem::take(&mut wishes)));
        let mut text: String = wants.iter().map(want).collect();
        if depth == Depth::Tip && self.can("shallow") {
            text += &packet("deepen 1");
        }
        [text.as_bytes(), FLUSH, packet("done").as_bytes()].concat()
    }

    /// Copies the pack out of the answer to a request.
    pub(crate) fn unwrap_pack(
        &self,
        mut answer: impl Read,
        mut pack: impl Write,
    ) -> Result<(), Error> {
        let mut packet = Vec::new();
        while !(next_packet(&mut answer, &mut packet)? && packet.starts_with(b"NAK")) {}
        if !self.can("side-band-64k") {
            io::copy(&mut answer, &mut pack)?;
            return Ok(());
        }
        while next_packet(&mut answer, &mut packet)? {
            match packet.split_first() {
                Some((1, data)) => pack.write_all(data)?,
                Some((3, complaint)) => return Err(Error::Said(printable(complaint))),
                _ => {}
            }
        }
        Ok(())
    }
}

/// Whether a partly received listing is complete or malformed. `checked` is the offset parsed so far, at first 0.
pub(super) fn is_over(bytes: &[u8], checked: &mut usize) -> bool {
    while let Some(header) = bytes.get(*checked..).and_then(<[u8]>::first_chunk) {
        match length(header) {
            Some(length @ 4..) => *checked += length,
            _ => return true,
        }
    }
    false
}

fn length(header: &[u8; 4]) -> Option<usize> {
    usize::from_str_radix(str::from_utf8(header).ok()?, 16).ok()
}

/// Reads one pkt-line. Returns false for a flush packet, which ends a section.
pub(super) fn next_packet(stream: &mut impl Read, packet: &mut Vec<u8>) -> Result<bool, Error> {
    let mut header = [0; 4];
    stream.read_exact(&mut header)?;
    match length(&header) {
        Some(0) => return Ok(false),
        Some(length @ 4..) => packet.resize(length - 4, 0),
        _ => return Err(Error::Foreign),
    }
    stream.read_exact(packet)?;
    packet
        .strip_prefix(b"ERR ")
        .map_or(Ok(true), |complaint| Err(Error::Said(printable(complaint))))
}

/// A server's message as one short line.
pub(super) fn printable(said: &[u8]) -> String {
    let text = String::from_utf8_lossy(said).replace(char::is_control, " ");
    truncate(text.trim(), 500).to_owned()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn packets(lines: &[&str]) -> String {
        lines.iter().map(|line| format!("{:04x}{line}", line.len() + 4)).collect()
    }

    proptest! {
        #[test]
        fn a_listing_is_read_whole_or_not_at_all(
            references in prop::collection::btree_map("refs/[a-zé/]{1,9}", any::<[u8; 20]>().prop_map(Id::from), 0..5),
            cut: prop::sample::Index,
        ) {
            let mut extra = "\0shallow";
            let line = |(name, id)| packets(&[&format!("{id} {name}{}\n", std::mem::take(&mut extra))]);
            let text = references.iter().map(line).collect::<String>() + "0000";
            let (part, mut checked) = (&text.as_bytes()[..cut.index(text.len())], 0);
            prop_assert!(Listing::parse(part).is_err() && !is_over(part, &mut checked));
            prop_assert!(is_over(text.as_bytes(), &mut checked));
            let listing = Listing::parse(text.as_bytes()).unwrap();
            prop_assert_eq!(listing.can("shallow"), !references.is_empty());
            prop_assert_eq!(listing.references, references);
        }
    }

    #[test]
    fn a_server_is_asked_only_for_what_it_can_do_and_its_complaints_are_passed_on() {
        let plain = Listing::default();
        let id = Id::from([0xab; 20]);
        assert_eq!(
            plain.request(&[id], Depth::Tip),
            format!("0032want {id}\n00000009done\n").as_bytes()
        );
        let mut pack = Vec::new();
        plain.unwrap_pack(&b"0008NAK\nPACK"[..], &mut pack).unwrap();
        assert_eq!(pack, b"PACK");

        let banded = Listing { capabilities: vec!["side-band-64k".to_owned()], ..plain };
        for answer in [packets(&["NAK\n", "\x03out of\nmemory\n"]), packets(&["ERR out of memory"])]
        {
            let error = banded.unwrap_pack(answer.as_bytes(), Vec::new()).unwrap_err();
            assert_eq!(error.to_string(), "the server says: out of memory");
        }
        assert!(matches!(Listing::parse(b"<html>"), Err(Error::Foreign)));
    }
}
