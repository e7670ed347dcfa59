//! Asks the host's cache for what the coming events will read. A full card's warps do not fit in
//! it, and each runs one step at a time. Nothing here changes a result.

use super::engine::Machine;
use super::events::Event;
use super::warp::lanes;
use crate::program::{Op, Register};

/// How many events ahead a warp or a transaction is fetched, and then what it points to.
const FAR: usize = 12;
const NEAR: usize = 4;
const HOST_LINE: usize = 64;

#[inline]
fn fetch<T: ?Sized>(value: &T) {
    let start = std::ptr::from_ref(value).cast::<u8>();
    for offset in (0..size_of_val(value)).step_by(HOST_LINE) {
        branches::prefetch_read_data::<_, 0>(start.wrapping_add(offset));
    }
}

impl Machine<'_> {
    #[inline]
    pub(super) fn prefetch(&self) {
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

    fn prefetch_step(&self, index: usize) {
        let warp = &self.warps[index];
        let Some(path) = warp.storage.paths.first() else { return };
        let Some(step) = self.code.steps.get(path.next as usize) else { return };
        let slot =
            |register: Register| fetch(&warp.storage.slots[(path.base + register.0) as usize]);
        let awaited = step.instruction.iter().flat_map(|it| lanes(it.control.awaits.into()));
        let awaited = awaited.map(|scoreboard| Register(scoreboard as u32));
        step.reads().chain(step.outputs.iter().copied()).chain(awaited).for_each(slot);
        if warp.computed_ahead == 0 {
            let row = |register| {
                fetch(&warp.storage.values[warp.index(path, register, 0)..][..warp.width])
            };
            let guards = step.instruction.iter().flat_map(|instruction| &instruction.guards);
            guards.map(|guard| guard.0).chain(step.guard).for_each(row);
            let before = step.instruction.iter().flat_map(|instruction| &instruction.before);
            before.chain([&step.op]).for_each(|op| op.for_each_input(row));
            step.elements().flat_map(Op::outputs).for_each(row);
        }
    }
}
