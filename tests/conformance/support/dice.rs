//! Seeded choices. `PAWL_TEST_SEED` picks other ones.

use super::sha256;

pub(crate) struct Dice(String);

impl Dice {
    pub(crate) fn new(round: usize) -> Self {
        Self(format!("{} {round}", std::env::var("PAWL_TEST_SEED").unwrap_or_default()))
    }

    pub(crate) fn below(&mut self, limit: usize) -> usize {
        self.0 = sha256(self.0.as_bytes());
        usize::from_str_radix(&self.0[self.0.len() - 6..], 16).unwrap() % limit
    }
}
