//! Lets short-lived registers share rows. PTX names thousands, and at 256 bytes a row a block
//! would not fit in cache.

use super::{Instruction, Op, SPECIALS};
use crate::lanes::Slot;

#[derive(Clone, Copy)]
struct Life {
    /// The one stretch of code, entered only at its top, that sets the register and then uses it.
    stretch: Option<usize>,
    last_use: usize,
}

/// Renumbers the `count` registers of `code`, and returns how many rows they now need.
pub fn registers(code: &mut [Instruction], count: usize) -> usize {
    let lives = lives(code, count);
    let mut rows: Vec<Option<u32>> =
        (0..count).map(|index| (index < SPECIALS.len()).then_some(index as u32)).collect();
    let mut total = SPECIALS.len() as u32;
    let mut spare = Vec::new();
    for (position, instruction) in code.iter_mut().enumerate() {
        let mut ended = Vec::new();
        visit(instruction, |register, _| {
            let life = lives[*register as usize].filter(|life| life.stretch.is_some());
            *register = *rows[*register as usize].get_or_insert_with(|| {
                life.and_then(|_| spare.pop()).unwrap_or_else(|| {
                    total += 1;
                    total - 1
                })
            });
            if life.is_some_and(|life| life.last_use == position) && !ended.contains(register) {
                ended.push(*register);
            }
        });
        spare.append(&mut ended);
    }
    total as usize
}

fn lives(code: &mut [Instruction], count: usize) -> Vec<Option<Life>> {
    let mut is_target = vec![false; code.len()];
    for instruction in &*code {
        if let Op::Branch(target) = instruction.op {
            is_target[target] = true;
        }
    }
    let mut lives = vec![None; count];
    let mut stretch = 0;
    for (position, instruction) in code.iter_mut().enumerate() {
        stretch += usize::from(is_target[position]);
        visit(instruction, |register, overwritten| {
            let life = lives[*register as usize].get_or_insert(Life {
                stretch: overwritten.then_some(stretch),
                last_use: position,
            });
            life.stretch = life.stretch.filter(|&first| first == stretch);
            life.last_use = position;
        });
    }
    lives
}

/// Visits the inputs and then the outputs, saying whether the register is sure to be overwritten.
fn visit(instruction: &mut Instruction, mut visitor: impl FnMut(&mut u32, bool)) {
    let guard = instruction.guard.as_mut().map(|(slot, _)| slot);
    for slot in instruction.inputs.iter_mut().chain(guard) {
        if let Slot::Register(register) = slot {
            visitor(register, false);
        }
    }
    for register in instruction.outputs.iter_mut() {
        visitor(register, instruction.guard.is_none());
    }
}
