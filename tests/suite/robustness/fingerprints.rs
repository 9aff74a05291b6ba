//! Hardware gives the simulator's bits. scripts/gpu-bundle records them, and the bundle compares.

use std::fmt::Write;
use std::hash::{DefaultHasher, Hasher};
use std::path::Path;

use anyhow::{Result, ensure};
use half::{bf16, f16};
use lookback::Stream;
use ndarray::ArrayD;
use num_complex::{Complex32, Complex64};

use crate::scans::{Mode, Op, small_cuts};
use crate::support::harness::{Suite, is_set};
use crate::support::sample::Sample;

const FILE: &str = "LOOKBACK_FINGERPRINTS";

pub fn register(suite: &mut Suite) {
    suite.cuda_given(FILE, "robustness::fingerprints::equal_the_simulators", equal_the_simulators);
}

fn fingerprint<T: Sample>(stream: &Stream, lines: &mut String) -> Result<()> {
    let rng = &mut fastrand::Rng::with_seed(80);
    for (i, (shape, axis)) in small_cuts().chain([(&[400_000][..], 0)]).enumerate() {
        for mode in [2 * i, 2 * i + 1].map(Mode::numbered) {
            // Only arithmetic makes the inputs, since two machines' `exp` can differ.
            let x = ArrayD::from_shape_simple_fn(shape, || {
                let z = Complex64::new(rng.f64() - 0.5, rng.f64() - 0.5);
                T::from_complex(if mode.op == Op::Sum {
                    z / f64::from(1 << rng.u8(..20))
                } else {
                    z / 64.0 + 1.0
                })
            });
            let mut hash = DefaultHasher::new();
            for y in stream.download(&mode.run(stream, &x, axis)?)? {
                hash.write_u128(if y.to_complex().is_nan() { u128::MAX } else { y.bits() });
            }
            writeln!(lines, "{} {mode:?} of {shape:?}@{axis}: {:x}", T::NAME, hash.finish())?;
        }
    }
    Ok(())
}

fn equal_the_simulators(stream: &Stream) -> Result<()> {
    let (path, found) = (std::env::var(FILE)?, &mut String::new());
    let types = [
        fingerprint::<f16>,
        fingerprint::<bf16>,
        fingerprint::<f32>,
        fingerprint::<f64>,
        fingerprint::<Complex32>,
        fingerprint::<Complex64>,
    ];
    types.iter().try_for_each(|fingerprint| fingerprint(stream, found))?;
    if is_set("LOOKBACK_SIM") && !Path::new(&path).exists() {
        return Ok(std::fs::write(path, found)?);
    }
    let recorded = std::fs::read_to_string(path)?;
    let differing = Vec::from_iter(found.lines().filter(|line| !recorded.contains(line)));
    ensure!(*found == recorded, "these differ:\n{}", differing.join("\n"));
    Ok(())
}
