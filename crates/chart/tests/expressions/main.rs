//! Compares template expressions with the real `helm`, which must be on `PATH`.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod generate;
mod generated;
mod oracle;
mod unpredictable;
mod written;
