//! Where a server is, as people write it.

use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use percent_encoding::percent_decode_str;
use topology::Address;

const DEFAULT_PORT: u16 = 6379;

/// `redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE]`, the same with `rediss`, `valkey` or `valkeys`,
/// `unix://[USER:PASSWORD@]/PATH[?db=DATABASE]`, or just `HOST[:PORT]`.
#[derive(Clone)]
pub struct Url {
    /// A Unix socket has its path as the host, and port 0.
    pub address: Address,
    pub database: u32,
    pub(super) is_unix: bool,
    pub(super) is_tls: bool,
    pub(super) user: Option<String>,
    pub(super) password: Option<String>,
}

impl Default for Url {
    fn default() -> Self {
        let address = Address::new("127.0.0.1", DEFAULT_PORT);
        Self { address, database: 0, is_unix: false, is_tls: false, user: None, password: None }
    }
}

/// An error never quotes the text, which may hold a password.
impl FromStr for Url {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (scheme, rest) = text.split_once("://").unwrap_or(("redis", text));
        let (is_unix, is_tls) = match scheme.to_ascii_lowercase().as_str() {
            "redis" | "valkey" => (false, false),
            "rediss" | "valkeys" => (false, true),
            "unix" => (true, false),
            _ => bail!("a URL starts with redis://, rediss://, valkey://, valkeys:// or unix://"),
        };
        // The parser wants a host after a login.
        let rest = if is_unix { rest.replacen("@/", "@localhost/", 1) } else { rest.into() };
        let url = url::Url::parse(&format!("redis://{rest}"))
            .context("cannot read the URL; in a password, write /, ? and # as %2F, %3F and %23")?;
        ensure!(url.fragment().is_none(), "in a URL, write # as %23");

        let mut database = "0".to_owned();
        let address = if is_unix {
            let is_local = url.host_str().is_none_or(|host| host == "localhost");
            ensure!(is_local, "a socket's URL has a full path, as in unix:///run/larder.sock");
            Address::new(decode(url.path())?, 0)
        } else {
            if let Some(number) = url.path().strip_prefix('/').filter(|it| !it.is_empty()) {
                database = number.into();
            }
            let host = url.host_str().unwrap_or("127.0.0.1").trim_matches(['[', ']']);
            Address::new(host, url.port().unwrap_or(DEFAULT_PORT))
        };
        for (name, value) in url.query_pairs() {
            ensure!(name == "db", "the only parameter that a URL may have is db");
            database = value.into();
        }
        let database = database.parse().context("the URL's database is not a number")?;
        let user = Some(decode(url.username())?).filter(|name| !name.is_empty());
        let password = url.password().map(decode).transpose()?;
        Ok(Self { address, database, is_unix, is_tls, user, password })
    }
}

fn decode(text: &str) -> Result<String> {
    Ok(percent_decode_str(text).decode_utf8().context("the URL is not UTF-8")?.into())
}

pub fn parse_address(text: &str) -> Result<Address> {
    let (host, port) = text.rsplit_once(':').context("an address is HOST:PORT")?;
    Ok(Address::new(host.trim_matches(['[', ']']), port.parse().context("the port is no number")?))
}
