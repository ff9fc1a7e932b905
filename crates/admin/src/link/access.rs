//! The options that say how to connect and log in.

use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use net::{Dialer, TlsConnector, TlsSettings};
use resp::Value;
use topology::Address;

use super::{Link, Socket, Url};

const PASSWORD_VARIABLE: &str = "REDISCLI_AUTH";

// How to reach every node. clap would take a doc comment for the help of each command.
#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Connecting")]
pub struct Access {
    /// The ACL user to log in as
    #[arg(long, global = true)]
    user: Option<String>,
    /// The password. $REDISCLI_AUTH does the same, and other users of the machine cannot see it
    #[arg(long, short = 'a', global = true, alias = "pass")]
    password: Option<String>,
    /// Connects with TLS, trusting the system's authorities and checking the host's name
    #[arg(long, global = true)]
    tls: bool,
    /// Connects with TLS, trusting the authorities in this file. A name is checked, and an address is not
    #[arg(long, global = true, value_name = "FILE")]
    cacert: Option<PathBuf>,
    /// Connects with TLS, showing this certificate
    #[arg(long, global = true, value_name = "FILE", requires = "key")]
    cert: Option<PathBuf>,
    /// That certificate's key
    #[arg(long, global = true, value_name = "FILE", requires = "cert")]
    key: Option<PathBuf>,
    /// How long to wait for a reply, or for the nodes to agree
    #[arg(long, global = true, value_name = "SECONDS", default_value_t = 60)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    timeout: u32,
    #[arg(skip)]
    unix_socket: Option<Address>,
}

impl Access {
    /// Fills in from the URL what the options leave open.
    pub fn with_url(self, url: &Url) -> Self {
        let (user, password) = (url.user.clone(), url.password.clone());
        let mut access = Self {
            user: self.user.or(user),
            password: self.password.or(password),
            tls: self.tls || url.is_tls,
            unix_socket: url.is_unix.then(|| url.address.clone()),
            ..self
        };
        // redis-cli takes the lone word of `redis://word@host` for a password.
        if url.user.is_some() && access.user == url.user && access.credentials().is_none() {
            access.password = access.user.take();
        }
        access
    }

    pub fn with_login(self, user: Option<String>, password: String) -> Self {
        Self { user, password: Some(password), ..self }
    }

    pub fn timeout(&self) -> Duration {
        Duration::from_secs(self.timeout.into())
    }

    pub fn shows_certificate(&self) -> bool {
        self.cert.is_some()
    }

    fn is_tls(&self) -> bool {
        self.tls || self.cacert.is_some() || self.cert.is_some()
    }

    /// The user and password, if there is a password.
    pub fn credentials(&self) -> Option<[String; 2]> {
        let inherited = || std::env::var(PASSWORD_VARIABLE).ok().filter(|it| !it.is_empty());
        let password = self.password.clone().or_else(inherited)?;
        Some([self.user.clone().unwrap_or_else(|| "default".into()), password])
    }

    /// Connects and logs in.
    pub fn connect(&self, address: &Address) -> Result<Link> {
        let mut link = self.dial(address)?;
        self.log_in(&mut link).map(|()| link)
    }

    pub fn log_in(&self, link: &mut Link) -> Result<()> {
        let reply = match (&self.user, self.credentials()) {
            (None, None) => return Ok(()),
            (Some(user), None) => bail!("the user {user} needs a password"),
            // Before version 6, Redis has no users.
            (None, Some([_, password])) => link.try_call(&["AUTH", &password])?,
            (Some(_), Some([user, password])) => link.try_call(&["AUTH", &user, &password])?,
        };
        match reply {
            // A server without passwords says so, and serves all the same.
            Value::Error(message) if message.starts_with(b"ERR AUTH <password> called") => Ok(()),
            Value::Error(message) => {
                bail!("{} refused the login: {}", link.address, String::from_utf8_lossy(&message))
            }
            _ => Ok(()),
        }
    }

    /// Connects without logging in.
    pub fn dial(&self, address: &Address) -> Result<Link> {
        let socket = self.open(address).with_context(|| format!("cannot connect to {address}"))?;
        Ok(Link::new(address, socket))
    }

    fn open(&self, address: &Address) -> Result<Socket> {
        if self.unix_socket.as_ref() == Some(address) {
            let socket = UnixStream::connect(&address.host)?;
            socket.set_read_timeout(Some(self.timeout()))?;
            socket.set_write_timeout(Some(self.timeout()))?;
            return Ok(Socket::Unix(socket));
        }
        let tls = self.is_tls().then(|| {
            TlsConnector::for_client(&TlsSettings {
                ca_cert_file: self.cacert.clone(),
                cert_file: self.cert.clone(),
                key_file: self.key.clone(),
                ..TlsSettings::default()
            })
        });
        let dialer = Dialer { timeout: self.timeout(), source: None, tls: tls.transpose()? };
        Ok(Socket::Tcp(dialer.dial(&address.host, address.port)?))
    }
}
