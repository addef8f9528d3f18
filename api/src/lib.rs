//! The custom resources that pawl reconciles.
