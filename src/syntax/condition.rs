//! Conditions, `filter` and `locations`, in C's spelling or in herd's.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::cursor::{Cursor, Kind, Number};
use super::directive::Directives;
use crate::program::{
    Compare, Condition, Error, Formula, Function, Observed, Quantifier, Subject, Term, Type,
};

/// What a name in a condition stands for.
pub enum Named {
    Column(Observed),
    Constant(u64),
}

/// Reads one name, such as `x`, `out[3]`, `&x` or `P1:r0`. The flag says that it stands alone on
/// the right of a comparison, where Dartagnan takes a location for its address.
pub type Resolve<'r, 'a> = dyn FnMut(&mut Cursor<'a>, bool) -> Result<Named, Error> + 'r;

/// Whether a quantifier comes next.
pub fn starts(cursor: &Cursor) -> bool {
    quantifier(&mut cursor.clone()).is_ok()
}

/// Whether the code of a litmus test has ended.
pub fn at_clauses(cursor: &Cursor) -> bool {
    cursor.at_end() || cursor.at("locations") || cursor.at("filter") || starts(cursor)
}

/// The columns, the filter and the condition.
pub type Clauses = (Vec<Observed>, Option<Formula>, Option<Condition>);

pub fn quantifier(cursor: &mut Cursor) -> Result<Quantifier, Error> {
    if cursor.eat("forall") {
        return Ok(Quantifier::Forall);
    }
    let negated = cursor.eat("~") || cursor.eat("not") || cursor.eat("!");
    if !cursor.eat("exists") {
        return Err(cursor.expected("`exists`, `~exists` or `forall`"));
    }
    Ok(if negated { Quantifier::NotExists } else { Quantifier::Exists })
}

/// A formula's text on one line, without comments.
pub fn one_line(text: &str) -> String {
    let mut cursor = Cursor::new(text);
    let mut line = String::new();
    while !cursor.at_end() {
        if !cursor.touches() {
            line.push(' ');
        }
        line.push_str(cursor.bump().text);
    }
    line
}

/// Binary operators with their binding strength, which is C's.
pub const OPERATORS: [(&str, u8, Function); 17] = [
    ("|", 3, Function::Or),
    ("^", 4, Function::Xor),
    ("&", 5, Function::And),
    ("==", 6, Function::Compare(Compare::Eq)),
    ("=", 6, Function::Compare(Compare::Eq)),
    ("!=", 6, Function::Compare(Compare::Ne)),
    ("<", 7, Function::Compare(Compare::Lt)),
    ("<=", 7, Function::Compare(Compare::Le)),
    (">", 7, Function::Compare(Compare::Gt)),
    (">=", 7, Function::Compare(Compare::Ge)),
    ("<<", 8, Function::Shl),
    (">>", 8, Function::Shr),
    ("+", 9, Function::Add),
    ("-", 9, Function::Sub),
    ("*", 10, Function::Mul),
    ("/", 10, Function::Div),
    ("%", 10, Function::Rem),
];

enum Value {
    Literal(Number),
    Term(Term, Type),
    Formula(Formula),
}

impl Value {
    fn ty(&self) -> Type {
        match self {
            Value::Literal(Number::Float(ty, _)) | Value::Term(_, ty) => *ty,
            _ => Type::S64,
        }
    }

    fn formula(self) -> Formula {
        match self {
            Value::Formula(formula) => formula,
            value => {
                let ty = value.ty();
                Formula::Holds(value.term(ty))
            }
        }
    }

    fn term(self, ty: Type) -> Term {
        match self {
            Value::Literal(number) => Term::Constant(number.bits(ty)),
            Value::Term(term, own) if ty.is_float() && own != ty => {
                Term::Apply(Function::Convert(own), ty, vec![term])
            }
            Value::Term(term, _) => term,
            Value::Formula(formula) => Value::Term(truth(formula), Type::S64).term(ty),
        }
    }
}

/// 1 or 0.
fn truth(formula: Formula) -> Term {
    let with_zero = |compare, term| {
        Term::Apply(Function::Compare(compare), Type::S64, vec![term, Term::Constant(0)])
    };
    // Joined as a balanced tree, so that a long list does not make a deep term.
    let join = |function, parts: Vec<Formula>, empty| {
        let both = |left, right| Term::Apply(function, Type::S64, vec![left, right]);
        parts.into_iter().map(truth).tree_reduce(both).unwrap_or(Term::Constant(empty))
    };
    match formula {
        Formula::Holds(term) => with_zero(Compare::Ne, term),
        Formula::Not(inner) => with_zero(Compare::Eq, truth(*inner)),
        Formula::All(parts) => join(Function::And, parts, 1),
        Formula::Any(parts) => join(Function::Or, parts, 0),
    }
}

/// Integers meet in 64 bits. A literal takes a float's type, and `-1` matches 32 set bits.
fn common_type(left: &Value, right: &Value) -> Type {
    match (left, right) {
        (Value::Term(_, ty), Value::Literal(number))
        | (Value::Literal(number), Value::Term(_, ty))
            if ty.is_float()
                || *ty == Type::U32 && number.integer().is_some_and(|n| (n as i64) < 0) =>
        {
            *ty
        }
        _ => [Type::F64, Type::F32, Type::F16, Type::Bf16, Type::U64]
            .into_iter()
            .find(|&ty| left.ty() == ty || right.ty() == ty)
            .unwrap_or(Type::S64),
    }
}

/// Reads formulas, and collects the columns that they name in order of first mention.
pub struct ConditionParser<'r, 'a> {
    resolve: &'r mut Resolve<'r, 'a>,
    observed: Vec<Observed>,
    columns: FxHashMap<(Subject, String), usize>,
}

impl<'r, 'a> ConditionParser<'r, 'a> {
    pub fn new(resolve: &'r mut Resolve<'r, 'a>) -> Self {
        ConditionParser { resolve, observed: Vec::new(), columns: FxHashMap::default() }
    }

    /// The clauses of the directives, and those from `cursor` to the end of the file.
    pub fn clauses(
        mut self,
        cursor: &mut Cursor<'a>,
        directives: &mut Directives<'a>,
    ) -> Result<Clauses, Error> {
        let (mut filter, mut condition) = (None, None);
        if let Some(cursor) = &mut directives.condition {
            condition = Some(self.condition(cursor)?);
            cursor.expect_end()?;
        }
        if let Some(cursor) = &mut directives.filter {
            filter = Some(self.formula(cursor)?);
            cursor.expect_end()?;
        }
        if let Some(cursor) = &mut directives.locations {
            self.locations(cursor)?;
            cursor.expect_end()?;
        }
        while !cursor.at_end() {
            if cursor.eat("locations") {
                self.locations(cursor)?;
            } else if filter.is_none() && cursor.eat("filter") {
                filter = Some(self.formula(cursor)?);
            } else if condition.is_none() && starts(cursor) {
                condition = Some(self.condition(cursor)?);
            } else {
                return Err(cursor.expected("nothing more, as a test ends with its one condition"));
            }
            cursor.eat(";");
        }
        Ok((self.observed, filter, condition))
    }

    /// A quantifier and its formula.
    fn condition(&mut self, cursor: &mut Cursor<'a>) -> Result<Condition, Error> {
        let start = cursor.peek();
        let quantifier = quantifier(cursor)?;
        let first = cursor.peek();
        let formula = self.formula(cursor)?;
        let text = one_line(cursor.since(first).text);
        Ok(Condition { quantifier, formula, text, span: cursor.since(start).span })
    }

    fn formula(&mut self, cursor: &mut Cursor<'a>) -> Result<Formula, Error> {
        Ok(self.disjunction(cursor)?.formula())
    }

    /// `[x; P0:r1]`, after the word `locations`.
    fn locations(&mut self, cursor: &mut Cursor<'a>) -> Result<(), Error> {
        cursor.expect("[")?;
        while !cursor.eat("]") {
            self.name(cursor, false)?;
            if !cursor.at("]") && !cursor.eat(",") {
                cursor.expect(";")?;
            }
        }
        Ok(())
    }

    fn name(&mut self, cursor: &mut Cursor<'a>, compared: bool) -> Result<Value, Error> {
        let column = match (self.resolve)(cursor, compared)? {
            Named::Constant(value) => return Ok(Value::Literal(Number::Integer(value))),
            Named::Column(column) => column,
        };
        let ty = column.ty;
        let index =
            self.columns.entry((column.subject, column.name.clone())).or_insert_with(|| {
                self.observed.push(column);
                self.observed.len() - 1
            });
        Ok(Value::Term(Term::Observed(*index), ty))
    }

    fn disjunction(&mut self, cursor: &mut Cursor<'a>) -> Result<Value, Error> {
        self.joined(cursor, ["\\/", "||"], Formula::Any, |parser, cursor| {
            parser.joined(cursor, ["/\\", "&&"], Formula::All, Self::negation)
        })
    }

    fn joined(
        &mut self,
        cursor: &mut Cursor<'a>,
        spellings: [&str; 2],
        join: fn(Vec<Formula>) -> Formula,
        part: fn(&mut Self, &mut Cursor<'a>) -> Result<Value, Error>,
    ) -> Result<Value, Error> {
        let mut parts = vec![part(self, cursor)?];
        while spellings.iter().any(|spelling| cursor.eat(spelling)) {
            parts.push(part(self, cursor)?);
        }
        Ok(match parts.into_iter().exactly_one() {
            Ok(only) => only,
            Err(parts) => Value::Formula(join(parts.map(Value::formula).collect())),
        })
    }

    /// herd's `~` and `not` cover a whole comparison; C's `!` binds tightly.
    fn negation(&mut self, cursor: &mut Cursor<'a>) -> Result<Value, Error> {
        if !cursor.eat("~") && !cursor.eat("not") {
            return self.binary(cursor, 0, false);
        }
        cursor.enter()?;
        let inner = self.negation(cursor)?.formula();
        cursor.leave();
        Ok(Value::Formula(Formula::Not(Box::new(inner))))
    }

    fn binary(
        &mut self,
        cursor: &mut Cursor<'a>,
        above: u8,
        compared: bool,
    ) -> Result<Value, Error> {
        let mut left = self.unary(cursor, compared)?;
        let mut levels = 0;
        while let Some(&(_, strength, function)) =
            OPERATORS.iter().find(|operator| cursor.at(operator.0) && operator.1 > above)
        {
            let operator = cursor.bump();
            cursor.enter()?;
            levels += 1;
            let compares = matches!(function, Function::Compare(_));
            let right = self.binary(cursor, strength, compares)?;
            let ty = common_type(&left, &right);
            if ty.is_float() && !compares && strength < 9 {
                return Err(operator.error(format!("`{}` needs integers", operator.text)));
            }
            let term = Term::Apply(function, ty, vec![left.term(ty), right.term(ty)]);
            left = Value::Term(term, if compares { Type::S64 } else { ty });
        }
        (0..levels).for_each(|_| cursor.leave());
        Ok(left)
    }

    fn unary(&mut self, cursor: &mut Cursor<'a>, compared: bool) -> Result<Value, Error> {
        cursor.enter()?;
        let value = if cursor.eat("(") {
            let inner = self.disjunction(cursor)?;
            cursor.expect(")")?;
            inner
        } else if cursor.eat("!") {
            Value::Formula(Formula::Not(Box::new(self.unary(cursor, false)?.formula())))
        } else if cursor.eat("-") {
            match self.unary(cursor, false)? {
                Value::Literal(number) => Value::Literal(number.negated()),
                value => {
                    let ty = common_type(&value, &value);
                    Value::Term(Term::Apply(Function::Neg, ty, vec![value.term(ty)]), ty)
                }
            }
        } else if cursor.at("true") || cursor.at("false") {
            Value::Literal(Number::Integer((cursor.bump().text == "true").into()))
        } else if cursor.peek().kind == Kind::Number && cursor.peek_ahead(1).text != ":" {
            Value::Literal(cursor.number()?)
        } else {
            self.name(cursor, compared)?
        };
        cursor.leave();
        Ok(value)
    }
}
