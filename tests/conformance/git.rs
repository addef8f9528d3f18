//! GitRepository over HTTP and HTTPS.

use crate::support::http::{Response, basic};
use crate::support::{Certificates, Git, Resource, World, assert_contains};

const KIND: &str = "GitRepository";

fn follow(world: &World, name: &str, git: &Git, spec: &str) {
    world.source(KIND, name, &format!("url: '{}', {spec}", git.url));
}

fn fetch(world: &World, name: &str, git: &Git, spec: &str) -> Resource {
    follow(world, name, git, spec);
    world.fetched(KIND, name)
}

#[test]
fn a_branch_is_followed_shallowly_and_an_unchanged_remote_costs_one_listing() {
    let (world, git) = (World::new(), Git::serve());
    git.commit(&[("a.yaml", "old")]);
    let commit = git.commit(&[("a.yaml", "first"), ("deep/er/ü b.yaml", "b")]);
    let first = fetch(&world, "app", &git, "");
    assert_eq!(first.revision(), format!("master@sha1:{commit}"));
    assert_eq!(
        first.status()["artifact"]["path"],
        format!("gitrepository/{}/app/{commit}.tar.gz", world.namespace)
    );
    assert_eq!(world.paths(&first), "a.yaml deep/er/ü b.yaml");
    assert_contains(&String::from_utf8_lossy(&git.server.requests()[1].body), &["deepen 1"]);

    let same = world.request(KIND, "app", &[]);
    assert_eq!(same.status()["artifact"], first.status()["artifact"]);
    assert_eq!(
        git.server.requests().iter().map(|it| &it.path).collect::<Vec<_>>(),
        ["/app/info/refs"]
    );

    // History is rewritten, and the interval alone brings it.
    world.patch(KIND, "app", "spec: {interval: 1s}");
    world.fetched(KIND, "app");
    git.run("reset -q --hard HEAD~");
    let commit = git.commit(&[("a.yaml", "second")]);
    let second = world.until_object(KIND, "app", |it| it.revision().ends_with(&commit));
    assert_eq!(world.files(&second).into_values().collect::<Vec<_>>(), ["second"]);
}

#[test]
fn each_kind_of_reference_gives_its_commit_and_the_revision_that_flux_writes() {
    let (world, git) = (World::new(), Git::serve());
    let commits = ["0", "1", "2", "3", "4"].map(|n| git.commit(&[("n", n)]));
    git.run(&format!("tag v1.9.0 {}", commits[1]));
    git.run(&format!("tag -a -m note 1.10.0 {}", commits[2]));
    git.run(&format!("update-ref refs/pull/7/head {}", commits[3]));
    for name in ["tag v2.0.0-rc.1", "tag 3.0", "branch team/next"] {
        git.run(name);
    }
    let old = &commits[0];
    let check = |reference: &str, label: &str, n: usize| {
        let source = fetch(&world, "app", &git, &format!("ref: {{{reference}}}"));
        assert_eq!(source.revision(), format!("{label}sha1:{}", commits[n]), "{reference}");
        assert_eq!(world.files(&source)["n"], n.to_string(), "{reference}");
    };
    check("branch: team/next", "team/next@", 4);
    check("tag: v1.9.0, branch: master", "v1.9.0@", 1);
    check("tag: 1.10.0", "1.10.0@", 2);
    check("semver: '>=1', tag: v1.9.0", "1.10.0@", 2);
    check("name: refs/pull/7/head, semver: '*'", "refs/pull/7/head@", 3);
    check("name: refs/tags/1.10.0", "refs/tags/1.10.0@", 2);
    check(&format!("commit: '{old}', name: refs/pull/7/head"), "", 0);
    check(&format!("commit: '{old}', branch: master"), "master@", 0);
    git.run("config uploadpack.allowReachableSHA1InWant true");
    check(&format!("commit: '{old}'"), "", 0);
    assert_contains(
        &String::from_utf8_lossy(&git.server.requests().pop().unwrap().body),
        &["deepen 1"],
    );

    git.run("config uploadpack.allowReachableSHA1InWant false");
    for (reference, words) in [
        ("branch: main", r#"no branch "main"; its branches include ["master", "team/next"]"#),
        ("tag: v9", r#"no tag "v9""#),
        ("semver: 9.x", "no tag in the range 9.x"),
        ("semver: soon", "spec.ref.semver is not a range"),
        ("commit: abc123", "all 40 hex digits"),
        (&format!("commit: {}", "a".repeat(40)), "has no commit aaaa"),
    ] {
        follow(&world, "app", &git, &format!("ref: {{{reference}}}"));
        world.failed(KIND, "app", words);
    }
}

#[test]
fn https_takes_an_authority_and_a_password_or_a_token() {
    let (world, certificates) = (World::new(), Certificates::new());
    let (git, authority) = (Git::serve_with(Some(&certificates)), certificates.read("ca.crt"));
    git.commit(&[("a", "")]);
    git.server.require(&basic("reader:open-sesame"));
    follow(&world, "app", &git, "");
    world.failed(KIND, "app", "UnknownIssuer");
    follow(&world, "app", &git, "secretRef: {name: login}");
    world.failed(KIND, "app", "/login does not exist");
    world.secret(
        "login",
        &[("ca.crt", &*authority), ("username", "reader"), ("password", "sesame-typo")],
    );
    assert_contains(world.request(KIND, "app", &[]).message("Ready"), &["401"]);
    world.secret(
        "login",
        &[("ca.crt", &*authority), ("username", "reader"), ("password", "open-sesame")],
    );
    assert!(world.request(KIND, "app", &[]).is("Ready", "True"));

    git.server.require("Bearer sesame-token");
    world.secret("token", &[("caFile", &*authority), ("bearerToken", "sesame-token\n")]);
    fetch(&world, "token", &git, "secretRef: {name: token}");
    world.source(KIND, "inline", &format!("url: '{}'", git.url.replace("//", "//me:sesame@")));
    world.failed(KIND, "inline", &git.url);
    world.assert_untold(KIND, "sesame");
}

#[test]
fn a_moved_repository_is_followed_but_its_login_stays_behind() {
    let (world, old, new) = (World::new(), Git::serve(), Git::serve());
    let (commit, target) = (new.commit(&[("a", "")]), new.server.url.clone());
    old.server.intercept(move |it, _| {
        Response::bare(301).with("location", &format!("{target}{}?{}", it.path, it.query))
    });
    world.secret("login", &[("username", "reader"), ("password", "open-sesame")]);
    assert!(fetch(&world, "app", &old, "secretRef: {name: login}").revision().ends_with(&commit));
    let logins = |git: &Git| {
        git.server
            .requests()
            .iter()
            .map(|it| it.header("authorization").is_some())
            .collect::<Vec<_>>()
    };
    assert_eq!((logins(&old), logins(&new)), (vec![true], vec![false, false]));
}

#[test]
fn ignore_rules_and_sparse_checkout_choose_the_files() {
    let (world, git) = (World::new(), Git::serve());
    std::os::unix::fs::symlink("../outside", git.folder().join("link")).unwrap();
    git.commit(
        &[".gitignore", ".sops.yaml", "a.png", "apps/a.md", "apps/a.yaml", "apps2/b.yaml"]
            .map(|path| (path, "")),
    );
    let paths = |spec| world.paths(&fetch(&world, "app", &git, spec));
    assert_eq!(paths(""), "apps/a.md apps/a.yaml apps2/b.yaml link");
    assert_eq!(paths(r#"ignore: "/*\n!/apps/*.yaml\n!*.png""#), "a.png apps/a.yaml");
    assert_eq!(paths("sparseCheckout: [./apps/]"), "apps/a.md apps/a.yaml");
    git.commit(&[("apps/.sourceignore", ".*\r\n*.md\r\n")]);
    assert_eq!(paths("ignore: /.*"), "a.png apps/a.yaml apps2/b.yaml link");
    follow(&world, "app", &git, "sparseCheckout: [apps, gone]");
    world.failed(KIND, "app", r#"names "gone""#);
}

#[test]
fn includes_follow_their_own_repository() {
    let (world, app, shared) = (World::new(), Git::serve(), Git::serve());
    app.commit(&[("a", "")]);
    shared.commit(&[("base/b", "first"), ("c", "")]);
    let include = "include: [{repository: {name: shared}}, {repository: {name: shared}, fromPath: ./base, toPath: x/y}, \
        {repository: {name: shared}, fromPath: c, toPath: d}]";
    follow(&world, "app", &app, include);
    world.failed(KIND, "app", "/shared does not exist");
    follow(&world, "shared", &shared, "");
    assert_eq!(world.paths(&world.fetched(KIND, "app")), "a d shared/base/b shared/c x/y/b");

    let commit = shared.commit(&[("base/b", "second")]);
    world.request(KIND, "shared", &[]);
    let updated = world.until_object(KIND, "app", |it| {
        it.status()["includedArtifacts"].to_string().contains(&commit)
    });
    assert_eq!(world.files(&updated)["x/y/b"], "second");

    for (include, words) in [
        ("{repository: {name: shared}, fromPath: gone}", r#"no path "gone""#),
        ("{repository: {name: shared}, toPath: ../x}", "leads out of the repository"),
        ("{repository: {name: app}}", "leads back to this GitRepository"),
    ] {
        follow(&world, "app", &app, &format!("include: [{include}]"));
        world.failed(KIND, "app", words);
    }
}

#[test]
fn submodules_come_at_their_recorded_commits_and_only_our_server_gets_the_login() {
    let (world, app, foreign) = (World::new(), Git::serve(), Git::serve());
    foreign.commit(&[("inner", "recorded")]);
    app.run("init -q ../sibling");
    app.run(&format!("-C ../sibling submodule add -q {} nested", foreign.url));
    app.run("-C ../sibling commit -q -m add");
    app.run("-c protocol.file.allow=always submodule add -q ../sibling vendor/lib");
    app.commit(&[("a", "")]);
    foreign.commit(&[("inner", "later")]);
    app.server.require(&basic("reader:open-sesame"));
    world.secret("login", &[("username", "reader"), ("password", "open-sesame")]);

    assert_eq!(world.paths(&fetch(&world, "app", &app, "secretRef: {name: login}")), "a");
    let whole = fetch(&world, "app", &app, "secretRef: {name: login}, recurseSubmodules: true");
    assert_eq!(world.paths(&whole), "a vendor/lib/nested/inner");
    assert_eq!(world.files(&whole)["vendor/lib/nested/inner"], "recorded");
    assert!(foreign.server.requests().iter().all(|it| it.header("authorization").is_none()));

    foreign.server.intercept(|_, _| Response::bare(404));
    app.commit(&[]);
    assert_contains(
        world.request(KIND, "app", &[]).message("Ready"),
        &["submodule vendor/lib/nested", "404"],
    );
}

#[test]
fn a_server_that_misbehaves_is_named_and_the_last_artifact_stays() {
    let (world, git) = (World::new(), Git::serve());
    follow(&world, "app", &git, "");
    world.failed(KIND, "app", "the repository is empty");
    git.commit(&[("a", "first")]);
    let before = world.request(KIND, "app", &[]);
    git.commit(&[("a", "second")]);
    type Fault = fn(Response) -> Response;
    let faults: [(&str, Fault); 4] = [
        ("/info/refs", |_| Response::ok("<html>Please log in</html>")),
        ("/git-upload-pack", |usual| Response::ok(&usual.body[..usual.body.len() / 2])),
        ("/git-upload-pack", |usual| usual.with("content-length", "9000000000")),
        ("/git-upload-pack", |_| Response::bare(403)),
    ];
    for ((path, fault), words) in
        faults.into_iter().zip(["not Git's", "incomplete", "limit of 1024 MiB", "403"])
    {
        git.server.intercept(
            move |it, usual| if it.path.ends_with(path) { fault(usual(it)) } else { usual(it) },
        );
        let failed = world.request(KIND, "app", &[]);
        assert_contains(failed.message("FetchFailed"), &[&git.url, words]);
        assert_eq!((failed.revision(), &*world.files(&failed)["a"]), (before.revision(), "first"));
    }
    git.server.recover();
    assert_eq!(world.files(&world.request(KIND, "app", &[]))["a"], "second");

    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    world.source(
        KIND,
        "slow",
        &format!("url: 'http://{}/app', timeout: 1s", silent.local_addr().unwrap()),
    );
    world.failed(KIND, "slow", "took longer than 1s");
}
