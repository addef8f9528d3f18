//! The life of a pull request, with a stand-in for the APIs of GitHub and GitLab. `make test-images` has the real Gitea.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::{AUTOMATION, Shop};
use crate::support::http::{Request, Response};
use crate::support::{Git, assert_contains};

type Requests = Arc<Mutex<Vec<Value>>>;

/// It begins with one from a fork's branch of the same name.
fn forge(git: &Git, list: &'static str) -> Requests {
    let is_gitlab = list.contains("v4");
    let open = if is_gitlab { "opened" } else { "open" };
    let new = move |number: usize, from: u8| match is_gitlab {
        true => json!({ "iid": number, "web_url": format!("web/{number}"), "state": open,
            "source_branch": "auto", "target_branch": "master", "source_project_id": from, "target_project_id": 1 }),
        false => json!({ "number": number, "html_url": format!("web/{number}"), "state": open,
            "head": { "ref": "auto", "repo": { "id": from } }, "base": { "ref": "master", "repo": { "id": 1 } } }),
    };
    let requests = Requests::new(vec![new(0, 2)].into());
    let stored = requests.clone();
    git.server.intercept(move |request, usual| {
        let Some(rest) = request.path.strip_prefix(list) else {
            return usual(&Request { path: request.path.replace("/team", ""), ..request.clone() });
        };
        assert_eq!(request.header("authorization"), Some("Bearer open-sesame"));
        let (mut all, mut body) = (
            stored.lock().unwrap(),
            serde_json::from_slice::<Value>(&request.body).unwrap_or_default(),
        );
        let number = match (&*request.method, is_gitlab) {
            ("GET", _) => {
                let is_wanted =
                    |it: &&Value| request.query.contains("state=all") || it["state"] == open;
                return Response::ok(
                    json!(Vec::from_iter(all.iter().filter(is_wanted))).to_string(),
                );
            }
            ("POST", _) => {
                let fields =
                    if is_gitlab { ["source_branch", "target_branch"] } else { ["head", "base"] };
                assert_eq!(
                    fields.map(|it| body.as_object_mut().unwrap().remove(it).unwrap()),
                    ["auto", "master"]
                );
                let number = all.len();
                all.push(new(number, 1));
                number
            }
            ("PUT", true) | ("PATCH", false) => rest[1..].parse().unwrap(),
            _ => return Response::bare(405),
        };
        if body["state_event"] == "close" {
            body["state"] = json!("closed");
        }
        json_patch::merge(&mut all[number], &body);
        Response {
            status: if rest.is_empty() { 201 } else { 200 },
            ..Response::ok(all[number].to_string())
        }
    });
    requests
}

fn follows_the_tags(name: &str, list: &'static str) {
    let Some(shop) = Shop::new() else { return };
    let git = shop.git();
    let requests = forge(&git, list);
    let states =
        || Vec::from_iter(requests.lock().unwrap().iter().map(|it| it["state"] == "closed"));
    shop.secret("login", &[("username", "bot"), ("password", "open-sesame")]);
    shop.source(
        "GitRepository",
        "repo",
        &format!("url: '{}', secretRef: {{name: login}}", git.url.replace("/app", "/team/app")),
    );
    shop.automate(&format!("pawl.dev/pull-request: {name}"), "git: {push: {branch: auto}}");
    shop.delivered("1.0.0");
    assert_eq!(states(), [false]);
    assert_contains(shop.ship("1.1.0").message("Ready"), &["the pull request web/1 is open"]);

    // An unrelated commit leaves the branch alone, and the next tag starts from it.
    let proposed = git.run("rev-parse auto");
    git.commit(&[("unrelated", "-")]);
    shop.request(AUTOMATION, "app", &[]);
    assert_eq!(git.run("rev-parse auto"), proposed);
    shop.ship("1.2.0");
    assert_eq!(
        (git.run("rev-parse auto~1"), git.file_on("auto")),
        (git.run("rev-parse master"), shop.marked("1.2.0"))
    );
    assert_contains(
        &requests.lock().unwrap()[1].to_string(),
        &["` apps/a.yaml `: ` 1.0.0 ` → ` 1.2.0 `"],
    );
    assert_eq!(states(), [false, false]);

    // One that a person has closed stays closed.
    requests.lock().unwrap()[1]["state"] = json!("closed");
    assert_contains(shop.request(AUTOMATION, "app", &[]).message("Ready"), &["was closed"]);
    shop.ship("1.3.0");
    assert_eq!(states(), [false, true, false]);

    git.commit(&[("apps/a.yaml", &shop.marked("1.3.0"))]);
    shop.request(AUTOMATION, "app", &[]);
    assert_eq!(states(), [false, true, true]);

    // One that pawl has closed comes back when it is needed again.
    git.commit(&[("apps/a.yaml", &shop.marked("1.0.0"))]);
    shop.request(AUTOMATION, "app", &[]);
    assert_eq!(states(), [false, true, true, false]);

    // What a person adds to the branch is kept, even by amending pawl's commit.
    shop.ship("1.4.0");
    git.run("checkout -q auto");
    std::fs::write(git.folder().join("unrelated"), "amended").unwrap();
    git.run("commit -q -a --amend --no-edit");
    git.run("checkout -q master");
    for tag in ["1.5.0", "1.6.0"] {
        shop.ship(tag);
        assert_eq!(
            (git.run("show auto:unrelated"), git.file_on("auto")),
            ("amended".into(), shop.marked(tag))
        );
    }
    assert_eq!(states(), [false, true, true, false]);
    // Once that is merged, the branch starts from the base again.
    json_patch::merge(
        &mut requests.lock().unwrap()[3],
        &json!({ "state": "closed", "merged_at": super::LONG_AGO }),
    );
    git.run("merge -q --squash auto");
    git.commit(&[]);
    shop.ship("1.7.0");
    assert_eq!(git.run("rev-parse auto~1"), git.run("rev-parse master"));
    assert_eq!(states(), [false, true, true, true, false]);
    git.run("fsck --strict");
    shop.assert_untold(AUTOMATION, "sesame");
}

#[test]
fn one_pull_request_follows_the_tags_on_github() {
    follows_the_tags("github", "/api/v3/repos/team/app/pulls");
}

#[test]
fn one_merge_request_follows_the_tags_on_gitlab() {
    follows_the_tags("gitlab", "/api/v4/projects/team%2Fapp/merge_requests");
}
