//! The kernels that we add to a `.cu` file, so that nvcc compiles its launches and its condition.

use std::fmt::Write;

use itertools::Itertools;

use crate::program::{Error, Span, Type};
use crate::syntax::cursor::{Cursor, Kind, Token};
use crate::syntax::module::launch::{Buffer, LaunchText};
use crate::syntax::ptx::item::skip_brackets;
use crate::syntax::ptx::spelling;

/// The start of the name of each kernel that we add.
pub const PREFIX: &str = "__warpfence_";

/// The code is 1 for an unsigned integer and 2 for a signed one, which PTX does not tell apart.
/// Every name is a reserved one, so that no macro of the user's can replace it.
const SIGN: &str = "\
template <class __wf_type> struct __warpfence_sign { enum { __wf_code = 0 }; };
template <class __wf_type> struct __warpfence_sign<__wf_type &> \
    : __warpfence_sign<__wf_type> {};
template <class __wf_type> struct __warpfence_sign<const __wf_type> \
    : __warpfence_sign<__wf_type> {};
template <class __wf_type> struct __warpfence_sign<volatile __wf_type> \
    : __warpfence_sign<__wf_type> {};
template <class __wf_type> struct __warpfence_sign<const volatile __wf_type> \
    : __warpfence_sign<__wf_type> {};
#define __WARPFENCE_SIGN(__wf_type, __wf_value) \
    template <> struct __warpfence_sign<__wf_type> { enum { __wf_code = __wf_value }; };
#define __WARPFENCE_SIGNS(__wf_type) \
    __WARPFENCE_SIGN(unsigned __wf_type, 1) __WARPFENCE_SIGN(signed __wf_type, 2)
__WARPFENCE_SIGNS(char) __WARPFENCE_SIGNS(short) __WARPFENCE_SIGNS(int) __WARPFENCE_SIGNS(long)
__WARPFENCE_SIGNS(long long) __WARPFENCE_SIGN(char, 2)
";

const ELEMENTS: spelling::Table<Type> = &[
    ("unsigned char", Type::U8),
    ("unsigned short", Type::U16),
    ("unsigned", Type::U32),
    ("unsigned long long", Type::U64),
    ("signed char", Type::S8),
    ("short", Type::S16),
    ("int", Type::S32),
    ("long long", Type::S64),
    ("__half", Type::F16),
    ("__nv_bfloat16", Type::Bf16),
    ("float", Type::F32),
    ("double", Type::F64),
];

/// A formula, cut at its logical operators. Compiled whole, its paths would multiply.
pub enum Shape<'a> {
    Atom(Atom<'a>),
    Not(Box<Shape<'a>>),
    All(Vec<Shape<'a>>),
    Any(Vec<Shape<'a>>),
}

/// A kernel that writes its truth value, and then the sign of each path, as 32-bit words.
pub struct Atom<'a> {
    pub kernel: String,
    pub text: Token<'a>,
    /// Operands such as `s.count` or `out[N - 1]`, which give columns their names.
    pub paths: Vec<Token<'a>>,
}

pub struct Harness<'h> {
    pub source: String,
    /// The name of each source for `#line`.
    paths: Vec<&'h str>,
    kernels: usize,
}

impl<'h> Harness<'h> {
    pub fn new(text: &str, paths: Vec<&'h str>) -> Self {
        let mut harness = Harness { source: String::new(), paths, kernels: 0 };
        harness.add(Span { line: 1, ..Span::default() }, text.trim_start_matches('\u{feff}'));
        harness.source.push_str(SIGN);
        harness
    }

    /// nvcc reports an error in `code` at the line that it came from.
    fn add(&mut self, span: Span, code: &str) {
        let path = self.paths[span.file as usize]
            .replace('\\', "\\\\")
            .replace('"', "\\\"")
            .replace('\n', "\\n");
        _ = writeln!(self.source, "\n#line {} \"{path}\"\n{code}\n", span.line);
    }

    fn kernel(&mut self, span: Span, parameters: &str, body: &str) -> String {
        self.kernels += 1;
        let name = format!("{PREFIX}{}", self.kernels);
        self.add(span, &format!("extern \"C\" __global__ void {name}({parameters}) {{ {body} }}"));
        name
    }

    /// Returns the name of a kernel that makes the launch.
    pub fn launch(&mut self, launch: &LaunchText) -> String {
        let mut arguments = Vec::new();
        for (index, argument) in launch.arguments.iter().enumerate() {
            let Some(mut buffer) = Buffer::at(&argument.cursor()) else {
                arguments.push(argument.text.to_owned());
                continue;
            };
            let unnamed = format!("arg{index}{}", "_".repeat(self.kernels));
            let name = buffer.name.map_or(unnamed, |name| name.text.into());
            let element = match buffer.ty.text {
                "char" | "long" | "bool" => buffer.ty.text,
                _ => spelling::name(ELEMENTS, buffer.element).unwrap_or_default(),
            };
            let rest = buffer.rest.rest().text;
            self.add(argument.span, &format!("__device__ __align__(256) {element} {name}{rest};"));
            arguments.push(name);
        }
        let (kernel, configuration) = (launch.kernel.text, launch.configuration.text);
        let call = format!("{kernel}<<<{configuration}>>>({});", arguments.join(", "));
        self.kernel(launch.whole.span, "", &call)
    }

    pub fn formula<'a>(&mut self, text: Token<'a>) -> Result<Shape<'a>, Error> {
        self.cut(text, &mut text.cursor())
    }

    /// `nesting` only counts the levels.
    fn cut<'a>(&mut self, text: Token<'a>, nesting: &mut Cursor) -> Result<Shape<'a>, Error> {
        nesting.enter()?;
        let pieces = pieces(text)?;
        let mut parts = |operators: [&str; 2]| -> Result<Option<Vec<Shape<'a>>>, Error> {
            let is_cut = |piece: &Token| operators.contains(&piece.text);
            // `?:` binds less tightly than either.
            if !pieces.iter().any(is_cut) || pieces.iter().any(|piece| piece.text == "?") {
                return Ok(None);
            }
            pieces
                .split(is_cut)
                .map(|part| self.cut(joined(text, part)?, nesting))
                .try_collect()
                .map(Some)
        };
        let shape = if let Some(parts) = parts(["||", "\\/"])? {
            Shape::Any(parts)
        } else if let Some(parts) = parts(["&&", "/\\"])? {
            Shape::All(parts)
        } else {
            match pieces[..] {
                [only] if only.text.starts_with('(') => self.cut(inside(only)?, nesting)?,
                [not, only]
                    if ["!", "~", "not"].contains(&not.text) && only.text.starts_with('(') =>
                {
                    Shape::Not(Box::new(self.cut(only, nesting)?))
                }
                _ => Shape::Atom(self.atom(joined(text, &pieces)?, &pieces)?),
            }
        };
        nesting.leave();
        Ok(shape)
    }

    fn atom<'a>(&mut self, text: Token<'a>, pieces: &[Token<'a>]) -> Result<Atom<'a>, Error> {
        if let Some(assignment) = pieces.iter().find(|piece| piece.text == "=") {
            return Err(assignment.error("the condition of a `.cu` file is C++: write `==`"));
        }
        let angled = ["<", ">"].iter().all(|angle| pieces.iter().any(|piece| piece.text == *angle));
        let in_path = |piece: &Token| {
            piece.kind == Kind::Word
                || piece.text.starts_with('[')
                || [".", "::"].contains(&piece.text)
        };
        let is_path = |operand: &&[Token]| {
            let words_apart =
                operand.windows(2).all(|pair| pair.iter().any(|p| p.kind != Kind::Word));
            !angled
                && operand.first().is_some_and(|first| first.kind == Kind::Word)
                && words_apart
                && operand.iter().all(in_path)
        };
        let operands = pieces.split(|piece| {
            piece.kind == Kind::Symbol
                && !in_path(piece)
                && !piece.text.starts_with(['(', '{'])
                && piece.text != "->"
        });
        let paths: Vec<Token> =
            operands.filter(is_path).map(|path| joined(text, path)).try_collect()?;
        let sign = |(path, word): (&Token, u32)| {
            format!(" {PREFIX}out[{word}] = __warpfence_sign<decltype({})>::__wf_code;", path.text)
        };
        let body = format!("{PREFIX}out[0] = bool({});", text.text)
            + &paths.iter().zip(1..).map(sign).join("");
        Ok(Atom {
            kernel: self.kernel(text.span, &format!("int *{PREFIX}out"), &body),
            text,
            paths,
        })
    }

    /// An atom for each name of `[x; out[1]]`.
    pub fn locations<'a>(&mut self, text: Token<'a>) -> Result<Shape<'a>, Error> {
        text.cursor().expect("[")?;
        let list = inside(text)?;
        let pieces = pieces(list)?;
        let names =
            pieces.split(|piece| [";", ","].contains(&piece.text)).filter(|name| !name.is_empty());
        names
            .map(|name| self.atom(joined(list, name)?, name).map(Shape::Atom))
            .try_collect()
            .map(Shape::All)
    }
}

/// The tokens of `text`, with each pair of brackets and all between them as one.
fn pieces(text: Token) -> Result<Vec<Token>, Error> {
    let mut cursor = text.cursor();
    let mut pieces = Vec::new();
    while !cursor.at_end() {
        let first = cursor.peek();
        skip_brackets(&mut cursor)?;
        pieces.push(cursor.since(first));
    }
    Ok(pieces)
}

/// Consecutive pieces of `text`, as one.
fn joined<'a>(text: Token<'a>, pieces: &[Token<'a>]) -> Result<Token<'a>, Error> {
    let (first, last) =
        pieces.first().zip(pieces.last()).ok_or_else(|| text.error("an operand is missing"))?;
    let text = &text.text[first.offset..last.offset + last.text.len()];
    Ok(Token { text, span: Span { length: text.chars().count() as u32, ..first.span }, ..*first })
}

/// What stands between the brackets of one piece.
fn inside(piece: Token) -> Result<Token, Error> {
    let text = piece.text[1..]
        .strip_suffix([')', ']'])
        .ok_or_else(|| piece.error("the brackets do not match"))?;
    Ok(Token { text, span: Span { column: piece.span.column + 1, ..piece.span }, ..piece })
}
