//! pawl against a real API server, with the real `helm` and `flux`. Run them with `make test`.
//!
//! Each test has a namespace, a chart repository and a controller of its own.

#![cfg(test)]

mod support;

mod bad_input;
mod cli;
mod crd_rules;
mod flux_cli;
mod helm_cli;
mod hooks;
mod lifecycle;
mod pods;
mod remediate_on_failure;
mod retry_on_failure;
mod sources;
mod switching_strategy;
