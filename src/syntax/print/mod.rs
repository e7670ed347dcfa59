//! A program as the text of a litmus test headed `PTX`.

mod formula;
mod instruction;

use itertools::Itertools;

use super::directive::VERDICTS;
use super::ptx::spelling;
use crate::program::{
    Body, Expectation, Formula, Op, Program, Quantifier, Register, Space, Subject, ThreadId, Type,
    Variable, Warps,
};
use formula::Columns;
use instruction::{Printer, type_name};

/// Parsing the result gives the same test, apart from positions and the condition's `text`.
///
/// It is in Dartagnan's spelling wherever that can say the same. Columns cannot express local
/// memory, several launches or a grid of more than one dimension.
pub fn print(program: &Program) -> String {
    let printers = program.thread_ids().map(|id| Printer::new(program, program.body_of(id)));
    let printers = printers.collect_vec();
    let mut lines = vec![format!("PTX {}", program.name).trim_end().to_owned()];
    if !program.description.is_empty() {
        lines.push(format!("\"{}\"", program.description.replace('"', "'")));
    }
    lines.extend(directives(program));
    lines.push("{".into());
    lines.extend(program.memory.variables().iter().map(|variable| location(program, variable)));
    for (id, printer) in program.thread_ids().zip(&printers) {
        lines.extend(registers(program, id, printer));
    }
    lines.push("}".into());
    lines.extend(rows(program, &printers));

    let columns = Columns::new(program);
    let formulas = program.filter.iter().chain(program.condition.iter().map(|c| &c.formula));
    if !formula::mentions(formulas).into_iter().eq(0..program.observed.len()) {
        let names = (0..program.observed.len()).map(|index| columns.name(index));
        lines.push(format!("locations [{}]", names.format("; ")));
    }
    lines.extend(
        program.filter.iter().map(|filter| format!("filter ({})", columns.formula(filter))),
    );
    if let Some(condition) = &program.condition {
        let quantifier = match condition.quantifier {
            Quantifier::Exists => "exists",
            Quantifier::NotExists => "~exists",
            Quantifier::Forall => "forall",
        };
        lines.push(format!("{quantifier} ({})", columns.formula(&condition.formula)));
    }
    lines.join("\n") + "\n"
}

/// One instruction of `body`. A branch names its target by its index.
pub fn print_instruction(program: &Program, body: &Body, op: &Op) -> String {
    Printer::new(program, body).instruction(&[op], &|target| format!("LC{target}"))
}

/// A formula over the program's columns, without brackets round it.
pub fn print_formula(program: &Program, formula: &Formula) -> String {
    Columns::new(program).formula(formula)
}

fn directives(program: &Program) -> impl Iterator<Item = String> {
    let word = |&expectation: &Expectation| match expectation {
        Expectation::Finding(kind) => kind.name(),
        verdict => spelling::name(&VERDICTS, verdict).unwrap_or_default(),
    };
    let words = program.expectations.iter().map(word).join(" ");
    let expect = (!words.is_empty()).then(|| format!("// litmus: expect {words}"));
    let warps = program.warps.map(|warps| match warps {
        Warps::Lockstep => "// litmus: warp lockstep".into(),
        Warps::Independent => "// litmus: warp independent".into(),
    });
    expect.into_iter().chain(warps)
}

fn location(program: &Program, variable: &Variable) -> String {
    let Variable { name, element, space, .. } = variable;
    if let Some(original) = variable.alias_of {
        return format!("{name} @ generic aliases {};", program.memory.variable(original).name);
    }
    let mut accesses =
        program.bodies.iter().flat_map(|body| &body.code).flat_map(|i| i.op.access());
    let untyped = *element == Type::S64
        && accesses.all(|(_, access)| access.ty == Type::S64 && !access.continues_vector);
    let size = element.bytes();
    let value = |offset| {
        let bits = element.extend(variable.initial_value(offset, size));
        instruction::constant(program, bits, *element, "&")
    };
    let known = variable.initial.len().max(usize::from(*space == Space::Global)) as u32;
    let values = (0..known).step_by(size as usize).map(value).join(", ");
    let length = variable.bytes / u64::from(size);
    let mut text = String::from(if *space == Space::Shared { ".shared " } else { "" });
    if !untyped {
        text += &format!(".{} ", type_name(*element));
    }
    text + &match (length, values.is_empty()) {
        (1, true) => format!("{name};"),
        (1, false) => format!("{name}={values};"),
        (_, true) => format!("{name}[{length}];"),
        (_, false) => format!("{name}[{length}]={{{values}}};"),
    }
}

/// A type is written only where the parser would infer another for an observed register.
fn registers(program: &Program, id: ThreadId, printer: &Printer) -> Option<String> {
    let body = program.body_of(id);
    let declare = |(&value, register): (&u64, Register)| {
        let column = program.observed.iter().find(|c| c.subject == Subject::Register(id, register));
        let mut writers = body.code.iter().filter(|i| i.op.outputs().contains(&register));
        let inferred = writers.all(|writer| match writer.op {
            Op::Compute { function, ty, .. } => function.result_type(ty) == Type::S64,
            Op::Load { access, .. } | Op::Atomic { access, .. } => access.ty == Type::S64,
            _ => false,
        });
        let ty = column.map(|column| column.ty).filter(|&ty| ty != Type::S64 || !inferred);
        let value = instruction::constant(program, value, ty.unwrap_or(Type::S64), "&");
        let ty = ty.map(|ty| format!(".{} ", type_name(ty))).unwrap_or_default();
        format!("{ty}P{}:{}={value};", id.0, printer.register(register))
    };
    let line = body.registers.iter().zip((0..).map(Register)).map(declare).join(" ");
    (!line.is_empty()).then_some(line)
}

fn rows(program: &Program, printers: &[Printer]) -> Vec<String> {
    let threads = &program.threads;
    let clustered = threads.iter().any(|thread| thread.cluster_size > 1);
    let by_cta = threads.iter().sorted_by_key(|thread| thread.placement.cta);
    let own_warps = by_cta.zip(0..).all(|(t, index)| t.placement.warp == index && t.lane() == 0);
    let column = |((thread, printer), index): ((&crate::program::Thread, &Printer), usize)| {
        let place = thread.placement;
        let mut heading = format!("P{index}@cta {}", place.cta);
        if clustered {
            heading += &format!(",cluster {}", place.cluster);
        }
        heading += &format!(",gpu {}", place.gpu);
        if !own_warps {
            heading += &format!(",warp {},lane {}", place.warp, thread.lane());
        }
        std::iter::once(heading).chain(printer.cells(index)).collect_vec()
    };
    let columns = threads.iter().zip(printers).zip(0..).map(column).collect_vec();
    let widths = columns.iter().map(|cells| cells.iter().map(String::len).max().unwrap_or(0));
    let widths = widths.collect_vec();
    let row = |row: usize| {
        let cell = |(cells, &width): (&Vec<String>, &usize)| {
            format!(" {:width$} ", cells.get(row).map_or("", String::as_str))
        };
        columns.iter().zip(&widths).map(cell).join("|") + ";"
    };
    (0..columns.iter().map(Vec::len).fold(2, usize::max)).map(row).collect()
}
