//! What an owner needs in order to run, or to clean up.

use super::{CLAIM, DATA, PVC, having, with};
use crate::support::assert_contains;
use crate::sync::{KIND, Site, map};

#[test]
fn a_kustomization_prunes_neither_itself_nor_its_source_while_git_has_objects_for_it() {
    let site = Site::new(&[("root/a.yaml", &map("a", "x"))]);
    let source = format!(
        "{{apiVersion: source.toolkit.fluxcd.io/v1, kind: GitRepository, metadata: {{name: repo}}, \
          spec: {{url: '{}', interval: 1h}}}}",
        site.git.url
    );
    let own = [source, site.kustomization("root", "{}")].join("\n---\n");
    site.push(&[("root/sync.yaml", &own)]);
    site.sync("root", "{}");
    site.synced("root");
    site.push(&[("root/sync.yaml", "")]);
    assert_contains(
        &site.held(KIND, "root", "StillInUse"),
        &["/root still has objects in Git", "/repo is needed by"],
    );
    site.push(&[("root/sync.yaml", &own)]);
    site.released(KIND, "root");
    site.living("ConfigMap", "a");
}

#[test]
fn a_service_account_stays_until_its_held_release_is_uninstalled() {
    let site = Site::new(&[("a/x", "x")]);
    site.grant("deployer", "'*'");
    let spec = with(&having(&format!("data: {CLAIM}")), "serviceAccountName: deployer");
    let account = "{apiVersion: v1, kind: ServiceAccount, metadata: {name: deployer}}";
    site.push(&[("a/app.yaml", &[account, &site.helm_release("app", &spec)].join("\n---\n"))]);
    site.sync("a", "{}");
    site.ready("app");
    site.push(&[("a/app.yaml", "")]);
    assert_contains(&site.held(KIND, "a", DATA), &["/deployer is needed by HelmRelease"]);
    site.run("pawl approve ks a -y").stdout();
    site.await_gone(PVC, "data");
    site.await_gone("ServiceAccount", "deployer");
}
