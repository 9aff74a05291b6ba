//! Registers as rows of 32 lanes, shaped so that loops over them vectorize.

/// One bit for each lane of a warp.
pub type Mask = u32;

/// One register across a warp. A reader ignores the bits above its type; a predicate is bit 0.
pub type Row = [u64; 32];

/// What an unwritten register holds.
pub const GARBAGE: u64 = u64::from_ne_bytes([crate::memory::GARBAGE; 8]);

/// Where an operand lives. Constants are rows too, so that no operation treats them apart.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Slot {
    Register(u32),
    Constant(u32),
}

/// A row that starts on a cache line.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub struct AlignedRow(pub Row);

/// The rows that one warp can see.
pub struct Registers<'a> {
    pub rows: &'a mut [AlignedRow],
    pub constants: &'a [AlignedRow],
}

impl Registers<'_> {
    #[inline(always)]
    pub fn read(&self, slot: Slot) -> &Row {
        match slot {
            Slot::Register(index) => &self.rows[index as usize].0,
            Slot::Constant(index) => &self.constants[index as usize].0,
        }
    }

    #[inline(always)]
    pub fn write(&mut self, register: u32, mask: Mask, values: &Row) {
        let row = &mut self.rows[register as usize].0;
        if mask == Mask::MAX {
            *row = *values;
        } else {
            *row = select(mask, values, row);
        }
    }
}

/// Unlike `std::array::from_fn`, this is sure to inline into [`accelerated`] code.
#[inline(always)]
pub fn row_of(mut value: impl FnMut(usize) -> u64) -> Row {
    let mut row = [0; 32];
    for (lane, item) in row.iter_mut().enumerate() {
        *item = value(lane);
    }
    row
}

#[inline(always)]
pub fn select(mask: Mask, set: &Row, clear: &Row) -> Row {
    row_of(|lane| {
        let chosen = (u64::from(mask) >> lane & 1).wrapping_neg();
        set[lane] & chosen | clear[lane] & !chosen
    })
}

#[inline(always)]
pub fn mask_where(row: &Row, test: impl Fn(u64) -> bool) -> Mask {
    let mut mask = 0;
    for (lane, &value) in row.iter().enumerate() {
        mask |= u64::from(test(value)) << lane;
    }
    mask as Mask
}

#[inline(always)]
pub fn true_lanes(predicate: &Row) -> Mask {
    predicate.iter().enumerate().fold(0, |mask, (lane, value)| mask | (value & 1) << lane) as Mask
}

/// The bits in which any lane differs from `value`.
#[inline(always)]
pub fn differences(row: &Row, value: u64) -> u64 {
    row.iter().fold(0, |bits, item| bits | item ^ value)
}

#[inline(always)]
pub fn first_lane(mask: Mask) -> usize {
    mask.trailing_zeros() as usize % 32
}

#[inline(always)]
pub fn lanes(mut mask: Mask) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then_some(first_lane(mask));
        mask &= mask.wrapping_sub(1);
        lane
    })
}

/// Runs `work`, which must be `#[inline(always)]`, with wide vectors and hardware FMA where the
/// CPU has them. Baseline x86-64 would call libm for each lane's `fma`.
#[inline(always)]
pub fn accelerated<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx2,fma,f16c,popcnt,bmi1,bmi2")]
        #[inline(never)]
        fn with_avx2<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        if is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("fma")
            && is_x86_feature_detected!("f16c")
            && is_x86_feature_detected!("popcnt")
            && is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("bmi2")
        {
            // SAFETY: the CPU has every feature that the function enables.
            return unsafe { with_avx2(work) };
        }
    }
    work()
}
