//! Cuts an index into small YAML documents, so that a large one is never in memory as a whole.
//!
//! Each cut is before an item of the least indented list, which is a chart's list of versions.
//! The next piece is prefixed with that chart's name, so that it parses on its own.

use std::io::{self, BufRead, Read};

/// If a piece would reach this size, cutting fails and the caller parses the index as a whole.
const LARGEST_PIECE: usize = 4 << 20;

pub(super) struct Pieces<R> {
    lines: R,
    size: usize,
    /// The first line of the next piece.
    carried: Vec<u8>,
    /// The smallest indentation seen so far of an indented line (a chart's name) and of a list item (a version).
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

    /// Returns the next piece. `chart` names the chart in which the previous piece ended.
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
