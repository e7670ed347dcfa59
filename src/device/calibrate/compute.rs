//! Arithmetic and branches.

use super::{Probe, Session};
use crate::device::Error;
use crate::machine::Constant;

/// Two floats near 1, which a division takes its quick path for.
const FLOATS: &str = ".reg .b32 %k; add.u32 %j, %y, 0x3f800000; add.u32 %k, %y, 0x3f810000;";

/// A loop of four turns a copy that ptxas must leave as a loop.
fn looped(name: &str, body: &str) -> Probe {
    let code = format!(
        "add.u32 %j, %x, 4;
        TURN#: .pragma \"nounroll\";
        add.u32 %x, %x, %one; setp.ne.u32 %p, %x, %j; {body} @%p bra TURN#;"
    );
    Probe::chain(name, "%x", code)
}

impl Session<'_> {
    pub(super) fn arithmetic(&mut self) -> Result<(), Error> {
        let double = Probe::chain("chain of add.f64", "%a", "add.rn.f64 %a, %a, %a;");
        let chains = [
            (Constant::Integer, "mad.lo.u32", "%x, %x, %x, %y"),
            (Constant::Float, "add.rn.f32", "%x, %x, %x"),
            (Constant::Transcendental, "ex2.approx.ftz.f32", "%x, %x"),
            (Constant::Divide, "div.u32", "%x, %one, %x"),
            (Constant::FloatDivide, "div.rn.f32", "%j, %k, %j"),
            (Constant::Shuffle, "shfl.sync.idx.b32", "%slot, %slot, %index, 31, -1"),
        ];
        for (constant, opcode, operands) in chains {
            let through = operands.split(',').next().unwrap_or_default();
            let probe = Probe::chain(
                format!("chain of {opcode}"),
                through,
                format!("{opcode} {operands};"),
            );
            self.set_link(constant, &probe.after(FLOATS).by(32), 0.0)?;
        }
        self.set_link(Constant::Double, &double.after("cvt.u64.u32 %a, %y;"), 0.0)?;

        let guarded = "setp.ne.u32 %p, %x, %index; @%p mad.lo.u32 %x, %x, %x, %y;";
        let guarded = Probe::chain("chain of setp and a guarded mad, less the mad", "%x", guarded);
        let integer = self.profile.get(Constant::Integer);
        self.set_link(Constant::Predicate, &guarded.by(32), integer)?;
        let ballot = "setp.ne.u32 %p, %x, %index; vote.sync.ballot.b32 %x, %p, -1;";
        let ballot = Probe::chain("chain of setp and a ballot, less the setp", "%x", ballot);
        self.set_link(Constant::Vote, &ballot.by(32), integer)?;

        let mut matches = |values: &str, of: &str| {
            let link = format!("mad.lo.u32 %x, %x, %y, {of}; match.any.sync.b32 %x, %x, -1;");
            self.link(&Probe::chain(format!("chain of match.any, {values}"), "%x", link).by(32))
        };
        let (same, distinct) = (matches("1 value", "%one")?, matches("32 values", "%index")?);
        self.set(
            Constant::MatchValue,
            (distinct - same) / 31.0,
            "chain of match.any, 1 and 32 values",
        );
        if self.has(80) {
            let link = "add.u32 %x, %x, %index; redux.sync.add.u32 %x, %x, -1;";
            let sums = Probe::chain("chain of add and redux.sync.add, less the add", "%x", link);
            self.set_link(Constant::Reduce, &sums.by(32), integer)?;
        }
        Ok(())
    }

    pub(super) fn branches(&mut self) -> Result<(), Error> {
        let turns = |session: &mut Self, name: &str, body: &str| {
            // The index keeps the counter out of the uniform registers, as most counters are.
            let mut probe =
                looped(name, body).after("mul.lo.u32 %i, %index, %y; add.u32 %one, %one, %i;");
            let short = session.time(&probe, 1)?.median();
            probe.link = probe.link.replace("%x, 4;", "%x, 36;");
            probe.name += ", 36 turns";
            Ok::<_, Error>((session.time(&probe, 1)?.median() - short) / 32.0)
        };
        let turn = turns(self, "counted loop", "")?;
        let [integer, predicate] =
            [Constant::Integer, Constant::Predicate].map(|c| self.profile.get(c));
        self.set(
            Constant::BranchTaken,
            turn - integer - predicate,
            "turn of a counted loop, less add and setp",
        );
        let polling = turns(
            self,
            "polling shared",
            "ld.volatile.shared.u32 %i, [%slot]; setp.ne.and.u32 %p, %i, 1, %p;",
        )?;
        self.set(
            Constant::Poll,
            polling - turn,
            "turn of a loop polling shared, less a counted loop",
        );
        turns(
            self,
            "polling global",
            "ld.volatile.global.u32 %i, [%line]; setp.ne.and.u32 %p, %i, 1, %p;",
        )?;

        Ok(())
    }

    /// A branch round some operations, and four more after it.
    pub(super) fn forks(&mut self) -> Result<(), Error> {
        let work = |count: usize| "mad.lo.u32 %x, %x, %x, %one;".repeat(count);
        // So many copies that they are not all left in the nearest instruction cache.
        let mut fork = |length: u32, lanes: &str, test: &str| {
            let code = format!("@%p bra JOIN#; {} JOIN#: {}", work(length as usize), work(4));
            let name = format!("branch round {length} operations, {lanes}");
            let probe =
                Probe::chain(name, "%x", code).after(format!("{test} setp.ne.u32 %p, %i, 0;"));
            self.slope(&probe.by(32), 384 / length, 768 / length)
        };
        let none = fork(16, "taken by no lane", "mov.u32 %i, %y;")?;
        let all = fork(64, "taken by every lane", "mov.u32 %i, %one;")?;
        let agreeing = fork(16, "which lanes might take but none does", "and.b32 %i, %index, %y;")?;
        let split = fork(16, "taken by half the lanes", "and.b32 %i, %index, %one;")?;
        let integer = self.profile.get(Constant::Integer);
        for (constant, value, source) in [
            (Constant::BranchNotTaken, none - 20.0 * integer, "taken by no lane"),
            (Constant::BranchAhead, all - 4.0 * integer, "taken by every lane"),
            (Constant::Reconverge, agreeing - none, "on a test of each lane, less one of the warp"),
            (Constant::Divergence, split - agreeing, "taken by half the lanes, less by none"),
        ] {
            self.set(constant, value, &format!("branch round arithmetic, {source}"));
        }

        let mut poll = |name: &str, gather: &str| {
            let link = format!(
                "@%p bra JOIN#; mov.u32 %j, 0;
                POLL#: .pragma \"nounroll\"; ld.volatile.shared.u32 %x, [%slot]; add.u32 %j, %j, 1;
                setp.eq.u32 %q, %x, 1; setp.lt.and.u32 %q, %j, 100000, %q; @%q bra POLL#;
                JOIN#: {gather}"
            );
            let probe = Probe::chain(format!("one lane polls once, then {name}"), "%x", link);
            self.slope(&probe.after(".reg .pred %q; setp.ne.u32 %p, %index, %y;").by(32), 2, 6)
        };
        let barrier = poll("a barrier", "bar.sync 1;")?;
        let shuffle = poll(
            "a shuffle",
            "shfl.sync.idx.b32 %x, %x, 0, 31, -1; mad.lo.u32 %slot, %x, %y, %slot;",
        )?;
        let [own, other] = [Constant::Shuffle, Constant::Barrier].map(|c| self.profile.get(c));
        self.set(
            Constant::Regroup,
            shuffle - own - (barrier - other),
            "one lane polls once: a shuffle after it, less a barrier",
        );
        Ok(())
    }
}
