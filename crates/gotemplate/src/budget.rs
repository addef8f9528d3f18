//! What one render may use, and the account of what it has used.

use std::cell::Cell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::{Quota, Result, meter};

/// Bounds on all the work of one [`Executor`](crate::Executor).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Limits {
    /// Actions, loop rounds and function calls. A function also pays for the data it handles.
    pub steps: u64,
    /// Bytes held at one time in values and output.
    pub memory: usize,
    /// `template`, `include` and `tpl` calls inside one another.
    pub call_depth: usize,
    /// A backstop for work that steps measure badly.
    pub time: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            steps: 50_000_000,
            memory: 256 << 20,
            call_depth: 2_000,
            time: Duration::from_secs(60),
        }
    }
}

/// The limit that a template went past, with its value.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Limit {
    /// See [`Limits::steps`].
    #[error("exceeded the step limit of {0}")]
    Steps(u64),
    /// See [`Limits::memory`].
    #[error("exceeded the memory limit of {} MiB", .0 >> 20)]
    Memory(usize),
    /// See [`Limits::call_depth`].
    #[error("exceeded the recursion limit of {0} nested template calls")]
    CallDepth(usize),
    /// See [`Limits::time`].
    #[error("exceeded the time limit of {0:?}")]
    Time(Duration),
    /// Blocks and parentheses inside one another.
    #[error("exceeded the nesting limit of {0} blocks and parentheses")]
    Nesting(usize),
    /// Lists and maps inside one another.
    #[error("exceeded the value depth limit of {0}; a map may contain itself")]
    ValueDepth(usize),
    /// Variables in scope at one time.
    #[error("exceeded the limit of {0} variables in scope")]
    Variables(usize),
    /// Bytes in one template.
    #[error("exceeded the template size limit of {} MiB", .0 >> 20)]
    SourceSize(usize),
    /// The length of a regular expression, or the memory that searching with it would take.
    #[error("exceeded the size limit of a regular expression")]
    PatternSize,
    /// See [`Quota`].
    #[error("was refused memory or time by its host")]
    Quota,
}

/// Bounds the recursion of everything that walks a value.
const MAX_VALUE_DEPTH: usize = 256;
/// Copying or scanning this many bytes takes about as long as one action.
const BYTES_PER_STEP: u64 = 64;
const STEPS_BETWEEN_CLOCK_READS: u64 = 1 << 14;
const BYTES_BETWEEN_QUOTA_CHECKS: usize = 256 << 10;

/// The account of one executor. A function that loops or allocates as its arguments dictate must
/// charge it as it goes. The values that a function returns are counted for it.
pub struct Budget {
    limits: Limits,
    quota: Option<Arc<dyn Quota>>,
    /// The memory that may be used without asking again.
    granted: Cell<usize>,
    started: Instant,
    steps: Cell<u64>,
    next_check: Cell<u64>,
    /// The meter's reading at which this render would hold nothing.
    baseline: Cell<i64>,
    /// The meter's total up to which allocations have been charged as steps.
    settled: Cell<u64>,
}

impl std::fmt::Debug for Budget {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Budget").field("steps", &self.steps.get()).finish_non_exhaustive()
    }
}

impl Budget {
    /// Opens an account. Values that exist already do not count against it.
    pub fn new(limits: Limits) -> Self {
        Self {
            limits,
            quota: None,
            granted: Cell::new(0),
            started: Instant::now(),
            steps: Cell::new(0),
            next_check: Cell::new(0),
            baseline: Cell::new(meter::live()),
            settled: Cell::new(meter::allocated()),
        }
    }

    /// Makes it ask `quota` too, if there is one.
    #[must_use]
    pub fn within(self, quota: Option<Arc<dyn Quota>>) -> Self {
        Self { quota, ..self }
    }

    pub(crate) fn limits(&self) -> &Limits {
        &self.limits
    }

    /// Charges `count` steps.
    #[inline]
    pub fn step(&self, count: u64) -> Result<()> {
        let steps = self.steps.get().saturating_add(count);
        self.steps.set(steps);
        if steps > self.next_check.get() { self.check() } else { Ok(()) }
    }

    #[cold]
    fn check(&self) -> Result<()> {
        let steps = self.steps.get();
        if steps > self.limits.steps {
            return Err(Limit::Steps(self.limits.steps).into());
        }
        self.check_time()?;
        self.next_check.set(steps.saturating_add(STEPS_BETWEEN_CLOCK_READS).min(self.limits.steps));
        Ok(())
    }

    pub(crate) fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    pub(crate) fn check_time(&self) -> Result<()> {
        if self.elapsed() > self.limits.time {
            return Err(Limit::Time(self.limits.time).into());
        }
        self.ask(|quota| quota.has_time())
    }

    /// Fails if there is a quota, and it says no.
    pub fn ask(&self, question: impl FnOnce(&dyn Quota) -> bool) -> Result<()> {
        if self.quota.as_deref().is_none_or(question) { Ok(()) } else { Err(Limit::Quota.into()) }
    }

    /// Charges for one pass over `bytes` bytes.
    #[inline]
    pub fn scan(&self, bytes: usize) -> Result<()> {
        self.step(bytes as u64 / BYTES_PER_STEP)
    }

    /// Fails unless `bytes` more would fit in memory. Call it before allocating them.
    #[inline]
    pub fn reserve(&self, bytes: usize) -> Result<()> {
        let used = usize::try_from(meter::live().wrapping_sub(self.baseline.get())).unwrap_or(0);
        let needed = used.saturating_add(bytes);
        if needed > self.granted.get() { self.grant(needed) } else { Ok(()) }
    }

    #[cold]
    fn grant(&self, needed: usize) -> Result<()> {
        if needed > self.limits.memory {
            return Err(Limit::Memory(self.limits.memory).into());
        }
        let granted = needed.saturating_add(BYTES_BETWEEN_QUOTA_CHECKS).min(self.limits.memory);
        // Buffers double as they grow, and the allocator has its overhead.
        self.ask(|quota| quota.has_room(granted.saturating_mul(2)))?;
        self.granted.set(granted);
        Ok(())
    }

    /// Charges for one node of a walk over a value, `depth` levels down, when the walk holds
    /// `buffered` bytes of its own. A value can contain itself, or be exponentially larger than
    /// the memory that it takes, so every walk needs this.
    #[inline]
    pub fn visit(&self, depth: usize, buffered: usize) -> Result<()> {
        if depth > MAX_VALUE_DEPTH {
            return Err(Limit::ValueDepth(MAX_VALUE_DEPTH).into());
        }
        self.step(1)?;
        self.reserve(buffered)
    }

    /// Charges a step, and the allocations made since the last time.
    #[inline]
    pub(crate) fn settle(&self) -> Result<()> {
        let allocated = meter::allocated();
        self.step(1 + allocated.wrapping_sub(self.settled.replace(allocated)) / BYTES_PER_STEP)?;
        self.reserve(0)
    }

    /// Counts bytes that were handed to the host as held for the rest of the render.
    pub(crate) fn retain(&self, bytes: usize) {
        self.baseline.set(self.baseline.get().wrapping_sub(bytes as i64));
    }
}
