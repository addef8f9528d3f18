//! An LRU cache of parsed values, keyed by digest and bounded by their total size.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::OnceCell;

pub struct Cache<V> {
    limit: usize,
    size_of: fn(&V) -> usize,
    table: Mutex<Table<V>>,
}

struct Table<V> {
    clock: u64,
    entries: HashMap<String, Entry<V>>,
}

struct Entry<V> {
    value: Arc<OnceCell<Arc<V>>>,
    size: usize,
    last_used: u64,
}

impl<V> Cache<V> {
    pub fn new(limit: usize, size_of: fn(&V) -> usize) -> Self {
        Self { limit, size_of, table: Mutex::new(Table { clock: 0, entries: HashMap::new() }) }
    }

    /// Returns the value if it is cached. Never loads it.
    pub fn get(&self, key: &str) -> Option<Arc<V>> {
        let is_known = self.table.lock().entries.contains_key(key);
        is_known.then(|| self.touch(key).get().cloned())?
    }

    /// Callers that ask for the same key at once share one `load`. A failure is not kept, and nor
    /// is a value that is larger than the whole cache.
    pub async fn get_or_load<E>(
        &self,
        key: &str,
        load: impl Future<Output = Result<V, E>>,
    ) -> Result<Arc<V>, E> {
        let cell = self.touch(key);
        if let Some(value) = cell.get() {
            return Ok(value.clone());
        }
        let loaded = cell.get_or_try_init(|| async { load.await.map(Arc::new) }).await.cloned();
        let mut table = self.table.lock();
        match (loaded.as_ref().map(|value| (self.size_of)(value)), table.entries.get_mut(key)) {
            (Ok(size), Some(entry)) if size <= self.limit => entry.size = size,
            _ => drop(table.entries.remove(key)),
        }
        table.shrink(self.limit, key);
        loaded
    }

    fn touch(&self, key: &str) -> Arc<OnceCell<Arc<V>>> {
        let mut table = self.table.lock();
        table.clock += 1;
        let now = table.clock;
        let fresh = || Entry { value: Arc::default(), size: 0, last_used: now };
        let entry = table.entries.entry(key.to_owned()).or_insert_with(fresh);
        entry.last_used = now;
        entry.value.clone()
    }
}

impl<V> Table<V> {
    fn shrink(&mut self, limit: usize, newest: &str) {
        while self.entries.values().map(|entry| entry.size).sum::<usize>() > limit {
            let others =
                self.entries.iter().filter(|(key, entry)| *key != newest && entry.size > 0);
            let Some((oldest, _)) = others.min_by_key(|(_, entry)| entry.last_used) else { return };
            self.entries.remove(&oldest.clone());
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    #[tokio::test]
    async fn loads_once_for_concurrent_callers_and_evicts_the_least_recently_used() {
        let (cache, loads) = (Cache::new(10, Vec::<u8>::len), AtomicUsize::new(0));
        let get = async |key| {
            let load = async {
                loads.fetch_add(1, Ordering::Relaxed);
                tokio::task::yield_now().await;
                Ok::<_, ()>(vec![0; 4])
            };
            cache.get_or_load(key, load).await.unwrap();
            loads.load(Ordering::Relaxed)
        };
        assert_eq!(tokio::join!(get("a"), get("a")), (1, 1));
        assert_eq!([get("b").await, get("a").await, get("c").await], [2, 2, 3]);
        assert_eq!([get("a").await, get("b").await], [3, 4]);
    }
}
