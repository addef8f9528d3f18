//! Functions whose results are random: their shape is compared, and `helm` must accept ours.

use crate::oracle;

fn text(outcome: oracle::Outcome) -> String {
    String::from_utf8(outcome.unwrap()).unwrap()
}

#[test]
fn random_values_have_helms_shape() {
    let alphabet = |call: &str| format!(r#"{{{{ {call} | splitList "" | uniq | sortAlpha }}}}"#);
    let alphabets =
        ["randAlpha 5000", "randAlphaNum 5000", "randNumeric 500", "randAscii 5000"].map(alphabet);
    let mut cases = vec![
        r#"{{ randAlphaNum 33 | len }} {{ randBytes 7 | b64dec | len }} {{ ne (randAlpha 20) (randAlpha 20) }}"#,
        r#"{{ $seen := dict }}{{ range 300 }}{{ $_ := set $seen (randInt -2 3 | toString) 1 }}{{ end }}{{ $seen }}"#,
        r#"{{ $seen := dict }}{{ range 300 }}{{ $_ := set $seen (shuffle "abé") 1 }}{{ end }}{{ $seen }}"#,
        r#"{{ regexMatch `^[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$` uuidv4 }}"#,
        r#"{{ regexReplaceAll `[./A-Za-z0-9]{53}$` (htpasswd "user" "secret") "HASH" }}"#,
        r#"{{ regexMatch `^[-0-9]{10} [:.0-9]+ [-+]\d{4} \S+ m=\+\d+\.\d{9}$` (toString now) }}"#,
        r#"{{ range list "rsa" "ecdsa" "ed25519" "dsa" }}{{ genPrivateKey . | splitList "\n" | first }}{{ end }}"#,
        r#"{{ genPrivateKey "ecdsa" | len }} {{ genPrivateKey "ed25519" | len }}"#,
        r#"{{ $c := genSelfSignedCert "a" nil nil 1 }}{{ typeOf $c }} {{ regexReplaceAll `(?m)^[^-{\n].*\n` (printf "%+v" $c) "" }}"#,
    ];
    cases.extend(alphabets.iter().map(String::as_str));
    assert!(oracle::assert_agreement(&cases, 0).iter().all(Result::is_ok));
}

#[test]
fn each_decrypts_what_the_other_encrypted() {
    let encrypt =
        r#"{{ encryptAES "a password that is longer than the key" "some plain text, é" }}"#;
    let decrypt =
        |data| format!(r#"{{{{ decryptAES "a password that is longer than the key" "{data}" }}}}"#);
    assert_eq!(text(oracle::helm(&decrypt(text(oracle::pawl(encrypt))))), "some plain text, é");
    assert_eq!(text(oracle::pawl(&decrypt(text(oracle::helm(encrypt))))), "some plain text, é");
}

/// Go parses the authority and checks it against its key before signing with it. The leaf's key is
/// read and written again, so it must come back unchanged.
#[test]
fn each_signs_with_the_others_authority_and_keys() {
    for authority in [
        r#"genCA "ca" 10"#,
        r#"genCAWithKey "ca" 10 (genPrivateKey "ecdsa")"#,
        r#"genCAWithKey "ca" 10 (genPrivateKey "ed25519")"#,
    ] {
        let create = format!(
            r#"{{{{ $ca := {authority} }}}}{{{{ b64enc $ca.Cert | quote }}}} {{{{ b64enc $ca.Key | quote }}}}"#
        );
        let sign = |pair: String| {
            format!(
                r#"{{{{ $ca := buildCustomCert {pair} }}}}
                {{{{- $leaf := genSignedCertWithKey "leaf" (list "10.0.0.1") (list "*.a") 1 $ca $ca.Key }}}}
                {{{{- eq $leaf.Key $ca.Key }}}} {{{{ eq (genSelfSignedCertWithKey "s" nil nil 1 $ca.Key).Key $ca.Key }}}}"#
            )
        };
        assert_eq!(
            text(oracle::helm(&sign(text(oracle::pawl(&create))))),
            "true true",
            "{authority}"
        );
        assert_eq!(
            text(oracle::pawl(&sign(text(oracle::helm(&create))))),
            "true true",
            "{authority}"
        );
    }
}
