//! Arithmetic for all of a warp's lanes at once, which is where most of a run's time would go.

use super::engine::Machine;
use super::timing::CYCLE;
use super::warp::{Path, Warp, lanes};
use crate::program::{Compare, Function, Intrinsic, Op, Operand, Special, Thread, Type, WARP_SIZE};

type Row = [u64; WARP_SIZE];

/// With fewer lanes than this it is quicker to take them one by one.
const FEWEST_FOR_A_ROW: u32 = 6;

/// Each pair that is named gets a loop of its own, in which the compiler knows both.
macro_rules! specialised {
    ($function:expr, $ty:expr, $rows:expr; $($known:ident: $($each:expr),*;)*) => {
        match $ty {
            $(Type::$known => match $function {
                $(function if function == $each => apply(|from| $each.apply(Type::$known, from), $rows),)*
                function => apply(|from| function.apply(Type::$known, from), $rows),
            },)*
            ty => apply(|from| $function.apply(ty, from), $rows),
        }
    };
}

#[inline(always)]
fn apply(function: impl Fn([u64; 3]) -> u64, [a, b, c]: [&Row; 3]) -> Row {
    let mut results = [0; WARP_SIZE];
    for (lane, result) in results.iter_mut().enumerate() {
        *result = function([a[lane], b[lane], c[lane]]);
    }
    results
}

fn apply_to_rows(function: Function, ty: Type, rows: [&Row; 3]) -> Row {
    use self::Compare::{Eq, Ge, Gt, Le, Lt, Ne};
    use self::Intrinsic::{ExtractBits, MulWide};
    use Function::*;
    specialised! { function, ty, rows;
        U32: Move, Add, Sub, Mul, MulAdd, And, Or, Xor, Shl, Shr, Select, Compare(Eq), Compare(Ne), Compare(Lt), Compare(Ge), Compare(Gt), Intrinsic(MulWide);
        S32: Move, Add, Sub, Mul, MulAdd, Shr, Compare(Eq), Compare(Ne), Compare(Lt), Compare(Le), Compare(Gt), Compare(Ge), Intrinsic(MulWide), Intrinsic(ExtractBits);
        U64: Move, Add, MulAdd, Shl, Shr, Compare(Ge);
        S64: Add;
        F32: Add, Mul, MulAdd;
    }
}

impl Warp {
    /// A constant's row is made in `spare`.
    #[inline]
    fn row<'a>(&'a self, path: &Path, operand: Operand, spare: &'a mut Option<Row>) -> &'a Row {
        match operand {
            Operand::Constant(0) => &[0; WARP_SIZE],
            Operand::Constant(value) => spare.insert([value; WARP_SIZE]),
            Operand::Register(register) => {
                let values = &self.storage.values[self.index(path, register, 0)..];
                values.first_chunk().expect("the warp has all its lanes")
            }
        }
    }
}

impl Machine<'_> {
    /// Does the arithmetic that follows in a warp of one path, as far as it needs no load that is
    /// under way. The registers are in the host's cache now, and will not be when those steps issue.
    pub(super) fn compute_ahead(&mut self, index: usize) {
        let &[mut path] = &self.warps[index].storage.paths[..] else { return };
        while let step = self.step(&path)
            && let Some(ops) = step.arithmetic()
            && !self.warps[index].awaits_load(&path, step)
        {
            let active = self.warps[index].active(&path, step);
            ops.iter().for_each(|op| self.compute(index, &path, active, op));
            self.warps[index].computed_ahead += 1;
            path.next += 1;
        }
    }

    /// Does an op that only writes a register, for the `active` lanes.
    #[inline]
    pub(super) fn compute(&mut self, index: usize, path: &Path, active: u32, op: &Op) {
        let warp = &mut self.warps[index];
        match *op {
            Op::Compute { destination, function, ty, operands: [a, b, c] }
                if warp.width == WARP_SIZE && active.count_ones() >= FEWEST_FOR_A_ROW =>
            {
                let (mut x, mut y, mut z) = (None, None, None);
                let rows = [
                    warp.row(path, a, &mut x),
                    warp.row(path, b, &mut y),
                    warp.row(path, c, &mut z),
                ];
                let results = apply_to_rows(function, ty, rows);
                let first = warp.index(path, destination, 0);
                let values = &mut warp.storage.values[first..][..WARP_SIZE];
                match active {
                    u32::MAX => values.copy_from_slice(&results),
                    _ => lanes(active).for_each(|lane| values[lane] = results[lane]),
                }
            }
            Op::Compute { destination, function, ty, operands: [a, b, c] } => {
                for lane in lanes(active) {
                    let from = [
                        warp.read(path, a, lane),
                        warp.read(path, b, lane),
                        warp.read(path, c, lane),
                    ];
                    warp.write(path, destination, lane, function.apply(ty, from));
                }
            }
            Op::Special { destination, special } => {
                for lane in lanes(active) {
                    let rank = warp.leader.rank - warp.leader.lane() as u16 + lane as u16;
                    let value = match special {
                        Special::Clock => self.now / CYCLE,
                        _ => self.program.special(&Thread { rank, ..warp.leader }, special),
                    };
                    warp.write(path, destination, lane, value);
                }
            }
            Op::ActiveMask { destination } => {
                lanes(active).for_each(|lane| warp.write(path, destination, lane, active.into()));
            }
            _ => {}
        }
    }
}
