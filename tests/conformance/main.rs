//! pawl against a real API server, with the real `helm` and `flux`. Run them with `make test`.
//!
//! Each test has a namespace, a chart repository and a controller of its own.

#![cfg(test)]

mod support;

mod bad_input;
mod built_charts;
mod cli;
mod client_side;
mod crd_rules;
mod dependencies;
mod drift;
mod flux_cli;
mod git;
mod helm_cli;
mod hooks;
mod lifecycle;
mod options;
mod placement;
mod pods;
mod post_rendering;
mod preflight;
mod preview;
mod recovery;
mod remediate_on_failure;
mod retry_on_failure;
mod safeguards;
mod sources;
mod switching_strategy;
mod sync;
mod takeover;
mod values;
