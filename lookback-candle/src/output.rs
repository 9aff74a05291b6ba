//! Memory that lookback fills and candle then owns.

use candle_core::op::BackpropOp;
use candle_core::{Error, Result, Shape, Storage, Tensor};
use lookback::{Output as _, ViewMut};
#[cfg(feature = "cuda")]
use {candle_core::CudaDevice, lookback::cudarc::driver::CudaSlice};

use crate::call::Call;
use crate::dtype::Stored;

/// A row-major array that is not a tensor yet.
pub type Array = (Storage, Shape);

pub struct Output<T> {
    memory: Memory<T>,
    shape: Shape,
}

enum Memory<T> {
    Cpu(Vec<T>),
    #[cfg(feature = "cuda")]
    Cuda(CudaSlice<T>, CudaDevice),
}

impl<T: Stored> Output<T> {
    pub fn new(call: &Call, dims: &[usize]) -> Result<Self> {
        // Broadcast operands can describe a result of any size.
        let refusal = || format!("{}: could not allocate shape {dims:?}", call.op);
        let bytes = dims.iter().try_fold(size_of::<T>(), |bytes, &size| bytes.checked_mul(size));
        let len = bytes.ok_or_else(|| Error::msg(refusal()))? / size_of::<T>();
        let memory = match &call.device {
            #[cfg(feature = "cuda")]
            candle_core::Device::Cuda(device) => {
                // SAFETY: any bits are a `T`, and lookback writes every element or returns an error.
                let slice = unsafe { device.alloc(len) }.map_err(|why| why.context(refusal()))?;
                Memory::Cuda(slice, device.clone())
            }
            _ => {
                let mut elements =
                    bytemuck::try_zeroed_vec(len).map_err(|()| Error::msg(refusal()))?;
                prefer_huge_pages(&mut elements);
                Memory::Cpu(elements)
            }
        };
        Ok(Self { memory, shape: dims.into() })
    }

    /// A call's result, which `write` fills.
    pub fn filled(
        call: &Call,
        dims: &[usize],
        write: impl FnOnce(&mut ViewMut<T>) -> lookback::Result<()>,
    ) -> Result<Array> {
        let mut output = Self::new(call, dims)?;
        write(&mut output.view()?).map_err(Error::wrap)?;
        Ok(output.into_array())
    }

    pub fn view(&mut self) -> Result<ViewMut<'_, T>> {
        let flat = match &mut self.memory {
            Memory::Cpu(elements) => elements.as_view_mut(),
            #[cfg(feature = "cuda")]
            Memory::Cuda(slice, _) => lookback::Output::as_view_mut(slice),
        };
        flat.reshape(self.shape.dims()).map_err(Error::wrap)
    }

    pub fn into_array(self) -> Array {
        let storage = match self.memory {
            Memory::Cpu(elements) => Storage::Cpu(T::to_cpu_storage_owned(elements)),
            #[cfg(feature = "cuda")]
            Memory::Cuda(slice, device) => Storage::Cuda(T::wrap_cuda_slice(slice, device)),
        };
        (storage, self.shape)
    }
}

/// The array as a tensor that no gradient passes through.
pub fn constant((storage, shape): Array) -> Tensor {
    Tensor::from_storage(storage, shape, BackpropOp::none(), false)
}

/// Faulting a large result in by small pages takes longer than computing it.
#[cfg(target_os = "linux")]
fn prefer_huge_pages<T: Stored>(elements: &mut [T]) {
    #[repr(align(0x20_0000))]
    struct HugePage(#[expect(dead_code, reason = "it sets the size")] [u8; 0x20_0000]);

    // SAFETY: both types are plain bytes, and the advice changes none of them. A refusal is harmless.
    unsafe {
        let (_, pages, _) = elements.align_to_mut::<HugePage>();
        if !pages.is_empty() {
            libc::madvise(pages.as_mut_ptr().cast(), size_of_val(pages), libc::MADV_HUGEPAGE);
        }
    }
}

#[cfg(not(target_os = "linux"))]
fn prefer_huge_pages<T>(_: &mut [T]) {}
