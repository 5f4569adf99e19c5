//! Walks a tree. Each node costs a step, and each function pays for its own work.

use std::sync::Arc;

use super::{
    budget::{Budget, ITEM},
    error::{Failure, Fault},
    input::Inputs,
    library::{self, Function, MOST_ARGUMENTS},
    tree::{Access, Element, Fallback, Fold, Kind, Logic, Loop, Node},
    unknown::Unknown,
    value::{Map, Val},
};

/// The steps for wording an error that `&&`, `||`, `all` or `exists` then drops.
const ABSORBING: usize = 20;

type Evaluated<T = Val> = Result<T, Failure>;

/// Is shown each value that a node of the tree gives.
pub type Observer<'a> = &'a mut dyn FnMut(&Node, &Val);

pub fn evaluate<'a>(
    root: &Node,
    inputs: &'a Inputs,
    budget: &'a mut Budget,
    observer: Option<Observer<'a>>,
) -> Evaluated {
    Evaluation { inputs, budget, observer, variables: Vec::new() }.value(root)
}

struct Evaluation<'a> {
    inputs: &'a Inputs,
    budget: &'a mut Budget,
    observer: Option<Observer<'a>>,
    /// What `cel.bind` gives a variable fails only where the variable is used.
    variables: Vec<Evaluated>,
}

impl Evaluation<'_> {
    fn value(&mut self, node: &Node) -> Evaluated {
        self.value_or_unknown(node)?.known().map_err(blame(node))
    }

    fn value_or_unknown(&mut self, node: &Node) -> Evaluated {
        let result = self.compute(node);
        if let (Some(observer), Ok(value)) = (&mut self.observer, &result) {
            observer(node, value);
        }
        result
    }

    fn compute(&mut self, node: &Node) -> Evaluated {
        self.budget.spend(1).map_err(blame(node))?;
        match &node.kind {
            Kind::Literal(value) => Ok(value.clone()),
            Kind::Variable(place) => self.variables[*place].clone(),
            Kind::Input(input) => (self.inputs.get(*input).cloned())
                .ok_or_else(|| Failure::new(node.at, format!("{} is not known", input.name()))),
            Kind::Access(how, operands) => {
                let (container, key) = (self.value(&operands[0])?, self.value(&operands[1])?);
                match (library::access(*how, &container, &key, self.budget), how, &container) {
                    (Err(absent @ Fault::Other(_)), Access::Required, Val::Map(map)) => {
                        map.default_of(&key).cloned().ok_or(absent)
                    }
                    (result, ..) => result,
                }
                .map_err(blame(node))
            }
            Kind::Call(function, arguments) => self.call(node, function, arguments),
            Kind::Logic(logic, operands) => {
                self.logic(*logic, operands.len(), |this, place| this.truth(&operands[place]))
            }
            Kind::Conditional(operands) => {
                let [test, then, otherwise] = &**operands;
                let chosen = if self.truth(test)? { then } else { otherwise };
                self.value(chosen)
            }
            Kind::Fallback(fallback, operands) => match (self.optional(&operands[0])?, fallback) {
                (Some(value), Fallback::OrValue) => Ok(value),
                (None, Fallback::OrValue) => self.value(&operands[1]),
                (first, Fallback::Or) => {
                    let value = if first.is_some() { first } else { self.optional(&operands[1])? };
                    Val::optional(value, self.budget).map_err(blame(node))
                }
            },
            Kind::List(elements) => self.list(node, elements),
            Kind::Map(entries) => self.map(node, entries),
            Kind::Loop(it) => self.comprehension(node, it),
            Kind::Bind(operands) => self.bind(&operands[0], &operands[1]),
        }
    }

    fn bind(&mut self, value: &Node, result: &Node) -> Evaluated {
        let bound = self.value_or_unknown(value);
        if bound.is_err() {
            // This also fails if it was the budget that ran out.
            self.budget.spend(ABSORBING).map_err(blame(value))?;
        }
        self.variables.push(bound);
        let result = self.value(result);
        self.variables.pop();
        result
    }

    fn truth(&mut self, node: &Node) -> Evaluated<bool> {
        match self.value(node)? {
            Val::Bool(truth) => Ok(truth),
            other => Err(expected("bool", &other, node)),
        }
    }

    fn optional(&mut self, node: &Node) -> Evaluated<Option<Val>> {
        match self.value(node)? {
            Val::Optional(value) => Ok(value.as_deref().cloned()),
            other => Err(expected("optional", &other, node)),
        }
    }

    fn call(&mut self, node: &Node, function: &Function, arguments: &[Node]) -> Evaluated {
        let mut values: [Val; MOST_ARGUMENTS] = Default::default();
        for (value, argument) in values.iter_mut().zip(arguments) {
            *value = self.value(argument)?;
        }
        function.call(&values[..arguments.len()], self.budget).map_err(blame(node))
    }

    /// A decisive operand wins even over an error in an earlier one.
    fn logic(
        &mut self,
        logic: Logic,
        count: usize,
        operand: impl Fn(&mut Self, usize) -> Evaluated<bool>,
    ) -> Evaluated {
        let mut first_failure = None;
        for place in 0..count {
            match operand(self, place) {
                Ok(truth) if truth == logic.decisive() => return Ok(Val::Bool(truth)),
                Ok(_) => {}
                Err(failure @ Failure { fault: Fault::OverBudget, .. }) => return Err(failure),
                Err(failure) => {
                    self.budget
                        .spend(ABSORBING)
                        .map_err(|fault| Failure::new(failure.at, fault))?;
                    first_failure.get_or_insert(failure);
                }
            }
        }
        first_failure.map_or(Ok(Val::Bool(!logic.decisive())), Err)
    }

    fn element(&mut self, Element { value, optional }: &Element) -> Evaluated<Option<Val>> {
        if *optional { self.optional(value) } else { self.value(value).map(Some) }
    }

    fn list(&mut self, node: &Node, elements: &[Element]) -> Evaluated {
        self.budget.items(elements.len()).map_err(blame(node))?;
        let mut items = Vec::with_capacity(elements.len());
        for element in elements {
            items.extend(self.element(element)?);
        }
        Ok(Val::List(items.into()))
    }

    fn map(&mut self, node: &Node, entries: &[(Node, Element)]) -> Evaluated {
        let mut pairs = Vec::new();
        for (key, element) in entries {
            let key = self.value(key)?;
            pairs.extend(self.element(element)?.map(|value| (key, value)));
        }
        Map::new(pairs, self.budget).map(Val::Map).map_err(blame(node))
    }

    fn comprehension(&mut self, node: &Node, it: &Loop) -> Evaluated {
        let (range, doubt) = self.range(it)?;
        // An item that may not belong in the list does no harm until it would change the result.
        let counts = |place| {
            doubt
                .as_ref()
                .map_or(Ok(()), |doubt| doubt.ensure_member(place).map_err(blame(&it.range)))
        };
        let count = match (&range, matches!(it.fold, Fold::OptMap | Fold::OptFlatMap)) {
            (Val::List(items), false) => items.len(),
            (other, _) if it.fold == Fold::SortBy => {
                return Err(expected("list", other, &it.range));
            }
            (Val::Map(map), false) => map.entries().len(),
            (Val::Optional(value), true) => usize::from(value.is_some()),
            (other, false) => return Err(expected("list or map", other, &it.range)),
            (other, true) => return Err(expected("optional", other, &it.range)),
        };
        let test = |this: &mut Self, place| {
            let truth = this.with(it, &range, place, |this| this.truth(&it.body))?;
            let is_neutral = truth == (it.fold == Fold::Logic(Logic::And));
            if is_neutral { Ok(truth) } else { counts(place).map(|()| truth) }
        };
        match it.fold {
            Fold::Logic(logic) => self.logic(logic, count, test),
            Fold::ExistsOne => {
                let mut found = 0;
                for place in 0..count {
                    found += usize::from(test(self, place)?);
                }
                Ok(Val::Bool(found == 1))
            }
            Fold::Collect | Fold::TransformMap | Fold::TransformMapEntry | Fold::SortBy => {
                self.budget.items(0).map_err(blame(node))?;
                let mut results = Vec::new();
                for place in 0..count {
                    if let Some(item) = self.with(it, &range, place, |this| this.collected(it))? {
                        counts(place)?;
                        results.push((place, item));
                    }
                }
                self.assemble(node, it, &range, results)
            }
            Fold::OptMap | Fold::OptFlatMap if count == 0 => Ok(range),
            Fold::OptMap | Fold::OptFlatMap => {
                let value = self.with(it, &range, 0, |this| match it.fold {
                    Fold::OptMap => this.value(&it.body).map(Some),
                    _ => this.optional(&it.body),
                })?;
                Val::optional(value, self.budget).map_err(blame(node))
            }
        }
    }

    /// `results` are those of the loop's body, each with its place in `range`.
    fn assemble(
        &mut self,
        node: &Node,
        it: &Loop,
        range: &Val,
        results: Vec<(usize, Val)>,
    ) -> Evaluated {
        let mut entries = Vec::new();
        match (it.fold, range) {
            (Fold::TransformMap, _) => {
                let key = |place: usize| match range {
                    Val::Map(map) => map.entries()[place].0.clone(),
                    _ => Val::count(place),
                };
                entries.extend(results.into_iter().map(|(place, value)| (key(place), value)));
            }
            (Fold::TransformMapEntry, _) => {
                for (_, result) in &results {
                    let Val::Map(map) = result else {
                        return Err(expected("map", result, &it.body));
                    };
                    self.budget.items(map.entries().len()).map_err(blame(node))?;
                    entries.extend_from_slice(map.entries());
                }
            }
            (Fold::SortBy, Val::List(items)) => {
                let keys = Vec::from_iter(results.into_iter().map(|(_, key)| key));
                return library::sorted_by(items, &keys, self.budget).map_err(blame(node));
            }
            _ => return Ok(Val::List(results.into_iter().map(|(_, item)| item).collect())),
        }
        Map::new(entries, self.budget).map(Val::Map).map_err(blame(node))
    }

    /// What a loop goes through. For a list whose items may not all belong, also its `Unknown`.
    fn range(&mut self, it: &Loop) -> Evaluated<(Val, Option<Arc<Unknown>>)> {
        match self.value_or_unknown(&it.range)? {
            Val::Unknown(unknown) => match &unknown.candidates {
                // An item's index depends on whether those before it belong.
                Some(candidates) if !it.pairs => {
                    Ok((Val::List(candidates.items.clone()), Some(unknown)))
                }
                _ => Err(Failure::new(it.range.at, unknown.fault())),
            },
            known => Ok((known, None)),
        }
    }

    fn collected(&mut self, it: &Loop) -> Evaluated<Option<Val>> {
        if let Some(filter) = &it.filter
            && !self.truth(filter)?
        {
            return Ok(None);
        }
        self.budget.spend(ITEM).map_err(blame(&it.body))?;
        self.value(&it.body).map(Some)
    }

    /// Runs `body` with the loop's variables set from one place in its range.
    fn with<T>(
        &mut self,
        it: &Loop,
        range: &Val,
        place: usize,
        body: impl FnOnce(&mut Self) -> Evaluated<T>,
    ) -> Evaluated<T> {
        self.budget.spend(1).map_err(blame(&it.body))?;
        let outer = self.variables.len();
        let (first, last) = match range {
            Val::List(items) => (it.pairs.then(|| Val::count(place)), &items[place]),
            Val::Map(map) => match &map.entries()[place] {
                (key, value) if it.pairs => (Some(key.clone()), value),
                (key, _) => (None, key),
            },
            Val::Optional(Some(value)) => (None, &**value),
            other => return Err(expected("list or map", other, &it.range)),
        };
        self.variables.extend(first.into_iter().chain([last.clone()]).map(Ok));
        let result = body(self);
        self.variables.truncate(outer);
        result
    }
}

fn blame(node: &Node) -> impl Fn(Fault) -> Failure {
    |fault| Failure { at: node.at, fault }
}

fn expected(wanted: &str, found: &Val, node: &Node) -> Failure {
    Failure::new(node.at, format!("expected {wanted}, found {}", found.kind()))
}
