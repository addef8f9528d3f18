//! Clusters that hang.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::support::http::Server;
use crate::support::{World, eventually};
use crate::sync::{KIND, Site, map};

#[test]
fn a_cluster_that_hangs_holds_up_nothing_in_another() {
    let requests = Arc::new(AtomicUsize::new(0));
    let counted = requests.clone();
    let silent = Server::start(None, move |_| {
        counted.fetch_add(1, Ordering::Relaxed);
        loop {
            std::thread::park();
        }
    });
    let world = World::with_flags(&["--concurrent=1"]);
    let site = Site::in_world(world, &[("app/a.yaml", &map("a", "one"))]);
    let config = format!(
        "{{current-context: c, contexts: [{{name: c, context: {{cluster: c, user: u}}}}], \
          users: [{{name: u, user: {{token: t}}}}], clusters: [{{name: c, cluster: {{server: '{}'}}}}]}}",
        silent.url
    );
    site.secret("remote", &[("value", config)]);
    for name in ["one", "two"] {
        site.release(name, "kubeConfig: {secretRef: {name: remote}}");
        site.sync(name, "{path: app, kubeConfig: {secretRef: {name: remote}}}");
    }
    eventually("both controllers to hang", || {
        (requests.load(Ordering::Relaxed) >= 2).then_some(())
    });
    site.release("local", "{}");
    site.sync("app", "{}");
    site.ready("local");
    site.synced("app");
    // None of them has had to give up first.
    for (kind, name) in
        [("HelmRelease", "one"), ("HelmRelease", "two"), (KIND, "one"), (KIND, "two")]
    {
        assert!(!site.get(kind, name)["status"].to_string().contains("cannot reach"));
    }
}
