//! An HTTP server on loopback that notes its requests, and can be made to misbehave.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;

use super::Certificates;

#[derive(Clone, Debug)]
pub(crate) struct Request {
    pub(crate) method: String,
    pub(crate) path: String,
    pub(crate) query: String,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) body: Vec<u8>,
}

pub(crate) struct Response {
    pub(crate) status: u16,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) body: Vec<u8>,
}

type Handler = Arc<dyn Fn(&Request) -> Response + Send + Sync>;
type Fault = Arc<dyn Fn(&Request, &dyn Fn(&Request) -> Response) -> Response + Send + Sync>;

pub(crate) struct Server {
    pub(crate) url: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    requests: Vec<Request>,
    fault: Option<Fault>,
}

impl Request {
    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(found, _)| found == name).map(|(_, value)| value.as_str())
    }
}

impl Response {
    pub(crate) fn ok(body: impl Into<Vec<u8>>) -> Self {
        Self { body: body.into(), ..Self::bare(200) }
    }

    pub(crate) fn bare(status: u16) -> Self {
        Self { status, headers: Vec::new(), body: Vec::new() }
    }

    pub(crate) fn with(mut self, name: &str, value: &str) -> Self {
        self.headers.retain(|(found, _)| found != name);
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }
}

impl Server {
    pub(crate) fn start(
        tls: Option<&Certificates>,
        handler: impl Fn(&Request) -> Response + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let scheme = if tls.is_some() { "https" } else { "http" };
        let url = format!("{scheme}://{}", listener.local_addr().unwrap());
        let (state, handler): (Arc<Mutex<State>>, Handler) = (Arc::default(), Arc::new(handler));
        let (shared, tls) = (state.clone(), tls.map(Certificates::server));
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (state, handler, tls) = (shared.clone(), handler.clone(), tls.clone());
                // A client that hangs up is no fault of the server's.
                std::thread::spawn(move || match tls {
                    Some(tls) => {
                        let connection = rustls::ServerConnection::new(tls).unwrap();
                        serve(rustls::StreamOwned::new(connection, stream), &state, &handler)
                    }
                    None => serve(stream, &state, &handler),
                });
            }
        });
        Self { url, state }
    }

    /// From now on `fault` answers. It is given the request, and the usual way to answer one.
    pub(crate) fn intercept(
        &self,
        fault: impl Fn(&Request, &dyn Fn(&Request) -> Response) -> Response + Send + Sync + 'static,
    ) {
        self.state.lock().unwrap().fault = Some(Arc::new(fault));
    }

    pub(crate) fn recover(&self) {
        self.state.lock().unwrap().fault = None;
    }

    /// Answers 401 unless the Authorization header is this.
    pub(crate) fn require(&self, authorization: &str) {
        let expected = authorization.to_owned();
        self.intercept(move |request, usual| match request.header("authorization") {
            Some(found) if found == expected => usual(request),
            _ => Response::bare(401),
        });
    }

    /// Those since the last call.
    pub(crate) fn requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.state.lock().unwrap().requests)
    }
}

pub(crate) fn basic(login: &str) -> String {
    format!("Basic {}", BASE64.encode(login))
}

/// The headers up to the empty line, with their names in lower case.
pub(crate) fn read_headers(stream: &mut impl BufRead) -> Vec<(String, String)> {
    let lines = stream.lines().map_while(Result::ok);
    let split = |line: String| {
        line.split_once(':').map(|(name, value)| (name.to_lowercase(), value.trim().to_owned()))
    };
    lines.map_while(split).collect()
}

fn serve(stream: impl Read + Write, state: &Mutex<State>, handler: &Handler) -> io::Result<()> {
    let (mut stream, mut line) = (BufReader::new(stream), String::new());
    if !stream.fill_buf()?.first().is_some_and(u8::is_ascii_uppercase) {
        return Ok(());
    }
    stream.read_line(&mut line)?;
    let [method, target, _] = line.split(' ').collect::<Vec<_>>()[..] else { return Ok(()) };
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let [method, path, query] = [method, path, query].map(str::to_owned);
    let headers = read_headers(&mut stream);
    let mut request = Request { method, path, query, headers, body: Vec::new() };
    request.body.resize(request.header("content-length").map_or(0, |it| it.parse().unwrap()), 0);
    stream.read_exact(&mut request.body)?;

    let fault = {
        let mut state = state.lock().unwrap();
        state.requests.push(request.clone());
        state.fault.clone()
    };
    let Response { status, mut headers, body } = match fault {
        Some(fault) => fault(&request, &**handler),
        None => handler(&request),
    };
    if !headers.iter().any(|(name, _)| name == "content-length") {
        headers.push(("content-length".to_owned(), body.len().to_string()));
    }
    let headers: String =
        headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    let stream = stream.get_mut();
    stream.write_all(
        format!("HTTP/1.1 {status} -\r\nconnection: close\r\n{headers}\r\n").as_bytes(),
    )?;
    stream.write_all(&body)?;
    stream.flush()
}
