//! Unary gRPC calls over one HTTP/2 connection.

use bytes::{BufMut, Bytes};
use http::{HeaderMap, HeaderValue, Request};
use http_body_util::{BodyExt, Full, Limited};
use hyper::client::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use prost::Message;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::task::JoinSet;

use super::Error;
use crate::runtime::with_causes;

const LARGEST_ANSWER: usize = 4 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Code(u8);

impl Code {
    const OK: Self = Self(0);
    pub(super) const PERMISSION_DENIED: Self = Self(7);
    const UNIMPLEMENTED: Self = Self(12);
    pub(super) const UNAUTHENTICATED: Self = Self(16);
}

pub(super) struct Channel {
    sender: http2::SendRequest<Full<Bytes>>,
    token: Option<HeaderValue>,
    /// Dropping it closes the connection.
    _driver: JoinSet<()>,
}

impl Channel {
    pub(super) async fn open(
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    ) -> Result<Self, Error> {
        let handshake = http2::handshake(TokioExecutor::new(), TokioIo::new(stream));
        let (sender, connection) = handshake.await.map_err(|error| broken(&error))?;
        let mut driver = JoinSet::new();
        driver.spawn(async { _ = connection.await });
        Ok(Self { sender, token: None, _driver: driver })
    }

    pub(super) fn set_token(&mut self, token: &str) -> Result<(), Error> {
        let mut token = HeaderValue::try_from(token).map_err(not_etcd)?;
        token.set_sensitive(true);
        self.token = Some(token);
        Ok(())
    }

    pub(super) async fn call<T: Message + Default>(
        &mut self,
        method: &'static str,
        message: &impl Message,
    ) -> Result<T, Error> {
        let mut request = Request::post(format!("http://localhost{method}"))
            .header("content-type", "application/grpc")
            .header("te", "trailers");
        if let Some(token) = &self.token {
            request = request.header("token", token);
        }
        let request = request.body(Full::new(frame(message)?)).map_err(not_etcd)?;
        let response = self.sender.send_request(request).await.map_err(|error| broken(&error))?;
        let (head, body) = response.into_parts();
        let body = Limited::new(body, LARGEST_ANSWER).collect().await;
        let body = body.map_err(|error| broken(&*error))?;
        // An answer without a message has its verdict among the headers.
        verdict(body.trailers().unwrap_or(&head.headers))?;
        unframe(&body.to_bytes())
    }
}

/// A flag for compression, the length, the message.
fn frame(message: &impl Message) -> Result<Bytes, Error> {
    let mut frame = vec![0];
    frame.put_u32(message.encoded_len().try_into().map_err(not_etcd)?);
    message.encode(&mut frame).map_err(not_etcd)?;
    Ok(frame.into())
}

fn unframe<T: Message + Default>(body: &[u8]) -> Result<T, Error> {
    match body.split_first_chunk() {
        Some((&[0, a, b, c, d], message))
            if u32::try_from(message.len()) == Ok(u32::from_be_bytes([a, b, c, d])) =>
        {
            T::decode(message).map_err(not_etcd)
        }
        _ => Err(not_etcd("it is not one gRPC message")),
    }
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

/// HTTP/2 keeps only the text of what went wrong below it. Under TLS 1.3, that includes a refused client certificate.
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
    fn only_one_whole_plain_message_is_read() {
        let whole = frame(&"text".to_owned()).unwrap();
        assert_eq!(&whole[..], b"\0\0\0\0\x06\x0a\x04text");
        assert_eq!(unframe::<String>(&whole).unwrap(), "text");
        let (compressed, twice) = ([&[1], &whole[1..]].concat(), whole.repeat(2));
        for body in [&whole[..0], &whole[..3], &whole[..8], &compressed, &twice] {
            assert!(matches!(unframe::<String>(body), Err(Error::NotEtcd(_))), "{body:?}");
        }
    }
}
