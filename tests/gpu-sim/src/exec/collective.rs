//! Shuffles, votes and warp barriers.

use crate::error::{Result, bail};
use crate::lanes::{GARBAGE, Mask, Registers, first_lane, mask_where, row_of, true_lanes};
use crate::ptx::{Collective, Instruction, Shuffle};

/// Runs the instruction for each team of lanes that has fully `arrived`, and returns those lanes.
#[inline(always)]
pub fn run(
    kind: Collective,
    instruction: &Instruction,
    registers: &mut Registers,
    arrived: Mask,
) -> Result<Mask> {
    let (mut unseen, mut met) = (arrived, 0);
    while unseen != 0 {
        let members = registers.read(instruction.inputs[instruction.inputs.len() - 1]);
        let team = members[first_lane(unseen)] as Mask;
        let present = unseen & mask_where(members, |mask| mask as Mask == team);
        if present & !team != 0 {
            bail!(LaunchFailed, "lanes {:#010x} are not in their own member mask", present & !team);
        }
        if present == team {
            run_team(kind, instruction, registers, team);
            met |= team;
        }
        unseen &= !present;
    }
    Ok(met)
}

#[inline(always)]
fn run_team(kind: Collective, instruction: &Instruction, registers: &mut Registers, team: Mask) {
    let votes = || team & true_lanes(registers.read(instruction.inputs[0]));
    let result = match kind {
        Collective::Shuffle(mode) => return shuffle(mode, instruction, registers, team),
        Collective::Sync => return,
        Collective::All => u64::from(votes() == team),
        Collective::Any => u64::from(votes() != 0),
        Collective::Ballot => u64::from(votes()),
    };
    registers.write(instruction.outputs[0], team, &[result; 32]);
}

#[inline(always)]
fn shuffle(mode: Shuffle, instruction: &Instruction, registers: &mut Registers, team: Mask) {
    let values = registers.read(instruction.inputs[0]);
    let operands = registers.read(instruction.inputs[1]);
    let controls = registers.read(instruction.inputs[2]);
    let mut in_range = [0; 32];
    let sources = row_of(
        #[inline(always)]
        |lane| {
            let (own, operand, control) =
                (lane as i32, operands[lane] as i32 & 31, controls[lane] as i32);
            let segment = control >> 8 & 31;
            let bound = own & segment | control & 31 & !segment;
            let source = match mode {
                Shuffle::Up => own - operand,
                Shuffle::Down => own + operand,
                Shuffle::Butterfly => own ^ operand,
                Shuffle::Index => own & segment | operand & !segment,
            };
            let valid = if matches!(mode, Shuffle::Up) { source >= bound } else { source <= bound };
            in_range[lane] = u64::from(valid);
            (if valid { source } else { own }) as u64
        },
    );
    let shuffled = row_of(|lane| {
        let source = sources[lane] as usize % 32;
        if team >> source & 1 == 1 { values[source] } else { GARBAGE }
    });
    registers.write(instruction.outputs[0], team, &shuffled);
    if let Some(&predicate) = instruction.outputs.get(1) {
        registers.write(predicate, team, &in_range);
    }
}
