//! What the check and the load generator share.

use scylla::client::session::Session;
use scylla::client::session_builder::SessionBuilder;
use scylla::frame::Compression;

pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Connects to a port on loopback, and uses a keyspace that it creates if need be.
pub async fn connect(
    port: &str,
    keyspace: &str,
    compression: Option<Compression>,
) -> Result<Session> {
    let builder = SessionBuilder::new().known_node(format!("127.0.0.1:{port}"));
    let session = builder.compression(compression).build().await?;
    let replication = "{'class': 'NetworkTopologyStrategy', 'replication_factor': 1}";
    let create =
        format!("CREATE KEYSPACE IF NOT EXISTS {keyspace} WITH replication = {replication}");
    session.query_unpaged(create, ()).await?;
    session.use_keyspace(keyspace, false).await?;
    Ok(session)
}
