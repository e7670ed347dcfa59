//! Loads, stores, atomics and copies.

use super::{Probe, Session};
use crate::device::{Error, ptx};
use crate::machine::Constant;

/// A chain through `%line`, after a load that has brought the line near.
fn chase(name: &str, link: &str) -> Probe {
    Probe::chain(name, "%line", link)
        .after("ld.relaxed.cta.global.u64 %line, [%line]; st.volatile.shared.u32 [sink], %line;")
}

const DEVICE_LOAD: &str = "ld.relaxed.gpu.global.u64 %line, [%line];";
const ATOMIC: &str = "atom.global.add.u64 %line, [%line], %zero;";

impl Session<'_> {
    pub(super) fn shared_memory(&mut self) -> Result<(), Error> {
        let through = |name: &str, link: &str| Probe::chain(name, "%slot", link);
        let load = "ld.volatile.shared.u32 %slot, [%slot];";
        let shared = self.set_link(Constant::Shared, &through("chain of ld.shared", load), 0.0)?;
        let conflicted = through("chain of ld.shared, 32 words of one bank", load).by(32);
        let link = self.link(&conflicted)?;
        self.set(Constant::BankConflict, (link - shared) / 31.0, &conflicted.name);

        let add = through("chain of atom.shared.add", "atom.shared.add.u32 %slot, [%slot], %y;");
        let atomic = self.set_link(Constant::SharedAtomic, &add, 0.0)?;
        let exchange = "atom.shared.exch.b32 %slot, [%slot], %slot;";
        let crowded = through("chain of atom.shared.exch, 32 lanes on one word", exchange);
        let crowded = crowded.after("shfl.sync.idx.b32 %slot, %slot, 0, 31, -1;").by(32);
        let link = self.link(&crowded)?;
        self.set(Constant::SharedAtomicLane, (link - atomic) / 31.0, &crowded.name);

        if self.has(90) {
            let setup = "xor.b32 %i, %block, 1; mapa.shared::cluster.u32 %slot, %slot, %i;
                st.volatile.shared::cluster.u32 [%slot], %slot;
                barrier.cluster.arrive; barrier.cluster.wait;";
            let load = "ld.volatile.shared::cluster.u32 %slot, [%slot];";
            let remote =
                through("chain of ld.shared::cluster from the other block", load).after(setup);
            self.set_link(
                Constant::RemoteShared,
                &Probe { blocks: 2, clustered: true, ..remote },
                0.0,
            )?;
            let setup =
                "xor.b32 %i, %block, 1; mov.u32 %slot, rows; mad.lo.u32 %slot, %index, 4, %slot;
                mapa.shared::cluster.u32 %slot, %slot, %i;";
            let store = "st.volatile.shared::cluster.u32 [%slot], %y;";
            let burst =
                Probe::row("burst of st.shared::cluster to the other block, by eight warps", store);
            let burst = Probe {
                blocks: 2,
                clustered: true,
                tail: "fence.sc.gpu;".into(),
                ..burst.after(setup).by(256)
            };
            let each = self.slope(&burst, 32, 96)?;
            self.set(Constant::RemoteSector, each / 32.0, &burst.name);
            let crowd = Probe {
                name: "burst of ld.shared::cluster by eight blocks of eight warps".into(),
                link: "ld.volatile.shared::cluster.u32 %j, [%slot]; add.u32 %x, %x, %j;".into(),
                tail: "st.volatile.shared.u32 [sink], %x; barrier.sync 0; ld.volatile.shared.u32 %i, [sink];".into(),
                // Each lane reads a line of its own, four blocks away.
                setup: "xor.b32 %i, %block, 4; mapa.shared::cluster.u32 %slot, %slot, %i;".into(),
                blocks: 8,
                ..burst
            };
            let each = self.link(&crowd)?;
            self.set(
                Constant::ClusterSector,
                each / f64::from(crowd.blocks * crowd.threads),
                &crowd.name,
            );
        }
        Ok(())
    }

    /// One copy of a probe, and what the timing costs without it.
    fn once(&mut self, probe: &Probe) -> Result<(crate::device::Samples, f64), Error> {
        Ok((self.time(probe, 1)?, self.time(probe, 0)?.median()))
    }

    pub(super) fn global_loads(&mut self) -> Result<(), Error> {
        let hit = chase(
            "chain of ld.relaxed.cta that hit L1",
            "ld.relaxed.cta.global.u64 %line, [%line];",
        );
        self.set_link(Constant::L1, &hit, 0.0)?;
        let load = chase("chain of ld.relaxed.gpu on a line read before", DEVICE_LOAD);
        let near = self.set_link(Constant::L2Near, &load, 0.0)?;
        let (single, _) = self.once(&load)?;
        let spread = single.percentile(90) - single.percentile(10);
        self.set(Constant::L2Spread, spread, "ld.relaxed.gpu of a line read before");
        let acquire = chase(
            "chain of ld.acquire.gpu, less relaxed",
            "ld.acquire.gpu.global.u64 %line, [%line];",
        );
        self.set_link(Constant::Invalidate, &acquire, near)?;
        let stored = format!("st.relaxed.gpu.global.u64 [%line], %line; {DEVICE_LOAD}");
        let stored = chase("st and ld.relaxed.gpu of one word, less the load", &stored);
        let after_store = self.time(&stored, 1)?.median() - single.median();
        self.set(Constant::AfterStore, after_store, &stored.name);

        let fresh = Probe::chain(
            "ld.relaxed.gpu of a line that another kernel wrote",
            "%line",
            DEVICE_LOAD,
        );
        let (samples, overhead) = self.once(&fresh)?;
        // A card with one partition has no upper peak.
        let far =
            samples.split(overhead + 1.3 * near).1.map_or(near, |far| far.median() - overhead);
        self.set(Constant::L2Far, far, &(fresh.name.clone() + ": the upper peak"));
        let evicted =
            Probe { name: "ld.relaxed.gpu of an evicted line".into(), from_dram: true, ..fresh };
        let mean = self.time(&evicted, 1)?.trimmed_mean() - overhead;
        self.set(Constant::Dram, mean, &(evicted.name + ": the mean"));
        Ok(())
    }

    pub(super) fn global_atomics(&mut self) -> Result<(), Error> {
        let near = self.profile.get(Constant::L2Near);
        // The first atomic has the other partition drop its copy, and leaves the line at home.
        let settled = format!("{ATOMIC} st.volatile.shared.u32 [sink], %line;");
        let mut lower_peak = |name: &str, link: &str| {
            let samples = self.time(&Probe::chain(name, "%line", link).after(&settled), 1)?;
            let lower = samples.split(1.4 * near).0.unwrap_or(samples);
            Ok::<f64, Error>(lower.median())
        };
        let atomic = lower_peak("atom.global.add at the line's home", ATOMIC)?;
        let load = lower_peak("ld.relaxed.gpu after an atomic", DEVICE_LOAD)?;
        self.set(
            Constant::Atomic,
            (atomic - load).max(0.0),
            "atom.global.add at the line's home, less a load",
        );
        let samples = self.time(&chase("atom.global.add", ATOMIC), 1)?;
        let crowded = chase("atom.global.add, 32 lanes on one word", ATOMIC).by(32);
        let each = (self.time(&crowded, 1)?.trimmed_mean() - samples.trimmed_mean()) / 31.0;
        self.set(Constant::AtomicLane, each, &crowded.name);

        for (constant, ty, lanes, place) in [
            (Constant::AtomicInterval, "u32", 32u32, "whole line"),
            (Constant::FloatAtomicInterval, "f32", 1, "word"),
        ] {
            let link = format!(
                "@%acts atom.global.add.{ty} %x, [%stores], %x; mad.wide.u32 %stores, %x, %y, %stores;"
            );
            let name = format!("chain of atom.global.add.{ty} on one {place}, by 512 warps");
            let crowd = Probe::chain(name, "%x", link).after(format!(
                ".reg .pred %acts; and.b32 %i, %index, 31; setp.lt.u32 %acts, %i, {lanes};
                mad.wide.u32 %stores, %i, 4, %stores;"
            ));
            // L2 favours some SMs, so the time runs until every block is done.
            let gate = ptx::gate("%line", "%b", "%leader");
            let tail = format!("{} barrier.sync 0; add.u64 %b, %line, 32; {gate}", crowd.tail);
            let each = self.link(&Probe { blocks: 32, tail, ..crowd.clone().by(512) })?
                / f64::from(512 * lanes.div_ceil(8));
            self.set(constant, each, &crowd.name);
        }
        Ok(())
    }

    /// A long burst of `n` stores takes `interval * (n - ahead)`: the rest are still queued.
    fn burst(&mut self, probe: &Probe, few: u32, many: u32) -> Result<(f64, f64), Error> {
        let interval = self.slope(probe, few, many)?;
        let longest = self.readings.last().map_or(0.0, |reading| reading.cycles.median());
        Ok((interval, f64::from(many) - longest / interval))
    }

    pub(super) fn store_bursts(&mut self) -> Result<(), Error> {
        let stores = |what: &str, threads: u32, apart: u32| {
            let link = format!(
                "st.relaxed.gpu.global.u32 [%stores+#*{}], %y;",
                (threads * apart).max(128)
            );
            let setup = format!("mad.wide.u32 %stores, %index, {apart}, %stores;");
            Probe::row(format!("burst of stores, {what}"), link).after(setup).by(threads)
        };
        let narrow = stores("one word each", 1, 4);
        self.set_link(Constant::MemoryIssue, &narrow, 0.0)?;
        let (interval, ahead) = self.burst(&narrow, 256, 512)?;
        self.set(Constant::GlobalInterval, interval, &narrow.name);
        self.set(Constant::SchedulerQueue, ahead.round(), &narrow.name);

        let lines = stores("32 lines each", 32, 128);
        let (interval, queue) = self.burst(&lines, 64, 128)?;
        self.set(Constant::LineInterval, interval / 32.0, &lines.name);
        self.set(Constant::Queue, queue.floor(), &lines.name);

        let sectors = stores("32 sectors each", 32, 32);
        let (interval, ahead) = self.burst(&sectors, 64, 128)?;
        self.set(Constant::PartialSectorInterval, interval / 32.0, &sectors.name);
        self.set(Constant::Outbound, ((ahead - queue) * interval).round(), &sectors.name);

        let whole = stores("a whole line each, by four warps", 128, 4);
        let interval = self.slope(&whole, 128, 512)?;
        self.set(Constant::SectorInterval, interval / 16.0, &whole.name);
        Ok(())
    }

    pub(super) fn copies(&mut self) -> Result<(), Error> {
        let near = self.profile.get(Constant::L2Near);
        if self.has(80) {
            let link = "cp.async.cg.shared.global [%slot], [%line], 16; cp.async.wait_all;";
            let copy =
                Probe::chain("row of cp.async of 16 bytes and wait_all, less a load", "%y", link);
            self.set_link(Constant::AsyncCopy, &copy, near)?;
        }
        if self.has(90) {
            let link = "mbarrier.arrive.expect_tx.shared.b64 %a, [%slot+16], 16;
                cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes
                    [%slot], [%line], 16, [%slot+16];
                mov.u32 %j, 0;
                WAIT#: .pragma \"nounroll\"; mbarrier.try_wait.shared.b64 %p, [%slot+16], %a;
                @%p bra DONE#;
                add.u32 %j, %j, 1; setp.lt.u32 %p, %j, 1000; @%p bra WAIT#;
                DONE#:";
            let copy = Probe::row(
                "row of bulk copies of 16 bytes and waits, less a load and a wait",
                link,
            );
            let copy = copy.after("mbarrier.init.shared.b64 [%slot+16], 1; fence.proxy.async;");
            let wait = [Constant::Mbarrier, Constant::Predicate, Constant::BranchTaken];
            let wait: f64 = wait.map(|constant| self.profile.get(constant)).iter().sum();
            self.set_link(Constant::BulkCopy, &copy, near + wait)?;
        }
        Ok(())
    }
}
