//! The reader and the writer, on fixed cases and against the real `helm`.
#![cfg(test)]

mod against_helm;
mod footprint;
mod limits;
mod reading;
mod streaming;
mod writing;
