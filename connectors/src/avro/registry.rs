//! A client of the schema registry's API, with a cache of schemas by their ids.

use std::collections::HashMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use chainfuse_core::Result;
use parking_lot::Mutex;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde_json::json;
use ureq::http::StatusCode;

use super::http::Http;
use super::schema::AvroSchema;
use crate::kafka::Undecoded;
use crate::logical::scalar::Scalar;

/// The registry's `error_code` for a schema that it does not have.
const UNKNOWN_SCHEMA: u32 = 40403;

/// How long an id that has no schema of Avro is not asked for again. It may be about to be registered.
const MISSING_FOR: Duration = Duration::from_secs(1);

/// The limit on the schemas that one refers to, directly or not.
const MOST_REFERENCES: usize = 1000;

/// What is escaped in a segment of a URL's path.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// The address and the credentials of a schema registry with Confluent's API. It opens no connection until a
/// schema is needed, and its copies share one cache.
///
/// ```
/// # use chainfuse::prelude::*;
/// #[derive(Serialize, Deserialize)]
/// struct Order { shop: String, cents: u64 }
///
/// #[job]
/// fn large_orders(env: &Env) -> Result<()> {
///     let kafka = Kafka::new("localhost:9092");
///     let registry = SchemaRegistry::new("https://registry:8081")
///         .basic_auth("orders", std::env::var("REGISTRY_PASSWORD")?);
///     env.source(kafka.source("orders").avro::<Order>(&registry))
///         .filter(|order| order.cents > 100_000)
///         .sink(kafka.sink("large-orders").avro(&registry));
///     Ok(())
/// }
/// ```
#[derive(Clone)]
#[must_use]
pub struct SchemaRegistry {
    http: Arc<Http>,
    cache: Arc<Mutex<Cache>>,
}

#[derive(Default)]
struct Cache {
    schemas: HashMap<SchemaId, Arc<AvroSchema>>,
    /// Why each of these has no schema, and since when that is known.
    missing: HashMap<SchemaId, (String, Instant)>,
}

/// How a record names its schema.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum SchemaId {
    Number(u32),
    Guid(u128),
}

/// A schema as the registry gives it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Registered {
    schema: String,
    /// Left out for Avro.
    schema_type: Option<String>,
    references: Option<Vec<Reference>>,
}

#[derive(Deserialize, Clone, PartialEq)]
struct Reference {
    subject: String,
    version: i32,
}

#[derive(Deserialize)]
struct Id {
    id: u32,
}

impl SchemaRegistry {
    /// The registry at `url`. The URLs of several of its servers have commas between them.
    pub fn new(url: impl AsRef<str>) -> Self {
        Self { http: Arc::new(Http::new(url.as_ref())), cache: Arc::default() }
    }

    /// Logs in with HTTP's basic authentication. The password is never shown or stored.
    pub fn basic_auth(self, user: impl AsRef<str>, password: impl AsRef<str>) -> Self {
        self.with(|http| http.login = Some(format!("{}:{}", user.as_ref(), password.as_ref())))
    }

    /// Trusts the certificate authorities in this PEM file, rather than those of the system.
    pub fn root_certificates(self, path: impl Into<PathBuf>) -> Self {
        self.with(|http| http.root_certificates = Some(path.into()))
    }

    /// Sets how long the registry may give no answer before the job fails. The default is one minute.
    pub fn timeout(self, timeout: Duration) -> Self {
        self.with(|http| http.timeout = timeout)
    }

    fn with(self, change: impl FnOnce(&mut Http)) -> Self {
        let mut http = self.http.unused();
        change(&mut http);
        Self { http: Arc::new(http), ..self }
    }

    pub(super) fn schema(&self, id: SchemaId) -> Result<Arc<AvroSchema>, Undecoded> {
        {
            let mut cache = self.cache.lock();
            if let Some(schema) = cache.schemas.get(&id) {
                return Ok(Arc::clone(schema));
            }
            cache.missing.retain(|_, (_, since)| since.elapsed() < MISSING_FOR);
            if let Some((cause, _)) = cache.missing.get(&id) {
                return Err(Undecoded::Invalid(cause.clone().into()));
            }
        }
        // The cache is not locked meanwhile, so that an outage holds up only who needs a new schema.
        match self.fetch(id).map_err(Undecoded::Fatal)? {
            Ok(schema) => {
                Ok(Arc::clone(self.cache.lock().schemas.entry(id).or_insert(schema.into())))
            }
            Err(cause) => {
                self.cache.lock().missing.insert(id, (cause.clone(), Instant::now()));
                Err(Undecoded::Invalid(cause.into()))
            }
        }
    }

    /// The schema with this `id`, or why the registry has none of Avro.
    fn fetch(&self, id: SchemaId) -> Result<Result<AvroSchema, String>> {
        let unknown = || Ok(Err(format!("the schema registry has no schema {id}")));
        let kind = match id {
            // The registry's ids are signed, and it takes a larger one for an unknown route.
            SchemaId::Number(id) if i32::try_from(id).is_err() => return unknown(),
            SchemaId::Number(_) => "ids",
            SchemaId::Guid(_) => "guids",
        };
        let task = format!("fetch the schema {id}");
        let found =
            match self.http.call::<Registered>(&task, &format!("/schemas/{kind}/{id}"), None)? {
                Ok(found) => found,
                Err(refusal) if refusal.error_code == UNKNOWN_SCHEMA => return unknown(),
                // An older registry has no route for these.
                Err(refusal) if kind == "guids" && refusal.status == StatusCode::NOT_FOUND => {
                    return unknown();
                }
                Err(refusal) => return Err(self.http.failure(&task, &refusal.to_string())),
            };
        if let Some(other) = found.schema_type.as_ref().filter(|it| *it != "AVRO") {
            return Ok(Err(format!("its schema {id} is one of {other}, not of Avro")));
        }
        let (mut seen, mut referenced) = (Vec::new(), Vec::new());
        self.fetch_references(&task, &found, &mut seen, &mut referenced)?;
        let schema = AvroSchema::parse(&found.schema, &referenced);
        schema.map(Ok).map_err(|it| self.http.failure(&task, &format!("it cannot be parsed: {it}")))
    }

    /// Adds the texts of the schemas that `schema` refers to, each after those that it needs itself.
    fn fetch_references(
        &self,
        task: &str,
        schema: &Registered,
        seen: &mut Vec<Reference>,
        texts: &mut Vec<String>,
    ) -> Result<()> {
        for reference in schema.references.iter().flatten() {
            if seen.contains(reference) {
                continue;
            }
            if seen.len() == MOST_REFERENCES {
                let cause = format!("it refers to more than {MOST_REFERENCES} others");
                return Err(self.http.failure(task, &cause));
            }
            seen.push(reference.clone());
            // A version that was deleted softly is still that of old records.
            let (subject, version) = (subject_path(&reference.subject), reference.version);
            let path = format!("{subject}/versions/{version}?deleted=true");
            let found: Registered = (self.http.call(task, &path, None)?)
                .map_err(|refusal| self.http.failure(task, &refusal.to_string()))?;
            self.fetch_references(task, &found, seen, texts)?;
            texts.push(found.schema);
        }
        Ok(())
    }

    /// Adds `schema` to `subject` unless it is there, and returns its id.
    pub(super) fn register(&self, subject: &str, schema: &str) -> Result<u32> {
        let task = format!("register a schema for the subject {subject:?}");
        let (path, body) = (subject_path(subject), json!({ "schema": schema }).to_string());
        let post = |path: &str| self.http.call::<Id>(&task, path, Some(&body));
        let refusal = match post(&format!("{path}/versions"))? {
            Ok(Id { id }) => return Ok(id),
            Err(refusal) => refusal,
        };
        // A client that may only read can still use a schema that somebody else has registered.
        if refusal.status == StatusCode::FORBIDDEN
            && let Ok(Id { id }) = post(&path)?
        {
            return Ok(id);
        }
        Err(self.http.failure(&task, &format!("{refusal}\nnote: the schema is {schema}")))
    }
}

fn subject_path(subject: &str) -> String {
    format!("/subjects/{}", utf8_percent_encode(subject, RESERVED))
}

impl fmt::Display for SchemaId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Number(id) => id.fmt(f),
            Self::Guid(id) => Scalar::Uuid(id).fmt(f),
        }
    }
}

impl fmt::Debug for SchemaRegistry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SchemaRegistry").field("urls", &self.http.urls).finish_non_exhaustive()
    }
}
