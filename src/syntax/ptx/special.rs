//! Special registers (ISA chapter 10).

use super::decoder::{Decoder, ONE};
use super::spelling::{self, AXES, SPECIALS, SPECIALS_BY_AXIS};
use crate::program::{Compare, Error, Function, Op, Operand, Special, Type, WARP_SIZE};
use crate::syntax::cursor::Token;

/// Their values depend on where and when the card runs a block.
const UNMODELLED: [&str; 7] = [
    "%smid",
    "%nsmid",
    "%gridid",
    "%pm",
    "%total_smem_size",
    "%aggr_smem_size",
    "%current_graph_exec",
];

/// The special register of this name, if the IR has it.
pub fn primitive(name: &str) -> Option<Special> {
    match name.split_once('.') {
        Some((stem, axis)) => {
            Some(spelling::find(SPECIALS_BY_AXIS, stem)?(spelling::find(AXES, axis)?))
        }
        None => spelling::find(SPECIALS, name),
    }
}

impl Decoder<'_, '_> {
    /// The value of a special register; `None` for any other name.
    pub fn special(&mut self, name: Token) -> Result<Option<Operand>, Error> {
        if name.text == "WARP_SZ" {
            return Ok(Some(Operand::Constant(WARP_SIZE as u64)));
        } else if !name.text.starts_with('%') {
            return Ok(None);
        } else if let Some(special) = primitive(name.text) {
            return Ok(Some(self.read(special)));
        }
        let (stem, axis) = name.text.split_once('.').unwrap_or((name.text, ""));
        Ok(Some(match (stem, spelling::find(AXES, axis)) {
            ("%clusterid", Some(axis)) => {
                self.in_clusters(Function::Div, Special::BlockIndex(axis), axis)
            }
            ("%nclusterid", Some(axis)) => {
                self.in_clusters(Function::Div, Special::GridSize(axis), axis)
            }
            ("%cluster_ctaid", Some(axis)) => {
                self.in_clusters(Function::Rem, Special::BlockIndex(axis), axis)
            }
            ("%cluster_nctarank", _) => self.cluster_volume(),
            ("%is_explicit_cluster", _) => {
                let volume = self.cluster_volume();
                self.compute(Function::Compare(Compare::Gt), Type::U32, &[volume, ONE])
            }
            ("%nwarpid", _) => Operand::Constant(64),
            ("%clock" | "%globaltimer_lo", _) => self.clock_word(0),
            ("%clock_hi" | "%globaltimer_hi", _) => self.clock_word(32),
            ("%lanemask_eq", _) => self.lane_mask(1, false),
            ("%lanemask_ge", _) => self.lane_mask(!0, false),
            ("%lanemask_gt", _) => self.lane_mask(!1, false),
            ("%lanemask_lt", _) => self.lane_mask(!0, true),
            ("%lanemask_le", _) => self.lane_mask(!1, true),
            _ if UNMODELLED.iter().any(|known| stem.starts_with(known)) && !self.in_litmus() => {
                self.refuse(name)?;
                Operand::UNUSED
            }
            _ => return Ok(None),
        }))
    }

    pub fn read(&mut self, special: Special) -> Operand {
        let destination = self.names.temporary();
        self.emit(Op::Special { destination, special });
        Operand::Register(destination)
    }

    fn in_clusters(&mut self, function: Function, special: Special, axis: u8) -> Operand {
        let operands = [self.read(special), self.read(Special::ClusterSize(axis))];
        self.compute(function, Type::U32, &operands)
    }

    fn cluster_volume(&mut self) -> Operand {
        let [x, y, z] = [0, 1, 2].map(|axis| self.read(Special::ClusterSize(axis)));
        let area = self.compute(Function::Mul, Type::U32, &[x, y]);
        self.compute(Function::Mul, Type::U32, &[area, z])
    }

    fn clock_word(&mut self, shift: u64) -> Operand {
        let clock = self.read(Special::Clock);
        self.compute(Function::Shr, Type::U64, &[clock, Operand::Constant(shift)])
    }

    fn lane_mask(&mut self, pattern: u64, inverted: bool) -> Operand {
        let lane = self.read(Special::Lane);
        let mask = self.compute(Function::Shl, Type::U32, &[Operand::Constant(pattern), lane]);
        if inverted { self.compute(Function::Not, Type::U32, &[mask]) } else { mask }
    }
}
