//! Runs the cel crate's parser: checks limits before it, and recovers positions after it.
//!
//! This is the crate's Pratt parser. Its default one overflows a 2 MiB stack at 16 brackets in a
//! debug build, and is ten times slower.

use cel::{
    IdedExpr, ParseErrors,
    parser::{
        PrattParser,
        pratt_parser::{Lexer, Token, TokenKind, TokenKind::*},
    },
};

use super::{
    MOST_BYTES, MOST_LEVELS,
    budget::Budget,
    error::{Failure, Offset},
};

/// The parser copies and drops its tree by recursion, so a tall one must not be built. The limit
/// has slack because `height` overestimates. The exact one is applied to the tree.
const TALLEST_ESTIMATE: usize = 8 * MOST_LEVELS;
const STEPS_A_TOKEN: usize = 6;

pub fn parse<'a>(source: &'a str, budget: &mut Budget) -> Result<(IdedExpr, Cursor<'a>), Failure> {
    if source.len() > MOST_BYTES {
        let message =
            format!("the expression has {} bytes; the limit is {MOST_BYTES}", source.len());
        return Err(Failure::new(MOST_BYTES, message));
    }
    let tokens = tokens(source);
    // The parser copies each call's operands, so it copies a token once for each call around it.
    let calls = tokens.iter().filter(|token| token.kind == TokLeftParen).count();
    let copies = tokens.len() * calls.min(height(&tokens)?);
    let steps = STEPS_A_TOKEN * tokens.len() + copies;
    (budget.text(2 * source.len()).and_then(|()| budget.spend(steps)))
        .map_err(|fault| Failure::new(0, fault))?;
    let parsed = PrattParser::new()
        .enable_optional_syntax(true)
        .enable_variadic_operator_asts(true)
        .error_recovery_limit(0)
        .parse(source)
        .map_err(|errors| first_of(errors, source))?;
    Ok((parsed, Cursor { source, tokens, next: 0 }))
}

/// Without space and comments.
pub fn tokens(source: &str) -> Vec<Token> {
    let mut lexer = Lexer::new(source);
    std::iter::repeat_with(|| lexer.lex())
        .take_while(|token| token.kind != TokEnd)
        .filter(|token| !matches!(token.kind, TokWhitespace | TokComment))
        .collect()
}

pub fn too_deep(at: Offset) -> Failure {
    Failure::new(at, format!("the expression is more than {MOST_LEVELS} levels deep"))
}

/// The height of the tree, estimated from above.
fn height(tokens: &[Token]) -> Result<usize, Failure> {
    /// Heights within one pair of brackets: where an operand starts, and the greatest so far.
    #[derive(Clone, Copy, Default)]
    struct Group {
        floor: usize,
        peak: usize,
    }
    let (mut outer, mut group, mut height) = (Vec::new(), Group::default(), 0);
    let mut previous = TokEnd;
    for token in tokens {
        match token.kind {
            TokLeftParen | TokLeftBracket | TokLeftBrace => {
                height += 1;
                outer.push(group);
                group = Group { floor: height, peak: height };
            }
            TokRightParen | TokRightBracket | TokRightBrace => {
                height = group.peak;
                group = outer.pop().unwrap_or(group);
            }
            TokComma | TokLogicalAnd | TokLogicalOr => height = group.floor,
            // All that follows a conditional's question mark is beneath it.
            TokQuestion if !matches!(previous, TokDot | TokLeftBracket | TokComma) => {
                group.floor += 1;
                height = group.floor;
            }
            TokIdent | TokReservedWord | TokQuestion | TokColon => {}
            kind if is_literal(kind) => {}
            _ => height += 1,
        }
        group.peak = group.peak.max(height);
        if outer.len() > MOST_LEVELS || height > TALLEST_ESTIMATE {
            return Err(too_deep(token.start));
        }
        previous = token.kind;
    }
    Ok(group.peak)
}

fn is_literal(kind: TokenKind) -> bool {
    matches!(
        kind,
        TokNull | TokFalse | TokTrue | TokInt | TokUint | TokFloat | TokString | TokBytes
    )
}

fn first_of(ParseErrors { errors }: ParseErrors, source: &str) -> Failure {
    // An error with no line only says that the parser gave up.
    let Some(error) = errors.iter().find(|error| error.pos.0 > 0) else {
        return Failure::new(0, "syntax error");
    };
    let (line, column) = (error.pos.0.unsigned_abs(), error.pos.1.unsigned_abs());
    let start: usize = source.split_inclusive('\n').take(line - 1).map(str::len).sum();
    let message = error.msg.trim_start_matches("Syntax error: ");
    let message = &message[..message.floor_char_boundary(120)];
    Failure::new(start + column.saturating_sub(1), format!("syntax error: {message}"))
}

/// The parser's tree has no positions. Walking it in the order of the source, with this moving
/// along the tokens, finds them again.
pub struct Cursor<'a> {
    source: &'a str,
    tokens: Vec<Token>,
    next: usize,
}

impl Cursor<'_> {
    /// Moves past the next token that is spelt so.
    pub fn pass(&mut self, text: &str) -> Offset {
        let source = self.source;
        self.seek(|token| source.get(token.start..token.end) == Some(text))
    }

    pub fn pass_literal(&mut self) -> Offset {
        self.seek(|token| is_literal(token.kind))
    }

    /// Where the next token starts.
    pub fn here(&self) -> Offset {
        self.tokens.get(self.next).map_or(self.source.len(), |token| token.start)
    }

    fn seek(&mut self, wanted: impl Fn(&Token) -> bool) -> Offset {
        let Some(skipped) = self.tokens[self.next..].iter().position(wanted) else {
            return self.here();
        };
        self.next += skipped + 1;
        self.tokens[self.next - 1].start
    }
}
