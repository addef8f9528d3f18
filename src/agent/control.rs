//! The agent's two servers: orders on loopback, and the kubelet's probes.

use std::sync::Arc;

use anyhow::{Context, Result};
use http::{Method, StatusCode};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::backup::Store;
use super::protocol::{Feature, PATH, Report, Request, State};
use super::supervisor::Supervisor;
use crate::runtime::blocking;
use crate::runtime::serve::{self, Reply};

const LARGEST_REQUEST: usize = 64 << 10;

pub(super) async fn serve(supervisor: Arc<Supervisor>, listener: TcpListener) {
    serve::serve(listener, move |request| reply(supervisor.clone(), request)).await;
}

/// Ready means a voter with quorum. An alarm does not count: clients must reach etcd to free space.
pub(super) async fn serve_probe(supervisor: Arc<Supervisor>, listener: TcpListener) {
    serve::serve(listener, move |request: http::Request<Incoming>| {
        let supervisor = supervisor.clone();
        async move {
            // Alive means only that the agent answers: a restart mends neither etcd nor the store.
            if request.uri().path() == "/livez" {
                return serve::bare(StatusCode::OK);
            }
            serve::bare(match state(&supervisor).await {
                State::Running { pulse: Ok(pulse), .. } if !pulse.peers.is_empty() => {
                    StatusCode::OK
                }
                _ => StatusCode::SERVICE_UNAVAILABLE,
            })
        }
    })
    .await;
}

async fn reply(supervisor: Arc<Supervisor>, request: http::Request<Incoming>) -> Reply {
    if request.method() != Method::POST || request.uri().path() != PATH {
        return serve::bare(StatusCode::NOT_FOUND);
    }
    let body = Limited::new(request.into_body(), LARGEST_REQUEST).collect().await;
    let answer = match serde_json::from_slice(&body.unwrap_or_default().to_bytes()) {
        Ok(request) => answer(&supervisor, request).await.map_err(|error| format!("{error:#}")),
        Err(error) => {
            Err(format!("this agent does not know that request; see spec.agentImage: {error}"))
        }
    };
    serve::text(json!(answer).to_string())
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
