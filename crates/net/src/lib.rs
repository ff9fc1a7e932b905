//! Event loops on io_uring and mio.
