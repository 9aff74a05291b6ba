//! Runs a scan or its gradient through lookback, in the operands' own types.

use candle_core::{DType, Error, Result, Tensor};
use lookback::form::{OutOfPlace, Recurrence};
use lookback::half::{bf16, f16};
use lookback::{Factor, Number, Real, Scan};

use super::op::{Boundary, Operator, ScanOp};
use crate::call::{Call, Input, UPSTREAM};
use crate::dtype::{Stored, with_type};
use crate::output::{Array, Output, constant};

/// Calls a method of `$pass` with the types of a recurrence's `a` and `b`.
macro_rules! with_recurrence_types {
    ($pass:ident.$method:ident($a:expr $(, $argument:expr)*)) => {
        match ($a.dtype(), $pass.values.dtype()) {
            (DType::F32, DType::F16) => $pass.$method::<f32, f16>($a $(, $argument)*),
            (DType::F32, DType::BF16) => $pass.$method::<f32, bf16>($a $(, $argument)*),
            _ => with_type!($pass.values, T in floats => $pass.$method::<T, T>($a $(, $argument)*)),
        }
    };
}

pub fn forward(op: &ScanOp, call: &Call) -> Result<Array> {
    let (pass, stream, dim) = (Pass::new(op, call)?, &call.stream, op.dim);
    let x = &pass.values;
    match &op.operator {
        Operator::Sum => with_type!(x, T in floats and u8, u32, i32, i64 => {
            pass.run(stream.cumsum::<T>(x.view()?, dim).output::<<T as Stored>::Sum>())
        }),
        Operator::Product => with_type!(x, T in floats and u32, i32, i64 => {
            pass.run(stream.cumprod::<T>(x.view()?, dim))
        }),
        Operator::LogSumExp => with_type!(x, T in floats => {
            pass.run(stream.logcumsumexp::<T>(x.view()?, dim))
        }),
        Operator::Recurrence(a) => {
            let a = call.read("a", a)?;
            with_recurrence_types!(pass.run_recurrence(&a))
        }
    }
}

/// The gradient of `x`, for any scan but a recurrence.
pub fn gradient(op: &ScanOp, call: &Call, result: &Tensor, upstream: &Tensor) -> Result<Tensor> {
    let pass = Pass::new(op, call)?;
    let (result, upstream) = (call.read("the result", result)?, call.read(UPSTREAM, upstream)?);
    with_type!(pass.values, T in floats => pass.gradient::<T>(&result, &upstream))
}

/// The gradients of `a`, `b` and the initial state. `result` can save a pass.
pub fn recurrence_gradients(
    op: &ScanOp,
    call: &Call,
    a: &Tensor,
    result: Option<&Tensor>,
    upstream: &Tensor,
) -> Result<[Tensor; 3]> {
    let (pass, a) = (Pass::new(op, call)?, call.read("a", a)?);
    let result = call.read_optional("the result", result)?;
    let upstream = call.read(UPSTREAM, upstream)?;
    with_recurrence_types!(pass.recurrence_gradients(&a, result.as_ref(), &upstream))
}

/// A scan with the operands that all its passes read.
struct Pass<'t> {
    op: &'t ScanOp,
    call: &'t Call,
    values: Input<'t>,
    initial: Option<Input<'t>>,
    segments: Option<(Boundary, Input<'t>)>,
}

impl<'t> Pass<'t> {
    fn new(op: &'t ScanOp, call: &'t Call) -> Result<Self> {
        let role = if matches!(op.operator, Operator::Recurrence(_)) { "b" } else { "x" };
        let values = call.read(role, &op.values)?;
        let initial = call.read_optional("the initial state", op.initial.as_ref())?;
        let segments = match &op.segments {
            Some((boundary, flags)) => Some((*boundary, call.read("the segment flags", flags)?)),
            None => None,
        };
        Ok(Self { op, call, values, initial, segments })
    }

    fn with_options<'a, T: Stored, U: Stored + Number, Form>(
        &'a self,
        mut scan: Scan<'a, T, U, Form>,
    ) -> Result<Scan<'a, T, U, Form>> {
        if self.op.exclusive {
            scan = scan.exclusive();
        }
        if self.op.reverse {
            scan = scan.reverse();
        }
        if let Some(state) = &self.initial {
            scan = scan.initial(state.view::<U>()?);
        }
        Ok(match &self.segments {
            Some((Boundary::Start, flags)) => scan.segment_starts(flags.view::<u8>()?),
            Some((Boundary::End, flags)) => scan.segment_ends(flags.view::<u8>()?),
            None => scan,
        })
    }

    fn run<T: Stored, U: Stored + Number>(
        &self,
        scan: Scan<T, U, impl OutOfPlace>,
    ) -> Result<Array> {
        let scan = self.with_options(scan)?;
        Output::filled(self.call, self.op.shape.dims(), |output| scan.run_into(output))
    }

    fn gradient<T: Stored + Real>(&self, result: &Input, upstream: &Input) -> Result<Tensor> {
        let (stream, x, dim) = (&self.call.stream, self.values.view::<T>()?, self.op.dim);
        let scan = match self.op.operator {
            Operator::Sum => stream.cumsum(x, dim),
            Operator::Product => stream.cumprod(x, dim),
            _ => stream.logcumsumexp(x, dim),
        };
        let scan = self.with_options::<T, T, _>(scan)?.with_output(result.view::<T>()?);
        let upstream = upstream.view::<T>()?;
        Output::<T>::filled(self.call, self.op.shape.dims(), |dx| scan.grad_into(upstream, dx))
            .map(constant)
    }

    fn recurrence<'a, A: Stored + Factor<T>, T: Stored + Real>(
        &'a self,
        a: &'a Input,
    ) -> Result<Scan<'a, T, T, Recurrence<A>>> {
        let (a, b) = (a.view::<A>()?, self.values.view::<T>()?);
        Ok(self.call.stream.linear_recurrence(a, b, self.op.dim))
    }

    fn run_recurrence<A: Stored + Factor<T>, T: Stored + Real>(&self, a: &Input) -> Result<Array> {
        self.run(self.recurrence::<A, T>(a)?)
    }

    fn recurrence_gradients<A: Stored + Factor<T>, T: Stored + Real>(
        &self,
        a: &Input,
        result: Option<&Input>,
        upstream: &Input,
    ) -> Result<[Tensor; 3]> {
        let mut scan = self.with_options(self.recurrence::<A, T>(a)?)?;
        if let Some(result) = result {
            scan = scan.with_output(result.view::<T>()?);
        }
        let mut rows = self.op.shape.dims().to_vec();
        rows.remove(self.op.dim);
        let state_dims = self.initial.as_ref().map_or(rows.as_slice(), Input::dims);

        let mut da = Output::<A>::new(self.call, a.dims())?;
        let mut db = Output::<T>::new(self.call, self.values.dims())?;
        let mut dstate = Output::<T>::new(self.call, state_dims)?;
        scan.grad_into(
            upstream.view::<T>()?,
            &mut da.view()?,
            &mut db.view()?,
            &mut dstate.view()?,
        )
        .map_err(Error::wrap)?;
        Ok([da.into_array(), db.into_array(), dstate.into_array()].map(constant))
    }
}
