//! The `gcp` auth-provider. kubectl has dropped it, but kubeconfigs that older gclouds wrote still
//! work: they name a command that prints a token, and say where in its output that is.

use std::{process::Stdio, time::Duration};

use jiff::Timestamp;
use serde_json::Value;
use tokio::{process::Command, time::timeout};

use super::{exec_plugin::LONGEST_RUN, kubeconfig::AuthProvider};

/// A token with less time than this left is replaced, because the host's clock may be behind.
const MARGIN: Duration = Duration::from_mins(1);

/// The token, and when to replace it. A failure has no words, because the output may be a credential.
pub async fn token(provider: &AuthProvider) -> Option<(String, Option<Timestamp>)> {
    let settings = provider.settings();
    let setting = |name: &str| settings.get(name).map(String::as_str);
    if let Some(token) = setting("id-token") {
        return Some((token.into(), None));
    }
    let expiry = setting("expiry").and_then(end_of_use);
    if let Some(token) = setting("access-token")
        && expiry.is_some_and(|expiry| Timestamp::now() < expiry)
    {
        return Some((token.into(), expiry));
    }

    let words = |name| setting(name).unwrap_or_default().split_whitespace();
    let mut command = Command::new(setting("cmd-path")?);
    command.args(words("cmd-args")).stdin(Stdio::null()).kill_on_drop(true);
    words("cmd-drop-env").for_each(|name| _ = command.env_remove(name));
    let output = timeout(LONGEST_RUN, command.output()).await.ok()?.ok()?;
    let text = String::from_utf8(output.stdout).ok().filter(|_| output.status.success())?;
    let Some(token_path) = setting("token-key") else { return Some((text, None)) };
    let json = text.parse().ok()?;
    let expiry = match setting("expiry-key") {
        Some(path) => Some(end_of_use(text_at(&json, path)?)?),
        None => None,
    };
    Some((text_at(&json, token_path)?.into(), expiry))
}

fn end_of_use(expiry: &str) -> Option<Timestamp> {
    expiry.parse::<Timestamp>().ok()?.saturating_sub(MARGIN).ok()
}

/// `path` is a JSONPath of names and indexes, such as `{.credential.access_token}`.
fn text_at<'a>(json: &'a Value, path: &str) -> Option<&'a str> {
    let steps = path.split(|c| "{}$.[]'\"".contains(c)).filter(|step| !step.is_empty());
    json.pointer(&String::from_iter(steps.flat_map(|step| ["/", step])))?.as_str()
}

#[test]
fn a_path_is_read_in_each_of_its_spellings() {
    let json = serde_json::json!({"a": {"b_c": "x"}, "list": [{"b": "y"}]});
    for path in ["{.a.b_c}", "\"{.a.b_c}\"", "a.b_c", "$.a['b_c']"] {
        assert_eq!(text_at(&json, path), Some("x"), "{path}");
    }
    assert_eq!(
        ["{.list[0].b}", "{.a}", "{.b}"].map(|it| text_at(&json, it)),
        [Some("y"), None, None]
    );
}

#[tokio::test]
async fn a_token_is_replaced_a_minute_before_it_expires() {
    let in_seconds = |seconds| Timestamp::now() + Duration::from_secs(seconds);
    let (soon, late, later) = (in_seconds(50), in_seconds(3600), in_seconds(7200));
    for (saved, expected, expiry) in [(late, "saved", late), (soon, "new", later)] {
        let provider = serde_json::json!({"config": {
            "access-token": "saved",
            "expiry": saved,
            "cmd-path": "echo",
            "cmd-args": serde_json::json!({"token": "new", "expiry": later}).to_string(),
            "token-key": "{.token}",
            "expiry-key": "{.expiry}",
        }});
        let issued = token(&serde_json::from_value(provider).unwrap()).await;
        assert_eq!(issued, Some((expected.into(), Some(expiry - Duration::from_secs(60)))));
    }
}
