//! Puts a prologue and reads of the clock round a kernel's finished machine code, for compute
//! capability 9.0. A compiler that sees them schedules the kernel otherwise.
//!
//! The kernel stays where it is. Its first instruction jumps to the prologue, and each exit to a stub
//! that stores the cycles so far, and then exits or comes back.

use itertools::Itertools;

use super::image::Image;
use super::prologue::CLOCK;
use crate::program::MachineInstruction;

/// The offset of the store that ends the prologue. Its address is where the warp's cycles go.
pub const MARKER: u128 = 0x7f_fff0;

/// Instructions in a line of the instruction cache.
const LINE: usize = 8;
/// The card keeps a thread's last two registers for itself.
const RESERVED_REGISTERS: u32 = 2;
const MOST_REGISTERS: u32 = 255;
/// Cycles of a jump to a line that is at hand.
const JUMP: u32 = 10;

const NO_OPERATION: u128 = 0x918;
const EXIT: u128 = 0x94d;
const STORE: u128 = 0x986;
const OPCODE: u128 = 0xfff;
const GUARD: u128 = 0xf << 12;
const ALWAYS: u128 = 7 << 12;
const ZERO_REGISTER: u32 = 255;
const AWAITS: u128 = 0x3f << 116;

/// An operation that holds no scoreboard, and the cycles until the next.
fn issued(operation: u128, guard: u128, stall: u32) -> u128 {
    operation | guard | u128::from(stall) << 105 | 0x3f << 110
}

fn operands(opcode: u128, [destination, a, b, c]: [u32; 4]) -> u128 {
    let fields = [(destination, 16), (a, 24), (b, 32), (c, 64)];
    fields.into_iter().fold(opcode, |word, (field, at)| word | u128::from(field) << at)
}

/// `CS2R.32`.
fn read_clock(to: u32) -> u128 {
    operands(0x805, [to, 0, 0, 0]) | 0x50 << 72
}

/// `IADD3` of two registers and a number.
fn add(to: u32, [a, c]: [u32; 2], number: u32) -> u128 {
    operands(0x810, [to, a, number, c]) | 0x07_ffe0 << 72
}

fn subtract(to: u32, [a, b]: [u32; 2], number: u32) -> u128 {
    add(to, [b, a], number.wrapping_neg()) | 1 << 72
}

/// `STG.E`, in the form that needs no uniform register.
fn store(address: u32, value: u32) -> u128 {
    operands(0x386, [0, address, value, 0]) | 0x1009 << 72
}

/// `BRA`. With a guard it is `BRA.U.ANY`, which keeps the lanes together.
fn jump([from, to]: [usize; 2], guard: u128) -> u128 {
    let words = (to as i128 - from as i128 - 1) * MachineInstruction::BYTES as i128 / 4;
    let distance = (words as u128 & 0xff) << 16 | ((words >> 8) as u128 & ((1 << 48) - 1)) << 34;
    let any = if guard == ALWAYS { 0 } else { 1 << 32 | 1 << 84 };
    issued(0x947 | 7 << 87 | distance | any, guard, 5) | 1 << 109
}

/// The cubin `plain`, with the kernel timing itself after the one in `prologue` has run. Both take
/// the same parameters. There is none if the kernel leaves no register to spare.
pub fn splice(plain: &[u8], prologue: &[u8], kernel: &str) -> Option<Vec<u8>> {
    let (mut image, prologue) = (Image::new(plain, kernel), Image::new(prologue, kernel));
    let address = image.registers()?.max(prologue.registers()?).next_multiple_of(2);
    // The store may read `cycles` late, so that never holds anything else.
    let [start, now, cycles] = [2, 3, 4].map(|further| address + further);
    let registers = Some(cycles + 1 + RESERVED_REGISTERS).filter(|&it| it <= MOST_REGISTERS)?;

    let mut code = image.instructions()?;
    for at in 0..code.len() {
        let (exit, stub) = (code[at], code.len());
        if exit & OPCODE != EXIT {
            continue;
        }
        let guard = exit & GUARD;
        code[at] = jump([at, stub], guard) | exit & AWAITS;
        let [read, subtracted, stored, added] = [5, 5, 1, 1];
        // The lanes that stay are not charged for the detour.
        let detour = JUMP + read + subtracted + stored + added + JUMP;
        code.extend([
            issued(read_clock(now), ALWAYS, read),
            issued(subtract(cycles, [now, start], CLOCK + 2 * JUMP), ALWAYS, subtracted),
            issued(store(address, cycles), guard, stored),
            issued(add(start, [start, ZERO_REGISTER], detour), ALWAYS, added),
            exit,
        ]);
        code.push(jump([code.len(), at + 1], ALWAYS));
    }

    // The first instruction sets the stack pointer, and can do so from anywhere.
    let before = code.len();
    let displaced = std::mem::replace(code.first_mut()?, jump([0, before], ALWAYS));
    code.extend(prologue.instructions()?);
    let is_marker = |word: &u128| word & OPCODE == STORE && word >> 40 & 0xff_ffff == MARKER;
    let marker = before + code[before..].iter().positions(is_marker).exactly_one().ok()?;
    let given = u32::from((code[marker] >> 24) as u8);
    code[marker] = jump([marker, code.len()], ALWAYS);
    code.extend([
        issued(add(address, [given, ZERO_REGISTER], 0), ALWAYS, 2) | AWAITS,
        issued(add(address + 1, [given + 1, ZERO_REGISTER], 0), ALWAYS, 2),
        issued(read_clock(start), ALWAYS, CLOCK),
        displaced,
    ]);
    code.push(jump([code.len(), 1], ALWAYS));
    // The card fetches ahead.
    code.resize(code.len().next_multiple_of(LINE) + LINE, issued(NO_OPERATION, ALWAYS, 0));
    image.with_code(&code, registers)
}
