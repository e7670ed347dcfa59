//! A generated test as a `.litmus` file headed `CUDA`.

use itertools::Itertools;

use super::litmus::{
    Guard, Litmus, Rendezvous, Statement, Target, Update, Value, flatten, location_name,
};
use crate::program::{Order, Proxy, Scope, Seat};

impl Litmus {
    /// The same test in CUDA's words, unless it has something that only PTX can say: `red`, a
    /// proxy, a one-sided fence, an access of cluster scope or a numbered barrier.
    pub fn in_cuda(&self) -> Option<String> {
        let program = self.program().ok()?;
        let variables = program.memory.variables().iter().map(|variable| &variable.name).join(", ");
        let mut text = format!("CUDA {}\n__device__ int {variables};\n", self.name);
        for (index, thread) in self.threads.iter().enumerate() {
            let Seat { gpu, cluster, cta, .. } = thread.seat;
            let cluster = cluster.map(|cluster| format!(" cluster {cluster},")).unwrap_or_default();
            let mut statements = flatten(&thread.statements).into_iter().cloned().collect_vec();
            let used =
                statements.iter_mut().flat_map(|statement| statement.registers().map(|r| *r));
            let registers = used.chain(thread.asked.iter().map(|asked| asked.0)).sorted().dedup();
            let declarations = registers.map(|register| format!("int r{register} = 0; ")).join("");
            text += &format!(
                "P{index} @ gpu {gpu},{cluster} block {cta} {{ {declarations}{} }}\n",
                block(&thread.statements)?
            );
        }
        let asked =
            self.clone().question().map(|(name, value)| format!("{name} == {value}")).join(" && ");
        Some(format!("{text}exists ({asked})\n"))
    }
}

fn block(statements: &[Statement]) -> Option<String> {
    Some(statements.iter().map(statement).collect::<Option<Vec<_>>>()?.join(" "))
}

fn statement(statement: &Statement) -> Option<String> {
    let is_plain = |target: Target| matches!(target.order, Order::Weak | Order::Volatile);
    Some(match *statement {
        Statement::Load(register, target) if is_plain(target) => {
            format!("r{register} = {};", object(target)?)
        }
        Statement::Load(register, target) => {
            format!("r{register} = {}.load({});", object(target)?, order(target.order))
        }
        Statement::Store(target, new) if is_plain(target) => {
            format!("{} = {};", object(target)?, value(new))
        }
        Statement::Store(target, new) => {
            format!("{}.store({}, {});", object(target)?, value(new), order(target.order))
        }
        Statement::Atomic(register, target, update, new) => {
            let (register, object, rest) =
                (register?, object(target)?, format!("{}, {}", value(new), order(target.order)));
            let method = match update {
                Update::Add => "fetch_add",
                Update::Or => "fetch_or",
                Update::Exchange => "exchange",
                Update::SwapIf(expected) => {
                    return Some(format!(
                        "{{ int old = {expected}; {object}.compare_exchange_strong(old, {rest}); r{register} = old; }}"
                    ));
                }
            };
            format!("r{register} = {object}.{method}({rest});")
        }
        Statement::Assign(register, new) => format!("r{register} = {};", value(new)),
        Statement::Fence(Order::Sc, Scope::Cluster) => "__threadfence_cluster();".into(),
        Statement::Fence(both @ (Order::Sc | Order::AcqRel), within) => {
            format!("cuda::atomic_thread_fence({}, {});", order(both), scope(within)?)
        }
        Statement::Barrier(Rendezvous::Cta(0)) => "__syncthreads();".into(),
        Statement::Barrier(Rendezvous::Cluster { releases }) => {
            format!(
                "__cluster_barrier_arrive{}(); __cluster_barrier_wait();",
                if releases { "" } else { "_relaxed" }
            )
        }
        Statement::If(test, ref then, ref otherwise) => {
            format!("if ({}) {{ {} }} else {{ {} }}", guard(test), block(then)?, block(otherwise)?)
        }
        Statement::Spin(ref turn, test) => {
            format!("do {{ {} }} while ({});", block(turn)?, guard(test))
        }
        Statement::Fence(..) | Statement::ProxyFence(_) | Statement::Barrier(_) => return None,
    })
}

fn object(target: Target) -> Option<String> {
    let plain = target.proxy == Proxy::Generic && !target.aliased && target.steered_by.is_none();
    let name = plain.then(|| location_name(target.location))?;
    Some(match target.order {
        Order::Weak => name,
        Order::Volatile => format!("*(volatile int *)&{name}"),
        _ => format!("cuda::atomic_ref<int, {}>({name})", scope(target.scope)?),
    })
}

fn order(order: Order) -> String {
    format!("cuda::memory_order_{}", order.cuda_name())
}

fn scope(scope: Scope) -> Option<String> {
    Some(format!("cuda::thread_scope_{}", scope.cuda_name()?))
}

fn guard(Guard { register, equal, value }: Guard) -> String {
    format!("r{register} {} {value}", if equal { "==" } else { "!=" })
}

fn value(value: Value) -> String {
    match value {
        Value::Constant(constant) => constant.to_string(),
        Value::Sum(register, constant) => format!("r{register} + {constant}"),
        Value::Folded(register, constant) => format!("r{register} - r{register} + {constant}"),
    }
}
