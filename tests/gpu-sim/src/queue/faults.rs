//! The error that has ruined each device's context, if one has.

use std::collections::BTreeMap;
use std::sync::Mutex;

use crate::error::{Error, Result};
use crate::memory::lock;

static FAULTS: Mutex<BTreeMap<usize, Error>> = Mutex::new(BTreeMap::new());

/// As on hardware, the first fault lasts as long as the process.
pub fn lose_context(device: usize, fault: Error) {
    lock(&FAULTS).entry(device).or_insert(fault).print();
}

pub fn check_context(device: usize) -> Result {
    lock(&FAULTS).get(&device).cloned().map_or(Ok(()), Err)
}
