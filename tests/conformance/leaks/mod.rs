//! Secrets reach no status, event, log or diff.
