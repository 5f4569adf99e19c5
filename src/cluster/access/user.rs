//! Turns each kind of user that a kubeconfig can have into what a request carries.

use std::fs;

use anyhow::{Context as _, Result, bail, ensure};
use http::HeaderValue;
use jiff::Timestamp;
use kube::config::{AuthInfo, AuthProviderConfig};
use secrecy::{ExposeSecret, SecretString};

use super::{context::Context, exec_plugin, oidc, proxy::is_local, tls::ClientCertificate};

#[derive(Default)]
pub struct Login {
    /// What kube makes the request's headers from: a token or a password, and whom to act as.
    pub header: AuthInfo,
    pub certificate: Option<ClientCertificate>,
    pub expiry: Option<Timestamp>,
    pub is_from_plugin: bool,
}

impl Context {
    /// It may run a plugin, or ask an identity provider.
    pub(super) async fn log_in(&self) -> Result<Login> {
        let user = &self.user;
        let mut login = Login::default();
        login.header.impersonate = user.r#as.owned();
        login.header.impersonate_uid = user.as_uid.owned();
        login.header.impersonate_groups.clone_from(&user.as_groups);
        login.header.impersonate_user_extra.clone_from(&user.as_user_extra);
        // Anyone on the way could read a credential, so kubectl sends none without TLS either.
        if self.server.scheme_str() == Some("http") && !is_local(&self.server) {
            return Ok(login);
        }
        login.header.token = self.token()?;
        login.header.username = user.username.owned();
        login.header.password = user.password.owned();
        login.certificate = ClientCertificate::pair(self.certificate()?, self.key()?)?;
        // kubectl runs a plugin only for a user that has no other credential.
        let has_credential = login.header.token.is_some()
            || user.username.get().is_some()
            || login.certificate.is_some();
        match (&user.auth_provider, &user.exec) {
            (Some(provider), _) => {
                match provider.name.get().unwrap_or_default() {
                    "oidc" => {
                        let (token, expiry) = oidc::id_token(provider, &self.origin).await?;
                        (login.header.token, login.expiry) = (Some(token), Some(expiry));
                    }
                    // kubectl has dropped this provider, but kube still runs its command.
                    name @ "gcp" => {
                        let (name, config, other) = (name.into(), provider.settings(), [].into());
                        login.header.auth_provider =
                            Some(AuthProviderConfig { name, config, other });
                    }
                    name => bail!(unsupported_provider(name)),
                }
            }
            (None, Some(exec)) if !has_credential => {
                let issued = exec_plugin::run(exec, self).await?;
                let [certificate, key] = [issued.client_certificate_data, issued.client_key_data]
                    .map(|pem| pem.filter(|pem| !pem.is_empty()).map(String::into_bytes));
                login.certificate = ClientCertificate::pair(certificate, key)?;
                login.header.token = issued.token.filter(|it| !it.is_empty()).map(Into::into);
                (login.expiry, login.is_from_plugin) = (issued.expiration_timestamp, true);
            }
            (None, _) => {}
        }
        // kube would panic on one with a line break, which `token: |` and most files give it.
        if let Some(token) = &mut login.header.token {
            *token = token.expose_secret().trim().into();
            ensure!(HeaderValue::from_str(token.expose_secret()).is_ok(), "the token is not valid");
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

pub fn unsupported_provider(name: &str) -> String {
    let plugin = match name {
        "gcp" => "gke-gcloud-auth-plugin",
        "azure" => "kubelogin",
        _ => "your provider's",
    };
    format!("the auth-provider {name} cannot be used; replace it with an exec plugin, {plugin}")
}
