//! Which source line each machine instruction comes from.

use std::collections::BTreeMap;
use std::path::Path;

use rustc_hash::{FxHashMap, FxHashSet};

use super::elf::Cubin;
use crate::program::{Body, Dialect, MachineInstruction, Op, Program, Span, Steering};

/// For each instruction that starts a line, the body's first instruction from that line.
pub struct Lines(BTreeMap<usize, u32>);

/// nvcc escapes other scripts in octal, and ptxas takes each backslash for the end of a folder.
fn name_in_table(path: &str) -> Vec<u8> {
    let name = Path::new(path).file_name().unwrap_or_default().as_encoded_bytes();
    match name.iter().rposition(|byte| !byte.is_ascii()) {
        Some(at) => [format!("{:o}", name[at]).as_bytes(), &name[at + 1..]].concat(),
        None => name.to_vec(),
    }
}

impl Lines {
    pub fn new(cubin: &Cubin, program: &Program, body: &Body) -> Lines {
        let is_ptx = program.dialect == Dialect::PtxModule;
        // The table of PTX lines names no file.
        let name = |span: Span| match program.sources.get(span.file as usize) {
            _ if is_ptx && span.file == 0 => Vec::new(),
            source => source.map(|it| name_in_table(&it.path)).unwrap_or_default(),
        };
        let spans = body.code.iter().map(|instruction| instruction.origin.in_user_file());
        let first =
            |(pc, span): (usize, Span)| ((name(span), span.line), (pc as u32, span.file == 0));
        let firsts: FxHashMap<(Vec<u8>, u32), (u32, bool)> =
            spans.enumerate().rev().map(first).collect();
        let rows = cubin.rows(if is_ptx { ".nv_debug_line_sass" } else { ".debug_line" });
        let (mut found, mut starts) = (Vec::<Option<(u32, bool)>>::new(), BTreeMap::new());
        for row in rows.unwrap_or_default() {
            let own = firsts.get(&(row.file.to_vec(), row.line)).copied();
            let frames = [own, row.caller.and_then(|at| *found.get(at)?)].into_iter().flatten();
            // As `Origin::in_user_file` chooses.
            let frame = frames.clone().find(|frame| frame.1).or(frames.clone().next());
            starts.extend(frame.map(|frame| (row.instruction, frame.0)));
            found.push(frame);
        }
        Lines(starts)
    }

    pub fn pc_of(&self, instruction: usize) -> u32 {
        self.0.range(..=instruction).next_back().map_or(0, |start| *start.1)
    }

    pub fn attribute(&self, instructions: &mut [MachineInstruction]) {
        let called = |instruction: &MachineInstruction| match (
            instruction.steering,
            &instruction.effects[..],
        ) {
            (Steering::Call, &[Op::Branch { target, .. }]) => Some(target as usize),
            _ => None,
        };
        let routines: FxHashSet<usize> = instructions.iter().filter_map(called).collect();
        let mut has_line = true;
        for (index, instruction) in instructions.iter_mut().enumerate() {
            has_line = self.0.contains_key(&index) || has_line && !routines.contains(&index);
            (instruction.pc, instruction.is_routine) = (self.pc_of(index), !has_line);
        }
    }
}
