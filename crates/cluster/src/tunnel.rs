//! Port forwarding and exec through the API server. Both work from outside the cluster, with only the user's rights.

use std::future::ready;
use std::io;

use bytes::Bytes;
use futures::{SinkExt, StreamExt, TryStreamExt};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use kube::client::Connection;
use kube::core::Status;
use pawl_api::Key;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::io::{CopyToBytes, SinkWriter, StreamReader};

use super::request::Call;
use super::{Cluster, Error, Resource};

// Each WebSocket message begins with a channel number.
const PORT_DATA: u8 = 0;
const EXEC_STATUS: u8 = 3;

impl Cluster {
    /// A connection to a port on the pod's loopback address. If nothing listens there, reading fails.
    pub async fn forward(
        &self,
        pod: &Key,
        port: u16,
    ) -> Result<impl AsyncRead + AsyncWrite + Send + Unpin + use<>, Error> {
        let call = Call::object(&Resource::PODS, pod)?.subresource("portforward");
        let socket = self.upgrade(&call.query("ports", port.to_string())).await?.into_stream();
        let (outgoing, incoming) = socket.split();
        let incoming = incoming
            .map_err(io::Error::other)
            .try_filter(|message| ready(message.is_binary() && message.len() > 1))
            // Skip the first message of the data channel and of the error channel, which only names the port.
            .skip(2)
            .and_then(move |message| {
                let mut channel = message.into_data();
                let data = channel.split_off(1);
                // Use a fixed message: the container runtime's own names a sandbox, and so differs for each pod.
                let closed = || io::Error::other(format!("port {port} is closed"));
                ready((channel[..] == [PORT_DATA]).then_some(data).ok_or_else(closed))
            });
        let outgoing = outgoing.sink_map_err(io::Error::other).with(|data: Bytes| {
            ready(Ok::<_, io::Error>([&[PORT_DATA], &data[..]].concat().into()))
        });
        Ok(tokio::io::join(
            StreamReader::new(incoming.boxed()),
            SinkWriter::new(CopyToBytes::new(outgoing)),
        ))
    }

    /// Runs a command to its end. Its output is dropped.
    pub async fn exec(&self, pod: &Key, container: &str, command: &[&str]) -> Result<(), Error> {
        let call = Call::object(&Resource::PODS, pod)?.subresource("exec");
        let call = call.query("container", container).query("stderr", "true");
        let call = command.iter().fold(call, |call, word| call.query("command", *word));
        let mut socket = self.upgrade(&call).await?.into_stream();
        while let Some(Ok(message)) = socket.next().await {
            if let [EXEC_STATUS, status @ ..] = &message.into_data()[..]
                && let Ok(status) = serde_json::from_slice::<Status>(status)
            {
                return if status.is_success() {
                    Ok(())
                } else {
                    Err(Error::Refused(status.boxed()))
                };
            }
        }
        Err(Error::Unreachable("the connection ended before the command did".to_owned()))
    }

    async fn upgrade(&self, call: &Call) -> Result<Connection, Error> {
        Ok(self.shared.client.connect(call.build(self.impersonated.as_ref())?).await?)
    }
}

/// One HTTP request over a forwarded port. The connection ends when the answer is dropped.
pub async fn exchange(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    request: http::Request<Full<Bytes>>,
) -> hyper::Result<http::Response<Incoming>> {
    let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    sender.send_request(request).await
}
