//! Fences, barriers, and a flag between two blocks.

use super::{Probe, Session};
use crate::device::Error;
use crate::machine::Constant;

/// Their words share a line.
const MOST_TOGETHER: u32 = 31;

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

        if self.has(90) {
            let link = "st.volatile.shared.u32 [%slot], %y; fence.proxy.async;";
            self.set_link(
                Constant::FenceProxy,
                &Probe::row("row of st.shared and fence.proxy.async", link),
                0.0,
            )?;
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

        let link = "setp.ne.u32 %p, %x, %index; bar.red.popc.u32 %x, 1, %p;";
        let counts =
            Probe::chain("chain of setp and bar.red.popc, less the setp and a barrier", "%x", link);
        self.set_link(
            Constant::BarrierReduce,
            &counts.by(32),
            one + self.profile.get(Constant::Integer),
        )?;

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

    /// A flag to several blocks and back takes longer once one lies by the other L2 partition.
    pub(super) fn partitions(&mut self) -> Result<(), Error> {
        let mut times = Vec::new();
        for others in 1..=MOST_TOGETHER {
            // Block 0 polls the next line, a word for each other block; they poll its word.
            let setup = format!(
                "setp.eq.u32 %p, %block, 0; rem.u32 %i, %index, {others}; add.u32 %i, %i, 33;
                add.u32 %j, %block, 32; selp.u32 %i, %i, 0, %p; mad.wide.u32 %a, %i, 4, %line;
                mad.wide.u32 %b, %j, 4, %line; .reg .pred %waits;"
            );
            let link = "@%p st.volatile.global.u32 [%line], 1+#; mov.u32 %j, 0;
                WAIT#: .pragma \"nounroll\"; ld.volatile.global.u32 %i, [%a]; add.u32 %j, %j, 1;
                setp.ne.u32 %waits, %i, 1+#; setp.lt.and.u32 %waits, %j, 200, %waits;
                vote.sync.any.pred %waits, %waits, -1; @%waits bra WAIT#;
                @!%p st.volatile.global.u32 [%b], 1+#;";
            let flag = Probe::row(format!("flag to the next {others} blocks and back"), link);
            let flag = Probe { blocks: others + 1, ..flag.after(setup).by(32) };
            times.push(self.time(&flag, 9)?.median());
        }
        let fastest = times.iter().copied().fold(f64::INFINITY, f64::min);
        let near = times.iter().take_while(|&&time| time < 1.2 * fastest).count();
        self.set(
            Constant::BlocksTogether,
            (near + 1) as f64,
            "flag to the next 1 to 31 blocks and back",
        );
        Ok(())
    }
}
