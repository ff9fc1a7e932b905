//! `cql-check PORT` uses the server through the Rust driver, and panics at a wrong answer.

use std::collections::BTreeMap;

use cql_driver::{Result, connect};
use futures::TryStreamExt;
use scylla::client::session::Session;
use scylla::frame::Compression;
use scylla::statement::batch::Batch;
use scylla::{DeserializeValue, SerializeValue};

#[derive(Debug, PartialEq, SerializeValue, DeserializeValue)]
struct Place {
    city: String,
    floor: Option<i32>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result {
    let port = std::env::args().nth(1).ok_or("usage: cql-check PORT")?;
    for (keyspace, compression) in
        [("rust_lz4", Compression::Lz4), ("rust_snappy", Compression::Snappy)]
    {
        let session = connect(&port, keyspace, Some(compression)).await?;
        for definition in [
            "CREATE TYPE place (city text, floor int)",
            "CREATE TABLE visits (site text, day int, n int, at frozen<place>, tags map<text, bigint>,
                PRIMARY KEY ((site, day), n)) WITH CLUSTERING ORDER BY (n DESC)",
        ] {
            session.query_unpaged(definition, ()).await?;
        }
        batches_and_pages(&session).await?;
        conditions(&session).await?;
        session.refresh_metadata().await?;
        let cluster = session.get_cluster_state();
        let table = &cluster.get_keyspace(keyspace).ok_or("no keyspace")?.tables["visits"];
        assert_eq!(table.partition_key, ["site", "day"]);
    }
    Ok(())
}

async fn batches_and_pages(session: &Session) -> Result {
    let insert = session
        .prepare("INSERT INTO visits (site, day, n, at, tags) VALUES (?, ?, ?, ?, ?)")
        .await?;
    let place = || Place { city: "Tromsø".repeat(20), floor: None };
    let tags = BTreeMap::from([("views".to_string(), i64::MAX)]);
    let rows: Vec<_> = (0..100).map(|n| ("café", 7, n, place(), &tags)).collect();
    let mut batch = Batch::default();
    rows.iter().for_each(|_| batch.append_statement(insert.clone()));
    session.batch(&batch, &rows).await?;

    let mut select = session
        .prepare("SELECT n, at, tags, token(site, day) FROM visits WHERE site = ? AND day = ?")
        .await?;
    select.set_page_size(7);
    let token = select.calculate_token(&("café", 7))?.ok_or("no routing key")?.value();
    let pages = session.execute_iter(select, ("café", 7)).await?;
    let read: Vec<(i32, Place, BTreeMap<String, i64>, i64)> =
        pages.rows_stream()?.try_collect().await?;
    assert_eq!(read, (0..100).rev().map(|n| (n, place(), tags.clone(), token)).collect::<Vec<_>>());
    Ok(())
}

async fn conditions(session: &Session) -> Result {
    let delete = "DELETE FROM visits WHERE site = 'café' AND day = 7 AND n = ? IF EXISTS";
    for applies in [true, false] {
        let result = session.query_unpaged(delete, (3,)).await?.into_rows_result()?;
        assert_eq!(result.single_row::<(bool,)>()?, (applies,));
    }
    Ok(())
}
