//! Arrays with their element type erased, which is how the back ends see them.

use super::Memory;
use crate::Element;
#[cfg(feature = "cuda")]
use crate::cuda::Lent;
use crate::kind::DType;
use crate::shape::Layout;

#[derive(Clone, Copy)]
pub enum Home<'a> {
    /// The caller's memory, which any stream can use.
    Host,
    /// One value, held in the view itself.
    Scalar([u64; 2]),
    Buffer(&'a Memory),
    /// The caller's memory on a GPU.
    #[cfg(feature = "cuda")]
    Lent(Lent<'a>),
}

impl Home<'_> {
    /// The ordinal of the one device that can use it, if there is only one.
    #[inline]
    pub fn device(&self) -> Option<Option<usize>> {
        match self {
            Self::Host | Self::Scalar(_) => None,
            Self::Buffer(memory) => Some(memory.ordinal()),
            #[cfg(feature = "cuda")]
            Self::Lent(lent) => Some(Some(lent.timeline().context().ordinal())),
        }
    }
}

/// Every index within `layout` is an element that stays valid for `'a`. A view that is used as an
/// output came from an exclusive borrow, and no two of its indices share an element.
#[derive(Clone)]
pub struct RawView<'a> {
    pub dtype: DType,
    pub home: Home<'a>,
    /// The element at index 0, in its home's address space. Null for a scalar.
    pub origin: *mut u8,
    pub layout: Layout,
}

// SAFETY: it stands for a borrow of plain numbers, and the typed views around it allow writes only
// through `&mut`.
unsafe impl Send for RawView<'_> {}
// SAFETY: as for `Send`.
unsafe impl Sync for RawView<'_> {}

impl<'a> RawView<'a> {
    #[inline]
    pub fn of(memory: &'a Memory, dtype: DType, layout: Layout) -> Self {
        Self { dtype, home: Home::Buffer(memory), origin: memory.address(), layout }
    }

    pub fn scalar<T: Element>(value: T) -> Self {
        let mut bits = [0u64; 2];
        bytemuck::bytes_of_mut(&mut bits)[..size_of::<T>()]
            .copy_from_slice(bytemuck::bytes_of(&value));
        Self {
            dtype: T::DTYPE,
            home: Home::Scalar(bits),
            origin: std::ptr::null_mut(),
            layout: Layout::default(),
        }
    }

    /// `value` in a floating-point type that is known only at run time.
    #[inline]
    pub fn float_scalar(dtype: DType, value: f32) -> Self {
        match dtype {
            DType::F16 => Self::scalar(half::f16::from_f32(value)),
            DType::Bf16 => Self::scalar(half::bf16::from_f32(value)),
            // A complex number is its real part, then zeros.
            DType::F32 | DType::C32 => Self { dtype, ..Self::scalar(value) },
            _ => Self { dtype, ..Self::scalar(f64::from(value)) },
        }
    }

    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.layout.shape
    }

    /// The same memory under a layout that reaches no other elements.
    pub fn with_layout(&self, layout: Layout) -> Self {
        Self { layout, ..*self }
    }

    /// With a further dimension of size 1 at `axis`, if one is given.
    pub fn with_axis(&self, axis: Option<usize>) -> Self {
        let mut array = self.clone();
        if let Some(axis) = axis {
            array.layout.shape.insert(axis, 1);
            array.layout.strides.insert(axis, 0);
        }
        array
    }

    /// Where the CPU finds the first element. A scalar's address lasts while `self` stays put.
    #[inline]
    pub fn host_origin(&self) -> *mut u8 {
        match &self.home {
            Home::Scalar(bits) => bits.as_ptr().cast_mut().cast(),
            _ => self.origin,
        }
    }
}
