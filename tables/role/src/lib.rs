//! `larder tables`: one store, its front ends and its HTTP port.
