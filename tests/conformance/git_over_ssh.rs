//! GitRepository over SSH.

use crate::support::{Git, Resource, Sshd, World, assert_contains, yaml};

const KIND: &str = "GitRepository";

/// The GitRepository `app`, which has tried in vain without its Secret.
fn start() -> Option<(World, Sshd, Git)> {
    let (sshd, world, git) = (Sshd::start()?, World::new(), Git::serve());
    git.commit(&[("a", "first")]);
    let url = sshd.url(git.folder().to_str().unwrap());
    world.source(KIND, "app", &format!("url: '{url}', secretRef: {{name: ssh}}"));
    world.failed(KIND, "app", "/ssh does not exist");
    Some((world, sshd, git))
}

fn fetch_with(world: &World, identity: &str, known_hosts: &str, password: &str) -> Resource {
    world.secret(
        "ssh",
        &[("identity", identity), ("known_hosts", known_hosts), ("password", password)],
    );
    world.request(KIND, "app", &[])
}

#[test]
fn each_kind_of_key_logs_in() {
    let Some((world, sshd, git)) = start() else { return };
    for (name, args, passphrase) in [
        ("plain", "-t ed25519", ""),
        ("locked", "-t ed25519 -a 1", "open-sesame"),
        ("pem", "-t rsa -b 2048 -m PEM", ""),
        ("locked-pem", "-t ecdsa -m PEM", "open-sesame"),
        ("p384", "-t ecdsa -b 384 -m PKCS8", ""),
    ] {
        sshd.keygen(&format!("{args} -f {name}"), passphrase);
        sshd.write("authorized", &sshd.read(&format!("{name}.pub")));
        let commit = git.commit(&[("a", name)]);
        let source = fetch_with(&world, &sshd.read(name), &sshd.known_as("ed25519"), passphrase);
        assert_eq!(
            source.message("Ready"),
            format!("stored artifact for revision 'master@sha1:{commit}'")
        );
        assert_eq!(world.files(&source)["a"], name);
    }

    // This scans the server for its host key, and makes a key as `flux bootstrap` does.
    let made = yaml(
        &world
            .run(&format!("flux create secret git ssh --url {} --export", sshd.url("/app")))
            .stdout(),
    );
    let part = |key| made["stringData"][key].as_str().unwrap();
    sshd.write("authorized", part("identity.pub"));
    assert!(fetch_with(&world, part("identity"), part("known_hosts"), "").is("Ready", "True"));
}

#[test]
fn only_a_known_host_is_trusted_and_refusals_say_why() {
    let Some((world, sshd, _git)) = start() else { return };
    sshd.keygen("-t ed25519 -f key", "");
    sshd.keygen("-t ed25519 -a 1 -f stranger", "open-sesame");
    sshd.write("authorized", &sshd.read("key.pub"));
    let (key, stranger, host) = (sshd.read("key"), sshd.read("stranger"), sshd.known_as("ecdsa"));
    for (identity, known_hosts, password, words) in [
        (&key, &String::new(), "", "has no key known_hosts"),
        (&key, &host.replace("127.0.0.1", "127.0.0.2"), "", "has no host key for 127.0.0.1"),
        (&key, &sshd.known_as("stranger"), "", "is not the one in known_hosts"),
        (&stranger, &host, "sesame-typo", "its password does not decrypt"),
        (&stranger, &host, "open-sesame", "the server does not accept"),
    ] {
        let refused = fetch_with(&world, identity, known_hosts, password);
        assert_contains(refused.message("FetchFailed"), &[words]);
        assert!(refused.status()["artifact"].is_null());
    }
    sshd.write("known_hosts", &sshd.known_as("rsa"));
    sshd.keygen("-H -f known_hosts", "");
    assert!(fetch_with(&world, &key, &sshd.read("known_hosts"), "").is("Ready", "True"));
    world.assert_untold(KIND, "sesame");
    world.assert_untold(KIND, stranger.lines().nth(2).unwrap());
}

#[test]
fn a_path_reaches_git_as_it_is_written() {
    let Some((world, sshd, git)) = start() else { return };
    sshd.keygen("-t ed25519 -f key", "");
    sshd.write("authorized", &sshd.read("key.pub"));
    fetch_with(&world, &sshd.read("key"), &sshd.known_as("ed25519"), "");
    let odd = git.folder().with_file_name("it's $HOME; a!");
    let url = sshd.url(odd.to_str().unwrap());
    world.source(KIND, "odd", &format!("url: {url:?}, secretRef: {{name: ssh}}"));
    world.failed(KIND, "odd", "it's $HOME; a!' does not appear to be a git repository");
    std::fs::rename(git.folder(), odd).unwrap();
    assert_eq!(world.paths(&world.fetched(KIND, "odd")), "a");
}
