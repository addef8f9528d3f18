//! The push hook, beside uploads that stall and sources that cannot be read.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;

use aws_lc_rs::hmac;
use serde_json::json;

use crate::support::World;
use crate::support::http::Request;
use crate::sync::Site;

#[test]
fn a_push_gets_past_stalled_uploads_and_a_source_without_a_spec() {
    let secret = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&secret, "sesame").unwrap();
    let file = secret.path().to_str().unwrap();
    let world = World::with_flags(&["--webhook-addr=127.0.0.1:0", "--webhook-secret-file", file]);
    let site = Site::in_world(world, &[("a", "one")]);
    site.apply(
        "{apiVersion: source.toolkit.fluxcd.io/v1, kind: GitRepository, metadata: {name: stub}}",
    );
    site.fetched("GitRepository", "repo");
    let address = site.controller.url("webhook").replace("http://", "");
    let stall = |_| {
        let mut stream = TcpStream::connect(&address).unwrap();
        let head =
            "POST /hook HTTP/1.1\r\nhost: x\r\nx-gitea-signature: 00\r\ncontent-length: 9000000";
        write!(stream, "{head}\r\n\r\n{}", " ".repeat(200_000)).unwrap();
        stream
    };
    let stalled: Vec<_> = (0..16).map(stall).collect();

    site.git.commit(&[("a", "two")]);
    // It is too large to be kept in memory while its signature is checked.
    let body =
        json!({ "commits": "x".repeat(500_000), "repository": { "clone_url": site.git.url } })
            .to_string();
    let signature = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, b"sesame"), body.as_bytes());
    let mut push = Request::new("POST", "/hook", body.as_bytes());
    push.headers.push(("x-gitea-signature".to_owned(), hex::encode(signature)));
    assert_eq!(push.send(&address).unwrap().status, 200);
    // The push did not have to wait for any of them to be turned away.
    for mut stream in stalled {
        stream.set_nonblocking(true).unwrap();
        assert_eq!(stream.read(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock);
    }
    let revision = site.revision();
    site.until_object("GitRepository", "repo", |it| it.revision() == revision);
}
