//! Commits and tags that the real gpg and ssh-keygen have signed.

use std::sync::{Arc, RwLock};

use super::{GIT, MISSING, OTHER_CONTENT, OTHER_KEY};
use crate::support::{Bench, Git, World, assert_contains};
use crate::sync::{KIND, Site, map};

/// The keys `good` and `other`, in one format.
struct Signers {
    bench: Bench,
    is_ssh: bool,
    /// The good key's fingerprint.
    good: String,
}

impl Signers {
    fn new(is_ssh: bool) -> Self {
        let bench = Bench::new();
        let make = |name: &str| {
            match is_ssh {
            true => bench.run(&format!("ssh-keygen -qt ed25519 -N '' -f {name}; cp {name}.pub {name}.sshpub; ssh-keygen -lf {name} | cut -d' ' -f2")),
            false => bench.gpg_key(name, "ed25519"),
        }
        };
        let [good, _] = ["good", "other"].map(make);
        Self { good: good.trim().to_owned(), bench, is_ssh }
    }

    /// The name and the content of a key's entry in the Secret.
    fn entry(&self, key: &str) -> (String, String) {
        let name = format!("{key}.{}", if self.is_ssh { "sshpub" } else { "asc" });
        (name.clone(), self.bench.read(&name))
    }

    fn trust(&self, world: &World, key: &str) {
        let (name, content) = self.entry(key);
        world.secret("keys", &[(&name, content)]);
    }

    fn git(&self, git: &Git, key: &str, line: &str) -> String {
        let signer = match self.is_ssh {
            true => format!("-c gpg.format=ssh -c user.signingkey=$HOME/{key}"),
            false => format!("-c user.signingkey={key}@pawl.test"),
        };
        let folder = git.folder();
        self.bench.run(&format!(
            "git -C {folder:?} -c user.name=Test -c user.email=test@pawl.test {signer} {line}"
        ))
    }

    fn commit(&self, git: &Git, key: &str, note: &str) -> String {
        git.commit(&[("app/a.yaml", &map("a", note))]);
        self.git(git, key, "commit -q --amend --no-edit -S");
        git.run("rev-parse HEAD")
    }

    /// Points `reference` at a copy of its object, in which `sed` has changed something.
    fn alter(&self, git: &Git, kind: &str, reference: &str, sed: &str) {
        self.bench.run(&format!(
            "cd {:?}; git update-ref {reference} $(git cat-file {kind} {reference} | sed '{sed}' | git hash-object -t {kind} -w --stdin)",
            git.folder()
        ));
    }
}

const VERIFY: &str = "verify: {secretRef: {name: keys}}";

#[test]
fn a_commit_must_be_signed_by_a_trusted_key_and_a_refusal_leaves_the_last_good_one() {
    let world = World::new();
    for signers in [false, true].map(Signers::new) {
        let git = Git::serve();
        let first = format!("master@sha1:{}", signers.commit(&git, "good", "one"));
        signers.trust(&world, "good");
        world.source(GIT, "repo", &format!("url: '{}', {VERIFY}", git.url));
        assert_eq!(world.accepts(GIT, "repo", &signers.good).revision(), first);

        let unsigned = git.commit(&[("app/a.yaml", "two")]);
        assert_eq!(world.refuses(GIT, "repo", &[MISSING, &unsigned]), first);
        signers.commit(&git, "other", "three");
        assert_eq!(world.refuses(GIT, "repo", &[OTHER_KEY]), first);
        // Off the branch, or a retry could fetch the commit before it is altered.
        git.run("checkout -q --detach");
        signers.commit(&git, "good", "four");
        let tree = git.run(&format!("rev-parse {unsigned}^{{tree}}"));
        signers.alter(&git, "commit", "HEAD", &format!("1s/.*/tree {tree}/"));
        git.run("checkout -q -B master");
        assert_eq!(world.refuses(GIT, "repo", &[OTHER_CONTENT]), first);

        // A key is added, which does not sign the newest commit either. The one in use is checked again.
        let [good, other] = ["good", "other"].map(|key| signers.entry(key));
        world.secret("keys", &[(&good.0, &good.1), (&other.0, &other.1)]);
        assert_eq!(world.refuses(GIT, "repo", &[OTHER_CONTENT]), first);

        signers.commit(&git, "good", "five");
        assert_contains(
            &world.files(&world.accepts(GIT, "repo", &signers.good))["app/a.yaml"],
            &["five"],
        );
    }
}

#[test]
fn a_tag_must_be_signed_for_its_own_name_and_commit() {
    let world = World::new();
    for signers in [false, true].map(Signers::new) {
        let git = Git::serve();
        signers.trust(&world, "good");
        let follow = |reference: &str, mode: &str| {
            world.source(GIT, "repo", &format!("url: '{}', ref: {{{reference}}}, verify: {{mode: {mode}, secretRef: {{name: keys}}}}", git.url));
        };
        let unsigned = git.commit(&[("a", "one")]);
        signers.git(&git, "good", "tag -s -m signed v1.0.0");
        follow("semver: '*'", "Tag");
        let revision =
            world.accepts(GIT, "repo", "the tag \"v1.0.0\" is signed").revision().to_owned();

        git.run("tag v1.1.0");
        assert_eq!(world.refuses(GIT, "repo", &[MISSING, "v1.1.0"]), revision);
        git.run("tag -a -m unsigned v1.2.0");
        world.refuses(GIT, "repo", &[MISSING, "v1.2.0"]);
        signers.git(&git, "other", "tag -s -m signed v1.3.0");
        world.refuses(GIT, "repo", &[OTHER_KEY]);
        // An old release under a new number.
        git.run("update-ref refs/tags/v1.4.0 refs/tags/v1.0.0");
        world.refuses(GIT, "repo", &[OTHER_CONTENT, "v1.4.0"]);
        // Hidden, or a retry could fetch the tag before it is altered.
        git.run("config transfer.hideRefs refs/tags/v1.5.0");
        signers.git(&git, "good", "tag -s -m signed v1.5.0");
        let later = signers.commit(&git, "good", "two");
        signers.alter(&git, "tag", "refs/tags/v1.5.0", &format!("1s/.*/object {later}/"));
        git.run("config --unset transfer.hideRefs");
        assert_eq!(world.refuses(GIT, "repo", &[OTHER_CONTENT, "v1.5.0"]), revision);

        let [good, other] = ["good", "other"].map(|key| signers.entry(key));
        world.secret("keys", &[(&good.0, &good.1), (&other.0, &other.1)]);
        assert_eq!(world.refuses(GIT, "repo", &[OTHER_CONTENT, "v1.5.0"]), revision);

        // The server claims that a well signed tag is of an earlier commit, and sends that one too.
        signers.git(&git, "good", "tag -s -m signed v1.6.0");
        let lie = [&later, &unsigned].map(|commit| format!("{commit} refs/tags/v1.6.0^{{}}"));
        git.server.intercept(move |request, usual| {
            let mut response = usual(request);
            if request.method == "GET" {
                let listing = String::from_utf8(response.body).unwrap();
                response.body =
                    listing.replace(&lie[0], &lie[1]).replace(" shallow ", " nothing ").into();
            }
            response
        });
        world.refuses(GIT, "repo", &[OTHER_CONTENT, "v1.6.0"]);
        git.server.recover();

        follow("tag: v1.6.0", "TagAndHEAD");
        let both = world.accepts(GIT, "repo", &format!("and the commit {later} is signed"));
        assert_eq!(both.status()["sourceVerificationMode"], "TagAndHEAD");
        follow("name: refs/tags/v1.0.0", "TagAndHEAD");
        world.refuses(GIT, "repo", &[MISSING, &unsigned]);
        follow("branch: master", "Tag");
        world.refuses(GIT, "repo", &["names no tag"]);
    }
}

#[test]
fn nothing_is_applied_from_an_artifact_until_it_is_checked_with_the_present_keys() {
    let (signers, site) = (Signers::new(true), Site::new(&[("app/a.yaml", &map("a", "none"))]));
    signers.commit(&site.git, "good", "one");
    let outer = Git::serve();
    outer.commit(&[("README", "")]);
    site.source(
        GIT,
        "outer",
        &format!("url: '{}', include: [{{repository: {{name: repo}}}}]", outer.url),
    );
    site.sync("app", "{}");
    site.sync("outer", "{path: repo/app, namePrefix: outer-, sourceRef: {name: outer}}");
    site.request(GIT, "repo", &[]);
    let await_maps = || {
        crate::support::eventually("both", || {
            ["a", "outer-a"].iter().all(|it| site.exists("ConfigMap", it)).then_some(())
        })
    };
    let assert_nothing_is_applied = || {
        for (name, map) in [("app", "a"), ("outer", "outer-a")] {
            site.annotate(
                KIND,
                name,
                &format!("reconcile.fluxcd.io/requestedAt: '{}'", jiff::Timestamp::now()),
            );
            site.until_object(KIND, name, |it| {
                !it.is("Ready", "True") && it.message("Ready").contains("GitRepository")
            });
            site.delete("ConfigMap", map);
        }
    };
    let assert_still_gone = || {
        for (name, map) in [("app", "a"), ("outer", "outer-a")] {
            site.until_object(KIND, name, |it| it.is("Ready", "False"));
            assert_contains(site.request(KIND, name, &[]).message("Ready"), &["is not ready"]);
            assert!(!site.exists("ConfigMap", map));
        }
    };
    await_maps();

    // Suspended, it cannot check, and so must not go on offering what it has.
    signers.trust(&site, "good");
    site.patch(GIT, "repo", &format!("spec: {{suspend: true, {VERIFY}}}"));
    assert_nothing_is_applied();
    assert_still_gone();
    site.patch(GIT, "repo", "spec: {suspend: false}");
    await_maps();

    // The key is replaced while the server does not answer.
    let gate = Arc::new(RwLock::new(()));
    let (shut, waiting) = (gate.write().unwrap(), gate.clone());
    site.git.server.intercept(move |request, usual| {
        drop(waiting.read());
        usual(request)
    });
    signers.trust(&site, "other");
    let checking = site.until_object(GIT, "repo", |it| it.is("SourceVerified", "Unknown"));
    assert!(checking.status()["artifact"].is_null());
    assert_nothing_is_applied();
    drop(shut);
    assert_eq!(site.refuses(GIT, "repo", &[OTHER_KEY, &signers.good]), "");
    assert_still_gone();

    signers.trust(&site, "good");
    await_maps();
    site.patch(GIT, "repo", "spec: {suspend: true}");
    signers.trust(&site, "other");
    site.until_object(GIT, "repo", |it| it.status()["artifact"].is_null());
    assert_nothing_is_applied();
    assert_still_gone();
    signers.trust(&site, "good");
    site.patch(GIT, "repo", "spec: {suspend: false}");
    await_maps();

    site.delete("Secret", "keys");
    assert_eq!(site.failed_source("does not exist"), "");
    site.patch(GIT, "repo", "spec: {verify: null}");
    assert!(site.fetched(GIT, "repo").condition("SourceVerified").is_null());
}

#[test]
fn what_was_made_of_an_unverified_commit_is_not_used_and_is_made_again() {
    let chart = |note| {
        [
            ("chart/Chart.yaml", "{apiVersion: v2, name: a, version: 1.0.0}".to_owned()),
            ("chart/templates/a.yaml", map("a", note)),
        ]
    };
    let (signers, site) = (
        Signers::new(true),
        Site::new(&chart("unsigned").each_ref().map(|(name, it)| (*name, &**it))),
    );
    site.source("HelmChart", "chart", "chart: chart, sourceRef: {kind: GitRepository, name: repo}");
    site.apply(
        "{apiVersion: source.extensions.fluxcd.io/v1beta1, kind: ArtifactGenerator, metadata: {name: copy}, spec: {\
           sources: [{alias: chart, kind: HelmChart, name: chart}], \
           artifacts: [{name: copy, copy: [{from: '@chart/a/templates/**', to: '@artifact/'}]}]}}",
    );
    site.sync("app", "{path: ., sourceRef: {kind: ExternalArtifact, name: copy}}");
    let await_note = |note: &str| {
        crate::support::eventually(note, || {
            site.find("ConfigMap", "a").filter(|it| it["data"]["note"] == note)
        })
    };
    await_note("unsigned");

    // The chart keeps its version, and the generator is suspended.
    site.annotate("ArtifactGenerator", "copy", "source.extensions.fluxcd.io/reconcile: disabled");
    site.git.commit(&chart("signed").each_ref().map(|(name, it)| (*name, &**it)));
    signers.git(&site.git, "good", "commit -q --amend --no-edit -S");
    signers.trust(&site, "good");
    site.patch(GIT, "repo", &format!("spec: {{{VERIFY}}}"));
    site.accepts(GIT, "repo", &signers.good);
    assert_contains(
        site.request(KIND, "app", &[]).message("Ready"),
        &["is not verified with its present keys"],
    );
    site.delete("ConfigMap", "a");
    site.request(KIND, "app", &[]);
    assert!(!site.exists("ConfigMap", "a"));
    site.annotate("ArtifactGenerator", "copy", "source.extensions.fluxcd.io/reconcile: null");
    await_note("signed");
}

impl Site {
    fn failed_source(&self, words: &str) -> String {
        self.world.failed(GIT, "repo", words).revision().to_owned()
    }
}
