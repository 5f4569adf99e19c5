//! Credentials that expire.

use std::sync::{Arc, Mutex};

use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD},
};
use testbed::{Reply, Server};

use super::*;

#[test]
fn expired_credentials_are_renewed_and_kubectl_can_go_on_from_there() {
    let workstation = Workstation::new();
    an_oidc_token_is_refreshed_and_saved(&workstation);
    an_agent_runs_its_plugin_again_and_stays_with_its_cluster(&workstation);
}

fn an_oidc_token_is_refreshed_and_saved(workstation: &Workstation) {
    // This provider takes each refresh token once, and the client's name only in the form.
    let (token, issued) = (workstation.token.clone(), Arc::new(Mutex::new((0, String::new()))));
    let state = issued.clone();
    let provider = Server::start(true, move |path, body| {
        let (count, url) = &mut *state.lock().unwrap();
        let fields: Vec<_> = body.split('&').collect();
        let wanted = ["client_id=me", "client_secret=a%26b", &format!("refresh_token=r{count}")];
        if path == "/realm/.well-known/openid-configuration" {
            Reply::Whole(200, json!({"token_endpoint": format!("{url}/token")}).to_string())
        } else if path == "/token" && wanted.iter().all(|field| fields.contains(field)) {
            *count += 1;
            let next = format!("r{count}");
            let tokens = json!({"access_token": "a", "id_token": token, "refresh_token": next});
            Reply::Whole(200, tokens.to_string())
        } else {
            Reply::Whole(400, json!({"error": "invalid_grant"}).to_string())
        }
    })
    .unwrap();
    let url = format!("https://127.0.0.1:{}", provider.port);
    issued.lock().unwrap().1.clone_from(&url);
    let expired = format!("e30.{}.e30", BASE64_URL_SAFE_NO_PAD.encode(r#"{"exp": 1}"#));
    let user = json!({"auth-provider": {"name": "oidc", "config": {
        "idp-issuer-url": format!("{url}/realm/"),
        "idp-certificate-authority-data": BASE64_STANDARD.encode(&provider.certificate),
        "client-id": "me",
        "client-secret": "a&b",
        "id-token": expired,
        "refresh-token": "r0",
    }}});
    let mut kubeconfig = workstation.kubeconfig(json!({"disable-compression": true}), user.clone());
    kubeconfig["extensions"] = json!([{"name": "on", "extension": {"a": ["no", "010", 1]}}]);
    workstation.write(".kube/config", kubeconfig.to_string());
    let lock = workstation.write(".kube/config.lock", "");
    workstation.nodeward(&[]).exits(1).says("cannot make its lock file");
    fs::remove_file(&lock).unwrap();
    workstation.nodeward(&[]).ok();
    workstation.both_work(&[]);
    assert_eq!(issued.lock().unwrap().0, 1);
    let settings = &mut kubeconfig["users"][0]["user"]["auth-provider"]["config"];
    (settings["id-token"], settings["refresh-token"]) = (json!(workstation.token), json!("r1"));
    let saved = workstation.read(".kube/config");
    assert_eq!(yaml(&saved), kubeconfig);

    workstation.write(".kube/config", saved.replace(&workstation.token, &expired));
    workstation.kubectl(&[]).ok();
    assert_eq!(issued.lock().unwrap().0, 2);
    workstation.set(json!({}), user);
    workstation.nodeward(&[]).exits(1).says("400 Bad Request (invalid_grant); log in again");
}

/// It does so when the server refuses the token, and when that has expired.
fn an_agent_runs_its_plugin_again_and_stays_with_its_cluster(workstation: &Workstation) {
    let cluster = &workstation.cluster;
    cluster.policy("p", "{allNodes: true, labels: {k: v}}");
    workstation.set(json!({}), workstation.plugin(json!({"token": "wrong"})));
    let mut command = workstation.command(NODEWARD, &[("NODE_NAME", "a")]);
    let mut agent = Running(cluster.launch(command.args(["run", "--config=/dev/null"])).unwrap());
    agent.says("Unauthorized");
    let past = "2000-01-01T00:00:00Z";
    workstation.plugin(json!({"token": workstation.token, "expirationTimestamp": past}));
    cluster.await_label("a", "k", Some("v"));
    // The person turns to another cluster, and the agent must stay with its own.
    workstation.set(json!({"server": "https://127.0.0.1:1"}), json!({}));
    workstation.write("runs", "");
    cluster.set_label("a", "k", None);
    cluster.await_label("a", "k", Some("v"));
    assert_ne!(workstation.read("runs"), "");
    drop(agent);

    // A kubeconfig that is named is read again, but its current-context no longer counts.
    let mut kubeconfig = workstation.kubeconfig(json!({}), json!({"token": workstation.token}));
    let path = workstation.write("named", kubeconfig.to_string());
    let mut agent = cluster.spawn_as(&path, "a", "", &[]);
    agent.says("and its owners.");
    for (list, other) in [
        ("clusters", json!({"name": "other", "cluster": {"server": "http://127.0.0.1:1"}})),
        ("contexts", json!({"name": "other", "context": {"cluster": "other"}})),
    ] {
        kubeconfig[list].as_array_mut().unwrap().push(other);
    }
    kubeconfig["current-context"] = "other".into();
    workstation.write("named", kubeconfig.to_string());
    cluster.set_label("a", "k", None);
    cluster.await_label("a", "k", Some("v"));
}
