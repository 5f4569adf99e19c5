//! Why a test came out as it did: the operands of its `&&` and `||` that decided it, and the
//! values that they saw.

use std::{collections::BTreeMap, fmt, ptr};

use cel::parser::pratt_parser::{Token, TokenKind::*};
use serde::Serialize;

use super::{
    Budget, Expression, Inputs, Path, eval, parser,
    show::show,
    tree::{Access, Kind, Logic, Node},
    value::Val,
};

/// How much of one term is shown: its bytes, its selections, and the values of each.
const TEXT_BYTES: usize = 240;
const MOST_SELECTIONS: usize = 5;
const MOST_VALUES: usize = 5;
const VALUE_BYTES: usize = 100;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Term {
    pub text: String,
    pub result: bool,
    /// Each selection, such as `host.cpu.cores`, with its value. In a loop it can have several.
    pub saw: BTreeMap<String, Vec<String>>,
    #[serde(skip)]
    pub paths: Vec<Path>,
}

impl fmt::Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` is {}", self.text, self.result)?;
        let saw = self.saw.iter().map(|(name, values)| format!("{name}: {}", values.join(", ")));
        match Vec::from_iter(saw).join("; ") {
            saw if saw.is_empty() => Ok(()),
            saw => write!(f, " ({saw})"),
        }
    }
}

/// Nothing if `expression` is no test, or fails.
pub fn deciding(expression: &Expression, host_members: &[&str], inputs: &Inputs) -> Vec<Term> {
    let (source, [compiling, evaluating]) = (expression.source(), Default::default());
    let mut search = Search { source, host_members, inputs, compiling, evaluating };
    search.decide(&parser::tokens(source)).map(|(_, terms)| terms).unwrap_or_default()
}

/// The nodes of a term's tree whose values are shown.
type Names = BTreeMap<*const Node, String>;

struct Search<'a> {
    source: &'a str,
    host_members: &'a [&'a str],
    inputs: &'a Inputs,
    compiling: Budget,
    evaluating: Budget,
}

impl Search<'_> {
    /// The tree does not know where an operand's text ends, so this goes by the tokens.
    fn decide(&mut self, tokens: &[Token]) -> Option<(bool, Vec<Term>)> {
        let tokens = unbracketed(tokens);
        let Some((logic, operands)) = split(tokens) else {
            return self.term(tokens).map(|term| (term.result, vec![term]));
        };
        let results = Vec::from_iter(operands.into_iter().map(|operand| self.decide(operand)));
        let decisive = logic.decisive();
        let truth = if results.iter().flatten().any(|(truth, _)| *truth == decisive) {
            decisive
        } else {
            results.iter().all(Option::is_some).then_some(!decisive)?
        };
        let agreeing = results.into_iter().flatten().filter(|(own, _)| *own == truth);
        Some((truth, agreeing.flat_map(|(_, terms)| terms).collect()))
    }

    fn term(&mut self, tokens: &[Token]) -> Option<Term> {
        let text = self.on_one_line(tokens);
        let term = Expression::compile(&text, self.host_members, &mut self.compiling).ok()?;
        let (mut names, mut saw) = (Names::new(), BTreeMap::<_, Vec<String>>::new());
        find_selections(&term.root, &text, &mut names);
        find_computed_sides(&term.root, &mut names);
        let mut observe = |node: &Node, value: &Val| {
            let Some(name) = names.get(&ptr::from_ref(node)) else { return };
            let has_room = saw.len() < MOST_SELECTIONS || saw.contains_key(name);
            let Some(value) = has_room.then(|| summary(value)).flatten() else { return };
            let values = saw.entry(name.clone()).or_default();
            if !values.contains(&value) {
                // The last one stays, because `all` and `exists` stop at the one that decides.
                if values.len() >= MOST_VALUES {
                    values.splice(MOST_VALUES - 1.., ["...".into()]);
                }
                values.push(value);
            }
        };
        let budget = &mut self.evaluating;
        let result = eval::evaluate(&term.root, self.inputs, budget, Some(&mut observe));
        let Ok(Val::Bool(result)) = result else { return None };
        saw.remove(&text);
        let end = text.floor_char_boundary(TEXT_BYTES);
        let text = format!("{}{}", &text[..end], if end < text.len() { "..." } else { "" });
        Some(Term { text, result, saw, paths: term.paths })
    }

    fn on_one_line(&self, tokens: &[Token]) -> String {
        let mut text = String::new();
        for (place, token) in tokens.iter().enumerate() {
            text += if place > 0 && tokens[place - 1].end < token.start { " " } else { "" };
            text += &self.source[token.start..token.end];
        }
        text
    }
}

/// Each token's place, with the number of brackets around it. A bracket is outside its pair.
fn depths(tokens: &[Token]) -> impl Iterator<Item = (usize, usize)> {
    let mut depth = 0_usize;
    tokens.iter().enumerate().map(move |(place, token)| {
        let closes = matches!(token.kind, TokRightParen | TokRightBracket | TokRightBrace);
        let own = depth.saturating_sub(closes.into());
        depth =
            own + usize::from(matches!(token.kind, TokLeftParen | TokLeftBracket | TokLeftBrace));
        (place, own)
    })
}

fn unbracketed(tokens: &[Token]) -> &[Token] {
    let is_one_pair = || depths(tokens).filter(|(_, depth)| *depth == 0).count() == 2;
    match tokens {
        [first, inner @ .., _] if first.kind == TokLeftParen && is_one_pair() => unbracketed(inner),
        _ => tokens,
    }
}

/// The operands, if the outermost operator is `||` or `&&`.
fn split(tokens: &[Token]) -> Option<(Logic, Vec<&[Token]>)> {
    let outermost = |kind| {
        let places = depths(tokens).filter(|(_, depth)| *depth == 0).map(|(place, _)| place);
        Vec::from_iter(places.filter(|&place| tokens[place].kind == kind))
    };
    // A conditional binds less tightly than either.
    if !outermost(TokColon).is_empty() {
        return None;
    }
    let (logic, cuts) = [(Logic::Or, TokLogicalOr), (Logic::And, TokLogicalAnd)]
        .into_iter()
        .map(|(logic, kind)| (logic, outermost(kind)))
        .find(|(_, cuts)| !cuts.is_empty())?;
    let starts = [0].into_iter().chain(cuts.iter().map(|cut| cut + 1));
    let ends = cuts.iter().copied().chain([tokens.len()]);
    Some((logic, starts.zip(ends).map(|(start, end)| &tokens[start..end]).collect()))
}

/// Names each longest selection from an input or a variable, and each variable by itself.
fn find_selections(node: &Node, source: &str, names: &mut Names) {
    if let Some(name) = selection(node, source) {
        names.insert(node, name);
        return;
    }
    // The variable that `filter` collects is not in the source, and has the place of the macro.
    let written = node.children().into_iter().filter(|child| child.at != node.at);
    written.for_each(|child| find_selections(child, source, names));
}

/// Names the operands of a comparison that are numbers or strings worked out from what it saw.
fn find_computed_sides(term: &Node, names: &mut Names) {
    let Kind::Call(function, operands) = &term.kind else { return };
    if function.symbol().starts_with(['<', '>', '=', '!']) && operands.len() == 2 {
        let sides = operands.iter().zip(["left side", "right side"]);
        let computed = sides.filter(|(side, _)| matches!(side.kind, Kind::Call(..)));
        names.extend(computed.map(|(side, name)| (ptr::from_ref(side), name.into())));
    }
}

fn selection(node: &Node, source: &str) -> Option<String> {
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
    match &node.kind {
        Kind::Input(_) | Kind::Variable(_) => {
            source.get(node.at..)?.split(|c| !is_in_name(c)).next().map(str::to_owned)
        }
        Kind::Access(Access::Required | Access::Optional, operands) => {
            let (container, key) = (selection(&operands[0], source)?, &operands[1]);
            match (&key.kind, key.literal_string()) {
                (_, Some(key)) if key.chars().all(is_in_name) => Some(format!("{container}.{key}")),
                (Kind::Literal(key), _) => Some(format!("{container}[{}]", show(key, TEXT_BYTES))),
                _ => None,
            }
        }
        _ => None,
    }
}

/// None for a map, of which the inputs may have only the part that is read.
fn summary(value: &Val) -> Option<String> {
    Some(match value {
        Val::Map(_) => return None,
        Val::Optional(None) => "absent".into(),
        Val::Optional(Some(inner)) => return summary(inner),
        Val::List(items) if matches!(items.first(), Some(Val::Map(_))) => {
            format!("a list of {}", items.len())
        }
        _ => show(value, VALUE_BYTES),
    })
}
