//! The two ways to give a test its threads: a body for each, or a kernel and its launches.

use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::expression::compound_assignment;
use super::types::{Object, Ty};
use super::value::Value;
use super::{BodyState, Parser, needs_cu_file};
use crate::program::{BodyId, Error, Launch, Program, Seat, Span};
use crate::syntax::cursor::{Cursor, Kind, Token};
use crate::syntax::limits;

/// Each launch lowers its kernel afresh, with the arguments in place.
const MOST_LAUNCHES: usize = 256;

/// The levels of a placement, widest first.
const LEVELS: [&[&str]; 5] =
    [&["gpu", "device"], &["cluster"], &["block", "cta"], &["warp"], &["lane"]];

#[derive(Clone)]
pub struct Kernel<'a> {
    cluster: [u32; 3],
    parameters: Vec<(Token<'a>, Object)>,
    /// Stands at the opening brace.
    body: Cursor<'a>,
}

/// A placement as written.
pub struct Written {
    /// A number or nothing for each of `LEVELS`.
    levels: [Option<u32>; 5],
    span: Span,
}

/// Levels wider than the narrowest one named are 0, and narrower ones are the thread's own.
pub fn seat(placements: &[Written], program: &mut Program) -> Result<(), Error> {
    let named: FxHashSet<u32> = placements.iter().filter_map(|it| it.levels[2]).collect();
    let mut free = (1..).filter(|block| !named.contains(block));
    let seat = |written: &Written| {
        let [gpu, cluster, block, warp, lane] = written.levels;
        let warp = warp.or(lane.and(Some(0)));
        let cta = block.or(warp.and(Some(0))).or_else(|| free.next()).unwrap_or_default();
        Seat { gpu: gpu.unwrap_or(0), cluster, cta, warp, lane }
    };
    let seats = placements.iter().map(seat).collect_vec();
    program.seat_threads(&seats).map_err(|error| {
        let fits = |&last: &usize| Program::default().seat_threads(&seats[..=last]).is_ok();
        let first_misfit = (0..seats.len() - 1).collect_vec().partition_point(fits);
        Error::at(placements[first_misfit].span, error.message)
    })
}

/// Steps over a body, and gives the names that it may change after their declaration.
fn skip_body<'a>(cursor: &mut Cursor<'a>) -> Result<FxHashSet<&'a str>, Error> {
    let opening = cursor.expect("{")?;
    let mut assigned = FxHashSet::default();
    let (mut depth, mut before) = (1, ["{", "{"]);
    while depth > 0 {
        let token = cursor.bump();
        match token.text {
            "{" => depth += 1,
            "}" => depth -= 1,
            _ if token.kind == Kind::End => return Err(opening.error("this `{` is never closed")),
            _ => {}
        }
        let next = cursor.peek().text;
        let assigns = next == "=" || compound_assignment(next).is_some();
        if assigns && before[1] != "*"
            || [before[1], next].iter().any(|text| matches!(*text, "++" | "--"))
            || before[0].starts_with("compare_exchange")
        {
            assigned.insert(token.text);
        }
        before = [before[1], token.text];
    }
    Ok(assigned)
}

/// The number of a thread called `P3`.
pub fn thread_number(name: &str) -> Option<usize> {
    name.strip_prefix('P')?.parse().ok()
}

impl<'a> Parser<'a> {
    /// `P0 @ block 1, warp 0 { ... }`.
    pub(super) fn placed_thread(&mut self, program: &mut Program) -> Result<Written, Error> {
        let (name, number) = (self.cursor.bump(), program.bodies.len());
        if thread_number(name.text) != Some(number) {
            return Err(name.error(format!("threads are numbered in order: this is `P{number}`")));
        }
        let mut levels = [None; 5];
        if self.cursor.eat("@") {
            while levels == [None; 5] || !self.cursor.at("{") {
                let word = self.cursor.peek();
                let level = LEVELS.iter().position(|names| names.contains(&word.text));
                let known = "`gpu`, `cluster`, `block`, `warp` or `lane`";
                let level = level.ok_or_else(|| self.cursor.expected(known))?;
                self.cursor.bump();
                if levels[level].replace(self.cursor.count("a number")?).is_some() {
                    return Err(word.error(format!("this thread has a {} already", word.text)));
                }
                self.cursor.eat(",");
            }
        } else if !self.cursor.at("{") {
            return Err(self.cursor.expected("a placement such as `@ block 0`, or `{`"));
        }
        let span = self.cursor.since(name).span;
        self.lower_body(Vec::new(), program)?;
        Ok(Written { levels, span })
    }

    /// `__global__ void name(...) { ... }`, whose body is read when it is launched.
    pub(super) fn kernel(&mut self) -> Result<(Token<'a>, Kernel<'a>), Error> {
        let mut cluster = [1; 3];
        loop {
            if self.cursor.eat("__cluster_dims__") {
                cluster = self.sides()?;
            } else if self.cursor.eat("__launch_bounds__") {
                self.arguments()?;
            } else if !(self.cursor.eat("__global__") || self.cursor.eat("void")) {
                break;
            }
        }
        let name = self.cursor.word("the name of the kernel")?;
        if !self.cursor.eat("(") {
            return Err(name.error("a kernel is declared `__global__ void name(...)`"));
        }
        if self.cursor.at("void") && self.cursor.peek_ahead(1).text == ")" {
            self.cursor.bump();
        }
        let parameters = self.list(")", |parser| {
            let base = parser.specifiers()?.object;
            let object = parser.pointers(base);
            let name = parser.cursor.word("the name of a parameter")?;
            Ok(match parser.bounds(object)? {
                Object { ty: Ty::Array(element, _), .. } => (name, Ty::Pointer(element).into()),
                object => (name, object),
            })
        })?;
        let body = self.cursor.clone();
        skip_body(&mut self.cursor)?;
        Ok((name, Kernel { cluster, parameters, body }))
    }

    /// One to three sizes in brackets.
    fn sides(&mut self) -> Result<[u32; 3], Error> {
        let opening = self.cursor.expect("(")?;
        let given = self.list(")", Self::size)?;
        let sides = given.into_iter().pad_using(3, |_| 1).collect_array();
        sides.ok_or_else(|| self.cursor.since(opening).error("a shape has at most three sides"))
    }

    fn shape(&mut self) -> Result<[u32; 3], Error> {
        if self.cursor.eat("dim3") { self.sides() } else { Ok([self.size()?, 1, 1]) }
    }

    /// `name<<<grid, block>>>(arguments)`.
    pub(super) fn launch(&mut self, program: &mut Program) -> Result<(), Error> {
        let name = self.cursor.word("the name of a kernel")?;
        let unknown = || name.error(format!("there is no kernel `{}`", name.text));
        let kernel = self.kernels.get(name.text).cloned().ok_or_else(unknown)?;
        if program.launches.len() == MOST_LAUNCHES {
            return Err(name.error(format!("too many launches: the limit is {MOST_LAUNCHES}")));
        }
        self.cursor.expect("<<<")?;
        let grid = self.shape()?;
        self.cursor.expect(",")?;
        let block = self.shape()?;
        if self.cursor.at(",") {
            return Err(needs_cu_file(self.cursor.peek(), "dynamic shared memory and streams"));
        }
        self.cursor.expect(">>>")?;
        let arguments = if self.cursor.at("(") { self.arguments()? } else { Vec::new() };
        let call = self.cursor.since(name);
        let (wanted, given) = (kernel.parameters.len(), arguments.len());
        if wanted != given {
            let message = format!("`{}` takes {wanted} argument(s), not {given}", name.text);
            return Err(call.error(message));
        }
        for argument in &arguments {
            argument.constant().map_err(|mut error| {
                error.message += ": a number, an array, or an address such as `&x`";
                error
            })?;
        }
        let resume = std::mem::replace(&mut self.cursor, kernel.body);
        let body =
            self.lower_body(kernel.parameters.into_iter().zip(arguments).collect(), program)?;
        self.cursor = resume;
        let (kernel, cluster) = (name.text.into(), kernel.cluster);
        let launch = Launch { kernel, grid, block, cluster, dynamic_shared_bytes: 0 };
        program.launch_grid(launch, body).map_err(|error| call.error(error.message))
    }

    fn lower_body(
        &mut self,
        parameters: Vec<((Token<'a>, Object), Value)>,
        program: &mut Program,
    ) -> Result<BodyId, Error> {
        let opening = self.cursor.peek();
        self.code = Default::default();
        self.body =
            BodyState { assigned: skip_body(&mut self.cursor.clone())?, ..Default::default() };
        self.scoped(|parser| {
            for ((name, mut object), argument) in parameters {
                object.constant |= !parser.body.assigned.contains(name.text);
                let meaning = parser.local(name, object, Some(argument))?;
                parser.bind(name, meaning)?;
            }
            parser.statements()
        })?;
        let finished = std::mem::take(&mut self.body);
        finished.targets.check_placed()?;
        self.locals.push(finished.locals);
        let body = std::mem::take(&mut self.code).finish();
        self.instructions += body.code.len();
        if self.instructions > limits::INSTRUCTIONS {
            let message = format!("too many instructions: the limit is {}", limits::INSTRUCTIONS);
            return Err(opening.error(message));
        }
        program.bodies.push(body);
        Ok(BodyId(program.bodies.len() as u32 - 1))
    }
}
