//! Runs a `Case` through the crate.

use anyhow::{Context, Result, bail};
use fastrand::Rng;
use lookback::{Carry, Element, Float, Number, Scan, Stream, ViewMut};
use ndarray::ArrayD;

use super::Op;
use super::case::{Boundaries, Case, Marking};
use super::kinds::{AnyScan, Kind};
use super::reference::Reference;
use super::reference_gradients::ULPS_WITH_OUTPUT;
use crate::support::placed::Placed;
use crate::support::sample::Sample;

/// Puts a case's arrays where it wants them.
struct Stage<'a> {
    stream: &'a Stream,
    scattered: bool,
    rng: Rng,
}

impl Stage<'_> {
    fn place<T: Element>(&mut self, values: &ArrayD<T>) -> Result<Placed<T>> {
        Placed::new(self.stream, values, self.scattered.then_some(&mut self.rng))
    }

    /// Filled with a value that shows if it is left there.
    fn output<T: Sample>(&mut self, shape: &[usize]) -> Result<Placed<T>> {
        self.place(&ArrayD::from_elem(shape, T::of(12_345.0)))
    }

    fn marks(&mut self, Boundaries { marking, marks }: &Boundaries) -> Result<Marks> {
        let ends = *marking == Marking::Ends;
        Ok(match (marking, self.rng.u8(..4)) {
            (Marking::Offsets, 0) => Marks::I32(self.place(&marks.mapv(|at| at as i32))?),
            (Marking::Offsets, 1) => Marks::U32(self.place(&marks.mapv(|at| at as u32))?),
            (Marking::Offsets, 2) => Marks::U64(self.place(&marks.mapv(|at| at as u64))?),
            (Marking::Offsets, _) => Marks::I64(self.place(marks)?),
            (_, 0) => Marks::Bytes { ends, flags: self.place(&marks.mapv(|flag| flag as u8))? },
            _ => Marks::Bools { ends, flags: self.place(&marks.mapv(|flag| flag != 0))? },
        })
    }
}

enum Marks {
    Bools { ends: bool, flags: Placed<bool> },
    Bytes { ends: bool, flags: Placed<u8> },
    I32(Placed<i32>),
    I64(Placed<i64>),
    U32(Placed<u32>),
    U64(Placed<u64>),
}

struct Operands<'c, K: Kind> {
    case: &'c Case<K>,
    stream: &'c Stream,
    x: Placed<K::In>,
    a: Placed<K::Factor>,
    initial: Option<Placed<K::Out>>,
    marks: Option<Marks>,
}

impl<K: Kind> Operands<'_, K> {
    fn with_options<'a, T: Number, Form>(
        &'a self,
        scan: Scan<'a, T, K::Out, Form>,
    ) -> Result<Scan<'a, T, K::Out, Form>> {
        let mut scan = self.case.mode.directed(scan);
        if let Some(initial) = &self.initial {
            scan = scan.initial(initial.view()?);
        }
        Ok(match &self.marks {
            None => scan,
            Some(Marks::Bools { ends: false, flags }) => scan.segment_starts(flags.view()?),
            Some(Marks::Bools { ends: true, flags }) => scan.segment_ends(flags.view()?),
            Some(Marks::Bytes { ends: false, flags }) => scan.segment_starts(flags.view()?),
            Some(Marks::Bytes { ends: true, flags }) => scan.segment_ends(flags.view()?),
            Some(Marks::I32(offsets)) => scan.segment_offsets(offsets.view()?),
            Some(Marks::I64(offsets)) => scan.segment_offsets(offsets.view()?),
            Some(Marks::U32(offsets)) => scan.segment_offsets(offsets.view()?),
            Some(Marks::U64(offsets)) => scan.segment_offsets(offsets.view()?),
        })
    }

    fn scan(&self) -> Result<AnyScan<'_, K>> {
        let (op, axis) = (self.case.mode.op, self.case.axis);
        Ok(match K::start(op, self.stream, self.a.view()?, self.x.view()?, axis) {
            AnyScan::Running(scan) => AnyScan::Running(self.with_options(scan)?),
            AnyScan::Extremum(scan) => AnyScan::Extremum(self.with_options(scan)?),
            AnyScan::Recurrence(scan) => AnyScan::Recurrence(self.with_options(scan)?),
        })
    }
}

macro_rules! in_any_form {
    ($any:expr, $scan:ident => $body:expr) => {
        match $any {
            AnyScan::Running($scan) => $body,
            AnyScan::Extremum($scan) => $body,
            AnyScan::Recurrence($scan) => $body,
        }
    };
}

impl<K: Kind> Case<K> {
    fn stage<'c>(&'c self, stream: &'c Stream) -> Result<(Stage<'c>, Operands<'c, K>)> {
        let mut stage = Stage { stream, scattered: self.scattered, rng: Rng::with_seed(self.seed) };
        let (x, a) = (stage.place(&self.x)?, stage.place(&self.a)?);
        let initial = self.initial.as_ref().map(|initial| stage.place(initial)).transpose()?;
        let marks = self.boundaries.as_ref().map(|marks| stage.marks(marks)).transpose()?;
        Ok((stage, Operands { case: self, stream, x, a, initial, marks }))
    }

    pub fn run(&self, stream: &Stream) -> Result<ArrayD<K::Out>> {
        self.run_carrying(stream, None)
    }

    pub fn run_carrying(
        &self,
        stream: &Stream,
        mut carry: Option<&mut Carry<K::Out>>,
    ) -> Result<ArrayD<K::Out>> {
        let (mut stage, operands) = self.stage(stream)?;
        stage.output(&self.shape)?.written_by(stream, &mut |y| {
            in_any_form!(operands.scan()?, scan => match &mut carry {
                Some(carry) => scan.run_carrying(y, carry)?,
                None => scan.run_into(y)?,
            });
            Ok(())
        })
    }

    pub fn run_with_indices(&self, stream: &Stream) -> Result<(ArrayD<K::Out>, ArrayD<i64>)> {
        let (mut stage, operands) = self.stage(stream)?;
        let AnyScan::Extremum(scan) = operands.scan()? else { bail!("{self} has no indices") };
        let mut indices = ArrayD::default(&[][..]);
        let values = stage.output(&self.shape)?.written_by(stream, &mut |y| {
            let write = &mut |at: &mut ViewMut<i64>| Ok(scan.run_with_indices_into(y, at)?);
            indices = stage.output(&self.shape)?.written_by(stream, write)?;
            Ok(())
        })?;
        Ok((values, indices))
    }

    /// Checks the values, and the indices where there are any.
    pub fn check(&self, stream: &Stream) -> Result<()> {
        self.check_against(stream, &self.reference())
    }

    pub fn check_against(&self, stream: &Stream, reference: &Reference) -> Result<()> {
        let check = || {
            reference.check(self.run(stream)?.view())?;
            if matches!(self.mode.op, Op::Max | Op::Min) {
                let (values, indices) = self.run_with_indices(stream)?;
                reference.check(values.view()).context("beside indices")?;
                reference.check_indices(indices.view())?;
            }
            anyhow::Ok(())
        };
        check().with_context(|| self.to_string())
    }
}

impl<T: Sample, K: Kind<In = T, Out = T>> Case<K> {
    pub fn run_in_place(
        &self,
        stream: &Stream,
        mut carry: Option<&mut Carry<T>>,
    ) -> Result<ArrayD<T>> {
        let (mut stage, operands) = self.stage(stream)?;
        let x = self.x.broadcast(&*self.shape).context("broadcast")?.to_owned();
        stage.place(&x)?.written_by(stream, &mut |x| {
            let scan = K::start_in_place(self.mode.op, stream, operands.a.view()?, x, self.axis);
            let scan = operands.with_options(scan)?;
            match &mut carry {
                Some(carry) => Ok(scan.run_carrying(carry)?),
                None => Ok(scan.run()?),
            }
        })
    }
}

/// The gradient of the input, and for a recurrence those of `a` and the initial state.
pub type Found<K> =
    (ArrayD<<K as Kind>::In>, Option<(ArrayD<<K as Kind>::Factor>, ArrayD<<K as Kind>::Out>)>);

impl<K: Kind<In: Float, Out: Float, Factor: Float>> Case<K> {
    pub fn grad(
        &self,
        stream: &Stream,
        upstream: &ArrayD<K::Out>,
        with_output: bool,
    ) -> Result<Found<K>> {
        let (mut stage, operands) = self.stage(stream)?;
        let saved = with_output.then(|| stage.place(&self.run(stream)?)).transpose()?;
        let (upstream, mut scan, mut others) = (stage.place(upstream)?, operands.scan()?, None);
        if let Some(saved) = &saved {
            in_any_form!(&mut scan, scan => *scan = scan.clone().with_output(saved.view()?));
        }
        let dx = stage.output(self.x.shape())?.written_by(stream, &mut |dx| match &scan {
            AnyScan::Running(scan) => Ok(scan.grad_into(upstream.view()?, dx)?),
            AnyScan::Extremum(scan) => Ok(scan.grad_into(upstream.view()?, dx)?),
            AnyScan::Recurrence(scan) => {
                let mut lanes = self.shape.clone();
                lanes.remove(self.axis);
                let lanes = self.initial.as_ref().map_or(&*lanes, ArrayD::shape);
                let mut dinitial = ArrayD::default(&[][..]);
                let da = stage.output(self.a.shape())?.written_by(stream, &mut |da| {
                    dinitial = stage.output(lanes)?.written_by(stream, &mut |dinitial| {
                        Ok(scan.grad_into(upstream.view()?, da, dx, dinitial)?)
                    })?;
                    Ok(())
                })?;
                others = Some((da, dinitial));
                Ok(())
            }
        })?;
        Ok((dx, others))
    }

    pub fn check_gradients(
        &self,
        stream: &Stream,
        upstream: &ArrayD<K::Out>,
        with_output: bool,
    ) -> Result<()> {
        self.check_gradients_against(stream, &self.reference(), upstream, with_output)
    }

    pub fn check_gradients_against(
        &self,
        stream: &Stream,
        reference: &Reference,
        upstream: &ArrayD<K::Out>,
        with_output: bool,
    ) -> Result<()> {
        let expected = reference.gradients(&reference.exact(upstream.view()));
        let ulps = if with_output { ULPS_WITH_OUTPUT } else { 1.0 };
        let check = || {
            let (dx, others) = self.grad(stream, upstream, with_output)?;
            reference.check_gradient(&expected.x, dx.view(), ulps).context("of the input")?;
            if let Some((da, dinitial)) = others {
                reference.check_gradient(&expected.a, da.view(), ulps).context("of a")?;
                let dinitial = reference.per_lane(dinitial.view());
                reference
                    .check_gradient(&expected.initial, dinitial, ulps)
                    .context("of the initial state")?;
            }
            anyhow::Ok(())
        };
        check().with_context(|| {
            format!("{self}, upstream {:?}, with_output: {with_output}", upstream.shape())
        })
    }
}
