//! Backups to Azure and GCS, against their emulators.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::{Value, json};

use super::restoring::restores_to_the_same;
use super::{Agent, base64, restored};
use crate::support::emulators::{AzureLogin, Emulator};
use crate::support::http::{Request, Response};
use crate::support::{assert_contains, eventually};

/// `part` and `offset` are in the queries of a part's upload and of a listing from an offset.
fn backs_up_and_restores(cloud: &Emulator, part: &str, offset: &str) {
    let mut store = cloud.store.clone();
    store["spec"]["retention"] = "1ms".into();
    let agent = restores_to_the_same(json!({ "backup": store })).unwrap();
    let backup = || agent.until(|_| true)["backup"].take();

    // No compression brings these within one part.
    for key in 0..8 {
        let mut value = vec![0; 1 << 20];
        aws_lc_rs::rand::fill(&mut value).unwrap();
        let put = json!({ "key": base64(&key.to_string()), "value": BASE64.encode(value) });
        agent.call("kv/put", put);
    }
    agent.await_saved();
    cloud.server.requests();
    agent.ask("Snapshot".into());
    let parts = cloud.server.requests().iter().filter(|it| it.query.contains(part)).count();
    assert!(parts >= 2, "{parts}");
    assert_eq!(backup()["retentionFailure"], Value::Null);
    assert_eq!((cloud.named("/0001-"), cloud.named("/full-").len()), (vec![], 2));

    // A deletion whose answer was lost is sent again, and then finds nothing.
    cloud.server.intercept(|request, usual| {
        if request.method == "DELETE" || request.query.contains("comp=batch") {
            usual(request);
        }
        usual(request)
    });
    agent.ask("Snapshot".into());
    assert_eq!((&backup()["retentionFailure"], cloud.named("/full-").len()), (&Value::Null, 2));
    cloud.server.recover();

    // The audit lists everything only if the listing from an offset leaves a doubt.
    agent.put("last", "in a delta");
    agent.await_saved();
    cloud.server.requests();
    let mut seen: Vec<Request> = Vec::new();
    let is_probe = |it: &Request| it.header("range") == Some("bytes=0-0");
    eventually("a listing from an offset, and then a probe", || {
        seen.extend(cloud.server.requests());
        let since = seen.iter().skip_while(|it| !it.query.contains(offset));
        (since.filter(|it| is_probe(it)).count() >= 2).then_some(())
    });
    let is_partial = |it: &&Request| it.query.contains(offset) || it.query.contains("delimiter=");
    let other = seen.iter().filter(|it| !is_partial(it)).find(|it| !is_probe(it));
    assert_eq!((other.map(|it| &it.path), &backup()["failure"]), (None, &Value::Null));
    assert!(restored(store) == Ok(agent.keys()));
}

#[test]
#[ignore = "needs Azurite: make test-peers"]
fn azure_with_an_account_key() {
    backs_up_and_restores(&Emulator::azure(AzureLogin::AccountKey), "blockid=", "startFrom=");
}

#[test]
#[ignore = "needs Azurite: make test-peers"]
fn azure_with_a_sas() {
    backs_up_and_restores(&Emulator::azure(AzureLogin::Sas), "blockid=", "startFrom=");
}

#[test]
#[ignore = "needs fake-gcs-server: make test-peers"]
fn gcs_with_a_service_account() {
    backs_up_and_restores(&Emulator::gcs(), "partNumber=", "start-after=");
}

#[test]
#[ignore = "needs Azurite: make test-peers"]
fn a_refusal_that_quotes_the_request_does_not_give_the_sas_away() {
    let cloud = Emulator::azure(AzureLogin::Sas);
    let agent = Agent::backed_up_to(&cloud.store).unwrap();
    cloud.server.intercept(|request, _| {
        let decoded = percent_encoding::percent_decode_str(&request.query).decode_utf8_lossy();
        Response { body: format!("{} {decoded}", request.query).into(), ..Response::bare(403) }
    });
    agent.put("a", "");
    let failure = agent.until(|it| it["backup"]["failure"].is_string())["backup"].to_string();
    assert_contains(&failure, &["403", "sig="]);
    let told = failure + &agent.process.as_ref().unwrap().output();
    assert_eq!(told.matches("sig=").count(), told.matches("sig=***").count(), "{told}");
}
