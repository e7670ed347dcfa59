//! `.cu` files. nvcc does the C++, that of the launches and the condition included.

mod compiler;
mod evaluate;
mod harness;
mod headers;

use itertools::Itertools;

use super::cleanup::{Inlined, Reuse};
use super::condition::{self, one_line};
use super::cursor::Token;
use super::directive::Directives;
use super::module::call::{LAUNCH_ARGUMENTS, LAUNCH_RECORD};
use super::module::inline::{self, Start};
use super::module::launch::LaunchText;
use super::module::linker::Linker;
use super::module::text::Module;
use super::module::{self, Call, elements};
use super::{Compiled, Options, Purpose};
use crate::program::{Condition, Dialect, Error, Formula, Observed, Program, Subject, Type};
pub use compiler::Assembler;
use compiler::Compiler;
use evaluate::{Evaluator, Globals, Path, Value};
use harness::{Atom, Harness, Shape};

/// Reads a `.cu` file into `program`, which has its source already.
pub fn parse<'a>(
    text: &'a str,
    options: &'a Options,
    purpose: Purpose,
    program: &mut Program,
) -> Result<Option<Compiled>, Error> {
    let mut directives = Directives::for_kernels(text, options, program)?;
    program.dialect = Dialect::CudaSource;
    if directives.launches.is_empty() {
        let example = "kernel<<<2, 32>>>(ARGUMENTS)";
        return Err(Error::new(format!(
            "nothing is launched: add `// litmus: launch {example}` or give `--launch '{example}'`"
        )));
    }
    let path = std::path::absolute(&program.sources[0].path).unwrap_or_default();
    let path = path.to_string_lossy();
    let others = program.sources[1..].iter().map(|source| &*source.path);
    let mut harness = Harness::new(text, std::iter::once(&*path).chain(others).collect());
    let launches: Vec<_> =
        directives.launches.iter().cloned().map(LaunchText::parse).try_collect()?;
    let launchers = launches.iter().map(|launch| harness.launch(launch)).collect_vec();
    let locations =
        directives.locations.as_mut().map(|cursor| harness.locations(cursor.rest())).transpose()?;
    let filter =
        directives.filter.as_mut().map(|cursor| harness.formula(cursor.rest())).transpose()?;
    let mut claim = None;
    if let Some(cursor) = &mut directives.condition {
        let (first, quantifier, formula) =
            (cursor.peek(), condition::quantifier(cursor)?, cursor.rest());
        claim = Some((
            quantifier,
            harness.formula(formula)?,
            one_line(formula.text),
            cursor.since(first).span,
        ));
    }

    let compiler = Compiler::new(&harness.source, &path, options)?;
    let (plain, fast) = std::thread::scope(|scope| {
        let compile = |optimise| compiler.compile(optimise, &program.sources);
        let fast = (purpose == Purpose::Timing).then(|| scope.spawn(move || compile(true)));
        (
            compile(false),
            fast.map(|fast| fast.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))),
        )
    });
    let (plain, fast) = (plain?, fast.transpose()?.unwrap_or_default());

    let module = Module::parse(&plain).map_err(in_generated_ptx)?;
    let mut linker = Linker::new(program.sources.clone(), Some(path.into()));
    let mut reader = Reader { module: &module, linker: &mut linker, observed: Vec::new() };
    let calls: Vec<Call> = (launches.iter().zip(&launchers).enumerate())
        .map(|(index, (launch, kernel))| reader.launch(launch, kernel, index == 0))
        .try_collect()?;
    module::launch_all(&module, reader.linker, &calls, Reuse::Freely, program)?;
    locations.map(|shape| reader.formula(&shape)).transpose()?;
    program.filter = filter.map(|shape| reader.formula(&shape)).transpose()?;
    if let Some((quantifier, shape, text, span)) = claim {
        program.condition =
            Some(Condition { quantifier, formula: reader.formula(&shape)?, text, span });
    }
    program.observed = reader.observed;
    name_columns(&mut linker, program);
    headers::hide_toolkit(program, &module);
    headers::read(program)?;

    let module = Module::parse(&fast).map_err(in_generated_ptx)?;
    module::finish(&module, without_harness(&fast, &module), linker, &calls, purpose, program)
}

fn in_generated_ptx(error: Error) -> Error {
    let line = error.span.unwrap_or_default().line;
    Error::new(format!("at line {line} of the PTX that nvcc made: {}", error.message))
}

/// The driver would need the device runtime to load our launching kernels.
fn without_harness(ptx: &str, module: &Module) -> String {
    let ours =
        module.functions.values().filter(|routine| routine.name.text.starts_with(harness::PREFIX));
    let gaps = ours.map(|routine| routine.extent.clone()).sorted_by_key(|gap| gap.start);
    let edges = gaps.flat_map(|gap| [gap.start, gap.end]);
    std::iter::once(0)
        .chain(edges)
        .chain([ptx.len()])
        .tuples()
        .map(|(start, end)| &ptx[start..end])
        .collect()
}

/// Names by its place each column that the condition reached through a call or a pointer.
fn name_columns(linker: &mut Linker, program: &mut Program) {
    let untyped = linker.untyped.clone();
    elements::infer(linker, &program.bodies);
    for column in &mut program.observed {
        let Subject::Memory(place) = column.subject else { continue };
        let variable = linker.memory.variable(place.variable);
        let whole = variable.bytes == u64::from(column.ty.bytes());
        if whole
            || untyped.contains(&place.variable) && variable.element.bytes() == column.ty.bytes()
        {
            linker.memory.set_element(place.variable, column.ty);
        }
        if column.name.is_empty() {
            column.name = linker.memory.name_of(place);
        }
    }
}

/// Reads the results of the harness.
struct Reader<'r, 'a> {
    module: &'r Module<'a>,
    linker: &'r mut Linker,
    observed: Vec<Observed>,
}

fn unevaluated(text: Token) -> impl Fn(Error) -> Error {
    move |error| text.error(format!("cannot evaluate this: {}", error.message))
}

impl Reader<'_, '_> {
    fn assemble(&mut self, kernel: &str, arguments: &[Vec<u8>]) -> Result<Inlined, Error> {
        let kernel =
            self.module.functions.get(kernel).ok_or_else(|| Error::new("nvcc left it out"))?;
        let start = Start { arguments, dynamic_shared_bytes: 0, is_harness: true };
        Ok(inline::inline(self.module, self.linker, kernel, start)?.0)
    }

    fn launch(&mut self, launch: &LaunchText, launcher: &str, first: bool) -> Result<Call, Error> {
        let mut ended = Vec::new();
        let launcher = self.assemble(launcher, &[]).map_err(unevaluated(launch.whole))?;
        let globals = if first { Globals::Initial } else { Globals::Unknown };
        let keep = &mut |path| {
            ended.push(path);
            Ok(())
        };
        Evaluator { memory: &self.linker.memory, globals }
            .run(&launcher, keep)
            .map_err(unevaluated(launch.whole))?;
        let read = |address, ty| {
            ended[0].read(address, ty).ok().and_then(|value| value.constant()).unwrap_or(0)
        };
        let symbol = self.linker.function_at(read(LAUNCH_RECORD, Type::U64));
        let kernel = symbol.and_then(|symbol| self.module.functions.get(symbol));
        let kernel =
            kernel.ok_or_else(|| launch.kernel.error("this file does not define the kernel"))?;
        let shape = |field: u64| {
            [0, 4, 8].map(|axis| read(LAUNCH_RECORD + 16 * field + axis, Type::U32) as u32)
        };
        let mut end = LAUNCH_ARGUMENTS;
        let arguments = kernel.parameters.iter().map(|parameter| {
            let start = end.next_multiple_of(parameter.alignment);
            end = start + parameter.bytes();
            (start..end).map(|address| read(address, Type::U8) as u8).collect()
        });
        let mut call =
            launch.call(kernel, [shape(1), shape(2)], shape(3)[0], arguments.collect())?;
        call.launch.kernel = one_line(launch.kernel.text);
        Ok(call)
    }

    fn formula(&mut self, shape: &Shape) -> Result<Formula, Error> {
        Ok(match shape {
            Shape::Atom(atom) => self.atom(atom).map_err(unevaluated(atom.text))?,
            Shape::Not(inner) => Formula::Not(Box::new(self.formula(inner)?)),
            Shape::All(parts) => {
                Formula::All(parts.iter().map(|part| self.formula(part)).try_collect()?)
            }
            Shape::Any(parts) => {
                Formula::Any(parts.iter().map(|part| self.formula(part)).try_collect()?)
            }
        })
    }

    fn atom(&mut self, atom: &Atom) -> Result<Formula, Error> {
        let kernel = self.assemble(&atom.kernel, &[LAUNCH_RECORD.to_le_bytes().into()])?;
        let known = self.observed.len();
        let (mut ways, mut signs) = (Vec::new(), Vec::new());
        let mut evaluator =
            Evaluator { memory: &self.linker.memory, globals: Globals::Final(&mut self.observed) };
        evaluator.run(&kernel, &mut |path: Path| {
            let word = |index: usize| path.read(LAUNCH_RECORD + 4 * index as u64, Type::U32);
            signs = (1..=atom.paths.len()).map(word).try_collect()?;
            match word(0)? {
                Value::Constant(0) => {}
                truth => ways.push(Formula::All(
                    path.conditions().chain([Formula::Holds(truth.term())]).collect(),
                )),
            }
            Ok(())
        })?;
        for (path, sign) in atom.paths.iter().zip(signs) {
            self.name_column(known, path.text, sign.constant());
        }
        Ok(Formula::Any(ways))
    }

    /// Gives `path` to the new column in its variable, if there is only one that it can be.
    fn name_column(&mut self, known: usize, path: &str, sign: Option<u64>) {
        let root = path.split(['[', '.']).next().and_then(|root| root.rsplit("::").next());
        let in_root = |column: &&mut Observed| matches!(column.subject, Subject::Memory(place) if Some(&*self.linker.memory.variable(place.variable).name) == root.map(str::trim));
        let Ok(column) = self.observed[known..].iter_mut().filter(in_root).exactly_one() else {
            return;
        };
        if column.name.is_empty() && sign != Some(0) || column.ty.is_float() {
            column.name = one_line(path);
        }
        column.ty = match (sign, column.ty) {
            (Some(1), ty) => Type::unsigned(ty.bytes()),
            (Some(2), Type::U8) => Type::S8,
            (Some(2), Type::U16) => Type::S16,
            (_, ty) => ty,
        };
    }
}
