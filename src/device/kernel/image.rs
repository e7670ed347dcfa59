//! Gives the one kernel of a cubin longer code. The file is ELF.

use object::LittleEndian as Le;
use object::elf::{FileHeader64, ProgramHeader64, SectionHeader64, Sym64};
use object::read::elf::ElfFile64;
use object::{Object, ObjectSection, Pod, U64, pod};

/// The attribute of `.nv.info` that has a kernel's registers.
const REGISTERS: [u8; 2] = [4, 0x2f];
/// The attribute of a kernel's own information that has its barriers, here with one.
const ONE_BARRIER: [u8; 4] = [2, 0x4c, 1, 0];
/// The form of an attribute that has a length and then its data.
const WITH_DATA: u8 = 4;
/// What follows a section moves by a multiple of this, and so stays aligned.
const ALIGNMENT: usize = 1024;

pub struct Image<'a> {
    bytes: Vec<u8>,
    kernel: &'a str,
}

/// Where each attribute of an information section starts.
fn attributes(section: &[u8]) -> impl Iterator<Item = usize> {
    let next = |&at: &usize| {
        let &[form, _, low, high] = section.get(at..)?.first_chunk()?;
        Some(at + 4 + if form == WITH_DATA { u16::from_le_bytes([low, high]).into() } else { 0 })
    };
    std::iter::successors(Some(0), next).take_while(|at| at + 4 <= section.len())
}

fn raise(field: &mut U64<Le>, by: usize) {
    field.set(Le, field.get(Le) + by as u64);
}

impl<'a> Image<'a> {
    pub fn new(bytes: &[u8], kernel: &'a str) -> Self {
        Image { bytes: bytes.to_vec(), kernel }
    }

    /// A section's index and its place in the file, unless the driver has addresses to put in it.
    fn section(&self, name: &str) -> Option<(usize, std::ops::Range<usize>)> {
        let file = ElfFile64::<Le>::parse(&self.bytes[..]).ok()?;
        let section = file.section_by_name(name).filter(|it| it.relocations().next().is_none())?;
        let start = section.file_range()?.0 as usize;
        Some((section.index().0, start..start + section.data().ok()?.len()))
    }

    fn text(&self) -> String {
        format!(".text.{}", self.kernel)
    }

    pub fn instructions(&self) -> Option<Vec<u128>> {
        let words = self.bytes[self.section(&self.text())?.1].as_chunks().0;
        Some(words.iter().map(|&word| u128::from_le_bytes(word)).collect())
    }

    fn registers_at(&self) -> Option<usize> {
        let range = self.section(".nv.info")?.1;
        let section = &self.bytes[range.clone()];
        let at = attributes(section).find(|&at| section[at..].starts_with(&REGISTERS))?;
        Some(range.start + at + 8)
    }

    pub fn registers(&self) -> Option<u32> {
        self.bytes.get(self.registers_at()?).map(|&count| count.into())
    }

    /// The file with this code, which may use barrier 0.
    pub fn with_code(&mut self, code: &[u128], registers: u32) -> Option<Vec<u8>> {
        let at = self.registers_at()?;
        self.bytes[at] = registers.try_into().ok()?;
        let name = format!(".nv.info.{}", self.kernel);
        let own = self.bytes[self.section(&name)?.1].to_vec();
        if !attributes(&own).any(|at| own[at..].starts_with(&ONE_BARRIER[..2])) {
            self.lengthen(&name, &[&own[..], &ONE_BARRIER].concat())?;
        }
        let (text, symbols) = (self.section(&self.text())?, self.section(".symtab")?.1);
        let code: Vec<u8> = code.iter().flat_map(|word| word.to_le_bytes()).collect();
        let symbols =
            self.table::<Sym64<Le>>(symbols.start, symbols.len() / size_of::<Sym64<Le>>());
        let is_kernel = |symbol: &&mut Sym64<Le>| {
            usize::from(symbol.st_shndx.get(Le)) == text.0
                && symbol.st_size.get(Le) == text.1.len() as u64
        };
        symbols?.iter_mut().find(is_kernel)?.st_size.set(Le, code.len() as u64);
        self.lengthen(&self.text(), &code)?;
        Some(std::mem::take(&mut self.bytes))
    }

    fn table<T: Pod>(&mut self, start: usize, count: usize) -> Option<&mut [T]> {
        Some(pod::slice_from_bytes_mut(self.bytes.get_mut(start..)?, count).ok()?.0)
    }

    /// Gives a section longer contents, and moves what follows it.
    fn lengthen(&mut self, name: &str, contents: &[u8]) -> Option<()> {
        let (index, old) = self.section(name)?;
        let growth = contents.len() - old.len();
        let room = growth.next_multiple_of(ALIGNMENT);
        let padded = contents.iter().copied().chain(std::iter::repeat_n(0, room - growth));
        self.bytes.splice(old.clone(), padded);
        let shift = |offset: &mut U64<Le>| {
            raise(offset, if offset.get(Le) >= old.end as u64 { room } else { 0 });
        };
        let header = &mut self.table::<FileHeader64<Le>>(0, 1)?[0];
        [&mut header.e_shoff, &mut header.e_phoff].into_iter().for_each(shift);
        let [sections, segments] =
            [(header.e_shoff, header.e_shnum), (header.e_phoff, header.e_phnum)]
                .map(|(start, count)| (start.get(Le) as usize, count.get(Le).into()));
        let sections = self.table::<SectionHeader64<Le>>(sections.0, sections.1)?;
        sections.iter_mut().for_each(|section| shift(&mut section.sh_offset));
        raise(&mut sections[index].sh_size, growth);
        for segment in self.table::<ProgramHeader64<Le>>(segments.0, segments.1)? {
            let start = segment.p_offset.get(Le) as usize;
            let end = start + segment.p_filesz.get(Le) as usize;
            if start <= old.start && old.end <= end {
                let by = if end == old.end { growth } else { room };
                raise(&mut segment.p_filesz, by);
                raise(&mut segment.p_memsz, by);
            }
            shift(&mut segment.p_offset);
        }
        Some(())
    }
}
