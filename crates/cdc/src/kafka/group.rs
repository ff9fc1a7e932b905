//! Membership of a consumer group in which one member reads every partition and the others stand
//! by. One reader keeps one checkpoint, and a key's changes are never applied by two at once.

use std::time::Duration;

use anyhow::{Result, bail};
use tokio::sync::watch;
use tokio::task::JoinHandle;

use super::Cluster;
use super::broker::Broker;
use super::message::{
    ByPartition, Code, HEARTBEAT, JOIN_GROUP, LEAVE_GROUP, Message, OFFSET_COMMIT, SYNC_GROUP,
};
use crate::position::Offsets;
use crate::wire::Reader;

const SESSION_TIMEOUT_MS: i32 = 6000;
const REBALANCE_TIMEOUT_MS: i32 = 10_000;
const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(500);
const FOLLOWERS_HEAD_START: Duration = Duration::from_millis(200);
const ASSIGNOR: &str = "larder-standby";
/// Ends the subscription of the member that is reading, so that a newcomer does not displace it.
const ACTIVE_MARK: &[u8] = b"active";

/// Dropping it leaves the group.
pub struct Member {
    task: JoinHandle<Result<()>>,
    is_active: watch::Receiver<bool>,
    offsets: watch::Sender<Offsets>,
}

impl Member {
    pub async fn join(cluster: &mut Cluster, group: &str) -> Result<Member> {
        let mut membership = Membership {
            coordinator: cluster.coordinator(group).await?,
            group: group.into(),
            partitions: cluster.leaders.clone(),
            id: String::new(),
            generation: 0,
            is_active: watch::Sender::new(false),
        };
        membership.join().await?;
        let (is_active, (offsets, to_commit)) =
            (membership.is_active.subscribe(), watch::channel(Offsets::new()));
        Ok(Member { task: tokio::spawn(membership.keep(to_commit)), is_active, offsets })
    }

    /// Fails once the membership has.
    pub async fn is_active(&mut self) -> Result<bool> {
        if self.task.is_finished() {
            (&mut self.task).await??;
        }
        Ok(*self.is_active.borrow())
    }

    pub fn commit(&self, offsets: &Offsets) {
        self.offsets.send_replace(offsets.clone());
    }
}

struct Membership {
    coordinator: Broker,
    group: String,
    partitions: ByPartition<i32>,
    id: String,
    generation: i32,
    is_active: watch::Sender<bool>,
}

impl Membership {
    fn signed(&self) -> Message {
        Message::default().string(&self.group).i32(self.generation).string(&self.id)
    }

    async fn keep(mut self, mut offsets: watch::Receiver<Offsets>) -> Result<()> {
        loop {
            let outcome = match tokio::time::timeout(HEARTBEAT_INTERVAL, offsets.changed()).await {
                Ok(Err(_dropped)) => break,
                Ok(Ok(())) => {
                    let offsets = offsets.borrow_and_update().clone();
                    self.commit(&offsets).await?
                }
                Err(_) => Code::NONE,
            };
            let response = self.coordinator.call(HEARTBEAT, self.signed()).await?;
            let mut response = Reader(&response);
            match (response.i32()?, Code(response.i16()?)) {
                (_, Code::REBALANCING) => self.join().await?,
                (_, Code::NONE) if outcome != Code::REBALANCING => outcome.into_result()?,
                (_, code) => code.into_result()?,
            }
        }
        let leave = Message::default().string(&self.group).string(&self.id);
        self.coordinator.call(LEAVE_GROUP, leave).await.map(drop)
    }

    async fn commit(&mut self, offsets: &Offsets) -> Result<Code> {
        let request = self
            .signed()
            .i64(-1)
            .partitions(offsets, |message, &offset| message.i64(offset).string(""));
        let response = self.coordinator.call(OFFSET_COMMIT, request).await?;
        let mut response = Reader(&response);
        let _throttle = response.i32()?;
        let codes = response.partitions(|partition| partition.i16().map(Code))?;
        let mut codes = codes.into_values().flat_map(|partitions| partitions.into_values());
        Ok(codes.find(|&code| code != Code::NONE).unwrap_or(Code::NONE))
    }

    async fn join(&mut self) -> Result<()> {
        loop {
            match self.try_join().await {
                Err(error) => match error.downcast_ref() {
                    Some(&(Code::REBALANCING | Code::ILLEGAL_GENERATION)) => {}
                    Some(&Code::UNKNOWN_MEMBER) if !*self.is_active.borrow() => self.id.clear(),
                    _ => return Err(error),
                },
                Ok(false) if *self.is_active.borrow() => bail!("the group chose another reader"),
                Ok(is_active) => {
                    self.is_active.send_replace(is_active);
                    return Ok(());
                }
            }
            tokio::time::sleep(HEARTBEAT_INTERVAL).await;
        }
    }

    /// Returns whether this member got the partitions.
    async fn try_join(&mut self) -> Result<bool> {
        let topics = Message::default()
            .i16(0)
            .array(self.partitions.keys(), |message, topic| message.string(topic));
        let subscription = topics.bytes(if *self.is_active.borrow() { ACTIVE_MARK } else { b"" });
        let request = Message::default()
            .string(&self.group)
            .i32(SESSION_TIMEOUT_MS)
            .i32(REBALANCE_TIMEOUT_MS);
        let request = request
            .string(&self.id)
            .string("consumer")
            .i32(1)
            .string(ASSIGNOR)
            .bytes(&subscription.0);
        let response = self.coordinator.call(JOIN_GROUP, request).await?;
        let mut response = Reader(&response);
        response.throttle_and_error_code()?;
        self.generation = response.i32()?;
        let _protocol_and_leader = (response.string()?, response.string()?);
        self.id = response.string()?.into();
        // Only the group's leader is told the members.
        let members =
            response.array(|member| Ok((member.string()?, member.sized()?.unwrap_or_default())))?;

        if members.len() > 1 {
            // librdkafka's mock broker refuses a member that syncs after the leader has.
            tokio::time::sleep(FOLLOWERS_HEAD_START).await;
        }
        let chosen = members.iter().find(|(_, own)| own.ends_with(ACTIVE_MARK)).or(members.first());
        let nothing = ByPartition::new();
        let request = self.signed().array(&members, |message, member| {
            let share = if chosen == Some(member) { &self.partitions } else { &nothing };
            let assignment =
                Message::default().i16(0).partitions(share, |message, _| message).bytes(b"");
            message.string(member.0).bytes(&assignment.0)
        });
        let response = self.coordinator.call(SYNC_GROUP, request).await?;
        let mut response = Reader(&response);
        response.throttle_and_error_code()?;
        let mut assignment = Reader(response.sized()?.unwrap_or_default());
        Ok(assignment.i16().is_ok() && assignment.i32()? > 0)
    }
}
