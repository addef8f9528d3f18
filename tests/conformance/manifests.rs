//! The manifests that users are shown or given.

use std::path::Path;

use crate::support::World;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn texts(folder: &str) -> impl Iterator<Item = (String, String)> {
    std::fs::read_dir(Path::new(ROOT).join(folder)).unwrap().map(|entry| {
        let path = entry.unwrap().path();
        (path.display().to_string(), std::fs::read_to_string(path).unwrap())
    })
}

#[test]
fn the_export_is_the_kustomize_base() {
    let world = World::new();
    let mut kustomize = std::process::Command::new("kustomize");
    let built = kustomize.args(["build", "config"]).current_dir(ROOT).output().unwrap();
    assert!(world.run("pawl install --export -n flux-system").stdout().as_bytes() == built.stdout);
}

/// A dry run, so that no controller follows their URLs.
#[test]
fn the_api_server_takes_every_sample_and_every_manifest_in_the_docs() {
    let world = World::new();
    let readme = ("README.md".to_owned(), include_str!("../../README.md").to_owned());
    let blocks = texts("docs").chain([readme]).flat_map(|(page, text)| {
        let blocks = text.split("```yaml\n").skip(1).map(|rest| rest.split("```").next().unwrap());
        let manifests =
            blocks.filter(|block| block.contains("kind: ") && block.contains("metadata:"));
        manifests.map(|block| (page.clone(), block.to_owned())).collect::<Vec<_>>()
    });
    let (blocks, file) = (blocks.collect::<Vec<_>>(), tempfile::NamedTempFile::new().unwrap());
    assert!(blocks.iter().any(|(page, _)| page.ends_with("rollouts.md")));
    for (origin, text) in texts("config/samples").chain(blocks) {
        let objects = pawl_yaml::documents(text.as_bytes()).map(Result::unwrap);
        let homeless = objects.filter(|it| it.is_object()).map(|mut object| {
            object["metadata"].as_object_mut().unwrap().remove("namespace");
            object.to_string()
        });
        std::fs::write(&file, homeless.collect::<String>()).unwrap();
        let apply = "kubectl apply --server-side --dry-run=server --validate=strict -f";
        let ran = world.run(&format!("{apply} {}", file.path().display()));
        assert_eq!(ran.code, Some(0), "{origin}: {}", ran.err);
    }
}
