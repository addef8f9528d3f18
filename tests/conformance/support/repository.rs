//! A Helm repository on loopback, filled by the real `helm`, that can be made to misbehave.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use tempfile::TempDir;

use super::tools;

pub(crate) struct Repository {
    pub(crate) url: String,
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
        let (listener, folder) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), TempDir::new().unwrap());
        let behaviour = Arc::<Mutex<Behaviour>>::default();
        let (url, root, shared) = (
            format!("http://{}", listener.local_addr().unwrap()),
            folder.path().to_owned(),
            behaviour.clone(),
        );
        // A client that hangs up is no fault of the server's.
        std::thread::spawn(move || {
            listener.incoming().flatten().for_each(|stream| _ = answer(stream, &root, &shared))
        });
        Self { url, folder, behaviour }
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

fn answer(mut stream: TcpStream, root: &Path, behaviour: &Mutex<Behaviour>) -> std::io::Result<()> {
    let lines = BufReader::new(&stream).lines().map_while(Result::ok);
    let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
    let path =
        head.first().and_then(|line| line.split([' ', '?']).nth(1)).unwrap_or("/").to_owned();
    let authorization =
        head.iter().find_map(|line| line.strip_prefix("authorization: ")).map(str::to_owned);
    let (status, body) = {
        let mut behaviour = behaviour.lock().unwrap();
        behaviour.requests.push((path.clone(), authorization.clone()));
        if behaviour.failures > 0 {
            behaviour.failures -= 1;
            (503, Vec::new())
        } else if behaviour.authorization.is_some() && behaviour.authorization != authorization {
            (401, Vec::new())
        } else {
            std::fs::read(root.join(&path[1..])).map_or((404, Vec::new()), |body| (200, body))
        }
    };
    write!(
        stream,
        "HTTP/1.1 {status} -\r\nconnection: close\r\ncontent-length: {}\r\n\r\n",
        body.len()
    )?;
    stream.write_all(&body)
}
