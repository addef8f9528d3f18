//! Finding the login for a registry in pull Secrets.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD as BASE64;
use pawl_base::ReconcileError;
use pawl_chart::Glob;
use serde::Deserialize;

use super::address::{self, Address};
use crate::files::is_within;
use crate::secrets::Secret;

pub(crate) enum Login {
    Anonymous,
    Password {
        user: String,
        password: String,
    },
    /// Exchanged for an access token.
    RefreshToken(String),
    AccessToken(String),
}

/// What a key of a Docker config that has a path is good for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Scope {
    /// The repositories below that path, as in the kubelet.
    Path,
    /// Its whole host, unless another key fits better, as in Helm.
    Host,
}

#[derive(Deserialize)]
struct DockerConfig {
    auths: BTreeMap<String, Entry>,
}

#[derive(Deserialize)]
struct Entry {
    username: Option<String>,
    password: Option<String>,
    /// USER:PASSWORD in base64.
    auth: Option<String>,
    identitytoken: Option<String>,
    registrytoken: Option<String>,
}

impl Login {
    /// The login from the first Secret that has an entry for `address`.
    pub(crate) fn find(
        secrets: &[Secret],
        address: &Address,
        scope: Scope,
    ) -> Result<Self, ReconcileError> {
        for secret in secrets {
            // Drop the parser's error, which could quote the Secret.
            let invalid = || secret.fault("does not hold a valid Docker configuration");
            let entries = match (secret.get(".dockerconfigjson"), secret.get(".dockercfg")) {
                (Some(json), _) => {
                    serde_json::from_slice(json).map(|config: DockerConfig| config.auths)
                }
                (None, Some(json)) => serde_json::from_slice(json),
                (None, None) => {
                    let neither = || secret.fault("has no key .dockerconfigjson or username");
                    let (user, password) = secret.login()?.ok_or_else(neither)?;
                    return Ok(Self::Password { user, password });
                }
            };
            let entries = entries.map_err(|_| invalid())?.into_iter();
            let covering =
                entries.filter_map(|(key, entry)| Some((closeness(&key, address, scope)?, entry)));
            if let Some((_, entry)) = covering.max_by_key(|(closeness, _)| *closeness) {
                return entry.login().ok_or_else(invalid);
            }
        }
        Ok(Self::Anonymous)
    }
}

impl Entry {
    fn login(self) -> Option<Login> {
        let [auth, refresh, access] = [self.auth, self.identitytoken, self.registrytoken]
            .map(|it| it.filter(|it| !it.is_empty()));
        let (user, password) = match (access, refresh, auth) {
            (Some(token), ..) => return Some(Login::AccessToken(token)),
            (_, Some(token), _) => return Some(Login::RefreshToken(token)),
            (.., Some(auth)) => {
                let both =
                    String::from_utf8(BASE64.decode(auth.trim().trim_end_matches('=')).ok()?)
                        .ok()?;
                both.split_once(':')
                    .map(|(user, password)| (user.to_owned(), password.to_owned()))?
            }
            _ if self.username.is_none() => return Some(Login::Anonymous),
            _ => self.username.zip(self.password)?,
        };
        Some(Login::Password { user, password })
    }
}

/// Ranks how specifically a Docker config key, [SCHEME://]HOST[/PATH], matches the address.
/// `None` if it does not. As in the kubelet, `*` matches one label of the host name.
fn closeness(key: &str, address: &Address, scope: Scope) -> Option<(Option<usize>, bool)> {
    let key = key.split_once("://").map_or(key, |(_, rest)| rest).trim_end_matches('/');
    let (host, path) = key.split_once('/').unwrap_or((key, ""));
    let (host, path) =
        (address::canonical(host), if matches!(path, "v1" | "v2") { "" } else { path });
    let labels = |host: &str| host.replace(['.', ':'], "/");
    let is_exact = host == address.registry;
    let covers = is_exact || Glob::path(&labels(&host))?.matches(&labels(&address.registry));
    let depth = is_within(&address.repository, path).then_some(path.len());
    (covers && (depth.is_some() || scope == Scope::Host && is_exact)).then_some((depth, is_exact))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_covers_only_its_own_host_port_and_path() {
        for (key, url, covers) in [
            ("a.test", "a.test/x", true),
            ("https://a.test/v2/", "a.test/x", true),
            ("https://index.docker.io/v1/", "docker.io/x", true),
            ("a.test/team", "a.test/team/x", true),
            ("*.a.test", "b.a.test/x", true),
            ("a.test/team", "a.test/teams/x", false),
            ("*.a.test", "c.b.a.test/x", false),
            ("a.test", "a.test:5000/x", false),
            ("a.test", "a.test.b.test/x", false),
        ] {
            let address = Address::parse(&format!("oci://{url}")).unwrap();
            assert_eq!(closeness(key, &address, Scope::Path).is_some(), covers, "{key} for {url}");
        }
    }

    #[test]
    fn for_a_chart_a_key_with_another_path_counts_last() {
        let address = Address::parse("oci://a.test/team/x").unwrap();
        let keys = ["b.test/team", "https://a.test/api/charts", "a.test", "a.test/team"];
        let ranks = keys.map(|key| closeness(key, &address, Scope::Host));
        assert!(ranks[0].is_none() && ranks.is_sorted_by(|a, b| a < b), "{ranks:?}");
    }
}
