//! pawl, a GitOps release reconciler.

mod cli;
mod kinds;
mod manager;

use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    cli::main()
}
