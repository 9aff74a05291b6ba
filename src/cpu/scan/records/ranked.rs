//! The order of elements in an extremum.

use bytemuck::{Pod, cast};

/// An element, or its key: the same bits with a [`Settings`](super::super::spot::Settings)' mask applied.
pub trait Ranked: Pod + PartialOrd {
    type Rank: Copy + Ord;
    const LEAST: Self;
    const GREATEST: Self;

    fn flipped(self, mask: u64) -> Self;

    /// An integer in the same order. Zeros tie, and so do NaNs, above all else.
    fn rank(self) -> Self::Rank;

    #[inline(always)]
    fn is_unordered(self) -> bool {
        self.partial_cmp(&self).is_none()
    }

    #[inline(always)]
    fn beats(self, earlier: Self) -> bool {
        (self >= earlier) | self.is_unordered()
    }
}

macro_rules! ranked {
    ($type:ty, $rank:ty, $least:expr => $greatest:expr, mask_shift: $shift:literal, |$key:ident| $ranking:expr) => {
        impl Ranked for $type {
            type Rank = $rank;
            const LEAST: Self = $least;
            const GREATEST: Self = $greatest;

            #[inline(always)]
            fn flipped(self, mask: u64) -> Self {
                cast(cast::<_, $rank>(self) ^ (mask >> $shift) as $rank)
            }

            #[inline(always)]
            fn rank(self) -> $rank {
                let $key = self;
                $ranking
            }
        }
    };
    ($float:ty, $rank:ty, mask_shift: $shift:literal) => {
        ranked!($float, $rank, <$float>::NEG_INFINITY => <$float>::INFINITY, mask_shift: $shift, |key| {
            let magnitude: $rank = cast(key.abs());
            let signed = if cast::<_, $rank>(key) < 0 { -magnitude } else { magnitude };
            if key.is_nan() { <$rank>::MAX } else { signed }
        });
    };
}
ranked!(u32, u32, 0 => u32::MAX, mask_shift: 0, |key| key);
ranked!(i64, i64, i64::MIN => i64::MAX, mask_shift: 0, |key| key);
ranked!(f32, i32, mask_shift: 32);
ranked!(f64, i64, mask_shift: 0);
