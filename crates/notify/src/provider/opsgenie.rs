//! Opsgenie. The end of a problem closes its alert.

use serde_json::json;

use super::{Endpoint, Failure, Request, escape};
use crate::notice::{Notice, Role};

pub(super) fn request(endpoint: &Endpoint, notice: &Notice) -> Result<Request, Failure> {
    let request = Request::get(endpoint.url()?)
        .header("authorization", &format!("GenieKey {}", endpoint.token()?));
    let mut details = notice.metadata.clone();
    details.insert("severity".to_owned(), notice.severity.to_string());
    // The description may hold HTML.
    let mut payload = json!({ "message": format!("{}/{}", notice.kind(), notice.name()), "description": escape::html(&notice.message), "details": details });
    let alias = notice.incident().replace('/', "-");
    match notice.role {
        Role::Closes { .. } => {
            let note = json!({ "note": payload["description"] });
            return Ok(request
                .below(&[&alias, "close"])
                .query("identifierType", "alias")
                .posting(&note));
        }
        Role::Opens { .. } => payload["alias"] = alias.into(),
        Role::Event | Role::Status { .. } => {}
    }
    Ok(request.posting(&payload))
}
