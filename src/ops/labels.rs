//! Labels of any type, and the check that `validate` makes of them.

use ndarray::Dimension;

use super::Call;
use crate::array::RawView;
use crate::job::{MapOptions, Task};
use crate::kind::{DType, MapOp};
use crate::{Error, Label, Operand, Output, Real, Result, Stream, View};

#[derive(Clone, Copy, PartialEq)]
pub enum Rule {
    ZeroOrOne,
    UnitInterval,
}

impl Rule {
    fn allows(self, value: f64) -> bool {
        match self {
            Self::ZeroOrOne => value == 0.0 || value == 1.0,
            Self::UnitInterval => (0.0..=1.0).contains(&value),
        }
    }
}

/// The index and the text of an array's first bad value.
type FindInvalid = fn(&Stream, &RawView, Rule) -> Result<Option<(Vec<usize>, String)>>;

#[derive(Clone)]
pub struct Labels<'a> {
    pub raw: RawView<'a>,
    find_invalid: FindInvalid,
}

impl<'a> Labels<'a> {
    pub fn new<T: Real, L: Label<T>>(labels: impl Operand<'a, L>) -> Self {
        let find_invalid: FindInvalid = |stream, raw, rule| {
            let host = stream.download(View::<L>::new(raw.clone()))?;
            let first = host.indexed_iter().find(|(_, label)| !rule.allows(label.value()));
            Ok(first.map(|(index, label)| (index.slice().to_vec(), format!("{label:?}"))))
        };
        Self { raw: labels.into_view().raw, find_invalid }
    }

    /// Counts bad values on the device. Only if there are some does it download them all.
    pub fn validate(&self, stream: &Stream, op: &'static str, rule: Rule) -> Result<()> {
        if self.raw.dtype == DType::Bool {
            return Ok(());
        }
        let options = MapOptions { bernoulli: rule == Rule::ZeroOrOne, ..MapOptions::PLAIN };
        let (task, shape) = (Task::Map(MapOp::CountInvalid, options), self.raw.shape());
        let mut invalid = ndarray::arr0(0.0_f64);
        Call { stream, op, task, dtype: self.raw.dtype, inputs: &[Some(&self.raw)], shape }
            .submit(&[Some(&invalid.as_view_mut().raw)])?;
        if invalid[()] == 0.0 {
            return Ok(());
        }
        let expected = if rule == Rule::ZeroOrOne { "0 or 1" } else { "from 0 to 1" };
        match (self.find_invalid)(stream, &self.raw, rule)? {
            Some((index, value)) => Err(Error::InvalidLabel { op, index, value, expected }),
            None => Ok(()),
        }
    }
}
