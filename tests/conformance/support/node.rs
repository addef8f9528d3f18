//! What the tests do to the node of scripts/cluster, from inside its network.

use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Once;

use serde_json::json;

use super::{script, sha256};

/// As scripts/cluster sets it.
pub(crate) const NODE: &str = "10.244.0.1";
pub(crate) const PAWL_IMAGE: &str = "localhost/pawl:dev";
/// It has no shell.
pub(crate) const ETCD_IMAGE: &str = "localhost/etcd:3.5.16";
/// The same image, under a later version's name.
pub(crate) const NEXT_ETCD_IMAGE: &str = "localhost/etcd:3.5.99";

/// `None`, with the skip recorded, where no pods can run.
pub(crate) fn is_running() -> Option<()> {
    std::env::var_os("PAWL_TEST_NO_NODE").map_or(Some(()), |_| super::skip("a node"))
}

/// `verb` is stop, start, cut or heal.
pub(crate) fn change(verb: &str, node: &str) {
    script("cluster", &["node", &std::env::var("PAWL_CLUSTER_STATE").unwrap(), verb, node]);
}

/// Lets pods reach a server on loopback, and returns the port.
pub(crate) fn expose(url: &str) -> u16 {
    let (listener, target) = (TcpListener::bind((NODE, 0)).unwrap(), url.replace("http://", ""));
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for near in listener.incoming().flatten() {
            let far = TcpStream::connect(&target).unwrap();
            for (mut from, mut to) in
                [(near.try_clone().unwrap(), far.try_clone().unwrap()), (far, near)]
            {
                std::thread::spawn(move || {
                    (std::io::copy(&mut from, &mut to), to.shutdown(Shutdown::Write))
                });
            }
        }
    });
    port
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
pub(crate) fn load_images() {
    static LOADED: Once = Once::new();
    LOADED.call_once(|| {
        match std::env::var("PAWL_TEST_IMAGE_FILE") {
            Ok(file) => load(&file),
            Err(_) => load_program(env!("CARGO_BIN_EXE_pawl"), PAWL_IMAGE),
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
    let archive = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&archive, etcd_image(tools, names)).unwrap();
    load(archive.path().to_str().unwrap());
}

pub(crate) fn load_program(program: &str, image: &str) {
    let archive = tempfile::NamedTempFile::new().unwrap();
    let path = archive.path().to_str().unwrap();
    script("image", &[program, path, image]);
    load(path);
}

fn load(archive: &str) {
    script("cluster", &["load", &std::env::var("PAWL_CLUSTER_STATE").unwrap(), archive]);
}

/// With the libraries of a debug build of pawl, which are more than etcd's own.
fn etcd_image(tools: &Path, names: &[&str]) -> Vec<u8> {
    let mut layer = tar::Builder::new(Vec::new());
    for program in ["etcd", "etcdutl"] {
        layer.append_path_with_name(tools.join(program), Path::new("bin").join(program)).unwrap();
    }
    let libraries = String::from_utf8(
        Command::new("ldd").arg(env!("CARGO_BIN_EXE_pawl")).output().unwrap().stdout,
    )
    .unwrap();
    for library in libraries.split_whitespace().filter(|word| word.starts_with('/')) {
        layer.append_path_with_name(library, &library[1..]).unwrap();
    }
    let layer = layer.into_inner().unwrap();
    let architecture =
        std::env::consts::ARCH.replace("x86_64", "amd64").replace("aarch64", "arm64");
    let config = json!({ "architecture": architecture, "os": "linux", "config": { "Env": ["PATH=/bin"] },
        "rootfs": { "type": "layers", "diff_ids": [sha256(&layer)] } });
    let manifest = json!([{ "Config": "config.json", "RepoTags": names, "Layers": ["layer.tar"] }]);
    let mut image = tar::Builder::new(Vec::new());
    for (name, content) in [
        ("manifest.json", manifest.to_string().into()),
        ("config.json", config.to_string().into()),
        ("layer.tar", layer),
    ] {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        image.append_data(&mut header, name, &content[..]).unwrap();
    }
    image.into_inner().unwrap()
}
