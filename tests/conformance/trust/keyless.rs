//! Keyless signatures under a root that the test makes. The real cosign judges each one too.

use super::cosign::{Format, follow};
use super::sigstore::{ISSUER, Signing, Sigstore};
use super::{OCI, start};
use crate::support::http::Response;
use crate::support::{Bench, Registry, World};

const GOOD: Signing = Signing { subject: "release@pawl.test", logged_after: Some(5) };
const IDENTITY: &str = r"matchOIDCIdentity: [{issuer: '^nobody$', subject: '.*'}, {issuer: '^https://issuer\.pawl\.test$', subject: '^release@'}]";

fn cosign_accepts(bench: &Bench, format: Format, image: &str) -> Result<(), String> {
    let program = match format {
        Format::Tag => {
            "SIGSTORE_ROOT_FILE=authority.pem SIGSTORE_CT_LOG_PUBLIC_KEY_FILE=ct.pub SIGSTORE_REKOR_PUBLIC_KEY=rekor.pub $PAWL_TEST_COSIGN_2 verify --offline"
        }
        Format::Bundle => "cosign verify --trusted-root root.json",
    };
    let output = bench.attempt(&format!("{program} --allow-http-registry --certificate-oidc-issuer {ISSUER} --certificate-identity-regexp ^release@ {image}"));
    output
        .status
        .success()
        .then_some(())
        .ok_or(String::from_utf8_lossy(&output.stderr).into_owned())
}

#[test]
fn pawl_and_cosign_agree_on_identity_expiry_log_entry_and_authority() {
    let Some(registry) = Registry::start() else { return };
    let (world, bench, [trusted, other]) =
        (World::new(), Bench::new(), [(); 2].map(|()| Sigstore::new()));
    trusted.save(&bench);
    world.secret("root", &[("trusted_root.json", trusted.root())]);
    follow(&world, &registry, &format!("trustedRootSecretRef: {{name: root}}, {IDENTITY}"));
    for (number, (sigstore, signing, refusal)) in [
        (&trusted, GOOD, None),
        (
            &trusted,
            Signing { subject: "intern@pawl.test", ..GOOD },
            Some("another identity: the subject \"intern@pawl.test\""),
        ),
        (&trusted, Signing { logged_after: Some(3600), ..GOOD }, Some("xpired")),
        (&trusted, Signing { logged_after: None, ..GOOD }, Some("no entry in a transparency log")),
        (&other, GOOD, Some("not valid")),
    ]
    .into_iter()
    .enumerate()
    {
        for format in Format::ALL {
            let digest = registry.push_files("latest", &[("a", &format!("{number} {format:?}"))]);
            sigstore.sign(&registry, format, &digest, signing);
            let verdict =
                cosign_accepts(&bench, format, &format!("{}/app@{digest}", registry.address()));
            assert_eq!(verdict.is_ok(), refusal.is_none(), "{number} {format:?}: {verdict:?}");
            match refusal {
                None => {
                    assert!(world.accepts(OCI, "app", GOOD.subject).revision().ends_with(&digest))
                }
                Some(words) => {
                    assert!(!world.refuses(OCI, "app", &[words, &digest]).ends_with(&digest))
                }
            }
        }
    }
}

#[test]
fn the_public_root_comes_through_tuf_and_one_that_was_tampered_with_is_refused() {
    let Some(registry) = Registry::start() else { return };
    let (bench, [sigstore, other]) = (Bench::new(), [(); 2].map(|()| Sigstore::new()));
    let (mirror, first) = sigstore.mirror();
    bench.write("first.json", first);
    let world = start([
        format!("TUF_MIRROR={}", mirror.url),
        format!("TUF_ROOT_JSON={}", bench.file("first.json").display()),
    ]);
    let digest = registry.push_files("latest", &[("a", "one")]);
    other.sign(&registry, Format::Bundle, &digest, GOOD);
    mirror.intercept(move |request, usual| match request.path.ends_with("trusted_root.json") {
        true => Response::ok(other.root()),
        false => usual(request),
    });
    follow(&world, &registry, IDENTITY);
    assert_eq!(world.refuses(OCI, "app", &["cannot get Sigstore's trusted root"]), "");
    mirror.recover();
    world.refuses(OCI, "app", &["not valid"]);
    sigstore.sign(&registry, Format::Bundle, &digest, GOOD);
    world.accepts(OCI, "app", GOOD.subject);

    follow(&world, &registry, "matchOIDCIdentity: []");
    world.accepts(OCI, "app", "anyone is accepted");
    follow(&world, &registry, "matchOIDCIdentity: [{issuer: '(', subject: a}]");
    assert_eq!(world.refuses(OCI, "app", &["matchOIDCIdentity has an invalid pattern"]), "");
}
