//! The table model on an LSM engine, and what its front ends share.
