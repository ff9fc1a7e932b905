//! Times larder beside Redis and Valkey.
