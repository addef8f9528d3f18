//! gRPC calls over one HTTP/2 connection. All requests of a call are sent at once.
//!
//! tonic would want to open connections itself, and protoc at build time. pawl makes a few kinds of call,
//! over a stream that is often a tunnel through the API server.

use std::marker::PhantomData;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use http::{HeaderMap, HeaderValue, Request};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use pawl_base::with_causes;
use prost::Message;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::task::JoinSet;

use super::Error;

/// A generous limit: etcd fragments watch responses at about its request size limit, 1.5 MiB by default.
const LARGEST_ANSWER: usize = 32 << 20;
/// The size of a gRPC message's prefix: a compression flag and the length.
const PREFIX: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Code(u8);

impl Code {
    const OK: Self = Self(0);
    pub(crate) const PERMISSION_DENIED: Self = Self(7);
    const UNIMPLEMENTED: Self = Self(12);
    pub(crate) const UNAUTHENTICATED: Self = Self(16);
}

pub(crate) struct Channel {
    sender: http2::SendRequest<Full<Bytes>>,
    token: Option<HeaderValue>,
    /// Dropping it closes the connection.
    _driver: JoinSet<()>,
}

impl Channel {
    pub(crate) async fn open(
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    ) -> Result<Self, Error> {
        let handshake = http2::handshake(TokioExecutor::new(), TokioIo::new(stream));
        let (sender, connection) = handshake.await.map_err(|error| broken(&error))?;
        let mut driver = JoinSet::new();
        driver.spawn(async { _ = connection.await });
        Ok(Self { sender, token: None, _driver: driver })
    }

    pub(crate) fn set_token(&mut self, token: &str) -> Result<(), Error> {
        let mut token = HeaderValue::try_from(token).map_err(not_etcd)?;
        token.set_sensitive(true);
        self.token = Some(token);
        Ok(())
    }

    pub(crate) async fn call<T: Message + Default>(
        &mut self,
        method: &'static str,
        message: &impl Message,
    ) -> Result<T, Error> {
        let mut answers = self.stream(method, std::slice::from_ref(message)).await?;
        match (answers.next().await?, answers.next().await?) {
            (Some(answer), None) => Ok(answer),
            _ => Err(not_etcd("it is not one gRPC message")),
        }
    }

    pub(crate) async fn stream<T>(
        &mut self,
        method: &'static str,
        messages: &[impl Message],
    ) -> Result<ResponseStream<T>, Error> {
        let mut request = Request::post(format!("http://localhost{method}"))
            .header("content-type", "application/grpc")
            .header("te", "trailers");
        if let Some(token) = &self.token {
            request = request.header("token", token);
        }
        let request = request.body(Full::new(frame(messages)?)).map_err(not_etcd)?;
        let response = self.sender.send_request(request).await.map_err(|error| broken(&error))?;
        let (head, body) = response.into_parts();
        Ok(ResponseStream {
            body,
            verdict: head.headers,
            unread: BytesMut::new(),
            kind: PhantomData,
        })
    }
}

/// The responses of a streaming call. The stream ends with the connection, so keep the client alive.
pub struct ResponseStream<T> {
    body: Incoming,
    /// The headers that hold `grpc-status`: the trailers, or the headers of a response without a body.
    verdict: HeaderMap,
    unread: BytesMut,
    kind: PhantomData<T>,
}

impl<T: Message + Default> ResponseStream<T> {
    /// Cancel safe: dropping the future loses no message.
    pub async fn next(&mut self) -> Result<Option<T>, Error> {
        loop {
            if let Some(message) = unframe(&mut self.unread)? {
                return Ok(Some(message));
            }
            let Some(frame) = self.body.frame().await else {
                verdict(&self.verdict)?;
                return self.unread.is_empty().then_some(None).ok_or(not_etcd("it is cut short"));
            };
            match frame.map_err(|error| broken(&error))?.into_data() {
                Ok(data) => self.unread.extend_from_slice(&data),
                Err(frame) => self.verdict = frame.into_trailers().unwrap_or_default(),
            }
        }
    }
}

fn frame(messages: &[impl Message]) -> Result<Bytes, Error> {
    let mut frames = Vec::new();
    for message in messages {
        frames.put_u8(0);
        frames.put_u32(message.encoded_len().try_into().map_err(not_etcd)?);
        message.encode(&mut frames).map_err(not_etcd)?;
    }
    Ok(frames.into())
}

/// Removes and decodes the first message in the buffer, if it is complete.
fn unframe<T: Message + Default>(unread: &mut BytesMut) -> Result<Option<T>, Error> {
    let Some(&[is_compressed, length @ ..]) = unread.first_chunk::<PREFIX>() else {
        return Ok(None);
    };
    let length = u32::from_be_bytes(length) as usize;
    if is_compressed != 0 || length > LARGEST_ANSWER {
        return Err(not_etcd("it is not a plain gRPC message"));
    }
    if unread.len() < PREFIX + length {
        return Ok(None);
    }
    unread.advance(PREFIX);
    T::decode(unread.split_to(length).freeze()).map(Some).map_err(not_etcd)
}

fn verdict(headers: &HeaderMap) -> Result<(), Error> {
    let code = headers.get("grpc-status").and_then(|code| code.to_str().ok()?.parse().ok());
    let message = headers.get("grpc-message").map_or(&[][..], HeaderValue::as_bytes);
    let message = percent_encoding::percent_decode(message).decode_utf8_lossy().into_owned();
    match code.map(Code) {
        Some(Code::OK) => Ok(()),
        Some(Code::UNIMPLEMENTED) => Err(Error::NotEtcd(message)),
        Some(code) => Err(Error::Refused { code, message }),
        None => Err(not_etcd("it has no gRPC status")),
    }
}

fn not_etcd(cause: impl ToString) -> Error {
    Error::NotEtcd(cause.to_string())
}

/// Classifies a connection error by its text, which is all that the HTTP/2 layer keeps of the cause.
/// With TLS 1.3, a rejected client certificate shows up here too.
fn broken(error: &dyn std::error::Error) -> Error {
    match with_causes(error) {
        text if text.contains("received fatal alert") => Error::Tls(text),
        text if text.contains("frame with invalid size") => not_etcd("it is not HTTP/2"),
        text => Error::Unreachable(text),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_plain_messages_are_read() {
        let whole = frame(&["text".to_owned()]).unwrap();
        assert_eq!(&whole[..], b"\0\0\0\0\x06\x0a\x04text");
        let mut unread = BytesMut::from(&[&whole[..], &whole[..8]].concat()[..]);
        assert_eq!(unframe::<String>(&mut unread).unwrap().unwrap(), "text");
        assert_eq!((unframe::<String>(&mut unread).unwrap(), &unread[..]), (None, &whole[..8]));
        for body in [&[&[1], &whole[1..]].concat()[..], b"\0\xff\0\0\0", b"<html>"] {
            let read = unframe::<String>(&mut body.into());
            assert!(matches!(read, Err(Error::NotEtcd(_))), "{body:?}");
        }
    }
}
