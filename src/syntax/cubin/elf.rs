//! The sections of a cubin, which is an ELF file.

use gimli::{
    AttributeValue, DebugLine, DebugLineOffset, LineInstruction, LineRow, LittleEndian, Reader,
};
use object::read::elf::ElfFile64;
use object::{Object, ObjectSection, ObjectSymbol, RelocationTarget};

use crate::program::MachineInstruction;

/// The attribute of `.nv.info` that has a kernel's stack, with those of the functions that it calls.
const STACK_SIZE: u8 = 0x12;
/// The instruction of NVIDIA's line tables that names the row of the call that was inlined.
const INLINED_AT: u8 = 0x90;

pub struct Cubin<'a> {
    file: ElfFile64<'a, object::LittleEndian>,
    kernel: &'a str,
}

impl<'a> Cubin<'a> {
    /// `kernel` is the only one in it.
    pub fn parse(bytes: &'a [u8], kernel: &'a str) -> Option<Self> {
        Some(Cubin { file: ElfFile64::parse(bytes).ok()?, kernel })
    }

    fn data(&self, section: &str) -> Option<&'a [u8]> {
        self.file.section_by_name(section)?.data().ok()
    }

    /// The instructions, unless the driver has yet to put addresses in them.
    pub fn text(&self) -> Option<&'a [u8]> {
        let section = self.file.section_by_name(&format!(".text.{}", self.kernel))?;
        section.data().ok().filter(|_| section.relocations().next().is_none())
    }

    pub fn shared_bytes(&self) -> u64 {
        self.file.section_by_name(&format!(".nv.shared.{}", self.kernel)).map_or(0, |it| it.size())
    }

    pub fn stack_bytes(&self) -> u32 {
        let attributes = self.data(".nv.info").unwrap_or_default().as_chunks::<12>().0;
        let stacks = attributes.iter().filter(|attribute| attribute[1] == STACK_SIZE);
        stacks.map(|attribute| bytemuck::pod_read_unaligned(&attribute[8..])).max().unwrap_or(0)
    }

    /// A bank of constants, with the address of each symbol in place.
    pub fn bank(&self, bank: u64, address_of: impl Fn(&str) -> u64) -> Option<Vec<u8>> {
        let names = [format!(".nv.constant{bank}"), format!(".nv.constant{bank}.{}", self.kernel)];
        let section = names.iter().find_map(|name| self.file.section_by_name(name))?;
        let mut bytes = section.data().ok()?.to_vec();
        for (at, relocation) in section.relocations() {
            let RelocationTarget::Symbol(symbol) = relocation.target() else { return None };
            let address = address_of(self.file.symbol_by_index(symbol).ok()?.name().ok()?);
            *bytes.get_mut(at as usize..)?.first_chunk_mut()? =
                address.wrapping_add_signed(relocation.addend()).to_le_bytes();
        }
        Some(bytes)
    }

    /// The rows of a line table, in the order of the table.
    pub fn rows(&self, section: &str) -> Option<Vec<Row<'a>>> {
        let table = DebugLine::new(self.data(section)?, LittleEndian);
        let mut program = table.program(DebugLineOffset(0), 8, None, None).ok()?;
        let header = program.header().clone();
        let (mut instructions, mut row) = (header.instructions(), LineRow::new(&header));
        let (mut rows, mut caller) = (Vec::new(), None);
        while let Some(instruction) = instructions.next_instruction(&header).ok()? {
            if let LineInstruction::UnknownExtended(code, mut operands) = instruction {
                if code.0 == INLINED_AT {
                    caller = (operands.read_uleb128().ok()? as usize).checked_sub(1);
                }
            } else if row.execute(instruction, &mut program).ok()? {
                let file = match row.file(&header).map(|file| file.path_name()) {
                    Some(AttributeValue::String(name)) => name.slice(),
                    _ => &[],
                };
                let instruction = row.address() as usize / MachineInstruction::BYTES;
                rows.push(Row {
                    instruction,
                    file,
                    line: row.line().map_or(0, |line| line.get() as u32),
                    caller,
                });
                row.reset(&header);
            }
        }
        Some(rows)
    }
}

/// From this instruction on, the code comes from this line.
pub struct Row<'a> {
    pub instruction: usize,
    /// Without its folder.
    pub file: &'a [u8],
    pub line: u32,
    /// The earlier row of the call that it was inlined at.
    pub caller: Option<usize>,
}
