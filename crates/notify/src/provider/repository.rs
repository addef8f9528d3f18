//! The address of a Git repository, as a forge's API needs it.

use url::Url;

use super::{Endpoint, Failure};

pub(super) struct Repository {
    /// Its path is `/`.
    pub(super) server: Url,
    pub(super) path: Vec<String>,
}

impl Repository {
    /// For an SSH address, the API is taken to be on the same host, over HTTPS.
    pub(super) fn of(endpoint: &Endpoint) -> Result<Self, Failure> {
        let address = match endpoint.address.split_once(':') {
            Some((host, path)) if host.contains('@') => format!("ssh://{host}/{path}"),
            _ => endpoint.address.clone(),
        };
        let parse = || {
            let url = Url::parse(&address).ok()?;
            let server = match url.scheme() {
                "ssh" => format!("https://{}", url.host_str()?),
                _ => url.origin().ascii_serialization(),
            };
            let path = url.path().trim_matches('/');
            let parts = path.strip_suffix(".git").unwrap_or(path).split('/');
            Some(Self {
                server: server.parse().ok()?,
                path: parts
                    .map(|it| {
                        percent_encoding::percent_decode_str(it).decode_utf8_lossy().into_owned()
                    })
                    .collect(),
            })
        };
        parse().ok_or(Failure::again("its address is not that of a Git repository"))
    }

    pub(super) fn owner_and_name(&self) -> Result<(&str, &str), Failure> {
        match &self.path[..] {
            [owner, name] => Ok((owner, name)),
            _ => Err(Failure::again("its address must end in OWNER/REPOSITORY")),
        }
    }
}
