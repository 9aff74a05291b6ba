//! Quotients and products that an exact zero masks.

use super::{Call, UPSTREAM, checked};
use crate::job::Task;
use crate::kind::MapOp;
use crate::shape::{broadcast, check_broadcasts_to, check_size};
use crate::{Buffer, Float, Operand, Output, Real, Result, Stream, View};

/// An [`xdivy`](Stream::xdivy), [`xlogy`](Stream::xlogy) or [`xlog1py`](Stream::xlog1py) that has
/// not run yet.
#[must_use = "an op does nothing until `run`, `grad` or their `_into` forms"]
#[derive(Clone, Debug)]
pub struct ZeroSafe<'a, T: Float> {
    stream: &'a Stream,
    op: &'static str,
    forward: MapOp,
    backward: MapOp,
    x: View<'a, T>,
    y: View<'a, T>,
}

impl Stream {
    /// `x / y`, and 0 wherever `x` is 0, even if `y` is 0 or NaN. The operands broadcast by
    /// NumPy's rules.
    ///
    /// ```
    /// let stream = lookback::Device::best().stream()?;
    /// let ratio = stream.xdivy(&[0.0, 1.0, 3.0], &[0.0, 0.0, 2.0]).run()?;
    /// assert_eq!(stream.download_vec(&ratio)?, [0.0, f64::INFINITY, 1.5]);
    /// # Ok::<(), lookback::Error>(())
    /// ```
    ///
    /// Integers do not compile:
    ///
    /// ```compile_fail,E0277
    /// # let stream = lookback::Device::cpu().stream().unwrap();
    /// stream.xdivy(&[1_i32], &[2_i32]);
    /// ```
    pub fn xdivy<'a, T: Float>(
        &'a self,
        x: impl Operand<'a, T>,
        y: impl Operand<'a, T>,
    ) -> ZeroSafe<'a, T> {
        ZeroSafe::new(self, "xdivy", [MapOp::Xdivy, MapOp::XdivyGrad], x, y)
    }

    /// `x ln(y)`, and 0 wherever `x` is 0, unless `y` is NaN. The operands broadcast by NumPy's
    /// rules.
    ///
    /// ```
    /// let stream = lookback::Device::best().stream()?;
    /// let p = [0.0_f32, 1.0];
    /// assert_eq!(stream.download_vec(&stream.xlogy(&p, &p).run()?)?, [0.0, 0.0]);
    /// # Ok::<(), lookback::Error>(())
    /// ```
    pub fn xlogy<'a, T: Real>(
        &'a self,
        x: impl Operand<'a, T>,
        y: impl Operand<'a, T>,
    ) -> ZeroSafe<'a, T> {
        ZeroSafe::new(self, "xlogy", [MapOp::Xlogy, MapOp::XlogyGrad], x, y)
    }

    /// `x ln(1 + y)`, accurate for a tiny `y`, and otherwise like [`xlogy`](Self::xlogy).
    ///
    /// ```
    /// let stream = lookback::Device::best().stream()?;
    /// let terms = stream.xlog1py(&[0.0_f32, 2.0], &[-1.0, 1e-30]).run()?;
    /// assert_eq!(stream.download_vec(&terms)?, [0.0, 2e-30]);
    /// # Ok::<(), lookback::Error>(())
    /// ```
    pub fn xlog1py<'a, T: Real>(
        &'a self,
        x: impl Operand<'a, T>,
        y: impl Operand<'a, T>,
    ) -> ZeroSafe<'a, T> {
        ZeroSafe::new(self, "xlog1py", [MapOp::Xlog1py, MapOp::Xlog1pyGrad], x, y)
    }
}

impl<'a, T: Float> ZeroSafe<'a, T> {
    fn new(
        stream: &'a Stream,
        op: &'static str,
        [forward, backward]: [MapOp; 2],
        x: impl Operand<'a, T>,
        y: impl Operand<'a, T>,
    ) -> Self {
        Self { stream, op, forward, backward, x: x.into_view(), y: y.into_view() }
    }

    /// Validates the call, allocates the result and launches the work.
    pub fn run(&self) -> Result<Buffer<T>> {
        self.call(|call| call.run())
    }

    /// Like [`run`](Self::run), into an output of the result's shape. With device operands, a
    /// stream that has run the call before allocates nothing.
    pub fn run_into(&self, output: &mut (impl Output<T> + ?Sized)) -> Result<()> {
        self.call(|call| call.run_into(output))
    }

    /// The gradients of `x` and of `y`, each summed to its operand's shape, from one pass.
    /// `upstream` broadcasts to the result's shape.
    ///
    /// ```
    /// let stream = lookback::Device::best().stream()?;
    /// let (dx, dy) = stream.xdivy(&[0.0, 4.0, 8.0], 2.0).grad(1.0)?;
    /// assert_eq!(stream.download_vec(&dx)?, [0.5; 3]);
    /// assert_eq!(stream.download_scalar(&dy)?, -3.0);
    /// # Ok::<(), lookback::Error>(())
    /// ```
    pub fn grad<'b>(&self, upstream: impl Operand<'b, T>) -> Result<(Buffer<T>, Buffer<T>)> {
        self.grad_call(upstream, |call| {
            call.run_pair([self.x.shape(), self.y.shape()], |dx, dy| {
                call.submit(&[Some(dx), Some(dy)])
            })
        })
    }

    /// Like [`grad`](Self::grad), into outputs of the operands' shapes.
    pub fn grad_into<'b>(
        &self,
        upstream: impl Operand<'b, T>,
        dx: &mut (impl Output<T> + ?Sized),
        dy: &mut (impl Output<T> + ?Sized),
    ) -> Result<()> {
        self.grad_call(upstream, |call| {
            let (dx, dy) =
                (checked(self.op, self.x.shape(), dx)?, checked(self.op, self.y.shape(), dy)?);
            call.submit(&[Some(&dx), Some(&dy)])
        })
    }

    fn call<R>(&self, finish: impl FnOnce(Call) -> Result<R>) -> Result<R> {
        let Self { stream, op, x, y, .. } = self;
        let shape = &broadcast(op, x.shape(), y.shape())?;
        check_size(op, shape, size_of::<T>())?;
        finish(Call {
            stream,
            op,
            task: Task::map(self.forward),
            dtype: T::DTYPE,
            inputs: &[Some(&x.raw), Some(&y.raw)],
            shape,
        })
    }

    fn grad_call<'b, R>(
        &self,
        upstream: impl Operand<'b, T>,
        finish: impl FnOnce(Call) -> Result<R>,
    ) -> Result<R> {
        let upstream = upstream.into_view().raw;
        self.call(|call| {
            check_broadcasts_to(self.op, UPSTREAM, upstream.shape(), call.shape)?;
            finish(Call {
                task: Task::map(self.backward),
                inputs: &[&self.x.raw, &self.y.raw, &upstream].map(Some),
                ..call
            })
        })
    }
}
