//! One kubeconfig file. To kubectl, a field that is absent, null or empty is unset, and it writes
//! such fields itself. kube's types refuse some of them, and with them the whole file.

use std::{
    collections::{BTreeMap, HashMap},
    fs,
    path::Path,
};

use anyhow::{Result, anyhow};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use serde_saphyr::DuplicateKeyPolicy;

/// A string field, unset if empty. It has no `Debug`, because many such fields are secret.
#[derive(Clone, Default, Deserialize)]
pub struct Text(Option<String>);

impl Text {
    pub fn get(&self) -> Option<&str> {
        self.0.as_deref().filter(|text| !text.is_empty())
    }

    pub fn owned<T: From<String>>(&self) -> Option<T> {
        self.get().map(|text| text.to_owned().into())
    }

    pub fn of_path(path: &Path) -> Self {
        Self(Some(path.display().to_string()))
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Kubeconfig {
    pub kind: Text,
    pub current_context: Text,
    pub contexts: Option<Vec<Named>>,
    pub clusters: Option<Vec<Named>>,
    pub users: Option<Vec<Named>>,
}

/// An item of a list of contexts, clusters, users or extensions, with the one field of its kind.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Named {
    pub name: Text,
    pub context: Option<ContextNames>,
    pub cluster: Option<Cluster>,
    pub user: Option<User>,
    pub extension: Value,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct ContextNames {
    pub cluster: Text,
    pub user: Text,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Cluster {
    pub server: Text,
    pub certificate_authority: Text,
    pub certificate_authority_data: Text,
    pub insecure_skip_tls_verify: Option<bool>,
    pub tls_server_name: Text,
    pub proxy_url: Text,
    pub extensions: Option<Vec<Named>>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct User {
    pub client_certificate: Text,
    pub client_certificate_data: Text,
    pub client_key: Text,
    pub client_key_data: Text,
    pub token: Text,
    #[serde(rename = "tokenFile")]
    pub token_file: Text,
    pub username: Text,
    pub password: Text,
    pub r#as: Text,
    pub as_uid: Text,
    pub as_groups: Option<Vec<String>>,
    pub as_user_extra: Option<HashMap<String, Vec<String>>>,
    pub auth_provider: Option<AuthProvider>,
    pub exec: Option<Exec>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct AuthProvider {
    pub name: Text,
    pub config: Option<BTreeMap<String, Text>>,
}

impl AuthProvider {
    /// The entries of `config` that have a value.
    pub fn settings(&self) -> HashMap<String, String> {
        let all = self.config.iter().flatten();
        all.filter_map(|(name, value)| Some((name.clone(), value.owned()?))).collect()
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Exec {
    pub api_version: Text,
    pub command: Text,
    pub args: Option<Vec<Text>>,
    pub env: Option<Vec<Variable>>,
    pub install_hint: Text,
    pub interactive_mode: Text,
    pub provide_cluster_info: Option<bool>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Variable {
    pub name: Text,
    pub value: Text,
}

pub fn find<'a>(list: &'a Option<Vec<Named>>, name: &str) -> Option<&'a Named> {
    list.iter().flatten().find(|named| named.name.get() == Some(name))
}

/// Each YAML document of the file. There is mostly one.
pub fn documents<T: DeserializeOwned>(path: &Path) -> Result<Vec<T>> {
    let bytes = fs::read(path)?;
    // Of a key that is there twice, kubectl takes the last.
    let options = serde_saphyr::options! { duplicate_keys: DuplicateKeyPolicy::LastWins };
    let all: Result<_, _> = serde_saphyr::read_with_options(&mut &*bytes, options).collect();
    // The parser's own message shows the lines around the place.
    all.map_err(|error| {
        let line = error.location().map(|place| format!(" at line {}", place.line()));
        anyhow!("it is not valid{}", line.unwrap_or_default())
    })
}
