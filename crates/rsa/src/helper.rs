//! A second thread that starts on another core.
//!
//! Linux may queue a new thread behind its parent, and move it only after milliseconds. By then
//! most of a key is made.

use std::io;
use std::thread::{self, Scope, ScopedJoinHandle};

pub(crate) fn spawn<'scope, T: Send + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    work: impl FnOnce() -> T + Send + 'scope,
) -> io::Result<ScopedJoinHandle<'scope, T>> {
    #[cfg(target_os = "linux")]
    let work = {
        let parents_core = rustix::thread::sched_getcpu();
        move || {
            // It fails where there is no other core, and the work is then done on this one.
            _ = leave(parents_core);
            work()
        }
    };
    let helper = thread::Builder::new().name("rsa-key".to_owned()).spawn_scoped(scope, work)?;
    thread::yield_now();
    Ok(helper)
}

/// Moves this thread off `core`, and leaves the kernel free to move it again.
#[cfg(target_os = "linux")]
fn leave(core: usize) -> io::Result<()> {
    use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

    let allowed = sched_getaffinity(None)?;
    let mut others = allowed;
    if core < CpuSet::MAX_CPU {
        others.unset(core);
    }
    sched_setaffinity(None, &others)?;
    Ok(sched_setaffinity(None, &allowed)?)
}

#[cfg(test)]
#[cfg(target_os = "linux")]
mod tests {
    use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

    use super::*;

    fn helpers_cores() -> CpuSet {
        thread::scope(|scope| spawn(scope, || sched_getaffinity(None)).unwrap().join())
            .unwrap()
            .unwrap()
    }

    #[test]
    fn a_helper_may_use_the_cores_of_its_parent_even_if_that_is_one() {
        assert_eq!(helpers_cores(), sched_getaffinity(None).unwrap());
        let mut one = CpuSet::new();
        one.set(sched_getcpu());
        sched_setaffinity(None, &one).unwrap();
        assert_eq!(helpers_cores(), one);
    }
}
