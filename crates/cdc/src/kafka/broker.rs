//! One connection to a broker, with one request in flight.

use anyhow::{Context, Result, ensure};
use bytes::{Buf, Bytes, BytesMut};

use super::message::{Api, Message};
use super::sasl;
use crate::config::{Endpoint, Sasl};
use crate::transport::{self, Address, Stream, TIMEOUT, within};

const MAX_RESPONSE_BYTES: usize = 256 << 20;

pub struct Broker {
    address: Address,
    stream: Stream,
    input: BytesMut,
    correlation: i32,
}

impl Broker {
    pub async fn open(endpoint: &Endpoint, mechanism: Sasl, address: &Address) -> Result<Broker> {
        let stream = address.connect(endpoint.tls_config()).await?;
        let mut broker =
            Broker { address: address.clone(), stream, input: BytesMut::new(), correlation: 0 };
        if let Some(user) = &endpoint.user {
            sasl::log_in(&mut broker, mechanism, user, endpoint.password.as_deref().unwrap_or(""))
                .await?;
        }
        Ok(broker)
    }

    pub async fn call(&mut self, api: Api, body: Message) -> Result<Bytes> {
        self.exchange(api, body).await.with_context(|| format!("the broker at {}", self.address))
    }

    async fn exchange(&mut self, Api(key, version): Api, body: Message) -> Result<Bytes> {
        self.correlation = self.correlation.wrapping_add(1);
        let request = Message::default()
            .i16(key)
            .i16(version)
            .i32(self.correlation)
            .string("larder")
            .raw(&body.0);
        transport::send(&mut self.stream, &Message::default().bytes(&request.0).0).await?;
        self.receive(4).await?;
        let len = self.input.get_u32() as usize;
        ensure!(
            (4..=MAX_RESPONSE_BYTES).contains(&len),
            "it does not speak Kafka's protocol, or needs TLS"
        );
        self.receive(len).await?;
        let mut response = self.input.split_to(len).freeze();
        ensure!(response.get_i32() == self.correlation, "it answered another request");
        Ok(response)
    }

    async fn receive(&mut self, len: usize) -> Result<()> {
        while self.input.len() < len {
            within(TIMEOUT, transport::receive(&mut self.stream, &mut self.input)).await?;
        }
        Ok(())
    }
}
