//! The banks of constant memory: what the driver tells a kernel, its parameters, the user's
//! constants and the addresses of globals.

use std::collections::BTreeMap;

use crate::program::{Error, Launch, Memory, Place, Space, Type, Variable, VariableId};

/// The upper words of generic addresses in shared and in local memory. No global has either.
pub const SHARED_WINDOW: u64 = 1;
pub const LOCAL_WINDOW: u64 = 0;
/// The address of the function that a failed assertion calls.
pub const ASSERTION: u64 = 0xa55e;
const USER_BANK: u64 = 3;
/// Where the parameters start in bank 0.
pub const PARAMETERS: usize = 0x210;

pub struct Banks {
    /// The bytes of each bank, and the address of a variable that has the same.
    contents: BTreeMap<u64, (Vec<u8>, VariableId, u64)>,
    /// The words of bank 0 before the parameters, where their meaning is known.
    driver: BTreeMap<i64, u32>,
    /// The address of the block's shared memory.
    pub shared: u64,
}

/// What the driver knows of a launch beyond its shape.
pub struct Setting {
    pub shared: u64,
    pub local_bytes: u32,
    /// Where the blocks of a cooperative launch meet.
    pub workspace: u64,
}

impl Banks {
    pub fn new(launch: &Launch, setting: &Setting) -> Banks {
        let Launch { grid, block, cluster, dynamic_shared_bytes, .. } = *launch;
        // A block's index is multiplied by these and cut, so they round up.
        let reciprocal =
            |side: u32| (1.0 / side as f32).to_bits() + u32::from(!side.is_power_of_two());
        let blocks: u32 = cluster.iter().product();
        let halves = |value: u64| [value as u32, (value >> 32) as u32];
        let [low, high] = halves(setting.workspace);
        let rows: [(i64, &[u32]); 11] = [
            (0x0, &block),
            (0xc, &grid),
            (0x18, &halves(SHARED_WINDOW << 32)),
            (0x20, &halves(LOCAL_WINDOW << 32)),
            (0x28, &[Memory::LOCAL_BASE as u32 + setting.local_bytes, dynamic_shared_bytes]),
            // `%envreg0` and on.
            (0x40, &[0, high, low, 0, 0, 0, 0, 0, 0, 0, 0, 0]),
            (0x140, &[u32::from(blocks > 1), cluster[0], cluster[1], cluster[2]]),
            (0x150, &cluster.map(reciprocal)),
            (0x15c, &[0, 1, 2].map(|axis| grid[axis] / cluster[axis])),
            (0x188, &[blocks]),
            // The default cache policy.
            (0x208, &[0, 0]),
        ];
        let words =
            rows.into_iter().flat_map(|(at, words)| (at..).step_by(4).zip(words.iter().copied()));
        Banks { contents: BTreeMap::new(), driver: words.collect(), shared: setting.shared }
    }

    pub fn add(&mut self, bank: u64, mut bytes: Vec<u8>, memory: &mut Memory) -> Result<(), Error> {
        // ptxas may read a whole word for a shorter value.
        bytes.resize(bytes.len().next_multiple_of(16), 0);
        let variable = Variable::new(
            format!("constant bank {bank}"),
            Space::Global,
            Type::U8,
            bytes.len() as u64,
        );
        let id = memory.declare(Variable { constant: true, initial: bytes.clone(), ..variable })?;
        self.contents.insert(bank, (bytes, id, memory.address(id)));
        Ok(())
    }

    pub fn address(&self, bank: u64) -> Option<u64> {
        self.contents.get(&bank).map(|content| content.2)
    }

    /// Where a constant lies, if it is the user's.
    pub fn place(&self, bank: u64, offset: u32) -> Option<Place> {
        self.contents.get(&bank).filter(|_| bank == USER_BANK).map(|content| Place {
            variable: content.1,
            owner: 0,
            offset,
        })
    }

    pub fn read(&self, bank: u64, offset: i64, bytes: u32) -> Option<u64> {
        let byte = |at: i64| match bank {
            0 if at < PARAMETERS as i64 => {
                Some(self.driver.get(&(at & !3))?.to_le_bytes()[at as usize % 4])
            }
            _ => self.contents.get(&bank)?.0.get(at as usize).copied(),
        };
        (offset..offset + i64::from(bytes))
            .rev()
            .try_fold(0, |value, at| Some(value << 8 | u64::from(byte(at)?)))
    }
}
