//! Git deltas, which encode an object as ranges copied from a base object, and inserted bytes.

use pawl_base::memory::Meter;

use super::pack::{Error, LARGEST_OBJECT};

pub(super) fn apply(base: &[u8], mut delta: &[u8], meter: &Meter) -> Result<Vec<u8>, Error> {
    let sizes = size(&mut delta).zip(size(&mut delta));
    let (_, size) =
        sizes.filter(|(of_base, _)| *of_base == base.len() as u64).ok_or(Error::Damaged)?;
    if size > LARGEST_OBJECT {
        return Err(Error::TooLarge);
    }
    meter.make_room(base.len() + delta.len() + size as usize)?;
    let mut result = Vec::with_capacity(size as usize);
    while !delta.is_empty() {
        let piece = piece(base, &mut delta).filter(|it| (result.len() + it.len()) as u64 <= size);
        result.extend_from_slice(piece.ok_or(Error::Damaged)?);
    }
    (result.len() as u64 == size).then_some(result).ok_or(Error::Damaged)
}

/// Reads a varint: seven bits per byte, least significant first.
fn size(delta: &mut &[u8]) -> Option<u64> {
    let mut size = 0;
    for shift in (0..63).step_by(7) {
        let byte = *delta.split_off_first()?;
        size |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(size);
        }
    }
    None
}

fn piece<'a, 'd: 'a>(base: &'a [u8], delta: &mut &'d [u8]) -> Option<&'a [u8]> {
    let command = *delta.split_off_first()?;
    if command < 0x80 {
        return delta.split_off(..usize::from(command)).filter(|new| !new.is_empty());
    }
    // A copy command. Its low seven bits say which bytes of the offset and the length follow.
    let mut bytes = [0; 8];
    for (bit, byte) in bytes.iter_mut().enumerate().take(7) {
        if command >> bit & 1 == 1 {
            *byte = *delta.split_off_first()?;
        }
    }
    let both = u64::from_le_bytes(bytes);
    let (offset, length) = (both as u32 as usize, (both >> 32) as usize);
    base.get(offset..)?.get(..if length == 0 { 0x10000 } else { length })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_delta_gives_its_pieces_if_they_are_in_the_base_and_of_the_stated_size(
            base in prop::collection::vec(any::<u8>(), 20), offset in 0..20u8, length in 1..20u8, surplus in 0..2u8,
        ) {
            let delta = [20, length + 2 + surplus, 0x91, offset, length, 2, b'h', b'i'];
            let copied = base.get(usize::from(offset)..usize::from(offset + length));
            let expected = copied.filter(|_| surplus == 0).map(|copied| [copied, b"hi"].concat());
            prop_assert_eq!(apply(&base, &delta, &Meter::unlimited()).ok(), expected);
        }
    }

    #[test]
    fn a_huge_result_is_refused_before_it_is_made() {
        assert!(matches!(
            apply(b"", &[0, 0xff, 0xff, 0xff, 0xff, 0x7f], &Meter::unlimited()),
            Err(Error::TooLarge)
        ));
    }
}
