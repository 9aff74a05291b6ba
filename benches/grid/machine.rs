//! Where, when and from what a run was made.

use std::time::UNIX_EPOCH;
use std::{env, fs};

use lookback::Device;
use serde_json::{Value, json};

pub fn describe(device: &Device) -> Value {
    let read = |path| fs::read_to_string(path).unwrap_or_default();
    let (cpus, driver) = (read("/proc/cpuinfo"), read("/proc/driver/nvidia/version"));
    let cpu = cpus.lines().find_map(|line| line.strip_prefix("model name")?.split_once(':'));
    let is_version = |word: &&str| word.contains('.') && word.starts_with(char::is_numeric);
    json!({
        "device": device.to_string(),
        "gpu": device.is_cuda(),
        "cpu": cpu.map(|(_, name)| name.trim()),
        "driver": driver.split_whitespace().find(is_version).filter(|_| device.is_cuda()),
        "commit": env::var("LOOKBACK_COMMIT").ok(),
        "started": UNIX_EPOCH.elapsed().unwrap_or_default().as_secs(),
    })
}
