//! The checker refuses nothing that works. `sources/policy/tests/types.rs` has what it finds.

use std::{collections::BTreeMap, ptr};

use fastrand::Rng;

use super::{properties::pick, *};
use crate::expr::{
    Shapes, Type, Use,
    check::{check, signatures},
    eval, library,
    tree::Node,
    value::Val,
};

/// The types of [`sample`].
pub fn shapes() -> Shapes {
    let (text, object) = (|| Type::STRING, |fields: Vec<_>| Type::object(fields));
    let (texts, by_name) = (|| Type::list(text()), || Type::map(text(), text()));
    let taints = Type::list(object(vec![("key", text())]));
    let node = object(vec![
        ("metadata", object(vec![("name", text()), ("labels", by_name())])),
        ("spec", object(vec![("taints", taints), ("podCIDR", object(vec![]))])),
    ]);
    let cpu = object(vec![("cores", Type::Integer), ("load", Type::Double), ("flags", texts())]);
    let host = object(vec![
        ("kernel", object(vec![("release", text()), ("modules", texts())])),
        ("cpu", cpu),
        ("memoryBytes", Type::Integer),
        ("disks", Type::list(object(vec![("name", text()), ("rotational", Type::Bool)]))),
        ("local", by_name()),
    ]);
    let types = [node, by_name(), texts(), Type::Any, host, texts(), Type::Any, Type::Any];
    Shapes { types, is_volatile: |_| false, steady_fields: &[] }
}

/// Values of every type, some at an edge.
const ATOMS: &str = "null; true; false; 0; 1; -1; 2u; 0.5; ''; 'a'; '1'; '1Gi'; '1.2.3'; '::1';
    '::/0'; []; [1]; [0.5]; ['a']; [[1]]; [1, 'a']; {}; {'a': 1}; {1: 'a'}; optional.none();
    optional.of(1); optional.of('a'); optional.of([1]); optional.of({'a': 1}); quantity('1');
    semver('1.2.3'); ip('::1'); cidr('::/0'); node; node.spec; node.spec.podCIDR; node.spec.taints;
    node.metadata.labels; conditions; conditions.Ready; host.cpu; host.cpu.cores; host.cpu.load;
    host.cpu.flags; host.disks; host.disks[0]; host.local; host.?cpu; x; x; x; y";

const FORMS: &str = "@.a; @.name; @.cores; @.?a; @.?name; @[@]; @[?@]; has(@.a); has(@.name);
    @ in @; @ == @; @ != @; @ < @; @ + @; @ - @; @ * @; @ % @; -@; !@; @ && @; @ || @; @ ? @ : @;
    true ? @ : @; false ? @ : @; [@, @]; [?@, @]; {@: @}; {'a': @, ?'b': @}; @.or(@); @.orValue(@);
    @.all(x, @); @.exists(x, y, @); @.exists_one(x, @); @.map(x, @); @.map(x, @, @); @.map(x, x);
    @.filter(x, @); @.optMap(x, @); @.optFlatMap(x, @); @.sortBy(x, @); @.sortBy(x, x);
    @.transformList(x, y, @); @.transformMap(x, y, @); @.transformMapEntry(x, y, @); cel.bind(x, @, @)";

fn atoms() -> Vec<&'static str> {
    ATOMS.split(';').map(str::trim).collect()
}

/// Half of the forms are calls, with any arguments.
fn generated(rng: &mut Rng, names: &[&str], levels: usize) -> String {
    if levels == 0 || rng.u8(..5) == 0 {
        return pick(rng, &atoms()).into();
    }
    let name = pick(rng, names);
    let form = match rng.u8(..8) {
        0 => format!("{name}(@)"),
        1 | 2 => format!("@.{name}()"),
        3 => format!("@.{name}(@)"),
        _ => pick(rng, &Vec::from_iter(FORMS.split(';'))).into(),
    };
    let mut parts = form.split('@');
    let first = format!("({}", parts.next().unwrap());
    parts.fold(first, |all, part| all + &generated(rng, names, levels - 1) + part) + ")"
}

/// Whether it has a result, and whether the checker finds an error. What the checker refuses has
/// the type `Never`, so a value that it gives after all is one that its type does not admit.
fn hold_against_the_checker(expression: &Expression, inputs: &Inputs) -> (bool, bool) {
    let mut types = BTreeMap::new();
    let mut note =
        |node: &Node, found: &Type| drop(types.insert(ptr::from_ref(node), found.clone()));
    let findings = check(expression, &shapes(), Use::Test, &mut Budget::default(), &mut note);
    let mut observe = |node: &Node, value: &Val| {
        let (found, source) = (&types[&ptr::from_ref(node)], expression.source());
        assert!(found.admits(value, false), "{source} at {}: {value:?} is no {found:?}", node.at);
    };
    let mut budget = Budget::default();
    let result = eval::evaluate(&expression.root, inputs, &mut budget, Some(&mut observe));
    let blames_the_result = findings.errors.iter().any(|it| it.to_string().contains("result must"));
    assert!(!(blames_the_result && matches!(result, Ok(Val::Bool(_)))), "{}", expression.source());
    (result.is_ok(), !findings.errors.is_empty())
}

#[test]
fn every_value_has_the_type_that_the_checker_gave_and_what_it_refuses_has_no_value() {
    let (mut rng, inputs) = (Rng::with_seed(4), inputs_of(&sample()));
    let (names, mut worked, mut refused) = (Vec::from_iter(library::names()), 0, 0);
    let table = language::cases().map(|(_, source)| source.to_owned());
    let random = (0..20_000).map(|n| {
        format!("cel.bind(x, 1, cel.bind(y, 'a', {}))", generated(&mut rng, &names, 1 + n % 3))
    });
    for expression in table.chain(random).filter_map(|source| compile(&source).ok()) {
        let (works, is_refused) = hold_against_the_checker(&expression, &inputs);
        worked += usize::from(works);
        refused += usize::from(is_refused && !works);
    }
    assert!(worked > 3000 && refused > 3000, "{worked} work, and {refused} are refused");
}

#[test]
fn every_signature_agrees_with_its_function() {
    let inputs = inputs_of(&sample());
    let value = |source| compile(source).ok()?.evaluate(&inputs, &mut Budget::default()).ok();
    let values = Vec::from_iter(atoms().into_iter().filter_map(value));
    let late = [Val::Int(1), Val::String("a".into()), Val::Bool(true)];
    for function in library::with_operators() {
        let (name, mut worked) = (function.name(), false);
        let mut lists = vec![Vec::new()];
        for count in 0..=*function.arguments().end() {
            for arguments in lists.iter().filter(|_| function.arguments().contains(&count)) {
                let Ok(result) = function.call(arguments, &mut Budget::default()) else { continue };
                let types = Vec::from_iter(arguments.iter().map(Type::of));
                let foreseen = signatures::result(name, &types);
                assert!(
                    foreseen.is_some_and(|it| it.admits(&result, false)),
                    "{name} {arguments:?}"
                );
                worked = true;
            }
            let choices = if count < 2 { &values[..] } else { &late[..] };
            let longer = |list: &Vec<Val>| {
                Vec::from_iter(
                    choices.iter().map(|it| [&list[..], std::slice::from_ref(it)].concat()),
                )
            };
            lists = lists.iter().flat_map(longer).collect();
        }
        assert!(worked, "{name} was never given arguments that it takes");
    }
}
