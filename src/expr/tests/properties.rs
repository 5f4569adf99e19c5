//! What holds for any source, tried on seeded ones.

use fastrand::Rng;

use super::*;
use crate::{
    expr::{MOST_BYTES, Path},
    tests::Corpus,
};

const PIECES: &str = r#"( ) [ ] { } . .? ? : , + - ! * / % == < && || in ' " ''' \ \u r b 0x 1e u 0
    9223372036854775808 é 𝄞 ` // null host node has all map optMap optional sets x"#;

pub fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// A way into the sample, which now and then takes a turn that is not there.
fn walk(rng: &mut Rng, sample: &Json) -> String {
    let mut source = pick(rng, &Input::ALL).name().to_owned();
    let mut here = &sample[&source];
    for _ in 0..rng.usize(..4) {
        let keys = here.as_object().into_iter().flat_map(|map| map.keys().map(String::as_str));
        let key = pick(rng, &keys.chain(["os"]).collect::<Vec<_>>());
        let forms = if key.contains('/') { &["['@']"][..] } else { &[".@", ".?@", "[?'@']"] };
        source += &pick(rng, forms).replace('@', key);
        here = &here[key];
    }
    source
}

fn generated(rng: &mut Rng, sample: &Json, levels: usize) -> String {
    if levels == 0 {
        return walk(rng, sample);
    }
    let forms = [
        "@",
        "@[0]",
        "@[@]",
        "@.name",
        "size(@)",
        "has(@.cpu)",
        "has(@.Ready)",
        "('sse' in @)",
        "('zone' in @)",
        "(@ in @)",
        "(@ == @)",
        "(@ || @)",
        "(has(@.spec) ? @ : @)",
        "[@, ?@]",
        "{'name': @}",
        "@.orValue(@)",
        "@.map(x, [x, @])",
        "@.exists(k, v, v == @)",
        "@.optMap(node, @)",
    ];
    let mut parts = pick(rng, &forms).split('@');
    let first = parts.next().unwrap().to_owned();
    parts.fold(first, |source, part| source + &generated(rng, sample, levels - 1) + part)
}

/// The least that [`Path`] allows.
fn pruned(json: &Json, paths: &[Vec<&str>]) -> Json {
    let Some(map) = json.as_object().filter(|_| !paths.iter().any(Vec::is_empty)) else {
        return json.clone();
    };
    let kept = map.iter().filter_map(|(key, member)| {
        let under = paths.iter().filter(|path| path[0] == key).map(|path| path[1..].to_vec());
        let under: Vec<_> = under.collect();
        (!under.is_empty()).then(|| (key.clone(), pruned(member, &under)))
    });
    Json::Object(kept.collect())
}

fn keys(path: &Path) -> Vec<&str> {
    [path.input.name()].into_iter().chain(path.keys.iter().map(String::as_str)).collect()
}

/// The result, whatever its type, and the steps that it took.
fn outcome(expression: &Expression, sample: &Json) -> (Result<String, Error>, usize) {
    let mut budget = Budget::default();
    let result = expression.evaluate(&inputs_of(sample), &mut budget);
    (result.map(|value| format!("{value:?}")), budget.spent())
}

#[test]
fn any_source_gives_a_result_or_one_line_that_points_into_it() {
    let growing = [
        "«true && »true",
        "size([«1,»2]) > 0",
        "{«'№':1,»'a':2}.a == 2",
        r"'«a\n»' != ''",
        "«// a\n»true",
        "«(»true«)»",
        "«!»true",
        "«[»«]» != []",
        "«false ? false : »true",
        "quantity('«0»1.5Gi').isInteger()",
        "semver('v«0»1.2', true).major() == 1",
        "cidr('10.0.0.0/8').containsIP('10.1.2.3')",
        "'a'.matches('«b|»a')",
    ];
    let sources = language::cases().map(|(_, source)| source).chain([""; 20]).chain(growing);
    Corpus::of(sources).with_pieces(PIECES).up_to(MOST_BYTES).rounds(10_000).check(|source| {
        let result = compile(source);
        let is_compiled = result.is_ok();
        if let Err(error) =
            result.and_then(|it| it.text(&Inputs::default(), &mut Budget::default()))
        {
            let error = error.to_string();
            assert!(!error.contains(char::is_control) && error.len() < 300, "{error:?}");
            let place =
                Vec::from_iter(error.split(':').take(2).map(|it| it.parse::<usize>().unwrap()));
            let line = source.split('\n').nth(place[0] - 1).unwrap();
            assert!(place[1] <= line.chars().count() + 1, "{error}");
        }
        is_compiled
    });
}

#[test]
fn every_run_takes_the_same_steps_to_the_same_result() {
    let (mut rng, sample) = (Rng::with_seed(2), sample());
    let table = language::cases().map(|(_, source)| source.to_owned());
    for source in table.chain((0..500).map(|_| generated(&mut rng, &sample, 2))) {
        let run = || {
            let mut budget = Budget::default();
            let expression = Expression::compile(&source, HOST_MEMBERS, &mut budget);
            // Twice, since a regular expression keeps memory from its first search.
            let outcomes = expression.map(|it| [outcome(&it, &sample), outcome(&it, &sample)]);
            assert!(outcomes.iter().all(|[first, second]| first == second), "{source}");
            (budget.spent(), outcomes)
        };
        assert_eq!(run(), run(), "{source}");
    }
}

#[test]
fn pruning_the_inputs_to_the_paths_changes_nothing() {
    let (mut rng, sample, mut telling) = (Rng::with_seed(3), sample(), 0);
    for levels in (0..4).cycle().take(4000) {
        let source = generated(&mut rng, &sample, levels);
        let Ok(expression) = compile(&source) else { continue };
        let least = pruned(&sample, &expression.paths().iter().map(keys).collect::<Vec<_>>());
        let whole = outcome(&expression, &sample);
        assert_eq!(outcome(&expression, &least), whole, "{source}");
        telling += usize::from(whole.0.is_ok() && least != sample);
    }
    assert!(telling > 500, "only {telling} had a result from less than the whole");
}

#[test]
fn any_text_gives_a_valid_label_value_and_a_valid_one_stays() {
    let (mut rng, expression) = (Rng::with_seed(5), compile("labelValue(node)").unwrap());
    let value = |text: &str| {
        let inputs = inputs_of(&json!({"node": text}));
        expression.text(&inputs, &mut Budget::default()).unwrap().unwrap()
    };
    let is_valid =
        |text: &str| crate::model::syntax::is_value(&crate::model::Key::label("k"), text);
    for _ in 0..2000 {
        let letters = &['a', 'Z', '0', '-', '_', '.', ' ', '/', 'é', '\n'][..rng.usize(1..=10)];
        let text = String::from_iter((0..rng.usize(..90)).map(|_| pick(&mut rng, letters)));
        assert!(is_valid(&value(&text)), "{text:?}");
        assert_eq!(value(&text) == text, is_valid(&text), "{text:?}");
    }
}
