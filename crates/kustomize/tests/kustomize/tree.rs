//! Files for one case, written as one text: `kustomization.yaml`, then others after `== path`.

use std::collections::BTreeMap;
use std::process::Command;

use pawl_kustomize::Folder;
use serde_json::Value;
use tempfile::TempDir;

pub(crate) struct Tree(pub(crate) BTreeMap<String, Vec<u8>>);

impl Tree {
    pub(crate) fn new(text: &str) -> Self {
        let text = format!("kustomization.yaml\n{text}");
        let files = text.split("\n== ").filter_map(|part| part.split_once('\n'));
        Self(files.map(|(path, text)| (path.to_owned(), format!("{text}\n").into())).collect())
    }

    pub(crate) fn with(mut self, path: &str, bytes: impl AsRef<[u8]>) -> Self {
        self.0.insert(path.to_owned(), bytes.as_ref().to_vec());
        self
    }

    pub(crate) fn on_disk(&self) -> TempDir {
        let folder = tempfile::tempdir().unwrap();
        for (path, bytes) in &self.0 {
            let path = folder.path().join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, bytes).unwrap();
        }
        folder
    }

    pub(crate) fn kustomize(&self) -> Result<String, String> {
        kustomize(&self.on_disk())
    }

    pub(crate) fn pawl(&self) -> Result<String, String> {
        let objects = pawl_kustomize::build(&self.0, ".").map_err(|error| error.to_string())?;
        Ok(pawl_kustomize::print(&objects))
    }

    /// Both tools print the same bytes, from disk and from memory.
    #[track_caller]
    pub(crate) fn assert_same(&self) {
        let folder = self.on_disk();
        let case = String::from_utf8_lossy(&self.0["kustomization.yaml"]);
        let real = kustomize(&folder).unwrap_or_else(|error| panic!("{case}kustomize: {error}"));
        let ours = self.pawl().unwrap_or_else(|error| panic!("{case}pawl: {error}"));
        assert!(ours == real, "{case}{}", difference(&ours, &real));
        let from_disk = pawl_kustomize::build(&Folder::confined(&folder).unwrap(), ".").unwrap();
        assert_eq!(pawl_kustomize::print(&from_disk), real);
    }
}

pub(crate) fn kustomize(folder: &TempDir) -> Result<String, String> {
    let arguments = ["build", "--load-restrictor", "LoadRestrictionsNone"];
    run(Command::new("kustomize").args(arguments).arg(folder.path()))
}

pub(crate) fn run(command: &mut Command) -> Result<String, String> {
    let output = command.output().expect("the tool on PATH: use `make test`");
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

pub(crate) fn difference(ours: &str, real: &str) -> String {
    let shared = ours.lines().zip(real.lines()).take_while(|(a, b)| a == b).count();
    let near = |text: &str| {
        text.lines().skip(shared.saturating_sub(6)).take(14).collect::<Vec<_>>().join("\n")
    };
    format!("-- pawl:\n{}\n-- the real tool:\n{}", near(ours), near(real))
}

pub(crate) fn documents(text: &str) -> Vec<Value> {
    let all = pawl_yaml::documents(text.as_bytes()).map(Result::unwrap);
    all.filter(Value::is_object).collect()
}

#[track_caller]
pub(crate) fn same(text: &str) {
    Tree::new(text).assert_same();
}

/// Each text is the rest of a kustomization whose resources are `objects`.
#[track_caller]
pub(crate) fn same_for_each(objects: &str, texts: &[&str]) {
    for text in texts {
        same(&format!("resources: [objects.yaml]\n{text}\n== objects.yaml\n{objects}"));
    }
}
