//! CEL expressions that cost as much as their size allows. Some are refused, and most never finish.

use fastrand::Rng;

/// The longest that nodeward accepts.
const MOST_BYTES: usize = 2048;

/// Each takes a size, and gives longer text for a greater one.
type Family = fn(&mut Rng, usize) -> String;

const FAMILIES: [Family; 12] = [
    nesting,
    chain,
    wide_tree,
    wide_loops,
    doubling,
    shared_parts,
    long_text,
    long_list,
    literal_pattern,
    computed_pattern,
    long_pattern,
    many_patterns,
];

/// The same for the same seed, with the families in turn. They read no input.
pub fn expressions(seed: u64, count: usize) -> Vec<String> {
    let mut rng = Rng::with_seed(seed);
    FAMILIES.iter().cycle().take(count).map(|family| fitted(*family, &mut rng)).collect()
}

fn fitted(family: Family, rng: &mut Rng) -> String {
    // Half are near the limit on depth, since one that is far past it is refused at no cost.
    let mut size = if rng.bool() { rng.usize(1..=32) } else { MOST_BYTES };
    let choices = rng.fork();
    loop {
        let source = family(&mut choices.clone(), size);
        if source.len() <= MOST_BYTES {
            return source;
        }
        size = size * 9 / 10;
    }
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn list(item: &str, count: usize) -> String {
    format!("[{}]", vec![item; count].join(","))
}

fn wrapped(rng: &mut Rng, core: &str, levels: usize) -> String {
    let (open, close) = pick(
        rng,
        &[
            ("(", ")"),
            ("[", "]"),
            ("{1:", "}"),
            ("dyn(", ")"),
            ("-(", ")"),
            ("optional.of(", ")"),
            ("true?1:", ""),
            ("[0][", "]"),
            ("[0].map(x,", ")"),
            ("[0][?0].optMap(x,", ")"),
        ],
    );
    format!("{}{core}{}", open.repeat(levels), close.repeat(levels))
}

fn nesting(rng: &mut Rng, size: usize) -> String {
    wrapped(rng, "0", size) + "==0"
}

fn chain(rng: &mut Rng, size: usize) -> String {
    let links = ["+[0]", ".a", ".?a", "[0]", ".size()", "==0", "||1/0>0", ".map(x,[x,x])"];
    format!("[0]{}", pick(rng, &links).repeat(size))
}

/// A parser may copy what is beneath each call or macro.
fn wide_tree(rng: &mut Rng, size: usize) -> String {
    let (levels, wide) = (rng.usize(20..30), list("0", size));
    match pick(rng, &["", ".filter(x,true)", ".map(x,x)", ".min()"]) {
        "" => wrapped(rng, &wide, levels) + "==0",
        link => format!("{wide}{}==0", link.repeat(levels)),
    }
}

/// Repeats `work`, with `v` standing for `value`, `size` squared times.
fn repeated(rng: &mut Rng, value: &str, work: &str, size: usize) -> String {
    // The first absorbs errors, and the second keeps every result.
    let (open, close) =
        pick(rng, &[("l.exists(a,l.exists(b,[", "]==[]))"), ("l.map(a,l.map(b,", "))==[]")]);
    let range = list("0", size);
    format!("optional.of({range}).optMap(l,{value}.optMap(v,{open}{work}{close})).hasValue()")
}

fn wide_loops(rng: &mut Rng, size: usize) -> String {
    let work = [
        "a",
        "1/0",
        "a%7*3/2",
        "v+a",
        "v.missing",
        "l+l",
        "l==l",
        "l.sum()",
        "l.max()",
        "sets.intersects(l,[1])",
        "{9:a,3:a,7:a,1:a,8:a,2:a,6:a,4:a}",
        "[[[[a]]]]",
        "optional.of(optional.of(a))",
        "v+v",
        "int(v)",
        "string(a)",
        "string(1.7976931348623157e308)",
        "double('2.4703282292062327208828439643411e-324')",
        "double('9007199254740993')",
        "quantity('123456789.123456789Ei').asApproximateFloat()",
        "quantity(v)",
        "semver('v1.02.3-a.b.c+d',true)",
        "semver(v)",
        "v.split('')",
        "v.replace('','')",
        "v.matches('')",
        "v.matches(v)",
        "v.findAll('')",
        "l.sort()",
        "l.distinct()",
        "[l,l].flatten()",
        "sets.equivalent(l,l)",
        "cel.bind(e,v.missing,e)",
        "string(cidr('2001:db8:0:1::1/64').masked())",
        "ip.isCanonical('2001:db8:0:1:1:1:1:1')",
    ];
    let work = pick(rng, &work);
    repeated(rng, "optional.of('abcdefgh')", work, size)
}

/// An optional of `start` after `step` has been applied to it as `x`, `times` over.
fn grown(start: &str, step: &str, times: usize) -> String {
    format!("optional.of({start}){}", format!(".optMap(x,{step})").repeat(times))
}

fn doubling(rng: &mut Rng, size: usize) -> String {
    let (start, step) = pick(
        rng,
        &[
            ("'ab'", "x+x"),
            ("'ab'", "x+x+x+x"),
            ("'ab'", "x.replace('',x)"),
            ("'ab'", "x.split('').join(x+x)"),
            ("[0]", "x+x"),
            ("[0,0]", "x.map(y,x+x)[0]"),
        ],
    );
    grown(start, step, size.min(26)) + ".hasValue()"
}

/// Values that are small in memory, and vast or deep to walk.
fn shared_parts(rng: &mut Rng, size: usize) -> String {
    let deep = format!("{}x{}", "[".repeat(12), "]".repeat(12));
    let step = pick(rng, &["[x,x,x,x]", "{1:x,2:x}", "{x:x}", &deep]);
    let test = pick(
        rng,
        &[
            "x==x",
            "x in [x]",
            "sets.contains([x],[x])",
            "[x].flatten(999)==[]",
            "[x,x].distinct()==[]",
        ],
    );
    format!("{}.optMap(x,{test}).value()", grown("0", step, size.min(16)))
}

fn text(rng: &mut Rng) -> String {
    let start = pick(rng, &["'aaaaaaaa'", "'11111111'", "'1.1.1.1.'", "'        '", "'éééé'"]);
    grown(start, "x+x+x+x", rng.usize(1..7))
}

fn long_text(rng: &mut Rng, size: usize) -> String {
    let work = [
        "v.size()",
        "v.contains('aaaaaaab')",
        "v.indexOf('ab')",
        "v.lastIndexOf(v+'b')",
        "v.lowerAscii()",
        "v.trim()",
        "v.charAt(v.size())",
        "v.split('a')",
        "v.split('1.2')",
        "v.replace('a','')",
        "v<v",
        "{v:0,v+'a':0}[v]",
        "double(v)",
        "isQuantity(v)",
        "semver('1.0.0-'+v+'1')",
        "[v,v].join(v)",
        "v.reverse()",
        "labelValue(v)",
        "[v,v,v].sort()",
        "isCIDR(v)",
    ];
    let (value, work) = (text(rng), pick(rng, &work));
    repeated(rng, &value, work, size)
}

fn long_list(rng: &mut Rng, size: usize) -> String {
    let items = ["['a']", "[1.5]", "[[]]", "[{}]", "[semver('1.0.0-1.1.1.1')]", "[quantity('1')]"];
    let work = [
        "v+v",
        "v==v",
        "0 in v",
        "v.isSorted()",
        "v.sum()",
        "sets.contains(v,v)",
        "v.sort()",
        "v.distinct()",
        "v.reverse()",
        "v.flatten(9)",
        "v.slice(1,size(v))",
    ];
    let value = grown(pick(rng, &items), "x+x+x+x", rng.usize(3..8));
    let work = pick(rng, &work);
    repeated(rng, &value, work, size)
}

fn pattern(rng: &mut Rng, size: usize) -> String {
    let pieces = ["a?", "(a*)", "(.*)", "()", "(?:a|.)*", "[^b]*", r"\B", r"\W?", "(?i:[a-z])?"];
    let piece = pick(rng, &pieces);
    // Each ends with what no text has, so that a search goes all the way.
    match rng.usize(..6) {
        0 => format!("(?:{piece}){{{}}}!", size.min(1000)),
        1 => format!("(?:(?:(?:{piece}){{{size}}}){{{size}}}){{{size}}}!"),
        2 => format!("(?:(?:(?:){{{size}}}){{{size}}}){{{size}}}!"),
        3 => {
            // A class of many ranges, none next to another, is still one state.
            let class: String = ('\u{100}'..).step_by(2).take(size).collect();
            format!("(?:[^{class}]?){{{}}}!", rng.usize(1..8))
        }
        4 => format!("{}{piece}{}!", "(".repeat(size), ")*".repeat(size)),
        _ => piece.repeat(size) + "!",
    }
}

fn search(rng: &mut Rng, pattern: &str) -> String {
    format!("v.{}({pattern})", pick(rng, &["matches", "find", "findAll"]))
}

fn literal_pattern(rng: &mut Rng, size: usize) -> String {
    let (value, pattern) = (text(rng), format!("r'{}'", pattern(rng, size)));
    let work = search(rng, &pattern);
    repeated(rng, &value, &work, 100)
}

fn computed_pattern(rng: &mut Rng, size: usize) -> String {
    let pattern = format!("r'{}'+''", pattern(rng, size));
    let work = search(rng, &pattern);
    repeated(rng, "optional.of('a')", &work, 100)
}

/// Up to far longer than any source, so that parsing it is the work.
fn long_pattern(rng: &mut Rng, size: usize) -> String {
    let piece = pick(rng, &["a", ".", "|", "(", "()", "?", "a*", r"\W", "A-z", "[:", "[:^word:]"]);
    let (open, close) = pick(rng, &[("", ""), ("(?i)", ""), ("(?i)[", "]"), ("(?:", "){0}")]);
    let value = grown(&format!("r'{}'", piece.repeat(size.min(32))), "x+x+x+x", rng.usize(1..7));
    let work = search(rng, &format!("'{open}'+x+'{close}'"));
    let work = format!("{value}.optMap(x,{work}).value()");
    repeated(rng, "optional.of('a')", &work, 30)
}

fn many_patterns(rng: &mut Rng, size: usize) -> String {
    let repeats = rng.usize(1..300);
    let pattern = format!("(?:{}){{{repeats}}}!", pick(rng, &["a?", "(a)", r"\w", "a|b"]));
    format!("''.matches(r'{pattern}')||").repeat(size) + "false"
}
