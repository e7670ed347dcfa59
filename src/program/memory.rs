//! Variables and the address space that they lie in.

use super::{Error, Program, Span, Thread, Type, index_type};

index_type! {
    /// A variable of a program.
    VariableId
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Space {
    /// Also constant memory and kernel parameters.
    Global,
    /// Each CTA has its own copy.
    Shared,
    /// Each thread has its own `Body::local_bytes`.
    Local,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Variable {
    pub name: String,
    /// `Global` or `Shared`.
    pub space: Space,
    pub bytes: u64,
    /// The type of an element, for naming an index and showing a value.
    pub element: Type,
    /// The first bytes. The rest of a global is 0, and the rest of a shared one is uninitialised.
    pub initial: Vec<u8>,
    /// This is another virtual address of that variable.
    pub alias_of: Option<VariableId>,
    /// Constant memory or a kernel parameter: only the cost differs.
    pub constant: bool,
    pub span: Span,
}

impl Variable {
    /// An array of `length` elements with no initialiser.
    pub fn new(name: impl Into<String>, space: Space, element: Type, length: u64) -> Self {
        Variable {
            name: name.into(),
            space,
            bytes: length.saturating_mul(element.bytes().into()),
            element,
            initial: Vec::new(),
            alias_of: None,
            constant: false,
            span: Span::default(),
        }
    }

    /// The value of `bytes` bytes before any write.
    pub fn initial_value(&self, offset: u32, bytes: u32) -> u64 {
        let known = self.initial.iter().skip(offset as usize).take(bytes as usize);
        known.rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
    }
}

/// The variables, laid out in one generic address space.
///
/// Local and shared addresses fit in 31 bits and are the same in their own state space, so `cvta`
/// changes nothing. Gaps between variables expose an access that runs off an end.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Memory {
    variables: Vec<Variable>,
    addresses: Vec<u64>,
    shared: Vec<VariableId>,
}

/// A resolved address in global or shared memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    /// The variable that holds the bytes; never an alias.
    pub variable: VariableId,
    /// The `Placement::cta` that owns a shared variable; 0 for a global.
    pub owner: u32,
    pub offset: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BadAddress {
    /// Near this variable, at this many bytes from its start.
    Outside(VariableId, i64),
    Wild,
    Misaligned,
}

const GLOBAL_SHIFT: u32 = 36;
const SHARED_BASE: u64 = 0x4000_0000;
/// Above this bit a shared address has 0 for the thread's own CTA, or 1 + a rank in its cluster.
const RANK_SHIFT: u32 = 25;
const SHARED_OFFSET: u64 = (1 << RANK_SHIFT) - 1;
const SHARED_GAP: u64 = 1 << 14;

impl Memory {
    /// The address of the first byte of a thread's local memory.
    pub const LOCAL_BASE: u64 = 0x2000_0000;
    /// The largest global variable.
    pub const MAX_VARIABLE_BYTES: u64 = 1 << 31;

    pub fn declare(&mut self, variable: Variable) -> Result<VariableId, Error> {
        let id = VariableId(self.variables.len() as u32);
        let (address, room) = if variable.space == Space::Shared {
            let end = |&last: &VariableId| self.address(last) + self.variable(last).bytes;
            let free = self.shared.last().map_or(SHARED_BASE, end);
            let address = free.next_multiple_of(SHARED_GAP) + SHARED_GAP;
            (address, (SHARED_BASE + SHARED_OFFSET).saturating_sub(address))
        } else {
            (u64::from(id.0 + 1) << GLOBAL_SHIFT, Self::MAX_VARIABLE_BYTES)
        };
        if variable.bytes > room {
            let message = format!("`{}` is too large: the limit is {room} bytes", variable.name);
            return Err(Error::at(variable.span, message));
        }
        if variable.space == Space::Shared {
            self.shared.push(id);
        }
        self.variables.push(variable);
        self.addresses.push(address);
        Ok(id)
    }

    pub fn variables(&self) -> &[Variable] {
        &self.variables
    }

    pub fn variable(&self, id: VariableId) -> &Variable {
        &self.variables[id.index()]
    }

    pub fn set_initial(&mut self, id: VariableId, bytes: Vec<u8>) {
        self.variables[id.index()].initial = bytes;
    }

    pub fn set_element(&mut self, id: VariableId, element: Type) {
        self.variables[id.index()].element = element;
    }

    pub fn address(&self, id: VariableId) -> u64 {
        self.addresses[id.index()]
    }

    #[inline]
    pub fn space_of(address: u64) -> Space {
        match address {
            Self::LOCAL_BASE..SHARED_BASE => Space::Local,
            SHARED_BASE..0x8000_0000 => Space::Shared,
            _ => Space::Global,
        }
    }

    /// `mapa`: the same shared byte in the CTA of the cluster that has this rank.
    pub fn in_cta_of_rank(address: u64, rank: u64) -> u64 {
        SHARED_BASE | ((rank & 0xffff_ffff).min(30) + 1) << RANK_SHIFT | address & SHARED_OFFSET
    }

    /// The rank that a shared address names; `None` for the thread's own CTA.
    pub fn rank_of(address: u64) -> Option<u32> {
        ((address >> RANK_SHIFT & 31) as u32).checked_sub(1)
    }

    /// The variable, alias or not, nearest to a global or shared address, and the offset from it.
    #[inline]
    pub fn nearest(&self, address: u64) -> Option<(VariableId, i64)> {
        if Self::space_of(address) == Space::Shared {
            let own = SHARED_BASE | address & SHARED_OFFSET;
            let starts_before = |&id: &VariableId| self.address(id) <= own + SHARED_GAP / 2;
            let index = self.shared.partition_point(starts_before).checked_sub(1)?;
            let id = self.shared[index];
            return Some((id, own.wrapping_sub(self.address(id)) as i64));
        }
        let slot = address.wrapping_add(1 << (GLOBAL_SHIFT - 1)) >> GLOBAL_SHIFT;
        let id = VariableId((slot as u32).checked_sub(1)?);
        let global = self.variables.get(id.index())?.space == Space::Global;
        global.then(|| (id, address.wrapping_sub(self.address(id)) as i64))
    }

    /// `x`, `a[3]` or `a+13`.
    pub fn name_of(&self, place: Place) -> String {
        let Variable { name, element, bytes, .. } = self.variable(place.variable);
        match (place.offset, element.bytes()) {
            (0, size) if u64::from(size) == *bytes => name.clone(),
            (offset, size) if offset % size == 0 => format!("{name}[{}]", offset / size),
            (offset, _) => format!("{name}+{offset}"),
        }
    }
}

impl Program {
    /// Where a thread's access to global or shared memory lands, and the variable that it names,
    /// which differs from the place's for an alias. It must be aligned to its size, up to 16.
    #[inline]
    pub fn resolve(
        &self,
        thread: &Thread,
        address: u64,
        bytes: u32,
    ) -> Result<(Place, VariableId), BadAddress> {
        let (named, offset) = self.memory.nearest(address).ok_or(BadAddress::Wild)?;
        let variable = self.memory.variable(named);
        if offset < 0 || offset as u64 + u64::from(bytes) > variable.bytes {
            return Err(BadAddress::Outside(named, offset));
        }
        if offset & ((1 << bytes.trailing_zeros().min(4)) - 1) != 0 {
            return Err(BadAddress::Misaligned);
        }
        let owner = match (variable.space, Memory::rank_of(address)) {
            (Space::Shared, None) => thread.placement.cta,
            (Space::Shared, Some(rank)) if rank < thread.cluster_size.into() => {
                thread.placement.cta - u32::from(thread.cluster_rank) + rank
            }
            (Space::Shared, Some(_)) => return Err(BadAddress::Wild),
            _ => 0,
        };
        let place =
            Place { variable: variable.alias_of.unwrap_or(named), owner, offset: offset as u32 };
        Ok((place, named))
    }
}
