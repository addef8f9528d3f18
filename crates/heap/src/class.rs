//! The sizes that blocks come in: steps of 16 bytes up to 128, then four steps to each doubling.

/// The least, of every block's address and size.
pub(crate) const ALIGNMENT: usize = 16;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Class {
    pub(crate) index: usize,
    pub(crate) bytes: usize,
}

impl Class {
    /// The smallest that holds `size` bytes, which is from 1 to `isize::MAX`.
    #[inline]
    pub(crate) const fn of(size: usize) -> Self {
        let last = size - 1;
        let doublings = ((last / (4 * ALIGNMENT)) | 1).ilog2() as usize;
        let shift = ALIGNMENT.ilog2() as usize + doublings;
        let steps = last >> shift;
        Self { index: 4 * doublings + steps, bytes: (steps + 1) << shift }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_size_has_the_next_class_that_holds_it_and_wastes_little() {
        let mut previous = Class::of(1);
        assert_eq!(previous, Class { index: 0, bytes: ALIGNMENT });
        for size in 2..=crate::WIDE_BYTES {
            let class = Class::of(size);
            if size <= previous.bytes {
                assert_eq!(class, previous);
            } else {
                assert_eq!(class.index, previous.index + 1);
                assert!(class.bytes.is_multiple_of(ALIGNMENT));
                assert!((size..size + ALIGNMENT.max(size / 4 + 1)).contains(&class.bytes));
            }
            previous = class;
        }
    }
}
