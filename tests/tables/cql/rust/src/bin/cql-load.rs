//! `cql-load PORT OPERATION COUNT PARTITIONS` makes prepared requests, 256 at a time.
//!
//! The rows are those of the `bare_fjall` example: 50 to a partition, each of 100 bytes of which
//! half are random.

use cql_driver::{Result, connect};
use futures::{StreamExt, TryStreamExt, stream};
use scylla::client::session::Session;
use scylla::statement::prepared::PreparedStatement;

const USAGE: &str = "usage: cql-load PORT write|read|slice|nothing COUNT PARTITIONS";
const ROWS_PER_PARTITION: u64 = 50;
const IN_FLIGHT: usize = 256;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [port, operation, count, partitions] = &args[..] else { return Err(USAGE.into()) };
    let (count, partitions): (u64, u64) = (count.parse()?, partitions.parse()?);
    let session = connect(port, "load", None).await?;
    let create = "CREATE TABLE IF NOT EXISTS rows (k bigint, c bigint, v blob, PRIMARY KEY (k, c))";
    session.query_unpaged(create, ()).await?;
    let text = match operation.as_str() {
        "write" => "INSERT INTO rows (k, c, v) VALUES (?, ?, ?)",
        "read" => "SELECT v FROM rows WHERE k = ? AND c = ?",
        "slice" => "SELECT c, v FROM rows WHERE k = ? AND c >= 0 LIMIT 50",
        // Touches no row, so it measures what the connection and the protocol cost.
        "nothing" => "SELECT v FROM rows WHERE k IN ()",
        _ => return Err(USAGE.into()),
    };
    let mut statement = session.prepare(text).await?;
    statement.set_use_cached_result_metadata(true);
    let requests =
        stream::iter(0..count).map(|i| request(&session, &statement, operation, i, partitions));
    requests.buffer_unordered(IN_FLIGHT).try_collect().await
}

async fn request(
    session: &Session,
    statement: &PreparedStatement,
    operation: &str,
    i: u64,
    partitions: u64,
) -> Result {
    let (k, c) = ((scrambled(i) % partitions) as i64, (scrambled(!i) % ROWS_PER_PARTITION) as i64);
    let (result, rows) = match operation {
        "write" => {
            let mut value = (0..6)
                .map(|word| scrambled(i * 8 + word).to_le_bytes())
                .collect::<Vec<_>>()
                .concat();
            value.resize(100, b'-');
            let row =
                ((i % partitions) as i64, (i / partitions % ROWS_PER_PARTITION) as i64, value);
            return Ok(session.execute_unpaged(statement, row).await.map(drop)?);
        }
        "read" => (session.execute_unpaged(statement, (k, c)).await?, 1),
        "slice" => (session.execute_unpaged(statement, (k,)).await?, ROWS_PER_PARTITION),
        _ => (session.execute_unpaged(statement, ()).await?, 0),
    };
    assert_eq!(result.into_rows_result()?.rows_num() as u64, rows, "write all the rows first");
    Ok(())
}

fn scrambled(n: u64) -> u64 {
    let product = u128::from(n ^ 0x243f_6a88_85a3_08d3) * 0x9e37_79b9_7f4a_7c15;
    (product >> 64) as u64 ^ product as u64
}
