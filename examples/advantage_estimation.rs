//! Generalized advantage estimation (GAE) over a rollout whose episodes have different lengths.

use anyhow::{Result, ensure};
use lookback::Device;
use lookback::ndarray::Array2;

const STEPS: usize = 1024;
const ENVIRONMENTS: usize = 8;
const GAMMA: f32 = 0.99;
const LAMBDA: f32 = 0.95;

fn main() -> Result<()> {
    let device = Device::best();
    println!("device: {device}");
    let stream = device.stream()?;

    let mut random = fastrand::Rng::with_seed(1);
    let shape = (STEPS, ENVIRONMENTS);
    let rewards = Array2::from_shape_simple_fn(shape, || random.f32() - 0.5);
    let done = Array2::from_shape_simple_fn(shape, || random.u32(..50) == 0);
    // The extra row values the state at which the rollout stopped.
    let values = Array2::from_shape_simple_fn((STEPS + 1, ENVIRONMENTS), || random.f32());

    let td_errors = Array2::from_shape_fn(shape, |(step, environment)| {
        let next = if done[[step, environment]] { 0.0 } else { values[[step + 1, environment]] };
        rewards[[step, environment]] + GAMMA * next - values[[step, environment]]
    });

    // advantage[t] = td_error[t] + gamma * lambda * advantage[t + 1], within each episode.
    let scan = stream.linear_recurrence(GAMMA * LAMBDA, &td_errors, 0);
    let mut advantages = Array2::zeros(shape);
    scan.reverse().segment_ends(&done).run_into(&mut advantages)?;

    // The definition: the discounted sum of the errors from here to the episode's end.
    for ((step, environment), &advantage) in advantages.indexed_iter() {
        let (mut expected, mut magnitude, mut discount) = (0.0, 0.0, 1.0);
        for later in step..STEPS {
            let term = discount * f64::from(td_errors[[later, environment]]);
            expected += term;
            magnitude += term.abs();
            discount *= f64::from(GAMMA * LAMBDA);
            if done[[later, environment]] {
                break;
            }
        }
        ensure!(
            (f64::from(advantage) - expected).abs() <= 1e-6 * magnitude,
            "step {step} of environment {environment} has advantage {advantage}, not {expected}"
        );
    }
    let episodes = done.iter().filter(|&&done| done).count();
    println!("the advantages of {episodes} finished episodes, and the rest, match the definition");
    Ok(())
}
