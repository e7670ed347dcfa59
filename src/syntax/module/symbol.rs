//! The names that people gave to things, from the names that compilers give them.

use cpp_demangle::{DemangleOptions, Symbol};

/// `k<int>` or `lib::k`.
pub fn function_name(symbol: &str) -> String {
    let symbol = without_file_prefix(symbol).unwrap_or(symbol);
    let options = DemangleOptions::new().no_params().no_return_type();
    let demangled = symbol
        .starts_with("_Z")
        .then(|| Symbol::new(symbol).ok()?.demangle_with_options(&options).ok());
    let name = demangled.flatten().unwrap_or_else(|| symbol.into());
    let private = name.strip_prefix("_INTERNAL_").and_then(|rest| rest.split_once("::"));
    let name = private.map_or(&*name, |(_, rest)| rest).replace("(anonymous namespace)::", "");
    // People write `k<4>`, where the demangler writes `k<(unsigned int)4>`.
    let mut parts = name.split('(');
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |all, part| match part.split_once(')') {
        Some((_, rest)) if rest.starts_with(|c: char| c.is_ascii_digit()) => all + rest,
        _ => all + "(" + part,
    })
}

/// A variable's own name, without the function or namespace that it is in.
pub fn variable_name(symbol: &str) -> String {
    let name = function_name(symbol);
    match name.rsplit_once("::") {
        Some((_, last)) if !last.contains(['>', ')']) => last.into(),
        _ => name,
    }
}

/// nvcc names a `static` symbol `__nv_static_N_FILE_NAME`, where FILE has N characters.
fn without_file_prefix(symbol: &str) -> Option<&str> {
    let (length, rest) = symbol.strip_prefix("__nv_static_")?.split_once('_')?;
    rest.get(length.parse::<usize>().ok()?..)?.strip_prefix('_')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn symbols_get_their_source_names() {
        assert_eq!(function_name("_Z6reduceIiLj4EEvPT_"), "reduce<int, 4>");
        assert_eq!(function_name("__nv_static_6__a_b_c__Z1kPi"), "k");
        assert_eq!(function_name("add_kernel"), "add_kernel");
        assert_eq!(variable_name("_ZZ1kPi1SE4tile"), "tile");
        assert_eq!(variable_name("_ZN3lib4flagE"), "flag");
        assert_eq!(variable_name("i"), "i");
    }
}
