//! An expression's result as what a policy makes of it: a value, an amount or a set of labels. An
//! empty optional stands for nothing in each.

use super::{
    Budget, Error, Expression, Inputs,
    budget::ITEM,
    check::{AMOUNT, LABEL_SET, NAME, VALUE},
    error::Fault,
    value::Val,
};

/// What each name in a list stands for.
const PRESENT: &str = "true";

impl Expression {
    pub fn text(&self, inputs: &Inputs, budget: &mut Budget) -> Result<Option<String>, Error> {
        let Some(result) = present(self.evaluate(inputs, budget)?) else { return Ok(None) };
        self.spell(&result, VALUE, budget).map(Some)
    }

    /// The caller must still check that the text is a quantity.
    pub fn amount(&self, inputs: &Inputs, budget: &mut Budget) -> Result<Option<String>, Error> {
        match present(self.evaluate(inputs, budget)?) {
            None => Ok(None),
            Some(Val::Quantity(quantity)) => Ok(Some(quantity.to_string())),
            Some(flag @ Val::Bool(_)) => Err(self.unwanted(&flag, AMOUNT)),
            Some(other) => self.spell(&other, AMOUNT, budget).map(Some),
        }
    }

    /// The names and values of a map, or the names of a list, each with "true".
    pub fn members(
        &self,
        inputs: &Inputs,
        budget: &mut Budget,
    ) -> Result<Vec<(String, String)>, Error> {
        let result = present(self.evaluate(inputs, budget)?);
        let mut members = Vec::new();
        let mut add = |name: &Val, value: Option<&Val>| {
            budget.spend(2 * ITEM).map_err(|fault| self.blame(fault))?;
            let name = self.member_part(name, false, budget)?;
            let value = match value {
                Some(value) => self.member_part(value, true, budget)?,
                None => Some(PRESENT.into()),
            };
            members.extend(name.zip(value));
            Ok(())
        };
        match &result {
            None => {}
            Some(Val::List(names)) => names.iter().try_for_each(|name| add(name, None))?,
            Some(Val::Map(map)) => {
                map.entries().iter().try_for_each(|(name, it)| add(name, Some(it)))?
            }
            Some(other) => return Err(self.unwanted(other, LABEL_SET)),
        }
        Ok(members)
    }

    /// The name or the value of one member. Only a value may be a bool.
    fn member_part(
        &self,
        part: &Val,
        is_value: bool,
        budget: &mut Budget,
    ) -> Result<Option<String>, Error> {
        let known = part.clone().known().map_err(|fault| self.blame(fault))?;
        let Some(part) = present(known) else { return Ok(None) };
        match spelt(&part, budget).filter(|_| is_value || !matches!(part, Val::Bool(_))) {
            Some(text) => text.map(Some).map_err(|fault| self.blame(fault)),
            None => {
                let (what, wanted) = if is_value { ("value", VALUE) } else { ("name", NAME) };
                Err(self.error(format!("each {what} must be {wanted}, not {}", part.kind())))
            }
        }
    }

    fn spell(&self, result: &Val, wanted: &str, budget: &mut Budget) -> Result<String, Error> {
        let text = spelt(result, budget).ok_or_else(|| self.unwanted(result, wanted))?;
        text.map_err(|fault| self.blame(fault))
    }
}

fn present(result: Val) -> Option<Val> {
    match result {
        Val::Optional(inner) => inner.as_deref().cloned(),
        plain => Some(plain),
    }
}

/// None unless it is a string, an integer or a bool.
fn spelt(value: &Val, budget: &mut Budget) -> Option<Result<String, Fault>> {
    Some(match value {
        // It is paid for, or each of a policy's keys could take its own copy of a huge input.
        Val::String(text) => budget.text(text.len()).map(|()| text.to_string()),
        Val::Bool(flag) => Ok(flag.to_string()),
        _ => Ok(value.integer()?.to_string()),
    })
}
