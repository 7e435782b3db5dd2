//! Bearer tokens for SASL's mechanism OAUTHBEARER.

use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, SystemTime};
use std::{fmt, thread};

use chainfuse_core::Result;
use parking_lot::Mutex;

use super::Kafka;
use super::token_holders::{LoggedIn, Native, TokenHolders};

/// librdkafka counts a token's expiry in 64 bits of microseconds.
const LONGEST_LIFETIME: Duration = Duration::from_secs(365 * 86_400);

/// How often a token's age is looked at.
const TICK: Duration = Duration::from_millis(100);

/// The pause after a renewal that has failed.
const RETRY_AFTER: Duration = Duration::from_secs(2);

/// A bearer token. See [`Kafka::oauth_token`].
#[derive(Clone)]
pub struct OAuthToken {
    value: String,
    issued: SystemTime,
    lifetime: Duration,
}

impl OAuthToken {
    /// The token `value`, which expires `lifetime` from now.
    pub fn new(value: impl Into<String>, lifetime: Duration) -> Self {
        let lifetime = lifetime.min(LONGEST_LIFETIME);
        Self { value: value.into(), issued: SystemTime::now(), lifetime }
    }

    /// The second half of its life is for getting the next, which may take several tries.
    fn is_fresh(&self) -> bool {
        self.issued.elapsed().is_ok_and(|age| age < self.lifetime / 2)
    }
}

impl fmt::Debug for OAuthToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OAuthToken").field("lifetime", &self.lifetime).finish_non_exhaustive()
    }
}

impl Kafka {
    /// Logs in with the tokens that `fetch` returns, by the mechanism OAUTHBEARER. It is called at the start, and
    /// again before each token expires. `security.protocol` is `SASL_SSL`, unless it is [set](Self::set).
    ///
    /// ```
    /// # use chainfuse::prelude::*;
    /// use chainfuse::connectors::kafka::OAuthToken;
    ///
    /// let kafka = Kafka::new("broker:9093").oauth_token(|| {
    ///     let token = std::fs::read_to_string("/var/run/secrets/kafka/token")?;
    ///     Ok(OAuthToken::new(token.trim(), 5 * MINUTE))
    /// });
    /// ```
    pub fn oauth_token(
        self,
        fetch: impl Fn() -> Result<OAuthToken> + Send + Sync + 'static,
    ) -> Self {
        let (latest, holders, renewer) = Default::default();
        let source = TokenSource { fetch: Box::new(fetch), latest, holders, renewer };
        Self { tokens: Some(Arc::new(source)), ..self }
    }

    /// Gives `client` a token now and whenever that ages, if it needs any.
    pub(super) fn log_in<C: Native>(&self, client: C) -> Result<LoggedIn<C>> {
        let client = LoggedIn::new(client, self.tokens.as_ref().map(|it| Arc::clone(&it.holders)));
        let Some(tokens) = &self.tokens else { return Ok(client) };
        tokens.holders.give(&tokens.token()?)?;
        if tokens.renewer.set(()).is_ok() {
            let source = Arc::downgrade(tokens);
            thread::Builder::new()
                .name("kafka tokens".into())
                .spawn(move || keep_renewing(&source))?;
        }
        Ok(client)
    }
}

/// The user's callback, and its latest token, which all clients share.
pub struct TokenSource {
    fetch: Box<dyn Fn() -> Result<OAuthToken> + Send + Sync>,
    latest: Mutex<Option<OAuthToken>>,
    holders: Arc<TokenHolders>,
    /// Set once the thread that renews tokens has been started.
    renewer: OnceLock<()>,
}

impl TokenSource {
    /// Fetches a new token, unless the latest is young.
    fn renew(&self) -> Result<()> {
        let mut latest = self.latest.lock();
        if !latest.as_ref().is_some_and(OAuthToken::is_fresh) {
            *latest =
                Some((self.fetch)().map_err(|error| format!("`oauth_token` failed: {error}"))?);
        }
        Ok(())
    }

    /// The latest token. A failure to renew it counts only once it has expired.
    pub fn token(&self) -> Result<rdkafka::client::OAuthToken> {
        let renewed = self.renew();
        let is_valid = |it: &OAuthToken| it.issued + it.lifetime > SystemTime::now();
        let Some(token) = self.latest.lock().clone().filter(is_valid) else {
            return renewed.and(Err("`oauth_token` has returned a token that has expired".into()));
        };
        let expiry = (token.issued + token.lifetime).duration_since(SystemTime::UNIX_EPOCH)?;
        Ok(rdkafka::client::OAuthToken {
            token: token.value,
            // A broker takes the principal from the token, and librdkafka only logs this one.
            principal_name: "chainfuse".to_owned(),
            lifetime_ms: expiry.as_millis().try_into()?,
        })
    }
}

fn keep_renewing(source: &Weak<TokenSource>) {
    let mut expiry = 0;
    while let Some(source) = source.upgrade() {
        let mut renew = || -> Result<()> {
            source.renew()?;
            let token = source.token()?;
            if token.lifetime_ms != expiry {
                source.holders.give(&token)?;
                expiry = token.lifetime_ms;
            }
            Ok(())
        };
        let outcome = if source.holders.is_empty() { Ok(()) } else { renew() };
        let outcome = outcome.inspect_err(|error| tracing::warn!("{error}; trying again"));
        thread::sleep(if outcome.is_ok() { TICK } else { RETRY_AFTER });
    }
}
