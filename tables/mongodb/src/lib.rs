//! MongoDB's protocol on the table store.
