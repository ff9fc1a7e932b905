//! The data structures, and the heap that they live in.
