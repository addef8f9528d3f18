//! Go's string: immutable bytes that need not be UTF-8.

use std::borrow::{Borrow, Cow};
use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::{Deref, Range};
use std::sync::Arc;

use crate::meter::Held;

const INLINE: usize = 22;

/// An immutable byte string. Cloning and slicing never allocate.
#[derive(Clone)]
pub struct Str(Repr);

#[derive(Clone)]
enum Repr {
    Inline { len: u8, bytes: [u8; INLINE] },
    Shared { start: u32, len: usize, buffer: Arc<Buffer> },
}

struct Buffer {
    bytes: Vec<u8>,
    _held: Held,
}

impl Str {
    /// The empty string.
    pub const EMPTY: Self = Self(Repr::Inline { len: 0, bytes: [0; INLINE] });

    #[inline]
    fn inline(text: &[u8]) -> Option<Self> {
        let mut bytes = [0; INLINE];
        bytes.get_mut(..text.len())?.copy_from_slice(text);
        Some(Self(Repr::Inline { len: text.len() as u8, bytes }))
    }

    /// The bytes.
    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        match &self.0 {
            Repr::Inline { len, bytes } => &bytes[..usize::from(*len)],
            Repr::Shared { start, len, buffer } => &buffer.bytes[*start as usize..][..*len],
        }
    }

    /// The text, with U+FFFD in place of bytes that are not UTF-8.
    pub fn to_str_lossy(&self) -> Cow<'_, str> {
        match str::from_utf8(self) {
            Ok(text) => Cow::Borrowed(text),
            Err(_) => Cow::Owned(crate::unicode::chars(self).collect()),
        }
    }

    /// A part of the string that shares its memory; empty if `range` is out of bounds.
    #[inline]
    pub fn slice(&self, range: Range<usize>) -> Self {
        let part = self.get(range.clone()).unwrap_or_default();
        if let Repr::Shared { start, buffer, .. } = &self.0
            && part.len() > INLINE
            && let Ok(start) = u32::try_from(*start as usize + range.start)
        {
            return Self(Repr::Shared { start, len: part.len(), buffer: Arc::clone(buffer) });
        }
        part.into()
    }
}

impl Default for Str {
    fn default() -> Self {
        Self::EMPTY
    }
}

impl From<Vec<u8>> for Str {
    fn from(bytes: Vec<u8>) -> Self {
        Self::inline(&bytes).unwrap_or_else(|| {
            let _held = Held::new(size_of::<Buffer>() + bytes.capacity());
            Self(Repr::Shared {
                start: 0,
                len: bytes.len(),
                buffer: Arc::new(Buffer { bytes, _held }),
            })
        })
    }
}

impl From<&[u8]> for Str {
    #[inline]
    fn from(bytes: &[u8]) -> Self {
        Self::inline(bytes).unwrap_or_else(|| bytes.to_vec().into())
    }
}

impl From<&str> for Str {
    #[inline]
    fn from(text: &str) -> Self {
        text.as_bytes().into()
    }
}

impl From<String> for Str {
    fn from(text: String) -> Self {
        text.into_bytes().into()
    }
}

impl Deref for Str {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        self.as_bytes()
    }
}

impl AsRef<[u8]> for Str {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl Borrow<[u8]> for Str {
    #[inline]
    fn borrow(&self) -> &[u8] {
        self
    }
}

impl<T: AsRef<[u8]> + ?Sized> PartialEq<T> for Str {
    #[inline]
    fn eq(&self, other: &T) -> bool {
        self.as_bytes() == other.as_ref()
    }
}

impl Eq for Str {}

impl Ord for Str {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        self.as_bytes().cmp(other.as_bytes())
    }
}

impl PartialOrd for Str {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for Str {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.as_bytes().hash(state);
    }
}

impl fmt::Display for Str {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.to_str_lossy())
    }
}

impl fmt::Debug for Str {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_str_lossy().fmt(f)
    }
}
