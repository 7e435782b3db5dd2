//! The clients that hold a bearer token, so that any thread can give them a new one.
//!
//! rdkafka renews a token only while its client is polled, which one that is idle or under backpressure is not.

#![allow(unsafe_code, reason = "rdkafka has no call that sets a token")]

use std::ffi::{CStr, CString};
use std::ops::Deref;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

use chainfuse_core::Result;
use parking_lot::Mutex;
use rdkafka::admin::AdminClient;
use rdkafka::bindings::rd_kafka_oauthbearer_set_token;
use rdkafka::client::OAuthToken;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseProducer, Producer};
use rdkafka::types::{RDKafka, RDKafkaRespErr};

use super::client::EventListener;

/// A client, which owns its handle in librdkafka.
pub trait Native {
    fn handle(&self) -> *mut RDKafka;
}

impl Native for BaseConsumer<EventListener> {
    fn handle(&self) -> *mut RDKafka {
        self.client().native_ptr()
    }
}

impl Native for BaseProducer<EventListener> {
    fn handle(&self) -> *mut RDKafka {
        self.client().native_ptr()
    }
}

impl Native for AdminClient<EventListener> {
    fn handle(&self) -> *mut RDKafka {
        self.inner().native_ptr()
    }
}

/// Each handle is that of a [`LoggedIn`] which has not been dropped.
#[derive(Default)]
pub struct TokenHolders(Mutex<Vec<AtomicPtr<RDKafka>>>);

/// A client that is among the `holders`, if there are any, for as long as it lives.
pub struct LoggedIn<C: Native> {
    client: C,
    holders: Option<Arc<TokenHolders>>,
}

impl TokenHolders {
    pub fn is_empty(&self) -> bool {
        self.0.lock().is_empty()
    }

    pub fn give(&self, token: &OAuthToken) -> Result<()> {
        let (value, principal) =
            (CString::new(&*token.token)?, CString::new(&*token.principal_name)?);
        let mut problem = [0_u8; 256];
        for handle in &*self.0.lock() {
            // SAFETY: The client is alive, since dropping it waits for the lock. Both texts end with a NUL and are
            // copied, there are no extensions, and `problem` has the size that is given.
            let outcome = unsafe {
                rd_kafka_oauthbearer_set_token(
                    handle.load(Relaxed),
                    value.as_ptr(),
                    token.lifetime_ms,
                    principal.as_ptr(),
                    ptr::null_mut(),
                    0,
                    problem.as_mut_ptr().cast(),
                    problem.len(),
                )
            };
            if outcome != RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR {
                let problem = CStr::from_bytes_until_nul(&problem)?.to_string_lossy();
                return Err(format!("the token of `oauth_token` is refused: {problem}").into());
            }
        }
        Ok(())
    }
}

impl<C: Native> LoggedIn<C> {
    pub fn new(client: C, holders: Option<Arc<TokenHolders>>) -> Self {
        if let Some(holders) = &holders {
            holders.0.lock().push(AtomicPtr::new(client.handle()));
        }
        Self { client, holders }
    }
}

impl<C: Native> Deref for LoggedIn<C> {
    type Target = C;

    fn deref(&self) -> &C {
        &self.client
    }
}

impl<C: Native> Drop for LoggedIn<C> {
    fn drop(&mut self) {
        if let Some(holders) = &self.holders {
            holders.0.lock().retain(|handle| handle.load(Relaxed) != self.client.handle());
        }
    }
}
