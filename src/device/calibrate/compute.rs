//! Arithmetic and branches.

use super::{Probe, Session};
use crate::device::Error;
use crate::machine::Constant;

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
            (Constant::Shuffle, "shfl.sync.idx.b32", "%slot, %slot, %index, 31, -1"),
        ];
        for (constant, opcode, operands) in chains {
            let through = operands.split(',').next().unwrap_or_default();
            let probe = Probe::chain(
                format!("chain of {opcode}"),
                through,
                format!("{opcode} {operands};"),
            );
            self.set_link(constant, &probe.by(32), 0.0)?;
        }
        self.set_link(Constant::Double, &double.after("cvt.u64.u32 %a, %y;"), 0.0)?;

        let guarded = "setp.ne.u32 %p, %x, %index; @%p mad.lo.u32 %x, %x, %x, %y;";
        let guarded = Probe::chain("chain of setp and a guarded mad, less the mad", "%x", guarded);
        let integer = self.profile.get(Constant::Integer);
        self.set_link(Constant::Predicate, &guarded.by(32), integer)?;
        let ballot = "setp.ne.u32 %p, %x, %index; vote.sync.ballot.b32 %x, %p, -1;";
        let ballot = Probe::chain("chain of setp and a ballot, less the setp", "%x", ballot);
        self.set_link(Constant::Vote, &ballot.by(32), integer)?;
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

        let ready = (0..5).map(|n| format!(".reg .pred %q{n}; setp.eq.u32 %q{n}, %y, {};", n + 1));
        let aside = "AWAY#: .pragma \"nounroll\"; nanosleep.u32 #; add.u32 %y, %y, 1;
            setp.lt.u32 %p, %y, 9; @%p bra AWAY#; ret;";
        let untaken =
            Probe::row("row of setp and a branch not taken, less the setp", "@%q# bra.uni AWAY#;");
        let untaken = Probe { aside: aside.into(), ..untaken.after(ready.collect::<String>()) };
        let each = self.slope(&untaken, 1, 5)?;
        self.set(Constant::BranchNotTaken, each - predicate, &untaken.name);

        let side = |register: &str| format!("mad.lo.u32 %x, %x, %x, {register};").repeat(16);
        let code = format!(
            "@%p bra ELSE#; {} bra JOIN#; ELSE#: {} JOIN#: bar.warp.sync -1;",
            side("%y"),
            side("%one")
        );
        let mut fork = |name: &str, mask: &str| {
            let setup = format!("and.b32 %i, %index, {mask}; setp.ne.u32 %p, %i, 0;");
            self.slope(&Probe::chain(name, "%x", &code).after(setup).by(32), 2, 6)
        };
        let (whole, split) =
            (fork("if and else, whole warp", "%y")?, fork("if and else, split warp", "%one")?);
        self.set(
            Constant::Divergence,
            split - whole - 16.0 * integer,
            "if and else on a split warp, less a whole warp and the second side",
        );
        Ok(())
    }
}
