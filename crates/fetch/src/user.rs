//! What a command can use and a controller cannot: the user's Docker and Helm logins, and a cache of downloads.

use std::path::{Path, PathBuf};

use docker_credential::{CredentialRetrievalError, DockerCredential};
use pawl_base::{ReconcileError, blocking};
use serde::Deserialize;

use super::Fetcher;
use super::oci::{Address, Login};
use super::scratch::StagedFile;
use super::secrets::Secret;

/// Where a user's files are. None need exist.
pub struct User {
    /// Docker's configuration and Helm's, in the order in which Helm tries them.
    registry_configs: Vec<PathBuf>,
    repository_config: PathBuf,
    downloads: PathBuf,
}

/// An entry of Helm's repositories.yaml.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Repository {
    url: String,
    username: String,
    password: String,
    ca_file: String,
    cert_file: String,
    key_file: String,
}

impl User {
    /// By the variables that Docker and Helm read.
    pub fn from_environment() -> Self {
        let path = |name| std::env::var_os(name).filter(|it| !it.is_empty()).map(PathBuf::from);
        let home = std::env::home_dir().unwrap_or_else(std::env::temp_dir);
        let config =
            home.join(if cfg!(target_os = "macos") { "Library/Preferences" } else { ".config" });
        let helm = path("HELM_CONFIG_HOME")
            .unwrap_or(path("XDG_CONFIG_HOME").unwrap_or(config).join("helm"));
        Self {
            registry_configs: vec![
                path("HELM_REGISTRY_CONFIG").unwrap_or(helm.join("registry/config.json")),
                path("DOCKER_CONFIG").unwrap_or(home.join(".docker")).join("config.json"),
            ],
            repository_config: path("HELM_REPOSITORY_CONFIG")
                .unwrap_or(helm.join("repositories.yaml")),
            downloads: path("XDG_CACHE_HOME").unwrap_or(home.join(".cache")).join("pawl/downloads"),
        }
    }

    fn repository(&self, url: &str) -> Result<Option<Secret>, ReconcileError> {
        let Ok(text) = std::fs::read(&self.repository_config) else { return Ok(None) };
        // The parser's error could quote a password.
        let listed = pawl_yaml::to_json(&text).ok().and_then(|mut it| {
            serde_json::from_value(
                it.get_mut("repositories").map(serde_json::Value::take).unwrap_or_default(),
            )
            .ok()
        });
        let listed: Option<Vec<Repository>> = listed.ok_or_else(|| {
            unreadable(&self.repository_config, "it is not Helm's list of repositories")
        })?;
        let is_it = |it: &Repository| it.url.trim_end_matches('/') == url.trim_end_matches('/');
        let Some(found) = listed.into_iter().flatten().find(is_it) else { return Ok(None) };
        let mut data = vec![
            ("username", found.username.into_bytes()),
            ("password", found.password.into_bytes()),
        ];
        for (name, file) in
            [("ca.crt", found.ca_file), ("tls.crt", found.cert_file), ("tls.key", found.key_file)]
        {
            if !file.is_empty() {
                data.push((
                    name,
                    std::fs::read(&file).map_err(|error| unreadable(Path::new(&file), error))?,
                ));
            }
        }
        data.retain(|(_, value)| !value.is_empty());
        Ok((!data.is_empty()).then(|| Secret::of(data)))
    }

    /// Only a well-formed digest names a file, since it comes from a server.
    fn download(&self, digest: &str) -> Option<PathBuf> {
        let hex = digest
            .strip_prefix("sha256:")
            .filter(|it| it.len() == 64 && it.bytes().all(|it| it.is_ascii_hexdigit()));
        Some(self.downloads.join(hex?))
    }
}

fn unreadable(file: &Path, why: impl std::fmt::Display) -> ReconcileError {
    ReconcileError::authentication(format!("cannot read {}: {why}", file.display()))
}

fn registry_login(configs: &[PathBuf], server: &str) -> Result<Login, ReconcileError> {
    for file in configs {
        let Ok(bytes) = std::fs::read(file) else { continue };
        let text = pawl_yaml::decode_text(&bytes).map_err(|error| unreadable(file, error))?;
        match docker_credential::get_credential_from_reader(text.as_bytes(), server) {
            Ok(DockerCredential::UsernamePassword(user, password)) => {
                return Ok(Login::Password { user, password });
            }
            Ok(DockerCredential::IdentityToken(token)) => return Ok(Login::RefreshToken(token)),
            Err(CredentialRetrievalError::ConfigReadError) => {
                return Err(unreadable(file, "it is not a Docker configuration"));
            }
            // A credential helper fails for a registry that it does not know.
            Err(_) => {}
        }
    }
    Ok(Login::Anonymous)
}

impl Fetcher {
    /// `found`, or if that is no login, the one that the user has for this registry.
    pub(crate) async fn or_users_login(
        &self,
        found: Login,
        address: &Address,
    ) -> Result<Login, ReconcileError> {
        let (Login::Anonymous, Some(user)) = (&found, &self.user) else { return Ok(found) };
        let (configs, server) = (user.registry_configs.clone(), address.login_server());
        blocking(move || registry_login(&configs, &server)).await
    }

    /// What `helm repo add` has saved for this URL.
    pub(crate) fn users_repository(&self, url: &str) -> Result<Option<Secret>, ReconcileError> {
        self.user.as_ref().map_or(Ok(None), |user| user.repository(url))
    }

    /// The file with this digest from the user's cache, or else `download`, which the cache then keeps.
    pub(crate) async fn cached(
        &self,
        digest: &str,
        download: impl Future<Output = Result<StagedFile, ReconcileError>>,
    ) -> Result<StagedFile, ReconcileError> {
        let Some(file) = self.user.as_ref().and_then(|user| user.download(digest)) else {
            return download.await;
        };
        let kept = file.clone();
        let copy = self
            .scratch
            .stage(move |sink| std::io::copy(&mut std::fs::File::open(kept)?, sink).map(drop));
        if let Some(staged) = copy.await.ok().filter(|it| it.digest == digest) {
            return Ok(staged);
        }
        let staged = download.await?;
        if let Some(folder) = file.parent().filter(|_| staged.digest == digest) {
            // A cache that cannot be written only costs time, and a partial file fails the check of its digest.
            _ = std::fs::create_dir_all(folder).and_then(|()| std::fs::copy(&staged.path, &file));
        }
        Ok(staged)
    }
}
