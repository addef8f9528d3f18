//! One bad object fails alone, quickly and by name.

mod expressions;
mod links;
mod memory;
mod push_hook;
mod remote;
mod unreadable;
