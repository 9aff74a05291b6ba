//! Times each op beside what a candle user would write without it, and prints a table of ratios.

use std::time::{Duration, Instant};

use candle_core::{Device, Result, Tensor, Var};
use lookback_candle::{cumprod, cumsum, linear_recurrence, logcumsumexp, sigmoid_cross_entropy};

type Formula<'a> = &'a dyn Fn(&Tensor) -> Result<Tensor>;

const ROUNDS: usize = 7;
const SAMPLE: Duration = Duration::from_millis(30);

fn main() -> Result<()> {
    let device = Device::cuda_if_available(0)?;
    let uniform = |low: f32, high: f32, dims: &[usize]| Tensor::rand(low, high, dims, &device);
    println!("| Op | Shape | Dim | Forward | With backward |\n|---|---|---|---|---|");

    let cases: [(&[usize], usize); 6] = [
        (&[100], 0),
        (&[4096], 0),
        (&[65536, 16], 1),
        (&[4096, 256], 1),
        (&[256, 4096], 1),
        (&[8, 512, 256], 1),
    ];
    for (dims, dim) in cases {
        let x = uniform(0.0, 1.0, dims)?;
        race("cumsum", &x, Some(dim), &|x| cumsum(x, dim).run(), &|x| x.cumsum(dim))?;
    }

    let x = uniform(0.9, 1.1, &[4096, 256])?;
    race("cumprod", &x, Some(1), &|x| cumprod(x, 1).run(), &|x| x.log()?.cumsum(1)?.exp())?;
    let composed = |x: &Tensor| x.exp()?.cumsum(1)?.log();
    race("logcumsumexp", &x, Some(1), &|x| logcumsumexp(x, 1).run(), &composed)?;

    let a = uniform(0.9, 1.0, &[8, 512, 256])?;
    let ours = |a: &Tensor| linear_recurrence(a, a, 1).run();
    race("linear_recurrence", &a, Some(1), &ours, &|a| stepwise_recurrence(a, a))?;

    let logits = uniform(-5.0, 5.0, &[4096, 256])?;
    let labels = uniform(0.0, 1.0, logits.dims())?.round()?;
    let ours = |x: &Tensor| sigmoid_cross_entropy(x, &labels).mean().run();
    let composed = |x: &Tensor| {
        let tail = (x.abs()?.neg()?.exp()? + 1.0)?.log()?;
        ((x.relu()? - (x * &labels)?)? + tail)?.mean_all()
    };
    race("sigmoid_cross_entropy", &logits, None, &ours, &composed)
}

fn stepwise_recurrence(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let mut states = vec![b.narrow(1, 0, 1)?];
    for t in 1..b.dim(1)? {
        states.push(((a.narrow(1, t, 1)? * &states[t - 1])? + b.narrow(1, t, 1)?)?);
    }
    Tensor::cat(&states, 1)
}

/// Prints how many times as long candle takes, for the value alone and with its gradient.
fn race(op: &str, x: &Tensor, dim: Option<usize>, ours: Formula, candle: Formula) -> Result<()> {
    let variable = Var::from_tensor(x)?;
    let gradient = |formula: Formula| {
        let mut gradients = formula(&variable)?.backward()?;
        Ok(gradients.remove(&variable).expect("every formula depends on x"))
    };
    let forward = ratio(&|| ours(x), &|| candle(x))?;
    let both = ratio(&|| gradient(ours), &|| gradient(candle))?;
    let dim = dim.map_or(String::new(), |dim| dim.to_string());
    println!("| `{op}` | {:?} | {dim} | {forward:.1} | {both:.1} |", x.dims());
    Ok(())
}

/// Checks that the two agree, then has them take turns, and divides their median times.
fn ratio(ours: &dyn Fn() -> Result<Tensor>, candle: &dyn Fn() -> Result<Tensor>) -> Result<f64> {
    let (got, expected) = (ours()?, candle()?);
    let total = |t: &Tensor| t.abs()?.sum_all()?.to_scalar::<f32>();
    assert!(total(&(got - &expected)?)? < 1e-3 * total(&expected)?, "the results differ");

    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..ROUNDS {
        for (times, work) in times.iter_mut().zip([ours, candle]) {
            let (start, mut calls) = (Instant::now(), 0);
            while start.elapsed() < SAMPLE {
                work()?.device().synchronize()?;
                calls += 1;
            }
            times.push(start.elapsed() / calls);
        }
    }
    let [ours, candle] = times.map(|mut times| *times.select_nth_unstable(ROUNDS / 2).1);
    Ok(candle.div_duration_f64(ours))
}
