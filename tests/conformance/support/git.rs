//! A Git repository on loopback, served by the real `git http-backend`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;

use super::Certificates;
use super::http::{self, Request, Response, Server};
use super::installation::url_for_controller;

pub(crate) struct Git {
    pub(crate) url: String,
    pub(crate) server: Server,
    root: TempDir,
}

impl Git {
    /// Empty, and on the branch master.
    pub(crate) fn serve() -> Self {
        Self::serve_with(None)
    }

    pub(crate) fn serve_with(tls: Option<&Certificates>) -> Self {
        let root = TempDir::new().unwrap();
        let served = root.path().to_owned();
        let server = Server::start(tls, move |request| backend(request, &served));
        let git = Self { url: format!("{}/app", url_for_controller(&server.url)), server, root };
        std::fs::create_dir(git.folder()).unwrap();
        git.run("init -q -b master");
        git
    }

    /// The work tree.
    pub(crate) fn folder(&self) -> PathBuf {
        self.root.path().join("app")
    }

    /// Runs `git` in the work tree with arguments that are split at spaces, and returns what it prints.
    #[track_caller]
    pub(crate) fn run(&self, args: &str) -> String {
        let identity = ["-c", "user.name=Test", "-c", "user.email=test@pawl.test"];
        let output = git(&self.folder()).args(identity).args(args.split(' ')).output().unwrap();
        assert!(output.status.success(), "git {args}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }

    /// Puts a symbolic link in place of whatever is at `path`, for the next commit.
    pub(crate) fn link(&self, path: &str, target: &str) {
        let path = self.folder().join(path);
        _ = std::fs::remove_file(&path).or_else(|_| std::fs::remove_dir_all(&path));
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::os::unix::fs::symlink(target, path).unwrap();
    }

    /// Writes files by path and commits them, with any other change to the work tree. Returns the hash.
    #[track_caller]
    pub(crate) fn commit(&self, files: &[(&str, &str)]) -> String {
        write_files(&self.folder(), files);
        self.run("add -A");
        self.run("commit -q --allow-empty -m change");
        self.run("rev-parse HEAD")
    }
}

pub(crate) fn write_files(folder: &Path, files: &[(&str, &str)]) {
    for (path, text) in files {
        let path = folder.join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
}

/// With none of the user's settings.
fn git(folder: &Path) -> Command {
    let mut git = Command::new("git");
    git.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("GIT_CONFIG_NOSYSTEM", "1");
    git.current_dir(folder);
    git
}

fn backend(request: &Request, root: &Path) -> Response {
    let mut command = git(root);
    command.arg("http-backend").env("GIT_PROJECT_ROOT", root).envs([
        ("GIT_HTTP_EXPORT_ALL", "1"),
        ("REQUEST_METHOD", &request.method),
        ("PATH_INFO", &request.path),
        ("QUERY_STRING", &request.query),
        ("CONTENT_TYPE", request.header("content-type").unwrap_or_default()),
    ]);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let Ok(mut process) = command.spawn() else { return Response::bare(410) };
    _ = process.stdin.take().unwrap().write_all(&request.body);
    let mut output = &process.wait_with_output().unwrap().stdout[..];
    let headers = http::read_headers(&mut output);
    let status = http::find(&headers, "status").map_or(200, |status| status[..3].parse().unwrap());
    Response { status, headers, body: output.to_vec() }
}
