//! `system.buckets.NAME`, through which mongodump and mongorestore move a time series.
//!
//! MongoDB packs measurements into buckets. larder keeps them as rows, and shows each as a bucket
//! of its own, in the uncompressed format. It takes buckets of that format back.

use documents::{
    Builder, Doc, Document, Namespace, Result, Rows, Value, code, doc, fail, new_object_id,
};
use store::key::{Direction, Range};
use store::{Snapshot, Table};

use super::{Collection, Series, Shape, names};
use crate::error::from_store;
use crate::server::Server;

/// The time series whose buckets have this name.
pub fn series(server: &Server, buckets: &Namespace) -> Option<Table<Collection>> {
    let name = buckets.collection.strip_prefix("system.buckets.")?;
    let table = server.collections.get(&names::namespace(&buckets.database, name));
    table.filter(|table| matches!(table.schema().shape, Shape::Series(_)))
}

/// No rows, unless the name is that of a time series' buckets.
pub fn read(server: &Server, snapshot: &Snapshot, buckets: &Namespace) -> Rows {
    let Some(table) = series(server, buckets) else { return Box::new(std::iter::empty()) };
    let rows = snapshot.scan(&table, &Range::all(), Direction::Forward);
    Box::new(rows.map(move |row| {
        let row = row.map_err(from_store)?;
        Ok(pack(table.schema(), Doc::trusted(row.data()))?.into())
    }))
}

fn layout(collection: &Collection) -> Result<&Series> {
    match &collection.shape {
        Shape::Series(series) => Ok(series),
        _ => fail!(code::INVALID_NAMESPACE, "only a time series has buckets"),
    }
}

fn pack(collection: &Collection, measurement: Doc) -> Result<Document> {
    let series = layout(collection)?;
    let is_data = |(name, _): &(&str, Value)| Some(*name) != series.meta_field.as_deref();
    let mut values = Builder::new();
    measurement.iter().filter(is_data).for_each(|(name, value)| _ = values.push(name, value));
    let values = values.finish();

    // A bucket's id begins with its time.
    let mut id = new_object_id();
    id[..4].copy_from_slice(&(series.time(measurement)?.div_euclid(1000) as u32).to_be_bytes());
    let mut bucket = Builder::new();
    bucket
        .push("_id", Value::ObjectId(id))
        .push("control", &doc! { "version": 1, "min": &values, "max": &values });
    bucket.push("meta", series.meta_field.as_ref().map(|name| measurement.get(name)));
    bucket.document("data", |data| {
        values.as_doc().iter().for_each(|(name, value)| _ = data.push(name, &doc! { "0": value }))
    });
    Ok(bucket.finish())
}

/// The measurements in a bucket.
pub fn unpack(collection: &Collection, bucket: Doc) -> Result<Vec<Document>> {
    let series = layout(collection)?;
    let data = bucket.get("data").as_document().unwrap_or(Doc::EMPTY);
    let Some(times) = data.get(&series.time_field).as_document() else {
        fail!(
            code::COMMAND_NOT_SUPPORTED,
            "larder does not support compressed buckets: move the measurements with mongoexport"
        );
    };
    let mut measurements: foldhash::HashMap<&str, Builder> =
        times.iter().map(|(row, _)| (row, Builder::new())).collect();
    for (name, column) in data.iter() {
        for (row, value) in column.as_document().unwrap_or(Doc::EMPTY).iter() {
            measurements.get_mut(row).map(|measurement| measurement.push(name, value));
        }
    }
    if bucket.get("meta").size().saturating_mul(measurements.len()) > crate::wire::MAX_MESSAGE_BYTES
    {
        fail!(code::BSON_OBJECT_TOO_LARGE, "a bucket's measurements are too large together");
    }
    let finish = |mut measurement: Builder| {
        if let Some(name) = &series.meta_field {
            measurement.push(name, bucket.get("meta"));
        }
        measurement.finish()
    };
    Ok(times.iter().filter_map(|(row, _)| measurements.remove(row)).map(finish).collect())
}
