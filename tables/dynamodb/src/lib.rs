//! DynamoDB's API on the table store.
