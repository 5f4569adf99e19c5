//! kubectl's `oidc` auth-provider: the ID token in the kubeconfig, refreshed when it has expired.
//!
//! The new tokens are saved in the kubeconfig, as kubectl saves them. Many providers take a
//! refresh token only once, so keeping its successor to ourselves would lock kubectl out.

use std::{collections::HashMap, path::Path};

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD},
};
use http::{
    Request, StatusCode, Uri,
    header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE},
};
use http_body_util::{BodyExt, Limited};
use jiff::{SignedDuration, Timestamp};
use secrecy::SecretString;
use serde_json::Value;

use super::{
    cause,
    context::{UserOrigin, embedded_or_file},
    kubeconfig::{AuthProvider, Kubeconfig, documents, find},
    proxy::Proxy,
    rewrite::Rewrite,
    tls, transport, without_password,
};
use crate::cluster::DEADLINE;

/// A token counts as expired this much earlier, because clocks differ.
const MARGIN: SignedDuration = SignedDuration::from_secs(10);
const LARGEST_ANSWER: usize = 1 << 20;

struct Settings(HashMap<String, String>);

/// A token, and when to ask for the next.
pub async fn id_token(
    provider: &AuthProvider,
    origin: &UserOrigin,
) -> Result<(SecretString, Timestamp)> {
    let settings = Settings(provider.settings());
    if let Some(valid) = settings.valid_token() {
        return Ok(valid);
    }
    let refresh = async {
        let UserOrigin::Defined(name, file) = origin else { bail!("it is in no kubeconfig") };
        // kubectl, or an earlier refresh of ours, may have saved newer tokens since the start.
        let settings = saved_settings(file, name).unwrap_or(settings);
        if let Some(valid) = settings.valid_token() {
            return Ok(valid);
        }
        let refresh_token = settings.require("refresh-token")?;
        // Prove that the kubeconfig can be written before a single-use refresh token is spent.
        let unwritable = || format!("cannot save new tokens in {}", file.display());
        Rewrite::prepare(file, name, &[]).with_context(unwritable)?;

        let answer = settings.refresh(refresh_token).await?;
        let [id, refresh] = ["id_token", "refresh_token"]
            .map(|field| answer[field].as_str().filter(|token| !token.is_empty()));
        let new = Rewrite::prepare(file, name, &[("id-token", id), ("refresh-token", refresh)]);
        new.and_then(Rewrite::finish).with_context(unwritable)?;
        let id = id.context("the provider gave no id_token; log in again with the scope openid")?;
        Ok((id.into(), expiry(id)))
    };
    refresh.await.context("the OIDC token has expired, and cannot be refreshed")
}

fn saved_settings(file: &Path, user: &str) -> Option<Settings> {
    let documents = documents::<Kubeconfig>(file).ok()?;
    let user = documents.iter().find_map(|it| find(&it.users, user)?.user.as_ref())?;
    Some(Settings(user.auth_provider.as_ref()?.settings()))
}

/// A token whose expiry cannot be read never expires here, and the server judges it.
fn expiry(token: &str) -> Timestamp {
    let read = || {
        let claims = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?;
        let seconds = serde_json::from_slice::<Value>(&claims).ok()?["exp"].as_f64()?;
        Timestamp::from_second(seconds as i64).ok()?.checked_sub(MARGIN).ok()
    };
    read().unwrap_or(Timestamp::MAX)
}

impl Settings {
    fn valid_token(&self) -> Option<(SecretString, Timestamp)> {
        let token = self.get("id-token")?;
        Some((token.into(), expiry(token))).filter(|(_, expiry)| Timestamp::now() < *expiry)
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    fn require(&self, name: &str) -> Result<&str> {
        self.get(name).with_context(|| format!("the kubeconfig has no {name}; log in again"))
    }

    /// The provider's answer to a refresh, as in RFC 6749.
    async fn refresh(&self, token: &str) -> Result<Value> {
        let grant = [("grant_type", "refresh_token"), ("refresh_token", token)];
        let (id, secret) = (self.require("client-id")?, self.get("client-secret"));
        let issuer = self.require("idp-issuer-url")?.trim_end_matches('/');
        let discovery = Request::get(format!("{issuer}/.well-known/openid-configuration"));
        let (status, metadata) = self.send(discovery.body(String::new())?).await?;
        ensure!(status.is_success(), "the provider answers {status}; check idp-issuer-url");
        let endpoint = metadata["token_endpoint"].as_str();
        let endpoint = endpoint.context("the provider's metadata has no token_endpoint")?;

        let post = || {
            Request::post(endpoint)
                .header(ACCEPT, "application/json")
                .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
        };
        let form = |more: &[(&str, &str)]| {
            let mut form = form_urlencoded::Serializer::new(String::new());
            form.extend_pairs(grant).extend_pairs(more).finish()
        };
        // A provider takes the client's name in a header or in the form, and kubectl tries both.
        let escape = |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect();
        let pair: [String; 2] = [id, secret.unwrap_or_default()].map(escape);
        let basic = format!("Basic {}", BASE64_STANDARD.encode(pair.join(":")));
        let (mut status, mut answer) =
            self.send(post().header(AUTHORIZATION, basic).body(form(&[]))?).await?;
        if !status.is_success() {
            let mut client = vec![("client_id", id)];
            client.extend(secret.map(|secret| ("client_secret", secret)));
            (status, answer) = self.send(post().body(form(&client))?).await?;
        }
        let code = answer["error"].as_str().map(|code| format!(" ({code})")).unwrap_or_default();
        ensure!(status.is_success(), "the provider answers {status}{code}; log in again");
        Ok(answer)
    }

    /// An answer that is not JSON is null.
    async fn send(&self, request: Request<String>) -> Result<(StatusCode, Value)> {
        let url = request.uri().clone();
        let field = "idp-certificate-authority";
        let pem = embedded_or_file(field, self.get(&format!("{field}-data")), self.get(field))?;
        let authority = pem.as_deref().map(tls::authority).transpose()?;
        let (client, path) = transport::connect_to(&url, authority, Proxy::choose(&url, None)?)?;
        let mut request = request.map(|body| body.into_bytes().into());
        *request.uri_mut() = path.parse::<Uri>()?;
        let exchange = async {
            let (head, body) = client.send(request).await?.into_parts();
            let body = Limited::new(body, LARGEST_ANSWER).collect().await?.to_bytes();
            let json = serde_json::from_slice(&body).unwrap_or_default();
            Ok::<_, tower::BoxError>((head.status, json))
        };
        let answer =
            tokio::time::timeout(DEADLINE, exchange).await.unwrap_or_else(|it| Err(it.into()));
        answer.map_err(|error| anyhow!("{}: {}", without_password(&url), cause(&*error)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::Corpus;

    #[test]
    fn any_token_has_an_expiry_or_never_expires() {
        Corpus::of([r#"{«"a№":1,»"exp":1900000000}"#]).check(|claims| {
            assert_eq!(expiry(&claims.replace('.', "")), Timestamp::MAX);
            expiry(&format!("a.{}.b", BASE64_URL_SAFE_NO_PAD.encode(claims))) < Timestamp::MAX
        });
    }
}
