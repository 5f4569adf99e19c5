//! What each operator and function takes and gives. A test checks every row against the library.

use cel::common::ast::operators as op;

use crate::expr::types::{Kinds, Type, kinds::*};

/// The functions that share it, their longest list of arguments with the receiver first, and the
/// type of their result.
type Signature = (&'static [&'static str], &'static [Kinds], fn(&[Type]) -> Type);

pub const ORDER: &[&str] = &[op::LESS, op::LESS_EQUALS, op::GREATER, op::GREATER_EQUALS];
const ARITHMETIC: &[&str] = &[op::ADD, op::SUBSTRACT, op::MULTIPLY, op::DIVIDE];
const ADDRESS_TESTS: &[&str] = &[
    "isUnspecified",
    "isLoopback",
    "isLinkLocalUnicast",
    "isLinkLocalMulticast",
    "isGlobalUnicast",
];

const SIGNATURES: &[Signature] = &[
    // A string is never compared with a bool or a number, so that such a slip is not silent.
    (&[op::EQUALS, op::NOT_EQUALS], &[!STRING, !STRING], |_| Type::Bool),
    (&[op::EQUALS, op::NOT_EQUALS], &[!(BOOL | NUMBER), !(BOOL | NUMBER)], |_| Type::Bool),
    (ORDER, &[NUMBER, NUMBER], |_| Type::Bool),
    (ORDER, &[STRING, STRING], |_| Type::Bool),
    (ORDER, &[BOOL, BOOL], |_| Type::Bool),
    (ARITHMETIC, &[INTEGER, INTEGER], |_| Type::Integer),
    (ARITHMETIC, &[DOUBLE, NUMBER], |_| Type::Double),
    (ARITHMETIC, &[INTEGER, DOUBLE], |_| Type::Double),
    (&[op::ADD], &[STRING, STRING], |_| Type::STRING),
    (&[op::ADD], &[LIST, LIST], |it| Type::list(it[0].inner().join(&it[1].inner()))),
    (&[op::MODULO], &[INTEGER, INTEGER], |_| Type::Integer),
    (&[op::NEGATE], &[NUMBER], |it| it[0].clone()),
    (&[op::LOGICAL_NOT], &[BOOL], |_| Type::Bool),
    // Conversions
    (&["int", "uint"], &[STRING | NUMBER], |_| Type::Integer),
    (&["double"], &[STRING | NUMBER], |_| Type::Double),
    (&["bool"], &[STRING | BOOL], |_| Type::Bool),
    (&["string"], &[STRING | BOOL | NUMBER | IP | CIDR], |_| Type::STRING),
    (&["dyn"], &[ANY], |_| Type::Any),
    // Lists
    (&["size"], &[STRING | LIST | MAP], |_| Type::Integer),
    (&["indexOf", "lastIndexOf"], &[LIST, ANY], |_| Type::Integer),
    (&["sum"], &[LIST], |it| Type::Integer.join(&it[0].inner())),
    (&["min", "max"], &[LIST], |it| it[0].inner()),
    (&["first", "last"], &[LIST], |it| Type::optional(it[0].inner())),
    (&["isSorted"], &[LIST], |_| Type::Bool),
    (&["sort", "distinct", "reverse", "slice"], &[LIST, INTEGER, INTEGER], |it| {
        Type::list(it[0].inner())
    }),
    (&["flatten"], &[LIST, INTEGER], |it| match (it[0].inner(), it.len()) {
        (Type::List(item), 1) => Type::List(item),
        _ => Type::list(Type::Any),
    }),
    (&["join"], &[LIST, STRING], |_| Type::STRING),
    (&["sets.contains", "sets.intersects", "sets.equivalent"], &[LIST, LIST], |_| Type::Bool),
    // Strings
    (&["startsWith", "endsWith", "contains", "matches"], &[STRING, STRING], |_| Type::Bool),
    (&["indexOf", "lastIndexOf"], &[STRING, STRING, INTEGER], |_| Type::Integer),
    (&["lowerAscii", "upperAscii", "trim", "reverse", "labelValue"], &[STRING], |_| Type::STRING),
    (&["charAt", "substring"], &[STRING, INTEGER, INTEGER], |_| Type::STRING),
    (&["split", "findAll"], &[STRING, STRING, INTEGER], |_| Type::list(Type::STRING)),
    (&["find", "replace"], &[STRING, STRING, STRING, INTEGER], |_| Type::STRING),
    // Optionals
    (&["optional.none"], &[], |_| Type::optional(Type::Never)),
    (&["optional.of", "optional.ofNonZeroValue"], &[ANY], |it| Type::optional(it[0].clone())),
    (&["hasValue"], &[OPTIONAL], |_| Type::Bool),
    (&["value"], &[OPTIONAL], |it| it[0].inner()),
    // Quantities and versions
    (&["quantity"], &[STRING], |_| Type::Quantity),
    (&["semver"], &[STRING, BOOL], |_| Type::Version),
    (&["isQuantity", "isSemver"], &[STRING, BOOL], |_| Type::Bool),
    (&["isInteger"], &[QUANTITY], |_| Type::Bool),
    (&["asInteger"], &[QUANTITY], |_| Type::Integer),
    (&["asApproximateFloat"], &[QUANTITY], |_| Type::Double),
    (&["add", "sub"], &[QUANTITY, QUANTITY | INTEGER], |_| Type::Quantity),
    (&["major", "minor", "patch"], &[VERSION], |_| Type::Integer),
    (&["compareTo"], &[QUANTITY, QUANTITY], |_| Type::Integer),
    (&["compareTo"], &[VERSION, VERSION], |_| Type::Integer),
    (&["isLessThan", "isGreaterThan"], &[QUANTITY, QUANTITY], |_| Type::Bool),
    (&["isLessThan", "isGreaterThan"], &[VERSION, VERSION], |_| Type::Bool),
    // Addresses
    (&["ip"], &[STRING | CIDR], |_| Type::Ip),
    (&["cidr"], &[STRING], |_| Type::Cidr),
    (&["isIP", "isCIDR", "ip.isCanonical"], &[STRING], |_| Type::Bool),
    (ADDRESS_TESTS, &[IP], |_| Type::Bool),
    (&["family"], &[IP], |_| Type::Integer),
    (&["containsIP"], &[CIDR, IP | STRING], |_| Type::Bool),
    (&["containsCIDR"], &[CIDR, CIDR | STRING], |_| Type::Bool),
    (&["masked"], &[CIDR], |_| Type::Cidr),
    (&["prefixLength"], &[CIDR], |_| Type::Integer),
];

/// None if the function fails on all arguments of these types.
pub fn result(name: &str, arguments: &[Type]) -> Option<Type> {
    let fits = |(names, wanted, _): &&Signature| {
        names.contains(&name)
            && arguments.len() <= wanted.len()
            && arguments.iter().zip(*wanted).all(|(argument, kinds)| argument.may_be(*kinds))
    };
    SIGNATURES.iter().filter(fits).map(|(.., result)| result(arguments)).reduce(|a, b| a.join(&b))
}

/// What was probably meant by a call that has no result.
pub fn hint(name: &str, arguments: &[Type]) -> &'static str {
    let has = |kinds| arguments.iter().any(|argument| argument.must_be(kinds));
    let is_equality = [op::EQUALS, op::NOT_EQUALS].contains(&name);
    match () {
        () if has(OPTIONAL) => "; give the optional a value with orValue()",
        () if is_equality && has(BOOL) => "; compare with a string, such as 'True'",
        () if is_equality => "; compare with a string, or convert the string with int()",
        () if ORDER.contains(&name) && has(QUANTITY | VERSION) => {
            "; use isLessThan() or isGreaterThan(), or a quantity's asInteger()"
        }
        () if ORDER.contains(&name) && has(STRING) && has(NUMBER) => {
            "; convert the string with int() or quantity().asInteger()"
        }
        () if name == "contains" && has(LIST) => "; for a list, write `x in list`",
        () => "",
    }
}
