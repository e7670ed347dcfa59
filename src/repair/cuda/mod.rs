//! The knobs of CUDA text: a litmus test, whose spans are exact, or a `.cu` file, whose are not.
//!
//! Matching instructions to words is a guess in real C++. A wrong guess can lose a fix but cannot
//! give a false one, since the edited text is compiled and checked.

mod gaps;
mod intrinsic;
mod lines;
mod mention;
mod outline;
mod plain;
mod scopes;
mod volatile;

use std::ops::Range;

use itertools::Itertools;
use rustc_hash::FxHashMap;

pub(super) use self::lines::by_statement;
use self::mention::{Mention, What};
use self::outline::Outline;
use super::knob::{Effect, Kind, Knob, Setting, Splice, Spot};
use super::menu::Menu;
use super::ptx;
use super::text::Text;
use crate::program::{Dialect, Op, Operand, Order, Origin, Scope, Span};

struct Reader<'a> {
    text: &'a Text<'a>,
    menu: &'a Menu<'a>,
    outline: Outline<'a>,
    mentions: Vec<Mention>,
    /// Spans cover just their expressions.
    exact: bool,
}

pub(super) fn read(text: &Text, menu: &mut Menu) {
    let exact = menu.program.dialect == Dialect::CudaLitmus;
    let reader =
        Reader { text, menu, outline: Outline::new(text), mentions: mention::find(text), exact };
    let (knobs, gaps) = (reader.knobs(), gaps::find(text, &reader.outline, menu.program));
    let library = reader.has_library();
    menu.knobs.extend(knobs);
    menu.fill(gaps, &|op| spell(op, library));
}

/// A fence or a barrier as a CUDA statement, without its `;`.
fn spell(op: &Op, library: bool) -> Option<String> {
    Some(match *op {
        Op::Fence { order: Order::Sc, scope } => {
            format!("__threadfence{}()", ["_block", "_cluster", "", "_system"][scope as usize])
        }
        Op::Fence { order: Order::AcqRel, scope } if library && scope != Scope::Cluster => {
            let scope = scope.cuda_name()?;
            format!(
                "cuda::atomic_thread_fence(cuda::memory_order_acq_rel, cuda::thread_scope_{scope})"
            )
        }
        Op::Barrier(_) => "__syncthreads()".into(),
        Op::Warp { mask: Operand::Constant(lanes), .. } if lanes < u32::MAX.into() => {
            format!("__syncwarp({lanes:#x})")
        }
        Op::Warp { .. } => "__syncwarp()".into(),
        Op::ClusterWait => "__cluster_barrier_arrive(); __cluster_barrier_wait()".into(),
        _ => format!("asm volatile(\"{};\" ::: \"memory\")", ptx::spell(op)?),
    })
}

impl Reader<'_> {
    /// Whether the text may name libcu++.
    fn has_library(&self) -> bool {
        let includes = |at: usize| {
            ["<", "cuda", "/", "atomic"]
                .iter()
                .zip(at..)
                .all(|(word, at)| self.text.word(at) == *word)
        };
        self.exact || (0..self.text.tokens.len()).any(includes)
    }

    /// The scopes worth having, where a cluster's must be had as the device's.
    fn library_scopes(&self) -> Vec<Scope> {
        let widened = |scope| if scope == Scope::Cluster { Scope::Gpu } else { scope };
        self.menu.access_scopes().into_iter().map(widened).dedup().collect()
    }

    /// The tokens that an instruction at a span may have come from, with the macros that they use.
    fn region(&self, span: Span) -> Option<Vec<Range<usize>>> {
        let statement =
            self.outline.around(self.text.token_at(span)?).filter(|statement| statement.simple);
        let tokens = match statement {
            _ if self.exact
                && statement.is_none_or(|s| self.text.word(s.tokens.start) != "asm") =>
            {
                self.text.tokens_of(span)?
            }
            Some(statement) => statement.tokens.clone(),
            None if span.column == 0 => self.text.tokens_of_line(span.line),
            // The head of an `if` or a loop, without a body that shares its line.
            None => {
                let (start, line) =
                    (self.text.token_at(span)?, self.text.tokens_of_line(span.line));
                let starts = self.outline.statements.iter().map(|statement| statement.tokens.start);
                start..starts.filter(|&later| later > start).fold(line.end, usize::min)
            }
        };
        // A span ends with its line, and a call may go on.
        let calls = tokens.clone().filter(|&at| matches!(self.text.word(at), "(" | "["));
        let end = calls.map(|at| self.text.closing(at) + 1).fold(tokens.end, usize::max);
        Some(self.outline.expanded(self.text, tokens.start..end))
    }

    /// The mentions that an instruction may have come from, at the innermost frame that has any.
    fn suspects(&self, origin: &Origin, op: &Op) -> Vec<usize> {
        let at_frame = |span| {
            let region = self.region(span)?;
            let fits = |mention: &Mention| {
                region.iter().any(|tokens| tokens.contains(&mention.tokens.start))
                    && mention.accepts(self.text, op)
            };
            let suspects = self.mentions.iter().positions(fits).collect_vec();
            // A call's own words come after those of its arguments, or are its first.
            let own = suspects.iter().filter(|&&index| {
                let tokens = &self.mentions[index].tokens;
                tokens.start == region[0].start || self.exact && tokens.end + 1 >= region[0].end
            });
            let own = own.copied().collect_vec();
            [own, suspects].into_iter().find(|found| !found.is_empty())
        };
        origin.frames().find_map(at_frame).unwrap_or_default()
    }

    fn knobs(&self) -> Vec<Knob> {
        let (mut mentioned, mut plain, mut library) = (Vec::new(), Vec::new(), Vec::new());
        let mut volatile = Vec::new();
        // Where one statement has several suspects, its instructions take them in turn.
        let mut turns = FxHashMap::<(Vec<usize>, &[Span]), usize>::default();
        for (body, code) in self.menu.program.bodies.iter().map(|body| &body.code).enumerate() {
            for (pc, instruction) in code
                .iter()
                .enumerate()
                .filter(|(_, i)| !matches!(i.op, Op::Compute { .. } | Op::Branch { .. }))
            {
                let (op, origin, spot) = (&instruction.op, &instruction.origin, (body, pc));
                let suspects = self.suspects(origin, op);
                let turn = turns.entry((suspects.clone(), &origin.callers)).or_default();
                let mention = turn.checked_rem(suspects.len()).map(|turn| suspects[turn]);
                *turn += usize::from(
                    !matches!(op, Op::Fence { .. })
                        || mention.is_some_and(|m| self.mentions[m].what == What::Fence),
                );
                mentioned.extend(mention.map(|mention| (mention, spot)));
                let of_library = mention.is_none_or(|m| {
                    matches!(self.mentions[m].what, What::Order | What::NoOrder | What::Operator(_))
                });
                match *op {
                    Op::Load { access, .. } | Op::Store { access, .. }
                        if matches!(access.order, Order::Weak | Order::Volatile) =>
                    {
                        let written = self
                            .plain_at(origin.span, op)
                            .filter(|_| mention.is_none() && !access.non_coherent);
                        plain.extend(written.map(|written| (written, spot)));
                        if access.order == Order::Volatile && mention.is_none() {
                            volatile.extend(self.region(origin.span).map(|region| (spot, region)));
                        }
                    }
                    Op::Load { access, .. }
                    | Op::Store { access, .. }
                    | Op::Atomic { access, .. }
                        if of_library =>
                    {
                        library.extend(
                            self.region(origin.in_user_file())
                                .map(|region| (spot, access.scope, region)),
                        );
                    }
                    Op::Fence { scope, .. } if of_library => {
                        library.extend(
                            self.region(origin.in_user_file()).map(|region| (spot, scope, region)),
                        );
                    }
                    _ => {}
                }
            }
        }
        let mentioned = mentioned.into_iter().into_group_map().into_iter().sorted();
        let mut knobs = mentioned
            .filter_map(|(index, spots)| self.knob(&self.mentions[index], spots))
            .collect_vec();
        knobs.extend(self.scope_knobs(&library));
        // These come first, as an access that is rewritten keeps its new order whatever they say.
        knobs.extend(self.volatile_knobs(&volatile));
        let same = plain
            .iter()
            .into_group_map_by(|(written, _)| (written.lvalue.start, written.lvalue.end));
        for same in same.into_values().sorted_by_key(|same| same[0].1) {
            knobs.extend(self.plain_knob(&same[0].0, same.iter().map(|(_, spot)| *spot).collect()));
        }
        knobs
    }

    fn knob(&self, mention: &Mention, spots: Vec<Spot>) -> Option<Knob> {
        let (text, op) = (self.text, self.menu.op(*spots.last()?));
        let (bytes, written) =
            (text.bytes(mention.tokens.clone()), text.slice(mention.tokens.clone()));
        let span = text.tokens[mention.tokens.start].span;
        let renamed = |name: String, effect| {
            Setting::new(&name, effect, vec![Splice::new(bytes.clone(), &name)])
        };
        let (kind, own, others) = match (&mention.what, op.access()) {
            (What::Opcode(bytes), _) => {
                return ptx::qualifiers(text, self.menu, bytes.clone(), span, spots);
            }
            (What::Fence | What::Barrier | What::GroupSync, _) => {
                if spots.iter().any(|&spot| self.menu.alternatives(spot).is_none()) {
                    return None;
                }
                let (kind, others) = self.menu.alternatives(spots[0])?;
                let others = others.into_iter().filter_map(|op| {
                    Some(renamed(spell(&op, self.has_library())?, Effect::Put(Some(op))))
                });
                let others = self
                    .removal(mention)
                    .map(|splice| Setting::absent(vec![splice]))
                    .into_iter()
                    .chain(others);
                (kind, Effect::Put(Some(op.clone())), others.collect_vec())
            }
            (What::Arrival, _) => {
                let relaxed = written.ends_with("_relaxed");
                let order = |relaxed| {
                    Effect::Qualify(
                        Some(if relaxed { Order::Relaxed } else { Order::Release }),
                        None,
                    )
                };
                let other =
                    format!("__cluster_barrier_arrive{}", if relaxed { "" } else { "_relaxed" });
                (Kind::Arrival, order(relaxed), vec![renamed(other, order(!relaxed))])
            }
            (What::Intrinsic, Some((_, access))) => {
                let own = Effect::Qualify(Some(access.order), Some(access.scope));
                (Kind::Access, own, self.intrinsic_settings(mention.tokens.start, op)?)
            }
            (What::Order | What::NoOrder | What::Operator(_), Some((_, access))) => {
                return self.order_knob(mention, spots, access.order);
            }
            _ => return None,
        };
        let own = Setting::new(written.split_whitespace().join(" "), own, Vec::new());
        Some(Knob::new(kind, span, spots, [own].into_iter().chain(others)))
    }

    fn order_knob(&self, mention: &Mention, spots: Vec<Spot>, order: Order) -> Option<Knob> {
        let (text, Range { start, end }) = (self.text, mention.tokens.clone());
        let fenced = spots.iter().any(|&spot| matches!(self.menu.op(spot), Op::Fence { .. }));
        let name = |order: Order| format!("memory_order_{}", order.cuda_name());
        let own = if fenced { Order::Sc } else { order };
        let orders = Menu::orders(self.menu.op(spots[spots.len() - 1]));
        let settings = [own].into_iter().chain(orders.iter().copied()).map(|order| {
            let word = |at: usize, order| Splice::new(text.bytes(at..at + 1), name(order));
            let on_failure = if order.acquires() { Order::Acquire } else { Order::Relaxed };
            let splices = match mention.what {
                What::Order if end > start + 1 => {
                    vec![word(start, order), word(end - 1, on_failure)]
                }
                What::Order => vec![word(start, order)],
                What::Operator(member) => self.as_member(end, member, &name(order))?,
                _ => {
                    let comma = if text.word(start - 1) == "(" { "" } else { ", " };
                    vec![Splice::insert(
                        text.tokens[start].offset,
                        format!("{comma}cuda::{}", name(order)),
                    )]
                }
            };
            Some(Setting::new(name(order), Effect::Qualify(Some(order), None), splices))
        });
        Some(Knob::new(
            Kind::Access,
            text.tokens[start].span,
            spots,
            settings.collect::<Option<Vec<_>>>()?,
        ))
    }

    /// Turns the operator at a token, which follows an atomic, into a member call with an order.
    fn as_member(&self, operator: usize, member: &str, order: &str) -> Option<Vec<Splice>> {
        let text = self.text;
        let object_end = text.bytes(operator - 1..operator).end;
        if member == "load" {
            return Some(vec![Splice::insert(object_end, format!(".load(cuda::{order})"))]);
        }
        let ends = |&at: &usize| matches!(text.word(at), ";" | ")");
        let end = text.outermost(operator + 1..text.tokens.len()).find(ends)?;
        let step = if end == operator + 1 { "1" } else { "" };
        Some(vec![
            Splice::new(object_end..text.tokens[operator + 1].offset, format!(".{member}({step}")),
            Splice::new(text.bytes(end..end + 1), format!(", cuda::{order}){}", text.word(end))),
        ])
    }

    /// Takes a call out. Where it is the bare body of an `if` or a loop, empty braces stay.
    fn removal(&self, mention: &Mention) -> Option<Splice> {
        let (text, Range { start, end }) = (self.text, mention.tokens.clone());
        let previous = (0..start).rfind(|&at| text.word(at) != "\\")?;
        let bytes = (text.word(end) == ";").then(|| text.bytes(start..end + 1))?;
        let in_block = matches!(text.word(previous), ";" | "{" | "}");
        Some(if in_block { text.remove(bytes) } else { Splice::new(bytes, "{}") })
    }
}
