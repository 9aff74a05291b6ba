//! Choosing where work runs.

use std::fmt;
use std::sync::Arc;

#[cfg(feature = "cuda")]
use crate::cuda::{Gpu, Queue};
use crate::stream::Backend;
use crate::{Error, Result, Stream};

/// The CPU or one NVIDIA GPU. Its `Display` says which, and why a GPU was passed over.
///
/// ```
/// let device = lookback::Device::best();
/// println!("running on {device}");
/// let stream = device.stream()?;
/// # Ok::<(), lookback::Error>(())
/// ```
#[derive(Clone)]
pub struct Device(Kind);

#[derive(Clone)]
enum Kind {
    Cpu {
        why_no_gpu: Option<Arc<str>>,
    },
    #[cfg(feature = "cuda")]
    Cuda(Arc<Gpu>),
}

/// Why a GPU cannot be used.
pub struct Unusable {
    pub reason: String,
    /// There is a GPU, so falling back to the CPU is probably not what its owner wants.
    pub gpu_present: bool,
}

impl Unusable {
    pub fn error(self, ordinal: usize) -> Error {
        Error::CudaUnavailable { ordinal, reason: self.reason }
    }
}

impl Device {
    /// GPU 0 if it can be used, and otherwise the CPU. A GPU that is present but unusable is also
    /// reported through [`log::warn!`].
    pub fn best() -> Self {
        Self::open(0).unwrap_or_else(|Unusable { reason, gpu_present }| {
            if gpu_present {
                log::warn!("lookback is running on the CPU: {reason}");
            }
            Self(Kind::Cpu { why_no_gpu: Some(reason.into()) })
        })
    }

    /// The CPU. Large calls run on the current [rayon] pool.
    pub fn cpu() -> Self {
        Self(Kind::Cpu { why_no_gpu: None })
    }

    /// The GPU with this ordinal, or the reason that it cannot be used.
    pub fn cuda(ordinal: usize) -> Result<Self> {
        Self::open(ordinal).map_err(|why| why.error(ordinal))
    }

    #[cfg(feature = "cuda")]
    fn open(ordinal: usize) -> Result<Self, Unusable> {
        Gpu::open(ordinal).map(|gpu| Self(Kind::Cuda(gpu)))
    }

    #[cfg(not(feature = "cuda"))]
    fn open(_ordinal: usize) -> Result<Self, Unusable> {
        let reason = "lookback was built without its `cuda` feature".into();
        Err(Unusable { reason, gpu_present: false })
    }

    /// Whether this is a GPU.
    pub fn is_cuda(&self) -> bool {
        !matches!(self.0, Kind::Cpu { .. })
    }

    /// A new stream on this device.
    pub fn stream(&self) -> Result<Stream> {
        Ok(Stream::new(match &self.0 {
            Kind::Cpu { .. } => crate::cpu::check_settings().map(|()| Backend::Cpu)?,
            #[cfg(feature = "cuda")]
            Kind::Cuda(gpu) => Backend::Cuda(Queue::new(gpu)?.into()),
        }))
    }
}

impl Stream {
    /// The device that this stream runs on.
    pub fn device(&self) -> Device {
        match &self.backend {
            Backend::Cpu => Device::cpu(),
            #[cfg(feature = "cuda")]
            Backend::Cuda(queue) => Device(Kind::Cuda(queue.gpu.clone())),
        }
    }
}

/// A device's short name, from its GPU ordinal.
pub fn label(ordinal: Option<usize>) -> String {
    ordinal.map_or("the CPU".into(), |ordinal| format!("CUDA device {ordinal}"))
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Kind::Cpu { why_no_gpu } => {
                write!(f, "CPU ({})", crate::cpu::describe())?;
                why_no_gpu.iter().try_for_each(|reason| write!(f, ", because {reason}"))
            }
            #[cfg(feature = "cuda")]
            Kind::Cuda(gpu) => gpu.fmt(f),
        }
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Device({self})")
    }
}
