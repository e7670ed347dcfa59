//! A picture of an execution, before any layout.

/// Events in columns, one column for each thread, and arrows between them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Diagram {
    /// The threads that have something to show.
    pub columns: Vec<Column>,
    /// From top to bottom: in program order, and writes before their readers where that can be.
    pub nodes: Vec<Node>,
    /// Program order is left out, unless it is a step of a chain.
    pub arrows: Vec<Arrow>,
    /// The events of the execution that are not shown.
    pub omitted: usize,
}

/// One thread.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    /// The thread's name, with its place if the name does not give that.
    pub heading: String,
}

/// One box.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Node {
    /// An index into `Diagram::columns`.
    pub column: usize,
    /// Its part in the story.
    pub kind: NodeKind,
    /// What happens, as in `write x = 1`.
    pub text: String,
    /// The line and its code; empty for an absent link.
    pub source: String,
    /// What is wrong with it, if anything.
    pub flaw: Option<&'static str>,
}

/// The part that a box plays.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeKind {
    /// Something that a thread does.
    Event,
    /// A link that is not there, at the place where it would stand.
    Absent,
    /// Where a thread fails or is stuck.
    Ending,
}

/// One relation between two boxes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Arrow {
    /// An index into `Diagram::nodes`.
    pub from: usize,
    /// An index into `Diagram::nodes`.
    pub to: usize,
    /// The relation.
    pub kind: ArrowKind,
}

/// What an arrow says of the box that it leaves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ArrowKind {
    /// Program order, a barrier, or the issue or completion of a copy.
    Before,
    /// Reads-from.
    ReadsFrom,
    /// Synchronizes-with.
    Synchronizes,
    /// From-read: the read takes an older value.
    Misses,
    /// Coherence.
    Overwritten,
    /// An address, data or control dependency.
    Feeds,
    /// A data race, which has no direction.
    Race,
    /// Two events that must be ordered and are not.
    Unordered,
}

impl ArrowKind {
    /// The words that join the two boxes into a sentence.
    pub fn label(self) -> &'static str {
        match self {
            ArrowKind::Before => "comes before",
            ArrowKind::ReadsFrom => "is read by",
            ArrowKind::Synchronizes => "synchronizes with",
            ArrowKind::Misses => "misses",
            ArrowKind::Overwritten => "is overwritten by",
            ArrowKind::Feeds => "decides",
            ArrowKind::Race => "races with",
            ArrowKind::Unordered => "is not ordered with",
        }
    }
}
