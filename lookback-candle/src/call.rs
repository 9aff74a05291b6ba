//! Lends tensors to lookback, on the stream of their device.

use std::cell::OnceCell;

use candle_core::{DType, Device, Error, Result, Storage, StorageRef, Tensor, bail};
use lookback::{Operand, Stream, View};
use parking_lot::RwLock;

use crate::dtype::Stored;

/// The role that errors give a gradient's argument.
pub const UPSTREAM: &str = "the upstream gradient";

/// One pass of an op, on one device.
pub struct Call {
    pub op: &'static str,
    pub device: Device,
    pub stream: Stream,
}

impl Call {
    pub fn new(op: &'static str, device: &Device) -> Result<Self> {
        let stream = match device {
            Device::Cpu => lookback::Device::cpu().stream(),
            #[cfg(feature = "cuda")]
            Device::Cuda(device) => crate::streams::adopt(device.cuda_stream()),
            #[cfg(not(feature = "cuda"))]
            Device::Cuda(_) => bail!("{op}: CUDA tensors need lookback-candle's `cuda` feature"),
            Device::Metal(_) => bail!("{op}: Metal tensors are not supported"),
        };
        Ok(Self { op, device: device.clone(), stream: stream.map_err(Error::wrap)? })
    }

    /// `role` names the tensor in errors.
    ///
    /// Read every operand before viewing any. Operands may share a storage, and candle's public way
    /// to it deadlocks behind a waiting writer if this thread holds the lock already.
    pub fn read<'t>(&self, role: &'static str, tensor: &'t Tensor) -> Result<Input<'t>> {
        let (op, lhs, rhs) = (self.op, self.device.location(), tensor.device().location());
        if lhs != rhs {
            return Err(Error::DeviceMismatchBinaryOp { lhs, rhs, op }.bt());
        }
        let lock = StorageRef::rwlock(&tensor.storage_and_layout().0);
        Ok(Input { op, role, tensor, lock, storage: OnceCell::new() })
    }

    pub fn read_optional<'t>(
        &self,
        role: &'static str,
        tensor: Option<&'t Tensor>,
    ) -> Result<Option<Input<'t>>> {
        tensor.map(|tensor| self.read(role, tensor)).transpose()
    }
}

/// A tensor whose storage is locked for reading from its first `view` on.
pub struct Input<'t> {
    op: &'static str,
    role: &'static str,
    tensor: &'t Tensor,
    lock: &'t RwLock<Storage>,
    storage: OnceCell<StorageRef<'t>>,
}

impl Input<'_> {
    pub fn dtype(&self) -> DType {
        self.tensor.dtype()
    }

    pub fn dims(&self) -> &[usize] {
        self.tensor.dims()
    }

    pub fn wrong_dtype(&self, allowed: &[DType]) -> Error {
        let (op, role, dtype) = (self.op, self.role, self.dtype().as_str());
        let allowed = allowed.iter().map(DType::as_str).collect::<Vec<_>>();
        let allowed = match allowed.as_slice() {
            [others @ .., last] if !others.is_empty() => format!("{} or {last}", others.join(", ")),
            only => only.concat(),
        };
        Error::msg(format!("{op}: the dtype of {role} is {dtype}, but must be {allowed}"))
    }

    pub fn view<T: Stored>(&self) -> Result<View<'_, T>> {
        let dtype = <T as candle_core::WithDType>::DTYPE;
        if self.dtype() != dtype {
            return Err(self.wrong_dtype(&[dtype]));
        }
        let memory: View<T> = match &**self.storage.get_or_init(|| self.lock.read_recursive()) {
            Storage::Cpu(storage) => storage.as_slice::<T>()?.into_view(),
            #[cfg(feature = "cuda")]
            Storage::Cuda(storage) => storage.as_cuda_slice::<T>()?.into_view(),
            _ => unreachable!("`read` checked that it is on a call's device"),
        };
        let layout = self.tensor.layout();
        let strides: Vec<_> = layout.stride().iter().map(|step| step.cast_signed()).collect();
        View::strided(memory, layout.dims(), &strides, layout.start_offset()).map_err(Error::wrap)
    }
}
