//! The agent's two servers: orders on loopback, and the kubelet's probes.

use std::sync::Arc;

use anyhow::{Context, Result};
use axum::Router;
use axum::body::Bytes;
use axum::extract::{self, DefaultBodyLimit};
use axum::http::StatusCode;
use axum::routing::{get, post};
use pawl_agent_protocol::{Feature, PATH, Report, Request, State};
use pawl_base::{blocking, plain};
use serde_json::{Value, json};

use super::backup::Store;
use super::supervisor::Supervisor;

const LARGEST_REQUEST: usize = 64 << 10;

type Shared = extract::State<Arc<Supervisor>>;

pub(crate) fn orders(supervisor: Arc<Supervisor>) -> Router {
    Router::new()
        .route(PATH, post(reply))
        .layer(DefaultBodyLimit::max(LARGEST_REQUEST))
        .with_state(supervisor)
}

/// Liveness checks only that the agent answers, since a restart would fix neither etcd nor the store.
pub(crate) fn probes(supervisor: Arc<Supervisor>) -> Router {
    Router::new()
        .route("/livez", get(plain(StatusCode::OK)))
        .route("/readyz", get(readiness))
        .with_state(supervisor)
}

/// Ready means a voter with quorum. An alarm does not count: clients must reach etcd to free space.
async fn readiness(supervisor: Shared) -> (StatusCode, String) {
    plain(match state(&supervisor).await {
        State::Running { pulse: Ok(pulse), .. } if !pulse.peers.is_empty() => StatusCode::OK,
        _ => StatusCode::SERVICE_UNAVAILABLE,
    })
}

async fn reply(supervisor: Shared, body: Bytes) -> String {
    let answer = match serde_json::from_slice(&body) {
        Ok(request) => answer(&supervisor, request).await.map_err(|error| format!("{error:#}")),
        Err(error) => {
            Err(format!("this agent does not know that request; see spec.agentImage: {error}"))
        }
    };
    json!(answer).to_string()
}

async fn answer(supervisor: &Arc<Supervisor>, request: Request) -> Result<Value> {
    let Supervisor { member, backups, rehearsals, .. } = &**supervisor;
    match request {
        Request::Report => {
            let state = state(supervisor).await;
            if let State::Running { pulse: Ok(pulse), .. } = &state {
                backups.catch_up_to(pulse.revision, member).await;
            }
            let backup = backups.status().filter(|_| matches!(state, State::Running { .. }));
            let features = Feature::ALL.map(|feature| feature.name().to_owned()).into();
            let (now, rehearsal) = (Some(jiff::Timestamp::now()), rehearsals.last());
            return Ok(json!(Report { state, backup, now, features, rehearsal }));
        }
        Request::Snapshot => return Ok(backups.snapshot(member).await?.into()),
        Request::List => {
            let store = Store::own(&member.settings()?)?.context("this shard has no backup")?;
            return Ok(json!(store.list().await?));
        }
        Request::DiscardAside => {
            let volume = member.volume();
            return Ok(blocking(move || volume.discard_aside()).await?.into());
        }
        Request::Rehearse { at } => super::rehearsal::begin(supervisor.clone(), at)?,
        Request::Order(order) => supervisor.order(order).await?,
        Request::AddLearner { peer_url } => member.connect().await?.add_learner(peer_url).await?,
        Request::Promote { id } => member.connect().await?.promote(id).await?,
        Request::Remove { id } => member.connect().await?.remove(id).await?,
        Request::MoveLeader { id } => member.connect().await?.move_leader(id).await?,
        Request::Defragment => member.connect().await?.defragment().await?,
        Request::ClearSpaceAlarms => member.connect().await?.clear_space_alarms().await?,
    }
    Ok(Value::Null)
}

async fn state(supervisor: &Supervisor) -> State {
    match supervisor.state() {
        State::Running { timeline, member_id, .. } => {
            let pulse = supervisor.member.pulse().await.map_err(|error| format!("{error:#}"));
            State::Running { timeline, member_id, pulse }
        }
        other => other,
    }
}
