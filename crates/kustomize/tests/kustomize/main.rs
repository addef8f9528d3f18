//! Builds are compared with those of the real kustomize and flux, which must be on PATH.

#![cfg(test)]

mod alone;
mod bad_input;
mod flux;
mod generated;
mod generators;
mod manifests;
mod metadata;
mod openapi;
mod patches;
mod replacements;
mod transformers;
mod tree;
