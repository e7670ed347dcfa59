//! Asks the host's cache for what the coming events will read. A full card's warps do not fit in
//! it, and each runs one step at a time. Nothing here changes a result.

use itertools::Itertools;

use super::compile::Step;
use super::engine::Machine;
use super::events::Event;
use super::warp::lanes;
use crate::program::Register;

/// How many events ahead a warp or a transaction is fetched, and then what it points to.
const FAR: usize = 12;
const NEAR: usize = 4;
const HOST_LINE: usize = 64;

/// The registers whose slots and whose values a step uses.
pub(super) struct Needs {
    slots: Vec<Register>,
    values: Vec<Register>,
}

impl Needs {
    fn of(step: &Step) -> Needs {
        let mut slots = step.reads().chain(step.outputs.iter().copied()).collect_vec();
        let mut values = step.guard.into_iter().collect_vec();
        let mut ops = step.elements().collect_vec();
        if let Some(instruction) = &step.instruction {
            slots.extend(lanes(instruction.control.awaits.into()).map(|it| Register(it as u32)));
            values.extend(instruction.guards.iter().map(|guard| guard.0));
            ops.extend(&instruction.before);
        }
        for op in ops {
            op.for_each_input(|register| values.push(register));
            values.extend(op.outputs());
        }
        Needs { slots, values: values.into_iter().unique().collect() }
    }
}

#[inline]
fn fetch<T: ?Sized>(value: &T) {
    let start = std::ptr::from_ref(value).cast::<u8>();
    for offset in (0..size_of_val(value)).step_by(HOST_LINE) {
        branches::prefetch_read_data::<_, 0>(start.wrapping_add(offset));
    }
}

impl Machine<'_> {
    #[inline]
    pub(super) fn prefetch(&mut self) {
        let Some(near) = self.events.after(NEAR) else { return };
        match self.events.after(FAR) {
            Some(Event::Wake(warp)) => fetch(&self.warps[warp as usize]),
            Some(Event::Serve(index)) => fetch(&self.transactions.all[index as usize]),
            _ => {}
        }
        match near {
            Event::Wake(warp) => self.prefetch_step(warp as usize),
            Event::Serve(index) => {
                let transaction = &self.transactions.all[index as usize];
                fetch(&self.warps[transaction.warp]);
                self.memory.lines.get(transaction.line).into_iter().for_each(fetch);
                self.memory.cached.get(transaction.cached).into_iter().for_each(fetch);
            }
            Event::Invalidate(_) => {}
        }
    }

    fn prefetch_step(&mut self, index: usize) {
        if self.needs.is_empty() {
            self.needs = self.code.steps.iter().map(Needs::of).collect();
        }
        let warp = &self.warps[index];
        let Some(path) = warp.storage.paths.first() else { return };
        let Some(needs) = self.needs.get(path.next as usize) else { return };
        for register in &needs.slots {
            fetch(&warp.storage.slots[(path.base + register.0) as usize]);
        }
        for &register in needs.values.iter().filter(|_| warp.computed_ahead == 0) {
            fetch(&warp.storage.values[warp.index(path, register, 0)..][..warp.width]);
        }
    }
}
