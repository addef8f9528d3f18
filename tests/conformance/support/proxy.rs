//! Stands between a controller and the real API server, and makes chosen writes go wrong.

use std::collections::{BTreeMap, BTreeSet};
use std::error::Error;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use bytes::{Bytes, BytesMut};
use futures::{StreamExt, TryStreamExt};
use http::{Method, Request, Response, StatusCode, header};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper_util::rt::TokioIo;
use kube::client::Body;
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tokio::runtime::Runtime;
use tokio::sync::watch;

use super::{Controller, tools};

/// Longer than pawl repeats a request for.
const OUTAGE: Duration = Duration::from_secs(2);
const RETRY_AFTER: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fault {
    /// The write is made, and the controller is killed before it hears so.
    Kill,
    /// The write is made, and its connection closed.
    LostAnswer,
    /// The write is refused with this code.
    Refusal(u16),
    /// All watches end with a 410 just before the write.
    ExpiredWatches,
    /// The write is made, and then all connections fail for a while.
    Outage,
    /// The write is made, and the API server is restarted before it answers.
    Restart,
}

impl Fault {
    /// All that leave the API server to other tests.
    pub(crate) const SHARING: [Self; 7] = [
        Self::Kill,
        Self::LostAnswer,
        Self::Refusal(409),
        Self::Refusal(429),
        Self::Refusal(500),
        Self::ExpiredWatches,
        Self::Outage,
    ];
}

/// What the proxy has seen since it was armed.
#[derive(Clone, Default)]
pub(crate) struct Tally {
    pub(crate) writes: usize,
    pub(crate) faults: usize,
    /// The path and query of each read.
    pub(crate) reads: Vec<String>,
    /// How often each object was created, by RESOURCE/NAME. Events are left out.
    pub(crate) created: BTreeMap<String, usize>,
    /// Requests that came again before their `Retry-After` was over.
    pub(crate) hasty: usize,
    pub(crate) last_write: Option<Instant>,
}

#[derive(Clone, Copy, PartialEq)]
enum Passage {
    Open,
    /// Until the test has done its part of a fault.
    Held,
    Shut,
}

/// The fault for a write, by its number from 1.
type Plan = Box<dyn Fn(usize) -> Option<Fault> + Send>;
type Failure = Box<dyn Error + Send + Sync>;
type Reply = Response<UnsyncBoxBody<Bytes, Failure>>;

struct Shared {
    upstream: kube::Client,
    script: Mutex<(Plan, Tally)>,
    told_to_wait: Mutex<Option<(String, Bytes, Instant)>>,
    passage: watch::Sender<Passage>,
    muted: OnceLock<&'static str>,
    /// Once positions are forgotten, the paths that have been listed since.
    relisted: Mutex<Option<BTreeSet<String>>>,
    /// Ends the open watches, with these last words.
    watches_end: watch::Sender<Option<Bytes>>,
}

pub(crate) struct Proxy {
    shared: Arc<Shared>,
    kubeconfig: NamedTempFile,
    _runtime: Runtime,
}

impl Proxy {
    pub(crate) fn start() -> Self {
        _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let (upstream, listener) = runtime.block_on(async {
            let file = Kubeconfig::read_from(tools::kubeconfig()).unwrap();
            let mut config =
                kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default())
                    .await
                    .unwrap();
            config.default_retry = false;
            (
                config.try_into().unwrap(),
                tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap(),
            )
        });
        let (kubeconfig, server) = (NamedTempFile::new().unwrap(), listener.local_addr().unwrap());
        let settings = json!({
            "current-context": "proxy",
            "contexts": [{ "name": "proxy", "context": { "cluster": "proxy" } }],
            "clusters": [{ "name": "proxy", "cluster": { "server": format!("http://{server}") } }],
        });
        std::fs::write(&kubeconfig, settings.to_string()).unwrap();
        let shared = Arc::new(Shared {
            upstream,
            script: Mutex::new((Box::new(|_| None), Tally::default())),
            told_to_wait: Mutex::default(),
            passage: watch::Sender::new(Passage::Open),
            muted: OnceLock::new(),
            relisted: Mutex::default(),
            watches_end: watch::Sender::new(None),
        });
        runtime.spawn(shared.clone().serve(listener));
        Self { shared, kubeconfig, _runtime: runtime }
    }

    /// Sends a controller through it.
    pub(crate) fn flag(&self) -> String {
        format!("--kubeconfig={}", self.kubeconfig.path().display())
    }

    /// Later watches of this resource stay open, and tell nothing.
    pub(crate) fn mute_watches_of(&self, resource: &'static str) {
        self.shared.muted.set(resource).unwrap();
    }

    /// Cuts all watches, and refuses each with a 410 until its collection has been listed again.
    pub(crate) fn forget_positions(&self) {
        *self.shared.relisted.lock().unwrap() = Some(BTreeSet::new());
        self.shared.watches_end.send_replace(None);
    }

    /// Counts afresh.
    pub(crate) fn arm(&self, plan: impl Fn(usize) -> Option<Fault> + Send + 'static) {
        *self.shared.script.lock().unwrap() = (Box::new(plan), Tally::default());
    }

    pub(crate) fn tally(&self) -> Tally {
        self.shared.script.lock().unwrap().1.clone()
    }

    /// Whether a kill or a restart is due.
    pub(crate) fn is_holding(&self) -> bool {
        *self.shared.passage.borrow() == Passage::Held
    }

    /// Whether no fault is under way.
    pub(crate) fn is_open(&self) -> bool {
        *self.shared.passage.borrow() == Passage::Open
    }

    /// Drops what it holds, and all that comes until it is opened.
    pub(crate) fn shut(&self) {
        self.shared.shut();
    }

    pub(crate) fn open(&self) {
        self.shared.passage.send_replace(Passage::Open);
    }

    /// Does the test's part of [`Fault::Kill`], if that is due.
    pub(crate) fn tend(&self, controller: &Controller) {
        if self.is_holding() {
            controller.kill();
            self.shut();
            self.open();
            controller.restart();
        }
    }
}

impl Shared {
    async fn serve(self: Arc<Self>, listener: tokio::net::TcpListener) {
        while let Ok((stream, _)) = listener.accept().await {
            _ = stream.set_nodelay(true);
            let shared = self.clone();
            // Spawned, since a write that is under way does not end with its sender.
            let service = hyper::service::service_fn(move |request| {
                let answer = tokio::spawn(shared.clone().answer(request));
                async { answer.await? }
            });
            let connection = hyper::server::conn::http1::Builder::new()
                .serve_connection(TokioIo::new(stream), service);
            tokio::spawn(connection.with_upgrades());
        }
    }

    fn shut(&self) {
        self.passage.send_replace(Passage::Shut);
        self.watches_end.send_replace(None);
    }

    /// An error closes the connection without an answer.
    async fn answer(self: Arc<Self>, mut request: Request<Incoming>) -> Result<Reply, Failure> {
        let mut passage = self.passage.subscribe();
        if *passage.borrow_and_update() != Passage::Open {
            passage.wait_for(|now| *now != Passage::Held).await?;
            return Err("shut".into());
        }
        let tunnel = hyper::upgrade::on(&mut request);
        let (mut head, body) = request.into_parts();
        head.headers.remove(header::HOST);
        let body = body.collect().await?.to_bytes();
        if head.method != Method::GET {
            return self.write(Request::from_parts(head, body)).await;
        }
        self.script.lock().unwrap().1.reads.push(head.uri.to_string());
        let is_watch = head.uri.query().is_some_and(|query| query.contains("watch=true"));
        if is_watch && self.muted.get().is_some_and(|it| head.uri.path().ends_with(it)) {
            return Ok(Response::new(StreamBody::new(futures::stream::pending()).boxed_unsync()));
        }
        let end = self.watches_end.subscribe();
        if let Some(relisted) = &mut *self.relisted.lock().unwrap() {
            if !is_watch {
                relisted.insert(head.uri.path().to_owned());
            } else if !relisted.contains(head.uri.path()) {
                return Ok(Response::builder()
                    .status(410)
                    .body(whole(status(410).to_string().into()))?);
            }
        }
        let mut response = self.upstream.send(Request::from_parts(head, Body::empty())).await?;
        if response.status() == StatusCode::SWITCHING_PROTOCOLS {
            let ends = futures::future::try_join(tunnel, hyper::upgrade::on(&mut response));
            tokio::spawn(async {
                let Ok((near, far)) = ends.await else { return };
                _ = tokio::io::copy_bidirectional(&mut TokioIo::new(near), &mut TokioIo::new(far))
                    .await;
            });
        }
        Ok(response.map(|body| match is_watch {
            true => events(body, end),
            false => body.map_err(Failure::from).boxed_unsync(),
        }))
    }

    async fn write(&self, request: Request<Bytes>) -> Result<Reply, Failure> {
        let (uri, sent) = (request.uri().to_string(), request.body().clone());
        let fault = self.count(&uri, &sent);
        match fault {
            Some(Fault::Refusal(code)) => {
                let mut reply = Response::builder().status(code);
                if code == 429 {
                    reply = reply.header(header::RETRY_AFTER, RETRY_AFTER.as_secs());
                    *self.told_to_wait.lock().unwrap() =
                        Some((uri, sent, Instant::now() + RETRY_AFTER));
                }
                return Ok(reply.body(whole(status(code).to_string().into()))?);
            }
            Some(Fault::ExpiredWatches) => {
                let event = json!({ "type": "ERROR", "object": status(410) });
                self.watches_end.send_replace(Some(format!("{event}\n").into()));
            }
            _ => {}
        }
        let is_post = request.method() == Method::POST;
        let (head, body) = self.upstream.send(request.map(Body::from)).await?.into_parts();
        let body = body.collect().await?.to_bytes();
        if head.status == StatusCode::CREATED && !uri.contains("dryRun") && !uri.contains("/events")
        {
            let resource =
                uri.split('?').next().unwrap().rsplit('/').nth((!is_post).into()).unwrap();
            let object: Value = serde_json::from_slice(&body)?;
            let id = format!("{resource}/{}", object["metadata"]["name"].as_str().unwrap());
            *self.script.lock().unwrap().1.created.entry(id).or_default() += 1;
        }
        match fault {
            None | Some(Fault::Refusal(_) | Fault::ExpiredWatches) => {
                return Ok(Response::from_parts(head, whole(body)));
            }
            Some(Fault::LostAnswer) => {}
            Some(Fault::Outage) => {
                self.shut();
                let passage = self.passage.clone();
                tokio::spawn(async move {
                    tokio::time::sleep(OUTAGE).await;
                    passage.send_replace(Passage::Open);
                });
            }
            Some(Fault::Kill | Fault::Restart) => {
                self.passage.send_replace(Passage::Held);
                self.passage.subscribe().wait_for(|now| *now != Passage::Held).await?;
            }
        }
        Err("the answer is lost".into())
    }

    fn count(&self, uri: &str, body: &Bytes) -> Option<Fault> {
        let (plan, tally) = &mut *self.script.lock().unwrap();
        let waiting = self.told_to_wait.lock().unwrap();
        let is_hasty =
            waiting.as_ref().is_some_and(|it| it.0 == uri && it.1 == body && Instant::now() < it.2);
        (tally.writes, tally.last_write) = (tally.writes + 1, Some(Instant::now()));
        tally.hasty += usize::from(is_hasty);
        plan(tally.writes).inspect(|_| tally.faults += 1)
    }
}

fn status(code: u16) -> Value {
    let reason = match code {
        409 => "Conflict",
        410 => "Expired",
        429 => "TooManyRequests",
        _ => "InternalError",
    };
    json!({ "apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": "a fault from the proxy" })
}

fn whole(bytes: Bytes) -> UnsyncBoxBody<Bytes, Failure> {
    Full::new(bytes).map_err(|never| match never {}).boxed_unsync()
}

/// Passes whole lines on, so that last words can follow any of them.
fn events(body: Body, mut end: watch::Receiver<Option<Bytes>>) -> UnsyncBoxBody<Bytes, Failure> {
    let (mut buffer, words) = (BytesMut::new(), end.clone());
    let lines = body.into_data_stream().map_err(Failure::from).map_ok(move |chunk| {
        buffer.extend_from_slice(&chunk);
        let whole = buffer.iter().rposition(|byte| *byte == b'\n').map_or(0, |at| at + 1);
        buffer.split_to(whole).freeze()
    });
    let last = futures::stream::once(async move {
        match words.has_changed()? {
            true => words.borrow().clone().ok_or_else(|| Failure::from("cut")),
            false => Ok(Bytes::new()),
        }
    });
    let stream = lines.take_until(async move { end.changed().await }).chain(last);
    StreamBody::new(stream.map_ok(Frame::data)).boxed_unsync()
}
