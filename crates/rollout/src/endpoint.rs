//! Finds in a pod's spec how its etcd is reached. No I/O.

use std::path::Path;

use pawl_api::helm::ValuesKind;
use pawl_api::meta::LocalRef;
use pawl_api::rollout::Etcd;
use pawl_cluster::pod::{Container, KeyRef, Pod, Variable, Volume};

const DEFAULT_PORT: u16 = 2379;

/// A key of a Secret or ConfigMap in the pod's namespace.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Entry {
    pub(crate) kind: ValuesKind,
    pub(crate) name: String,
    pub(crate) key: String,
}

/// Where a certificate, key or password is.
#[derive(Clone, PartialEq)]
#[cfg_attr(test, derive(Debug))]
pub(crate) enum Origin {
    Literal(String),
    Entry(Entry),
    /// A mounted file. It is the first of these entries that exists.
    File {
        path: String,
        entries: Vec<Entry>,
    },
}

#[cfg_attr(test, derive(Debug, PartialEq))]
pub(crate) enum Security {
    Plain,
    Tls {
        authority: Option<Origin>,
        identity: Option<(Origin, Origin)>,
    },
    /// TLS with the certificates in this Secret.
    TlsFrom(LocalRef),
}

#[cfg_attr(test, derive(Debug, PartialEq))]
pub(crate) enum Account {
    Anonymous,
    Root(Origin),
    From(LocalRef),
}

/// The container that runs etcd.
pub(crate) struct Server<'a> {
    pod: &'a Pod,
    container: &'a Container,
    overrides: &'a Etcd,
}

impl<'a> Server<'a> {
    pub(crate) fn find(pod: &'a Pod, overrides: &'a Etcd) -> Option<Self> {
        let servers =
            pod.spec.containers.iter().map(|container| Self { pod, container, overrides });
        match &overrides.container {
            Some(name) => Some(Self { pod, container: pod.container(name)?, overrides }),
            None => servers.filter(|it| it.etcd_score() > 0).rev().max_by_key(Self::etcd_score),
        }
    }

    pub(crate) fn name(&self) -> &'a str {
        &self.container.name
    }

    /// How strongly the container looks like etcd; zero if not at all. The image counts least, as sidecars share it.
    pub(crate) fn etcd_score(&self) -> u8 {
        let image = self.container.image.rsplit('/').next().unwrap_or_default();
        4 * u8::from(self.setting("listen-client-urls").is_some())
            + 2 * u8::from(self.name() == "etcd")
            + u8::from(image.split([':', '@']).next() == Some("etcd"))
    }

    pub(crate) fn restores_when_peers_are_down(&self) -> bool {
        self.setting("disaster-recovery").is_some_and(|it| ["yes", "true", "1"].contains(&&*it))
    }

    pub(crate) fn port(&self) -> u16 {
        let named = || {
            let port = self.container.ports.iter().find(|port| port.name.ends_with("client"))?;
            Some(port.container_port)
        };
        self.overrides
            .port
            .or_else(|| port_of(&self.client_url()?))
            .or_else(named)
            .unwrap_or(DEFAULT_PORT)
    }

    pub(crate) fn security(&self) -> Security {
        if let Some(secret) = &self.overrides.cert_secret_ref {
            return Security::TlsFrom(secret.clone());
        }
        let file = |setting| self.setting(setting).map(|path| self.file(path));
        let is_secure = match self.client_url() {
            Some(url) => url.starts_with("https:"),
            None => file("cert-file").is_some(),
        };
        if !is_secure {
            return Security::Plain;
        }
        // With a trusted CA, etcd requires a client certificate, and accepts its own server certificate as one.
        let authority = file("trusted-ca-file");
        let identity = file("cert-file").zip(file("key-file")).filter(|_| authority.is_some());
        Security::Tls { authority, identity }
    }

    pub(crate) fn account(&self) -> Account {
        if let Some(secret) = &self.overrides.secret_ref {
            return Account::From(secret.clone());
        }
        let reference =
            self.variable("ETCD_ROOT_PASSWORD").and_then(|it| it.value_from.secret_key_ref.clone());
        let in_secret = reference.map(|KeyRef { name, key }| {
            Origin::Entry(Entry { kind: ValuesKind::Secret, name, key })
        });
        let in_file = self.setting("root-password-file").map(|path| self.file(path));
        let password =
            in_file.or(in_secret).or_else(|| self.setting("root-password").map(Origin::Literal));
        password.map_or(Account::Anonymous, Account::Root)
    }

    /// The client URL to use. Prefers one that listens on loopback, where a port-forward arrives.
    fn client_url(&self) -> Option<String> {
        let urls = self.setting("listen-client-urls")?;
        let is_local = |url: &str| {
            ["//0.0.0.0", "//[::", "//127.", "//localhost"].iter().any(|it| url.contains(it))
        };
        let chosen = urls.split(',').filter(|url| url.starts_with("http"));
        let chosen =
            chosen.filter(|url| self.overrides.port.is_none_or(|port| port_of(url) == Some(port)));
        chosen.min_by_key(|url| !is_local(url)).map(str::to_owned)
    }

    /// An etcd setting: its flag, even inside a shell script, or else its `ETCD_*` environment variable.
    fn setting(&self, name: &str) -> Option<String> {
        let line = self.container.command.iter().chain(&self.container.args);
        let mut words = line.flat_map(|word| word.split_whitespace()).filter(|word| *word != "\\");
        let flag = format!("--{name}");
        let variable = format!("ETCD_{}", name.to_uppercase().replace('-', "_"));
        let value = match words.find_map(|word| {
            word.strip_prefix(&flag).filter(|it| it.is_empty() || it.starts_with('='))
        }) {
            Some(rest) => {
                rest.strip_prefix('=').or_else(|| words.next())?.trim_matches(['"', '\''])
            }
            None => self.variable(&variable)?.value.as_deref()?,
        };
        Some(self.expand(value)).filter(|value| !value.is_empty())
    }

    fn variable(&self, name: &str) -> Option<&'a Variable> {
        self.container.env.iter().rfind(|variable| variable.name == name)
    }

    /// Fills in each `$(NAME)` that has a literal value.
    fn expand(&self, value: &str) -> String {
        let mut parts = value.split("$(");
        let first = parts.next().unwrap_or_default().to_owned();
        parts.fold(first, |done, part| {
            let known = part
                .split_once(')')
                .and_then(|(name, rest)| Some((self.variable(name)?.value.as_deref()?, rest)));
            let (value, rest) = known.unwrap_or(("$(", part));
            done + value + rest
        })
    }

    fn file(&self, path: String) -> Origin {
        let mounts = self.container.volume_mounts.iter().filter_map(|mount| {
            Some((mount, Path::new(&path).strip_prefix(&mount.mount_path).ok()?))
        });
        let innermost = mounts.min_by_key(|(_, rest)| rest.components().count());
        let entries = innermost.and_then(|(mount, rest)| {
            let volume = self.pod.spec.volumes.iter().find(|volume| volume.name == mount.name)?;
            let inside = Path::new(&mount.sub_path).join(rest);
            let sources = volume.projected.sources.iter().flatten().chain([volume]);
            Some(sources.filter_map(|source| entry_at(source, &inside)).collect())
        });
        Origin::File { entries: entries.unwrap_or_default(), path }
    }
}

fn entry_at(source: &Volume, path: &Path) -> Option<Entry> {
    let (kind, source) =
        [(ValuesKind::Secret, &source.secret), (ValuesKind::ConfigMap, &source.config_map)]
            .into_iter()
            .find_map(|(kind, source)| Some((kind, source.as_ref()?)))?;
    let key = match &source.items[..] {
        [] => path.components().as_path().to_str()?,
        mapped => &mapped.iter().find(|item| Path::new(&item.path) == path)?.key,
    };
    Some(Entry { kind, name: source.name.clone(), key: key.to_owned() })
}

fn port_of(url: &str) -> Option<u16> {
    url.rsplit(':').next()?.trim_end_matches('/').parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::from_yaml;

    fn file(path: &str, entries: &[(ValuesKind, &str, &str)]) -> Origin {
        let entry = |&(kind, name, key): &(_, &str, &str)| Entry {
            kind,
            name: name.into(),
            key: key.into(),
        };
        Origin::File { path: path.to_owned(), entries: entries.iter().map(entry).collect() }
    }

    #[test]
    fn variables_lead_through_mounts_to_secrets() {
        let pod = from_yaml::<Pod>(
            "spec:
              containers:
                - {name: backup, image: example.com/etcd:3.6}
                - name: db
                  env:
                    - {name: CERTS, value: /etc/certs}
                    - {name: ETCD_LISTEN_CLIENT_URLS, value: 'http://$(POD_IP):1,https://0.0.0.0:12379'}
                    - {name: ETCD_CERT_FILE, value: $(CERTS)/cert.pem}
                    - {name: ETCD_KEY_FILE, value: /baked/key.pem}
                    - {name: ETCD_TRUSTED_CA_FILE, value: /etc/certs/ca.pem}
                    - {name: ETCD_ROOT_PASSWORD_FILE, value: /login/root}
                    - {name: ETCD_DISASTER_RECOVERY, value: 'yes'}
                  volumeMounts:
                    - {name: certs, mountPath: /etc/certs/}
                    - {name: ca, mountPath: /etc/certs/ca.pem, subPath: bundle}
                    - {name: login, mountPath: /login}
              volumes:
                - {name: certs, secret: {secretName: tls, items: [{key: tls.crt, path: cert.pem}]}}
                - {name: ca, configMap: {name: trust}}
                - {name: login, projected: {sources: [{secret: {name: a}}, {secret: {name: b}}]}}",
        );
        let (overrides, secret) = (Etcd::default(), ValuesKind::Secret);
        let server = Server::find(&pod, &overrides).unwrap();
        assert_eq!((server.name(), server.port()), ("db", 12379));
        assert!(server.restores_when_peers_are_down());
        let authority =
            Some(file("/etc/certs/ca.pem", &[(ValuesKind::ConfigMap, "trust", "bundle")]));
        let identity = Some((
            file("/etc/certs/cert.pem", &[(secret, "tls", "tls.crt")]),
            file("/baked/key.pem", &[]),
        ));
        assert_eq!(server.security(), Security::Tls { authority, identity });
        assert_eq!(
            server.account(),
            Account::Root(file("/login/root", &[(secret, "a", "root"), (secret, "b", "root")]))
        );
    }

    #[test]
    fn flags_ports_and_overrides_are_read() {
        let auto_tls = || Security::Tls { authority: None, identity: None };
        for (container, overrides, expected) in [
            ("name: web, image: nginx", "{}", None),
            ("name: web, image: nginx", "{container: other}", None),
            ("name: web, image: nginx", "{container: web}", Some((2379, Security::Plain))),
            (
                "name: etcd, ports: [{name: client, containerPort: 4001}]",
                "{}",
                Some((4001, Security::Plain)),
            ),
            ("args: [--listen-client-urls, 'https://[::]:7']", "{}", Some((7, auto_tls()))),
            (
                r#"command: [sh, -c, 'exec etcd \ --listen-client-urls="http://0.0.0.0:8"']"#,
                "{}",
                Some((8, Security::Plain)),
            ),
            (
                "args: ['--listen-client-urls=http://0.0.0.0:7,https://0.0.0.0:8']",
                "{port: 8}",
                Some((8, auto_tls())),
            ),
        ] {
            let pod = from_yaml::<Pod>(&format!("spec: {{containers: [{{{container}}}]}}"));
            let overrides = from_yaml(overrides);
            let found = Server::find(&pod, &overrides).map(|it| (it.port(), it.security()));
            assert_eq!(found, expected, "{container}");
        }
    }
}
