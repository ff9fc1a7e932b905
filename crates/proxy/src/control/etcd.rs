//! The routing table and the list of live proxies in etcd, through its JSON gateway. Calls block.
//!
//! `<prefix>/table` holds the table. `<prefix>/proxies/<id>` lives as long as its proxy's lease, and
//! holds the revision of the table that all of that proxy's requests now follow.
//! `<prefix>/members/<id>` holds the same, and stays until the proxy has stopped or is forgotten.

use std::path::Path;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use ureq::Agent;
use ureq::tls::{Certificate, ClientCert, PemItem, PrivateKey, RootCerts, TlsConfig, parse_pem};

use crate::routing::Table;
use crate::settings::EtcdSettings;

const VERSION: u32 = 1;
const DEFAULT_PREFIX: &str = "/larder/proxy";
const DEFAULT_LEASE_SECONDS: u32 = 10;

pub struct Etcd {
    pub settings: EtcdSettings,
    pub lease_time: Duration,
    prefix: String,
    agent: Agent,
    /// The endpoint that answered last.
    current: AtomicUsize,
    token: Mutex<Option<String>>,
}

#[derive(Clone, Copy)]
pub enum Roll {
    /// The proxies that hold a lease.
    Live,
    /// Those too that may be serving without one.
    Members,
}

impl Roll {
    fn folder(self) -> &'static str {
        match self {
            Self::Live => "proxies",
            Self::Members => "members",
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    table: Value,
}

impl Etcd {
    pub fn new(settings: EtcdSettings) -> Result<Self> {
        ensure!(!settings.endpoints.is_empty(), "etcd has no endpoints");
        for url in &settings.endpoints {
            let has_scheme = url.starts_with("http://") || url.starts_with("https://");
            ensure!(has_scheme, "etcd's endpoint {url:?} must start with http:// or https://");
        }
        let seconds = settings.lease_seconds.unwrap_or(DEFAULT_LEASE_SECONDS);
        ensure!(seconds >= 2, "etcd's lease_seconds must be at least 2");
        let lease_time = Duration::from_secs(seconds.into());
        let config = Agent::config_builder()
            .timeout_global(Some((lease_time / 4).min(Duration::from_secs(2))))
            .http_status_as_error(false)
            .max_redirects(0)
            .proxy(None)
            .tls_config(tls_config(&settings)?);
        let prefix =
            settings.prefix.as_deref().unwrap_or(DEFAULT_PREFIX).trim_end_matches('/').into();
        let (current, token) = Default::default();
        Ok(Self { settings, lease_time, prefix, agent: config.build().into(), current, token })
    }

    /// The table and its revision, if there is one.
    pub fn read_table(&self) -> Result<Option<(Table, i64)>> {
        let found = self.call("kv/range", json!({ "key": self.key("table") }))?;
        let Some(entry) = found["kvs"].get(0) else { return Ok(None) };
        let Stored { version, table } =
            serde_json::from_slice(&decode(&entry["value"])?).context("etcd's table is damaged")?;
        ensure!(
            version == VERSION,
            "etcd's table has version {version}, and this larder reads {VERSION}"
        );
        let table = serde_json::from_value(table).context("etcd's table is damaged")?;
        Ok(Some((table, number(&entry["mod_revision"]))))
    }

    /// Gives the new revision, unless the table is no longer at `revision`. Zero stands for none.
    pub fn replace_table(&self, table: &Table, revision: i64) -> Result<Option<i64>> {
        let stored =
            serde_json::to_vec(&Stored { version: VERSION, table: serde_json::to_value(table)? })?;
        let (key, value) = (self.key("table"), BASE64_STANDARD.encode(stored));
        let outcome = self.call("kv/txn", json!({
            "compare": [{ "key": key, "target": "MOD", "result": "EQUAL", "mod_revision": revision.to_string() }],
            "success": [{ "request_put": { "key": key, "value": value } }],
        }))?;
        Ok((outcome["succeeded"] == true).then(|| number(&outcome["header"]["revision"])))
    }

    pub fn grant_lease(&self) -> Result<i64> {
        let granted = self.call("lease/grant", json!({ "TTL": self.lease_time.as_secs() }))?;
        Ok(number(&granted["ID"]))
    }

    /// Returns whether the lease was still alive.
    pub fn renew_lease(&self, lease: i64) -> Result<bool> {
        let renewed = self.call("lease/keepalive", json!({ "ID": lease.to_string() }))?;
        ensure!(
            renewed["result"].is_object(),
            "etcd did not renew the lease: {}",
            renewed["error"]
        );
        Ok(number(&renewed["result"]["TTL"]) > 0)
    }

    pub fn leave(&self, proxy: &str, lease: i64) -> Result<()> {
        self.call("lease/revoke", json!({ "ID": lease.to_string() }))?;
        self.forget_absent(proxy)
    }

    /// Removes a member, unless it holds a lease.
    pub fn forget_absent(&self, proxy: &str) -> Result<()> {
        let (live, member) = (self.entry(Roll::Live, proxy), self.entry(Roll::Members, proxy));
        self.call("kv/txn", json!({
            "compare": [{ "key": live, "target": "CREATE", "result": "EQUAL", "create_revision": "0" }],
            "success": [{ "request_delete_range": { "key": member } }],
        })).map(drop)
    }

    pub fn report(&self, proxy: &str, lease: i64, revision: i64) -> Result<()> {
        let (live, member) = (self.entry(Roll::Live, proxy), self.entry(Roll::Members, proxy));
        let value = BASE64_STANDARD.encode(revision.to_string());
        let puts = json!([
            { "request_put": { "key": live, "value": value, "lease": lease.to_string() } },
            { "request_put": { "key": member, "value": value } },
        ]);
        self.call("kv/txn", json!({ "success": puts })).map(drop)
    }

    /// Each proxy on the roll, with the revision that it has reported.
    pub fn proxies(&self, roll: Roll) -> Result<Vec<(String, i64)>> {
        // `0` is the character after `/`.
        let end = self.key(&format!("{}0", roll.folder()));
        let found =
            self.call("kv/range", json!({ "key": self.entry(roll, ""), "range_end": end }))?;
        let read = |entry: &Value| {
            let (key, value) = (decode(&entry["key"])?, decode(&entry["value"])?);
            let id =
                String::from_utf8_lossy(&key).rsplit('/').next().unwrap_or_default().to_owned();
            Ok((id, resp::parse_i64(&value).unwrap_or(0)))
        };
        found["kvs"].as_array().into_iter().flatten().map(read).collect()
    }

    fn entry(&self, roll: Roll, proxy: &str) -> String {
        self.key(&format!("{}/{proxy}", roll.folder()))
    }

    fn key(&self, name: &str) -> String {
        BASE64_STANDARD.encode(format!("{}/{name}", self.prefix))
    }

    /// After a failure, the next call logs in afresh at the next endpoint.
    fn call(&self, path: &str, request: Value) -> Result<Value> {
        let index = self.current.load(Relaxed);
        let endpoint = self.settings.endpoints[index].trim_end_matches('/');
        let outcome =
            self.token(endpoint).and_then(|token| self.post(endpoint, path, token, &request));
        if outcome.is_err() {
            self.current.store((index + 1) % self.settings.endpoints.len(), Relaxed);
            *self.token.lock() = None;
        }
        outcome.with_context(|| format!("etcd at {endpoint}"))
    }

    fn token(&self, endpoint: &str) -> Result<Option<String>> {
        let mut token = self.token.lock();
        if let Some(name) = self.settings.user.as_ref().filter(|_| token.is_none()) {
            let login = json!({ "name": name, "password": self.settings.password });
            let granted = self.post(endpoint, "auth/authenticate", None, &login)?;
            *token = granted["token"].as_str().map(String::from);
        }
        Ok(token.clone())
    }

    fn post(
        &self,
        endpoint: &str,
        path: &str,
        token: Option<String>,
        body: &Value,
    ) -> Result<Value> {
        let mut request = self.agent.post(format!("{endpoint}/v3/{path}"));
        if let Some(token) = token {
            request = request.header("Authorization", token);
        }
        let mut response = request.send(body.to_string())?;
        let text = response.body_mut().read_to_string()?;
        if !response.status().is_success() {
            bail!("{}: {}", response.status(), String::from_iter(text.trim().chars().take(200)));
        }
        Ok(serde_json::from_str(&text)?)
    }
}

/// The gateway spells 64-bit numbers as strings, and leaves out zeros.
fn number(value: &Value) -> i64 {
    value.as_str().and_then(|text| text.parse().ok()).unwrap_or(0)
}

fn decode(value: &Value) -> Result<Vec<u8>> {
    Ok(BASE64_STANDARD.decode(value.as_str().unwrap_or_default())?)
}

fn tls_config(settings: &EtcdSettings) -> Result<TlsConfig> {
    let read = |path: &Path| {
        net::read_pem(path).with_context(|| format!("cannot read {}", path.display()))
    };
    let certificates = |path: &Path| -> Result<Vec<Certificate<'static>>> {
        let pem = read(path)?;
        let found = Vec::from_iter(parse_pem(&pem).filter_map(|item| match item {
            Ok(PemItem::Certificate(certificate)) => Some(certificate),
            _ => None,
        }));
        ensure!(!found.is_empty(), "{} holds no PEM certificate", path.display());
        Ok(found)
    };
    let mut config = TlsConfig::builder();
    if let Some(path) = &settings.ca_file {
        config = config.root_certs(RootCerts::new_with_certs(&certificates(path)?));
    }
    let identity = match (&settings.cert_file, &settings.key_file) {
        (Some(chain), Some(key)) => Some(ClientCert::new_with_certs(
            &certificates(chain)?,
            PrivateKey::from_pem(&read(key)?)?,
        )),
        (None, None) => None,
        _ => return Err(anyhow!("etcd's cert_file and key_file go together")),
    };
    Ok(config.client_cert(identity).build())
}
