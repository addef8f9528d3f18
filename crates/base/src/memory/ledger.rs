//! Tracks each namespace's share of the memory budget, and decides whether a reservation may grow. No I/O.

use std::collections::HashMap;

pub(super) struct Ledger {
    total: usize,
    used: usize,
    by_namespace: HashMap<String, usize>,
}

impl Ledger {
    pub(super) fn new(total: usize) -> Self {
        Self { total, used: 0, by_namespace: HashMap::new() }
    }

    /// The largest single reservation. Together with full caches, it fills the three quarters open to large work.
    pub(super) fn largest(&self) -> usize {
        self.total / 2
    }

    /// The size of each of the three caches of parsed artifacts.
    pub(super) fn cache_size(&self) -> usize {
        self.total / 12
    }

    pub(super) fn is_small(&self, bytes: usize) -> bool {
        bytes <= self.total / 16
    }

    pub(super) fn used(&self) -> usize {
        self.used
    }

    /// Lets a reservation of `held` bytes grow to `wanted`, if there is room.
    ///
    /// Only small work may use the last quarter of the budget, and no namespace may hold more than seven eighths.
    pub(super) fn grow(&mut self, namespace: &str, held: usize, wanted: usize) -> bool {
        let more = wanted.saturating_sub(held);
        let ceiling = if self.is_small(wanted) { self.total } else { self.total / 4 * 3 };
        let own = self.by_namespace.get(namespace).copied().unwrap_or(0);
        let fits = wanted <= self.largest()
            && self.used + more <= ceiling
            && own + more <= self.total / 8 * 7;
        if fits && more > 0 {
            self.used += more;
            self.by_namespace.insert(namespace.to_owned(), own + more);
        }
        fits
    }

    pub(super) fn release(&mut self, namespace: &str, bytes: usize) {
        let Some(own) = self.by_namespace.get_mut(namespace) else { return };
        (*own, self.used) = (*own - bytes, self.used - bytes);
        if *own == 0 {
            self.by_namespace.remove(namespace);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const TOTAL: usize = 960;

    proptest! {
        #[test]
        fn nobody_gets_more_than_there_is_and_one_namespace_cannot_take_all(
            steps in prop::collection::vec((0..30usize, prop_oneof![0..60usize, 0..600usize]), 0..200),
            namespaces in 1..3usize,
        ) {
            let (mut ledger, mut held) = (Ledger::new(TOTAL), [0; 30]);
            let namespace = |index: usize| (index % namespaces).to_string();
            for (index, wanted) in steps {
                if wanted < held[index] {
                    ledger.release(&namespace(index), held[index] - wanted);
                    held[index] = wanted;
                } else if ledger.grow(&namespace(index), held[index], wanted) {
                    prop_assert!(ledger.is_small(wanted) || ledger.used() <= TOTAL * 3 / 4);
                    held[index] = wanted;
                }
                prop_assert_eq!(ledger.used(), held.iter().sum::<usize>());
                prop_assert!(ledger.used() <= TOTAL && held[index] <= ledger.largest());
            }
            prop_assert!(namespaces > 1 || ledger.grow("other", 0, TOTAL / 16));
        }
    }

    #[test]
    fn the_largest_work_fits_beside_full_caches_and_leaves_room_for_small_work() {
        let mut ledger = Ledger::new(TOTAL);
        assert!(ledger.grow("a", 0, 3 * ledger.cache_size()));
        assert!(ledger.grow("a", 0, ledger.largest()));
        assert!(!ledger.grow("b", 0, TOTAL / 16 + 1));
        assert!(ledger.grow("a", 0, TOTAL / 16) && ledger.grow("b", 0, TOTAL / 16));
    }
}
