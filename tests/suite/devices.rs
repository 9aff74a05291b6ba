//! Choosing a device. Each case needs its own driver, so it asks a fresh process.

use std::process::{self, Command};

use anyhow::{Result, ensure};
use lookback::{Device, Stream};

use crate::errors::refused;
use crate::support::harness::{Suite, is_set};
use crate::tests;

pub fn register(suite: &mut Suite) {
    tests!(suite.host: best_works_without_unwinding, a_gpu_that_does_not_exist);
    #[cfg(target_arch = "x86_64")]
    tests!(suite.host: the_simd_level_can_be_capped);
    tests!(suite.sim: ptx_newer_than_the_driver, a_gpu_that_is_too_old, a_driver_without_a_gpu, a_driver_that_is_too_old, a_driver_that_cannot_start);
    suite.alone(&[("LOOKBACK_SIM_JIT_VERSION", "12000")], |suite| {
        tests!(suite.sim: a_compiler_older_than_its_driver);
    });
}

const QUESTION: &str = "LOOKBACK_SUITE_DESCRIBE_DEVICE";

const NO_SUCH_LEVEL: &str = "mmx";

struct Print;

impl log::Log for Print {
    fn enabled(&self, _: &log::Metadata) -> bool {
        true
    }
    fn log(&self, record: &log::Record) {
        println!("{}: {}", record.level(), record.args());
    }
    fn flush(&self) {}
}

/// The fresh process's side. Any panic ends it, as under `panic = "abort"`.
pub fn answer_if_asked() -> bool {
    if !is_set(QUESTION) {
        return false;
    }
    std::panic::set_hook(Box::new(|_| process::abort()));
    log::set_logger(&Print).unwrap();
    log::set_max_level(log::LevelFilter::Warn);
    println!(
        "cpu: {}, {:?}",
        Device::cpu(),
        Device::cpu().stream().map_err(|error| error.to_string())
    );
    let device = Device::best();
    let Ok(stream) = device.stream() else { return true };
    let sums = stream.download_vec(&stream.cumsum(&[1, 2, 3], 0).run().unwrap()).unwrap();
    println!(
        "best: {device}\ncuda: {:?}\nsums: {sums:?}",
        Device::cuda(0).map_err(|error| error.to_string())
    );
    true
}

fn ask(variable: &str, value: &str, parts: &[&str]) -> Result<String> {
    let output =
        Command::new(std::env::current_exe()?).env(QUESTION, "1").env(variable, value).output()?;
    let answer = String::from_utf8(output.stdout)?;
    let works = answer.contains("sums: [1, 3, 6]") || value == NO_SUCH_LEVEL;
    ensure!(output.status.success() && works, "{answer}");
    ensure!(parts.iter().all(|part| answer.contains(part)), "{answer} lacks one of {parts:?}");
    Ok(answer)
}

fn best_works_without_unwinding(_: &Stream) -> Result<()> {
    // This hides the simulator, but not a driver that is installed.
    let answer = ask("LD_LIBRARY_PATH", "", &[])?;
    let on_cpu = answer.contains("best: CPU")
        && answer.contains(", because ")
        && answer.contains("cuda: Err");
    ensure!(on_cpu || answer.contains("best: CUDA") && answer.contains("cuda: Ok"), "{answer}");
    Ok(())
}

fn a_gpu_that_does_not_exist(_: &Stream) -> Result<()> {
    refused(Device::cuda(usize::MAX), &["CUDA device", "unavailable"]);
    if Device::cuda(0).is_ok() {
        refused(Device::cuda(99), &["CUDA device 99", "numbered from 0"]);
    }
    Ok(())
}

fn ptx_newer_than_the_driver(_: &Stream) -> Result<()> {
    let parts = [
        "best: CPU",
        "WARN",
        "cuda: Err",
        "by NVRTC 1",
        "only CUDA 12.2",
        "update the driver",
        "LOOKBACK_NVRTC",
    ];
    ask("LOOKBACK_SIM_DRIVER_VERSION", "12020", &parts).map(drop)
}

fn a_gpu_that_is_too_old(_: &Stream) -> Result<()> {
    ask(
        "LOOKBACK_SIM_COMPUTE_CAPABILITY",
        "70",
        &["best: CPU", "WARN", "sm_70", "sm_75", "another GPU"],
    )
    .map(drop)
}

fn a_driver_without_a_gpu(_: &Stream) -> Result<()> {
    let answer = ask("LOOKBACK_SIM_DEVICES", "0", &["best: CPU", "found no GPU"])?;
    ensure!(!answer.contains("WARN"), "{answer}");
    Ok(())
}

fn a_driver_that_is_too_old(_: &Stream) -> Result<()> {
    let parts = ["best: CPU", "WARN", "only CUDA 11.8", "before 12.0; update the driver"];
    ask("LOOKBACK_SIM_DRIVER_VERSION", "11080", &parts).map(drop)
}

fn a_driver_that_cannot_start(_: &Stream) -> Result<()> {
    ask("LOOKBACK_SIM_INIT_ERROR", "803", &["best: CPU", "WARN", "DRIVER_MISMATCH", "reboot"])?;
    ask("LOOKBACK_SIM_INIT_ERROR", "34", &["best: CPU", "stub", "loader's path"]).map(drop)
}

fn a_compiler_older_than_its_driver(stream: &Stream) -> Result<()> {
    refused(stream.cumsum(&[1], 0).run(), &["cumsum", "PTX_VERSION", "LOOKBACK_NVRTC"]);
    Ok(())
}

#[cfg(target_arch = "x86_64")]
fn the_simd_level_can_be_capped(_: &Stream) -> Result<()> {
    ask("LOOKBACK_SIMD", "sse2", &["cpu: CPU (SSE2"])?;
    ensure!(!ask("LOOKBACK_SIMD", "avx2", &[])?.contains("AVX512"));
    ask("LOOKBACK_SIMD", NO_SUCH_LEVEL, &["Err(", "LOOKBACK_SIMD is", "avx512"]).map(drop)
}
