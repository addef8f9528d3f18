//! An allocator for the first milliseconds of a process.
//!
//! A small render is over so soon that starting a general allocator, and paging in its many
//! part-filled pages, takes a large share of it. [`Front`] packs one thread's blocks into a static
//! region, and leaves all else to the allocator behind it.
//!
//! Only the first thread to allocate, the owner, hands blocks out or takes them back. One that
//! another thread frees is lost, which the region's size bounds.

#![expect(unsafe_code, reason = "an allocator cannot do without")]
#![deny(clippy::undocumented_unsafe_blocks)]

mod class;

use std::alloc::{GlobalAlloc, Layout};
use std::cell::{Cell, UnsafeCell};
use std::mem::MaybeUninit;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, Ordering};

use class::{ALIGNMENT, Class};

/// Enough to reach `main` and look at the arguments.
const NARROW_BYTES: usize = 8 << 10;
const WIDE_BYTES: usize = 8 << 20;
const HUGE_PAGE_BYTES: usize = 2 << 20;
/// With room to start the wide part on a huge page.
const REGION_BYTES: usize = NARROW_BYTES + HUGE_PAGE_BYTES + WIDE_BYTES;
const CLASSES: usize = Class::of(WIDE_BYTES).index + 1;

#[repr(align(16))]
struct Region(UnsafeCell<MaybeUninit<[u8; REGION_BYTES]>>);

const _: () = assert!(align_of::<Region>() == ALIGNMENT);

// SAFETY: Each byte is reached only through the one block that it is part of.
unsafe impl Sync for Region {}

static REGION: Region = Region(UnsafeCell::new(MaybeUninit::uninit()));
static HAS_OWNER: AtomicBool = AtomicBool::new(false);

impl Region {
    #[inline]
    fn at(&self, offset: usize) -> *mut u8 {
        self.0.get().cast::<u8>().wrapping_add(offset)
    }

    #[inline]
    fn offset_of(&self, block: *mut u8) -> Option<usize> {
        Some(block.addr().wrapping_sub(self.at(0).addr())).filter(|&offset| offset < REGION_BYTES)
    }
}

/// A free block, whose first bytes hold the next link.
type Link = Option<NonNull<u8>>;

/// What a thread may hand out, which is nothing for any but the owner.
struct Stock {
    /// The offsets of what has never been part of a block.
    next: Cell<usize>,
    end: Cell<usize>,
    free: [Cell<Link>; CLASSES],
}

thread_local! {
    // It needs neither a start nor an end, so it is there for every call and never allocates.
    static STOCK: Stock = const {
        Stock { next: Cell::new(0), end: Cell::new(0), free: [const { Cell::new(None) }; CLASSES] }
    };
}

impl Stock {
    #[inline]
    fn is_owners(&self) -> bool {
        self.end.get() != 0
    }

    #[inline]
    fn claim(&self) -> bool {
        let is_first =
            || !HAS_OWNER.load(Ordering::Relaxed) && !HAS_OWNER.swap(true, Ordering::Relaxed);
        if !self.is_owners() && is_first() {
            self.end.set(NARROW_BYTES);
        }
        self.is_owners()
    }

    /// Takes bytes that were never used.
    #[inline]
    fn advance(&self, bytes: usize, align: usize) -> Option<*mut u8> {
        let next = self.next.get();
        let start = next + (REGION.at(next).addr().wrapping_neg() & (align - 1));
        let end = start.checked_add(bytes).filter(|&end| end <= self.end.get())?;
        self.next.set(end);
        Some(REGION.at(start))
    }

    #[inline]
    fn take(&self, layout: Layout) -> Option<*mut u8> {
        if !self.claim() {
            return None;
        }
        let class = Class::of(layout.size());
        let free = self.free.get(class.index)?;
        let Some(block) = free.get().filter(|_| layout.align() <= ALIGNMENT) else {
            return self.advance(class.bytes, layout.align());
        };
        // SAFETY: `put` wrote a link there, and no one has had the block since.
        free.set(unsafe { block.cast::<Link>().read() });
        Some(block.as_ptr())
    }

    /// # Safety
    /// The block at `offset` is of this class, and no longer in use.
    #[inline]
    unsafe fn put(&self, offset: usize, class: Class) {
        if let Some(free) = self.free.get(class.index).filter(|_| self.is_owners()) {
            let block = REGION.at(offset);
            // SAFETY: The block is ours again, and the smallest has the size and alignment for a link.
            unsafe { block.cast::<Link>().write(free.replace(NonNull::new(block))) };
        }
    }

    /// Lets the latest block grow where it is. For a thread with no stock, none is the latest.
    fn extend(&self, offset: usize, from: Class, to: Class) -> bool {
        self.next.get() == offset + from.bytes
            && to.bytes.checked_sub(from.bytes).and_then(|more| self.advance(more, 1)).is_some()
    }
}

/// Gives the owner 8 MiB in place of 8 KiB, the first part on a huge page where the system has them.
///
/// This is for a process that ends soon: the memory is never returned, and a free block serves only
/// its own size. On any other thread, or a second time, it does nothing.
pub fn widen() {
    STOCK.with(|stock| {
        if stock.claim() && stock.end.get() == NARROW_BYTES {
            let base = REGION.at(0).addr();
            let start = (base + NARROW_BYTES).next_multiple_of(HUGE_PAGE_BYTES) - base;
            stock.next.set(start);
            stock.end.set(start + WIDE_BYTES);
            #[cfg(target_os = "linux")]
            ask_for_one_huge_page(start);
        }
    });
}

/// It saves a small render most of its page faults. More would stay in memory whole, and each can
/// take milliseconds in a virtual machine that gives free memory back to its host.
#[cfg(target_os = "linux")]
fn ask_for_one_huge_page(start: usize) {
    use rustix::mm::{Advice, madvise};
    let (first, rest) = (REGION.at(start).cast(), REGION.at(start + HUGE_PAGE_BYTES).cast());
    // SAFETY: Such advice changes no contents. A failure only costs time or memory.
    unsafe {
        _ = madvise(first, HUGE_PAGE_BYTES, Advice::LinuxHugepage);
        _ = madvise(rest, WIDE_BYTES - HUGE_PAGE_BYTES, Advice::LinuxNoHugepage);
    }
}

/// Serves what it can from the region, and the rest from `A`.
pub struct Front<A>(pub A);

// SAFETY: A block is either new, aligned and apart from all others, or a free one of the same class.
// Its address tells which allocator made it, and its layout gives its class.
unsafe impl<A: GlobalAlloc> GlobalAlloc for Front<A> {
    // A copy at every call would cost more to page in than it saves.
    #[inline(never)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: The caller's promises are passed on.
        STOCK.with(|stock| stock.take(layout)).unwrap_or_else(|| unsafe { self.0.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        let block = STOCK.with(|stock| stock.take(layout));
        // SAFETY: A block has at least the layout's size. The caller's promises are passed on.
        unsafe {
            let cleared = block.inspect(|block| block.write_bytes(0, layout.size()));
            cleared.unwrap_or_else(|| self.0.alloc_zeroed(layout))
        }
    }

    #[inline(never)]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: The caller gives up a block of this layout, which goes back where it came from.
        unsafe {
            match REGION.offset_of(block) {
                Some(offset) => STOCK.with(|stock| stock.put(offset, Class::of(layout.size()))),
                None => self.0.dealloc(block, layout),
            }
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        let Some(offset) = REGION.offset_of(block) else {
            // SAFETY: The block is `A`'s. The caller's promises are passed on.
            return unsafe { self.0.realloc(block, layout, size) };
        };
        let (from, to) = (Class::of(layout.size()), Class::of(size));
        if from == to || STOCK.with(|stock| stock.extend(offset, from, to)) {
            return REGION.at(offset);
        }
        // SAFETY: The caller promises that the new layout is valid. The two blocks are apart, each
        // holds what is copied, and the old one is freed only if there is a new one.
        unsafe {
            let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, size.min(layout.size()));
                self.dealloc(block, layout);
            }
            moved
        }
    }
}
