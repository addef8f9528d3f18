//! The command line. Data goes to stdout, progress to stderr.

mod approve;
mod build;
mod catalog;
mod cause;
mod config;
mod connect;
mod crds;
mod diff;
mod etcd;
mod get;
mod handle;
mod host;
mod install;
mod installations;
mod memory;
mod notify;
mod output;
mod plan;
mod reconcile;
mod rollback;
mod status;
mod suspend;
mod table;
mod template;
mod tree;
mod uninstall;

use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, bail};
use clap::{CommandFactory, Parser};
use tokio::runtime::Builder;

use crate::manager;
use connect::Connection;

/// A GitOps release reconciler: Flux's HelmRelease on Helm's own storage
#[derive(Parser)]
#[command(name = "pawl", version, max_term_width = 110)]
#[command(
    after_help = "The exit code is 0 for success, 1 for a failure and 2 for bad arguments; but see `diff` and `plan`."
)]
struct Cli {
    #[command(flatten, next_help_heading = "Cluster")]
    connection: Connection,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Run the controllers, in a pod or from a kubeconfig
    #[command(args_override_self = true)]
    #[command(after_help = "Example:\n  pawl controller --log-encoding console")]
    Controller(Box<manager::Settings>),
    /// Put pawl into a cluster, or upgrade it there [default namespace: flux-system]
    #[command(
        after_help = "Example:\n  pawl install --image registry.example/pawl:0.1.0 --replicas 2 -- --concurrent=8"
    )]
    Install(install::Args),
    /// Take pawl out of a cluster, and leave all releases running
    #[command(after_help = "Example:\n  pawl uninstall -n flux-system")]
    Uninstall,
    /// Print the completions for a shell
    #[command(after_help = "Example:\n  source <(pawl completion bash)")]
    Completion { shell: clap_complete::Shell },
    /// Print the CustomResourceDefinitions
    #[command(after_help = "Example:\n  pawl crds | kubectl apply --server-side -f -")]
    Crds,
    /// List the objects of one kind or of all, with their state
    #[command(after_help = "Examples:\n  pawl get all -A\n  pawl get helmchart -n apps -o yaml")]
    Get(get::Args),
    /// Show what an object waits for and what happens next, and a release's history
    #[command(after_help = "Example:\n  pawl status hr web -n apps")]
    Status(handle::Named),
    /// Show an object with all that it manages or supplies
    #[command(after_help = "Example:\n  pawl tree ks flux-system -n flux-system")]
    Tree(handle::Named),
    /// Show what one object would change; exits with 0 for nothing, 1 for changes, 2 for an error
    #[command(
        after_help = "Examples:\n  pawl diff hr web -n apps -f apps/web.yaml\n  pawl diff ks apps -n flux-system --path apps/production"
    )]
    Diff(diff::Args),
    /// Show what a checkout would change, charts included; exits as `diff` does
    #[command(
        after_help = "Examples:\n  pawl plan clusters/production\n  pawl plan clusters/production --base origin/main -o markdown"
    )]
    Plan(Box<plan::Args>),
    /// Roll a release back, and keep it there until its inputs change
    #[command(after_help = "Example:\n  pawl rollback hr web -n apps --to 7")]
    Rollback(rollback::Args),
    /// Ask for a reconciliation and follow it; fails as soon as the attempt does
    #[command(after_help = "Example:\n  pawl reconcile hr web -n apps --with-source")]
    Reconcile(reconcile::Args),
    /// Show the change or the deletions that a HelmRelease or Kustomization holds, and release them
    #[command(after_help = "Example:\n  pawl approve ks apps -n flux-system")]
    Approve(approve::Args),
    /// Stop reconciling an object; a release keeps running
    #[command(after_help = "Example:\n  pawl suspend hr web -n apps")]
    Suspend(handle::Named),
    /// Reconcile a suspended object again, and follow it
    #[command(after_help = "Example:\n  pawl resume hr web -n apps")]
    Resume(suspend::ResumeArgs),
    /// Look at an etcd cluster, back it up, restore it
    #[command(subcommand)]
    Etcd(etcd::Command),
    /// Try out a Provider of notifications
    #[command(subcommand)]
    Notify(notify::Command),
    /// What runs in an EtcdCluster's pods
    #[command(subcommand, hide = true)]
    Agent(pawl_agent::Command),
    /// Render a chart locally, as `helm template` does
    Template(Box<template::Args>),
    /// Build a kustomization, as `kustomize build --load-restrictor LoadRestrictionsNone` does
    #[command(after_help = "Example:\n  pawl build clusters/production --render")]
    Build(build::Args),
}

pub(crate) fn main() -> ExitCode {
    let cli = Cli::parse();
    // `diff` and `plan` exit with 1 for changes, so their errors exit with 2.
    let failure = if matches!(cli.command, Command::Diff(_) | Command::Plan(_)) {
        ExitCode::from(2)
    } else {
        ExitCode::FAILURE
    };
    match run(cli) {
        Ok(code) => code,
        Err(error) if output::is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            output::failure(pawl_base::with_causes(&*error));
            failure
        }
    }
}

fn run(Cli { connection, command }: Cli) -> Result<ExitCode> {
    match command {
        Command::Crds => crds::run(),
        Command::Install(args) => block_on(|| install::install(args, &connection)),
        Command::Uninstall => block_on(|| uninstall::run(&connection)),
        Command::Completion { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "pawl", &mut script);
            Ok(output::data(&String::from_utf8_lossy(&script))?)
        }
        Command::Template(args) => on_deep_stack(move || {
            template::run(*args, connection.namespace.as_deref(), &host::HttpHost)
        }),
        Command::Build(args) => {
            on_deep_stack(|| block_on(|| build::run(args, connection.namespace.as_deref())))
        }
        Command::Controller(settings) => {
            let settings = with_config(*settings)?;
            memory::keep_small(25);
            block_on(async || manager::run(connection.client().await?, settings).await)
        }
        Command::Get(args) => block_on(|| get::run(args, &connection)),
        Command::Status(named) => block_on(|| status::run(named, &connection)),
        Command::Diff(args) => {
            return Ok(
                u8::from(on_deep_stack(|| block_on(|| diff::run(args, &connection)))?).into()
            );
        }
        Command::Plan(args) => {
            return Ok(
                u8::from(on_deep_stack(|| block_on(|| plan::run(*args, &connection)))?).into()
            );
        }
        Command::Tree(named) => block_on(|| tree::run(named, &connection)),
        Command::Rollback(args) => on_deep_stack(|| block_on(|| rollback::run(args, &connection))),
        Command::Reconcile(args) => block_on(|| reconcile::run(args, &connection)),
        Command::Approve(args) => on_deep_stack(|| block_on(|| approve::run(args, &connection))),
        Command::Etcd(command) => block_on(|| etcd::run(command, &connection)),
        Command::Notify(command) => block_on(|| notify::run(command, &connection)),
        Command::Agent(command) => {
            manager::logging::init(tracing::Level::INFO, manager::logging::Encoding::Json);
            // The agent shares etcd's memory limit, so it returns freed memory at once, and uses only two threads.
            memory::keep_small(0);
            block_with(Builder::new_multi_thread().worker_threads(2), || pawl_agent::run(command))
        }
        Command::Suspend(named) => block_on(|| suspend::suspend(named, &connection)),
        Command::Resume(args) => block_on(|| suspend::resume(args, &connection)),
    }?;
    Ok(ExitCode::SUCCESS)
}

/// Merges in `--config`. The file's settings are parsed first, so that flags override them.
fn with_config(settings: manager::Settings) -> Result<manager::Settings> {
    let Some(file) = &settings.config else { return Ok(settings) };
    let merged = config::flags(file).and_then(|mut flags| {
        flags.extend(
            std::env::args_os()
                .map(|it| it.to_string_lossy().into_owned())
                .skip_while(|it| it != "controller")
                .skip(1),
        );
        Ok(controller_settings(&flags)?.0)
    });
    merged.with_context(|| format!("cannot use {}", file.display()))
}

/// Parses the flags of `pawl controller`. Also returns the `--namespace` among them.
fn controller_settings(flags: &[String]) -> Result<(manager::Settings, Option<String>)> {
    match Cli::try_parse_from(
        ["pawl", "controller"].into_iter().chain(flags.iter().map(String::as_str)),
    ) {
        Ok(Cli { command: Command::Controller(settings), connection }) => {
            Ok((*settings, connection.namespace))
        }
        Ok(_) => bail!("these are not the controller's flags"),
        Err(error) => bail!(
            "{}",
            error
                .to_string()
                .split("\n\n")
                .next()
                .unwrap_or_default()
                .trim_start_matches("error: ")
        ),
    }
}

fn on_deep_stack<T>(command: impl FnOnce() -> Result<T>) -> Result<T> {
    stacker::grow(pawl_chart::RENDER_STACK_BYTES, command)
}

fn block_on<T>(command: impl AsyncFnOnce() -> Result<T>) -> Result<T> {
    block_with(&mut Builder::new_multi_thread(), command)
}

fn block_with<T>(runtime: &mut Builder, command: impl AsyncFnOnce() -> Result<T>) -> Result<T> {
    // An error only means that an earlier call has installed the provider.
    pawl_base::tls::install_provider();
    // Charts are rendered on the runtime's blocking threads.
    let runtime = runtime.enable_all().thread_stack_size(pawl_chart::RENDER_STACK_BYTES).build();
    let runtime = runtime.map_err(|error| anyhow!("cannot start the runtime: {error}"))?;
    let result = runtime.block_on(command());
    runtime.shutdown_background();
    result
}
