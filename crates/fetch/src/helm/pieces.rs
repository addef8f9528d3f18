//! Cuts an index into small YAML documents, so that a large one is never in memory as a whole.
//!
//! Each cut is before an item of the least indented list, which is a chart's list of versions.
//! The piece after it is given that chart's name again.

use std::io::{self, BufRead, Read};

/// A text that cannot be cut into pieces of this size is not cut at all.
const LARGEST_PIECE: usize = 4 << 20;

pub(super) struct Pieces<R> {
    lines: R,
    size: usize,
    /// The first line of the next piece.
    carried: Vec<u8>,
    /// The least indentation so far: of an indented line, and of a list's item.
    name_indent: usize,
    item_indent: usize,
}

impl<R: BufRead> Pieces<R> {
    /// Each piece but the last has at least `size` bytes.
    pub(super) fn new(lines: R, size: usize) -> Self {
        Self { lines, size, carried: Vec::new(), name_indent: usize::MAX, item_indent: usize::MAX }
    }

    pub(super) fn has_more(&self) -> bool {
        !self.carried.is_empty()
    }

    /// `chart` is the one that the piece before ended in.
    pub(super) fn next(&mut self, chart: Option<&str>) -> io::Result<Vec<u8>> {
        let mut piece = Vec::new();
        if let Some(chart) = chart {
            let indent = " ".repeat(self.name_indent.min(self.item_indent));
            piece = format!("entries:\n{indent}{}:\n", serde_json::Value::from(chart)).into_bytes();
        }
        piece.append(&mut self.carried);
        loop {
            let start = piece.len();
            if (&mut self.lines).take(LARGEST_PIECE as u64).read_until(b'\n', &mut piece)? == 0 {
                return Ok(piece);
            } else if piece.len() >= LARGEST_PIECE {
                return Err(io::ErrorKind::FileTooLarge.into());
            }
            if self.starts_version(&piece[start..]) && start >= self.size {
                self.carried = piece.split_off(start);
                return Ok(piece);
            }
        }
    }

    fn starts_version(&mut self, line: &[u8]) -> bool {
        let indent = line.iter().take_while(|&&byte| byte == b' ').count();
        let is_item = match line[indent..] {
            [] | [b'#' | b'\r' | b'\n', ..] => return false,
            [b'-', b' ' | b'\r' | b'\n', ..] => true,
            _ => false,
        };
        if indent > 0 {
            self.name_indent = self.name_indent.min(indent);
        }
        if is_item {
            self.item_indent = self.item_indent.min(indent);
        }
        is_item && indent == self.item_indent
    }
}
