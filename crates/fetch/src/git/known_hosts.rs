//! The keys that a `known_hosts` file trusts for one server.

use aws_lc_rs::hmac;
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use pawl_chart::Glob;
use russh::keys::PublicKey;

/// Skips malformed lines, as OpenSSH does, and also `@cert-authority` lines.
pub(super) fn keys_of(text: &str, host: &str, port: u16) -> Vec<PublicKey> {
    let name = if port == 22 { host.to_owned() } else { format!("[{host}]:{port}") }.to_lowercase();
    let (mut trusted, mut revoked) = (Vec::new(), Vec::new());
    for line in text.lines() {
        let (list, hosts, key) = match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["@revoked", hosts, _, key, ..] => (&mut revoked, hosts, key),
            [hosts, _, key, ..] if !hosts.starts_with(['#', '@']) => (&mut trusted, hosts, key),
            _ => continue,
        };
        if names(hosts, &name) {
            list.extend(BASE64.decode(key).ok().and_then(|key| PublicKey::from_bytes(&key).ok()));
        }
    }
    trusted.retain(|key| !revoked.contains(key));
    trusted
}

fn names(hosts: &str, name: &str) -> bool {
    if let Some((salt, hash)) = hosts.strip_prefix("|1|").and_then(|rest| rest.split_once('|')) {
        let (Ok(salt), Ok(hash)) = (BASE64.decode(salt), BASE64.decode(hash)) else { return false };
        let key = hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, &salt);
        return hmac::verify(&key, name.as_bytes(), &hash).is_ok();
    }
    let matches = |pattern: &str| {
        let pattern = pattern.to_lowercase();
        let plain = pattern.strip_prefix('[').and_then(|rest| rest.strip_suffix("]:22"));
        // Only `*` and `?` are special.
        Glob::path(&plain.unwrap_or(&pattern).replace('[', r"\["))
            .is_some_and(|glob| glob.matches(name))
    };
    let patterns = || hosts.split(',');
    patterns().any(matches)
        && !patterns().filter_map(|pattern| pattern.strip_prefix('!')).any(matches)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn key(byte: u8) -> String {
        format!(
            "ssh-ed25519 {}",
            BASE64.encode([&b"\0\0\0\x0bssh-ed25519\0\0\0\x20"[..], &[byte; 32]].concat())
        )
    }

    #[test]
    fn patterns_ports_and_markers_decide_what_is_trusted() {
        for (lines, port, expected) in [
            ("other,A.test KEY comment", 22, 1),
            ("a.test KEY", 2222, 0),
            ("[a.test]:2222\tKEY\r", 2222, 1),
            ("[a.test]:2222 KEY", 22, 0),
            ("[a.test]:22 KEY", 22, 1),
            ("*.t?st KEY", 22, 1),
            ("*.test,!a.* KEY", 22, 0),
            ("#,a.test KEY\n@cert-authority a.test KEY\na.test ssh-ed25519 AAAA", 22, 0),
            ("a.test KEY\n@revoked * KEY", 22, 0),
        ] {
            assert_eq!(
                keys_of(&lines.replace("KEY", &key(1)), "a.test", port).len(),
                expected,
                "{lines}"
            );
        }
    }

    proptest! {
        #[test]
        fn a_line_trusts_no_host_but_its_own(listed in "[ab.]{1,3}", host in "[ab.]{1,3}", noise in "[ -~]{0,30}") {
            let text = format!("{noise}\n{listed} {}\n{noise}", key(1));
            prop_assert_eq!(keys_of(&text, &host, 22).len(), usize::from(listed == host));
        }
    }
}
