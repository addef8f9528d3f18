//! An HTTP server on loopback that notes its requests, and can be made to misbehave.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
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
    pub(crate) fn new(method: &str, target: &str, body: &[u8]) -> Self {
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let [method, path, query] = [method, path, query].map(str::to_owned);
        Self { method, path, query, headers: Vec::new(), body: body.to_vec() }
    }

    /// Sends it to HOST:PORT as it is written, where a library would tidy it.
    pub(crate) fn send(&self, address: &str) -> io::Result<Response> {
        let Self { method, path, query, headers, body } = self;
        let mark = if query.is_empty() { "" } else { "?" };
        let (mut stream, mut headers) = (TcpStream::connect(address)?, headers.clone());
        if self.header("host").is_none() {
            headers.push(("host".to_owned(), address.to_owned()));
        }
        stream.set_read_timeout(Some(super::PATIENCE))?;
        stream.write_all(&message(
            &format!("{method} {path}{mark}{query} HTTP/1.1"),
            &headers,
            body,
        ))?;
        let mut stream = BufReader::new(stream);
        let status = number(read_line(&mut stream)?.get(9..12), 10)? as u16;
        let mut response =
            Response { headers: read_headers(&mut stream), ..Response::bare(status) };
        // Some servers are slow to hang up, so the end of the body goes by its length.
        if response.headers.extract_if(.., |(name, _)| name == "transfer-encoding").count() > 0 {
            while let size @ 1.. = number(Some(read_line(&mut stream)?.trim()), 16)? {
                stream.by_ref().take(size).read_to_end(&mut response.body)?;
                read_line(&mut stream)?;
            }
        } else if method != "HEAD" {
            let size = number(find(&response.headers, "content-length").or(Some("0")), 10)?;
            stream.take(size).read_to_end(&mut response.body)?;
        }
        Ok(response)
    }

    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        find(&self.headers, name)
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

    /// Passes requests on to a real server.
    pub(crate) fn before(address: &str) -> Self {
        let address = address.to_owned();
        Self::start(None, move |request| request.send(&address).unwrap_or(Response::bare(502)))
    }

    /// HOST:PORT.
    pub(crate) fn address(&self) -> &str {
        self.url.split_once("//").unwrap().1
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

pub(super) fn find<'a>(headers: &'a [(String, String)], name: &str) -> Option<&'a str> {
    headers.iter().find(|(found, _)| found == name).map(|(_, value)| value.as_str())
}

fn read_line(stream: &mut impl BufRead) -> io::Result<String> {
    stream.lines().next().unwrap_or_else(|| Ok(String::new()))
}

fn number(text: Option<&str>, radix: u32) -> io::Result<u64> {
    u64::from_str_radix(text.unwrap_or_default(), radix).map_err(io::Error::other)
}

fn serve(stream: impl Read + Write, state: &Mutex<State>, handler: &Handler) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    if !stream.fill_buf()?.first().is_some_and(u8::is_ascii_uppercase) {
        return Ok(());
    }
    let line = read_line(&mut stream)?;
    let [method, target, _] = line.split(' ').collect::<Vec<_>>()[..] else { return Ok(()) };
    let mut request =
        Request { headers: read_headers(&mut stream), ..Request::new(method, target, &[]) };
    request.body.resize(request.header("content-length").map_or(0, |it| it.parse().unwrap()), 0);
    stream.read_exact(&mut request.body)?;

    let fault = {
        let mut state = state.lock().unwrap();
        state.requests.push(request.clone());
        state.fault.clone()
    };
    let Response { status, headers, body } = match fault {
        Some(fault) => fault(&request, &**handler),
        None => handler(&request),
    };
    stream.get_mut().write_all(&message(&format!("HTTP/1.1 {status} -"), &headers, &body))?;
    stream.get_mut().flush()
}

fn message(first_line: &str, headers: &[(String, String)], body: &[u8]) -> Vec<u8> {
    let mut head = format!("{first_line}\r\nconnection: close\r\n");
    if find(headers, "content-length").is_none() {
        head += &format!("content-length: {}\r\n", body.len());
    }
    head.extend(headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")));
    [head.as_bytes(), b"\r\n", body].concat()
}
