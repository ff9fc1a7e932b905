//! Clients, transcripts and servers for tests.
