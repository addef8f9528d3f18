//! Sentry. The address is a DSN, and the channel is the environment.

use serde_json::json;

use super::{Endpoint, Failure, Request};
use crate::notice::Notice;

pub(super) fn request(endpoint: &Endpoint, notice: &Notice) -> Result<Request, Failure> {
    let mut dsn = endpoint.url()?;
    let key = dsn.username().to_owned();
    let (path, project) = dsn
        .path()
        .rsplit_once('/')
        .map(|(path, project)| (path.to_owned(), project.to_owned()))
        .unwrap_or_default();
    if key.is_empty() || project.is_empty() {
        return Err(Failure::again("its address is not a DSN, such as https://KEY@HOST/PROJECT"));
    }
    _ = (dsn.set_username(""), dsn.set_password(None), dsn.set_path(&path));
    let id = notice.id();
    let mut event = json!({
        "event_id": id,
        "timestamp": notice.timestamp,
        "level": notice.severity,
        "platform": "other",
        "environment": Some(&endpoint.channel).filter(|it| !it.is_empty()),
        "server_name": notice.reporting_controller,
        "transaction": format!("{}: {}/{}", notice.kind(), notice.namespace(), notice.name()),
        "message": notice.message,
        "contexts": { "metadata": notice.metadata },
    });
    // What is no error goes as a transaction, which opens no issue.
    let kind = if notice.is_error() { "event" } else { "transaction" };
    if !notice.is_error() {
        (event["type"], event["start_timestamp"], event["tags"]) =
            (kind.into(), json!(notice.timestamp), json!(notice.metadata));
        event["contexts"]["trace"] = json!({ "trace_id": id, "span_id": id[..16], "op": "event" });
        let object =
            [("kind", notice.kind()), ("namespace", notice.namespace()), ("name", notice.name())];
        object.into_iter().for_each(|(name, value)| {
            event["tags"][format!("flux_involved_object_{name}")] = value.into()
        });
        (event["tags"]["flux_reason"], event["tags"]["flux_reporting_controller"]) =
            (json!(notice.reason), notice.reporting_controller.into());
    }
    let envelope = format!("{}\n{}\n{event}\n", json!({ "event_id": id }), json!({ "type": kind }));
    let request = Request::get(dsn)
        .below(&["api", &project, "envelope", ""])
        .with_body("application/x-sentry-envelope", envelope);
    Ok(request.header("x-sentry-auth", &format!("Sentry sentry_version=7, sentry_key={key}")))
}
