//! Helpers for writing PTX text.

/// Appends a formatted line to a `String`.
macro_rules! emit {
    ($text:expr, $($format:tt)*) => {{
        let line = format!($($format)*);
        $text.push_str(&line);
        $text.push('\n');
    }};
}
pub(super) use emit;

/// The start of a module, in the oldest version that has what it uses, for the oldest drivers.
pub(super) fn header(architecture: u32, code: &str) -> String {
    let recent =
        ["fence.acquire", "fence.release", "arrive.relaxed.c", "drop.relaxed", "wait.relaxed"];
    let version = match architecture {
        ..90 => "7.1",
        _ if recent.iter().any(|spelling| code.contains(spelling)) => "8.6",
        _ => "8.0",
    };
    let target = architecture.min(90) / 10 * 10;
    format!(".version {version}\n.target sm_{target}\n.address_size 64\n")
}

/// A kernel whose parameters are all 64 bits wide, each loaded into the register of its name.
pub(super) fn kernel(name: &str, parameters: &[&str], directives: &str, code: &str) -> String {
    let declared: Vec<_> = parameters.iter().map(|name| format!(".param .u64 p_{name}")).collect();
    let mut text = format!(".visible .entry {name}({})\n{directives} {{\n", declared.join(", "));
    for name in parameters {
        emit!(text, ".reg .b64 %{name}; ld.param.u64 %{name}, [p_{name}];");
    }
    emit!(text, "{code}\nret;\n}}");
    text
}

/// Thread 0 of each block adds 1 to the counter at `counter` and waits until it reaches `total`,
/// or until it has polled too often; then the block goes on. `first` is true in thread 0.
pub(super) fn gate(counter: &str, total: &str, first: &str) -> String {
    format!(
        "{{ .reg .pred %closed; .reg .b64 %arrived; .reg .b32 %polls;
        @!{first} bra OPEN;
        red.relaxed.gpu.global.add.u64 [{counter}], 1;
        mov.u32 %polls, 0;
        POLL:
        ld.relaxed.gpu.global.u64 %arrived, [{counter}];
        add.u32 %polls, %polls, 1;
        setp.lt.u64 %closed, %arrived, {total};
        setp.lt.and.u32 %closed, %polls, {GATE_POLLS}, %closed;
        @%closed bra POLL;
        OPEN:
        barrier.sync.aligned 0; }}"
    )
}

/// About ten milliseconds.
const GATE_POLLS: u32 = 1 << 16;
