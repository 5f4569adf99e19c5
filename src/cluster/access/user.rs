//! Turns each kind of user that a kubeconfig can have into what a request carries.

use std::fs;

use anyhow::{Context as _, Result, bail, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use http::HeaderValue;
use jiff::Timestamp;
use kube::config::AuthInfo;
use secrecy::{ExposeSecret, SecretString};

use super::{context::Context, exec_plugin, gcp, oidc, proxy::is_local, tls::ClientCertificate};

#[derive(Default)]
pub struct Login {
    pub authorization: Option<HeaderValue>,
    /// Whom to act as. Its other fields are not read.
    pub impersonation: AuthInfo,
    pub certificate: Option<ClientCertificate>,
    pub expiry: Option<Timestamp>,
    pub is_from_plugin: bool,
}

impl Context {
    /// It may run a plugin, or ask an identity provider.
    pub(super) async fn log_in(&self) -> Result<Login> {
        let user = &self.user;
        let mut login = Login::default();
        login.impersonation.impersonate = user.r#as.owned();
        login.impersonation.impersonate_uid = user.as_uid.owned();
        login.impersonation.impersonate_groups.clone_from(&user.as_groups);
        login.impersonation.impersonate_user_extra.clone_from(&user.as_user_extra);
        // Anyone on the way could read a credential, so kubectl sends none without TLS either.
        if self.server.scheme_str() == Some("http") && !is_local(&self.server) {
            return Ok(login);
        }
        let mut token = self.token()?;
        let mut password = user.username.get().zip(user.password.get());
        login.certificate = ClientCertificate::pair(self.certificate()?, self.key()?)?;
        // kubectl runs a plugin only for a user that has no other credential.
        let has_credential =
            token.is_some() || user.username.get().is_some() || login.certificate.is_some();
        match (&user.auth_provider, &user.exec) {
            (Some(provider), _) => match provider.name.get().unwrap_or_default() {
                "oidc" => {
                    let (id_token, expiry) = oidc::id_token(provider, &self.origin).await?;
                    (token, login.expiry) = (Some(id_token), Some(expiry));
                }
                name @ "gcp" => {
                    let issued = gcp::token(provider).await;
                    let (issued, expiry) = issued.with_context(|| unsupported_provider(name))?;
                    (token, password, login.expiry) = (Some(issued.into()), None, expiry);
                }
                name => bail!(unsupported_provider(name)),
            },
            (None, Some(exec)) if !has_credential => {
                let issued = exec_plugin::run(exec, self).await?;
                let [certificate, key] = [issued.client_certificate_data, issued.client_key_data]
                    .map(|pem| pem.filter(|pem| !pem.is_empty()).map(String::into_bytes));
                login.certificate = ClientCertificate::pair(certificate, key)?;
                token = issued.token.filter(|it| !it.is_empty()).map(Into::into);
                (login.expiry, login.is_from_plugin) = (issued.expiration_timestamp, true);
            }
            (None, _) => {}
        }
        let basic = password.map(|(user, password)| {
            format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")))
        });
        // `token: |` and most files end it with a line break.
        let bearer = token.map(|token| format!("Bearer {}", token.expose_secret().trim()));
        if let Some(text) = basic.or(bearer) {
            let value = HeaderValue::try_from(text).ok().context("the token is not valid")?;
            login.authorization.insert(value).set_sensitive(true);
        }
        Ok(login)
    }

    /// Given both `token` and `tokenFile`, kubectl prefers the file while it can be read.
    fn token(&self) -> Result<Option<SecretString>> {
        let token = self.user.token.owned();
        let Some(file) = self.user.token_file.get() else { return Ok(token) };
        let read = || {
            let text = fs::read_to_string(file).with_context(|| format!("cannot read {file}"))?;
            ensure!(!text.trim().is_empty(), "{file} is empty");
            Ok(text.into())
        };
        read().or_else(|error| token.ok_or(error)).map(Some)
    }
}

fn unsupported_provider(name: &str) -> String {
    let plugin = match name {
        "gcp" => "gke-gcloud-auth-plugin",
        "azure" => "kubelogin",
        _ => "your provider's",
    };
    format!("the auth-provider {name} cannot be used; replace it with an exec plugin, {plugin}")
}

#[tokio::test]
async fn a_password_goes_before_a_token_and_neither_is_printed() {
    for (user, header) in [
        ("{username: u, password: p, token: t}", Some("Basic dTpw")),
        ("{username: u, token: \"t\\n\"}", Some("Bearer t")),
        ("{}", None),
    ] {
        let mut context = Context::default();
        context.user = serde_saphyr::from_str(user).unwrap();
        let value = context.log_in().await.unwrap().authorization;
        assert_eq!(value.as_ref().map(|it| it.to_str().unwrap()), header);
        assert!(value.iter().all(HeaderValue::is_sensitive));
    }
}
