//! What the tests do to nodes.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, Once};

use super::{Objects, World, eventually, script, tools};

pub(crate) static PAWL_IMAGE: LazyLock<String> =
    LazyLock::new(|| std::env::var("PAWL_TEST_IMAGE").unwrap_or("localhost/pawl:dev".to_owned()));
/// It has no shell.
pub(crate) const ETCD_IMAGE: &str = "localhost/etcd:3.5.16";
/// The same image, under a later version's name.
pub(crate) const NEXT_ETCD_IMAGE: &str = "localhost/etcd:3.5.99";

/// `None`, with the skip recorded, where no pods can run.
pub(crate) fn is_running() -> Option<()> {
    std::env::var_os("PAWL_TEST_NO_NODE").map_or(Some(()), |_| super::skip("a node"))
}

/// The folder of scripts/cluster. Another cluster has none.
fn state() -> Option<String> {
    std::env::var("PAWL_CLUSTER_STATE").ok()
}

/// `None`, with the skip recorded, on a cluster that scripts/cluster did not start.
pub(crate) fn is_ours() -> Option<()> {
    state().map_or_else(|| super::skip("a throw-away cluster"), |_| Some(()))
}

/// `verb` is stop, start, cut or heal.
pub(crate) fn change(verb: &str, node: &str) {
    script("cluster", &["node", &state().unwrap(), verb, node]);
}

impl World {
    /// Sends a signal, such as KILL, to the first container of a pod.
    pub(crate) fn signal_container(&self, pod: &str, signal: &str) {
        match state() {
            Some(state) => {
                script("cluster", &["kill", &state, &self.container(pod).unwrap().1, signal])
            }
            None => _ = self.beside_container(pod, &format!("kill -{signal} $pid")),
        }
    }

    /// Runs a shell script in the volume of `claim`, which the pod's first container has at `mount`.
    #[track_caller]
    pub(crate) fn in_volume(&self, pod: &str, claim: &str, mount: &str, script: &str) -> String {
        let Some(state) = state() else {
            return self
                .beside_container(pod, &format!("cd /proc/$pid/root{mount} || exit 0; {script}"));
        };
        let folder = format!("{state}/volumes/{}", self.uid("PersistentVolumeClaim", claim));
        let output = Command::new("sh").current_dir(folder).args(["-ec", script]).output().unwrap();
        assert!(output.status.success(), "{script}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// The node and the ID of a pod's first container.
    fn container(&self, pod: &str) -> Option<(String, String)> {
        let pod = self.get("Pod", pod);
        let id = pod["status"]["containerStatuses"][0]["containerID"].as_str()?;
        let node = pod["spec"]["nodeName"].as_str()?;
        Some((node.to_owned(), id.split_once("://")?.1.to_owned()))
    }

    /// Once the container runs, runs a script on its node with its first process in `$pid`.
    #[track_caller]
    fn beside_container(&self, pod: &str, script: &str) -> String {
        let namespace = std::env::var("PAWL_TEST_TUNNEL_NAMESPACE").unwrap();
        let shells = Objects::connect(&namespace).list("Pod");
        eventually(&format!("the container of {pod}"), || {
            let (node, id) = self.container(pod)?;
            let shell = shells.iter().find(|it| {
                it["spec"]["nodeName"] == node && it["metadata"]["labels"]["app"] == "node"
            })?;
            let script = format!(
                "for file in $(grep -ls {id} /proc/[0-9]*/cgroup); do pid=$(echo $file | cut -d/ -f3); \
                   grep -qs '^NSpid:.*[[:space:]]1$' /proc/$pid/status || continue; \
                   result=$({script}; echo found); echo \"$result\"; break; done"
            );
            let name = shell["metadata"]["name"].as_str().unwrap();
            let ran =
                tools::run("kubectl", &["exec", name, "--", "sh", "-ec", &script], &namespace);
            ran.stdout().strip_suffix("found\n").map(str::to_owned)
        })
    }
}

/// The folder with etcd 3.5 and its tools, or `None` with the skip recorded.
pub(crate) fn etcd_tools() -> Option<PathBuf> {
    let tools = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/tools"))
        .arg("etcd-3.5")
        .output()
        .unwrap();
    match tools.status.success() {
        true => Some(String::from_utf8(tools.stdout).unwrap().trim().into()),
        false => super::skip("etcd 3.5"),
    }
}

/// pawl's is made of the binary under test, unless PAWL_TEST_IMAGE_FILE names what `make image` wrote.
/// Another cluster has the images already.
pub(crate) fn load_images() {
    static LOADED: Once = Once::new();
    if state().is_none() {
        return;
    }
    LOADED.call_once(|| {
        match std::env::var("PAWL_TEST_IMAGE_FILE") {
            Ok(file) => load(&file),
            Err(_) => load_program(env!("CARGO_BIN_EXE_pawl"), &PAWL_IMAGE),
        }
        load_etcd_as(&etcd_tools().unwrap(), &[ETCD_IMAGE, NEXT_ETCD_IMAGE]);
    });
}

/// Returns the image of the etcd in this folder, and its version.
pub(crate) fn load_etcd(tools: &Path) -> (String, String) {
    let printed = Command::new(tools.join("etcd")).arg("--version").output();
    let printed = printed.unwrap_or_else(|error| panic!("no etcd in {}: {error}", tools.display()));
    let printed = String::from_utf8(printed.stdout).unwrap();
    let version = printed.lines().find_map(|it| it.strip_prefix("etcd Version: ")).unwrap();
    let image = format!("localhost/etcd:v{version}");
    load_etcd_as(tools, &[&image]);
    (image, version.to_owned())
}

fn load_etcd_as(tools: &Path, names: &[&str]) {
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path().to_str().unwrap();
    let mut args = vec!["etcd-image", folder, tools.to_str().unwrap()];
    args.extend(names.iter().map(|name| name.trim_start_matches("localhost/")));
    script("cluster", &args);
    load(&format!("{folder}/etcd.tar"));
}

pub(crate) fn load_program(program: &str, image: &str) {
    let archive = tempfile::NamedTempFile::new().unwrap();
    let path = archive.path().to_str().unwrap();
    script("image", &[program, path, image]);
    load(path);
}

fn load(archive: &str) {
    script("cluster", &["load", &state().unwrap(), archive]);
}
