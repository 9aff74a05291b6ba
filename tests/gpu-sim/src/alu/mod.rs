//! Instructions in which each lane computes one value from its own registers.
//!
//! Each is written for one lane and compiled into a loop over the warp. The loop covers inactive
//! lanes too, so no operation may panic, whatever its input.

mod approximate;
mod convert;
mod float;
mod integer;

use std::sync::Arc;

use crate::error::Result;
use crate::lanes::{Mask, Registers, Slot, accelerated, row_of};
use crate::memory::{PARAM_WINDOW, SHARED_WINDOW, WINDOW_BITS};
use crate::ptx::{Kind, Opcode, Type};

type Run = dyn Fn(&mut Registers, &[Slot], u32, Mask) + Send + Sync;

#[derive(Clone)]
pub struct Alu {
    run: Arc<Run>,
    arity: usize,
}

impl Alu {
    pub fn arity(&self) -> usize {
        self.arity
    }

    #[inline(always)]
    pub fn run(&self, registers: &mut Registers, inputs: &[Slot], output: u32, mask: Mask) {
        (self.run)(registers, inputs, output, mask);
    }
}

pub fn decode(opcode: &mut Opcode) -> Result<Alu> {
    let ty = opcode.take_type()?;
    match (opcode.name, ty.kind) {
        ("mov", _) => Ok(unary(|a: u64| a)),
        ("selp", _) => Ok(ternary(|a: u64, b: u64, first: bool| if first { a } else { b })),
        ("cvta", _) if ty.bits == 64 => convert_address(opcode),
        ("cvt", _) => convert::decode(opcode, ty),
        (_, Kind::Float) if opcode.take("approx") => approximate::decode(opcode, ty),
        (_, Kind::Float) => float::decode(opcode, ty),
        _ => integer::decode(opcode, ty),
    }
}

/// `mov whole, {parts}`, for two or four parts.
pub fn pack(whole: Type, count: usize) -> Alu {
    let bits = whole.bits / count as u32;
    let mask = (1 << bits) - 1;
    match count {
        2 => lanewise(move |[a, b]| a & mask | b << bits),
        _ => lanewise(move |[a, b, c, d]| {
            a & mask | (b & mask) << bits | (c & mask) << (2 * bits) | d << (3 * bits)
        }),
    }
}

fn convert_address(opcode: &mut Opcode) -> Result<Alu> {
    let window = match opcode.require(&["global", "shared", "param"])? {
        "global" => 0,
        "shared" => SHARED_WINDOW << WINDOW_BITS,
        _ => PARAM_WINDOW << WINDOW_BITS,
    };
    let shift = if opcode.take("to") { window.wrapping_neg() } else { window };
    Ok(unary(move |address: u64| address.wrapping_add(shift)))
}

/// `setp`. A comparison is the set of outcomes for which it holds.
fn compare<T: Lane + PartialOrd>(opcode: &mut Opcode, ty: Type) -> Result<Alu> {
    let name = opcode.require(match ty.kind {
        Kind::Float => &[
            "eq", "ne", "lt", "le", "gt", "ge", "equ", "neu", "ltu", "leu", "gtu", "geu", "num",
            "nan",
        ],
        Kind::Unsigned => &["eq", "ne", "lt", "le", "gt", "ge", "lo", "ls", "hi", "hs"],
        Kind::Signed => &["eq", "ne", "lt", "le", "gt", "ge"],
        _ => &["eq", "ne"],
    })?;
    let unordered = name.ends_with('u') || name == "nan";
    let name = name.trim_end_matches('u');
    let less = matches!(name, "ne" | "lt" | "le" | "lo" | "ls" | "num");
    let equal = matches!(name, "eq" | "le" | "ge" | "ls" | "hs" | "num");
    let greater = matches!(name, "ne" | "gt" | "ge" | "hi" | "hs" | "num");
    Ok(binary(move |a: T, b: T| {
        let (lt, eq, gt) = (a < b, a == b, a > b);
        less & lt | equal & eq | greater & gt | unordered & !(lt | eq | gt)
    }))
}

/// A type that a lane can hold.
trait Lane: Copy {
    fn read(bits: u64) -> Self;
    fn bits(self) -> u64;
}

macro_rules! lanes {
    ($($ty:ty: $read:expr, $bits:expr;)*) => {$(
        impl Lane for $ty {
            #[inline(always)]
            fn read(bits: u64) -> Self {
                $read(bits)
            }

            #[inline(always)]
            fn bits(self) -> u64 {
                $bits(self)
            }
        }
    )*};
}

lanes! {
    bool: |bits| bits & 1 == 1, u64::from;
    u16: |bits| bits as u16, u64::from;
    u32: |bits| bits as u32, u64::from;
    u64: |bits| bits, |x| x;
    i16: |bits| bits as i16, |x| x as u64;
    i32: |bits| bits as i32, |x| x as u64;
    i64: |bits| bits as i64, |x| x as u64;
    // The hardware's f32 arithmetic has a single NaN; its f64 arithmetic keeps payloads.
    f32: |bits| f32::from_bits(bits as u32), |x: f32| u64::from(if x.is_nan() { 0x7FFF_FFFF } else { x.to_bits() });
    f64: f64::from_bits, f64::to_bits;
}

fn lanewise<const N: usize>(f: impl Fn([u64; N]) -> u64 + Copy + Send + Sync + 'static) -> Alu {
    let run = move |registers: &mut Registers, inputs: &[Slot], output: u32, mask: Mask| {
        accelerated(
            #[inline(always)]
            move || {
                let rows: [_; N] = std::array::from_fn(|index| registers.read(inputs[index]));
                let values = row_of(
                    #[inline(always)]
                    |lane| f(std::array::from_fn(|index| rows[index][lane])),
                );
                registers.write(output, mask, &values);
            },
        );
    };
    Alu { run: Arc::new(run), arity: N }
}

fn unary<A: Lane, D: Lane>(f: impl Fn(A) -> D + Copy + Send + Sync + 'static) -> Alu {
    lanewise(
        #[inline(always)]
        move |[a]| f(A::read(a)).bits(),
    )
}

fn binary<A: Lane, B: Lane, D: Lane>(f: impl Fn(A, B) -> D + Copy + Send + Sync + 'static) -> Alu {
    lanewise(
        #[inline(always)]
        move |[a, b]| f(A::read(a), B::read(b)).bits(),
    )
}

fn ternary<A: Lane, B: Lane, C: Lane, D: Lane>(
    f: impl Fn(A, B, C) -> D + Copy + Send + Sync + 'static,
) -> Alu {
    lanewise(
        #[inline(always)]
        move |[a, b, c]| f(A::read(a), B::read(b), C::read(c)).bits(),
    )
}
