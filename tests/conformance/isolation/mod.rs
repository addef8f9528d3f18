//! One bad object fails alone, quickly and by name.

mod expressions;
mod push_hook;
mod remote;
mod unreadable;
