//! One CA for each cluster, and certificates that are renewed after two thirds of their life.

use std::net::IpAddr;
use std::time::SystemTime;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use pawl_api::Key;
use pawl_api::etcd::TlsMode;
use pawl_api::helm::Propagation;
use pawl_base::{Data, ReconcileError, digest};
use rcgen::ExtendedKeyUsagePurpose::{ClientAuth, ServerAuth};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use serde::Serialize;
use serde_json::json;
use x509_parser::prelude::{GeneralName, X509Certificate};

use super::layout::{self, MOST_MEMBERS, Shard};
use super::owned::{Entries, Owner, entries_of, id_of};

const AUTHORITY_LIFE: SignedDuration = SignedDuration::from_hours(10 * 365 * 24);
const LEAF_LIFE: SignedDuration = SignedDuration::from_hours(365 * 24);
/// Certificates are backdated by this much, to allow for clocks that are behind.
const BACKDATED: SignedDuration = SignedDuration::from_hours(1);
const FAILED: &str = "CertificateFailed";
const CA: &str = "ca.crt";
const CERTIFICATE: &str = "tls.crt";
const KEY: &str = "tls.key";

/// The chart's `tls` values: the Secrets to mount, and a digest of the CA.
#[derive(Serialize)]
pub(crate) struct Mounted {
    authority: String,
    secrets: Secrets,
}

#[derive(Serialize)]
struct Secrets {
    server: String,
    peer: String,
    client: String,
}

/// Issues or renews the certificates, and returns each shard's `tls` values; `None` without TLS.
pub(crate) async fn ensure(
    owner: &Owner<'_>,
    shards: &[Shard<'_>],
    domain: &str,
) -> Result<Vec<Option<Mounted>>, ReconcileError> {
    let (key, client) =
        (Key::of(owner.etcd), layout::client_secret(owner.etcd).unwrap_or_default());
    match (layout::tls_mode(owner.etcd), &owner.etcd.spec.tls) {
        (TlsMode::Disabled, _) => Ok(shards.iter().map(|_| None).collect()),
        (TlsMode::Secret, Some(tls)) => {
            let [server, peer] = [&tls.server_secret_ref, &tls.peer_secret_ref]
                .map(|it| it.clone().unwrap_or_default().name);
            let mut authorities = Vec::new();
            for name in [&client, &server, &peer] {
                authorities
                    .push(owner.read_secret(name, &[CA, CERTIFICATE, KEY]).await?.remove(CA));
            }
            let mounted = |_| {
                let secrets =
                    Secrets { server: server.clone(), peer: peer.clone(), client: client.clone() };
                Some(Mounted { authority: digest::of_json(&&authorities[1..]), secrets })
            };
            Ok(shards.iter().map(mounted).collect())
        }
        _ => {
            let (now, client_key) = (Timestamp::now(), key.refer(None, &client));
            let is_in_use = owner.find(&id_of::<Secret>(client_key.clone())).await?.is_some();
            let authority_key = owner.authority().key();
            let authority = keep(owner, authority_key.clone(), |old| match old {
                // Do not make a new CA: members that trust different CAs could not be replaced one at a time.
                None if is_in_use => Err(format!(
                    "Secret {authority_key} is gone. Put it back; or delete Secret {client}, and then all pods at once"
                )),
                old => renewed_authority(&key, old, now),
            })
            .await?;
            // With etcd's authentication enabled, the certificate's common name is the user.
            keep(owner, client_key, |old| renewed_leaf(&authority, "root", &[], old, now)).await?;
            let mut all = Vec::new();
            for shard in shards {
                let (server, peer) = (shard.part("server"), shard.part("peer"));
                // List each member besides the wildcard. etcd matches a peer's reverse DNS name against these names, or
                // else resolves each of them, and either lookup can be stale.
                let members = (0..MOST_MEMBERS).map(|ordinal| shard.member_host(ordinal));
                let members: Vec<_> = members
                    .chain([format!("*.{}.{}.svc.{domain}", peer.name, peer.namespace)])
                    .collect();
                keep(owner, peer.clone(), |old| {
                    renewed_leaf(&authority, "peer", &members, old, now)
                })
                .await?;
                keep(owner, server.clone(), |old| {
                    renewed_leaf(&authority, "server", &server_names(shard, domain), old, now)
                })
                .await?;
                let secrets =
                    Secrets { server: server.name, peer: peer.name, client: client.clone() };
                all.push(Some(Mounted {
                    authority: digest::of(text(&authority, CERTIFICATE).as_bytes()),
                    secrets,
                }));
            }
            Ok(all)
        }
    }
}

pub(crate) async fn delete_authority(owner: &Owner<'_>) -> Result<(), ReconcileError> {
    let id = owner.authority();
    if let Some(live) = owner.cluster.find(&id).await?.filter(|live| owner.owns(&id, live)) {
        owner
            .cluster
            .delete(&id, live["metadata"]["uid"].as_str(), Propagation::Background)
            .await?;
    }
    Ok(())
}

fn server_names(shard: &Shard, domain: &str) -> Vec<String> {
    let (service, peers, namespace) =
        (shard.part("client").name, shard.part("peer").name, &shard.key.namespace);
    let full = format!(".svc.{domain}");
    let domains = ["", ".svc", &full].into_iter();
    let names = domains.flat_map(|domain| {
        [format!("{service}.{namespace}{domain}"), format!("*.{peers}.{namespace}{domain}")]
    });
    names.chain([service.clone(), "localhost".into(), "127.0.0.1".into()]).collect()
}

async fn keep(
    owner: &Owner<'_>,
    key: Key,
    renew: impl FnOnce(Option<Entries>) -> Result<Entries, String>,
) -> Result<Entries, ReconcileError> {
    let id = id_of::<Secret>(key);
    let live = owner.find(&id).await?;
    let old = live.as_ref().map(Data::of).transpose();
    let old = old.map_err(|why| ReconcileError::transient(FAILED, why))?.as_ref().map(entries_of);
    let entries = renew(old).map_err(|why| ReconcileError::transient(FAILED, why))?;
    owner.apply(&id, json!({ "type": "kubernetes.io/tls", "data": entries }), live).await?;
    Ok(entries)
}

/// A renewed CA keeps its key and name, so that members with old and new certificates trust each other.
fn renewed_authority(
    cluster: &Key,
    old: Option<Entries>,
    now: Timestamp,
) -> Result<Entries, String> {
    let key = match old {
        Some(old) if is_fresh(&old, now) => return Ok(old),
        Some(old) => KeyPair::from_pem(text(&old, KEY)),
        None => KeyPair::generate(),
    };
    let issue = |key: KeyPair| {
        let mut params = params(&format!("etcd {}", cluster.name), &[], AUTHORITY_LIFE, now)?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        Ok(entries([(CERTIFICATE, params.self_signed(&key)?.pem()), (KEY, key.serialize_pem())]))
    };
    key.and_then(issue).map_err(|error| format!("cannot make the CA's certificate: {error}"))
}

fn renewed_leaf(
    authority: &Entries,
    name: &str,
    hosts: &[String],
    old: Option<Entries>,
    now: Timestamp,
) -> Result<Entries, String> {
    let root = text(authority, CERTIFICATE);
    if let Some(old) =
        old.filter(|old| is_fresh(old, now) && text(old, CA) == root && covers(old, hosts))
    {
        return Ok(old);
    }
    let issue = || {
        let issuer = Issuer::from_ca_cert_pem(root, KeyPair::from_pem(text(authority, KEY))?)?;
        let (mut params, key) = (params(name, hosts, LEAF_LIFE, now)?, KeyPair::generate()?);
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages =
            if hosts.is_empty() { vec![ClientAuth] } else { vec![ServerAuth, ClientAuth] };
        params.use_authority_key_identifier_extension = true;
        let certificate = params.signed_by(&key, &issuer)?.pem();
        Ok(entries([(CA, root.to_owned()), (CERTIFICATE, certificate), (KEY, key.serialize_pem())]))
    };
    issue()
        .map_err(|error: rcgen::Error| format!("cannot make the certificate for {name}: {error}"))
}

fn params(
    name: &str,
    hosts: &[String],
    life: SignedDuration,
    now: Timestamp,
) -> Result<CertificateParams, rcgen::Error> {
    let mut params = CertificateParams::new(hosts)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    params.serial_number =
        Some((now.as_nanosecond() as u64).wrapping_add(name.len() as u64).into());
    params.not_before = SystemTime::from(now - BACKDATED).into();
    params.not_after = SystemTime::from(now + life).into();
    Ok(params)
}

fn is_fresh(secret: &Entries, now: Timestamp) -> bool {
    passes(secret, |certificate| {
        let (from, to) = (
            certificate.validity().not_before.timestamp(),
            certificate.validity().not_after.timestamp(),
        );
        now.as_second() < to - (to - from) / 3
    })
}

fn covers(secret: &Entries, hosts: &[String]) -> bool {
    passes(secret, |certificate| {
        let names = certificate.subject_alternative_name().ok().flatten();
        let names = names.map_or(&[][..], |it| &it.value.general_names);
        let mut hosts = hosts.iter().filter(|host| host.parse::<IpAddr>().is_err());
        hosts.all(|host| names.contains(&GeneralName::DNSName(host)))
    })
}

/// False if the certificate cannot be read.
fn passes(secret: &Entries, test: impl FnOnce(X509Certificate) -> bool) -> bool {
    let pem = x509_parser::pem::parse_x509_pem(text(secret, CERTIFICATE).as_bytes());
    pem.is_ok_and(|(_, pem)| pem.parse_x509().is_ok_and(test))
}

fn text<'a>(secret: &'a Entries, key: &str) -> &'a str {
    secret.get(key).and_then(|bytes| str::from_utf8(&bytes.0).ok()).unwrap_or_default()
}

fn entries<const N: usize>(pairs: [(&str, String); N]) -> Entries {
    pairs.into_iter().map(|(key, text)| (key.to_owned(), ByteString(text.into_bytes()))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether the certificate in `shown` is signed by the CA in `truster`.
    fn trusts(truster: &Entries, shown: &Entries) -> bool {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("ca"), text(truster, CA)).unwrap();
        std::fs::write(folder.path().join("leaf"), text(shown, CERTIFICATE)).unwrap();
        let mut openssl = std::process::Command::new("openssl");
        openssl.current_dir(&folder).args(["verify", "-no_check_time", "-CAfile", "ca", "leaf"]);
        openssl.output().unwrap().status.success()
    }

    #[test]
    fn certificates_are_renewed_in_time_and_old_and_new_trust_each_other() {
        let (cluster, day) = (Key::new("db", "main"), |day: i64| {
            Timestamp::from_second(2_000_000_000 + day * 86_400).unwrap()
        });
        let authority =
            |old: Option<&Entries>, at| renewed_authority(&cluster, old.cloned(), day(at)).unwrap();
        let leaf = |authority, old: Option<&Entries>, at| {
            renewed_leaf(authority, "peer", &["a".into()], old.cloned(), day(at)).unwrap()
        };
        let first_authority = authority(None, 0);
        let first = leaf(&first_authority, None, 0);
        assert!(leaf(&first_authority, Some(&first), 240) == first);
        assert!(leaf(&first_authority, Some(&first), 245) != first);
        let renamed =
            renewed_leaf(&first_authority, "peer", &["b".into()], Some(first.clone()), day(1));
        assert!(renamed.unwrap() != first);

        assert!(authority(Some(&first_authority), 2400) == first_authority);
        let (old, renewed) =
            (leaf(&first_authority, None, 2440), authority(Some(&first_authority), 2440));
        let new = leaf(&renewed, Some(&old), 2440);
        assert!(new != old && trusts(&old, &new) && trusts(&new, &old));
        assert!(!trusts(&old, &leaf(&authority(None, 0), None, 0)));
    }
}
