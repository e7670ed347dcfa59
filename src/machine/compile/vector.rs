//! Joins plain loads of neighbouring shared words into one wide load, where alignment allows.

use super::alias::{Extent, Values};
use super::{Draft, Step};
use crate::program::{Op, Space};

/// How far ahead a load looks for its neighbours.
const WINDOW: usize = 64;

pub(super) fn widen_loads(draft: &mut Draft) {
    let mut values = Values::new(draft);
    for block in &mut draft.blocks {
        let extent = |step: &Step| {
            let narrow = step.is_plain_load() && step.rest.is_empty();
            let extent =
                values.extent(step).filter(|_| narrow && step.space == Some(Space::Shared));
            values.run(step);
            extent
        };
        let mut extents: Vec<Option<Extent>> = block.steps.iter().map(extent).collect();
        values.end_block();
        let mut absorbed = vec![false; extents.len()];
        for first in 0..extents.len() {
            let found = [16, 8].into_iter().find_map(|bytes| {
                neighbours(&block.steps[first..], &extents[first..], bytes)
                    .filter(|it| it.len() > 1)
            });
            for (distance, ahead) in found.into_iter().flatten().skip(1) {
                let later = block.steps[first + distance].clone();
                let (head, Op::Load { destination, access, .. }) =
                    (&mut block.steps[first], later.op)
                else {
                    continue;
                };
                let Some((mut address, _)) = head.op.access() else { continue };
                address.offset += ahead;
                head.rest.push(Op::Load { destination, address, access });
                head.outputs.push(destination);
                (extents[first + distance], absorbed[first + distance]) = (None, true);
            }
        }
        let mut absorbed = absorbed.into_iter();
        block.steps.retain(|_| absorbed.next() == Some(false));
    }
}

/// The loads that fill an aligned unit of `bytes` with the first step: where each is, and how many
/// bytes ahead of the first it reads.
fn neighbours(steps: &[Step], extents: &[Option<Extent>], bytes: u32) -> Option<Vec<(usize, i64)>> {
    let (head, extent) = (&steps[0], extents[0].as_ref()?);
    let mut found = vec![(0, 0)];
    for (distance, step) in steps.iter().enumerate().take(WINDOW).skip(1) {
        let before = &steps[distance - 1];
        let moves_head = head.reads().any(|register| before.outputs.contains(&register));
        if moves_head || !(step.is_pure() || step.is_plain_load()) {
            break;
        }
        let uses = |other: &Step| {
            other.reads().chain(other.outputs.iter().copied()).any(|r| step.outputs.contains(&r))
        };
        if let Some(ahead) = extents[distance].as_ref().and_then(|it| extent.beside(it, bytes))
            && step.guard == head.guard
            && found.iter().all(|known| known.1 != ahead)
            && !steps[..distance].iter().any(uses)
        {
            found.push((distance, ahead));
        }
    }
    (found.len() as u32 * extent.bytes == bytes).then_some(found)
}
