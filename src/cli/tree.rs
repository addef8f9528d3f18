//! `pawl tree`.

use std::collections::HashSet;

use anyhow::Result;
use pawl_cluster::{Cluster, Object, ObjectId};
use pawl_prune::Owner;
use serde_json::Value;

use super::catalog::Live;
use super::cause::{members, problem, source};
use super::connect::Connection;
use super::handle::{Handle, Named};
use super::output::{self, one_line};

pub(super) async fn run(named: Named, connection: &Connection) -> Result<()> {
    let handle = Handle::new(connection.client().await?, &named)?;
    let root = handle.object().await?;
    let live = Live::list(&Cluster::new(handle.client.clone()), &handle.key.namespace).await?;
    let mut tree = Tree { live: &live, shown: HashSet::new(), text: String::new() };
    // A source manages nothing, so its tree is of those that read it.
    tree.add(&root.id, Some(&root), ("", ""), root.id.group().starts_with("source."));
    Ok(output::data(&tree.text)?)
}

struct Tree<'a> {
    live: &'a Live,
    /// The objects whose members have been listed. A Kustomization often contains itself.
    shown: HashSet<String>,
    text: String,
}

impl Tree<'_> {
    fn add(
        &mut self,
        id: &ObjectId,
        object: Option<&Object>,
        (branch, indent): (&str, &str),
        lists_readers: bool,
    ) {
        let body = object.map_or(&Value::Null, Object::body);
        let state = match object.and_then(|_| problem(id, body)) {
            _ if body["spec"]["suspend"] == true => "  suspended".to_owned(),
            Some((has_failed, why)) => format!("  {} {why}", if has_failed { "✗" } else { "◎" }),
            None => String::new(),
        };
        self.text += &format!("{branch}{}\n", one_line(&format!("{id}{state}")));
        if object.is_none() || !self.shown.insert(id.to_string()) {
            return;
        }
        let reads_it = |it: &&Object| {
            source(&it.id, it.body()).is_some_and(|source| source.identity() == id.identity())
        };
        let readers =
            self.live.0.iter().filter(|_| lists_readers).filter(reads_it).map(|it| it.id.clone());
        let children = Vec::from_iter(members(id, body).into_iter().chain(readers));
        let is_remote = Owner::parse(id, body).is_some_and(|it| it.cluster().is_some());
        for (index, child) in children.iter().enumerate() {
            let (branch, below) = if index + 1 == children.len() {
                ("└── ", "    ")
            } else {
                ("├── ", "│   ")
            };
            let lists_readers = lists_readers
                && child.group().starts_with("source.")
                && id.group().starts_with("source.");
            let object = self.live.find(child).filter(|_| !is_remote);
            self.add(
                child,
                object,
                (&format!("{indent}{branch}"), &format!("{indent}{below}")),
                lists_readers,
            );
        }
    }
}
