//! Buckets of S3, and of servers that speak its protocol, through `object_store`.

mod failure;
mod requests;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt};
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey};
use object_store::multipart::MultipartStore;
use object_store::path::Path as Key;
use object_store::{
    ClientConfigKey, GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, RetryConfig,
    UpdateVersion,
};
use parking_lot::Mutex;

use self::failure::Failure;
use self::requests::{Requests, wait_for};
use crate::bucket::{Body, Bucket, Condition, Head, Tag};

/// S3 takes up to 10,000 parts, each but the last of at least 5 MiB.
const PART_BYTES: u64 = 16 << 20;

/// The client of the bucket `name`. The variables of the environment are read when it is first asked for.
pub fn connect(name: &str) -> io::Result<Arc<dyn Bucket>> {
    static BUCKETS: Mutex<BTreeMap<String, Arc<S3>>> = Mutex::new(BTreeMap::new());
    let mut buckets = BUCKETS.lock();
    if !buckets.contains_key(name) {
        buckets.insert(
            name.to_owned(),
            Arc::new(S3 { store: store(name)?, requests: Requests::new(name) }),
        );
    }
    Ok(buckets[name].clone())
}

fn store(bucket: &str) -> io::Result<AmazonS3> {
    // A bulk delete reports its failures inside an answer of success.
    let mut builder =
        AmazonS3Builder::from_env().with_bucket_name(bucket).with_disable_bulk_delete(true);
    let endpoint = [AmazonS3ConfigKey::S3Endpoint, AmazonS3ConfigKey::Endpoint];
    let endpoint = endpoint.iter().find_map(|key| builder.get_config_value(key));
    let invalid = |problem| io::Error::new(ErrorKind::InvalidInput, problem);
    match endpoint.as_deref().map(|endpoint| endpoint.split_once("://")) {
        // Whoever writes `http://` has chosen it.
        Some(Some(("http", _))) => builder = builder.with_allow_http(true),
        Some(Some(("https", _))) | None => {}
        Some(_) => {
            return Err(invalid("AWS_ENDPOINT_URL starts with neither http:// nor https://"));
        }
    }
    if std::env::var_os("AWS_TIMEOUT").is_none() {
        // Copying a large object takes longer than the default allows.
        builder = builder.with_config(AmazonS3ConfigKey::Client(ClientConfigKey::Timeout), "120s");
    }
    // Its own tries are for conflicts and closed connections. `Requests` waits out what lasts longer.
    let retry = RetryConfig {
        max_retries: 2,
        retry_timeout: Duration::from_secs(5),
        ..RetryConfig::default()
    };
    let build = || builder.with_retry(retry).build();
    // What it logs may name an endpoint.
    tracing::dispatcher::with_default(&tracing::Dispatch::none(), build).map_err(|_| {
        invalid(
            "the AWS variables are incomplete or malformed\n\
             help: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY together, and check the others that start with AWS_",
        )
    })
}

struct S3 {
    store: AmazonS3,
    requests: Requests,
}

/// The client's own would show the endpoint.
impl std::fmt::Debug for S3 {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("S3")
    }
}

fn parse(key: &str) -> io::Result<Key> {
    Key::parse(key).map_err(|error| Failure::of(&error.into()).into())
}

fn head_of(object: ObjectMeta) -> Head {
    Head { length: object.size, tag: Tag(object.e_tag.unwrap_or_default()) }
}

fn next_part(file: &mut File, length: u64) -> io::Result<Bytes> {
    let mut part = vec![0; length.min(PART_BYTES).try_into().map_err(io::Error::other)?];
    file.read_exact(&mut part).map(|()| part.into())
}

impl S3 {
    /// Makes the `request` about `key`, with copies of its `arguments` for each try.
    fn call<
        A: Clone,
        T: Send + 'static,
        F: Future<Output = object_store::Result<T>> + Send + 'static,
    >(
        &self,
        key: &str,
        arguments: &A,
        request: impl Fn(AmazonS3, Key, A) -> F,
    ) -> io::Result<T> {
        let key = parse(key)?;
        self.requests.retry(|| request(self.store.clone(), key.clone(), arguments.clone()))
    }

    fn upload_parts(&self, key: &str, id: &str, file: &mut File, length: u64) -> io::Result<()> {
        let mut parts = Vec::new();
        for start in (0..length.div_ceil(PART_BYTES)).map(|part| part * PART_BYTES) {
            let part = (id.to_owned(), parts.len(), next_part(file, length - start)?);
            parts.push(self.call(key, &part, async |store, key, (id, index, content)| {
                store.put_part(&key, &id, index, content.into()).await
            })?);
        }
        let completed = self.call(key, &(id.to_owned(), parts), async |store, key, (id, parts)| {
            store.complete_multipart(&key, &id, parts).await
        });
        // If the answer to the first try was lost, the second finds no such upload.
        completed.map(drop).or_else(|error| {
            self.head(key).ok().filter(|it| it.length == length).map(drop).ok_or(error)
        })
    }
}

impl Bucket for S3 {
    fn head(&self, key: &str) -> io::Result<Head> {
        self.call(key, &(), async |store, key, ()| store.head(&key).await.map(head_of))
    }

    fn list(&self, prefix: &str) -> io::Result<Vec<(String, Head)>> {
        self.call(prefix, &(), async |store, prefix, ()| {
            store
                .list(Some(&prefix))
                .map_ok(|it| (it.location.to_string(), head_of(it)))
                .try_collect()
                .await
        })
    }

    fn get(&self, key: &str, range: Range<u64>, Tag(tag): &Tag) -> io::Result<Body> {
        let if_match = Some(tag.clone()).filter(|tag| !tag.is_empty());
        let options = GetOptions { if_match, range: Some(range.into()), ..GetOptions::default() };
        let response = self
            .call(key, &options, async |store, key, options| store.get_opts(&key, options).await);
        let replaced = |error: io::Error| match error.kind() {
            ErrorKind::AlreadyExists => io::Error::other("it has been replaced while it was read"),
            _ => error,
        };
        let mut rest = Some(response.map_err(replaced)?.into_stream());
        Ok(Box::new(std::iter::from_fn(move || {
            let next = wait_for(rest.take()?.into_future()).map(|(piece, stream)| {
                rest = Some(stream);
                piece.map(|piece| piece.map_err(|error| Failure::of(&error).into()))
            });
            next.unwrap_or_else(|error| Some(Err(error)))
        })))
    }

    fn put(&self, key: &str, content: Bytes, condition: &Condition) -> io::Result<Tag> {
        let mode = match condition {
            Condition::Any => PutMode::Overwrite,
            Condition::Absent => PutMode::Create,
            Condition::Unchanged(Tag(tag)) => {
                PutMode::Update(UpdateVersion { e_tag: Some(tag.clone()), version: None })
            }
        };
        let put = self.call(key, &(content, mode), async |store, key, (content, mode)| {
            store.put_opts(&key, content.into(), mode.into()).await
        });
        Ok(Tag(put?.e_tag.unwrap_or_default()))
    }

    fn upload(&self, key: &str, file: &mut File, length: u64) -> io::Result<()> {
        if length <= PART_BYTES {
            return self.put(key, next_part(file, length)?, &Condition::Any).map(drop);
        }
        let id = self.call(key, &(), async |store, key, ()| store.create_multipart(&key).await)?;
        self.upload_parts(key, &id, file, length).inspect_err(|_| {
            _ = self.call(key, &id, async |store, key, id| store.abort_multipart(&key, &id).await);
        })
    }

    fn copy(&self, from: &str, to: &str) -> io::Result<()> {
        self.call(from, &parse(to)?, async |store, from, to| store.copy(&from, &to).await)
    }

    fn delete(&self, key: &str) -> io::Result<()> {
        self.call(key, &(), async |store, key, ()| store.delete(&key).await)
    }
}
