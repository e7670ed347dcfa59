//! Times a compiled kernel on a card: its slowest thread, from entry to exit.

mod image;
mod prologue;
mod splice;

use itertools::Itertools;

use super::driver::{Buffer, Module, Shape, c_string};
use super::{Card, Error, Samples, Timing};
use crate::program::{self, Program, Space};
use crate::syntax::{KernelArgument, Runnable};
use prologue::{FIRST_TIME, PADDING, Timed};

/// Copies of the module, each with its globals at other addresses and so in other L2 slices.
const COPIES: u32 = 16;
/// Places for each copy, each starting at another SM.
const PLACES: u32 = 8;
/// Launches in each place. The first warms the instruction caches and is left out.
const LAUNCHES: usize = 5;

fn refuse(what: &str) -> program::Error {
    program::Error::new(format!("{what} cannot be timed on a card"))
}

/// The PTX of the module, with its launched kernel made to time itself.
pub fn instrument(program: &Program, runnable: &Runnable) -> Result<String, program::Error> {
    Ok(Timed::new(program, runnable)?.whole())
}

/// The same as a cubin for compute capability 9.0, in which the kernel's machine code is as it
/// would be alone. It needs the module to have been [assembled](crate::syntax::Parsed::assemble).
pub fn instrument_machine_code(program: &Program, runnable: &Runnable) -> Option<Vec<u8>> {
    let timed = Timed::new(program, runnable).ok()?;
    let assemble = |ptx: &str| runnable.assembler.as_ref()?.assemble(ptx, &timed.call.symbol).ok();
    let (plain, prologue) = (assemble(timed.plain())?, assemble(&timed.prologue_alone())?);
    splice::splice(&plain, &prologue, &timed.call.symbol)
}

/// A copy of the module with its variables in place.
struct Loaded<'a> {
    module: Module<'a>,
    /// Of each variable; 0 for one that is not in global memory.
    addresses: Vec<u64>,
    resets: Buffer<'a>,
    _memory: Vec<Buffer<'a>>,
}

impl Card {
    /// Cycles of the kernel's slowest thread, not waiting for its last stores, and no prediction.
    /// The kernel must end.
    pub fn time(&self, program: &Program, runnable: &Runnable) -> Result<Timing, Error> {
        let timed = Timed::new(program, runnable)?;
        let spliced = (self.architecture == 90).then(|| instrument_machine_code(program, runnable));
        let whole = c_string(&timed.whole())?.into_bytes_with_nul();
        let _turn = self.take_turn();
        // The spliced code takes more registers, so fewer of its blocks may fit.
        for (image, is_kernel_intact) in [(spliced.flatten(), true), (Some(whole), false)] {
            let Some(image) = image else { continue };
            if let Some(measured) = self.sample(&image, &timed, program, runnable)? {
                return Ok(Timing { measured, is_kernel_intact, predicted: None });
            }
        }
        Err(refuse("a launch that does not fit on the card at once").into())
    }

    /// There are no samples if the blocks do not all fit.
    fn sample(
        &self,
        image: &[u8],
        timed: &Timed,
        program: &Program,
        runnable: &Runnable,
    ) -> Result<Option<Samples>, Error> {
        let (call, launch) = (timed.call, &timed.call.launch);
        let shape = Shape {
            grid: launch.grid,
            block: launch.block,
            shared_bytes: launch.dynamic_shared_bytes,
        };
        let blocks: u32 = launch.grid.iter().product();
        let layers = if timed.is_movable() { self.multiprocessors / blocks } else { 1 };
        let times = FIRST_TIME / 4..FIRST_TIME / 4 + (blocks * timed.warps_of_block()) as usize;
        let state_bytes = (4 * times.end).next_multiple_of(FIRST_TIME);
        let states = self.allocate((LAUNCHES * state_bytes) as u64)?;
        let (mut copies, mut cycles) = (Vec::new(), Vec::new());
        for copy in 0..COPIES {
            let loaded = self.load(image, program, runnable)?;
            let kernel = loaded.module.kernel(&call.symbol)?;
            if kernel.make_room(shape)? < blocks {
                return Ok(None);
            }
            let placed = |argument: &KernelArgument| {
                argument.with_addresses(|id| loaded.addresses[id.index()])
            };
            let arguments = call.arguments.iter().map(placed).collect_vec();
            for place in 0..PLACES {
                let skipped = (place * COPIES + copy) * layers / (PLACES * COPIES);
                let grid = [shape.grid[0], shape.grid[1], shape.grid[2] + skipped];
                states.clear()?;
                for launch in 0..LAUNCHES {
                    let state = states.address + (launch * state_bytes) as u64;
                    let own = [state, loaded.resets.address, skipped.into()];
                    let own = own.map(|word| word.to_le_bytes().to_vec());
                    kernel.launch(Shape { grid, ..shape }, &[&arguments[..], &own].concat())?;
                }
                let states = states.read::<u32>()?;
                let states = states.chunks(state_bytes / 4).skip(1);
                let slowest = states.filter_map(|state| state[times.clone()].iter().max());
                cycles.extend(slowest.map(|&time| u64::from(time)));
            }
            // Kept, so that the next copy lies elsewhere.
            copies.push(loaded);
        }
        Ok(Some(Samples::new(cycles)))
    }

    fn load(
        &self,
        image: &[u8],
        program: &Program,
        runnable: &Runnable,
    ) -> Result<Loaded<'_>, Error> {
        let module = self.load_module(image)?;
        let (mut addresses, mut memory, mut resets) = (Vec::new(), Vec::new(), Vec::new());
        for (variable, symbol) in program.memory.variables().iter().zip(&runnable.symbols) {
            let address = match symbol {
                _ if variable.space != Space::Global || variable.constant => 0,
                Some(symbol) => module.address_of(symbol)?,
                None => {
                    let buffer = self.allocate(variable.bytes.next_multiple_of(4))?;
                    buffer.write(&variable.initial)?;
                    let address = buffer.address;
                    memory.push(buffer);
                    address
                }
            };
            addresses.push(address);
        }
        // These come after all the buffers, which then lie as a program's own would.
        memory.push(self.allocate(PADDING)?);
        let variables = program.memory.variables().iter().zip(&addresses);
        for (variable, &address) in variables.filter(|(_, address)| **address != 0) {
            let copy = self.allocate(variable.bytes.next_multiple_of(4))?;
            copy.copy_from(address, variable.bytes)?;
            resets.extend([address, copy.address, copy.bytes]);
            memory.push(copy);
        }
        resets.extend([0; 3]);
        Ok(Loaded { module, addresses, resets: self.upload(&resets)?, _memory: memory })
    }
}
