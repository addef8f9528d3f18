//! Keeps every program of a test away from real clouds, and starts Vault and moto.

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use super::http::{Request, Response, Server};
use super::{Process, eventually, free_ports};

/// It refuses everything.
pub(crate) static NOWHERE: LazyLock<Server> =
    LazyLock::new(|| Server::start(None, |_| Response::bare(410)));

/// The variables that send each cloud's requests, and those for its metadata server, to one server.
pub(crate) fn endpoints(server: &Server) -> Vec<String> {
    let google = ["STS", "IAMCREDENTIALS", "CLOUDKMS", "CONTAINER"]
        .map(|it| format!("CLOUDSDK_API_ENDPOINT_OVERRIDES_{it}"));
    let others = [
        "AWS_ENDPOINT_URL",
        "AWS_EC2_METADATA_SERVICE_ENDPOINT",
        "AZURE_AUTHORITY_HOST",
        "AZURE_POD_IDENTITY_AUTHORITY_HOST",
        "AZURE_RESOURCE_MANAGER_ENDPOINT",
        "TUF_MIRROR",
    ];
    let urls = google
        .iter()
        .map(String::as_str)
        .chain(others)
        .map(|name| format!("{name}={}", server.url));
    urls.chain([format!("GCE_METADATA_HOST={}", server.address())]).collect()
}

/// Takes away the logins of whoever runs the tests, and every default endpoint.
pub(crate) fn confine(command: &mut Command) {
    let prefixes = ["AWS_", "AZURE_", "GOOGLE_", "VAULT_", "TUF_"];
    for (name, _) in
        std::env::vars().filter(|(name, _)| prefixes.iter().any(|it| name.starts_with(it)))
    {
        command.env_remove(name);
    }
    command.envs(endpoints(&NOWHERE).iter().filter_map(|it| it.split_once('=')));
}

pub(crate) fn program(name: &str) -> PathBuf {
    PathBuf::from(
        std::env::var_os("PAWL_TEST_CLOUDS").expect("Vault and moto: run `make test-clouds`"),
    )
    .join(name)
}

/// Starts a server whose arguments have PORT in them, and waits until it answers at `path`.
pub(crate) fn serve(name: &str, args: &str, path: &str) -> Process {
    let (port, mut command) = (free_ports(), Command::new(program(name)));
    confine(command.env_clear().env("HOME", std::env::temp_dir()));
    let mut process =
        Process::start(command.args(args.replace("PORT", &port.to_string()).split(' ')));
    process.address = format!("127.0.0.1:{port}");
    eventually(name, || {
        Request::new("GET", path, &[]).send(&process.address).ok().filter(|it| it.status == 200)
    });
    process
}

pub(crate) fn moto() -> Process {
    serve("moto_server", "-H 127.0.0.1 -p PORT", "/moto-api/")
}
