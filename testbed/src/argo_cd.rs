//! Runs a health check in a real Lua, with no more of the library than Argo CD opens.

use std::process::Command;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::{assets, command::output};

/// The status and the message that `script` gives for `object`.
pub fn argo_cd_health(script: &str, object: &Value) -> Result<(String, String)> {
    let program = format!(
        "local check, write = assert(loadstring({})), io.write
         obj = {}
         getmetatable('').__index = nil
         string, math, io, os, debug = nil
         local health = check()
         write(health.status, ' ', health.message)",
        literal(&script.into()),
        literal(object),
    );
    let printed = output(Command::new(assets::lua()?).arg("-"), &program)?;
    let (status, message) = printed.split_once(' ').context("Lua printed no status")?;
    Ok((status.into(), message.into()))
}

fn literal(value: &Value) -> String {
    let table = |entries: Vec<String>| format!("{{{}}}", entries.join(","));
    match value {
        Value::Null => "nil".into(),
        Value::String(text) => {
            format!("'{}'", String::from_iter(text.bytes().map(|byte| format!("\\{byte:03}"))))
        }
        Value::Array(items) => table(items.iter().map(literal).collect()),
        Value::Object(members) => {
            let entry = |(name, value): (&String, _)| {
                format!("[{}]={}", literal(&name.as_str().into()), literal(value))
            };
            table(members.iter().map(entry).collect())
        }
        Value::Bool(_) | Value::Number(_) => value.to_string(),
    }
}
