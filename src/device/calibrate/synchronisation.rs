//! Fences, barriers, and a flag between two blocks.

use super::{Probe, Session};
use crate::device::Error;
use crate::machine::Constant;

impl Session<'_> {
    pub(super) fn fences(&mut self) -> Result<(), Error> {
        for (constant, scope) in [
            (Constant::FenceBlock, "cta"),
            (Constant::FenceDevice, "gpu"),
            (Constant::FenceSystem, "sys"),
        ] {
            let fence = Probe::row(
                format!("fence.sc.{scope} with nothing before it"),
                format!("fence.sc.{scope};"),
            );
            let alone = self.slope(&fence, 0, 1)?;
            self.set(constant, alone, &fence.name);
        }

        // The second warp works through `copies` operations before its fence.
        let mut late = Probe::row("fence.sc.gpu of a second warp, some operations late", "");
        (late.threads, late.timed) = (64, 32);
        let operation = self.profile.get(Constant::Integer);
        let mut ends = Vec::new();
        for operations in [0, 3, 6, 12, 18, 25, 37, 50, 75, 100] {
            late.tail = format!(
                "setp.lt.u32 %p, %index, 32; @%p bra EARLY; {}
                st.volatile.shared.u32 [sink], %x; EARLY: fence.sc.gpu;",
                "mad.lo.u32 %x, %x, %x, %y;".repeat(operations as usize)
            );
            ends.push((f64::from(operations) * operation, self.time(&late, operations)?.median()));
        }
        let together = ends[0].1;
        let joins = |&(_, end): &(f64, f64)| end < 1.25 * together;
        if let Some(first_apart) = ends.iter().position(|end| !joins(end)).filter(|&at| at > 0) {
            let ((last_joined, _), (delay, end)) = (ends[first_apart - 1], ends[first_apart]);
            self.set(Constant::FenceWindow, (last_joined + delay) / 2.0, &late.name);
            self.set(Constant::FenceInterval, end - together, &late.name);
        }
        Ok(())
    }

    pub(super) fn barriers(&mut self) -> Result<(), Error> {
        let row = |warps: u32| {
            Probe::row(format!("row of bar.sync, {warps} warps"), "bar.sync 1;").by(32 * warps)
        };
        let (one, all) = (self.slope(&row(1), 32, 64)?, self.slope(&row(32), 32, 64)?);
        let each = (all - one) / 31.0;
        self.set(Constant::Barrier, one - each, "row of bar.sync, 1 and 32 warps");
        self.set(Constant::BarrierWarp, each, "row of bar.sync, 1 and 32 warps");

        if self.has(80) {
            let link = "mbarrier.test_wait.parity.shared.b64 %p, [%slot], 1; selp.u32 %slot, %slot, %j, %p;";
            let waits =
                Probe::chain("chain of mbarrier.test_wait and selp, less the selp", "%slot", link);
            let waits = waits.after("mbarrier.init.shared.b64 [%slot], 1; add.u32 %j, %slot, %y;");
            self.set_link(Constant::Mbarrier, &waits, self.profile.get(Constant::Integer))?;
        }
        if self.has(90) {
            let link = "barrier.cluster.arrive.relaxed.aligned; barrier.cluster.wait.aligned;";
            let row =
                Probe::row("row of cluster barriers with a relaxed arrive, 2 blocks", link).by(32);
            self.set_link(
                Constant::ClusterBarrier,
                &Probe { blocks: 2, clustered: true, ..row },
                0.0,
            )?;
        }
        Ok(())
    }

    /// A flag takes longer between blocks whose SMs lie by different L2 partitions.
    pub(super) fn partitions(&mut self) -> Result<(), Error> {
        let mut times = Vec::new();
        for other in 1..=16 {
            let setup = format!(
                "setp.eq.u32 %p, %block, 0; selp.u32 %j, 0, 1, %p; .reg .pred %idle; .reg .b32 %polls;
                setp.ne.and.u32 %idle, %block, {other}, !%p;"
            );
            // Block 0 writes the odd numbers and the other block the even ones.
            let link = "@%idle bra NEXT#; mov.u32 %polls, 0; setp.eq.u32 %p, %j, 0; @%p bra SEND#;
                WAIT#: .pragma \"nounroll\"; ld.volatile.global.u32 %i, [%line];
                add.u32 %polls, %polls, 1; setp.ne.u32 %p, %i, %j; setp.lt.and.u32 %p, %polls, 200, %p;
                @%p bra WAIT#;
                SEND#: add.u32 %i, %j, 1; st.volatile.global.u32 [%line], %i; add.u32 %j, %j, 2; NEXT#:";
            let flag =
                Probe::row(format!("flag there and back, between blocks {other} apart"), link)
                    .after(setup);
            times.push(self.time(&Probe { blocks: other + 1, ..flag }, 9)?.median());
        }
        let fastest = times.iter().copied().fold(f64::INFINITY, f64::min);
        let near = times.iter().take_while(|&&time| time < 1.2 * fastest).count();
        self.set(Constant::BlocksTogether, (near + 1) as f64, "flag between blocks 1 to 16 apart");
        Ok(())
    }
}
