//! Evaluates calls given as JSON lines, for the comparisons with other libraries in this folder.

use anyhow::{Result, bail};
use half::{bf16, f16};
use lookback::form::Extremum;
use lookback::{Buffer, Device, Float, Number, Real, Scan, Stream, ZeroSafe};
use num_complex::{Complex32, Complex64};
use serde::{Deserialize, Serialize};

#[derive(Deserialize, Serialize)]
struct Array {
    shape: Vec<usize>,
    /// The elements' bytes, in hexadecimal.
    bytes: String,
    /// Whether they are i64 whatever the call's type.
    #[serde(default)]
    indices: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Call {
    op: String,
    dtype: String,
    /// A loss may have `pos_weight` and `weight` after its two. A recurrence has `a`, `b` and its
    /// initial state.
    operands: Vec<Array>,
    upstream: Option<Array>,
    axis: i64,
    exclusive: bool,
    reverse: bool,
    gamma: f64,
    reduction: String,
}

fn main() -> Result<()> {
    let stream = &Device::best().stream()?;
    for line in std::io::stdin().lines() {
        let call: &Call = &serde_json::from_str(&line?)?;
        let answer = match call.dtype.as_str() {
            "int32" => number::<i32>(stream, call),
            "int64" => number::<i64>(stream, call),
            "uint32" => number::<u32>(stream, call),
            "uint64" => number::<u64>(stream, call),
            "float16" => real::<f16>(stream, call),
            "bfloat16" => real::<bf16>(stream, call),
            "float32" => real::<f32>(stream, call),
            "float64" => real::<f64>(stream, call),
            "complex64" => float::<Complex32>(stream, call),
            "complex128" => float::<Complex64>(stream, call),
            other => bail!("unknown type {other}"),
        };
        println!("{}", serde_json::to_string(&answer.map_err(|error| error.to_string()))?);
    }
    Ok(())
}

impl Array {
    fn upload<T: Number>(&self, stream: &Stream) -> Result<Buffer<T>> {
        let bytes = hex::decode(&self.bytes)?;
        let elements: Vec<T> =
            bytes.chunks(size_of::<T>()).map(bytemuck::pod_read_unaligned).collect();
        Ok(stream.upload_slice(&elements, &self.shape)?)
    }

    fn download<T: Number>(stream: &Stream, buffer: Buffer<T>) -> Result<Self> {
        let bytes = hex::encode(bytemuck::cast_slice(&stream.download_vec(&buffer)?));
        Ok(Self { shape: buffer.shape().to_vec(), bytes, indices: false })
    }
}

impl Call {
    fn operands<T: Number>(&self, stream: &Stream) -> Result<Vec<Buffer<T>>> {
        self.operands.iter().map(|array| array.upload(stream)).collect()
    }

    fn scan<'a, T: Number>(&self, stream: &'a Stream, x: &'a Buffer<T>) -> Result<Scan<'a, T>> {
        Ok(self.directed(match self.op.as_str() {
            "cumsum" => stream.cumsum(x, self.axis),
            "cumprod" => stream.cumprod(x, self.axis),
            other => bail!("no {other} for {}", self.dtype),
        }))
    }

    fn directed<'a, T: Number, Form>(&self, scan: Scan<'a, T, T, Form>) -> Scan<'a, T, T, Form> {
        let scan = if self.exclusive { scan.exclusive() } else { scan };
        if self.reverse { scan.reverse() } else { scan }
    }

    fn extremum<T: Real>(&self, stream: &Stream, scan: Scan<T, T, Extremum>) -> Result<Vec<Array>> {
        let scan = self.directed(scan);
        let mut arrays = self.answer(stream, scan.run()?, |upstream| Ok([scan.grad(upstream)?]))?;
        let indices = Array::download(stream, scan.run_with_indices()?.1)?;
        arrays.insert(1, Array { indices: true, ..indices });
        Ok(arrays)
    }

    /// The value, then the gradients if there is an upstream one.
    fn answer<V: Number, T: Number, const N: usize>(
        &self,
        stream: &Stream,
        value: Buffer<V>,
        grad: impl Fn(&Buffer<V>) -> lookback::Result<[Buffer<T>; N]>,
    ) -> Result<Vec<Array>> {
        let mut arrays = vec![Array::download(stream, value)?];
        if let Some(upstream) = &self.upstream {
            for gradient in grad(&upstream.upload(stream)?)? {
                arrays.push(Array::download(stream, gradient)?);
            }
        }
        Ok(arrays)
    }

    fn zero_safe<T: Float>(&self, stream: &Stream, op: ZeroSafe<T>) -> Result<Vec<Array>> {
        self.answer(stream, op.run()?, |upstream| Ok(op.grad(upstream)?.into()))
    }
}

fn number<T: Number>(stream: &Stream, call: &Call) -> Result<Vec<Array>> {
    Ok(vec![Array::download(stream, call.scan(stream, &call.operands::<T>(stream)?[0])?.run()?)?])
}

fn float<T: Float>(stream: &Stream, call: &Call) -> Result<Vec<Array>> {
    let operands = call.operands::<T>(stream)?;
    if call.op == "xdivy" {
        return call.zero_safe(stream, stream.xdivy(&operands[0], &operands[1]));
    }
    if let ("linear_recurrence", [a, b, initial]) = (call.op.as_str(), &operands[..]) {
        let scan = call.directed(stream.linear_recurrence(a, b, call.axis)).initial(initial);
        return call
            .answer(stream, scan.run()?, |upstream| Ok(<[_; 3]>::from(scan.grad(upstream)?)));
    }
    let scan = call.scan(stream, &operands[0])?;
    call.answer(stream, scan.run()?, |upstream| Ok([scan.grad(upstream)?]))
}

fn real<T: Real>(stream: &Stream, call: &Call) -> Result<Vec<Array>> {
    macro_rules! answer {
        ($loss:expr) => {{
            let loss = $loss;
            call.answer(stream, loss.run()?, |upstream| Ok([loss.grad(upstream)?]))
        }};
    }
    macro_rules! reduced {
        ($loss:expr) => {
            match call.reduction.as_str() {
                "sum" => answer!($loss.sum()),
                "mean" => answer!($loss.mean()),
                "sum_axis" => answer!($loss.sum_axis(-1)),
                _ => answer!($loss),
            }
        };
    }
    match (call.op.as_str(), &call.operands::<T>(stream)?[..]) {
        ("logcumsumexp", [x]) => answer!(call.directed(stream.logcumsumexp(x, call.axis))),
        ("cummax", [x]) => call.extremum(stream, stream.cummax(x, call.axis)),
        ("cummin", [x]) => call.extremum(stream, stream.cummin(x, call.axis)),
        ("xlogy", [x, y]) => call.zero_safe(stream, stream.xlogy(x, y)),
        ("xlog1py", [x, y]) => call.zero_safe(stream, stream.xlog1py(x, y)),
        ("sigmoid_cross_entropy", [x, z]) => {
            reduced!(stream.sigmoid_cross_entropy(x, z).focal(call.gamma))
        }
        ("sigmoid_cross_entropy", [x, z, pos_weight, weight]) => {
            reduced!(stream.sigmoid_cross_entropy(x, z).pos_weight(pos_weight).weight(weight))
        }
        ("bernoulli_log_prob", [x, z]) => reduced!(stream.bernoulli_log_prob(x, z)),
        ("bernoulli_log_prob_from_probs", [p, z]) => {
            reduced!(stream.bernoulli_log_prob_from_probs(p, z))
        }
        _ => float::<T>(stream, call),
    }
}
