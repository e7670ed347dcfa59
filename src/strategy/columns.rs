//! A generated test as a `.litmus` file headed `PTX`, in Dartagnan's spelling wherever it has one.

use std::collections::BTreeSet;
use std::fmt;

use itertools::Itertools;

use super::litmus::{Guard, Litmus, Rendezvous, Statement, Target, Update, Value, location_name};
use crate::program::{Order, Proxy, Scope, Seat};

/// Registers that hold a value or an address for one statement.
const VALUE: &str = "r20";
const POINTER: &str = "r21";
const STRIDE: &str = "r22";

#[derive(Default)]
struct Printer {
    cells: Vec<String>,
    labels: usize,
    locations: BTreeSet<u8>,
    /// By length, so that each comes after the name that it aliases.
    aliases: BTreeSet<(usize, String)>,
    registers: BTreeSet<u8>,
}

impl fmt::Display for Litmus {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut printer = Printer::default();
        let (mut columns, mut registers) = (Vec::new(), Vec::new());
        for (index, thread) in self.threads.iter().enumerate() {
            let Seat { gpu, cluster, cta, .. } = thread.seat;
            let cluster = cluster.map(|cluster| format!("cluster {cluster},")).unwrap_or_default();
            printer.cells.push(format!("P{index}@cta {cta},{cluster}gpu {gpu}"));
            printer.registers = thread.asked.iter().map(|asked| asked.0).collect();
            printer.block(&thread.statements);
            columns.push(std::mem::take(&mut printer.cells));
            registers.extend(printer.registers.iter().map(|r| format!("P{index}:r{r}=0;")));
        }
        let mut test = self.clone();
        let asked = test.question().map(|(name, value)| format!("{name} == {value}")).collect_vec();
        printer.locations.extend(test.asked.iter().map(|asked| asked.0));
        let locations = printer.locations.iter().map(|&at| format!("{}=0;", location_name(at)));
        let aliases = printer.aliases.into_iter().map(|alias| alias.1);
        writeln!(
            f,
            "PTX {}\n{{ {} }}",
            self.name,
            locations.chain(aliases).chain(registers).join(" ")
        )?;
        for row in 0..columns.iter().map(Vec::len).max().unwrap_or(0).max(2) {
            let mut cells = columns.iter().map(|column| {
                let width = column.iter().map(String::len).max().unwrap_or(0);
                format!("{:width$}", column.get(row).map_or("", String::as_str))
            });
            writeln!(f, "{} ;", cells.join(" | "))?;
        }
        writeln!(f, "exists ({})", asked.join(" /\\ "))
    }
}

impl Litmus {
    /// The opcodes, sorted: what tests that differ only in names and values have in common.
    pub(super) fn mix(&self) -> Vec<String> {
        let mut printer = Printer::default();
        self.threads.iter().for_each(|thread| printer.block(&thread.statements));
        let opcodes = printer.cells.iter().filter_map(|cell| cell.split(' ').next());
        opcodes.filter(|opcode| !opcode.ends_with(':')).map(String::from).sorted().collect()
    }
}

impl Printer {
    fn block(&mut self, statements: &[Statement]) {
        for statement in statements {
            let last = self.statement(statement);
            self.cells.push(last);
        }
    }

    /// Adds all cells of a statement but the last, which it returns.
    fn statement(&mut self, statement: &Statement) -> String {
        self.registers.extend(statement.destination());
        match *statement {
            Statement::Load(register, target) => {
                let opcode = match target.proxy {
                    Proxy::Texture => "tld",
                    Proxy::Constant => "cold",
                    Proxy::Surface => "suld",
                    _ => "ld",
                };
                format!("{opcode}.{} r{register}, {}", qualifiers(target), self.address(target))
            }
            Statement::Store(target, value) => {
                let (value, address) = (self.value(value), self.address(target));
                format!("{}st.{} {address}, {value}", surface(target), qualifiers(target))
            }
            Statement::Atomic(register, target, update, value) => {
                let (value, address) = (self.value(value), self.address(target));
                let (operation, expected) = match update {
                    Update::Add => ("add", String::new()),
                    Update::Or => ("or", String::new()),
                    Update::Exchange => ("exch", String::new()),
                    Update::SwapIf(expected) => ("cas", format!("{expected}, ")),
                };
                let (opcode, result) =
                    register.map_or(("red", String::new()), |r| ("atom", format!("r{r}, ")));
                let opcode =
                    format!("{}{opcode}.{}.{operation}", surface(target), qualifiers(target));
                format!("{opcode} {result}{address}, {expected}{value}")
            }
            Statement::Assign(register, value) => format!("ld r{register}, {}", self.value(value)),
            Statement::Fence(order, scope) => format!("fence.{}.{}", order.name(), scope.name()),
            Statement::ProxyFence(Proxy::Generic) => "fence.proxy.alias".into(),
            Statement::ProxyFence(proxy) => format!("fence.proxy.{}", proxy.name()),
            Statement::Barrier(rendezvous) => self.barrier(rendezvous),
            Statement::If(guard, ref then, ref otherwise) => {
                let mut next = self.label();
                let skip = self.branch(Guard { equal: !guard.equal, ..guard }, &next);
                self.cells.push(skip);
                self.block(then);
                if !otherwise.is_empty() {
                    let end = self.label();
                    self.cells.extend([format!("goto {end}"), format!("{next}:")]);
                    self.block(otherwise);
                    next = end;
                }
                format!("{next}:")
            }
            Statement::Spin(ref turn, guard) => {
                let head = self.label();
                self.cells.push(format!("{head}:"));
                self.block(turn);
                self.branch(guard, &head)
            }
        }
    }

    fn barrier(&mut self, rendezvous: Rendezvous) -> String {
        let mode = |waits| if waits { "sync" } else { "arrive" };
        match rendezvous {
            Rendezvous::Cta(id) => format!("bar.sync {id}"),
            Rendezvous::Pair { waits } => format!("bar.{} 15, 64", mode(waits)),
            Rendezvous::Cluster { releases } => {
                self.cells.push(format!(
                    "barrier.cluster.arrive{}",
                    if releases { "" } else { ".relaxed" }
                ));
                "barrier.cluster.wait".into()
            }
            Rendezvous::Labelled { label, acquires, quorum } => {
                let quorum = quorum.map(|quorum| format!(", 1, {quorum}")).unwrap_or_default();
                format!("bar.cta.{} {label}{quorum}", mode(acquires))
            }
        }
    }

    fn label(&mut self) -> String {
        self.labels += 1;
        format!("LC{}", self.labels)
    }

    fn branch(&mut self, Guard { register, equal, value }: Guard, label: &str) -> String {
        self.registers.insert(register);
        format!("{} r{register}, {value}, {label}", if equal { "beq" } else { "bne" })
    }

    fn value(&mut self, value: Value) -> String {
        match value {
            Value::Constant(constant) => return constant.to_string(),
            Value::Sum(register, constant) => {
                self.registers.insert(register);
                if constant == 0 {
                    return format!("r{register}");
                }
                self.cells.push(format!("add {VALUE}, r{register}, {constant}"));
            }
            Value::Folded(register, constant) => {
                self.registers.insert(register);
                self.cells.push(format!("sub {VALUE}, r{register}, r{register}"));
                self.cells.push(format!("add {VALUE}, {VALUE}, {constant}"));
            }
        }
        VALUE.into()
    }

    fn address(&mut self, target: Target) -> String {
        let name = self.name(target);
        let Some(register) = target.steered_by else {
            return name;
        };
        let next = self.name(Target { location: target.location + 1, ..target });
        self.registers.insert(register);
        self.cells.extend([
            format!("and {POINTER}, r{register}, 1"),
            format!("sub {STRIDE}, {next}, {name}"),
            format!("mul {POINTER}, {POINTER}, {STRIDE}"),
            format!("add {POINTER}, {POINTER}, {name}"),
        ]);
        format!("[{POINTER}]")
    }

    /// The name that reaches a location through the target's alias and proxy.
    fn name(&mut self, target: Target) -> String {
        self.locations.insert(target.location);
        let mut name = location_name(target.location);
        let alias = target.aliased.then_some(Proxy::Generic);
        for proxy in
            alias.into_iter().chain((target.proxy != Proxy::Generic).then_some(target.proxy))
        {
            let new = format!("{name}{}", &proxy.name()[..1]);
            self.aliases.insert((new.len(), format!("{new} @ {} aliases {name};", proxy.name())));
            name = new;
        }
        name
    }
}

fn surface(target: Target) -> &'static str {
    if target.proxy == Proxy::Surface { "su" } else { "" }
}

fn qualifiers(Target { order, scope, .. }: Target) -> String {
    match order {
        Order::Weak | Order::Volatile => order.name().into(),
        _ => format!("{}.{}", order.name(), Scope::name(scope)),
    }
}
