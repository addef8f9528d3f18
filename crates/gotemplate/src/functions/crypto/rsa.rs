//! New RSA keys for one render, searched for on two cores.
//!
//! The search for primes takes a very uneven time, so the first of two ends much sooner than one
//! alone. The other goes on, and its key answers the next request, as a leaf follows its authority.

use std::cell::Cell;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;

use rcgen::{KeyPair, RsaKeySize};

use super::key::PrivateKey;
use crate::{Error, Result};

/// A search cannot be stopped, so each further one may be a key made for nothing.
const MAX_SEARCHES: usize = 2;

type Outcome = Result<KeyPair, rcgen::Error>;

/// Gives each key once. One that is left over is dropped with the render.
pub(crate) struct RsaKeys {
    pub(super) for_certificates: Supply,
    pub(super) standalone: Supply,
}

impl Default for RsaKeys {
    fn default() -> Self {
        Self {
            for_certificates: Supply::new(RsaKeySize::_2048),
            standalone: Supply::new(RsaKeySize::_4096),
        }
    }
}

/// Keys of one size.
pub(super) struct Supply {
    size: RsaKeySize,
    sender: Sender<Outcome>,
    receiver: Receiver<Outcome>,
    /// Searches whose outcome has not been received.
    pending: Cell<usize>,
}

impl Supply {
    fn new(size: RsaKeySize) -> Self {
        let (sender, receiver) = mpsc::channel();
        Self { size, sender, receiver, pending: Cell::new(0) }
    }

    pub(super) fn take(&self) -> Result<PrivateKey> {
        let outcome = self.receiver.try_recv().ok().or_else(|| self.race());
        let outcome = outcome.inspect(|_| self.pending.update(|pending| pending - 1));
        outcome.unwrap_or_else(|| generate(self.size)).map(PrivateKey).map_err(Error::new)
    }

    /// Gives nothing if there is no second core, or no thread to be had.
    fn race(&self) -> Option<Outcome> {
        if thread::available_parallelism().is_ok_and(|cores| cores.get() > 1) {
            while self.pending.get() < MAX_SEARCHES && self.start_search() {
                self.pending.update(|pending| pending + 1);
            }
        }
        if self.pending.get() == 0 { None } else { self.receiver.recv().ok() }
    }

    fn start_search(&self) -> bool {
        let (size, sender) = (self.size, self.sender.clone());
        // Sending fails only if the render has ended.
        let search = move || drop(sender.send(generate(size)));
        thread::Builder::new().name("rsa-key".to_owned()).spawn(search).is_ok()
    }
}

fn generate(size: RsaKeySize) -> Outcome {
    KeyPair::generate_rsa_for(&rcgen::PKCS_RSA_SHA256, size)
}
