//! A program with its knobs: any version of it as instructions or as text.

use itertools::Itertools;

use super::knob::{Effect, Kind, Knob, Setting, Splice, Spot, Strength, Version};
use super::menu::Menu;
use super::text::{Text, spliced};
use super::{cuda, placement, ptx, slots, wording};
use crate::program::{Dialect, Op, Order, Program, Scope, Site};

#[derive(Clone, Debug)]
pub struct Editor {
    /// With an empty slot wherever a knob may put an instruction.
    pub(super) slotted: Program,
    knobs: Vec<Knob>,
}

/// A version as instructions.
pub(super) struct Built {
    pub program: Program,
    /// For each body and instruction, its index among the slots.
    slots: Vec<Vec<usize>>,
}

impl Built {
    pub fn spot(&self, site: Site) -> Spot {
        let body = self.program.thread(site.thread).body.index();
        let slots = &self.slots[body];
        (body, slots.get(site.pc as usize).or(slots.last()).copied().unwrap_or(0))
    }
}

impl Editor {
    /// Finds what can be changed in the file that a program was parsed from.
    pub fn new(program: &Program) -> Editor {
        let text = Text::new(program.sources.first().map_or("", |source| &source.text));
        let mut menu = Menu::new(program);
        match program.dialect {
            Dialect::PtxLitmus | Dialect::PtxModule => ptx::read(&text, &mut menu),
            Dialect::CudaLitmus | Dialect::CudaSource => cuda::read(&text, &mut menu),
        }
        menu.join_barriers();
        // Volatile is as wide as a scope can be, but no wider than this program's threads lie apart.
        let widest = menu
            .access_scopes()
            .pop()
            .map(|scope| if scope == Scope::Cluster { Scope::Gpu } else { scope });
        for setting in menu.knobs.iter_mut().flat_map(|knob| &mut knob.settings) {
            if matches!(setting.effect, Effect::Qualify(Some(Order::Volatile), _)) {
                setting.strength = Strength::of(Some(Order::Relaxed), widest);
            }
        }
        let Menu { mut knobs, slots: wanted, .. } = menu;
        let mut slotted = program.clone();
        for (index, body) in slotted.bodies.iter_mut().enumerate() {
            let requests = wanted.iter().map(|&(label, ref passages)| {
                let own = passages.iter().filter(|(body, _)| *body == index);
                // A cluster barrier is an arrival and a wait.
                let slots = 1 + usize::from(knobs[label].joins_cluster());
                let passages = own.map(|&(_, passage)| passage).collect();
                slots::Request { label, span: knobs[label].span, slots, passages }
            });
            let (moved, opened) = slots::open(body, &requests.collect_vec());
            for spot in
                knobs.iter_mut().flat_map(|knob| &mut knob.spots).filter(|spot| spot.0 == index)
            {
                spot.1 = moved[spot.1];
            }
            for (knob, pc) in opened {
                knobs[knob].spots.push((index, pc));
            }
        }
        knobs.extend(placement::knob(&text, program));
        knobs.retain(|knob| knob.settings.len() > 1);
        wording::tell_apart(&mut knobs);
        Editor { slotted, knobs }
    }

    pub fn knobs(&self) -> &[Knob] {
        &self.knobs
    }

    pub fn original(&self) -> Version {
        Version(vec![0; self.knobs.len()])
    }

    /// The version with every knob at its least, but those that are `kept`.
    pub(super) fn weakest(&self, kept: &[bool]) -> Version {
        let floor = self.knobs.iter().zip(kept).map(|(knob, &kept)| {
            let least = knob
                .indices()
                .find(|&setting| knob.indices().all(|other| knob.covers(other, setting)));
            least.filter(|_| !kept).unwrap_or(0)
        });
        Version(floor.collect())
    }

    pub(super) fn setting(&self, knob: usize, setting: u8) -> &Setting {
        &self.knobs[knob].settings[usize::from(setting)]
    }

    /// Whether each setting of one version is at least as strong as the other's.
    pub fn covers(&self, version: &Version, other: &Version) -> bool {
        itertools::izip!(&self.knobs, &version.0, &other.0).all(|(knob, &a, &b)| knob.covers(a, b))
    }

    /// What a version has at a spot; `None` for an empty slot.
    pub(super) fn op_at(&self, spot: Spot, knobs: &[usize], version: &Version) -> Option<Op> {
        let own = &self.slotted.bodies[spot.0].code.get(spot.1)?.op;
        let edited = knobs.iter().filter(|&&knob| version.0[knob] != 0);
        let own = (*own != slots::empty_slot(spot.1)).then(|| own.clone());
        edited.fold(own, |op, &knob| self.setting(knob, version.0[knob]).effect.apply(op))
    }

    pub(super) fn build(&self, version: &Version) -> Built {
        let mut program = self.slotted.clone();
        for (knob, setting) in version.edits() {
            let effect = &self.setting(knob, setting).effect;
            if let Effect::Seat(seats) = effect {
                program.seat_threads(seats).expect("the knob offers only seats that fit");
            }
            for &(body, pc) in &self.knobs[knob].spots {
                let code = &mut program.bodies[body].code;
                code[pc].op =
                    effect.apply(Some(code[pc].op.clone())).unwrap_or(slots::empty_slot(pc));
                if code[pc].op == Op::ClusterWait {
                    code[pc - 1].op = Op::ClusterArrive { releases: true };
                }
            }
        }
        let slots = program.bodies.iter_mut().map(slots::close).collect();
        Built { program, slots }
    }

    /// The version's instructions. Their spans still point into the unedited file.
    pub fn program(&self, version: &Version) -> Program {
        self.build(version).program
    }

    pub fn text(&self, version: &Version) -> String {
        self.text_with(version, &[])
    }

    pub(super) fn text_with(&self, version: &Version, more: &[Splice]) -> String {
        // A new statement goes ahead of whatever else is added at the same place.
        let edits =
            version.edits().sorted_by_key(|&(knob, _)| self.knobs[knob].kind == Kind::Access);
        let splices = edits.flat_map(|(knob, setting)| &self.setting(knob, setting).splices);
        spliced(&self.slotted.sources[0].text, splices.chain(more))
    }

    /// Each edit in words, in the order of the file.
    pub fn describe(&self, version: &Version) -> Vec<String> {
        wording::describe(&self.knobs, version)
    }
}
