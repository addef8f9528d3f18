//! Prometheus Alertmanager.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Map, Value, json};

use super::{Endpoint, Failure, Request};
use crate::notice::{Notice, Role};

/// A problem is sent every minute. As with Prometheus, it resolves by itself if that stops for this long.
const LIFETIME: SignedDuration = SignedDuration::from_mins(5);
const MOST_IN_A_REQUEST: usize = 64;

pub(super) fn requests(endpoint: &Endpoint, notices: &[&Notice]) -> Result<Vec<Request>, Failure> {
    let (now, mut alerts) = (Timestamp::now(), Vec::new());
    for notice in notices {
        if let Role::Opens { earlier: Some(earlier), .. }
        | Role::Closes { earlier: Some(earlier), .. } = &notice.role
        {
            alerts.push(alert(earlier, "resolved", Some(now)));
        }
        match notice.role {
            Role::Opens { .. } => {
                alerts.push(alert(notice, "firing", now.checked_add(LIFETIME).ok()))
            }
            Role::Event => alerts.push(alert(notice, "firing", None)),
            Role::Closes { .. } | Role::Status { .. } => {}
        }
    }
    let request =
        Request::get(endpoint.url()?).bearer(endpoint.token.as_deref()).basic(endpoint.login());
    Ok(alerts.chunks(MOST_IN_A_REQUEST).map(|it| request.clone().posting(&json!(it))).collect())
}

fn alert(notice: &Notice, status: &str, end: Option<Timestamp>) -> Value {
    let mut labels = Map::from_iter(
        notice.metadata.iter().map(|(name, value)| (label_name(name), value.as_str().into())),
    );
    let mut annotations = Map::from_iter([("message".to_owned(), notice.message.as_str().into())]);
    annotations.extend(labels.remove_entry("summary"));
    // Routes match this name, in which Flux gives the reason one capital only.
    let reason = String::from_iter(
        notice
            .reason
            .chars()
            .enumerate()
            .map(|(at, it)| if at == 0 { it } else { it.to_ascii_lowercase() }),
    );
    let own = [
        ("alertname", &*format!("Flux{}{reason}", notice.kind())),
        ("severity", &notice.severity.to_string()),
        ("reason", &notice.reason),
        ("kind", notice.kind()),
        ("name", notice.name()),
        ("namespace", notice.namespace()),
        ("reportingcontroller", notice.reporting_controller),
    ]
    .map(|(name, value)| (name.to_owned(), value.into()));
    labels.extend(own);
    let mut alert = json!({ "status": status, "labels": labels, "annotations": annotations, "startsAt": notice.timestamp });
    end.inspect(|end| alert["endsAt"] = format!("{end:.3}").into());
    alert
}

/// Before 0.27, Alertmanager refuses the whole alert for a name such as `app-version`.
fn label_name(name: &str) -> String {
    let plain = name.replace(|it: char| !it.is_ascii_alphanumeric(), "_");
    if plain.starts_with(|it: char| !it.is_ascii_digit()) { plain } else { format!("_{plain}") }
}
