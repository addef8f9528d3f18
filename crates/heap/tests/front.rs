//! A process has one region and one owner, so this is one test.

#![cfg(test)]
#![expect(unsafe_code, reason = "it calls an allocator")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::collections::HashMap;
use std::sync::{LazyLock, Mutex};
use std::thread;

use pawl_heap::{Front, widen};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed, TestRunner};

static FRONT: Front<Checked> = Front(Checked);
static BEHIND: LazyLock<Mutex<HashMap<usize, Layout>>> = LazyLock::new(Mutex::default);

/// Takes back only what it gave, and in the same layout.
struct Checked;

unsafe impl GlobalAlloc for Checked {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let block = unsafe { System.alloc(layout) };
        BEHIND.lock().unwrap().insert(block.addr(), layout);
        block
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        assert_eq!(BEHIND.lock().unwrap().remove(&block.addr()), Some(layout));
        unsafe { System.dealloc(block, layout) }
    }
}

/// Is filled with its mark, which any overlap would spoil.
struct Block {
    start: *mut u8,
    layout: Layout,
    mark: u8,
}

unsafe impl Send for Block {}

impl Block {
    fn new(size: usize, align: usize, mark: u8) -> Self {
        let layout = Layout::from_size_align(size, align).unwrap();
        let start =
            unsafe { if mark == 0 { FRONT.alloc_zeroed(layout) } else { FRONT.alloc(layout) } };
        if mark != 0 {
            unsafe { start.write_bytes(mark, size) };
        }
        Self { start, layout, mark }
    }

    fn resize(&mut self, size: usize) {
        let kept = size.min(self.layout.size());
        self.start = unsafe { FRONT.realloc(self.start, self.layout, size) };
        self.layout = Layout::from_size_align(size, self.layout.align()).unwrap();
        unsafe { self.start.add(kept).write_bytes(self.mark, size - kept) };
    }

    fn is_in_region(&self) -> bool {
        !BEHIND.lock().unwrap().contains_key(&self.start.addr())
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        assert!(self.start.addr().is_multiple_of(self.layout.align()));
        let bytes = unsafe { std::slice::from_raw_parts(self.start, self.layout.size()) };
        assert!(bytes == vec![self.mark; bytes.len()], "{:?} was overwritten", self.layout);
        unsafe { FRONT.dealloc(self.start, self.layout) }
    }
}

#[derive(Debug, Clone)]
enum Step {
    New { size: usize, align: usize, mark: u8 },
    Resize(Index, usize),
    ResizeLatest(usize),
    Free(Index),
}

fn step() -> impl Strategy<Value = Step> {
    let size = || prop_oneof![8 => 1..300usize, 2 => 1..5000usize, 1 => 1..200_000usize];
    let new = (size(), 0..7usize, prop_oneof![Just(0), any::<u8>()]);
    prop_oneof![
        3 => new.prop_map(|(size, shift, mark)| Step::New { size, align: 1usize << shift, mark }),
        1 => (any::<Index>(), size()).prop_map(|(which, size)| Step::Resize(which, size)),
        1 => size().prop_map(Step::ResizeLatest),
        2 => any::<Index>().prop_map(Step::Free),
    ]
}

fn take(steps: &[Step], blocks: &mut Vec<Block>) {
    for step in steps {
        match (step, blocks.len()) {
            (&Step::New { size, align, mark }, _) => blocks.push(Block::new(size, align, mark)),
            (_, 0) => {}
            (&Step::Resize(which, size), len) => blocks[which.index(len)].resize(size),
            (&Step::ResizeLatest(size), len) => blocks[len - 1].resize(size),
            (Step::Free(which), len) => drop(blocks.remove(which.index(len))),
        }
    }
}

/// The owner makes blocks, then goes on with half of them while another thread has the rest.
fn mix(seed: u64) {
    let rng_seed = RngSeed::Fixed(seed);
    let config = Config { cases: 100, rng_seed, failure_persistence: None, ..Config::default() };
    let result = TestRunner::new(config).run(&vec(step(), 0..200), |steps| {
        let mut kept = Vec::new();
        take(&steps, &mut kept);
        let mut given = kept.split_off(kept.len() / 2);
        thread::scope(|scope| {
            scope.spawn(|| take(&steps, &mut given));
            take(&steps, &mut kept);
        });
        Ok(())
    });
    result.unwrap();
}

#[test]
fn blocks_keep_their_contents_in_a_narrow_a_wide_and_a_full_region() {
    let early = Block::new(100, 8, 1);
    assert!(early.is_in_region());
    thread::spawn(|| {
        widen();
        assert!(!Block::new(100, 8, 2).is_in_region());
    })
    .join()
    .unwrap();
    assert!(!Block::new(1 << 20, 8, 3).is_in_region());
    mix(1);

    widen();
    let mut growing = Block::new(300_000, 8, 4);
    let start = growing.start;
    growing.resize(1 << 20);
    assert!(growing.is_in_region() && growing.start == start);
    drop(growing);
    let reused = Block::new(1 << 20, 8, 0);
    assert_eq!(reused.start, start);
    assert!(Block::new(100, 4096, 5).is_in_region());
    widen();
    assert!(!Block::new(9 << 20, 8, 5).is_in_region());
    mix(2);

    let filling: Vec<_> = (0..2048).map(|_| Block::new(4096, 8, 6)).collect();
    assert!(!filling[2047].is_in_region());
    mix(3);

    drop((early, reused, filling));
    assert!(BEHIND.lock().unwrap().is_empty());
}
