//! The message by which sentinels find each other, and spread the newest configuration.

use std::fmt;

use super::context::Context;
use super::group::{Group, MAX_INSTANCES, PRIMARY};
use super::hosts::is_plain_word;
use super::instance::{Instance, Role};
use super::link::Request;
use super::{HELLO_CHANNEL, Level};
use crate::Address;
use crate::protocol::Epoch;

pub struct Hello<'a> {
    sender: Address,
    id: &'a str,
    current_epoch: Epoch,
    pub group: &'a str,
    primary: Address,
    config_epoch: Epoch,
}

impl<'a> Hello<'a> {
    pub fn parse(message: &'a [u8]) -> Option<Self> {
        let parts: Vec<&str> = str::from_utf8(message).ok()?.splitn(9, ',').collect();
        let [host, port, id, current_epoch, group, primary_host, primary_port, config_epoch] =
            parts[..]
        else {
            return None;
        };
        let address = |host, port: &str| {
            Some(Address::new(is_plain_word(host).then_some(host)?, port.parse().ok()?))
        };
        let epoch = |text: &str| Epoch::try_from(text.parse::<i64>().ok()?).ok();
        Some(Self {
            sender: address(host, port)?,
            id: is_plain_word(id).then_some(id)?,
            current_epoch: epoch(current_epoch)?,
            group,
            primary: address(primary_host, primary_port)?,
            config_epoch: epoch(config_epoch)?,
        })
    }
}

impl fmt::Display for Hello<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { sender, id, current_epoch, group, primary, config_epoch } = self;
        write!(f, "{},{},{id},{current_epoch},", sender.host, sender.port)?;
        write!(f, "{group},{},{},{config_epoch}", primary.host, primary.port)
    }
}

impl Group {
    pub fn send_hello(&mut self, ctx: &mut Context, at: usize) {
        let Some(local_ip) = self.instances[at].commands.local_ip() else { return };
        let host = ctx.settings.announce_ip.clone().unwrap_or_else(|| local_ip.to_string());
        let hello = Hello {
            sender: Address::new(host, ctx.settings.announce_port.unwrap_or(ctx.port)),
            id: &ctx.id,
            current_epoch: ctx.current_epoch,
            group: &self.name,
            primary: ctx.announced(&self.primary().address),
            config_epoch: self.config_epoch,
        }
        .to_string();
        let instance = &mut self.instances[at];
        instance.hello_sent_at = Some(ctx.now);
        instance.send(
            ctx,
            &self.options,
            Request::Other("PUBLISH"),
            &["PUBLISH", HELLO_CHANNEL, &hello],
        );
    }

    pub fn handle_hello(&mut self, ctx: &mut Context, hello: &Hello) {
        if hello.id == ctx.id {
            return;
        }
        let sender = self.meet(ctx, hello);
        ctx.raise_epoch(&self.options, hello.current_epoch.max(hello.config_epoch));
        let Some(sender) = sender else { return };
        self.instances[sender].hello_heard_at = ctx.now;
        if hello.config_epoch > self.config_epoch && ctx.locate(&hello.primary.host) {
            if self.find_node(ctx, &hello.primary) != Some(PRIMARY) {
                self.event(ctx, Level::Warning, "+config-update-from", sender, "");
            }
            self.failover = None;
            self.switch_primary(ctx, &hello.primary, hello.config_epoch, "observer");
        }
    }

    /// Finds or adds the sender. No two sentinels are ever left with one ID, or with one address.
    fn meet(&mut self, ctx: &mut Context, hello: &Hello) -> Option<usize> {
        if !ctx.locate(&hello.sender.host) {
            return None;
        }
        let mut has_moved = false;
        for at in self.places_of(Role::Sentinel).into_iter().rev() {
            let other = &self.instances[at];
            match (other.run_id == hello.id, ctx.hosts.same(&other.address, &hello.sender)) {
                (true, true) => return Some(at),
                (false, false) => continue,
                (true, false) => {
                    let Address { host, port } = &hello.sender;
                    let detail = format!(" ip {host} port {port} for {}", hello.id);
                    self.event(ctx, Level::Notice, "+sentinel-address-switch", PRIMARY, &detail);
                    has_moved = true;
                }
                (false, true) => self.event(ctx, Level::Notice, "+sentinel-invalid-addr", at, ""),
            }
            self.instances.remove(at).disconnect(ctx);
        }
        if self.sentinels().count() >= MAX_INSTANCES {
            return None;
        }
        let sentinel = Instance::new(Role::Sentinel, hello.sender.clone(), ctx.now);
        self.instances.push(Instance { run_id: hello.id.into(), ..sentinel });
        ctx.changed();
        let at = self.instances.len() - 1;
        if !has_moved {
            self.event(ctx, Level::Notice, "+sentinel", at, "");
        }
        Some(at)
    }
}
