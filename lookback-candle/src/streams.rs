//! The CUDA streams that this thread has adopted.

use std::cell::RefCell;
use std::sync::Arc;

use lookback::Stream;
use lookback::cudarc::driver::CudaStream;

/// candle does not say when a device is dropped, so the least recently used stream makes room.
const KEPT: usize = 16;

thread_local! {
    /// Each holds a workspace.
    static ADOPTED: RefCell<Vec<Stream>> = const { RefCell::new(Vec::new()) };
}

pub fn adopt(cuda: Arc<CudaStream>) -> lookback::Result<Stream> {
    let identity = |cuda: &CudaStream| (cuda.context().ordinal(), cuda.cu_stream());
    let wraps_it = |stream: &Stream| {
        stream.cudarc_stream().is_some_and(|adopted| identity(adopted) == identity(&cuda))
    };
    ADOPTED.with_borrow_mut(|adopted| {
        let stream = match adopted.iter().position(wraps_it) {
            Some(index) => adopted.remove(index),
            None => Stream::from_cudarc(cuda.clone())?,
        };
        adopted.insert(0, stream.clone());
        adopted.truncate(KEPT);
        Ok(stream)
    })
}
