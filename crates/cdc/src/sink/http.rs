//! POST requests to one server.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use ureq::Agent;
use ureq::tls::{Certificate, ClientCert, PrivateKey, RootCerts, TlsConfig};

use crate::config::{self, Endpoint, certificates};

const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_RESPONSE_BYTES: u64 = 64 << 20;

pub struct Client<'a> {
    settings: &'a config::Http,
    agent: Option<Agent>,
}

impl<'a> Client<'a> {
    pub fn new(settings: &'a config::Http) -> Client<'a> {
        Client { settings, agent: None }
    }

    pub fn endpoint(&self) -> &'a Endpoint {
        &self.settings.endpoint
    }

    /// Returns the body of a 2xx response. Any other is an error.
    pub async fn post(
        &mut self,
        target: &str,
        content_type: &str,
        body: Vec<u8>,
    ) -> Result<Vec<u8>> {
        let endpoint = self.endpoint();
        let agent = match &self.agent {
            Some(agent) => agent,
            None => self.agent.insert(agent(endpoint)?),
        };
        let scheme = if endpoint.tls.is_some() { "https" } else { "http" };
        let mut request = agent.post(format!("{scheme}://{}{target}", endpoint.address));
        request = request.content_type(content_type);
        if let Some(user) = &endpoint.user {
            let login = format!("{user}:{}", endpoint.password.as_deref().unwrap_or(""));
            request =
                request.header("authorization", format!("Basic {}", BASE64_STANDARD.encode(login)));
        }
        for (name, value) in &self.settings.headers {
            request = request.header(name, value);
        }
        let exchange = tokio::task::spawn_blocking(move || {
            let mut response = request.send(&body[..])?;
            let body = response.body_mut().with_config().limit(MAX_RESPONSE_BYTES).read_to_vec()?;
            let status = response.status();
            ensure!(status.is_success(), "{status}: {:.300}", String::from_utf8_lossy(&body));
            Ok(body)
        });
        exchange.await?.with_context(|| endpoint.to_string())
    }
}

fn agent(endpoint: &Endpoint) -> Result<Agent> {
    let chain = |pem: &[u8]| {
        let found = certificates(pem)?;
        anyhow::Ok(Vec::from_iter(found.iter().map(|der| Certificate::from_der(der).to_owned())))
    };
    let mut tls = TlsConfig::builder();
    if let Some(settings) = &endpoint.tls {
        if let Some(pem) = &settings.authorities {
            tls = tls.root_certs(RootCerts::new_with_certs(&chain(pem)?));
        }
        if let Some((pem, key)) = &settings.identity {
            let identity = ClientCert::new_with_certs(&chain(pem)?, PrivateKey::from_pem(key)?);
            tls = tls.client_cert(Some(identity));
        }
    }
    // A redirect would turn the POST into a GET, whose success would lose the rows.
    let config = Agent::config_builder().max_redirects(0).http_status_as_error(false);
    Ok(config.timeout_global(Some(TIMEOUT)).tls_config(tls.build()).build().new_agent())
}

pub fn url_encoded(text: &str) -> String {
    const RESERVED: &percent_encoding::AsciiSet =
        &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    utf8_percent_encode(text, RESERVED).to_string()
}
