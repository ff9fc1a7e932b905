//! Cassandra's protocol on the table store.
