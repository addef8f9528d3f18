//! Generated certificates and hashes are real: an independent reader verifies them.

use std::collections::HashSet;

use aws_lc_rs::signature::{RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey};
use x509_parser::extensions::GeneralName;
use x509_parser::pem::Pem;

use crate::render;

#[test]
fn a_signed_certificate_chains_to_its_authority() {
    let source = r#"{{ $ca := genCA "root" 365 }}
        {{- $leaf := genSignedCert "leaf" (list "10.0.0.1") (list "*.svc") 30 $ca }}
        {{- $ca.Cert }}{{ $leaf.Cert }}{{ $leaf.Key }}"#;
    let output = render(source).unwrap();
    let blocks: Vec<Pem> = Pem::iter_from_buffer(output.as_bytes()).map(Result::unwrap).collect();
    let (authority, leaf) = (blocks[0].parse_x509().unwrap(), blocks[1].parse_x509().unwrap());

    let key = UnparsedPublicKey::new(
        &RSA_PKCS1_2048_8192_SHA256,
        &authority.public_key().subject_public_key,
    );
    for certificate in [&authority, &leaf] {
        key.verify(certificate.tbs_certificate.as_ref(), certificate.signature_value.as_ref())
            .unwrap();
        assert_eq!(certificate.issuer().to_string(), "CN=root");
        let usage = certificate.extended_key_usage().unwrap().unwrap().value;
        assert!(usage.server_auth && usage.client_auth);
    }
    assert!(authority.is_ca() && authority.key_usage().unwrap().unwrap().value.key_cert_sign());
    assert!(!leaf.is_ca());
    assert_eq!(leaf.subject().to_string(), "CN=leaf");
    assert_eq!(
        leaf.validity.not_after.timestamp() - leaf.validity.not_before.timestamp(),
        30 * 86_400
    );
    let names = &leaf.subject_alternative_name().unwrap().unwrap().value.general_names;
    assert_eq!(*names, [GeneralName::DNSName("*.svc"), GeneralName::IPAddress(&[10, 0, 0, 1])]);

    assert_eq!(blocks[2].label, "RSA PRIVATE KEY");
    let pair = aws_lc_rs::rsa::KeyPair::from_der(&blocks[2].contents).unwrap();
    let public = aws_lc_rs::signature::KeyPair::public_key(&pair);
    assert_eq!(public.as_ref(), leaf.public_key().subject_public_key.as_ref());
}

#[test]
fn rsa_keys_have_the_sizes_and_the_form_of_sprigs() {
    for (source, bits) in [
        (r#"{{ genPrivateKey "rsa" }}"#, 4096),
        (r#"{{ (genCA "root" 1).Key }}"#, 2048),
        (r#"{{ (genSelfSignedCert "leaf" nil nil 1).Key }}"#, 2048),
    ] {
        let block = pem::parse(render(source).unwrap()).unwrap();
        assert_eq!(block.tag(), "RSA PRIVATE KEY");
        let pkcs1 = aws_lc_rs::rsa::KeyPair::from_der(block.contents()).unwrap();
        assert_eq!(8 * pkcs1.public_modulus_len(), bits, "{source}");
    }
}

#[test]
fn an_authority_with_another_key_cannot_sign() {
    let source = r#"{{ $key := genPrivateKey "ecdsa" }}{{ $ca := genCAWithKey "root" 1 $key }}
        {{- $mixed := buildCustomCert (b64enc $ca.Cert) (genPrivateKey "ecdsa" | b64enc) }}
        {{- genSignedCertWithKey "leaf" nil nil 1 $mixed $key }}"#;
    assert!(render(source).unwrap_err().to_string().contains("key does not match"));
}

#[test]
fn a_password_hash_verifies() {
    let hash = render(r#"{{ bcrypt "secret" }}"#).unwrap();
    assert!(hash.starts_with("$2a$10$") && bcrypt::verify("secret", &hash).unwrap());
}

#[test]
fn a_certificate_is_the_same_however_it_is_read() {
    let source = r#"{{ $ca := genCA "root" 1 }}{{ $read := toJson $ca | fromJson }}
        {{- eq $read.Cert $ca.Cert }} {{ eq $read.Key $ca.Key }} {{ eq $ca.Key (genCA "root" 1).Key }}"#;
    assert_eq!(render(source).unwrap(), "true true false");
}

#[test]
fn no_key_is_given_twice() {
    let source = r#"{{ range 3 }}{{ (genCA "root" 1).Key | sha256sum }} {{ end }}"#;
    let output = render(source).unwrap() + &render(source).unwrap();
    assert_eq!(output.split_whitespace().collect::<HashSet<_>>().len(), 6);
}
