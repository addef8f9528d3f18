//! pawl against a real API server, with the real `helm` and `flux`. Run them with `make test`.
//!
//! Each test has a namespace, a chart repository and a controller of its own.

#![cfg(test)]

mod support;

mod agent;
mod api_server;
mod bad_input;
mod buckets;
mod built_charts;
mod cli;
mod client_side;
mod crd_rules;
mod deleting;
mod dependencies;
mod drift;
mod failover;
mod faults;
mod flux_cli;
mod git;
mod git_over_ssh;
mod good_client;
mod helm_cli;
mod holds;
mod hooks;
mod images;
mod indexes;
mod installing;
mod isolation;
mod leaks;
mod lifecycle;
mod managed;
mod manifests;
mod notifying;
mod observing;
mod oci;
mod options;
mod placement;
mod planning;
mod pods;
mod post_rendering;
mod preflight;
mod preview;
mod recovery;
mod remediate_on_failure;
mod retry_on_failure;
mod revision_index;
mod rollout;
mod safeguards;
mod sources;
mod storage;
mod switching_strategy;
mod sync;
mod takeover;
mod tenants;
mod tracing;
mod trust;
mod values;
