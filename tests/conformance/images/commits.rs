//! What is committed, and how it is pushed.

use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, mpsc};

use super::{AUTOMATION, LONG_AGO, SEMVER, Shop};
use crate::support::http::{Request, Response};
use crate::support::{Bench, Git, Sshd, assert_contains, eventually};

fn is_push(request: &Request) -> bool {
    request.method == "POST" && request.path.ends_with("/git-receive-pack")
}

fn hook(git: &Git, script: &str) {
    let file = git.folder().join(".git/hooks/pre-receive");
    std::fs::create_dir_all(file.parent().unwrap()).unwrap();
    std::fs::write(&file, format!("#!/bin/sh\n{script}\n")).unwrap();
    std::fs::set_permissions(file, PermissionsExt::from_mode(0o755)).unwrap();
}

#[test]
fn a_new_tag_changes_the_marked_values_and_nothing_else() {
    let Some(shop) = Shop::new() else { return };
    let git = shop.git();
    let marker = |name: &str| format!("# {{\"$imagepolicy\": \"{}:{name}\"}}", shop.namespace);
    let (whole, digest, unselected) = (marker("app"), marker("app:digest"), marker("other:tag"));
    let file = |image: &str, sum: &str| {
        format!(
            "\u{FEFF}# head\r\n---\r\nkind: Pod\r\nmetadata: {{name: shop}}\r\nspec:\r\n     - image: &i '{image}'   {whole}\r\n       \
             again: *i\r\n\r\n---\r\nkind: Job\r\nsum: {sum} {digest}\r\nother: 0.1.0 {unselected}"
        )
    };
    git.link("apps/link.yaml", "../outside.yaml");
    git.commit(&[
        ("apps/deep/er/b.YML", &file("old", "old")),
        ("outside.yaml", &shop.marked("0.1.0")),
        ("apps/typo.yaml", &format!("a: b {}", marker("ap"))),
    ]);
    git.run("update-index --chmod=+x apps/a.yaml");
    git.run("commit -q -m mode");
    git.run("reset -q --hard");
    shop.policy("app", "", &format!("{SEMVER}, digestReflectionPolicy: IfNotPresent"));
    shop.policy("other", "", SEMVER);
    shop.patch("ImagePolicy", "app", "metadata: {labels: {team: a}}");
    let sum = shop.push_image("1.1.0", LONG_AGO);
    shop.scan();
    shop.chosen("app", "1.1.0");
    let template = r#"{{ .AutomationObject.Name }} {{ .Values.team | upper }} {{ len .Changed.Objects }}\n{{ range $file, $objects := .Changed.FileChanges }}{{ range $object, $changes := $objects }}{{ range $changes }}\n{{ $file }} {{ $object.Kind }}/{{ $object.Name }} {{ .OldValue }}{{ end }}{{ end }}{{ end }}"#;
    shop.automate("", &format!(
        "update: {{path: ./apps/}}, policySelector: {{matchLabels: {{team: a}}}}, git: {{commit: {{messageTemplate: \"{template}\", messageTemplateValues: {{team: a}}}}}}"
    ));
    let automation = shop.delivered("1.1.0");
    assert_contains(
        automation.message("Ready"),
        &["apps/typo.yaml: the ImagePolicy ap does not exist"],
    );
    assert_eq!(automation.status()["lastPushCommit"], git.run("rev-parse HEAD"));
    assert_eq!(
        automation.status()["observedSourceRevision"],
        format!("master@sha1:{}", git.run("rev-parse HEAD"))
    );
    assert_eq!(
        git.run("diff --name-status --summary HEAD~1"),
        "M\tapps/a.yaml\nM\tapps/deep/er/b.YML"
    );
    assert_eq!(git.run("diff --summary HEAD~1"), "");
    assert_eq!(
        git.run("show HEAD:apps/deep/er/b.YML"),
        file(&format!("{}:1.1.0@{sum}", shop.image), &sum)
    );
    assert_eq!(
        git.run("log -1 --format=%B"),
        "app A 3\n\na.yaml / 1.0.0\ndeep/er/b.YML Job/ old\ndeep/er/b.YML Pod/shop old"
    );
    git.run("fsck --strict");

    let head = git.run("rev-parse HEAD");
    shop.request(AUTOMATION, "app", &[]);
    assert_eq!(git.run("rev-parse HEAD"), head);
    for (spec, words) in [
        ("update: {path: ap}", "has no folder or file \"ap\""),
        ("update: {path: ../a}", "leads out of the repository"),
        ("git: {commit: {messageTemplate: '{{ .Updated.Files }}'}}", "use .Changed.FileChanges"),
        ("git: {commit: {author: {name: \"a\\nb\"}}}", "no line break"),
    ] {
        shop.automate("", spec);
        shop.failed(AUTOMATION, "app", words);
    }
    assert_eq!(git.run("rev-parse HEAD"), head);
}

#[test]
fn whoever_pushes_first_keeps_their_commit() {
    let Some(shop) = Shop::new() else { return };
    let git = Arc::new(shop.git());
    git.run("config receive.denyCurrentBranch ignore");
    shop.automate("", "");
    shop.delivered("1.0.0");
    // Before the server lists its references for the push, and after that.
    for (tag, is_late) in [("1.1.0", false), ("1.2.0", true)] {
        let (rival, is_done) = (git.clone(), AtomicBool::new(false));
        git.server.intercept(move |request, usual| {
            let is_time =
                if is_late { is_push(request) } else { request.query.ends_with("receive-pack") };
            if is_time && !is_done.swap(true, Ordering::Relaxed) {
                rival.run("reset -q --hard");
                rival.commit(&[("theirs", tag)]);
            }
            usual(request)
        });
        shop.ship(tag);
        assert_eq!(
            (git.file_on("master"), git.run("show master:theirs")),
            (shop.marked(tag), tag.into())
        );
    }
    git.server.recover();
    assert_eq!(git.authors("master"), "bot test bot test test");
}

#[test]
fn a_kill_at_any_request_makes_no_second_commit_and_still_reaches_the_refspec() {
    let Some(shop) = Shop::new() else { return };
    let git = shop.git();
    shop.automate("", "git: {push: {branch: auto, refspec: 'refs/heads/auto:refs/heads/copy'}}");
    shop.ship("1.1.0");
    // Fetches change nothing, so only the requests of the two pushes are points that differ.
    for point in 0..4 {
        let (tag, (reached, wait)) = (format!("2.{point}.0"), mpsc::channel());
        let (seen, is_killed) = (Mutex::new(0..), Arc::new(AtomicBool::new(false)));
        let has_died = is_killed.clone();
        git.server.intercept(move |request, usual| {
            let response = usual(request);
            let is_of_push = is_push(request) || request.query.ends_with("receive-pack");
            if is_of_push && seen.lock().unwrap().next() == Some(point) {
                reached.send(()).unwrap();
                eventually("the kill", || has_died.load(Ordering::Relaxed).then_some(()));
            }
            response
        });
        shop.push_image(&tag, LONG_AGO);
        shop.scan();
        eventually("the request", || wait.try_recv().ok());
        shop.controller.restart();
        is_killed.store(true, Ordering::Relaxed);
        let automation = shop.delivered(&tag);
        assert_eq!(git.authors("auto"), "bot ".repeat(point + 2) + "test");
        assert_eq!(automation.status()["lastPushCommit"], git.run("rev-parse auto"));
        assert_eq!(git.run("rev-parse copy"), git.run("rev-parse auto"));
    }
    assert_eq!(git.authors("master"), "test");

    git.commit_on("copy", &[("theirs", "-")]);
    shop.push_image("3.0.0", LONG_AGO);
    shop.scan();
    shop.failed(AUTOMATION, "app", "refs/heads/copy has commits that auto@sha1:");
    assert_eq!(git.run("show copy:theirs"), "-");
}

#[test]
fn a_hook_gets_the_options_and_its_refusal_is_quoted_and_a_lost_answer_is_no_failure() {
    let Some(shop) = Shop::new() else { return };
    let git = shop.git();
    hook(&git, "echo \"not with $GIT_PUSH_OPTION_0\"; exit 1");
    shop.automate("", "git: {push: {options: {topic: new tags}}}");
    shop.push_image("1.1.0", LONG_AGO);
    shop.scan();
    assert_contains(
        shop.failed(AUTOMATION, "app", "cannot push to").message("Ready"),
        &["hook declined", "not with topic=new tags"],
    );
    git.server.intercept(|request, usual| match usual(request) {
        _ if is_push(request) => Response::bare(400),
        response => response,
    });
    hook(&git, "true");
    assert!(shop.request(AUTOMATION, "app", &[]).is("Ready", "True"));
    assert_eq!(git.authors("master"), "bot test");
}

#[test]
fn commits_are_pushed_over_ssh_with_signatures_that_git_accepts_and_never_on_an_unverified_one() {
    let (Some(shop), Some(sshd)) = (Shop::new(), Sshd::start()) else { return };
    let (git, bench) = (shop.git(), Bench::new());
    sshd.keygen("-t ed25519 -f key", "");
    sshd.write("authorized", &sshd.read("key.pub"));
    shop.secret(
        "ssh",
        &[("identity", sshd.read("key")), ("known_hosts", sshd.known_as("ed25519"))],
    );
    let source =
        format!("url: '{}', secretRef: {{name: ssh}}", sshd.url(git.folder().to_str().unwrap()));
    shop.source("GitRepository", "repo", &source);
    let gpg = "gpg --batch --pinentry-mode loopback --s2k-count 65536 --passphrase open-sesame";
    let with_subkey = format!(
        "{gpg} --quick-generate-key sub@pawl.test ed25519 cert never
         {gpg} --quick-add-key $(gpg --with-colons -K sub@ | awk -F: '/^fpr/ {{print $10; exit}}') rsa2048 sign never
         {gpg} --armor --export-secret-subkeys sub@"
    );
    bench.gpg_key("plain", "ed25519");
    bench.run("ssh-keygen -q -t ed25519 -a 1 -N open-sesame -f ed; ssh-keygen -q -t rsa -b 2048 -N '' -f rsa; sed 's/^/* /' *.pub >signers");
    let keys = [
        ("ssh", "identity", bench.read("ed")),
        ("ssh", "identity", bench.read("rsa")),
        ("gpg", "git.asc", bench.run(&with_subkey).replace('\n', "\r\n")),
        ("gpg", "git.asc", bench.run("gpg --armor --export-secret-keys plain@")),
    ];
    for (round, (kind, entry, key)) in keys.iter().enumerate() {
        shop.secret(
            &format!("key{round}"),
            &[(*entry, &**key), ("password", "open-sesame"), ("passphrase", "open-sesame\n")],
        );
        shop.automate(
            "",
            &format!(
                "git: {{commit: {{signingKey: {{type: {kind}, secretRef: {{name: key{round}}}}}}}}}"
            ),
        );
        shop.fetched(AUTOMATION, "app");
        shop.ship(&format!("2.{round}.0"));
        let git = format!(
            "git -C {} -c gpg.ssh.allowedSignersFile=$HOME/signers",
            git.folder().display()
        );
        bench.run(&format!("{git} verify-commit HEAD; {git} fsck --strict"));
    }
    assert_eq!(git.authors("master"), "bot bot bot bot test");
    shop.assert_untold(AUTOMATION, "sesame");

    shop.secret("trusted", &[("a.asc", bench.read("plain.asc"))]);
    shop.source(
        "GitRepository",
        "repo",
        &format!("{source}, verify: {{secretRef: {{name: trusted}}}}"),
    );
    shop.ship("3.0.0");
    let unsigned = git.commit(&[("apps/a.yaml", &shop.marked("0.1.0"))]);
    assert_contains(
        shop.request(AUTOMATION, "app", &[]).message("Ready"),
        &[&unsigned, "the signature is missing"],
    );
    assert_eq!(git.run("rev-parse HEAD"), unsigned);
}

#[test]
fn a_new_policy_with_a_minimum_age_does_not_take_back_a_tag_that_is_in_git() {
    let Some(shop) = Shop::new() else { return };
    let git = shop.git();
    let head = git.commit(&[("apps/a.yaml", &shop.marked("1.1.0"))]);
    shop.policy("app", "pawl.dev/min-age: 72h", SEMVER);
    shop.push_image("1.1.0", &jiff::Timestamp::now().to_string());
    assert_contains(shop.choice().message("Ready"), &["resolved to 1.0.0", "1.1.0 is too young"]);
    shop.automate("", "");
    assert_contains(shop.delivered("1.0.0").message("Ready"), &["has a later tag"]);
    assert_eq!(git.run("rev-parse HEAD"), head);
    shop.ship("1.2.0");
    assert_eq!(git.file_on("master"), shop.marked("1.2.0"));
}
