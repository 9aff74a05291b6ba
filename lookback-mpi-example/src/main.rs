//! Shards a cumulative sum over MPI ranks, and checks it against the unsharded one.

mod check;

use anyhow::Result;
use lookback::{Buffer, Carry, Device, Number, Stream};
use mpi::collective::SystemOperation;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, Equivalence};

/// A type whose totals MPI can add without drift.
trait Summand: Number {
    type Total: Equivalence + Default;
    fn widen(self) -> Self::Total;
    fn narrow(total: Self::Total) -> Self;
}

/// Unsigned, because MPI adds in C, where only unsigned sums are sure to wrap.
impl Summand for i64 {
    type Total = u64;
    fn widen(self) -> u64 {
        self.cast_unsigned()
    }
    fn narrow(total: u64) -> Self {
        total.cast_signed()
    }
}

/// f64, so that the error does not grow with the number of ranks.
impl Summand for f32 {
    type Total = f64;
    fn widen(self) -> f64 {
        self.into()
    }
    fn narrow(total: f64) -> Self {
        total as f32
    }
}

/// This rank's part of the cumulative sum of all the shards, taken in rank order. Every rank must
/// call it, even one whose shard is empty.
fn sharded_cumsum<T: Summand>(
    world: &SimpleCommunicator,
    stream: &Stream,
    shard: &Buffer<T>,
) -> Result<Buffer<T>> {
    let mut sums = stream.zeros(shard.shape())?;
    let mut carry = Carry::new();
    stream.cumsum(shard, 0).run_carrying(&mut sums, &mut carry)?;
    let total = stream.download_scalar(&carry.values(stream)?)?.widen();

    let mut earlier = T::Total::default();
    world.exclusive_scan_into(&total, &mut earlier, SystemOperation::sum());

    // MPI_Exscan gives rank 0 nothing, and its sums are already right.
    if world.rank() > 0 {
        stream.cumsum(shard, 0).initial(T::narrow(earlier)).run_into(&mut sums)?;
    }
    Ok(sums)
}

/// The ranks of one machine take a GPU each. Any left over share GPU 0, or use the CPU.
fn device_for(world: &SimpleCommunicator) -> Device {
    let rank_on_machine = world.split_shared(world.rank()).rank() as usize;
    Device::cuda(rank_on_machine).unwrap_or_else(|_| Device::best())
}

fn run(world: &SimpleCommunicator) -> Result<()> {
    let device = device_for(world);
    println!("rank {}: {device}", world.rank());
    check::against_unsharded(world, &device.stream()?)
}

fn main() {
    let universe = mpi::initialize().expect("MPI is initialized only here");
    let world = universe.world();
    if let Err(error) = run(&world) {
        eprintln!("rank {}: {error:#}", world.rank());
        // Returning would leave the other ranks waiting in a collective.
        world.abort(1);
    }
    world.barrier();
    if world.rank() == 0 {
        println!("{} ranks match the unsharded sums", world.size());
    }
}
