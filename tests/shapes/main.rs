//! Partial shapes and shape inference, which need no GPU.

mod broadcasting;
mod conversions;
mod inference;
mod operations;
#[cfg(feature = "proto")]
mod proto;
mod sharding;
mod support;
