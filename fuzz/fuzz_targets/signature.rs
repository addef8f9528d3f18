//! Any bytes, as keys or as a signature of any format, give an error or a refusal. Nothing here was ever signed.
#![no_main]

use std::sync::LazyLock;

use jiff::Timestamp;
use pawl_signature::{
    Attached, Attachment, CosignKeys, Detached, Identities, Keyless, Keyring, Provenance,
    SignedChart, Verifier,
};

const DIGEST: &str = "sha256:0000000000000000000000000000000000000000000000000000000000000000";
const EMPTY_ROOT: &[u8] =
    br#"{"mediaType": "application/vnd.dev.sigstore.trustedroot+json;version=0.1"}"#;

static KEYLESS: LazyLock<Keyless> =
    LazyLock::new(|| Keyless::under(EMPTY_ROOT, Identities::new([]).unwrap()).unwrap());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // The keys, four tildes, and the signature.
    let (keys, signature) =
        bytes.split_at(bytes.windows(4).position(|it| it == b"~~~~").unwrap_or(0));
    let (signature, now) = (signature.get(4..).unwrap_or_default(), Timestamp::UNIX_EPOCH);
    let keyring = Keyring::from_secret([("a.asc", keys), ("a.sshpub", keys)]).unwrap_or_default();
    assert!(keyring.verify(Detached { content: b"never signed", signature }, now).is_err());
    let chart =
        SignedChart { name: "never", version: "1", digest: DIGEST, provenance: Some(signature) };
    assert!(Provenance(keyring).verify(chart, now).is_err());

    let payload =
        format!(r#"{{"critical": {{"image": {{"docker-manifest-digest": "{DIGEST}"}}}}}}"#).into();
    let layer = Attachment::Layer {
        payload,
        annotations: serde_json::from_slice(signature).unwrap_or_default(),
    };
    let keys = CosignKeys::from_secret([("a.pub", keys)]);
    for attachment in &[layer, Attachment::Bundle(signature.to_vec())] {
        let attached = || Attached { digest: DIGEST, attachment };
        assert!(KEYLESS.verify(attached(), now).is_err());
        assert!(!keys.as_ref().is_ok_and(|keys| keys.verify(attached(), now).is_ok()));
    }
});
