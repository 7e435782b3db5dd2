//! The server that a URL names, and how to connect to it.

use std::sync::mpsc;
use std::time::Duration;
use std::{env, fmt, fs, thread};

use chainfuse_core::Result;
use native_tls::{Certificate, Identity, TlsConnector};
use percent_encoding::percent_decode_str;
use postgres::config::{Host, SslMode};
use postgres::{Client, Config};
use postgres_native_tls::MakeTlsConnector;

use super::session::describe;

/// The limit on connecting to one host, and on the silence of its machine.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

const DEFAULT_PORT: u16 = 5432;

/// It displays as `host:port/database`.
pub struct Server {
    config: Config,
    tls: Tls,
}

/// The parameters of libpq for TLS, which the `postgres` crate leaves to its caller.
#[derive(Default)]
struct Tls {
    checks_authority: bool,
    checks_name: bool,
    root_certificates: Option<String>,
    certificate: Option<String>,
    key: Option<String>,
}

impl Server {
    /// No error quotes the URL.
    pub fn parse(url: &str) -> Result<Self> {
        let url = url.trim();
        let refusal = |cause: &str| format!("the URL of PostgreSQL {cause}");
        if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
            return Err(
                refusal("has to look like postgres://user:password@host:5432/database").into()
            );
        }
        // The crate would take a part of the password for the host, and name that in its errors.
        if url
            .split_once('@')
            .is_some_and(|(login, rest)| login.contains('?') || rest.contains('@'))
        {
            return Err(refusal(
                "is ambiguous\nhelp: in a name or a password, write `@` as %40 and `?` as %3F",
            )
            .into());
        }
        let end = url.find('?').unwrap_or(url.len());
        let (mut tls, mut mode, mut others) = (Tls::default(), None, Vec::new());
        for parameter in url[end..].trim_start_matches('?').split_terminator('&') {
            let (name, value) = parameter.split_once('=').unwrap_or((parameter, ""));
            let value = Some(percent_decode_str(value).decode_utf8_lossy().into_owned());
            match name {
                "sslmode" => mode = value,
                "sslrootcert" => tls.root_certificates = value,
                "sslcert" => tls.certificate = value,
                "sslkey" => tls.key = value,
                _ => others.push(parameter),
            }
        }
        let config = format!("{}?{}", &url[..end], others.join("&")).parse::<Config>();
        let mut config =
            config.map_err(|error| refusal(&format!("is refused: {}", describe(&error))))?;
        config.ssl_mode(tls.set_mode(mode.as_deref()).map_err(refusal)?);
        set_defaults(&mut config);
        Ok(Self { config, tls })
    }

    pub fn tls_connector(&self) -> Result<MakeTlsConnector> {
        let Tls { checks_authority, checks_name, root_certificates, certificate, key } = &self.tls;
        let read =
            |path: &str| fs::read(path).map_err(|error| format!("cannot read {path}: {error}"));
        let mut tls = TlsConnector::builder();
        tls.danger_accept_invalid_certs(!checks_authority)
            .danger_accept_invalid_hostnames(!checks_name);
        if let Some(path) = root_certificates.as_ref().filter(|it| *it != "system") {
            let roots = Certificate::stack_from_pem(&read(path)?).ok().filter(|it| !it.is_empty());
            for root in roots.ok_or_else(|| format!("{path} has no certificate in PEM"))? {
                tls.add_root_certificate(root).disable_built_in_roots(true);
            }
        }
        match (certificate, key) {
            (Some(certificate), Some(key)) => {
                let identity = Identity::from_pkcs8(&read(certificate)?, &read(key)?);
                tls.identity(
                    identity
                        .map_err(|error| format!("cannot use {certificate} with {key}: {error}"))?,
                );
            }
            (None, None) => {}
            _ => return Err("`sslcert` and `sslkey` need each other".into()),
        }
        postgres_native_tls::set_postgresql_alpn(&mut tls);
        Ok(MakeTlsConnector::new(tls.build()?))
    }

    /// `None` if the server has said nothing for the time that connecting may take, or for `longest`.
    pub fn connect(
        &self,
        tls: MakeTlsConnector,
        longest: Duration,
    ) -> Result<Option<Result<Client, postgres::Error>>> {
        let for_each_host = *self.config.get_connect_timeout().unwrap_or(&CONNECT_TIMEOUT);
        let hosts = u32::try_from(self.config.get_hosts().len())?;
        // The crate's own timeout does not cover the handshake.
        let (config, (sender, outcome)) = (self.config.clone(), mpsc::channel());
        thread::Builder::new().spawn(move || _ = sender.send(config.connect(tls)))?;
        Ok(outcome.recv_timeout(for_each_host.saturating_mul(hosts + 1).min(longest)).ok())
    }
}

impl Tls {
    /// The modes mean what they do in libpq, where `sslrootcert` turns checks on by itself.
    fn set_mode(&mut self, mode: Option<&str>) -> Result<SslMode, &'static str> {
        let roots = self.root_certificates.as_deref();
        self.checks_name = mode == Some("verify-full") || roots == Some("system");
        self.checks_authority = self.checks_name || mode == Some("verify-ca") || roots.is_some();
        match mode {
            Some("disable") => Ok(SslMode::Disable),
            None | Some("allow" | "prefer") if !self.checks_authority => Ok(SslMode::Prefer),
            None | Some("allow" | "prefer" | "require" | "verify-ca" | "verify-full") => {
                Ok(SslMode::Require)
            }
            Some(_) => Err(
                "has an `sslmode` other than disable, allow, prefer, require, verify-ca and verify-full",
            ),
        }
    }
}

fn set_defaults(config: &mut Config) {
    if let (None, Ok(password)) = (config.get_password(), env::var("PGPASSWORD")) {
        config.password(password);
    }
    if config.get_application_name().is_none() {
        config.application_name("chainfuse");
    }
    if config.get_connect_timeout().is_none() {
        config.connect_timeout(CONNECT_TIMEOUT);
    }
    // The system's defaults take hours to notice a machine that is gone.
    if config.get_keepalives_interval().is_none() && config.get_tcp_user_timeout().is_none() {
        let idle = config.get_keepalives_idle().min(CONNECT_TIMEOUT);
        config.keepalives_idle(idle).keepalives_interval(CONNECT_TIMEOUT).keepalives_retries(3);
        config.tcp_user_timeout(6 * CONNECT_TIMEOUT);
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ports = self.config.get_ports();
        let host = |(index, host): (usize, &Host)| {
            let port = ports.get(index).or(ports.first()).unwrap_or(&DEFAULT_PORT);
            match host {
                Host::Tcp(name) => format!("{name}:{port}"),
                #[cfg(unix)]
                Host::Unix(folder) => format!("{}:{port}", folder.display()),
            }
        };
        let hosts: Vec<_> = self.config.get_hosts().iter().enumerate().map(host).collect();
        let database = self.config.get_dbname().or(self.config.get_user()).unwrap_or_default();
        write!(f, "{}/{database}", hosts.join(","))
    }
}
