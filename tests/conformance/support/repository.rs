//! A Helm repository on loopback, filled by the real `helm`, that can be made to misbehave.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};

use tempfile::TempDir;

use super::http::{Request, Response, Server};
use super::installation::url_for_controller;
use super::tools;

pub(crate) struct Repository {
    pub(crate) url: String,
    pub(crate) server: Server,
    folder: TempDir,
    behaviour: Arc<Mutex<Behaviour>>,
}

#[derive(Default)]
pub(crate) struct Behaviour {
    /// How many of the next requests get a 503.
    pub(crate) failures: usize,
    /// The Authorization header to insist on.
    pub(crate) authorization: Option<String>,
    /// Each request's path and Authorization header.
    pub(crate) requests: Vec<(String, Option<String>)>,
}

impl Repository {
    pub(crate) fn serve() -> Self {
        let (folder, behaviour) = (TempDir::new().unwrap(), Arc::<Mutex<Behaviour>>::default());
        let (root, shared) = (folder.path().to_owned(), behaviour.clone());
        let server = Server::start(None, move |request| answer(request, &root, &shared));
        Self { url: url_for_controller(&server.url), server, folder, behaviour }
    }

    /// Adds the chart `objects` at 1.0.0, which is packed only once.
    pub(super) fn with_objects(self) -> Self {
        static FILES: LazyLock<[(&str, Vec<u8>); 2]> = LazyLock::new(|| {
            let first = Repository::serve();
            first.publish("objects", "1.0.0");
            ["index.yaml", "objects-1.0.0.tgz"]
                .map(|name| (name, std::fs::read(first.file(name)).unwrap()))
        });
        FILES.iter().for_each(|(name, bytes)| std::fs::write(self.file(name), bytes).unwrap());
        self
    }

    pub(crate) fn behaviour(&self) -> MutexGuard<'_, Behaviour> {
        self.behaviour.lock().unwrap()
    }

    pub(crate) fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) fn source(chart: &str) -> PathBuf {
        Path::new(env!("CARGO_MANIFEST_DIR")).join("charts-testdata").join(chart)
    }

    pub(crate) fn publish(&self, chart: &str, version: &str) {
        self.package(&Self::source(chart), version);
    }

    /// Publishes a copy of a chart after `edit` has changed its folder.
    pub(crate) fn publish_edited(&self, chart: &str, version: &str, edit: impl FnOnce(&Path)) {
        let scratch = TempDir::new().unwrap();
        assert!(
            std::process::Command::new("cp")
                .arg("-r")
                .args([Self::source(chart), scratch.path().into()])
                .status()
                .unwrap()
                .success()
        );
        edit(&scratch.path().join(chart));
        self.package(&scratch.path().join(chart), version);
    }

    fn package(&self, chart: &Path, version: &str) {
        let folder = self.folder.path().to_str().unwrap();
        tools::run(
            "helm",
            &["package", chart.to_str().unwrap(), "--version", version, "-d", folder],
            "default",
        )
        .stdout();
        tools::run("helm", &["repo", "index", folder], "default").stdout();
    }

    pub(crate) fn replace_in(file: &Path, old: &str, new: &str) {
        let text = std::fs::read_to_string(file).unwrap();
        assert!(text.contains(old), "{old:?} is not in {text}");
        std::fs::write(file, text.replace(old, new)).unwrap();
    }
}

fn answer(request: &Request, root: &Path, behaviour: &Mutex<Behaviour>) -> Response {
    let authorization = request.header("authorization").map(str::to_owned);
    let mut behaviour = behaviour.lock().unwrap();
    behaviour.requests.push((request.path.clone(), authorization.clone()));
    if behaviour.failures > 0 {
        behaviour.failures -= 1;
        Response::bare(503)
    } else if behaviour.authorization.is_some() && behaviour.authorization != authorization {
        Response::bare(401)
    } else {
        std::fs::read(root.join(&request.path[1..])).map_or(Response::bare(404), Response::ok)
    }
}
