//! An array's values, put wherever an operand or an output may be.

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use lookback::{Buffer, Element, Operand, Output, Stream, View, ViewMut};
use ndarray::ArrayD;

use super::strided::Strided;

pub struct Placed<T> {
    at: Strided,
    parent: ArrayD<T>,
    /// The parent's copy on the device, unless it is used from the host.
    buffer: Option<Buffer<T>>,
}

impl<T: Element> Placed<T> {
    /// A contiguous buffer, or with `scatter` any strides on either side.
    pub fn new(stream: &Stream, values: &ArrayD<T>, scatter: Option<&mut Rng>) -> Result<Self> {
        let (at, on_host) = match scatter {
            Some(rng) => (Strided::random(rng, values.shape()), rng.u8(..3) == 0),
            None => (Strided::whole(values.shape()), false),
        };
        let mut parent = ArrayD::default(&*at.parent);
        at.of_array_mut(&mut parent).assign(values);
        let buffer = (!on_host).then(|| stream.upload(&parent)).transpose()?;
        Ok(Self { at, parent, buffer })
    }

    /// A 0-d array on the host is passed as a scalar.
    pub fn view(&self) -> Result<View<'_, T>> {
        match &self.buffer {
            Some(buffer) => self.at.of_buffer(buffer),
            None if self.parent.ndim() == 0 => Ok(self.parent[[]].into_view()),
            None => Ok(self.at.of_array(&self.parent).into_view()),
        }
    }

    /// What `write` leaves in the view. All around it must stay as it was.
    pub fn written_by(
        mut self,
        stream: &Stream,
        write: &mut dyn FnMut(&mut ViewMut<T>) -> Result<()>,
    ) -> Result<ArrayD<T>> {
        match &mut self.buffer {
            Some(buffer) => {
                write(&mut self.at.of_buffer_mut(buffer)?)?;
                self.parent = stream.download(&*buffer)?;
            }
            None => write(&mut self.at.of_array_mut(&mut self.parent).as_view_mut())?,
        }
        let written = self.at.of_array(&self.parent).to_owned();
        self.at.of_array_mut(&mut self.parent).fill(T::default());
        let parent = self.parent.as_slice().context("contiguous")?;
        ensure!(parent.iter().all(|&x| x == T::default()), "wrote outside {:?}", self.at);
        Ok(written)
    }
}
