//! A private Sigstore: an authority, a certificate log and a signature log, and what they would issue.

use std::collections::HashMap;

use aws_lc_rs::digest::{SHA256, digest};
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use jiff::Timestamp;
use rcgen::{
    BasicConstraints, CertificateParams, CustomExtension, DistinguishedName,
    ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose, PublicKeyData, SanType,
    SigningKey,
};
use serde_json::{Value, json};

use super::cosign::{Format, INDEX, MANIFEST};
use crate::support::http::{Response, Server};
use crate::support::{Bench, Registry, sha256};

pub(super) const ISSUER: &str = "https://issuer.pawl.test";
const BUNDLE: &str = "application/vnd.dev.sigstore.bundle.v0.3+json";
const LOG: &str = "rekor.pawl.test";
const DAY: i64 = 86_400;

pub(super) struct Sigstore {
    authority: Issuer<'static, KeyPair>,
    certificate: rcgen::Certificate,
    certificate_log: KeyPair,
    signature_log: KeyPair,
}

#[derive(Clone, Copy)]
pub(super) struct Signing {
    pub(super) subject: &'static str,
    /// In seconds after the certificate was issued. It is valid for 600.
    pub(super) logged_after: Option<i64>,
}

fn new_key() -> KeyPair {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap()
}

fn hash(bytes: &[u8]) -> Vec<u8> {
    digest(&SHA256, bytes).as_ref().to_vec()
}

fn id(key: &KeyPair) -> Vec<u8> {
    hash(&key.subject_public_key_info())
}

/// With its length in two bytes before it, as in TLS.
fn sized(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u16).to_be_bytes()[..], bytes].concat()
}

impl Sigstore {
    pub(super) fn new() -> Self {
        let [key, certificate_log, signature_log] = [(); 3].map(|()| new_key());
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        Self {
            certificate: params.self_signed(&key).unwrap(),
            authority: Issuer::new(params, key),
            certificate_log,
            signature_log,
        }
    }

    pub(super) fn root(&self) -> String {
        let since = json!({ "start": "2020-01-01T00:00:00Z" });
        let log = |key: &KeyPair| {
            let public = json!({ "rawBytes": BASE64.encode(key.subject_public_key_info()), "keyDetails": "PKIX_ECDSA_P256_SHA_256", "validFor": since });
            json!({ "baseUrl": format!("https://{LOG}"), "hashAlgorithm": "SHA2_256", "publicKey": public, "logId": { "keyId": BASE64.encode(id(key)) } })
        };
        let chain =
            json!({ "certificates": [{ "rawBytes": BASE64.encode(self.certificate.der()) }] });
        json!({
            "mediaType": "application/vnd.dev.sigstore.trustedroot+json;version=0.1",
            "certificateAuthorities": [{ "subject": { "organization": "test", "commonName": "test" }, "uri": "https://fulcio.pawl.test", "certChain": chain, "validFor": since }],
            "tlogs": [log(&self.signature_log)],
            "ctlogs": [log(&self.certificate_log)],
        })
        .to_string()
    }

    /// Writes the root for cosign 3, and its parts for cosign 2.
    pub(super) fn save(&self, bench: &Bench) {
        bench.write("root.json", self.root());
        bench.write("authority.pem", self.certificate.pem());
        bench.write("ct.pub", self.certificate_log.public_key_pem());
        bench.write("rekor.pub", self.signature_log.public_key_pem());
    }

    /// With the certificate log's promise in it (RFC 6962), which signs the certificate as it is without the promise.
    fn certify(&self, key: &KeyPair, subject: &str, issued: i64) -> rcgen::Certificate {
        let mut params = CertificateParams::default();
        let at = |seconds: i64| {
            rcgen::date_time_ymd(1970, 1, 1) + std::time::Duration::from_secs(seconds as u64)
        };
        (params.not_before, params.not_after) = (at(issued), at(issued + 600));
        params.distinguished_name = DistinguishedName::new();
        params.subject_alt_names = vec![SanType::Rfc822Name(subject.try_into().unwrap())];
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::CodeSigning];
        params.use_authority_key_identifier_extension = true;
        params.custom_extensions = vec![CustomExtension::from_oid_content(
            &[1, 3, 6, 1, 4, 1, 57264, 1, 1],
            ISSUER.into(),
        )];
        let bare = params.signed_by(key, &self.authority).unwrap();
        // Both the certificate and its first part have a length of two bytes.
        let signed_part =
            &bare.der()[4..][..4 + usize::from(u16::from_be_bytes([bare.der()[6], bare.der()[7]]))];
        let time = (issued * 1000).to_be_bytes();
        let promised = [
            &[0, 0][..],
            &time,
            &[0, 1],
            &id(self.authority.key()),
            &[0],
            &sized(signed_part),
            &[0, 0],
        ]
        .concat();
        let signature = self.certificate_log.sign(&promised).unwrap();
        let list = sized(&sized(
            &[&[0][..], &id(&self.certificate_log), &time, &[0, 0, 4, 3], &sized(&signature)]
                .concat(),
        ));
        let extension = [&[4, list.len() as u8][..], &list].concat();
        params.custom_extensions.push(CustomExtension::from_oid_content(
            &[1, 3, 6, 1, 4, 1, 11129, 2, 4, 2],
            extension,
        ));
        params.signed_by(key, &self.authority).unwrap()
    }

    /// The log's record of an entry, and its signature on that.
    fn log(&self, entry: &Value, time: i64) -> (Value, String) {
        let record = json!({ "body": BASE64.encode(entry.to_string()), "integratedTime": time, "logID": hex::encode(id(&self.signature_log)), "logIndex": 1 });
        let signature =
            BASE64.encode(self.signature_log.sign(record.to_string().as_bytes()).unwrap());
        (record, signature)
    }

    /// The entry as the second of two in the log's tree, with the proof of that.
    fn log_with_proof(&self, entry: &Value, time: i64) -> Value {
        let (record, promise) = self.log(entry, time);
        let [first, second] = ["another".to_owned(), entry.to_string()]
            .map(|it| hash(&[&[0], it.as_bytes()].concat()));
        let root = BASE64.encode(hash(&[&[1][..], &first, &second].concat()));
        let (note, log) = (format!("{LOG} - 1\n2\n{root}\n"), &self.signature_log);
        let signature =
            BASE64.encode([&id(log)[..4], &log.sign(note.as_bytes()).unwrap()].concat());
        json!({
            "logIndex": "1", "logId": { "keyId": BASE64.encode(id(log)) }, "kindVersion": { "kind": "dsse", "version": "0.0.1" },
            "integratedTime": time.to_string(), "inclusionPromise": { "signedEntryTimestamp": promise }, "canonicalizedBody": record["body"],
            "inclusionProof": { "logIndex": "1", "rootHash": root, "treeSize": "2", "hashes": [BASE64.encode(first)],
                "checkpoint": { "envelope": format!("{note}\n— {LOG} {signature}\n") } },
        })
    }

    /// Signs a manifest in the repository `app`, a day ago.
    pub(super) fn sign(&self, registry: &Registry, format: Format, digest: &str, signing: Signing) {
        let (key, issued) = (new_key(), Timestamp::now().as_second() - DAY);
        let (certificate, logged) = (
            self.certify(&key, signing.subject, issued),
            signing.logged_after.map(|it| issued + it),
        );
        let sign = |message: &str| BASE64.encode(key.sign(message.as_bytes()).unwrap());
        let hashed = |text: &str| json!({ "algorithm": "sha256", "value": hex::encode(hash(text.as_bytes())) });
        let (pem, tag) = (certificate.pem(), format!("manifests/{}", format.tag(digest)));
        let mut manifest = json!({ "schemaVersion": 2, "mediaType": MANIFEST, "config": registry.upload("application/vnd.oci.empty.v1+json", "{}") });
        if format == Format::Tag {
            let payload = json!({ "critical": { "identity": { "docker-reference": "app" }, "image": { "docker-manifest-digest": digest }, "type": "cosign container image signature" } }).to_string();
            let signature = sign(&payload);
            let mut layer =
                registry.upload("application/vnd.dev.cosign.simplesigning.v1+json", &payload);
            layer["annotations"] = json!({ "dev.cosignproject.cosign/signature": signature, "dev.sigstore.cosign/certificate": pem });
            let spec = json!({ "data": { "hash": hashed(&payload) }, "signature": { "content": signature, "publicKey": { "content": BASE64.encode(&pem) } } });
            if let Some(time) = logged {
                let (record, promise) = self.log(
                    &json!({ "apiVersion": "0.0.1", "kind": "hashedrekord", "spec": spec }),
                    time,
                );
                layer["annotations"]["dev.sigstore.cosign/bundle"] =
                    json!({ "SignedEntryTimestamp": promise, "Payload": record })
                        .to_string()
                        .into();
            }
            manifest["layers"] = json!([layer]);
            registry.call("PUT", &tag, MANIFEST, manifest.to_string().as_bytes());
            return;
        }
        let kind = "application/vnd.in-toto+json";
        let statement = json!({ "_type": "https://in-toto.io/Statement/v1", "subject": [{ "digest": { "sha256": &digest[7..] } }],
            "predicateType": "https://sigstore.dev/cosign/sign/v1", "predicate": {} }).to_string();
        let signature =
            sign(&format!("DSSEv1 {} {kind} {} {statement}", kind.len(), statement.len()));
        let envelope = json!({ "payload": BASE64.encode(&statement), "payloadType": kind, "signatures": [{ "sig": signature }] });
        let spec = json!({ "envelopeHash": hashed(&envelope.to_string()), "payloadHash": hashed(&statement),
            "signatures": [{ "signature": signature, "verifier": BASE64.encode(&pem) }] });
        let entries = logged.map(|time| {
            self.log_with_proof(
                &json!({ "apiVersion": "0.0.1", "kind": "dsse", "spec": spec }),
                time,
            )
        });
        let material = json!({ "certificate": { "rawBytes": BASE64.encode(certificate.der()) }, "tlogEntries": Vec::from_iter(entries) });
        let bundle = json!({ "mediaType": BUNDLE, "verificationMaterial": material, "dsseEnvelope": envelope });
        (manifest["layers"], manifest["artifactType"]) =
            (json!([registry.upload(BUNDLE, &bundle.to_string())]), json!(BUNDLE));
        let manifest = manifest.to_string();
        let own = sha256(manifest.as_bytes());
        registry.call("PUT", &format!("manifests/{own}"), MANIFEST, manifest.as_bytes());
        let referrer = json!({ "mediaType": MANIFEST, "digest": own, "size": manifest.len(), "artifactType": BUNDLE });
        registry.call(
            "PUT",
            &tag,
            INDEX,
            json!({ "schemaVersion": 2, "mediaType": INDEX, "manifests": [referrer] })
                .to_string()
                .as_bytes(),
        );
    }

    /// A repository of The Update Framework that offers the root, and the first metadata to trust it by.
    pub(super) fn mirror(&self) -> (Server, String) {
        let (key, root) = (KeyPair::generate_for(&rcgen::PKCS_ED25519).unwrap(), self.root());
        let public = json!({ "keytype": "ed25519", "scheme": "ed25519", "keyval": { "public": hex::encode(key.der_bytes()) } });
        let key_id = hex::encode(hash(public.to_string().as_bytes()));
        let role = json!({ "keyids": [key_id], "threshold": 1 });
        let files = [
            (
                "root",
                json!({ "consistent_snapshot": false, "keys": { &key_id: public }, "roles": { "root": role, "timestamp": role, "snapshot": role, "targets": role } }),
            ),
            ("timestamp", json!({ "meta": { "snapshot.json": { "version": 1 } } })),
            ("snapshot", json!({ "meta": { "targets.json": { "version": 1 } } })),
            (
                "targets",
                json!({ "targets": { "trusted_root.json": { "length": root.len(), "hashes": { "sha256": hex::encode(hash(root.as_bytes())) } } } }),
            ),
        ];
        let mut files = HashMap::from(files.map(|(name, mut signed)| {
            json_patch::merge(&mut signed, &json!({ "_type": name, "spec_version": "1.0.0", "version": 1, "expires": "2099-01-01T00:00:00Z" }));
            let signature = json!({ "keyid": key_id, "sig": hex::encode(key.sign(signed.to_string().as_bytes()).unwrap()) });
            (format!("/{name}.json"), json!({ "signed": signed, "signatures": [signature] }).to_string())
        }));
        files.insert("/targets/trusted_root.json".to_owned(), root);
        let first = files["/root.json"].clone();
        (
            Server::start(None, move |request| {
                files.get(&request.path).map_or(Response::bare(404), |it| Response::ok(it.clone()))
            }),
            first,
        )
    }
}

impl Registry {
    /// Returns the blob's descriptor.
    fn upload(&self, kind: &str, content: &str) -> Value {
        let (begun, digest) =
            (self.call("POST", "blobs/uploads/", "", &[]), sha256(content.as_bytes()));
        let place = &begun.headers.iter().find(|(name, _)| name == "location").unwrap().1;
        let path = format!("{}&digest={digest}", &place[place.find("/v2/").unwrap()..]);
        self.call("PUT", &path, "application/octet-stream", content.as_bytes());
        json!({ "mediaType": kind, "digest": digest, "size": content.len() })
    }
}
