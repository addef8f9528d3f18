//! pawl, a GitOps release reconciler.

mod agent;
mod cli;
mod cluster;
mod etcd;
mod managed;
mod manager;
mod prune;
mod release;
mod rollout;
mod runtime;
mod source;
mod sync;

use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    cli::main()
}
