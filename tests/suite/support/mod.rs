pub mod harness;
pub mod heap;
pub mod placed;
pub mod sample;
pub mod sim;
pub mod strided;
