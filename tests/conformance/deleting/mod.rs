//! Deletions that are held, handed over or deferred.
