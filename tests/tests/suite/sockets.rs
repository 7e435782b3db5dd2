//! Text from real loopback sockets.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::thread;

use chainfuse::Error;
use chainfuse::connectors::SocketText;
use chainfuse::prelude::*;

use crate::support::{DEADLINE, assert_contains, at, job, output};

const PAUSE: Duration = Duration::from_millis(20);

fn listen() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

/// Serves each connection its writes, with a pause after each.
fn serve(connections: &'static [&'static [&'static [u8]]]) -> u16 {
    let (listener, port) = listen();
    thread::spawn(move || {
        for writes in connections {
            let (mut stream, _) = listener.accept().unwrap();
            for bytes in *writes {
                stream.write_all(bytes).unwrap();
                thread::sleep(PAUSE);
            }
        }
    });
    port
}

fn lines(source: SocketText) -> Result<Vec<String>, Error> {
    output(at(1), |env| env.source(source).boxed())
}

#[test]
fn anything_may_be_split_across_writes() {
    let port = serve(&[&[b"\xef\xbb", b"\xbfcaf\xc3", b"\xa9\r", b"\nno newline"]]);
    assert_eq!(lines(socket_text("127.0.0.1", port)).unwrap(), ["café", "no newline"]);
}

#[test]
fn a_source_reconnects_until_the_server_stays_away() {
    let port = serve(&[&[b"one\n"], &[], &[b"two"], &[b"three\n"]]);
    assert_eq!(
        lines(socket_text("127.0.0.1", port).reconnect(2, 5 * PAUSE)).unwrap(),
        ["one", "two", "three"]
    );
}

#[test]
fn a_refused_connection_names_the_address() {
    // The local end of a connection holds a port on which nothing listens.
    let (listener, _) = listen();
    let holder = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let port = holder.local_addr().unwrap().port();
    for source in
        [socket_text("127.0.0.1", port), socket_text("127.0.0.1", port).reconnect(2, PAUSE)]
    {
        assert_contains(lines(source).unwrap_err(), &format!("cannot connect to 127.0.0.1:{port}"));
    }
}

#[test]
fn bad_text_names_the_address_and_the_line() {
    let port = serve(&[&[b"fine\n\xff\n"], &[b"too long\n"]]);
    let source = socket_text("127.0.0.1", port).max_line_bytes(4);
    assert_contains(
        lines(source.clone()).unwrap_err(),
        &format!("127.0.0.1:{port}, line 2: byte 1 is not valid UTF-8"),
    );
    assert_contains(
        lines(source).unwrap_err(),
        &format!("127.0.0.1:{port}, line 1: the line is longer than 4 bytes"),
    );
}

#[test]
fn stopping_hangs_up_on_a_silent_server() {
    let (listener, port) = listen();
    let source = socket_text("127.0.0.1", port).reconnect(9, DEADLINE);
    let running = job(|env| _ = env.source(source).sink(print())).start(at(1)).unwrap();
    let (mut stream, _) = listener.accept().unwrap();
    running.stopper().stop();
    assert!(running.wait().unwrap().stopped);
    stream.set_read_timeout(Some(DEADLINE)).unwrap();
    assert_eq!(stream.read(&mut [0]).unwrap(), 0);
}
