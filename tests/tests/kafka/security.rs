//! TLS, SCRAM and OAUTHBEARER, against the real broker.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::SystemTime;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use chainfuse::connectors::kafka::OAuthToken;
use chainfuse::prelude::*;

use crate::broker::{Broker, shared_file};
use crate::source::{Following, OFTEN, numbers};
use crate::support::{assert_contains, at, folder, job, run};

fn trusting(address: String) -> Kafka {
    Kafka::new(address).set("ssl.ca.location", shared_file("authority.pem"))
}

fn scram(kafka: Kafka, password: &str) -> Kafka {
    (kafka.set("security.protocol", "SASL_SSL").set("sasl.mechanism", "SCRAM-SHA-512"))
        .set("sasl.username", "tester")
        .set("sasl.password", password)
}

/// An unsigned JWT, which the broker takes until it expires.
fn token(lifetime: Duration) -> OAuthToken {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap();
    let claims = format!(r#"{{"sub":"tester","exp":{}}}"#, (now + lifetime).as_secs_f64());
    let [header, claims] =
        [r#"{"alg":"none"}"#, &claims].map(|it| BASE64_URL_SAFE_NO_PAD.encode(it));
    OAuthToken::new(format!("{header}.{claims}."), lifetime)
}

fn refusal(kafka: &Kafka) -> String {
    numbers(at(1), kafka.source("orders").until_latest()).unwrap_err().to_string()
}

#[test]
fn each_way_to_log_in_writes_and_reads() {
    let broker = Broker::shared();
    let mutual = (trusting(broker.mutual_address()).set("security.protocol", "SSL"))
        .set("ssl.certificate.location", shared_file("certificate.pem"))
        .set("ssl.key.location", shared_file("key.pem"));
    let secure = trusting(broker.secure_address());
    for kafka in
        [mutual, scram(secure.clone(), "only-for-tests"), secure.oauth_token(|| Ok(token(HOUR)))]
    {
        let topic = broker.topic(1);
        let sink = kafka.sink(&topic).json().exactly_once(&topic);
        run(job(|env| _ = env.source(iter([1, 2])).sink(sink)), at(1)).unwrap();
        Following::start(at(1), kafka.source(topic)).expect([1, 2]);
    }
}

#[test]
fn tokens_are_renewed_also_for_clients_that_were_idle() {
    let (broker, saved, calls) = (Broker::shared(), folder(&[]), Arc::new(AtomicUsize::new(0)));
    let (topic, counted) = (broker.topic(1), Arc::clone(&calls));
    let kafka = trusting(broker.secure_address()).oauth_token(move || {
        counted.fetch_add(1, Relaxed);
        Ok(token(3 * SECOND))
    });
    let ((sender, numbers), sink) =
        (mpsc::channel(), kafka.sink(&topic).json().exactly_once(&topic));
    let writing = job(|env| _ = env.source(iter(numbers)).uid("in").sink(sink).uid("out"));
    let writing =
        writing.start(at(1).checkpoint_dir(saved.path()).checkpoint_interval(OFTEN)).unwrap();
    let reading = Following::start(at(1), kafka.source(&topic));
    for (number, pause) in [(1, Duration::ZERO), (2, 7 * SECOND)] {
        thread::sleep(pause);
        sender.send(number).unwrap();
        reading.expect([number]);
    }
    drop(sender);
    writing.wait().unwrap();
    reading.stop();
    assert!(calls.load(Relaxed) >= 3);
}

#[test]
fn a_login_that_cannot_work_is_named() {
    let address = Broker::shared().secure_address();
    let secure = trusting(address.clone());
    assert_contains(refusal(&scram(secure.clone(), "wrong")), "invalid credentials");
    assert_contains(
        refusal(&scram(Kafka::new(address), "only-for-tests")),
        "certificate verify failed",
    );
    assert_contains(
        refusal(&secure.clone().set("sasl.mechanism", "OAUTHBEARER")),
        "`Kafka::oauth_token`",
    );
    let kerberos =
        secure.clone().set("security.protocol", "SASL_SSL").set("sasl.mechanism", "GSSAPI");
    assert_contains(refusal(&kerberos), "GSSAPI");
    assert_contains(
        refusal(&secure.clone().oauth_token(|| Err("as asked".into()))),
        "`oauth_token` failed: as asked",
    );
    let refused = refusal(&secure.oauth_token(|| Ok(OAuthToken::new("hunter2", HOUR))));
    assert!(refused.contains("invalid_token") && !refused.contains("hunter2"), "{refused}");
}
