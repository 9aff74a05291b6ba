mod accuracy;
mod known;
mod losses;
mod sums;

use crate::support::harness::Suite;

const INF: f64 = f64::INFINITY;
const NAN: f64 = f64::NAN;

pub fn register(suite: &mut Suite) {
    accuracy::register(suite);
    known::register(suite);
    losses::register(suite);
    sums::register(suite);
}
